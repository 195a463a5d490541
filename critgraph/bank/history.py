"""The record of who changed which lessons, from which a change can be undone."""

import getpass
import hashlib
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic import BaseModel

from critgraph.bank.lesson import Lesson

REMOVE = "remove"


class Edit(NamedTuple):
    """One lesson before and after a change. `None` means that the bank does not hold it."""

    id: str
    before: Lesson | None
    after: Lesson | None


class Entry(BaseModel, frozen=True):
    """What one change did to one lesson. Each is stored by itself, so that a lesson can be erased from the history.

    Attributes:
        before: The lesson as it was, or `None` if it was new.
        after: The fields that an edit changed, with their new values, or `None` if the lesson was taken out.
        result: The `fingerprint` of the lesson that the change left.
    """

    change: str
    at: datetime
    by: str
    action: str
    lesson: str
    before: dict[str, Any] | None
    after: dict[str, Any] | None
    result: str


@dataclass(frozen=True)
class Change:
    """One write to a bank, such as an approval or a whole import. `CritBank.undo` takes its `id`."""

    id: str
    at: datetime
    by: str
    action: str
    entries: Sequence[Entry]

    @property
    def lessons(self) -> list[str]:
        """The ids of the lessons that it changed."""
        return [entry.lesson for entry in self.entries]


def entries_for(action: str, by: str | None, edits: Iterable[Edit]) -> list[Entry]:
    """The entries of one new change."""
    change, at, by = uuid.uuid4().hex[:12], datetime.now(UTC), by or _login()
    entries = []
    for edit in edits:
        before = edit.before.to_json() if edit.before else None
        after: dict[str, Any] | None = {} if edit.after else None
        if before and edit.after:
            new = edit.after.model_dump(mode="json", exclude={"revision"})
            after = {name: value for name, value in new.items() if value != before[name]}
        made = {"lesson": edit.id, "before": before, "after": after, "result": fingerprint(edit.after)}
        entries.append(Entry(change=change, at=at, by=str(by), action=action, **made))
    return entries


def erased_mark(id_: str) -> str:
    """Stands in the history for the id of an erased lesson, so that an old export cannot bring it back."""
    return f"erased-{hashlib.sha256(id_.encode()).hexdigest()[:12]}"


def as_changes(entries: Iterable[Entry]) -> list[Change]:
    """Entries grouped by their change, newest first."""
    groups: dict[str, list[Entry]] = {}
    for entry in sorted(entries, key=lambda entry: entry.at, reverse=True):
        groups.setdefault(entry.change, []).append(entry)
    return [Change(id_, group[0].at, group[0].by, group[0].action, group) for id_, group in groups.items()]


def fingerprint(lesson: Lesson | None) -> str:
    """Equal for two states of a lesson that read the same."""
    return hashlib.sha256(lesson.model_dump_json(exclude={"revision"}).encode()).hexdigest()[:16] if lesson else ""


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "unknown"
