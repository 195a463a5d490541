"""The bank."""

import logging
import os
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from langchain_core.embeddings import Embeddings

from critgraph.bank import entries
from critgraph.bank.audit import Finding, audit
from critgraph.bank.catalogue import Card, View, counts, oldest_first
from critgraph.bank.draft import Draft
from critgraph.bank.embedding import MiniLM, sending_text
from critgraph.bank.files import ImportedRow, read_import
from critgraph.bank.finder import Finder
from critgraph.bank.folder import FolderStore
from critgraph.bank.history import REMOVE, Change, Edit, as_changes, entries_for, erased_mark
from critgraph.bank.index import memory_client
from critgraph.bank.lesson import Lesson
from critgraph.bank.migration import FORMAT, migrate
from critgraph.bank.replies import forget_replies, journal_path
from critgraph.bank.selection import cover_modes
from critgraph.bank.server import ServerStore
from critgraph.bank.store import Store, Vector, batches
from critgraph.bank.tuning import Tuning
from critgraph.errors import BankError, CritGraphError, InputError
from critgraph.models.usage import Spending
from critgraph.ready import STARTER
from critgraph.validation import at_least, checked_scope, of_type, shown_url, unknown

if TYPE_CHECKING:
    from critgraph.bank.retriever import LessonRetriever
    from critgraph.context import Scope

logger = logging.getLogger(__name__)

MIN_SIMILARITY = 0.35
_IN_DOUBT = "Lesson %s may contradict %s, which stays in use. To see both, run `critgraph bank show %s`."
_EDITABLE = ("rule", "critique", "correction", "modes", "tools", "verbatim", "expires_at", "replaces")


