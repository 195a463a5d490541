"""Finding lessons: by a question, by a tool's result, or by another lesson that they repeat or contradict."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np
from langchain_core.embeddings import Embeddings

from critgraph.bank.catalogue import Catalogue, oldest_first
from critgraph.bank.history import Edit
from critgraph.bank.keys import claim_of, keys_of
from critgraph.bank.lesson import Lesson, plain
from critgraph.bank.queries import queries, with_topic
from critgraph.bank.selection import crowding, in_force, most_alike, names_status, shared_words, statuses
from critgraph.bank.shapes import by_shape
from critgraph.bank.store import Store, Vector, batches
from critgraph.bank.vectors import Vectors
from critgraph.errors import BankError
from critgraph.rules.conflicts import Claim, Instructions, Verdict, compare
from critgraph.rules.facts import sentences

_FEWEST_CANDIDATES = 64
_NEWEST_ON_A_TOOL = 40
_MOST_COMPARED = 20
_MOST_REPEATED = 2
_FLOOR_FOR_INSTRUCTIONS = 0.57  # of min_similarity. Repeating an instruction that does not apply costs little.
_FLOOR_FOR_RULES = 0.8  # of min_similarity. A rule that does not apply misleads a model less than an example does.


class Finder:
    """Searches a store with the embedder that filled it. `CritBank`'s methods check the arguments and call it."""

    def __init__(self, store: Store, embedder: Embeddings, location: str) -> None:
        self._store, self._location = store, location
        self.vectors = vectors = Vectors(embedder)
        self._checked: Catalogue | None = None
        instructions = lru_cache(32)(lambda prompt: Instructions(prompt, vectors.of_statement))
        self._conflict = lru_cache(4096)(lambda prompt, claim: instructions(prompt).conflict(claim))

    def check_embedder(self) -> None:
        """Record the embedder in a new bank, and refuse it if the bank's vectors are another's."""
        if "embedder" not in (settings := self._store.settings()):
            self._store.set_settings({"embedder": self.vectors.fingerprint}, replace=False)
            settings = self._store.settings()
        if not self.vectors.matches(settings["embedder"]):
            raise BankError(
                f"The bank at {self._location} was filled with the embedder {settings['embedder']['name']}, and "
                f"{self.vectors.fingerprint['name']} gives different vectors. Open it with its own embedder, "
                "or change that with `critgraph bank reembed`."
            )

    def vectors_for(self, edits: Sequence[Edit], known: dict[str, Vector]) -> dict[str, Vector]:
        """The vectors of the lessons that some edits leave. Only a lesson whose keys are new needs the embedder."""
        same = [id_ for id_, before, after in edits if before and after and keys_of(before) == keys_of(after)]
        vectors = self._store.vectors(same)
        if new := [edit.after for edit in edits if edit.after and edit.id not in vectors]:
            self.check_embedder()
            vectors |= self.vectors.of_lessons(new, known)
        return vectors

    def visible(self, ids: Iterable[str] | None, scope: str | None) -> list[Lesson]:
        cards = self._store.catalogue().view(scope).cards
        ids = (card.id for card in oldest_first(cards.values())) if ids is None else ids
        return self._read([id_ for id_ in ids if id_ in cards])

    def by_question(
        self,
        question: str,
        k: int,
        scope: str | None,
        min_similarity: float,
        modes: Collection[str],
        earlier: Sequence[tuple[str, str]],
        without: Collection[str],
    ) -> list[Lesson]:
        found = self._nearest(queries(earlier, question), k, scope)
        near = self._read([id_ for id_ in found if found[id_] >= min_similarity and id_ not in without])
        ranked = most_alike([(lesson, found[lesson.id]) for lesson in in_force(near, earlier)], modes, len(near))
        return by_shape(with_topic(earlier, question), ranked, found, modes, self._store.vectors)[:k]

    def rules_by_text(
        self,
        text: str,
        k: int,
        scope: str | None,
        min_similarity: float,
        modes: Collection[str],
        earlier: Sequence[tuple[str, str]],
    ) -> list[Lesson]:
        found = self._nearest(queries(earlier, text), k, scope)
        cards = self._store.catalogue().view(scope).cards
        ids = [id_ for id_ in found if id_ in cards and not cards[id_].example]
        if not (near := [id_ for id_ in ids if found[id_] >= _FLOOR_FOR_RULES * min_similarity]):
            return []
        penalties = crowding(self._store.vectors(ids))
        hits = [(lesson, found[lesson.id] - penalties.get(lesson.id, 0)) for lesson in self._read(near)]
        return most_alike(hits, modes, k)

    def by_failure(self, tool: str, question: str, failure: str, k: int, scope: str | None) -> list[Lesson]:
        if not (ids := self._store.catalogue().view(scope).by_tool.get(tool)):
            return []
        found = self._nearest(queries([], question), k, scope)
        candidates = in_force(self._read(list(dict.fromkeys([*found, *ids[:_NEWEST_ON_A_TOOL]]))), ())
        hits = [
            (item, found.get(item.id, 0) + shared_words(failure, item)) for item in candidates if tool in item.tools
        ]
        return most_alike(hits, (), k)

    def by_status(self, tool: str, result: str, k: int, scope: str | None) -> list[Lesson]:
        if not (codes := statuses(result)):
            return []
        view = self._store.catalogue().view(scope)
        rules = self._read([card.id for card in reversed(view.rules) if names_status(codes, card.rule)][:k])
        on_tool = in_force(self._read(view.by_tool.get(tool, [])[:_NEWEST_ON_A_TOOL]), ())
        named = [item for item in on_tool if names_status(codes, item.mistake, item.critique, item.correction)]
        return list({lesson.id: lesson for lesson in rules + named}.values())[:k]

    def related(self, lesson: Lesson, known: dict[str, Vector] | None = None) -> Iterator[tuple[Lesson, Verdict]]:
        """How a lesson stands to each of the nearest that its scope is shown."""
        if not ((claim := claim_of(lesson)) and self._store.catalogue().view(lesson.scope).cards):
            return
        self._check_embedder_if_changed()
        keys = self.vectors.of_lessons([lesson], known)[lesson.id]
        for other in self._read(list(self._nearest_to(keys, _MOST_COMPARED, lesson.scope))):
            if other.id != lesson.id and (theirs := claim_of(other)):
                yield other, self._compare(lesson, claim, other, theirs)

    def rivals(self, lesson: Lesson, known: dict[str, Vector] | None = None) -> Iterator[tuple[Lesson, bool]]:
        """The lessons that one may contradict, each with whether it surely does."""
        outdated = {}
        for other, verdict in self.related(lesson, known):
            if verdict in ("contradicts", "may_contradict"):
                yield other, verdict == "contradicts"
            if verdict == "contradicts" and other.rule:
                outdated[other.id] = plain(other.rule)
        if outdated:  # A rule may have been learnt many more times than are compared.
            cards = self._store.catalogue().view(lesson.scope).cards.values()
            twins = [card.id for card in cards if card.rule and plain(card.rule) in outdated.values()]
            yield from ((twin, True) for twin in self._read([id_ for id_ in twins if id_ not in outdated]))

    def other_reports(self, lessons: Sequence[Lesson]) -> list[str]:
        """The ids of the stored lessons that come from the same private conversations as these."""
        incidents = [lesson.incident for lesson in lessons if lesson.question and not lesson.verbatim]
        scopes = {incident[0] for incident in incidents}
        cards = self._store.catalogue().cards.values() if scopes else ()
        private = [card.id for card in cards if card.scope in scopes and card.learnt and not card.example]
        return [other.id for ids in batches(private) for other in self._read(ids) if other.incident in incidents]

    def overruled(self, lesson: Lesson, system_prompt: str) -> str | None:
        if not (system_prompt and (claim := claim_of(lesson))):
            return None
        sentence: str | None = self._conflict(system_prompt, claim)
        return sentence

    def instructions_near(
        self, question: str, lessons: Sequence[Lesson], system_prompt: str, min_similarity: float
    ) -> list[str]:
        if not (lessons and (said := sentences(system_prompt))):
            return []
        vectors = self.vectors.of_statements(said)
        to_question = (vectors @ self.vectors.of_statements(queries([], question)).T).max(axis=1)
        scores: dict[int, float] = {}
        for keys in self._store.vectors([lesson.id for lesson in lessons]).values():
            to_lesson = vectors @ keys.sum(axis=0) / (np.linalg.norm(keys.sum(axis=0)) or 1)
            for at in np.argsort(-to_lesson)[:_MOST_REPEATED].tolist():
                if to_lesson[at] >= min_similarity and to_question[at] >= _FLOOR_FOR_INSTRUCTIONS * min_similarity:
                    scores[at] = max(scores.get(at, 0), float(to_lesson[at] + to_question[at]))
        return [said[at] for at in sorted(scores, key=lambda at: -scores[at])[:_MOST_REPEATED]]

    def _compare(self, lesson: Lesson, claim: Claim, other: Lesson, theirs: Claim) -> Verdict:
        # One mistake has one right reply, however the two are worded.
        same_mistake = lesson.mistake and lesson.incident[1:] == other.incident[1:]
        if same_mistake and lesson.correction and other.correction not in (None, lesson.correction):
            return "contradicts"
        return compare(claim, theirs, self.vectors.of_statement)

    def _read(self, ids: Sequence[str]) -> list[Lesson]:
        found = self._store.get(ids) if ids else {}
        return [found[id_] for id_ in ids if id_ in found]

    def _check_embedder_if_changed(self) -> None:
        """Check the embedder again after any write, which may have been another process's re-embedding."""
        if (catalogue := self._store.catalogue()) is not self._checked:
            self.check_embedder()
            self._checked = catalogue

    def _nearest(self, texts: Sequence[str], k: int, scope: str | None) -> dict[str, float]:
        """Enough candidates for `k` places, each with its best similarity to any of the texts."""
        view, count = self._store.catalogue().view(scope), max(_FEWEST_CANDIDATES, 4 * k)
        if not (k and view.cards):
            return {}
        if (nearest := view.searches.get(key := (count, *texts))) is None:
            self._check_embedder_if_changed()
            vectors = self.vectors.of_statements([text for text in texts if text.strip()])
            view.remember(key, nearest := self._nearest_to(vectors, count, scope))
        return dict(nearest)

    def _nearest_to(self, vectors: Iterable[Vector], count: int, scope: str | None) -> dict[str, float]:
        found: dict[str, float] = {}
        for vector in vectors:
            for id_, similarity in self._store.nearest(vector, count, scope).items():
                found[id_] = max(similarity, found.get(id_, -1.0))
        return dict(sorted(found.items(), key=lambda item: -item[1])[:count])
