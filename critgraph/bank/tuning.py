"""The settings that tuning chose, as a bank stores them."""

import hashlib
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, Field

from critgraph.bank.lesson import Lesson


class Tuning(BaseModel, frozen=True):
    """How `auto` answers with one generator, on one kind of task, for one scope.

    Attributes:
        showing: `k` and `layout`, for a caller who leaves them unset.
        pinned: The ids of lessons that open every prompt, where the server's prefix cache holds them.
        reviewing: `rounds`, `retry` and `min_confidence`, likewise.
        dropped: The stages that did not pay.
        evidence: What the review had to go on: the trial's, the predictor's and the critic's model, and a check.
        measured: Where `k` is 0, the `fingerprints` of the lessons that this was found of.
    """

    generator: str
    task: str
    scope: str | None = None
    showing: dict[str, Any] = {}
    pinned: tuple[str, ...] = ()
    reviewing: dict[str, Any] = {}
    dropped: tuple[str, ...] = ()
    evidence: dict[str, str] = {}
    measured: str = Field("", repr=False)

    @property
    def key(self) -> tuple[str, str, str | None]:
        return self.generator, self.task, self.scope

    def covers(self, lesson: Lesson) -> bool:
        """Whether the lesson, as it reads now, was there to be measured."""
        return fingerprints([lesson]) in self.measured


def fingerprints(lessons: Iterable[Lesson]) -> str:
    texts = (repr((lesson.id, lesson.critique, lesson.correction)).encode() for lesson in lessons)
    return "".join(f"{hashlib.sha256(text).hexdigest()[:8]} " for text in texts)
