"""Turning one labelled question into lessons."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage

from critgraph.bank import Lesson
from critgraph.conversation import shortened, write_run
from critgraph.models.agents import AgentModel
from critgraph.models.calls import Call, Reply, ask
from critgraph.models.faults import model_name
from critgraph.models.keys import digest, model_key
from critgraph.models.prompting import paragraphs, quote
from critgraph.questions import Question
from critgraph.stages.answering import TRIAL, answer_prompt, for_an_agent
from critgraph.stages.label import Labeller
from critgraph.steps import Step
from critgraph.tasks import Task
from critgraph.tasks.judge import Case, judged
from critgraph.tool_calls import read_calls

Grade = Literal["right", "wrong", "truncated", "non_attempts", "ungraded"]
_DECLINES = re.compile(
    r"(?is)(?:(?:I.m |I am )?sorry,? (?:but )?)?I(?: don.t know| do not know| can.?t| cannot|.m unable| am unable)"
    r"(?: (?:to )?(?:help|answer|assist|say|solve|the answer)\b.{0,120})?\W*"
)
_SHOWN_OF_TESTS = 2000
_JUDGED: dict[str, Grade] = {"right": "right", "wrong": "wrong", "unanswered": "non_attempts"}


@dataclass(frozen=True)
class Sample:
    """One answer to ask a weak model for. `key` names it in the journal."""

    model: BaseChatModel
    number: int
    key: str


@dataclass(frozen=True)
class Answer:
    sample: Sample
    text: str
    grade: Grade


@dataclass(frozen=True)
class Teacher:
    """Asks the weak models, grades them, and writes up what they got wrong."""

    weak: Sequence[BaseChatModel]
    samples: int
    labeller: Labeller
    judge: BaseChatModel
    task: Task
    scope: str | None
    system_prompt: str | None

    def job(self, question: Question) -> str:
        """The key of all work on a question."""
        asked_with = self.labeller.prompts.get("trial", self.task.instructions)
        setting = (self.scope, self.system_prompt, asked_with if isinstance(asked_with, str) else None)
        return digest(question.question, question.expected, type(self.task).__name__, *setting)

    def plan(self, question: Question) -> list[Sample]:
        """Every answer wanted. A model listed twice gives twice as many."""
        job, keys = self.job(question), [model_key(model) for model in self.weak]
        return [
            Sample(model, number, digest(job, key, number))
            for position, (model, key) in enumerate(zip(self.weak, keys, strict=True))
            for first in [keys[:position].count(key) * self.samples]
            for number in range(first, first + self.samples)
        ]

    def answers(self, question: Question, samples: Sequence[Sample]) -> Step[list[Answer]]:
        answers, asked = [], [HumanMessage(question.question)]
        for sample in samples:
            layout = for_an_agent(TRIAL) if isinstance(sample.model, AgentModel) else TRIAL
            prompt = answer_prompt(layout, self.labeller.prompts, self.task, self.system_prompt, asked)
            reply = yield from ask(Call("trial", sample.model, prompt, sample=sample.number), {})
            # Where the calls are the answer, the words after them only retell their results.
            words = "" if self.task.grades_calls and reply.steps else reply.text
            run = write_run([*reply.steps, ("assistant", words)])
            answers.append(Answer(sample, run, (yield from self._grade(question, reply))))
        return answers

    def case(self, question: Question, attempt: str, correction: str | None = None) -> Case:
        gold = question.expected if self.task.gold_is_result else shortened(question.expected, _SHOWN_OF_TESTS)
        reference = correction or question.worked(self.task) or gold
        return Case(question.question, attempt, reference, rules=self.system_prompt or "")

    def lessons(
        self, question: Question, answers: Sequence[Answer], modes: Mapping[str, str]
    ) -> Step[dict[str, Lesson | None]]:
        """A lesson for each distinct mistake, by its sample's key: `None` if no critique came."""
        mistakes = {answer.text: answer for answer in reversed(answers) if answer.grade == "wrong"}
        correction = (yield from self._correction(question, answers)) if mistakes else None
        lessons: dict[str, Lesson | None] = {}
        for answer in reversed(mistakes.values()):
            named, critique = yield from self.labeller.label(self.case(question, answer.text, correction), modes)
            fields = {
                "question": question.question,
                "mistake": answer.text,
                "modes": named,
                "critique": critique,
                "correction": correction,
                "tools": [call["name"] for call in read_calls(f"{answer.text}\n{correction}") if call["name"]],
                "scope": self.scope,
                "source_model": model_name(answer.sample.model),
                "labelled_by": model_name(self.labeller.model),
            }
            lessons[answer.sample.key] = Lesson.parse(fields, "The lesson") if critique else None
        return lessons

    def _grade(self, question: Question, reply: Reply) -> Step[Grade]:
        if self.task.grades_calls and reply.steps:
            reply = Reply(reply.calls, calls=reply.calls)
        elif reply.steps and reply.steps[-1][0] == "tool" and not (reply.text or reply.truncated):
            return "wrong"  # It ended on a call that failed.
        if reply.truncated and not self.task.whole(reply.text):
            return "truncated"
        if self.task.extract(reply.text) is None or reply.text == question.question:
            return "non_attempts"
        if self._contradicts_itself(question):
            return "ungraded"
        right = self.task.grade(reply.calls if self.task.grades_calls else reply.text, question.expected)
        if right is False and _DECLINES.fullmatch(reply.text):
            return "non_attempts"
        if right is None and self.task.needs_judge:
            judgment = yield from judged(self.judge, self.case(question, reply.text), self.labeller.prompts)
            return _JUDGED.get(judgment, "ungraded")
        return "ungraded" if right is None else "right" if right else "wrong"

    def _contradicts_itself(self, question: Question) -> bool:
        """Whether the data's solution reaches another result than its answer, so that neither can be trusted."""
        solution = question.solution
        return bool(solution and self.task.extract(solution) and self.task.grade(solution, question.expected) is False)

    def _correction(self, question: Question, answers: Sequence[Answer]) -> Step[str | None]:
        """The best solution that grades right. Working back from a given answer is the last resort."""
        if reference := question.worked(self.task):
            return reference
        found = yield from self._solve(question, hint=None)
        if found is None:
            sound = (a.text for a in answers if a.grade == "right" and self._is_sound(question, a.text))
            found = next(sound, None)
        if found or not self.task.gold_is_result:
            return found
        hint = paragraphs(
            quote("reference", question.expected),
            "The reference is the right result. Derive it step by step, as if you had not been told.",
        )
        return (yield from self._solve(question, hint))

    def _solve(self, question: Question, hint: str | None) -> Step[str | None]:
        asked = [HumanMessage(paragraphs(question.question, hint))]
        prompt = answer_prompt(TRIAL, self.labeller.prompts, self.task, self.system_prompt, asked)
        reply = yield from self.labeller.ask(prompt)
        right = not reply.truncated and self.task.grade(reply.text, question.expected)
        return reply.text if right and self._is_sound(question, reply.text) else None

    def _is_sound(self, question: Question, text: str) -> bool:
        """Whether a right answer shows its work, and none of the work is visibly wrong."""
        return self.task.solution(text) is not None and self.task.check(question.question, text) is None
