"""Working out a change to a bank before it is written: merging, replacing, importing and undoing."""

import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from critgraph.bank.catalogue import only_hides
from critgraph.bank.files import ImportedRow
from critgraph.bank.history import REMOVE, Edit, Entry, as_changes, erased_mark, fingerprint
from critgraph.bank.lesson import Lesson, plain
from critgraph.bank.store import Store
from critgraph.errors import InputError

logger = logging.getLogger(__name__)

Rivals = Callable[[Lesson], Iterable[tuple[Lesson, bool]]]
"""The stored lessons that a lesson may contradict, each with whether it surely does."""

_KEPT_IF_BLANK = {"id", "scope", "status", "verbatim", "created_at", "revision"}
_MOST_NAMED = 5


class Draft:
    """The lessons that one change touches, as they are stored and as they will be."""

    def __init__(self, store: Store, location: str, rivals: Rivals) -> None:
        self._store, self._location, self._rivals = store, location, rivals
        self._before: dict[str, Lesson | None] = {}
        self._after: dict[str, Lesson | None] = {}

    def edits(self) -> list[Edit]:
        changed = (id_ for id_, lesson in self._after.items() if lesson != self._before[id_])
        return [Edit(id_, self._before[id_], self._after[id_]) for id_ in changed]

    def find(self, id_: str) -> Lesson | None:
        self._load([id_])
        return self._after.get(id_, self._before[id_])

    def require(self, ids: Collection[str]) -> list[Lesson]:
        self._load(ids)
        if missing := [str(id_) for id_ in ids if not self.find(id_)]:
            raise InputError(f"The bank at {self._location} has no lesson {', '.join(missing)}.")
        return [lesson for id_ in dict.fromkeys(ids) if (lesson := self.find(id_))]

    def add(self, lessons: Sequence[Lesson], replacing: Collection[str], *, examples_too: bool) -> list[str]:
        """Store new lessons, or merge them into earlier reports. Those in `replacing` overwrite what has their id."""
        self._load([lesson.id for lesson in lessons])
        ids = [self._put(lesson) if lesson.id in replacing else self._merge(lesson) for lesson in lessons]
        for lesson in lessons:
            self._check_replaces(lesson)
        self._settle(ids, examples_too=examples_too)
        return ids

    def update(self, ids: Collection[str], fields: dict[str, Any]) -> list[str]:
        """Give fields new values. A lesson that is now active replaces what it contradicts."""
        for lesson in self.require(ids):
            if "correction" in fields and not (lesson.verbatim or "rule" in fields or fields.get("verbatim")):
                raise InputError(f"Models are shown only the rule of lesson {lesson.id}. Give its new rule too.")
            self._put(changed := lesson.changed(**fields))
            if "replaces" in fields:
                self._check_replaces(changed)
        self._settle(list(ids), examples_too=True, newest=True)
        return list(ids)

    def import_rows(self, rows: Sequence[ImportedRow]) -> list[str]:
        """Add new rows, and apply exported ones as edits, unless a lesson has changed since it was exported."""
        self._load([row.lesson.id for row in rows])
        absent = [row.lesson.id for row in rows if not self.find(row.lesson.id)]
        marked = {entry.lesson for entry in self._store.history(lessons=[*absent, *map(erased_mark, absent)])}
        erased = {id_ for id_ in absent if erased_mark(id_) in marked and id_ not in marked}
        ids, conflicts = [], []
        for row in rows:
            lesson, stored = row.lesson, self._before.get(row.lesson.id)
            if not row.exported:
                if lesson.id in erased or (stored and _has_moved_on(stored, lesson)):
                    logger.warning("%s was left out, since its lesson has been erased, retired or reworded.", row.where)
                else:
                    ids.append(self._merge(lesson))
            elif stored is None:
                if lesson.id in erased:
                    conflicts.append(f"{row.where}: lesson {lesson.id} has been erased.")
                ids.append(self._put(lesson))
            elif (edited := _edited(stored, row)).incident != stored.incident:
                ids.append(self._merge(edited.changed(id="", revision=1, replaces=[], conflicts=[])))
            else:
                if lesson.revision != stored.revision and fingerprint(edited) != fingerprint(stored):
                    conflicts.append(f"{row.where}: lesson {lesson.id} has changed since this row was exported.")
                ids.append(self._put(edited))
        if conflicts:
            raise InputError(f"{_listed(conflicts)}\nNothing was imported. Delete those rows, or export again.")
        self._settle(ids, examples_too=False)
        return ids

    def undo(self, entries: Sequence[Entry]) -> list[str]:
        """Put lessons back as a change found them, unless a later change has touched one."""
        if entries[0].action == REMOVE:
            raise InputError(f"Change {entries[0].change} erased lessons for good, and cannot be undone.")
        self._load([entry.lesson for entry in entries])
        later = []
        for entry in entries:
            before = Lesson.model_validate(entry.before) if entry.before else None
            now = fingerprint(self.find(entry.lesson))
            if now == entry.result:
                self._after[entry.lesson] = before and self._revised(before)
            elif now != fingerprint(before):
                last = as_changes(self._store.history(lessons=[entry.lesson]))[0]
                later.append(f"Lesson {entry.lesson} was changed afterwards, by change {last.id}.")
        if later:
            raise InputError(f"{_listed(later)}\nNothing was undone. Undo the later change first.")
        if not self.edits():
            raise InputError(f"Change {entries[0].change} has already been undone.")
        return []

    def _load(self, ids: Collection[str]) -> None:
        if unread := {id_ for id_ in ids if id_ not in self._before}:
            self._before |= dict.fromkeys(unread) | self._store.get(unread)

    def _put(self, lesson: Lesson) -> str:
        self._after[lesson.id] = self._revised(lesson)
        return lesson.id

    def _revised(self, lesson: Lesson) -> Lesson:
        self._load([lesson.id])
        if (stored := self._before[lesson.id]) is None:
            return lesson
        unchanged = fingerprint(lesson) == fingerprint(stored)
        return stored if unchanged else lesson.model_copy(update={"revision": stored.revision + 1})

    def _merge(self, lesson: Lesson) -> str:
        if (stored := self.find(lesson.id)) and _must_stay_apart(lesson, stored):
            lesson = lesson.changed(id=lesson.report_id)
            stored = self.find(lesson.id)
        if stored and lesson.status == "pending":
            return stored.id
        return self._put(stored.merged(lesson) if stored else lesson)

    def _check_replaces(self, lesson: Lesson) -> None:
        stored = self._before.get(lesson.id)
        for id_ in set(lesson.replaces).difference(stored.replaces if stored else ()):
            if not (older := self.find(id_)) or older.scope not in (None, lesson.scope):
                raise InputError(f"replaces names {id_!r}, which is neither a shared lesson nor one of this scope.")

    def _settle(self, ids: Sequence[str], *, examples_too: bool, newest: bool = False) -> None:
        """Let each active lesson replace those that it names or contradicts, and note those that it may contradict.

        The lessons of one change are equally new, so none is taken to contradict another.
        """
        changed = [lesson for lesson in self.require(ids) if lesson is not self._before[lesson.id]]
        together = {lesson.id for lesson in changed}
        for lesson in changed:
            if lesson.status != "active" or lesson.expired:
                continue
            stored = self._before[lesson.id]
            in_use = stored if stored and stored.status == "active" and not stored.expired else None
            surely, conflicts = [], lesson.conflicts
            is_news = not in_use or (lesson.rule, lesson.correction) != (in_use.rule, in_use.correction)
            if is_news and (lesson.rule or examples_too):
                rivals = [(rival, sure) for rival, sure in self._rivals(lesson) if rival.id not in together]
                surely = [item.id for item, sure in rivals if sure and (newest or item.created_at <= lesson.created_at)]
                conflicts = [rival.id for rival, _ in rivals]
            # One that it retired earlier may have been brought back on purpose.
            done = in_use.replaces if in_use and not in_use.expires_at else []
            self._replace(lesson, [id_ for id_ in lesson.replaces if id_ not in done] + surely, conflicts)

    def _replace(self, lesson: Lesson, ids: Sequence[str], conflicts: Sequence[str]) -> None:
        """Put a lesson in the place of others, and of any that those were hiding."""
        replaced = {item.id: item for item in map(self.find, ids) if item and item.scope in (None, lesson.scope)}
        for older in list(replaced.values()):
            hidden = (item for item in map(self.find, older.replaces) if item and only_hides(older, item.scope))
            replaced |= {item.id: item for item in hidden if older.status == "active"}
        replaced.pop(lesson.id, None)
        fields = {
            "replaces": list(dict.fromkeys([*lesson.replaces, *replaced])),
            "conflicts": [id_ for id_ in conflicts if id_ not in replaced and id_ not in lesson.replaces],
            "reason": None,
        }
        if not (lesson.question or lesson.tools):
            inherited = (tool for older in replaced.values() if not older.question for tool in older.tools)
            fields["tools"] = list(dict.fromkeys(inherited))
        self._put(lesson.model_copy(update=fields))
        for older in replaced.values():
            if older.scope == lesson.scope:
                self._give_way(older, lesson)

    def _give_way(self, older: Lesson, newer: Lesson) -> None:
        fields: dict[str, Any] = {"replaces": [id_ for id_ in older.replaces if id_ != newer.id]}
        if older.status != "retired" and not only_hides(newer, older.scope):
            fields |= {"status": "retired", "reason": f"Lesson {newer.id} replaced it."}
        self._put(older.model_copy(update=fields))


