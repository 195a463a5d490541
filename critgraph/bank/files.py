"""Reading lessons and lists of modes from files, and writing lessons as CSV."""

import difflib
import json
import logging
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from critgraph.bank.lesson import Lesson, Mode
from critgraph.errors import InputError
from critgraph.ready import STARTER, ready_file, ready_modes
from critgraph.tables import Row, csv_line, is_delimited, read_rows, unguarded
from critgraph.validation import checked_scope

logger = logging.getLogger(__name__)

_FIELDS = list(Lesson.model_fields)
_ID = re.compile(r"[0-9a-f]{16}")


def read_import(source: str | os.PathLike[str], scope: str | None) -> tuple[list[Lesson], set[str], dict[str, str]]:
    """`read_lessons` on a file or on `starter:NAME`, and the descriptions of a ready bank's modes."""
    place = os.fspath(source)
    name = place.removeprefix(STARTER) if place.startswith(STARTER) else None
    file = Path(place) if name is None else ready_file("banks", name)
    return *read_lessons(file, checked_scope(scope)), ready_modes(name) if name else {}


def read_lessons(path: Path, scope: str | None = None) -> tuple[list[Lesson], set[str]]:
    """The lessons in a file, and the ids that its rows state. `scope` goes to rows that have none."""
    rows = read_rows(path, [["question"], ["mistake"], ["critique"]])
    _check_columns(path, rows, _FIELDS, also=["mode"])
    lessons, stated, delimited = [], set(), is_delimited(path)
    for where, row in rows:
        fields = {name: row[name] for name in _FIELDS if row.get(name) not in (None, "")}
        if delimited and _ID.fullmatch(fields.get("id", "")):  # Only an exported row's apostrophes are ours.
            fields = {name: unguarded(cell) for name, cell in fields.items()}
        if fields.get("modes") and row.get("mode"):
            raise InputError(f"{where} has both mode and modes. Keep one.")
        fields["modes"] = _list(fields.get("modes") or row.get("mode") or [], f"{where}: modes")
        for name in ("history", "tools"):
            fields[name] = _list(fields.get(name, []), f"{where}: {name}")
        for name in ("scope", "status"):
            if isinstance(fields.get(name), str):
                fields[name] = fields[name].strip().lower() if name == "status" else fields[name].strip()
        if scope and fields.setdefault("scope", scope) != scope:
            raise InputError(f"{where} belongs to the scope {fields['scope']!r}, not to {scope!r}.")
        lessons.append(Lesson.parse(fields, where))
        if fields.get("id") == lessons[-1].id:
            stated.add(lessons[-1].id)
    return lessons, stated


def as_csv_lines(lessons: Iterable[Lesson]) -> Iterator[str]:
    """A file that `read_lessons` gives back equal. Its byte-order mark tells Excel the encoding."""
    yield "\ufeff" + csv_line(_FIELDS)
    for lesson in lessons:
        values = (value or "" for value in lesson.to_json().values())
        yield csv_line(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values)


def read_modes(path: Path) -> dict[str, str]:
    """A list of modes, from the columns `name` and `description`."""
    rows = read_rows(path, [["name"]])
    _check_columns(path, rows, list(Mode.model_fields))
    modes: dict[str, str] = {}
    for where, row in rows:
        mode = Mode.parse({name: row[name] for name in Mode.model_fields if row.get(name) is not None}, where)
        if modes.setdefault(mode.name, mode.description) != mode.description:
            raise InputError(f"{where}: an earlier row describes {mode.name!r} differently.")
    return modes


def _check_columns(path: Path, rows: Sequence[Row], fields: Sequence[str], also: Collection[str] = ()) -> None:
    """Refuse a column that looks like a field which its row lacks, and warn of any other that is not read."""
    unread = set()
    for columns, where in {tuple(row): where for where, row in reversed(rows)}.items():
        absent = [name for name in fields if name not in columns]
        for column in sorted(set(columns).difference(fields, also)):
            if near := difflib.get_close_matches(column, absent, n=1, cutoff=0.75):
                raise InputError(f"{where}: unknown column {column!r}. Did you mean {near[0]!r}?")
            unread.add(column)
    for column in sorted(unread):
        logger.warning("%s: the column %r is not a known field, and was left out.", path, column)


def _list(cell: Any, where: str) -> Any:
    """A cell that holds a JSON list, or names between commas, semicolons or bars."""
    if not isinstance(cell, str):
        return cell
    if cell.lstrip().startswith("["):
        try:
            return json.loads(cell, parse_int=str, parse_float=str)
        except json.JSONDecodeError as error:
            raise InputError(f"{where}: not a JSON list ({error.msg}).") from None
    return [name for name in re.split(r"[,;|\n]", cell) if name.strip()]
