"""What a bank needs from its storage."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from critgraph.bank.catalogue import Catalogue
from critgraph.bank.lesson import Lesson, Message

T = TypeVar("T")
Vector = NDArray[np.float32]
VectorsOf = Callable[[Collection[str]], Mapping[str, Vector]]
Combine = Callable[[Mapping[str, Lesson]], Mapping[str, Lesson]]
"""Given the lessons already stored under some ids, what to store under them."""


class Store(Protocol):
    """A folder or a Chroma server."""

    def settings(self) -> dict[str, Any]: ...

    def set_settings(self, values: Mapping[str, Any], *, replace: bool) -> None: ...

    def catalogue(self) -> Catalogue:
        """The current cards, other processes' writes included."""

    def get(self, ids: Collection[str]) -> dict[str, Lesson]: ...

    def vectors(self, ids: Collection[str]) -> dict[str, Vector]: ...

    def put(self, vectors: Mapping[str, Vector], combine: Combine) -> Mapping[str, Lesson]: ...

    def delete(self, ids: Collection[str]) -> None: ...

    def nearest(self, vector: Vector, count: int, scope: str | None) -> dict[str, float]:
        """The cosine similarity of the nearest active lessons that `scope` may see, by id."""

    def close(self) -> None: ...


def stored_lesson(text: str) -> Lesson:
    """A lesson from the record. It was checked on its way in, and a search reads dozens."""
    fields = json.loads(text)
    fields["history"] = [Message.model_construct(**turn) for turn in fields["history"]]
    fields["created_at"] = datetime.fromisoformat(fields["created_at"])
    return Lesson.model_construct(**fields)


def batches(items: Collection[T], size: int = 1000) -> Iterator[Sequence[T]]:
    """`items` in runs small enough for one SQLite or Chroma statement."""
    listed = list(items)
    return (listed[first : first + size] for first in range(0, len(listed), size))
