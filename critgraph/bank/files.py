"""Reading lessons and lists of modes from files."""

import difflib
import json
import logging
import re
from pathlib import Path
from typing import Any

from critgraph.bank.lesson import Lesson
from critgraph.errors import InputError
from critgraph.tables import read_rows

logger = logging.getLogger(__name__)


def read_lessons(path: Path, scope: str | None = None) -> tuple[list[Lesson], set[str]]:
    """The lessons in a file, and the ids that its rows state. `scope` goes to rows that have none."""
    rows = read_rows(path, [["question"], ["mistake"], ["critique"]])
    for column in sorted({column for _, row in rows for column in row} - {*Lesson.model_fields, "mode"}):
        if near := difflib.get_close_matches(column, Lesson.model_fields, n=1, cutoff=0.75):
            raise InputError(f"{path}: unknown column {column!r}. Did you mean {near[0]!r}?")
        logger.warning("%s: the column %r is not a field of a lesson, and was left out.", path, column)
    lessons, stated = [], set()
    for where, row in rows:
        fields = {name: row[name] for name in Lesson.model_fields if row.get(name) not in (None, "")}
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


def read_modes(path: Path) -> dict[str, str]:
    """A list of modes, from the columns `name` and `description`."""
    modes = {}
    for where, row in read_rows(path, [["name"]]):
        if not isinstance(row.get("name"), str) or not row["name"].strip():
            raise InputError(f"{where}: a mode needs a name.")
        modes[row["name"].strip()] = str(row.get("description") or "")
    return modes


def _list(cell: Any, where: str) -> Any:
    """A cell that holds a JSON list, or names between commas, semicolons or bars."""
    if not isinstance(cell, str):
        return cell
    if cell.lstrip().startswith("["):
        try:
            return json.loads(cell)
        except json.JSONDecodeError as error:
            raise InputError(f"{where}: not a JSON list ({error.msg}).") from None
    return [name for name in re.split(r"[,;|\n]", cell) if name.strip()]
