"""Working out a change to a bank before it is written: merging, replacing, importing and undoing."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from critgraph.bank.catalogue import only_hides
from critgraph.bank.files import ImportedRow
from critgraph.bank.history import REMOVE, Edit, Entry, as_changes, erased_mark, fingerprint
from critgraph.bank.lesson import Lesson
from critgraph.bank.store import Store
from critgraph.errors import InputError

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
            self._put(changed := lesson.changed(**fields))
            if "replaces" in fields:
                self._check_replaces(changed)
        self._settle(list(ids), examples_too=True, newest=True)
        return list(ids)

    def import_rows(self, rows: Sequence[ImportedRow]) -> list[str]:
        """Add new rows, and apply exported ones as edits, unless a lesson has changed since it was exported."""
        self._load([row.lesson.id for row in rows])
        absent = [row.lesson.id for row in rows if row.exported and not self.find(row.lesson.id)]
        marked = {entry.lesson for entry in self._store.history(lessons=[*absent, *map(erased_mark, absent)])}
        ids, conflicts = [], []
        for row in rows:
            lesson, stored = row.lesson, self._before.get(row.lesson.id)
            if not row.exported:
                ids.append(self._merge(lesson))
            elif stored is None:
                if erased_mark(lesson.id) in marked and lesson.id not in marked:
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
        together = set(ids)
        for lesson in self.require(ids):
            stored = self._before[lesson.id]
            if lesson.status != "active" or lesson.expired or lesson is stored:
                continue
            surely, conflicts = [], []
            for rival, sure in self._rivals(lesson) if lesson.rule or examples_too else ():
                if rival.id in together:
                    continue
                if sure and (newest or rival.created_at <= lesson.created_at):
                    surely.append(rival.id)
                elif rival.id not in lesson.replaces:
                    conflicts.append(rival.id)
            replaces = [id_ for id_ in dict.fromkeys(lesson.replaces + surely) if id_ != lesson.id]
            self._put(lesson.model_copy(update={"replaces": replaces, "conflicts": conflicts, "reason": None}))
            # One that it retired earlier may have been brought back on purpose.
            done = stored.replaces if stored and stored.status == "active" and not stored.expires_at else []
            for older in filter(None, map(self.find, replaces)):
                if older.scope == lesson.scope and (older.id not in done or older.id in surely):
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
    return bool(lesson.question and lesson.rule and stored.rule and lesson.rule != stored.rule)


def _edited(stored: Lesson, row: ImportedRow) -> Lesson:
    """The stored lesson with the row's cells. No blank cell makes a lesson shared, active or verbatim."""
    columns = (row.columns - _KEPT_IF_BLANK) | row.filled
    return Lesson.parse(dict(stored) | {name: getattr(row.lesson, name) for name in columns}, row.where)


def _listed(problems: Sequence[str]) -> str:
    more = [f"There are {len(problems) - _MOST_NAMED} more."] if len(problems) > _MOST_NAMED else []
    return "\n".join([*problems[:_MOST_NAMED], *more])
