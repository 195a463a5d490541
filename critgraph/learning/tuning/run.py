"""`tune`: its arguments, the order of its choices, and its report."""

import math
import os
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Unpack

from critgraph.bank import CritBank
from critgraph.bank.tuning import Tuning, fingerprints
from critgraph.errors import InputError
from critgraph.evaluation import statistics
from critgraph.evaluation.arms import Setup
from critgraph.evaluation.grading import Examiner
from critgraph.evaluation.plan import Plan, Settings
from critgraph.evaluation.results import Comparison, Share
from critgraph.learning.tuning import candidates
from critgraph.learning.tuning.harm import harmful
from critgraph.learning.tuning.race import Race
from critgraph.learning.tuning.trials import Candidate, Trials
from critgraph.models.agents import AgentModel
from critgraph.models.assignment import STAGES, Model, Models
from critgraph.models.faults import model_name
from critgraph.models.keys import digest
from critgraph.models.usage import Spending
from critgraph.questions import Questions, wording
from critgraph.stages.pipeline import Pipeline, create_pipeline
from critgraph.validation import at_least, positive

CALLS = 1000
FEWEST_CALLS = 20
_PINNED = 4
_ENOUGH_TO_PRICE = 4  # questions
_LEAD = 0.5  # standard errors. With a whole one, a few dozen questions would often hide a real gain.
_NEXT_TO_NOTHING = 1.1  # times the cost of the plain answer


@dataclass(frozen=True)
class TuneReport:
    """What was chosen. Its figures are from the questions that chose it, so they lean to the high side.

    Attributes:
        helps: Whether anything beat the plain answer. If not, that is the choice.
        retired: The ids of the harmful lessons, which are now pending.
        cost: That of an answer, as a multiple of the plain answer's.
        calls: How many the choice rests on. `spending` has those that this run made.
        errors: Why some questions were left out.
    """

    tuning: Tuning
    helps: bool
    retired: list[str]
    plain: Share
    tuned: Share
    gain: Comparison
    cost: float
    calls: int
    spending: Spending
    errors: list[str]

    def summary(self) -> str:
        retired = f" Harmful lessons retired: {len(self.retired)}." * bool(self.retired)
        if not self.helps:
            return f"Nothing helped on {self.plain.total} questions, so the choice is the plain answer.{retired}"
        noise = ", a gain within noise" * (self.gain.finding != "better")
        return (
            f"Chosen: {candidates.described(self.tuning)}. On the {self.plain.total} questions that chose it, "
            f"{self.tuned.value:.0%} are right against {self.plain.value:.0%}, "
            f"at {self.cost:.1f} times the cost{noise}.{retired}"
        )

    def store(self, bank: CritBank) -> None:
        bank.retire(*(id_ for id_ in self.retired if bank.find(id_)), by="tuning", reason="It did harm in tuning.")
        bank.store_tuning(self.tuning)


def tune(
    bank: CritBank | str | os.PathLike[str],
    questions: Questions,
    *,
    models: Models | Model,
    calls: int = CALLS,
    max_cost: float | None = None,
    **settings: Unpack[Settings],
) -> TuneReport:
    """Measure how `auto` does best with this generator, and store that in the bank for the graphs made after it.

    Args:
        questions: Training questions with answers. They may be those that built the bank: none sees its own lessons.
        calls: The most calls to make, to all models together.
        max_cost: The most that an answer may cost on average on these questions, as a multiple of the plain one's.
        **settings: As for `evaluate`. An option that is set is not tuned.
    """
    at_least(FEWEST_CALLS, calls=calls)
    if max_cost is not None:
        positive(max_cost=max_cost)
    plan = Plan.of(questions, settings, training=True)
    bank = bank if isinstance(bank, CritBank) else CritBank(bank)
    bank.add_many([])  # Before any call is paid for, this refuses a bank that cannot be changed.
    with plan.bench(plan.setup(models, bank=bank)) as bench:
        report = measure(bench.examiner, plan, calls, max_cost)
    report.store(bank)
    bank.record_spending(report.spending)
    return report


