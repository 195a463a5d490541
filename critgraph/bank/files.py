"""Reading lessons and lists of modes from files, and writing lessons as CSV."""

import difflib
import json
import logging
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from critgraph.bank.lesson import ID, NO_CRITIQUE, Lesson, Mode
from critgraph.errors import InputError
from critgraph.ready import STARTER, ready_file, ready_modes
from critgraph.tables import Row, csv_line, is_delimited, read_rows, unguarded
from critgraph.validation import checked_scope

logger = logging.getLogger(__name__)

_FIELDS = list(Lesson.model_fields)
_LISTS = ("modes", "history", "tools", "replaces", "conflicts")


class ImportedRow(NamedTuple):
    """A lesson in a file, with the fields that its row has a column for, and those of them that are not blank."""

    where: str
    lesson: Lesson
    columns: set[str]
    filled: set[str]

    @property
    def exported(self) -> bool:
        """Whether the row has a lesson's id, and so is that lesson and not a new one."""
        return "id" in self.filled


def read_import(source: str | os.PathLike[str], scope: str | None) -> tuple[list[ImportedRow], dict[str, str]]:
    """`read_lessons` on a file or on `starter:NAME`, and the descriptions of a ready bank's modes."""
    place = os.fspath(source)
    name = place.removeprefix(STARTER) if place.startswith(STARTER) else None
    file = Path(place) if name is None else ready_file("banks", name)
    return read_lessons(file, checked_scope(scope)), ready_modes(name) if name else {}


def read_lessons(path: Path, scope: str | None = None) -> list[ImportedRow]:
    """The lessons in a file. `scope` goes to rows that have none."""
    rows = read_rows(path, [["question", "rule"], ["correction", "mistake", "critique", "rule"]])
    _check_columns(path, rows, _FIELDS, also=["mode"])
    imported = [_imported(where, row, scope, delimited=is_delimited(path)) for where, row in rows]
    firsts: dict[str, ImportedRow] = {}
    for row in imported:
        first = firsts.setdefault(row.lesson.id, row) if row.exported else row
        if any(getattr(first.lesson, name) != getattr(row.lesson, name) for name in first.filled | row.filled):
            raise InputError(f"{row.where} has the same id as {first.where}. Leave the id of a new lesson blank.")
    return imported


def _imported(where: str, row: dict[str, Any], scope: str | None, *, delimited: bool) -> ImportedRow:
    fields = {name: row[name] for name in _FIELDS if row.get(name) not in (None, "", NO_CRITIQUE)}
    if not ID.fullmatch(id_ := str(fields.pop("id", "")).strip().lower()):
        fields.pop("revision", None)
    elif delimited:  # Only an exported row's apostrophes are ours.
        fields = {name: unguarded(cell) for name, cell in fields.items()} | {"id": id_}
    else:
        fields["id"] = id_
    if row.get("mode"):
        if fields.get("modes"):
            raise InputError(f"{where} has both mode and modes. Keep one.")
        fields["modes"] = row["mode"]
    for name in fields.keys() & _LISTS:
        fields[name] = _list(fields[name], f"{where}: {name}")
    for name in fields.keys() & {"scope", "status", "verbatim", "expires_at", "created_at", "revision"}:
        if isinstance(fields[name], str):
            fields[name] = fields[name].strip().lower() if name == "status" else fields[name].strip()
    if scope and fields.setdefault("scope", scope) != scope:
        raise InputError(f"{where} belongs to the scope {fields['scope']!r}, not to {scope!r}.")
    # An exported row of format 2 may be a private conversation, so it must say that it is verbatim.
    format_2 = row.get("revision") or ("id" in fields and "rule" in row)
    private = {"verbatim": False} if format_2 and "question" in fields else {}
    return ImportedRow(where, Lesson.parse(private | fields, where), row.keys() & _FIELDS, set(fields))


def as_csv_lines(lessons: Iterable[Lesson]) -> Iterator[str]:
    """A file that `read_lessons` gives back equal. Its byte-order mark tells Excel the encoding."""
    yield "\ufeff" + csv_line(_FIELDS)
    for lesson in lessons:
        values = ("" if value in (None, []) else value for value in lesson.to_json().values())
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
    return [name.strip() for name in re.split(r"[,;|\n]", cell) if name.strip()]
