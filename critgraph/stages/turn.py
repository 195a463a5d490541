"""The state of one question."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from typing_extensions import TypedDict

from critgraph.bank import CritBank
from critgraph.conversation import Conversation, Line, line
from critgraph.errors import BankError, PausedError, PromptTooLongError, StageError
from critgraph.models.breaker import breaker
from critgraph.models.calls import Call, Reply, ask, note_fault
from critgraph.models.faults import describe, identity
from critgraph.models.keys import digest
from critgraph.models.prompting import paragraphs, transcript
from critgraph.models.usage import Usage
from critgraph.stages.notes import from_shown, listed_rules
from critgraph.stages.pipeline import Pipeline
from critgraph.stages.spending import OverBudget, within_budget
from critgraph.steps import Step, blocking

T = TypeVar("T")
Outcome = Literal["checked", "agreed", "approved", "unverified", "rejected"]
Verdict = Literal["correct", "incorrect", "unreadable", "unavailable"]
DROPPED = "Lessons were dropped to fit the generator's context. Lower lesson_tokens or max_tokens."
SYSTEM = "system"
"""The place of the rules that open a thread's prompt."""
NO_ROOM = "no room"
"""The place of the lessons that were dropped from a thread, because its prompt overflowed."""


class Attempt(TypedDict):
    """One candidate answer and the evidence on it. Indexes are into the list of attempts."""

    stage: str
    answer: str
    value: str | None
    reasoning: str
    truncated: bool
    confidence: float | None
    lessons: list[str]
    revises: int | None
    agrees_with: list[int]
    differs_from: list[int]
    check: Literal["passed", "failed"] | None
    failure: str | None
    critique: str | None
    verdict: Verdict | None
    outcome: Outcome


@dataclass
class Turn:
    """One question on its way through the stages. All but `messages` is plain JSON.

    Attributes:
        lessons: What the prompt shows of each lesson. One that has no place goes with the question.
        places: The ids of the lessons in each message that has been sent, by the message's id, and those in the
            system message. `InView` also notes reminders there.
            It lasts from turn to turn.
    """

    messages: Sequence[BaseMessage]
    modes: list[str] = field(default_factory=list)
    lessons: list[dict[str, Any]] = field(default_factory=list)
    places: dict[str, list[str]] = field(default_factory=dict)
    attempts: list[Attempt] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=dict)
    models_down: list[str] = field(default_factory=list)
    refiner_failed: bool = False
    check_crashed: bool = False
    streamed_id: str | None = None
    agent_steps: list[list[str]] = field(default_factory=list)
    visible_tests: Any = None
    budget_left: dict[str, float] = field(default_factory=dict)
    asked: str | None = None
    """The question, where a summary may have taken its place in `messages`."""

    @property
    def conversation(self) -> Conversation:
        """The messages, with what an agent as the generator did about the question."""
        steps = (
            ToolMessage(text, tool_call_id="") if role == "tool" else AIMessage(text) for role, text in self.agent_steps
        )
        return Conversation.of([*self.messages, *steps])

    @property
    def question(self) -> str:
        talk = self.conversation
        return self.asked if self.asked is not None and talk.summarised else talk.question

    @property
    def earlier(self) -> list[Line]:
        return [line(message) for message in self.conversation.before]

    @property
    def lesson_ids(self) -> list[str]:
        return [lesson["id"] for lesson in self.lessons]

    @property
    def question_place(self) -> str:
        return self.place_of(Conversation.of(self.messages).position or 0)

    def place_of(self, index: int) -> str:
        """The key of a message in `places`."""
        return (self.messages[index].id if index < len(self.messages) else None) or f"#{index}"

    def present_places(self) -> dict[str, list[str]]:
        """`places` in the order of the prompt, less the messages that have been trimmed or summarised away."""
        present = [SYSTEM, *map(self.place_of, range(len(self.messages))), NO_ROOM]
        return {place: self.places[place] for place in present if place in self.places}

    def system_prompt(self, pipeline: Pipeline) -> str:
        """The owner's instructions, whether given as an option or as messages."""
        return paragraphs(pipeline.system_prompt, *Conversation.of(self.messages).instructions)

    def context(self, pipeline: Pipeline) -> dict[str, str]:
        """The prompt fields by which a model that did not write an answer can follow it."""
        rules = paragraphs(self.system_prompt(pipeline), listed_rules(list(map(from_shown, self.lessons))))
        question = paragraphs(self.question, pipeline.task.example(self.question))
        return {"rules": rules, "earlier": transcript(self.earlier), "question": question}

    @property
    def steps(self) -> str:
        """This turn's tool calls and their results, as one quotation."""
        return transcript(map(line, self.conversation.since), "steps")

    def drop_lessons(self) -> bool:
        """Shorten a prompt that overflowed, if it has a lesson left: by an example, or else by half of the rules.

        Rules on tools go last.
        """
        if not self.lessons:
            return False
        examples = [lesson["id"] for lesson in self.lessons if lesson["question"]]
        rules = [lesson["id"] for lesson in self.lessons if not lesson["tools"]] or self.lesson_ids
        dropped = examples[-1:] or rules[len(rules) // 2 :]
        self.lessons = [lesson for lesson in self.lessons if lesson["id"] not in dropped]
        self.places = self.places | {NO_ROOM: self.places.get(NO_ROOM, []) + dropped}
        self.warn(DROPPED)
        return True

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def afford(self, step: Step[T], *, check: bool = False) -> Step[T]:
        """A step whose model calls, or a check whose every part, must fit the budget."""
        return within_budget(step, self.budget_left, self.usage, check=check)

    def consult(self, call: Call) -> Step[Reply | None]:
        """Make a call that the answer can do without.

        A server that is down is left alone for the rest of this turn, and for a while in other turns too.
        """
        if (model := identity(call.model)) in self.models_down:
            self.warn(f"{describe(call.stage, call.model)} was skipped, because it had just failed.")
            return None
        if self.overflowed(call):
            return None
        try:
            reply = yield from self.afford(ask(replace(call, optional=call.optional is not False), self.usage))
        except StageError as error:
            self.warn(str(error))
            if not isinstance(error, OverBudget):
                note_fault(error)
            if error.down or isinstance(error, PromptTooLongError):
                self.models_down.append(model if error.down else _request(call))
            return None
        if not reply.text:
            self.warn(f"{describe(call.stage, call.model)} {reply.defect}")
        return reply

    def overflowed(self, call: Call) -> bool:
        """Whether this prompt has proved too long for its model."""
        return bool(self.models_down) and _request(call) in self.models_down

    def read_bank(self, pipeline: Pipeline, read: Callable[[CritBank], T]) -> Step[T | None]:
        """Read from the bank, if there is one and it answers."""
        try:
            return None if pipeline.bank is None else (yield from blocking(_guarded, read, pipeline.bank))
        except (BankError, PausedError) as error:
            self.warn(f"{error} The answer has no lessons.")
            note_fault(error)
            return None


def _request(call: Call) -> str:
    """Stands in `models_down` for a prompt that is too long for its model, which another vote would send again."""
    return digest(identity(call.model), [message.content for message in call.messages])


def _guarded(read: Callable[[CritBank], T], bank: CritBank) -> T:
    with breaker(bank).guarding("The bank"):
        return read(bank)