def measure(examiner: Examiner, plan: Plan, calls: int, max_cost: float | None = None) -> TuneReport:
    """Choose on the plan's questions with the examiner's bank, and change nothing."""
    setup, pipeline = examiner.setup, _pipeline(examiner.setup)
    assert setup.bank is not None
    # Rules are the owner's policy, and are shown whatever tuning finds.
    lessons = [lesson for lesson in setup.lessons if not lesson.rule]
    used = {model_name(model) for model in map(setup.models.get, STAGES) if model}
    tariff = replace(plan.costs, cached=0.0).covering(used)
    pace = plan.settings.get("concurrency", 32), plan.settings.get("progress", True)
    trials = Trials(examiner, setup.bank, lessons, tariff, calls, *pace)
    start = pipeline.untuned().model_copy(update={"measured": fingerprints(lessons)})
    usual = Candidate(start).changed(reviewing=candidates.DRAFT_ONLY, dropped=candidates.HELPERS)
    plain = replace(usual.changed(showing={"k": 0}), plain=True)
    questions = sorted(plan.questions, key=lambda item: digest(item.question))[: calls // 2]
    opening = questions[: max(2, calls // 16)]
    priced = _ENOUGH_TO_PRICE if max_cost else len(opening)
    if not (first := trials.run("Plain", [plain, usual], opening[:priced])):
        raise InputError(f"{calls} calls did not suffice to answer one question. Allow more.")
    race, best = Race(trials, questions, plain, max_cost or math.inf), usual
    affordable = race.relative_cost(usual, first) <= race.max_cost
    trials.run("Plain", [plain, usual] if affordable else [plain], opening[priced:])
    if lessons:
        bank = trials.bank_of(usual)
        shown = {
            item: [found.id for found in bank.search(item.question, pipeline.k, pipeline.scope)] for item in questions
        }
        own = {lesson.id for lesson in lessons if lesson.scope == pipeline.scope}
        if affordable:
            usual = replace(usual, without=harmful(trials, usual, plain, shown, own, trials.left / 10))
        often = Counter(id_ for ids in shown.values() for id_ in ids if id_ not in usual.without)
        kept = (item for item in lessons if item.id not in usual.without)
        solved = {wording(item.question): item.id for item in kept if item.question and item.correction}
        common = dict(sorted(solved.items(), key=lambda item: -often[item[1]])[: min(_PINNED, len(questions) // 4)])
        # A pinned lesson would show its own question the answer.
        race = replace(race, questions=[item for item in questions if wording(item.question) not in common])
        best = _showing(race, usual, tuple(common.values()))
    decisive = pipeline.decisive or any(pipeline.task.shown_tests(item.expected) for item in first)
    gates = candidates.gates(best, pipeline, decisive, _confidences(race, best))
    # An answer that fails a decisive check is known to be wrong. Only a cap on cost leaves it at that.
    gated = race.winner("Gates", gates if decisive and max_cost is None else [*gates, best], trials.left * 0.9)
    chosen = next((each for each in (gated, best) if _helps(race, each)), plain)
    # A failed or empty draft is still tried again, unless that was seen to lose or might break the cap.
    stored = chosen.changed(reviewing={}) if max_cost is None and gated not in (best, chosen) else chosen
    return _report(race, chosen, candidates.as_stored(stored, setup.options), usual.without)


def _pipeline(setup: Setup) -> Pipeline:
    if isinstance(setup.models.generator, AgentModel):
        raise InputError("Tuning takes a model as the generator, not an agent.")
    if (method := setup.options.get("method") or "auto") != "auto":
        raise InputError(f"Only the method auto is tuned, not {method}.")
    options: Any = setup.options | {"task": setup.task, "tuned": False}
    return create_pipeline(setup.models, setup.bank, setup.system_prompt, **options).for_this_call()


def _showing(race: Race, usual: Candidate, common: tuple[str, ...]) -> Candidate:
    trials = race.trials
    best = race.winner("Layouts", candidates.layouts(usual, common), trials.left / 6)
    best = race.winner("Amounts", [*candidates.amounts(best, common), race.plain], trials.left * 0.4)
    return replace(best, plain=False, without=usual.without)  # The gates start from it, under the caller's options.


def _confidences(race: Race, best: Candidate) -> list[float]:
    drafts = race.trials.marks(best, race.trials.answered([best], race.questions))
    return [score for marked in drafts if (score := marked.row["attempts"][0]["confidence"]) is not None]


def _helps(race: Race, candidate: Candidate) -> bool:
    trials = race.trials
    if not (done := trials.run("Plain", [race.plain], trials.answered([candidate], race.questions))):
        return False
    cost = race.relative_cost(candidate, done)
    return cost <= race.max_cost and race.lead(candidate, race.plain, done) > _LEAD * (cost > _NEXT_TO_NOTHING)


def _report(race: Race, best: Candidate, tuning: Tuning, retired: frozenset[str]) -> TuneReport:
    trials, plain = race.trials, race.plain
    if not (done := trials.answered([plain, best], race.questions)):
        raise InputError("The calls did not suffice to try anything. Allow more.")
    before, after = trials.right(plain, done), trials.right(best, done)
    return TuneReport(
        tuning,
        best != plain,
        sorted(retired),
        statistics.share(sum(before), len(done)),
        statistics.share(sum(after), len(done)),
        statistics.compare(before, after),
        race.relative_cost(best, done),
        trials.used,
        trials.spending,
        trials.errors,
    )