class CritBank:
    """A store of lessons, searchable by likeness and by mode, with a history of its changes.

    A read with a `scope` sees that scope's lessons and the shared ones. A read without sees only
    the shared. `len`, iteration, `get`, `approve` and `remove` are for the bank's owner, and reach all.
    Each write takes `by=`, the name that the history gives for it. The default is the user's login name.

    Args:
        location: A folder, a Chroma server's URL with an optional `/name`, or `starter:NAME`.
        embedder: Any LangChain `Embeddings`. A bank refuses any but the one that it was filled with.
        min_similarity: The cosine similarity below which a lesson counts as unrelated.
        client: Your own Chroma client, for a server that needs a login. `location` is then the name.
        create: Whether to make the bank if it does not exist.
    """

    def __init__(
        self,
        location: str | os.PathLike[str],
        *,
        embedder: Embeddings | None = None,
        min_similarity: float = MIN_SIMILARITY,
        client: Any = None,
        create: bool = True,
    ) -> None:
        place = os.fspath(location)
        remote = place.lower().startswith(("http://", "https://"))
        if not place.strip() or ("://" in place and not remote):
            raise InputError("A bank's location is a folder, an http(s) URL or starter:NAME.")
        self.location = shown_url(place) if remote else place
        self.min_similarity = min_similarity
        self.folder: Path | None = None
        self._read_only = False
        starter = place.removeprefix(STARTER) if place.startswith(STARTER) else None
        self._store: Store
        with self._failing_to("open"):
            if client is not None or starter is not None:
                name = place if starter is None else uuid.uuid4().hex
                self._store = ServerStore(client or memory_client(), name, create=create or bool(starter))
            elif remote:
                self._store = ServerStore.at(place, create=create)
            else:
                self.folder = Path(place).expanduser().resolve()
                self._store = FolderStore(self.folder, create=create)
            settings = self._store.settings()
            if "uid" not in settings:  # Of two racing writers, the first wins.
                self._store.set_settings({"format": FORMAT, "uid": uuid.uuid4().hex}, replace=False)
                settings = self._store.settings()
        if settings["format"] > FORMAT:
            raise BankError(
                f"The bank at {self.location} has format {settings['format']}, and this version of "
                f"critgraph reads formats up to {FORMAT}. Upgrade critgraph."
            )
        self._finder = Finder(self._store, sending_text(embedder or MiniLM()), self.location)
        self._last_settings = settings
        self.uid: str = settings["uid"]
        if embedder is not None and "embedder" in settings:
            with self._failing_to("embed text for"):
                self._finder.check_embedder()
        migrate(self._store, self._finder, settings, self.location)
        if starter is not None:
            self.import_file(place)
            self._read_only = True

    @classmethod
    def starter(cls, name: str) -> Self:
        """A ready bank, read-only and in memory. `import_file("starter:math")` copies one into yours."""
        return cls(STARTER + name)

    @property
    def embedder(self) -> Embeddings:
        return self._finder.vectors.embedder

    def add_rule(
        self,
        rule: str,
        *,
        scope: str | None = None,
        tools: Sequence[str] = (),
        expires_at: date | str | None = None,
        by: str | None = None,
        **fields: Any,
    ) -> Lesson:
        """Store a general rule, in place of any lesson that it contradicts, and return it.

        Args:
            scope: Whose rule it is. By default it is shared.
            tools: The rule is in view whenever one of these may be called.
            expires_at: When it stops being shown. A time with no zone is in UTC.
            **fields: A `Lesson`'s others, such as `modes` and `replaces`.

        Example:
            `bank.add_rule("Look an order up before refunding it.", scope="acme", tools=["refund"])`
        """
        if not (isinstance(rule, str) and rule.strip()):
            raise InputError(f"rule must be text that is not blank, not {rule!r:.60}.")
        return self.add(rule=rule, scope=scope, tools=tools, expires_at=expires_at, by=by, **fields)

    def add(
        self,
        question: str | None = None,
        mistake: str | None = None,
        critique: str | None = None,
        modes: Sequence[str] = (),
        correction: str | None = None,
        scope: str | None = None,
        *,
        by: str | None = None,
        **fields: Any,
    ) -> Lesson:
        """Store an example, which models are shown as it is written, and return it.

        It merges into an earlier report of the same mistake, and replaces any lesson that it contradicts.
        `fields` are a `Lesson`'s others, such as `rule`, `history`, `tools`, `status` and `expires_at`.
        """
        fields |= {"question": question, "mistake": mistake, "critique": critique, "correction": correction}
        lesson = Lesson.parse(fields | {"id": "", "modes": modes, "scope": scope}, "The lesson")
        return self._write("add", by, lambda draft: draft.add([lesson], (), examples_too=True))[0]

    def add_many(self, lessons: Iterable[Lesson], *, by: str | None = None) -> list[Lesson]:
        """Store lessons as one change. Their rules replace what they contradict, and their examples do not."""
        # With a new id, since a copy with changed fields still has the id of its original.
        incoming = [Lesson.parse(dict(lesson) | {"id": "", "revision": 1}, "The lesson") for lesson in lessons]
        if not incoming:  # Jobs call it so before they spend anything, to see that the bank can take lessons.
            with self._writing():
                self._finder.check_embedder()
        return self._write("add", by, lambda draft: draft.add(incoming, (), examples_too=False))

    def save(self, lesson: Lesson, *, by: str | None = None, action: str = "save") -> Lesson:
        """Store a lesson under its own id, over any earlier state of it. `action` is what the history calls this."""
        checked = Lesson.parse(dict(lesson), "The lesson")
        return self._write(action, by, lambda draft: draft.add([checked], [checked.id], examples_too=True))[0]

    def import_file(
        self, path: str | os.PathLike[str], *, scope: str | None = None, by: str | None = None
    ) -> list[Lesson]:
        """Add the lessons of a JSON Lines, JSON, CSV or TSV file, or of `starter:NAME`, as one change.

        A row that states its own id, as exported rows do, edits the stored lesson. `scope` goes to rows that have
        none. Nothing is written if one row is bad, or if its lesson has been changed or erased since the export.
        """
        rows, described = read_import(path, scope)
        written = self.import_rows(rows, by=by)
        if described:
            self.describe_modes(described, scope=scope)
        return written

    def import_rows(self, rows: Sequence[ImportedRow], *, by: str | None = None) -> list[Lesson]:
        """`import_file`, for a file that has been read already."""
        return self._write("import", by, lambda draft: draft.import_rows(rows))

    def edit(self, id: str, *, by: str | None = None, **fields: Any) -> Lesson:
        """Change a lesson's rule, critique, correction, modes, tools, verbatim, expires_at or replaces."""
        for name in fields.keys() - _EDITABLE:
            raise unknown("field", name, _EDITABLE)
        return self._write("edit", by, lambda draft: draft.update([id], fields))[0]

    def approve(self, *ids: str, by: str | None = None, rule: str | None = None) -> list[Lesson]:
        """Make pending or retired lessons active, recording who confirmed them. If any cannot be, none is changed.

        A lesson from a conversation needs a rule. `rule` gives it one, or corrects the one that it has.
        """
        if rule is not None and len(set(ids)) > 1:
            raise InputError("A rule is for one lesson. Approve the others apart.")
        fields = {"status": "active"} | ({"confirmed_by": by} if by else {}) | ({} if rule is None else {"rule": rule})

        def approve(draft: Draft) -> list[str]:
            for lesson in draft.require(ids):
                if not (rule or lesson.rule or lesson.verbatim):
                    raise InputError(
                        f"Lesson {lesson.id} has no rule, and its conversation is not shown to models. "
                        "Give it one as you approve it, with rule= or --rule."
                    )
            return draft.update(ids, fields)

        return self._write("approve", by, approve)

    def retire(self, *ids: str, by: str | None = None, reason: str | None = None) -> list[Lesson]:
        """Take lessons out of use, and keep them. If any id is unknown, none is changed."""
        return self._write("retire", by, lambda draft: draft.update(ids, {"status": "retired", "reason": reason}))

    def remove(self, *ids: str, by: str | None = None) -> None:
        """Erase lessons for good: from the bank, its history and a build's journal. If any id is unknown, none is.

        Earlier reports of the same mistake that they replaced go too, since they hold the same conversation. Any
        other lesson from that conversation is named in a warning.
        """
        with self._writing():
            draft = Draft(self._store, self.location, self._finder.rivals)
            undone = {entry.lesson for entry in self._store.history(lessons=ids) if entry.before}
            erased = set(ids)
            lessons = draft.require([id_ for id_ in ids if id_ not in undone or draft.find(id_)])
            for lesson in lessons:
                replaced = filter(None, map(draft.find, lesson.replaces if lesson.question else ()))
                erased |= {older.id for older in replaced if older.incident == lesson.incident}
            forget_replies(journal_path(self.folder, self.uid), erased)
            marks = [Edit(erased_mark(id_), None, None) for id_ in erased]
            self._store.erase(erased, entries_for(REMOVE, by, marks))
            if others := self._finder.other_reports(lessons):
                logger.warning("These lessons hold the same conversation, and remain: %s.", ", ".join(others))

    def history(self, id: str | None = None) -> list[Change]:
        """Who changed what and when, newest first: in the whole bank, or in one lesson."""
        with self._failing_to("read"):
            return as_changes(self._store.history(lessons=None if id is None else [id, erased_mark(id)]))

    def undo(self, change: str | None = None, *, by: str | None = None) -> Change:
        """Revert one change, by default the latest, and return it. An undo is itself a change, and can be undone.

        Raises `InputError`, and changes nothing, if a later change has touched one of its lessons.
        """
        with self._failing_to("read"):
            changes = as_changes(self._store.history(change=change))
        if not changes:
            raise InputError(f"The bank at {self.location} has no change {change or 'to undo'}.")
        self._write("undo", by, lambda draft: draft.undo(changes[0].entries))
        return changes[0]

    def check(self, *, scope: str | None = None, system_prompt: str | None = None) -> list[Finding]:
        """The lessons that conflict with each other or with a system prompt, repeat each other, or look personal.

        It covers active and pending lessons: all of them, or a scope's own and the shared.
        """
        of_type(str | None, "text", system_prompt=system_prompt)
        checked_scope(scope)
        lessons = (item for item in self if item.status != "retired" and not item.expired)
        with self._failing_to("search"):
            return list(
                audit(
                    (item for item in lessons if scope is None or item.scope in (None, scope)),
                    self._finder.related,
                    lambda lesson: self._finder.overruled(lesson, system_prompt or ""),
                )
            )

    def overruled(self, lesson: Lesson, system_prompt: str) -> str | None:
        """The sentence of a system prompt that a lesson conflicts with, if there is one."""
        with self._failing_to("embed text for"):
            return self._finder.overruled(lesson, system_prompt)

    def instructions_near(self, question: str, lessons: Sequence[Lesson], system_prompt: str) -> list[str]:
        """The one or two sentences of a system prompt that bear on a question, and may outdate one of the lessons."""
        with self._failing_to("embed text for"):
            return self._finder.instructions_near(question, lessons, system_prompt, self.min_similarity)

    def reembed(self, embedder: Embeddings) -> None:
        """Make every lesson's vectors again with another embedder. Until that is done, the bank keeps its old ones."""
        finder = Finder(self._store, sending_text(embedder), self.location)
        known: dict[str, Vector] = {}
        with self._writing():
            while True:
                catalogue, lessons = self._store.catalogue(), list(self)
                vectors = finder.vectors.of_lessons(lessons, known)
                if self._store.replace_vectors(lessons, vectors, {"embedder": finder.vectors.fingerprint}, catalogue):
                    break
        self._finder = finder

    def get(self, id: str) -> Lesson:
        """The lesson with this id."""
        if (lesson := self.find(id)) is None:
            raise InputError(f"The bank at {self.location} has no lesson {id}.")
        return lesson

    def find(self, id: str) -> Lesson | None:
        """The lesson with this id, if there is one."""
        with self._failing_to("read"):
            return self._store.get([id]).get(id)

    def visible(self, ids: Iterable[str] | None = None, scope: str | None = None) -> list[Lesson]:
        """The lessons that a reader with this scope may be shown now: those among `ids`, in order, or else all."""
        with self._failing_to("read"):
            return self._finder.visible(ids, checked_scope(scope))

    def rules(self, scope: str | None = None, *, source_models: Collection[str] | None = None) -> Sequence[Card]:
        """The rules that this scope may be shown, oldest first, each with its `id`, `rule` and `tools`."""
        return self._view(scope, source_models).rules

    def has_examples(self, scope: str | None = None) -> bool:
        """Whether a reader with this scope may be shown any example."""
        return self._view(scope).has_examples

    def search(
        self,
        question: str,
        k: int = 3,
        scope: str | None = None,
        *,
        modes: Collection[str] = (),
        earlier: Sequence[tuple[str, str]] = (),
        without: Collection[str] = (),
    ) -> list[Lesson]:
        """Up to `k` active lessons that bear on a question, best first, preferring those that carry `modes`.

        A lesson is found by its question, its rule or its correction. Those corrected by code are ordered by its
        shape, past the names and numbers in their questions.
        `earlier` has the role and text of the turns before the question, by which a follow-up is placed.
        `without` has the ids of lessons to pass over.
        """
        at_least(0, k=k)
        with self._failing_to("search"):
            return self._finder.by_question(
                question, k, checked_scope(scope), self.min_similarity, modes, earlier, without
            )

    def search_rules(
        self,
        text: str,
        k: int = 6,
        scope: str | None = None,
        *,
        modes: Collection[str] = (),
        earlier: Sequence[tuple[str, str]] = (),
    ) -> list[Lesson]:
        """`search` among the lessons that show only a rule, with a lower floor. The text may be a tool's result."""
        at_least(0, k=k)
        with self._failing_to("search"):
            return self._finder.rules_by_text(text, k, checked_scope(scope), self.min_similarity, modes, earlier)

    def search_tool(self, tool: str, question: str, failure: str, k: int = 3, scope: str | None = None) -> list[Lesson]:
        """Up to `k` active lessons on `tool`, on any question: first those like this question and this failure."""
        at_least(0, k=k)
        with self._failing_to("search"):
            return self._finder.by_failure(tool, question, failure, k, checked_scope(scope))

    def search_status(self, tool: str, result: str, k: int = 3, scope: str | None = None) -> list[Lesson]:
        """Up to `k` active rules, or lessons on `tool`, that name a status in its result, such as `LOST_IN_TRANSIT`."""
        at_least(0, k=k)
        with self._failing_to("search"):
            return self._finder.by_status(tool, result, k, checked_scope(scope))

    def as_retriever(self, *, k: int = 3, scope: "Scope" = None) -> "LessonRetriever":
        """The bank as a LangChain retriever. `scope` is a name, or a function of the runtime context."""
        from critgraph.bank.retriever import LessonRetriever

        return LessonRetriever(bank=self, k=k, scope=scope)

    def select(
        self,
        modes: Collection[str],
        k: int = 5,
        scope: str | None = None,
        *,
        source_models: Collection[str] | None = None,
    ) -> list[Lesson]:
        """Up to `k` active lessons that cover `modes`, by CritICL's algorithm."""
        at_least(0, k=k)
        view = self._view(scope, source_models)
        if (chosen := view.searches.get(key := (frozenset(modes), k))) is None:
            view.remember(key, chosen := self.visible(cover_modes(view.by_modes, modes, k), scope))
        return list(chosen)

    def count(self, scope: str | None = None) -> int:
        """How many active lessons a reader with this scope can be shown."""
        return len(self._view(scope).cards)

    def profile(self, scope: str | None = None, *, source_models: Collection[str] | None = None) -> dict[str, int]:
        """How many active lessons carry each mode, commonest first."""
        return dict(self._view(scope, source_models).profile)

    def modes(self, scope: str | None = None) -> dict[str, str]:
        """The modes that active lessons carry, commonest first, each with its description or `""`."""
        described = self.described_modes(scope)
        return {name: described.get(name, "") for name in self.profile(scope)}

    def described_modes(self, scope: str | None = None) -> dict[str, str]:
        """Every mode that has a description, whether or not a lesson carries it yet."""
        with self._failing_to("read"):
            return entries.modes_in(self._store.settings(), scope)

    def describe_modes(self, descriptions: Mapping[str, str], *, scope: str | None = None) -> None:
        """Record a one-line description for each mode named."""
        self._set(entries.for_modes(descriptions, scope))

    def record_spending(self, spending: Spending) -> None:
        """Note the calls that went into making this bank."""
        self._set(entries.for_spending(spending))

    def spending(self) -> Spending:
        """The calls that builds have spent on this bank, by model and stage."""
        with self._failing_to("read"):
            return entries.spending_in(self._store.settings())

    def tunings(self) -> list[Tuning]:
        """What `tune` has chosen, for each generator, task and scope. While the bank is down, as it was last read."""
        with suppress(BankError), self._failing_to("read"):
            self._last_settings = self._store.settings()
        return entries.tunings_in(self._last_settings)

    def store_tuning(self, tuning: Tuning) -> None:
        """Keep a choice, in place of any other for the same generator, task and scope."""
        self._set(entries.for_tuning(tuning))

    def stats(self, scope: str | None = None) -> dict[str, Any]:
        """The format, the embedder and counts: over every lesson, or over a scope's own and the shared."""
        with self._failing_to("read"):
            settings, cards = self._store.settings(), self._cards()
        if checked_scope(scope):
            cards = [card for card in cards if card.scope in (None, scope)]
        return {"format": settings["format"], "embedder": settings.get("embedder", {}).get("name"), **counts(cards)}

    def close(self) -> None:
        """Let another process take over a folder's index. The bank can still be used."""
        self._store.close()

    def __len__(self) -> int:
        return len(self._cards())

    def __iter__(self) -> Iterator[Lesson]:
        """Every lesson, oldest first."""
        for cards in batches(oldest_first(self._cards())):
            with self._failing_to("read"):
                found = self._store.get([card.id for card in cards])
            yield from (found[card.id] for card in cards if card.id in found)

    def __repr__(self) -> str:
        return f"CritBank({self.location!r})"

    def _write(self, action: str, by: str | None, plan: Callable[[Draft], list[str]]) -> list[Lesson]:
        """Make one change, and return the lessons that `plan` names. If another writer gets in first, plan again."""
        known: dict[str, Vector] = {}
        with self._writing():
            while True:
                draft = Draft(self._store, self.location, lambda lesson: self._finder.rivals(lesson, known))
                ids = plan(draft)
                if not (edits := draft.edits()):
                    break
                if self._store.commit(edits, self._finder.vectors_for(edits, known), entries_for(action, by, edits)):
                    break
        lessons = draft.require(ids)
        for lesson in lessons:
            if lesson.conflicts and lesson.status == "active":
                logger.warning(_IN_DOUBT, lesson.id, ", ".join(lesson.conflicts), lesson.id)
        return lessons

    def _cards(self) -> Collection[Card]:
        with self._failing_to("read"):
            return self._store.catalogue().cards.values()

    def _view(self, scope: str | None, source_models: Collection[str] | None = None) -> View:
        sources = None if source_models is None else frozenset(source_models)
        with self._failing_to("read"):
            return self._store.catalogue().view(checked_scope(scope), sources)

    def _set(self, values: Mapping[str, Any]) -> None:
        with self._writing():
            self._store.set_settings(values, replace=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        if self._read_only:
            raise BankError(
                f"{self.location} is read-only. To change it, copy it into a bank of your own: "
                f"CritBank(folder).import_file({self.location!r})."
            )
        with self._failing_to("write to"):
            yield

    @contextmanager
    def _failing_to(self, verb: str) -> Iterator[None]:
        try:
            yield
        except CritGraphError:
            raise
        except Exception as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise BankError(f"Could not {verb} the bank at {self.location}: {cause}.") from error
