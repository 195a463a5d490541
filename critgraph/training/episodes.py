"""One round of the `ctrl` graph, taken apart: a draft, the critic's prompt for it, and a revision to grade."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_openai_messages

from critgraph.errors import CritGraphError
from critgraph.evaluation.cache import CallCache
from critgraph.models.calls import Call, Reply, ask
from critgraph.models.control_tokens import defuse
from critgraph.models.keys import digest
from critgraph.questions import Question
from critgraph.stages.critique import critic_call
from critgraph.stages.evidence import add_attempt
from critgraph.stages.generate import draft_prompt
from critgraph.stages.pipeline import Pipeline
from critgraph.stages.refine import REFINER
from critgraph.stages.turn import Turn
from critgraph.stages.verdicts import without_solution
from critgraph.steps import Step, run
from critgraph.tasks.grading import graded
from critgraph.tasks.judge import Case
from critgraph.training.records import Message, Solution

T = TypeVar("T")


@dataclass(frozen=True)
class Episodes:
    """Unlike the graph, it raises when a model or a check fails, so that neither passes for a wrong answer."""

    pipeline: Pipeline
    cache: CallCache

    def reply(self, call: Call) -> Reply:
        return self._run(ask(call, {}))

    def draft(self, question: Question, sample: int) -> Reply:
        prompt = draft_prompt(self.pipeline, _turn(question.question))
        return self.reply(Call("generator", self.pipeline.models["generator"], prompt, sample=sample))

    def complete(self, reply: Reply) -> bool:
        return bool(reply.text) and (not reply.truncated or self.pipeline.task.whole(reply.text))

    def failure(self, messages: Sequence[BaseMessage], answer: str) -> str | None:
        """What the graph's check, which has no gold answer, tells the critic and the refiner."""
        turn = Turn(messages)
        run(add_attempt(self.pipeline, turn, "generator", Reply(answer)))
        if turn.warnings:
            raise CritGraphError(turn.warnings[0])
        return turn.attempts[0]["failure"]

    def grade(self, question: str, expected: str, answer: str) -> bool | None:
        """`None` if it could not be graded. Free text goes to the task's judge, or else to the labeller."""
        step = graded(self.pipeline.task, Case(question, answer, expected), self.pipeline.models, self.pipeline.prompts)
        # Only for this run, since the key cannot describe a user's grader.
        key = digest(self.cache.run, "grade", question, expected, answer)
        passed: bool | None = self.cache.keep(key, lambda: self._run(step), lasting=False)
        return passed

    def revision_passes(self, solution: Solution, critique: str) -> bool | None:
        prompt = REFINER.render(
            self.pipeline.prompts,
            messages=draft_prompt(self.pipeline, _turn(solution.question)),
            answer=solution.answer,
            critique=without_solution(critique),
            failure=solution.failure,
        )
        reply = self.reply(Call("refiner", self.pipeline.models["refiner"], prompt))
        if not (reply.text or reply.truncated):
            return None  # An empty reply is more likely the server's fault than the critique's.
        return self.complete(reply) and self.grade(solution.question, solution.expected, reply.text)

    def _run(self, step: Step[T]) -> T:
        return run(step, lambda effect: self.cache.reply(effect) if isinstance(effect, Call) else effect.run())


def critic_prompt(pipeline: Pipeline, solution: Solution) -> Sequence[BaseMessage]:
    return critic_call(pipeline, _turn(solution.question), solution.answer, solution.failure).messages


def as_sent(messages: Sequence[BaseMessage]) -> list[Message]:
    """The messages as a server gets them."""
    turns = convert_to_openai_messages(list(messages))
    return [Message(role=turn["role"], content=defuse(turn["content"])) for turn in turns]


def _turn(question: str) -> Turn:
    return Turn([HumanMessage(question)])
