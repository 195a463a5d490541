"""Reading rows from JSON Lines, JSON, CSV and TSV files, gzipped or not."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from critgraph.errors import InputError

Row = tuple[str, dict[str, Any]]
"""Where a row stands, for messages, and its values by column name."""

_HOW_TO_SAVE = "Save it in UTF-8 as .jsonl, .json, .csv or .tsv (gzipped or not)."


def column_name(header: str) -> str:
    """A header as it is matched: in lower case, with underscores for spaces."""
    return re.sub(r"[\s_-]+", "_", header.strip().lower())


class _Number(str):
    """A number in a JSON file, as it was typed."""


def with_numbers(cell: Any) -> Any:
    """A list or an object from a JSON file, with its numbers as numbers again."""

    def restored(part: Any) -> Any:
        return json.loads(part) if isinstance(part, _Number) else with_numbers(part)

    if isinstance(cell, dict):
        return {key: restored(part) for key, part in cell.items()}
    return list(map(restored, cell)) if isinstance(cell, list) else cell


def read_rows(path: Path, required: Sequence[Collection[str]]) -> list[Row]:
    """Read a file whose columns include one name from each group in `required`.

    A folder stands for the .json files in it, as MATH is published. Numbers stay text, as they were typed.
    """
    if path.is_dir():
        return [row for file in sorted(path.rglob("*.json")) for row in read_rows(file, required)]
    name = path.name.lower()
    kind = Path(name.removesuffix(".gz")).suffix
    if kind not in {".jsonl", ".ndjson", ".json", ".csv", ".tsv"}:
        raise InputError(f"{path}: this format is not read. {_HOW_TO_SAVE}")
    try:
        data = path.read_bytes()
        text = (gzip.decompress(data) if name.endswith(".gz") else data).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not in UTF-8. {_HOW_TO_SAVE}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    if "\0" in text:
        raise InputError(f"{path} is not in UTF-8. {_HOW_TO_SAVE}")
    if kind in {".csv", ".tsv"}:
        return list(_delimited(path, text, required))
    return [(where, by_column(item, where)) for where, item in _json_items(path, text, kind)]


def by_column(item: object, where: str) -> dict[str, Any]:
    """A JSON object with its keys as column names."""
    if not isinstance(item, dict):
        raise InputError(f"{where}: expected an object with named fields, found {type(item).__name__}.")
    return dict(zip(_distinct([column_name(str(key)) for key in item], where), item.values(), strict=True))


def _json_items(path: Path, text: str, kind: str) -> Iterator[tuple[str, object]]:
    def parse(source: str, first_line: int) -> Any:
        try:
            return json.loads(source, parse_int=_Number, parse_float=_Number)
        except json.JSONDecodeError as error:
            line = first_line + error.lineno - 1
            advice = " A file of one object a line must end in .jsonl." if kind == ".json" else ""
            raise InputError(f"{path}, line {line}: not valid JSON ({error.msg}).{advice}") from None

    if kind == ".json":
        items = parse(text, 1)
        for number, item in enumerate(items if isinstance(items, list) else [items], 1):
            yield f"{path}, item {number}", item
    else:
        for number, line in enumerate(io.StringIO(text, newline=None), 1):
            if line.strip():
                yield f"{path}, line {number}", parse(line.rstrip("\n"), number)


def _delimited(path: Path, text: str, required: Sequence[Collection[str]]) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    header_row, delimiter, names = _header(path, text, required)
    _distinct([name for name in names if name], f"{path}, row {header_row}")
    number = 0
    try:
        for number, cells in enumerate(_cells(text, delimiter, strict=True), 1):
            if number <= header_row or not "".join(cells).strip():
                continue
            where = f"{path}, row {number}"
            if "".join(cells[len(names) :]).strip():
                raise InputError(
                    f"{where} has {len(cells)} cells under {len(names)} headers. "
                    f"Put quotes around text that contains {delimiter!r}."
                )
            yield where, {name: cell for name, cell in zip(names, cells, strict=False) if name}
    except csv.Error as error:
        raise InputError(f"{path}, row {number + 1}: a quote is unclosed or misplaced ({error}).") from None


def _header(path: Path, text: str, required: Sequence[Collection[str]]) -> tuple[int, str, list[str]]:
    """The first row that names the columns: its number, its delimiter and the names."""
    for_each = {
        mark: csv.reader(io.StringIO(text, newline=None), delimiter=mark, skipinitialspace=True) for mark in ",;\t"
    }
    for number in range(1, 101):
        for delimiter, rows in for_each.items():
            names = [column_name(cell) for cell in next(rows, [])]
            if all(set(group) & set(names) for group in required):
                return number, delimiter, names
    wanted = ", ".join(" or ".join(group) for group in required)
    raise InputError(f"{path}: no header row names the columns {wanted}.")


def _cells(text: str, delimiter: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _distinct(names: list[str], where: str) -> list[str]:
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{where}: two columns are called {name!r}.")
    return names
