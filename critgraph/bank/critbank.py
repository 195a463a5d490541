"""The bank."""

import os
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from langchain_core.embeddings import Embeddings

from critgraph.bank import entries
from critgraph.bank.catalogue import Card, View, counts
from critgraph.bank.embedding import MiniLM, sending_text
from critgraph.bank.files import read_import
from critgraph.bank.folder import FolderStore
from critgraph.bank.index import memory_client
from critgraph.bank.lesson import Lesson
from critgraph.bank.queries import queries, with_topic
from critgraph.bank.replies import forget_replies, journal_path
from critgraph.bank.selection import cover_modes, most_alike, shared_words
from critgraph.bank.server import ServerStore
from critgraph.bank.shapes import by_shape
from critgraph.bank.store import Store, Vector, batches
from critgraph.bank.tuning import Tuning
from critgraph.bank.vectors import fingerprint, same_embedder, unit_vectors
from critgraph.errors import BankError, CritGraphError, InputError
from critgraph.models.usage import Spending
from critgraph.ready import STARTER
from critgraph.validation import at_least, checked_scope, shown_url

if TYPE_CHECKING:
    from critgraph.bank.retriever import LessonRetriever
    from critgraph.context import Scope

FORMAT = 1
MIN_SIMILARITY = 0.35
_FEWEST_CANDIDATES = 64
_NEWEST_ON_A_TOOL = 40


