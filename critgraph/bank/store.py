"""What a bank needs from its storage."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from critgraph.bank.catalogue import Catalogue
from critgraph.bank.history import Edit, Entry
from critgraph.bank.lesson import NO_CRITIQUE, Lesson, Message

T = TypeVar("T")
Vector = NDArray[np.float32]
VectorsOf = Callable[[Collection[str]], Mapping[str, Vector]]
"""From lessons' ids to their vectors. A lesson has one row for each of its keys."""


class Store(Protocol):
    """A folder or a Chroma server."""

    def settings(self) -> dict[str, Any]: ...

    def set_settings(self, values: Mapping[str, Any], *, replace: bool) -> None: ...

    def catalogue(self) -> Catalogue:
        """The current cards, other processes' writes included."""

    def get(self, ids: Collection[str]) -> dict[str, Lesson]: ...

    def vectors(self, ids: Collection[str]) -> dict[str, Vector]: ...

    def commit(self, edits: Sequence[Edit], vectors: Mapping[str, Vector], entries: Sequence[Entry]) -> bool:
        """Write a change and its history. If a lesson is no longer as its edit found it, write nothing and say so."""

    def erase(self, ids: Collection[str], entries: Sequence[Entry]) -> None:
        """Delete lessons and their history, and record the `entries` in its place."""

    def history(self, *, lessons: Collection[str] | None = None, change: str | None = None) -> list[Entry]:
        """The entries on these lessons, or of this change, or else all."""

    def replace_vectors(
        self, lessons: Sequence[Lesson], vectors: Mapping[str, Vector], settings: Mapping[str, Any], since: Catalogue
    ) -> bool:
        """Switch every lesson to new vectors at once, with new settings, unless the bank has changed `since`."""

    def nearest(self, vector: Vector, count: int, scope: str | None) -> dict[str, float]:
        """The nearest lessons that `scope` may see, by id, each with the cosine similarity of its best key."""

    def close(self) -> None: ...


def stored_lesson(text: str) -> Lesson:
    """A lesson from the record, of any format. It was checked on its way in, and a search reads dozens."""
    fields = json.loads(text)
    if "rule" not in fields and fields["critique"] == NO_CRITIQUE:
        fields["critique"] = None
    fields["history"] = [Message.model_construct(**turn) for turn in fields["history"]]
    for name in ("created_at", "expires_at"):
        fields[name] = fields.get(name) and datetime.fromisoformat(fields[name])
    return Lesson.model_construct(**fields)


def as_found(edits: Sequence[Edit], stored: Mapping[str, Lesson]) -> bool:
    """Whether no other writer has changed these lessons since they were read."""
    return all(stored.get(edit.id) == edit.before for edit in edits)


def batches(items: Collection[T], size: int = 1000) -> Iterator[Sequence[T]]:
    """`items` in runs small enough for one SQLite or Chroma statement."""
    listed = list(items)
    return (listed[first : first + size] for first in range(0, len(listed), size))