def _must_stay_apart(lesson: Lesson, stored: Lesson) -> bool:
    """Whether merging would lose a rule, or change words that someone has approved or may be about to."""
    if lesson.incident != stored.incident:
        return True
    if lesson.status == "pending":
        return lesson.report_id != stored.report_id
    return _reworded(stored, lesson)


def _reworded(stored: Lesson, lesson: Lesson) -> bool:
    return bool(lesson.rule and stored.rule and plain(lesson.rule) != plain(stored.rule))


def _has_moved_on(stored: Lesson, row: Lesson) -> bool:
    """Whether a row with no id is an old state of a lesson, as when one file is imported twice."""
    return (stored.status == "retired" != row.status) or (not row.question and _reworded(stored, row))


def _edited(stored: Lesson, row: ImportedRow) -> Lesson:
    """The stored lesson with the row's cells. No blank cell makes a lesson shared, active or verbatim."""
    columns = (row.columns - _KEPT_IF_BLANK) | row.filled
    return Lesson.parse(dict(stored) | {name: getattr(row.lesson, name) for name in columns}, row.where)


def _listed(problems: Sequence[str]) -> str:
    more = [f"There are {len(problems) - _MOST_NAMED} more."] if len(problems) > _MOST_NAMED else []
    return "\n".join([*problems[:_MOST_NAMED], *more])