class CritBank:
    """Lessons, searchable by likeness and by mode.

    A read with a `scope` sees that scope's lessons and the shared ones. A read without sees only
    the shared. `len`, iteration, `get`, `approve` and `remove` are for the bank's owner, and reach all.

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
        self.embedder = sending_text(embedder or MiniLM())
        self._embedder_checked = self._read_only = False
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
            settings = self._remember({"format": FORMAT, "uid": uuid.uuid4().hex})
        if settings["format"] != FORMAT:
            raise BankError(
                f"The bank at {self.location} has format {settings['format']}, and this version of "
                f"critgraph reads format {FORMAT}. Upgrade critgraph."
            )
        self._last_settings = settings
        self.uid: str = settings["uid"]
        if embedder is not None and "embedder" in settings:
            self._embed([])
        if starter is not None:
            self.import_file(place)
            self._read_only = True

    @classmethod
    def starter(cls, name: str) -> Self:
        """A ready bank, read-only and in memory. `import_file("starter:math")` copies one into yours."""
        return cls(STARTER + name)

    def add(
        self,
        question: str,
        mistake: str,
        critique: str,
        modes: Sequence[str] = (),
        correction: str | None = None,
        scope: str | None = None,
        **fields: Any,
    ) -> Lesson:
        """Store a lesson, merging it into an earlier report of the same mistake, and return it.

        `fields` are a `Lesson`'s others, such as `history`, `tools`, `status` and `source_model`.
        """
        fields |= {"question": question, "mistake": mistake, "critique": critique, "correction": correction}
        fields |= {"modes": [modes] if isinstance(modes, str) else modes, "scope": scope}
        return self.add_many([Lesson.parse(fields, "The lesson")])[0]

    def add_many(self, lessons: Iterable[Lesson], *, replacing: Collection[str] = ()) -> list[Lesson]:
        """Store lessons. Those whose ids are in `replacing` overwrite the stored ones instead of merging."""
        # Checked again, since a copy with changed fields still has the id of its original.
        incoming = [Lesson.parse(dict(lesson), "The lesson") for lesson in lessons]

        def combine(stored: Mapping[str, Lesson]) -> dict[str, Lesson]:
            kept = {id_: lesson for id_, lesson in stored.items() if id_ not in replacing}
            for lesson in incoming:
                kept[lesson.id] = kept[lesson.id].merged(lesson) if lesson.id in kept else lesson
            return kept

        with self._writing():
            texts = {lesson.id: lesson.search_text() for lesson in incoming}
            vectors = self._embed(set(texts.values()))
            if not incoming:
                return []
            written = self._store.put({id_: vectors[text] for id_, text in texts.items()}, combine)
        return [written[id_] for id_ in texts]

    def import_file(self, path: str | os.PathLike[str], *, scope: str | None = None) -> list[Lesson]:
        """Add the lessons of a JSON Lines, JSON, CSV or TSV file, or of `starter:NAME`.

        One bad row stops the import before anything is written. A row that states its own id, as
        exported rows do, replaces the stored lesson. `scope` goes to rows that have none.
        """
        lessons, stated, described = read_import(path, scope)
        written = self.add_many(lessons, replacing=stated)
        if described:
            self.describe_modes(described, scope=scope)
        return written

    def remove(self, *ids: str) -> None:
        """Delete lessons, and what a build has kept of them. If any id is unknown, none is deleted."""
        with self._writing():
            self._require(ids)
            forget_replies(journal_path(self.folder, self.uid), ids)
            self._store.delete(ids)

    def get(self, id: str) -> Lesson:
        """The lesson with this id."""
        with self._failing_to("read"):
            return self._require([id])[id]

    def find(self, id: str) -> Lesson | None:
        """The lesson with this id, if there is one."""
        with self._failing_to("read"):
            return self._store.get([id]).get(id)

    def approve(self, *ids: str, by: str | None = None) -> list[Lesson]:
        """Make pending lessons active, recording who confirmed them. If any id is unknown, none is changed."""
        return self._change(ids, {"status": "active"} | ({"confirmed_by": by} if by else {}))

    def retire(self, *ids: str) -> list[Lesson]:
        """Make lessons pending, so that none is shown until it is approved. If any id is unknown, none is changed."""
        return self._change(ids, {"status": "pending"})

    def visible(self, ids: Sequence[str], scope: str | None = None) -> list[Lesson]:
        """The lessons with these ids, in order, less any that is gone, pending or another scope's."""
        with self._failing_to("read"):
            found = self._store.get(ids)
        lessons = (found[id_] for id_ in ids if id_ in found)
        return [lesson for lesson in lessons if lesson.visible_to(scope)]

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
        """Up to `k` active lessons on like questions, best first, preferring those that carry `modes`.

        Lessons corrected by code are ordered by its shape, past the names and numbers in their questions.
        `earlier` has the role and text of the turns before the question, by which a follow-up is placed.
        `without` has the ids of lessons to pass over.
        """
        at_least(0, k=k)
        found = self._nearest(queries(earlier, question), k, scope)
        near = [id_ for id_ in found if found[id_] >= self.min_similarity and id_ not in without]
        related = self.visible(near, scope)
        ranked = most_alike([(lesson, found[lesson.id]) for lesson in related], modes, len(related))
        with self._failing_to("search"):
            return by_shape(with_topic(earlier, question), ranked, found, modes, self._store.vectors)[:k]

    def search_tool(self, tool: str, question: str, failure: str, k: int = 3, scope: str | None = None) -> list[Lesson]:
        """Up to `k` active lessons on `tool`, on any question: first those like this question and this failure."""
        at_least(0, k=k)
        if not (ids := self._view(scope).by_tool.get(tool)):
            return []
        found = self._nearest([question], k, scope)
        candidates = self.visible(list(dict.fromkeys([*found, *ids[:_NEWEST_ON_A_TOOL]])), scope)
        hits = [
            (item, found.get(item.id, 0) + shared_words(failure, item)) for item in candidates if tool in item.tools
        ]
        return most_alike(hits, (), k)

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
        for cards in batches(sorted(self._cards(), key=lambda card: (card.created_at, card.id))):
            with self._failing_to("read"):
                found = self._store.get([card.id for card in cards])
            yield from (found[card.id] for card in cards if card.id in found)

    def __repr__(self) -> str:
        return f"CritBank({self.location!r})"

    def _change(self, ids: Collection[str], fields: dict[str, Any]) -> list[Lesson]:
        def changed(stored: Mapping[str, Lesson]) -> dict[str, Lesson]:
            return {id_: lesson.model_copy(update=fields) for id_, lesson in stored.items()}

        with self._writing():
            self._require(ids)
            return list(self._store.put(self._store.vectors(set(ids)), changed).values())

    def _cards(self) -> Collection[Card]:
        with self._failing_to("read"):
            return self._store.catalogue().cards.values()

    def _view(self, scope: str | None, source_models: Collection[str] | None = None) -> View:
        sources = None if source_models is None else frozenset(source_models)
        with self._failing_to("read"):
            return self._store.catalogue().view(checked_scope(scope), sources)

    def _nearest(self, texts: Sequence[str], k: int, scope: str | None) -> dict[str, float]:
        """Enough candidates for `k` places, each with its best similarity to any of the texts."""
        view, count = self._view(scope), max(_FEWEST_CANDIDATES, 4 * k)
        if not (k and view.cards):
            return {}
        if (known := view.searches.get(key := (count, *texts))) is not None:
            return dict(known)
        found: dict[str, float] = {}
        with self._failing_to("search"):
            for vector in self._embed([text for text in texts if text.strip()]).values():
                for id_, similarity in self._store.nearest(vector, count, scope).items():
                    found[id_] = max(similarity, found.get(id_, -1.0))
        nearest = dict(sorted(found.items(), key=lambda item: -item[1])[:count])
        view.remember(key, nearest)
        return nearest

    def _require(self, ids: Collection[str]) -> dict[str, Lesson]:
        found = self._store.get(set(ids))
        if missing := [str(id_) for id_ in ids if id_ not in found]:
            raise InputError(f"The bank at {self.location} has no lesson {', '.join(missing)}.")
        return found

    def _set(self, values: Mapping[str, Any]) -> None:
        with self._writing():
            self._store.set_settings(values, replace=True)

    def _remember(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Store the settings that are not there yet, and return all. Of two racing writers the first wins."""
        settings = self._store.settings()
        if values.keys() <= settings.keys() or settings.get("format", FORMAT) != FORMAT:
            return settings
        self._store.set_settings(values, replace=False)
        return self._store.settings()

    def _embed(self, texts: Collection[str]) -> dict[str, Vector]:
        with self._failing_to("embed text for"):
            if not self._embedder_checked:
                self._check_embedder()
            return unit_vectors(self.embedder, texts)

    def _check_embedder(self) -> None:
        own = fingerprint(self.embedder)
        known = self._remember({"embedder": own})["embedder"]
        if not same_embedder(known, own):
            raise BankError(
                f"The bank at {self.location} was filled with the embedder {known['name']}, and {own['name']} "
                "gives different vectors. Open it with its own embedder, or export it and import into a new bank."
            )
        self._embedder_checked = True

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
