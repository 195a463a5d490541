"""Texts as unit vectors, and recognising the embedder that made a bank's."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from langchain_core.embeddings import Embeddings

from critgraph.bank.keys import keys_of
from critgraph.bank.lesson import Lesson
from critgraph.bank.store import Vector, batches

_PROBE = "A bank recognises its embedder by the vector of this sentence."
_MOST_RECENT = 8192
_SAME_EMBEDDER = 0.97  # A model in 8 bits rounds a little differently on another processor.


class Vectors:
    """An embedder as a bank uses it. Questions are compared with questions, so both sides are embedded alike."""

    def __init__(self, embedder: Embeddings) -> None:
        self.embedder = embedder
        self._recent: dict[str, Vector] = {}

    def of_statements(self, texts: Sequence[str]) -> Vector:
        """A row for each of some texts that are likely to be wanted again, as a system prompt's sentences are."""
        if len(self._recent) > _MOST_RECENT:
            self._recent = {}
        recent = self._recent  # Another thread may replace it.
        recent.update(self.of_texts({text for text in texts if text not in recent}))
        return np.array([recent[text] for text in texts])

    def of_statement(self, text: str) -> Vector:
        vector: Vector = self.of_statements([text])[0]
        return vector

    def of_texts(self, texts: Collection[str]) -> dict[str, Vector]:
        return {
            text: _unit(vector)
            for batch in batches(texts)
            for text, vector in zip(batch, self.embedder.embed_documents(list(batch)), strict=True)
        }

    def of_lessons(self, lessons: Iterable[Lesson], known: dict[str, Vector] | None = None) -> dict[str, Vector]:
        """A row for each key of each lesson, by id. `known` has the texts embedded so far, and gains the others."""
        keys, known = {lesson.id: keys_of(lesson) for lesson in lessons}, {} if known is None else known
        known |= self.of_texts({text for texts in keys.values() for text in texts if text not in known})
        return {id_: np.array([known[text] for text in texts]) for id_, texts in keys.items()}

    @cached_property
    def fingerprint(self) -> dict[str, Any]:
        """What a bank records of its embedder."""
        embedder = self.embedder
        name = getattr(embedder, "model", None) or getattr(embedder, "model_name", type(embedder).__name__)
        return {"name": str(name), "probe": self.of_texts([_PROBE])[_PROBE].tolist()}

    def matches(self, fingerprint: Mapping[str, Any]) -> bool:
        """Names miss a model swapped behind the same class, so the fingerprints' vectors are compared."""
        own, other = _unit(self.fingerprint["probe"]), _unit(fingerprint["probe"])
        return len(own) == len(other) and float(own @ other) >= _SAME_EMBEDDER


def _unit(vector: Sequence[float]) -> Vector:
    array = np.asarray(vector, np.float32)
    if not np.isfinite(array).all():
        raise ValueError("the embedder returned a vector that is not finite")
    return array / (np.linalg.norm(array) or np.float32(1))
