"""Markdown's code blocks, as models write them."""

import re
import textwrap
from typing import NamedTuple

_BLOCK = re.compile(
    r"(?<![`~])(?P<fence>`{3,}+|(?<![^\n])~{3,}+)[ \t]*+(?P<language>[\w+#-]*+)[^\n`]*+\n(?P<code>.*?)"
    r"(?:(?P<closed>^[ \t]*+(?P=fence)|(?P=fence)[ \t\r]*+$)|\Z)",
    re.MULTILINE | re.DOTALL,
)


class Block(NamedTuple):
    """`language` is in lower case. `start` and `end` are its place in the text, with the fences."""

    language: str
    code: str
    closed: bool
    start: int
    end: int


def fenced_blocks(text: str) -> list[Block]:
    """A block may open after prose on its line, close on its last line of code, or run to the end."""
    return [
        Block(found["language"].lower(), textwrap.dedent(found["code"]).strip(), bool(found["closed"]), *found.span())
        for found in _BLOCK.finditer(text)
    ]
