"""The lessons and warnings of one user turn, kept through the tool loop."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from typing_extensions import TypedDict

from critgraph.bank import Lesson
from critgraph.context import report
from critgraph.conversation import Conversation
from critgraph.middleware.failures import Result, rounds_of_results
from critgraph.models.prompting import paragraphs, quote
from critgraph.stages.answering import NOTES, between, note
from critgraph.stages.conclude import perform, progress
from critgraph.stages.generate import draft_prompt
from critgraph.stages.pipeline import Pipeline
from critgraph.stages.predict import predict_from, predict_modes
from critgraph.stages.retrieve import bank_profile, fit, retrieve
from critgraph.stages.trial import trial, try_question
from critgraph.stages.turn import DROPPED, Turn
from critgraph.steps import Step

_PLAN = "You cannot run these tools. If one is needed, write the call that you would make."
_REPEATED = (
    "This same call keeps failing. Do not send it again: change its arguments, use another tool, "
    "or tell the user what cannot be done."
)


class Memory(TypedDict):
    """What one user turn keeps between calls to the model. Of lessons it has only the ids."""

    question: str | None
    """Unset until the first call, by when earlier hooks have redacted it."""
    lessons: list[str]
    tool_lessons: dict[str, list[str]]
    failures: dict[str, int]
    models_down: list[str]
    budget_left: dict[str, float]


@dataclass(frozen=True)
class Coach:
    """Chooses what the agent's model is shown. It changes `turn` and `memory` as it goes."""

    pipeline: Pipeline
    turn: Turn
    memory: Memory
    tools: Sequence[Any]

    def prepare(self, latest: Sequence[Result]) -> Step[None]:
        """Choose the question's lessons, or fetch them again, and look up the tools that have just failed."""
        if self.memory["question"] is not None:
            self.turn.lessons = [lesson.to_json() for lesson in (yield from self._read(self.memory["lessons"]))]
        else:
            yield from self._open()
        for result in latest:
            if result.failed:
                ids = [lesson.id for lesson in (yield from self.on_tool(result.tool, result.message.text))]
                self.memory["tool_lessons"][result.tool] = ids
                report("tool_failed", tool=result.tool, lessons=list(ids))

    def on_tool(self, tool: str, failure: str) -> Step[list[Lesson]]:
        """Lessons on a tool, beyond those that the question brought."""
        pipeline, turn = self.pipeline, self.turn
        k = pipeline.k if pipeline.retrieves else 0
        found = yield from turn.read_bank(
            pipeline, lambda bank: bank.search_tool(tool, turn.question, failure, 2 * k, pipeline.scope)
        )
        new = [lesson for lesson in found or [] if lesson.id not in turn.lesson_ids]
        return fit(new[:k], pipeline.lesson_tokens, pipeline.layout)

    def prompt(self, messages: Sequence[BaseMessage], warn_after: int) -> Step[list[BaseMessage]]:
        """A copy of the messages, with notes in the question and in each tool's latest failure."""
        rounds = rounds_of_results(Conversation.of(messages).since)
        advised = {}
        for tool, result in {result.tool: result for results in rounds for result in results if result.failed}.items():
            lessons = yield from self._read(self.memory["tool_lessons"].get(tool, []))
            notes = [note(lesson, self.pipeline.layout) for lesson in lessons]
            warning = _REPEATED if self.memory["failures"].get(result.call, 0) >= warn_after else None
            advice = paragraphs(NOTES if notes else None, *notes, warning)
            advised[id(result.message)] = between("", result.message, advice)
        shown = replace(self.turn, messages=[advised.get(id(message), message) for message in messages])
        return draft_prompt(self.pipeline, shown, agent=True)

    def drop_a_lesson(self) -> bool:
        """Make the prompt shorter, if lessons are what makes it long."""
        if on_a_tool := next(filter(None, self.memory["tool_lessons"].values()), None):
            on_a_tool.pop()
            self.turn.warn(DROPPED)
            return True
        dropped = self.turn.drop_a_lesson()
        self.memory["lessons"] = self.turn.lesson_ids
        return dropped

    def schemas(self, names: Collection[str] | None = None) -> str:
        """The agent's tools as text, for a model that cannot be given them."""
        described = (tool.get("function", tool) for tool in map(convert_to_openai_tool, self.tools))
        wanted = (tool for tool in described if names is None or tool.get("name") in names)
        return "\n".join(json.dumps(tool, default=str) for tool in wanted)

    def _open(self) -> Step[None]:
        pipeline, turn = self.pipeline, self.turn
        if not (self.tools or pipeline.decisive):
            for node in [trial] * pipeline.tries + [predict_modes] * pipeline.predicts:
                yield from perform(node, pipeline, turn)
        elif pipeline.predicts and (yield from bank_profile(pipeline, turn)):
            # This trial only informs the prediction: it has no tool's result, or a check leaves no use for a witness.
            plan = None
            if pipeline.tries:
                tools = paragraphs(_PLAN, quote("tools", self.schemas())) if self.tools else None
                plan = yield from try_question(replace(pipeline, system_prompt=tools), turn)
                progress("trial", turn)
            yield from predict_from(pipeline, turn, plan.text if plan else None)
            progress("predict_modes", turn)
        if pipeline.retrieves:
            yield from perform(retrieve, pipeline, turn)
        self.memory["question"], self.memory["lessons"] = turn.question, turn.lesson_ids

    def _read(self, ids: Sequence[str]) -> Step[list[Lesson]]:
        if not ids:
            return []
        found = yield from self.turn.read_bank(self.pipeline, lambda bank: bank.visible(ids, self.pipeline.scope))
        return found or []
