"""What the stages share: the fixed pipeline, and the state of one question."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage

from critgraph.bank import CritBank
from critgraph.errors import BankError, StageError
from critgraph.models.assignment import Models
from critgraph.models.calls import Call, Reply, ask
from critgraph.models.faults import describe, identity
from critgraph.models.usage import Usage
from critgraph.stages.answering import Layout
from critgraph.stages.prompting import Replacement, paragraphs, transcript
from critgraph.steps import Step, blocking
from critgraph.tasks import Task
from critgraph.thinking import split_thinking

T = TypeVar("T")
Method = Literal["auto", "static", "dynamic", "ctrl"]
Outcome = Literal["checked", "agreed", "approved", "unverified", "rejected"]
Verdict = Literal["correct", "incorrect", "unreadable", "unavailable"]
CheckResult = bool | str | None
Check = Callable[[str, str], CheckResult | Awaitable[CheckResult]]


class Attempt(TypedDict):
    """One candidate answer and the evidence on it. Indexes are into the list of attempts."""

    stage: str
    answer: str
    value: str | None
    reasoning: str
    truncated: bool
    revises: int | None
    agrees_with: list[int]
    differs_from: list[int]
    check: Literal["passed", "failed"] | None
    failure: str | None
    critique: str | None
    verdict: Verdict | None
    outcome: Outcome


@dataclass(frozen=True)
class Pipeline:
    """Everything that is the same from question to question. See `create_graph`."""

    models: Models
    bank: CritBank | None
    task: Task
    method: Method
    rounds: int
    check: Check | None
    scope: str | None
    system_prompt: str | None
    prompts: Mapping[str, Replacement]
    k: int
    lesson_tokens: int
    layout: Layout
    source_models: Collection[str] | None

    @property
    def may_revise(self) -> bool:
        """Whether anything could replace the draft. If not, its tokens are safe to stream."""
        evidence = self.check or self.models.critic or self.models.trial or self.task.has_check
        return self.rounds > 0 and (self.method == "ctrl" or (self.method == "auto" and bool(evidence)))


@dataclass
class Turn:
    """One question on its way through the stages. All but `messages` is plain JSON."""

    messages: Sequence[BaseMessage]
    modes: list[str] = field(default_factory=list)
    lessons: list[dict[str, Any]] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=dict)
    models_down: list[str] = field(default_factory=list)
    refiner_failed: bool = False
    streamed_id: str | None = None

    @property
    def question(self) -> str:
        return str(self._spoken[-1].text)

    @property
    def earlier(self) -> list[tuple[str, str]]:
        """The role and text of each turn before the question, without any reasoning."""
        return [
            ("assistant", split_thinking(turn.text)[1])
            if isinstance(turn, AIMessage)
            else ("tool" if turn.type == "tool" else "user", str(turn.text))
            for turn in self._spoken[:-1]
        ]

    @property
    def _spoken(self) -> list[BaseMessage]:
        return [turn for turn in self.messages if not isinstance(turn, SystemMessage)]

    def context(self, pipeline: Pipeline) -> dict[str, str]:
        """The prompt fields by which a model that did not write an answer can follow it."""
        system = (turn.text for turn in self.messages if isinstance(turn, SystemMessage))
        rules = paragraphs(pipeline.system_prompt, *system)
        return {"rules": rules, "earlier": transcript(self.earlier), "question": self.question}

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def consult(self, call: Call) -> Step[Reply | None]:
        """Make a call that the answer can do without. An unreachable model is not tried again this turn."""
        if (model := identity(call.model)) in self.models_down:
            self.warn(f"{describe(call.stage, call.model)} was skipped, because it had just failed.")
            return None
        try:
            return (yield from ask(call, self.usage))
        except StageError as error:
            self.warn(str(error))
            if error.unreachable:
                self.models_down.append(model)
            return None

    def read_bank(self, pipeline: Pipeline, read: Callable[[CritBank], T]) -> Step[T | None]:
        """Read from the bank, if there is one and it answers."""
        try:
            return None if pipeline.bank is None else (yield from blocking(read, pipeline.bank))
        except BankError as error:
            self.warn(f"{error} The answer has no lessons.")
            return None
