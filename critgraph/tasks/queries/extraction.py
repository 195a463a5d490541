"""Finding the query in a reply."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing

from critgraph.tasks.fences import fenced_blocks
from critgraph.tasks.structured.values import final_member
from critgraph.thinking import split_thinking

_OPAQUE = re.compile(r"""'(?:[^']|'')*+'|"(?:[^"]|"")*+"|`[^`\n]*+`|\[[^\[\]\n]*+\]|--[^\n]*|/\*.*?(?:\*/|\Z)""", re.S)
_STATEMENT = (
    r"(?i:select\b|with\s+(?:recursive\s+)?\S{1,99}\s*(?:\([^()]*\)\s*)?as\s*(?:(?:not )?materialized\s*)?\("
    r"|(?:insert|replace)\s+into\b|update\s+\S{1,99}\s+set\b|delete\s+from\b"
    r"|(?:create|drop|alter)\s+(?:temp\s+)?(?:table|view|index)\b|pragma\s+\w|vacuum\b|attach\s+(?:database\b|'))"
)
_START = re.compile(rf"(?<![\w(]){_STATEMENT}")
_RUN_IN = re.compile(rf"```(?i:sql\w*+)?[ \t]*+({_STATEMENT}.*?)(?:```|\Z)", re.S)
_CLAUSE = re.compile(r"(?i)\W|(?:from|where|and|or|on|join|left|inner|group|order|having|union|except|intersect)\b")
_END = re.compile(
    rf";(?![ \t]*\n?[ \t]*(?=[A-Z]{{2}}|[a-z]){_STATEMENT})|\.(?=\s|\Z)|</|\*\*|`(?!_)"
    r"|,? (?:to|which|that|will|would|should) [a-z]"
    r"|\n(?!(?i:select|from|where|and|or|on|join|left|inner|cross|group|order|having|limit|union|except"
    r"|intersect|case|when|then|else|end|as)\b)(?:[A-Z][a-z]*(?:,|'s)? (?!as )[a-z]|[A-Z][a-z]+:|#+ |\| |\d+\. )"
)
_CORRECTION = re.compile(
    r"(?i)(?:\b(?:final|correct(?:ed)?|fixed) (?:\w+ ){0,2}?\w+(?: is:?|:)|\b(?:answer|correction|instead):"
    r"|\b(?:it|query) should be:?)[\s`*]*\Z"
)
_REVISION = re.compile(r"(?i)\b(?:final|correct(?:ed|ion)?|fixed|revised|actually|wait|better|simpler|instead)\b")
_LONGEST_BARE = 10_000
_MOST_STARTS = 100
_MOST_PARTS = 20


def masked(query: str) -> str:
    """`query` at the same length, with comments blank and underscores between its quotes."""

    def mask(found: re.Match[str]) -> str:
        text = found[0]
        return " " * len(text) if text[0] in "-/" else text[0] + "_" * (len(text) - 2) + text[-1]

    return _OPAQUE.sub(mask, query)


def final_query(reply: str) -> str | None:
    """The last query in a fence or offered as a correction. Failing that, on its own line, then in a sentence."""
    text = split_thinking(reply)[1]
    text = final_member(text, ("sql", "query", "answer")) or text
    text = _RUN_IN.sub(r"\n```sql\n\1\n```\n", text)
    found: list[tuple[int, str]] = []
    position = 0
    for block in fenced_blocks(text):
        before, position = text[position : block.start], block.end
        found += _unfenced(before)
        query = block.code.partition("```")[0]
        code, is_sql = masked(query).strip(), "sql" in block.language
        misspelt = is_sql and re.search(r"\bFROM\b", code) and not _CLAUSE.match(code)
        if misspelt or (_START.match(code) and (is_sql or not block.language)):
            # A walk-through repeats parts of the query, and a select list names columns of no table.
            repeats = any(rank == 2 and _words(query) in _words(whole) for rank, whole in found[-_MOST_PARTS:])
            is_list = code.lower().startswith("select") and not re.search(r"(?i)\bfrom\b|\b\d|'", code)
            found.append((-1 if is_list or (repeats and not _REVISION.search(before)) else 2, query))
    found += _unfenced(text[position:])
    if not found:
        return None
    query = max(reversed(found), key=lambda ranked: ranked[0])[1]
    return query[: len(masked(query).rstrip("; \t\r\n"))].strip()


def _words(query: str) -> str:
    return " ".join(["", *re.findall(r"\w+|[^\s;]", query), ""])


def _unfenced(text: str) -> Iterator[tuple[int, str]]:
    """Each query outside a fence, with its rank."""
    position = 0
    for _ in range(_MOST_STARTS):
        if not (start := _START.search(text, position)):
            return
        before, rest = text[max(0, start.start() - 100) : start.start()], text[start.start() :][:_LONGEST_BARE]
        if before.endswith(("`", '"')):
            rest = rest.partition(before[-1])[0]
        end = _END.search(masked(rest).replace("_`", "__"))
        query = rest[: end.start()] if end else rest
        own_line = not before.rpartition("\n")[2].strip()
        if _is_query(query, set_apart=own_line or (start[0].isupper() and before.rstrip(" `*").endswith(":"))):
            yield 2 if _CORRECTION.search(before) else int(own_line), query
            position = start.start() + len(query)
        else:
            position = start.end()


def _is_query(text: str, *, set_apart: bool) -> bool:
    """Whether words that open like a statement are one. Only one that is set apart may be malformed."""
    words = masked(text)
    if re.search(r"(?i)\bthe\b", words) or not re.search(r"(?i)\b(?:from|table|into|set)\b|[\d(=*']", words):
        return False
    if set_apart and not text.split()[0].istitle():
        return True
    with closing(sqlite3.connect(":memory:")) as parser:
        parser.set_authorizer(lambda *_: sqlite3.SQLITE_DENY)
        try:
            parser.execute(text)
        except (sqlite3.Error, ValueError) as error:
            return not re.search("syntax error|incomplete input|unrecognized token", str(error))
    return True
