"""Printing. Text from users and models is never read as markup or as terminal commands."""

import json
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: object) -> str:
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", str(text).replace("\r\n", "\n"))


def say(text: object = "") -> None:
    print(plain(text), flush=True)


def note(text: object) -> None:
    """To standard error, so that the result can be piped."""
    print(plain(text), file=sys.stderr, flush=True)


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def section(title: str, body: object) -> None:
    from rich.console import Console
    from rich.text import Text

    Console().print(Text(plain(title), "bold"))
    say("\n".join(f"  {line}" for line in str(body).splitlines()) + "\n")


def table(headers: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Columns fold to the terminal's width, except the first."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [Column(name, overflow="fold", no_wrap=not index) for index, name in enumerate(headers)]
    grid = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*(Text(plain(cell)) for cell in row))
    Console().print(grid)


def excerpt(text: str, length: int = 70) -> str:
    line = " ".join(text.split())
    return line if len(line) <= length else f"{line[: length - 3]}..."


def usage_table(usage: Mapping[str, Mapping[str, Any]]) -> None:
    keys = ("calls", "input_tokens", "cached_tokens", "output_tokens")
    rows = ([stage, *(used[key] for key in keys), f"{used['seconds']:.1f}"] for stage, used in usage.items())
    table(["stage", "calls", "input tokens", "cached", "output tokens", "seconds"], rows)
