"""Saying what is wrong with a query, in the database's real names and values."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from difflib import get_close_matches
from typing import NamedTuple

from critgraph.tasks.queries.database import Database, QueryError, quoted
from critgraph.tasks.queries.extraction import masked

_NAME = r"""(?:\w++|"_*"|`_*`|\[_*\])"""
_STRING = "'_*'"
_COMPARISON = re.compile(
    rf"(?i)(?:\b(?:where|and|or|on|when|having|not)\b|[(,])\s*+(?P<column>{_NAME}(?:\.{_NAME}){{0,2}})\s*+"
    r"(?P<operator>==?|!=|<>|is(?:\s+not)?|(?:not\s+)?(?:like|glob|in))\s*+"
    rf"(?P<values>{_STRING}|\(\s*{_STRING}(?:\s*,\s*{_STRING})*\s*\))(?!\s*(?:\|\||collate\b|escape\b))"
)
_BEFORE_VALUE = re.compile(r"""(?i)(?:[=<>|]|\b(?:like|glob|is|not|then|else)|\bin\s*\([\s,'"_]*)\s*\Z""")
_BEFORE_COLUMN = re.compile(r"(?i)\b(?:select|distinct|by|where|(?:count|sum|avg|min|max)\s*\()\s*\Z")
_DATE = re.compile(r"[%*]?(?:\d{4}-\d\d-\d\d|\d\d?:\d\d)")
_MOST_VALUES = 5000


class _Literal(NamedTuple):
    table: str
    column: str
    operator: str
    text: str
    negated: bool


def explain(database: Database, query: str, error: QueryError) -> str:
    """The error, with the real names nearest to one that is missing."""
    message = f"The query failed: {error}."
    if missing := re.match(r"no such (table|column): (?:\w+\.)*(.+)", str(error)):
        with suppress(QueryError):
            names = {table: table for table in database.definitions()}
            if missing[1] == "column":
                # Among equally near columns, those of the query's own tables come first.
                tables = sorted(names, key=lambda table: table.lower() not in query.lower())
                names = {f"{table}.{column}": column for table in tables for column in database.columns(table)}
            nearest = [name for near in _nearest(missing[2], names.values()) for name in names if names[name] == near]
            return f"{message} Nearest {missing[1]}s: {', '.join(nearest[:6])}."
    return message


def with_plain_quotes(database: Database, query: str) -> str:
    """`query` with each double-quoted word that names nothing written as what it means: a string or a column.

    SQLite takes them all for strings, which hides a misspelt column.
    """
    shape = masked(query)
    for token in reversed(list(re.finditer('"_*"', shape))):
        start, end = token.span()
        word = query[start + 1 : end - 1].replace('""', '"')
        as_column = query[:start] + quoted(word) + query[end:]
        try:
            database.reads(as_column)
        except QueryError as error:
            if not str(error).startswith("no such column"):
                break
            if _means_column(database, word, shape[:start], shape[end:]):
                return as_column
            query = query[:start] + _string(word) + query[end:]
    return query


def unmatched_literals(database: Database, query: str, question: str) -> Iterator[str]:
    """A message for each string that matches nothing in the column it is compared with, and looks unintended."""
    found = {
        literal: _holds(database, literal.table, literal.column, literal) for literal in _literals(database, query)
    }
    schema = "\n".join(database.definitions().values())
    for literal in found:
        table, column, operator, text, negated = literal
        # A date or a number may well be absent, and so may a value that the schema lists.
        if found[literal] or not re.search(r"[^\W\d_]", text) or _DATE.match(text) or _string(text) in schema:
            continue
        values = _values(database, table, column, text)
        matched = {other.text for other in found if found[other] and other[:2] == literal[:2]}
        # An exclusion, or one of several alternatives, may be a precaution. There, only a misspelling counts.
        if (negated or matched) and set(_nearest(text, values, cutoff=0.75)[:1]) <= matched:
            continue
        holders = _holders(database, literal)
        if not values or _known_elsewhere(database, literal, values, holders):
            continue
        word = text[:80].strip("%*")
        near = ", ".join(_string(value[:80]) for value in _nearest(word, (v for v in values if _is_near(word, v))))
        elsewhere = ", ".join(".".join(holder) for holder in holders[:3])
        if near or elsewhere or not re.search(rf"(?i)(?<!\w){re.escape(text.strip('%*'))}(?!\w)", question):
            hint = f"Nearest values: {near}." if near else "No value there is near it."
            hint += f" It occurs in {elsewhere}." if elsewhere else ""
            yield (
                f"No row has {table}.{column} {operator} {_string(text[:80])}. {hint} "
                "Keep it if it is what the question asks for: finding nothing can be the right answer."
            )


def _means_column(database: Database, word: str, before: str, after: str) -> bool:
    if _BEFORE_VALUE.search(before):
        return False
    is_label = not word[:1].isalpha() or re.match(r"(?i)\s*(?:\|\||as\b)", after)
    if not is_label and (_BEFORE_COLUMN.search(before) or re.match(r"\s*[=<>!]", after)):
        return True
    columns = (column for table in database.definitions() for column in database.columns(table))
    return bool(_nearest(word, columns, cutoff=0.75))


def _literals(database: Database, query: str) -> Iterator[_Literal]:
    shape, reads = masked(query), database.reads(query)
    for comparison in _COMPARISON.finditer(shape):
        # SQLite resolves aliases and scopes: the column meant is the one that is no longer read without it.
        start, end = comparison.span("column")
        columns = reads - database.reads(f"{query[:start]} NULL {query[end:]}")
        written = comparison["operator"].upper()
        operator = written[-4:] if written.endswith(("LIKE", "GLOB")) else "="
        negated = "NOT" in written or written in {"!=", "<>"}
        if len(columns) == 1:
            [(table, column)] = columns
            for string in re.compile(_STRING).finditer(shape, *comparison.span("values")):
                text = query[string.start() + 1 : string.end() - 1].replace("''", "'")
                yield _Literal(table, column, operator, text, negated)


def _holds(database: Database, table: str, column: str, literal: _Literal, collation: str = "") -> bool:
    test = f"{quoted(column)} {collation} {literal.operator} {_string(literal.text)}"
    return bool(database.run(f"SELECT 1 FROM {quoted(table)} WHERE {test} LIMIT 1"))


def _values(database: Database, table: str, column: str, text: str) -> list[str]:
    """A column's values. Where there are too many, those that open like `text` are kept."""
    name, opening = quoted(column), _string(text.strip("%*")[:3] + "%")
    rows = database.run(
        f"SELECT DISTINCT substr({name}, 1, 200) FROM {quoted(table)} WHERE typeof({name}) NOT IN ('null', 'blob') "
        f"ORDER BY {name} LIKE {opening} DESC LIMIT {_MOST_VALUES}"
    )
    return [value for (value,) in rows]


def _holders(database: Database, literal: _Literal) -> list[tuple[str, str]]:
    """The other columns that hold the literal, in any case."""
    found = []
    with suppress(QueryError):
        for table in database.definitions():
            for column in database.columns(table):
                if (table, column) != literal[:2] and _holds(database, table, column, literal, "COLLATE NOCASE"):
                    found.append((table, column))
    return found


def _known_elsewhere(database: Database, literal: _Literal, values: list[str], holders: list[tuple[str, str]]) -> bool:
    """Whether the literal is in another column of the same things, as is a customer who has no orders."""
    if literal.text.casefold() in map(str.casefold, values):
        return False
    sample = values[:100]
    listed = ", ".join(map(_string, sample))
    with suppress(QueryError):
        for table, column in holders:
            name = quoted(column)
            shared = f"SELECT COUNT(DISTINCT {name}) FROM {quoted(table)} WHERE {name} IN ({listed})"
            if _holds(database, table, column, literal) and database.run(shared)[0][0] > len(sample) / 2:
                return True
    return False


def _is_near(first: str, second: str) -> bool:
    """Whether one is the other in another case or spelling, a word of it, or short for it."""
    short, long = sorted((first.casefold(), second.casefold()), key=len)
    if not short or (long.endswith(short) and re.fullmatch(r"\w{2,}", long.removesuffix(short))):
        return False  # "unpaid" is not "paid".
    letters, rest = short.replace(".", ""), iter(long)
    abbreviates = len(letters) <= 3 and short[0] == long[0] and all(letter in rest for letter in letters)
    return (
        abbreviates or long.startswith(letters or short) or bool(_nearest(short, [long, *re.split(r"\W", long)], 0.75))
    )


def _nearest(word: str, options: Iterable[str], cutoff: float = 0) -> list[str]:
    by_case = {option.casefold(): option for option in options}
    return [by_case[near] for near in get_close_matches(word[:80].casefold().strip("%*"), by_case, 3, cutoff)]


def _string(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
