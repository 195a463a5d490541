"""Trying settings on questions through the real graph, within a number of calls."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from critgraph.bank import CritBank, Lesson
from critgraph.bank.tuning import Tuning
from critgraph.concurrency import each
from critgraph.errors import StageError
from critgraph.evaluation.answers import Arm
from critgraph.evaluation.arms import graph_arm
from critgraph.evaluation.bench import is_outage
from critgraph.evaluation.costs import Tariff
from critgraph.evaluation.grading import Examiner, Marked
from critgraph.graph import create_graph
from critgraph.models.calls import Call, Reply
from critgraph.models.faults import model_name
from critgraph.models.usage import Spending, add_spending, by_stage
from critgraph.questions import Question, wording

SHOWING, REVIEWING = ("k", "layout"), ("rounds", "retry", "min_confidence")


@dataclass(frozen=True)
class Candidate:
    """Settings to try, with the lessons that would be retired. Unless it is `plain`, the caller's options win."""

    tuning: Tuning
    without: frozenset[str] = frozenset()
    plain: bool = False

    def __hash__(self) -> int:
        tuning = self.tuning
        return hash((frozenset((tuning.showing | tuning.reviewing).items()), tuning.pinned, self.without))

    def changed(self, **fields: Any) -> "Candidate":
        return replace(self, tuning=self.tuning.model_copy(update=fields))


class HeldOut(CritBank):
    """A bank as it would be with a candidate stored, in which no question finds the lessons made from it."""

    def __init__(self, bank: CritBank, candidate: Candidate, own: Mapping[str, Collection[str]]) -> None:
        vars(self).update(vars(bank))
        self._candidate, self._own = candidate, own

    def tunings(self) -> list[Tuning]:
        return [self._candidate.tuning]

    def search(self, question: str, *args: Any, without: Collection[str] = (), **options: Any) -> list[Lesson]:
        hidden = {*without, *self._candidate.without, *self._own.get(wording(question), ())}
        return super().search(question, *args, without=hidden, **options)


class _OutOfCalls(BaseException):
    """Passes through the graph, which would answer without a call that failed."""


class Trials:
    """A call that several candidates need is made once and counts once, as does one that an earlier run kept."""

    def __init__(
        self,
        examiner: Examiner,
        bank: CritBank,
        lessons: Sequence[Lesson],
        tariff: Tariff,
        calls: int,
        concurrency: int,
        progress: bool,
    ) -> None:
        self._examiner, self._bank, self._tariff = examiner, bank, tariff
        self._most, self._concurrency, self._progress = calls, concurrency, progress
        self._called: set[str] = set()
        self._lock = threading.Lock()
        self._arms: dict[Candidate, Arm] = {}
        self._marks: dict[Candidate, dict[Question, Marked]] = {}
        self._own: dict[str, list[str]] = {}
        for lesson in lessons:
            self._own.setdefault(wording(lesson.question or ""), []).append(lesson.id)
        self.spending: Spending = {}
        self.errors: list[str] = []

    @property
    def used(self) -> int:
        return len(self._called)

    @property
    def left(self) -> int:
        return self._most - self.used

    def bank_of(self, candidate: Candidate) -> CritBank:
        return HeldOut(self._bank, candidate, self._own)

    def run(self, title: str | None, candidates: Sequence[Candidate], questions: Sequence[Question]) -> list[Question]:
        """Gives the questions that every candidate has answered.

        It raises if most of them fail. One failure alone is put down to its question, once another was answered.
        """
        for candidate in set(candidates) - self._arms.keys():
            self._arms[candidate], self._marks[candidate] = self._arm(candidate), {}
        wanted = [item for item in questions if not all(item in self._marks[each] for each in candidates)]
        settings: Any = {"concurrency": self._concurrency, "progress": self._progress and bool(title and wanted)}
        settings |= {"outage": is_outage, "all_may_fail": True}
        with self._examiner.cache.watched(self._count):
            done = each(title or "", lambda item: self._answer(candidates, item), wanted, **settings)
            errors = [error for _, _, error in done if error]
        tolerated = max(len(questions) / 2, any(self._marks.values()))
        if len(errors) > tolerated:
            raise errors[0]
        self.errors += map(str, errors)
        return self.answered(candidates, questions)

    def answered(self, candidates: Sequence[Candidate], questions: Sequence[Question]) -> list[Question]:
        return [item for item in questions if all(item in self._marks.get(each, ()) for each in candidates)]

    def marks(self, candidate: Candidate, questions: Sequence[Question]) -> list[Marked]:
        return [self._marks[candidate][question] for question in questions]

    def right(self, candidate: Candidate, questions: Sequence[Question]) -> list[bool]:
        return [marked.row["grade"] == "right" for marked in self.marks(candidate, questions)]

    def cost(self, candidate: Candidate, questions: Sequence[Question]) -> float:
        """Of one answer. The dearest draft counts as the next dearest, since it filled the server's prefix cache."""
        marks = self.marks(candidate, questions)
        drafts = sorted(self._cost(marked.spending, "generator") for marked in marks)[-2:]
        return (sum(self._cost(marked.spending) for marked in marks) - (drafts[-1] - drafts[0])) / len(marks)

    def _cost(self, spending: Spending, only: str | None = None) -> float:
        """If a server counts no tokens, a call stands for one."""
        kept = {
            model: {stage: used for stage, used in usage.items() if only in (None, stage)}
            for model, usage in spending.items()
        }
        return self._tariff.cost(kept) or sum(used["calls"] for used in by_stage(kept).values())

    def _arm(self, candidate: Candidate) -> Arm:
        setup = self._examiner.setup
        options: Any = setup.options | {"task": setup.task, "method": "auto", "tuned": True}
        options |= dict.fromkeys([*SHOWING, *REVIEWING] if candidate.plain else [])
        bank = self.bank_of(candidate)
        return graph_arm(create_graph(setup.models, bank=bank, system_prompt=setup.system_prompt, **options))

    def _answer(self, candidates: Sequence[Candidate], question: Question) -> None:
        for candidate in candidates:
            if question not in self._marks[candidate]:
                try:
                    marked = self._examiner.examine("", self._arms[candidate], 0, question)
                except _OutOfCalls:
                    return
                if marked.fault:  # A stage that is down would seem to be of no use.
                    raise StageError(marked.fault)
                self._marks[candidate][question] = marked

    def _count(self, key: str, call: Call) -> Callable[[], Reply]:
        with self._lock:
            if key not in self._called and not self.left:
                raise _OutOfCalls
            self._called.add(key)

        def send() -> Reply:
            reply = call.run()
            with self._lock:
                add_spending(self.spending, {model_name(call.model): reply.usage})
            return reply

        return send
