"""The settings that tuning chose, as a bank stores them."""

from typing import Any

from pydantic import BaseModel


class Tuning(BaseModel, frozen=True):
    """How `auto` answers with one generator, on one kind of task, for one scope.

    Attributes:
        options: Values for the options that a caller leaves unset.
        pinned: The ids of lessons that open every prompt, where the server's prefix cache holds them.
        dropped: The stages that did not pay, each with the name of the model that was measured in it.
    """

    generator: str
    task: str
    scope: str | None = None
    options: dict[str, Any] = {}
    pinned: tuple[str, ...] = ()
    dropped: dict[str, str] = {}

    @property
    def key(self) -> tuple[str, str, str | None]:
        return self.generator, self.task, self.scope
