"""The record that a bank keeps."""

import hashlib
import json
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from critgraph.bank.queries import with_topic
from critgraph.errors import InputError
from critgraph.tool_calls import read_calls
from critgraph.validation import MAX_CHARACTERS, Checked, checked_scope

MAX_IN_ALL = 1_000_000
NO_CRITIQUE = "This answer was reported as wrong."
"""Stands in until a report brings a real one."""


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _none_if_blank(text: object) -> object:
    return None if isinstance(text, str) and not text.strip() else text


def _distinct(names: list[str]) -> list[str]:
    return list(dict.fromkeys(names))


def _in_utc(time: datetime) -> datetime:
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def _one_line(name: str) -> str:
    return " ".join(_not_blank(name).split())


def _called(text: str) -> list[str]:
    return [name for call in read_calls(text) if (name := " ".join(call["name"][:100].split()))]


_Text = Annotated[str, StringConstraints(max_length=MAX_CHARACTERS), AfterValidator(_not_blank)]
_Optional = Annotated[_Text | None, BeforeValidator(_none_if_blank)]
_Mode = Annotated[str, StringConstraints(max_length=100), AfterValidator(_one_line)]


class Message(Checked, frozen=True):
    """An earlier turn of the conversation in which a mistake was made."""

    role: Literal["user", "assistant", "tool"]
    content: Annotated[str, StringConstraints(max_length=MAX_CHARACTERS)]


class Mode(Checked, frozen=True):
    """A named kind of failure."""

    name: _Mode
    description: Annotated[str, StringConstraints(max_length=MAX_CHARACTERS)] = ""


class Lesson(Checked, frozen=True):
    """One mistake and what to learn from it.

    The id is derived from the scope, the history, the question and the mistake. Unless `tools` are
    given, they are those that the mistake calls.
    """

    id: str = ""
    question: _Text
    mistake: _Text
    modes: Annotated[list[_Mode], AfterValidator(_distinct)] = []
    critique: _Text
    correction: _Optional = None
    history: list[Message] = []
    tools: Annotated[list[_Mode], AfterValidator(_distinct)] = []
    scope: Annotated[str | None, AfterValidator(checked_scope)] = None
    status: Literal["active", "pending"] = "active"
    source_model: _Optional = None
    labelled_by: _Optional = None
    confirmed_by: _Optional = None
    thread: _Optional = None
    created_at: Annotated[datetime, AfterValidator(_in_utc)] = Field(
        default_factory=lambda: datetime.now(UTC).replace(microsecond=0)
    )

    @model_validator(mode="after")
    def _derive_id(self) -> Self:
        history = [[turn.role, turn.content] for turn in self.history]
        content = [self.scope, history, self.question.strip(), self.mistake.strip()]
        self.__dict__["id"] = hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
        self.__dict__["tools"] = self.tools or _distinct(_called(self.mistake))
        return self

    @classmethod
    def parse(cls, values: object, where: str) -> Self:
        """A lesson on its way into a bank. One that is stored already is read whatever its size in all."""
        lesson = super().parse(values, where)
        parts = [*vars(lesson).values(), *lesson.modes, *lesson.tools, *(turn.content for turn in lesson.history)]
        if (size := sum(len(part) for part in parts if isinstance(part, str))) > MAX_IN_ALL:
            raise InputError(f"{where} has {size:,} characters in all, over the limit of {MAX_IN_ALL:,}.")
        return lesson

    def to_json(self) -> dict[str, Any]:
        """The lesson as plain JSON values."""
        return self.model_dump(mode="json")

    def visible_to(self, scope: str | None) -> bool:
        """Whether a reader with this scope may be shown the lesson."""
        return self.status == "active" and self.scope in (None, scope)

    def search_text(self) -> str:
        """The text by which the lesson is found."""
        return with_topic([(turn.role, turn.content) for turn in self.history], self.question)

    def merged(self, newer: "Lesson") -> "Lesson":
        """This lesson with what a second report of the same mistake adds to it."""
        if self.status != newer.status:
            # Words that await approval must not ride into prompts on an active lesson.
            return self if self.status == "active" else newer
        known = self.critique.strip().split("\n\n")
        added = [part for part in newer.critique.strip().split("\n\n") if part not in known]
        changes = {
            "modes": self.modes + newer.modes,
            "critique": "\n\n".join(part for part in known + added if part != NO_CRITIQUE) if added else self.critique,
            "tools": self.tools + newer.tools,
            "correction": newer.correction or self.correction,
            "source_model": self.source_model or newer.source_model,
            "labelled_by": self.labelled_by or newer.labelled_by,
            "confirmed_by": newer.confirmed_by or self.confirmed_by,
            "thread": self.thread or newer.thread,
        }
        return Lesson.parse(self.to_json() | changes, f"Lesson {self.id}")
