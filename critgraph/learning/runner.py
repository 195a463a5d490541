"""Running a build: concurrent, with progress, and resumable."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from critgraph.bank import CritBank, Lesson
from critgraph.concurrency import each
from critgraph.errors import BankError
from critgraph.learning.discovery import merge_names, name_failures
from critgraph.learning.journal import Journal
from critgraph.learning.mistakes import Answer, Sample, Teacher
from critgraph.models.calls import Call
from critgraph.models.faults import model_name
from critgraph.models.keys import digest, model_key
from critgraph.models.usage import Spending, Usage, add_spending, add_usage
from critgraph.questions import Question
from critgraph.steps import Effect, Step, Stopped, run

T = TypeVar("T")
_DISCOVERY_MISTAKES = 100
_MOST_ERRORS = 10


@dataclass
class BuildReport:
    """What became of the weak models' answers, counting the work of earlier, interrupted runs.

    `right`, `wrong`, `truncated`, `non_attempts`, `ungraded` and `failed` add up to `answers`.
    `lessons`, `duplicates` and `without_critique` add up to `wrong`. `usage` is this run's alone.
    """

    questions: int = 0
    answers: int = 0
    right: int = 0
    wrong: int = 0
    truncated: int = 0
    non_attempts: int = 0
    ungraded: int = 0
    failed: int = 0
    lessons: int = 0
    duplicates: int = 0
    without_critique: int = 0
    without_modes: int = 0
    without_correction: int = 0
    errors: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=dict)


class Runner:
    """One run of a build, which fills in `report` as it goes."""

    def __init__(self, bank: CritBank, teacher: Teacher, concurrency: int, progress: bool) -> None:
        self.report = BuildReport()
        self._bank, self._teacher, self._journal = bank, teacher, Journal(bank)
        self._concurrency, self._progress = concurrency, progress
        self._counting = threading.Lock()
        self._spending: Spending = {}
        self._stopped = threading.Event()

    def discover(self, questions: Sequence[Question]) -> Mapping[str, str]:
        """Modes from the first mistakes. Their answers stay in the journal for `learn`."""
        teacher, labeller = self._teacher, self._teacher.labeller
        job = digest("modes", model_key(labeller.model), [teacher.job(question) for question in questions])
        if (known := self._journal.result(job)) is not None:
            return dict(known)

        def name(question: Question) -> list[dict[str, str]]:
            answers = self._run(teacher.job(question), teacher.answers(question, self._left(question)))
            wrong = [teacher.case(question, answer.text) for answer in answers if answer.grade == "wrong"]
            return [self._run(job, name_failures(labeller, case)) for case in wrong[:1]]

        named: list[dict[str, str]] = []
        for first in range(0, len(questions), _DISCOVERY_MISTAKES):
            if len(named) < _DISCOVERY_MISTAKES:
                part = questions[first : first + _DISCOVERY_MISTAKES]
                found = dict(self._each("Finding modes", name, part))
                named += [modes for question in part for modes in found[question] or []]
        if not named:
            return {}
        modes = self._run(job, merge_names(labeller, named))
        self._journal.finish(job, {job: modes})
        return modes

    def learn(self, questions: Sequence[Question], modes: Mapping[str, str]) -> None:
        described = self._bank.described_modes(self._teacher.scope)
        new = {name: text for name, text in modes.items() if not described.get(name)}
        self._bank.describe_modes(new, scope=self._teacher.scope)
        self.report.errors.clear()
        for question, _ in self._each("Building", lambda question: self._learn(question, modes), questions):
            self.report.questions += 1
            for sample in self._teacher.plan(question):
                for count in ["answers", *(self._journal.result(sample.key) or ["failed"])]:
                    setattr(self.report, count, getattr(self.report, count) + 1)

    def close(self) -> None:
        """Let no worker start another call, and note in the bank what this run cost."""
        self._stopped.set()
        with self._counting, suppress(BankError):  # It must not hide the error that ended the build.
            if self._spending:
                self._bank.record_spending(self._spending)

    def _left(self, question: Question) -> list[Sample]:
        """The samples still to do. A mistake that got no critique may get one from a changed labeller."""
        results = ((sample, self._journal.result(sample.key)) for sample in self._teacher.plan(question))
        return [sample for sample, counts in results if not counts or "without_critique" in counts]

    def _learn(self, question: Question, modes: Mapping[str, str]) -> None:
        job = self._teacher.job(question)
        if not (left := self._left(question)):
            return
        answers = self._run(job, self._teacher.answers(question, left))
        new = [answer for answer in answers if not self._journal.result(digest(job, answer.text))]
        lessons = self._run(job, self._teacher.lessons(question, new, modes))
        if made := [lesson for lesson in lessons.values() if lesson]:
            self._journal.gives(job, [lesson.id for lesson in made])
            self._bank.add_many(made)
        results = {answer.sample.key: _counted_as(answer, lessons) for answer in answers}
        banked = {digest(job, lesson.mistake): True for lesson in made}
        self._journal.finish(job, results | banked, keep_replies=None in lessons.values())

    def _run(self, job: str, step: Step[T]) -> T:
        def perform(effect: Effect) -> Any:
            if self._stopped.is_set():
                raise Stopped
            if not isinstance(effect, Call):
                return effect.run()
            if (reply := self._journal.reply(job, effect)) is None:
                reply = effect.run()
                self._journal.keep(job, effect, reply)
                with self._counting:
                    add_usage(self.report.usage, reply.usage)
                    add_spending(self._spending, {model_name(effect.model): reply.usage})
            return reply

        return run(step, perform)

    def _each(
        self, title: str, work: Callable[[Question], T], questions: Sequence[Question]
    ) -> Iterator[tuple[Question, T | None]]:
        """Do `work` on each question. One that fails is noted and gives `None`; a dead server ends the build."""
        done = each(title, work, questions, concurrency=self._concurrency, progress=self._progress)
        for question, result, error in done:
            if error and len(self.report.errors) < _MOST_ERRORS:
                self.report.errors.append(f"{question.question[:60]!r}: {type(error).__name__}: {error}")
            yield question, result


def _counted_as(answer: Answer, lessons: Mapping[str, Lesson | None]) -> list[str]:
    """The counts of a `BuildReport` to which an answer adds one."""
    if answer.grade != "wrong":
        return [answer.grade]
    if lesson := lessons.get(answer.sample.key):
        lacking = [name for name in ("modes", "correction") if not getattr(lesson, name)]
        return ["wrong", "lessons", *(f"without_{name}" for name in lacking)]
    return ["wrong", "without_critique" if answer.sample.key in lessons else "duplicates"]
