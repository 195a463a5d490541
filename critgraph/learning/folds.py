"""Testing each question with a bank that has learnt, and been tuned, without it."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from critgraph.bank import CritBank
from critgraph.bank.index import memory_client
from critgraph.bank.tuning import fingerprints
from critgraph.errors import InputError
from critgraph.evaluation.answers import Arm
from critgraph.evaluation.arms import Setup
from critgraph.evaluation.grading import Examiner
from critgraph.evaluation.plan import Plan
from critgraph.learning.tuning.run import TuneReport, measure
from critgraph.models.keys import digest
from critgraph.questions import Question, wording

FOLDS = 5
FEWEST_TO_HOLD_OUT = 600
HELD_OUT = 300


def split(questions: Sequence[Question]) -> tuple[list[list[Question]], list[Question]]:
    """The sets to test on, and the questions to learn from. Rows that ask the same stay together."""
    groups: dict[str, list[Question]] = {}
    for question in questions:
        groups.setdefault(wording(question.question), []).append(question)
    if len(groups) < 2:
        raise InputError("At least two different questions are needed: one to learn from, and one to test on.")
    mixed = [groups[key] for key in sorted(groups, key=digest)]
    if len(mixed) >= FEWEST_TO_HOLD_OUT:
        return [_joined(mixed[:HELD_OUT])], _joined(mixed[HELD_OUT:])
    return [_joined(mixed[first::FOLDS]) for first in range(min(FOLDS, len(mixed)))], list(questions)


def _joined(groups: Sequence[Sequence[Question]]) -> list[Question]:
    return [question for group in groups for question in group]


def without(fold: Sequence[Question], setup: Setup, train: Sequence[Question]) -> Setup:
    """With the lessons and the examples of the other questions. A lesson depends on its own question alone."""
    assert setup.bank is not None
    tested = {wording(question.question) for question in fold}
    others = [question for question in train if wording(question.question) not in tested]
    allowed = {wording(question.question) for question in others}
    alike: Any = {"embedder": setup.bank.embedder, "min_similarity": setup.bank.min_similarity}
    bank = CritBank(uuid.uuid4().hex, client=memory_client(), **alike)
    # An earlier run may have retired a lesson because of the tested questions.
    lessons = (lesson for lesson in setup.bank if wording(lesson.question or "") in allowed)
    bank.add_many(lesson.changed(status="active", reason=None) for lesson in lessons)
    bank.describe_modes(setup.bank.described_modes())
    return replace(setup, bank=bank, train=lambda: others)


def by_fold(spec: str, folds: Sequence[Sequence[Question]], setups: Sequence[Setup]) -> Arm:
    made = zip(folds, (setup.arm(spec) for setup in setups), strict=True)
    arms: Mapping[str, Arm] = {question.question: arm for fold, arm in made for question in fold}
    return lambda asked: arms[asked.question](asked)


def tune_apart(
    examiner: Examiner,
    plan: Plan,
    folds: Sequence[Sequence[Question]],
    setups: Sequence[Setup],
    train: Sequence[Question],
    calls: int,
) -> TuneReport:
    """Tune the banks of each half of the folds on the other half. The whole bank gets the first choice."""
    whole, middle = examiner.setup, len(folds) // 2
    assert whole.bank is not None
    every, reports = fingerprints(whole.bank), []
    halves = [half for half in (range(middle), range(middle, len(folds))) if half]
    for half in halves:
        rest = setups[0] if len(halves) == 1 else without(_joined([folds[at] for at in half]), whole, train)
        assert rest.train is not None
        found = measure(replace(examiner, setup=rest), replace(plan, questions=rest.train()), calls // len(halves))
        reports.append(
            replace(found, tuning=found.tuning.model_copy(update={"measured": found.tuning.measured and every}))
        )
        whole.bank.record_spending(found.spending)
        for bank in (setups[at].bank for at in half):
            assert bank is not None
            reports[-1].store(bank)
    reports[0].store(whole.bank)
    return reports[0]
