"""The settings that tuning chose, as a bank stores them."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel

from critgraph.bank.lesson import Lesson


class Tuning(BaseModel, frozen=True):
    """How `auto` answers with one generator, on one kind of task, for one scope.

    Attributes:
        showing: `k` and `layout`, for a caller who leaves them unset.
        pinned: The ids of lessons that open every prompt, where the server's prefix cache holds them.
        reviewing: `rounds`, `retry` and `min_confidence`, likewise.
        dropped: The stages that did not pay.
        evidence: What the review had to go on: the trial's, the predictor's and the critic's model, and a check.
        newest: When the newest of the measured lessons was made.
    """

    generator: str
    task: str
    scope: str | None = None
    showing: dict[str, Any] = {}
    pinned: tuple[str, ...] = ()
    reviewing: dict[str, Any] = {}
    dropped: tuple[str, ...] = ()
    evidence: dict[str, str] = {}
    newest: datetime | None = None

    @property
    def key(self) -> tuple[str, str, str | None]:
        return self.generator, self.task, self.scope

    def covers(self, lesson: Lesson) -> bool:
        """Whether the lesson was there to be measured."""
        return lesson.scope in (None, self.scope) and self.newest is not None and lesson.created_at <= self.newest
