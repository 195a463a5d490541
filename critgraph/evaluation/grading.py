"""Putting a question to an arm, and grading what comes back."""

import threading
from dataclasses import dataclass

from critgraph.evaluation.answers import Answered, Arm, Asked
from critgraph.evaluation.arms import Setup
from critgraph.evaluation.cache import CallCache
from critgraph.evaluation.meter import Meter
from critgraph.evaluation.results import Grade, GradedAttempt, Row
from critgraph.models.calls import calls_through
from critgraph.models.keys import digest
from critgraph.models.usage import Spending, by_stage
from critgraph.questions import Question
from critgraph.steps import Stopped, run
from critgraph.tasks.grading import graded
from critgraph.tasks.judge import Case

_GRADES: dict[bool | None, Grade] = {True: "right", False: "wrong", None: "ungraded"}


@dataclass(frozen=True)
class Marked:
    """A row, with what the figures need beside it. `fault` is that of a call which the answer did without."""

    row: Row
    spending: Spending
    truncated: bool = False
    fault: str | None = None


@dataclass(frozen=True)
class Examiner:
    setup: Setup
    cache: CallCache
    stopped: threading.Event

    def examine(self, name: str, arm: Arm, number: int, question: Question) -> Marked:
        """An error in answering or grading is raised with the row that counts it, as its `marked`."""
        if self.stopped.is_set():
            raise Stopped
        meter, task = Meter(self.cache, self.stopped), self.setup.task
        try:
            with calls_through(meter):
                answered = arm(Asked(question.question, task.shown_tests(question.expected), meter))
        except Exception as error:
            failed = _row(name, number, question, Answered("", None), meter)
            failed["grade"], failed["error"] = "failed", f"{type(error).__name__}: {error}"
            vars(error)["marked"] = Marked(failed, meter.spending)
            raise
        row = _row(name, number, question, answered, meter)
        marked = Marked(row, meter.spending, answered.truncated, meter.fault)
        try:
            row["grade"] = _GRADES[
                self._right(row, answered.calls if task.grades_calls else answered.answer, answered.truncated)
            ]
            row["attempts"] = [
                GradedAttempt(**attempt, right=self._right(row, attempt["answer"], attempt["truncated"]))
                for attempt in answered.attempts
            ]
        except Exception as error:
            row["error"] = f"Grading raised {type(error).__name__}: {error}"
            vars(error)["marked"] = marked
            raise
        return marked

    def _right(self, row: Row, text: str, truncated: bool) -> bool | None:
        """One text gets one grade in all arms, even from a grader that depends on timing."""
        setup = self.setup
        if truncated and not setup.task.whole(text):
            return False
        case = Case(row["question"], text, row["expected"])
        step = graded(setup.task, case, setup.models, setup.options.get("prompts") or {})
        with calls_through(self.cache.reply):
            key = digest(self.cache.run, row["question"], row["expected"], text)
            right: bool | None = self.cache.keep(key, lambda: run(step), lasting=False)
        return right


def _row(name: str, number: int, question: Question, answered: Answered, meter: Meter) -> Row:
    return Row(
        arm=name,
        number=number,
        question=question.question,
        expected=question.expected,
        answer=answered.answer,
        value=answered.value,
        grade="ungraded",
        change=None,
        error=None,
        outcome=answered.outcome,
        modes=answered.modes,
        lessons=answered.lessons,
        attempts=[],
        warnings=answered.warnings,
        usage=by_stage(meter.spending),
        seconds=meter.seconds() - answered.overlap,
    )
