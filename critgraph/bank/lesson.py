"""The record that a bank keeps."""

import hashlib
import json
import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from critgraph.bank.queries import with_topic
from critgraph.errors import InputError
from critgraph.tool_calls import read_calls
from critgraph.validation import MAX_CHARACTERS, Checked, checked_scope

MAX_IN_ALL = 1_000_000
MAX_RULE = 2000
NO_CRITIQUE = "This answer was reported as wrong."
"""What format 1 and its exports have for a missing critique."""
Status = Literal["active", "pending", "retired"]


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


def _iso_time(time: object) -> object:
    """pydantic would read a number of days, or a spreadsheet's serial date, as seconds since 1970."""
    if isinstance(time, int | float) or (isinstance(time, str) and not re.match(r"\d{4}-\d\d-\d\d", time)):
        raise ValueError("must be a date or a time, such as 2027-03-01 or 2027-03-01T18:00+01:00")
    return time


def _as_ids(given: object) -> object:
    items = given if isinstance(given, list | tuple | set) else [] if given is None else [given]
    return [item.id if isinstance(item, Lesson) else item for item in items]


def _as_names(given: object) -> object:
    return [given] if isinstance(given, str) else [] if given is None else given


def _called(text: str) -> list[str]:
    return [name for call in read_calls(text) if (name := " ".join(call["name"][:100].split()))]


_Text = Annotated[str, StringConstraints(max_length=MAX_CHARACTERS), AfterValidator(_not_blank)]
_Optional = Annotated[_Text | None, BeforeValidator(_none_if_blank)]
_Mode = Annotated[str, StringConstraints(max_length=100), AfterValidator(_one_line)]
_Names = Annotated[list[_Mode], BeforeValidator(_as_names), AfterValidator(_distinct)]
_Rule = Annotated[str, StringConstraints(max_length=MAX_RULE), AfterValidator(_one_line)]
_Ids = Annotated[list[str], BeforeValidator(_as_ids), AfterValidator(_distinct)]
_Time = Annotated[datetime, AfterValidator(_in_utc)]
ID = re.compile(r"[0-9a-f]{16}")


class Message(Checked, frozen=True):
    """An earlier turn of the conversation in which a mistake was made."""

    role: Literal["user", "assistant", "tool"]
    content: Annotated[str, StringConstraints(max_length=MAX_CHARACTERS)]


class Mode(Checked, frozen=True):
    """A named kind of failure."""

    name: _Mode
    description: Annotated[str, StringConstraints(max_length=MAX_CHARACTERS)] = ""


class Lesson(Checked, frozen=True):
    """Something that an agent should know: a general rule, an example, or both.

    The example is `question`, with any of `history`, `mistake`, `critique` and `correction`.

    Attributes:
        id: Derived at first from the scope and the mistake, or from the rule if there is no example. Edits keep it.
        rule: A general sentence or two, with nothing of any one customer.
        tools: The tools that it bears on. By default, those that the mistake calls.
        verbatim: Whether a model may be shown the example. If not, it is only evidence and a key for search.
        status: Only an `active` lesson is shown. A `pending` one awaits a person, and a `retired` one is out of use.
        reason: Why it is pending or retired.
        replaces: The ids of the lessons whose place it takes.
        conflicts: The ids of lessons that it may contradict, for a person to decide.
        revision: Counts its changes, so that an import can tell an outdated row.
    """

    id: str = ""
    rule: Annotated[_Rule | None, BeforeValidator(_none_if_blank)] = None
    question: _Optional = None
    mistake: _Optional = None
    modes: _Names = []
    critique: _Optional = None
    correction: _Optional = None
    history: list[Message] = []
    tools: _Names = []
    verbatim: bool = True
    scope: Annotated[str | None, AfterValidator(checked_scope)] = None
    status: Status = "active"
    reason: _Optional = None
    expires_at: Annotated[_Time | None, BeforeValidator(_iso_time)] = None
    replaces: _Ids = []
    conflicts: _Ids = []
    source_model: _Optional = None
    labelled_by: _Optional = None
    confirmed_by: _Optional = None
    thread: _Optional = None
    created_at: _Time = Field(default_factory=lambda: datetime.now(UTC))
    revision: int = 1

    @model_validator(mode="after")
    def _complete(self) -> Self:
        answered = self.mistake or self.critique or self.correction
        if not self.question and (answered or self.history or not self.rule):
            raise ValueError("question: must not be blank, unless the lesson is a rule alone")
        if not (self.rule or answered):
            raise ValueError("it needs a rule, a correction, a critique or a mistake")
        if self.status == "active" and not (self.rule or self.verbatim):
            raise ValueError("its example is not verbatim, so it needs a rule before it can be active")
        if not ID.fullmatch(self.id):
            self.__dict__["id"] = _hash(self.incident if self.question else [self.scope, plain(self.rule or "")])
        self.__dict__["tools"] = self.tools or _distinct(_called(self.mistake or ""))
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

    def changed(self, **fields: Any) -> "Lesson":
        """A checked copy with other values. It keeps its id, unless that is given as `""`."""
        return Lesson.parse(dict(self) | fields, f"Lesson {self.id}")

    @property
    def incident(self) -> list[Any]:
        """What happened, and in whose scope. Two reports of one mistake have this in common."""
        history = [[turn.role, turn.content] for turn in self.history]
        return [self.scope, history, (self.question or "").strip(), (self.mistake or "").strip()]

    @property
    def report_id(self) -> str:
        """The id for a report that must stay apart from another of the same mistake."""
        return _hash([*self.incident, self.rule, self.critique, self.correction])

    @property
    def shows_example(self) -> bool:
        """Whether there is an example that a model may be shown."""
        return self.verbatim and self.question is not None

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= datetime.now(UTC)

    @property
    def earlier(self) -> list[tuple[str, str]]:
        """The history, as pairs of a role and its text."""
        return [(turn.role, turn.content) for turn in self.history]

    def search_text(self) -> str:
        """The main text by which the lesson is found."""
        return with_topic(self.earlier, self.question) if self.question else self.rule or ""

    def merged(self, newer: "Lesson") -> "Lesson":
        """This lesson with what a second report of the same mistake, or the same rule, adds to it."""
        if self.status != newer.status or self.verbatim != newer.verbatim:
            # Words that were unapproved or private must not ride into prompts on the newer report.
            return newer
        known = self.critique.strip().split("\n\n") if self.critique else []
        added = [part for part in (newer.critique or "").strip().split("\n\n") if part and part not in known]
        corrected = newer.correction not in (None, self.correction)
        return self.changed(
            rule=newer.rule or self.rule,
            modes=self.modes + newer.modes,
            critique="\n\n".join(known + added) if added else self.critique,
            tools=self.tools + newer.tools,
            correction=newer.correction or self.correction,
            expires_at=newer.expires_at or (None if self.expired else self.expires_at),
            replaces=self.replaces + newer.replaces,
            source_model=self.source_model or newer.source_model,
            labelled_by=self.labelled_by or newer.labelled_by,
            confirmed_by=newer.confirmed_by or self.confirmed_by,
            thread=self.thread or newer.thread,
            created_at=newer.created_at if corrected else self.created_at,
        )


def plain(text: str) -> str:
    """A text without the differences of case, spacing and final punctuation that do not change its sense."""
    return " ".join(text.casefold().split()).rstrip(".?! ")


def _hash(content: list[Any]) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
