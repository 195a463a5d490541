"""Before and after on one labelled file: splitting it, building a bank, and testing on what the bank has not seen."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from itertools import count, takewhile
from pathlib import Path
from statistics import fmean
from typing import Unpack

from langchain_core.language_models import BaseChatModel

from critgraph.bank.embedders import EmbedderConfig, open_with
from critgraph.errors import InputError
from critgraph.evaluation.plan import Plan, Settings
from critgraph.evaluation.results import Evaluation, Row
from critgraph.learning.build import build_bank
from critgraph.learning.folds import by_fold, split, tune_apart, without
from critgraph.learning.runner import BuildReport
from critgraph.learning.tuning.run import CALLS, FEWEST_CALLS
from critgraph.models.assignment import Models
from critgraph.models.keys import digest, model_key
from critgraph.questions import Question, Questions
from critgraph.validation import at_least

BEFORE, AFTER = "before", "after"
FEWEST_TO_TUNE = 50
_SOURCES = "sources.txt"


@dataclass(frozen=True)
class Preview:
    """The first answers with no bank, how the rest will be tested, and a guess at what that takes."""

    rows: list[Row]
    method: str
    calls: int
    seconds: float


def try_out(
    questions: Questions,
    *,
    models: Models,
    weak: BaseChatModel,
    folder: Path,
    embedder: EmbedderConfig | None = None,
    more_arms: Sequence[str] = (),
    tune_calls: int | None = None,
    on_preview: Callable[[Preview], None] = lambda preview: None,
    **settings: Unpack[Settings],
) -> tuple[Evaluation, Path]:
    """Compare `auto` with the plain answer. Gives that, and the bank of the mistakes of `weak`, inside `folder`."""
    whole = Plan.of(questions, settings)
    folds, train = split(whole.questions)
    plan = replace(whole, questions=[question for fold in folds for question in fold])
    if tune_calls is None:
        tune_calls = min(CALLS, 4 * len(train)) if len(train) >= FEWEST_TO_TUNE else 0
    if tune_calls:
        at_least(2 * FEWEST_CALLS, tune_calls=tune_calls)
    setup = plan.setup(models)
    for spec in more_arms:
        setup.check(spec)
    concurrency = settings.get("concurrency", 32)
    made_by = digest(model_key(weak), model_key(models["labeller"]), plan.task.instructions, setup.system_prompt)
    if embedder:
        made_by = digest(made_by, embedder.model)
    place = _bank_for(folder, made_by, plan.read(questions), fresh=settings.get("fresh", False))
    setup = replace(setup, bank=(kept := open_with(place, embedder)))
    with plan.bench(setup) as bench:
        before = setup.arm("zero-shot")
        rows = [marked.row for marked in bench.marks("First rows", before, plan.questions[:concurrency])]
        method = _method(folds, train)
        answers = len(plan.questions) * (2 + len(more_arms)) + tune_calls
        on_preview(_preview(rows, method, answers, len(train), concurrency))
        bench.run({BEFORE: before})
        built = build_bank(
            kept,
            train,
            models=models,
            task=plan.task,
            weak=weak,
            samples=1,
            # Modes that were discovered on all rows would carry something of the tested ones.
            modes=plan.task.modes() or "general",
            system_prompt=setup.system_prompt,
            concurrency=concurrency,
            progress=settings.get("progress", True),
        )
        setups, notes = [without(fold, setup, train) for fold in folds], [method, _built(built)]
        if tune_calls:
            tuned = tune_apart(bench.examiner, plan, folds, setups, train, tune_calls)
            notes.append(f"Tuning saw none of the questions that it is tested on. {tuned.summary()}")
        elif kept.tunings():
            notes.append("These figures are untuned, but the bank keeps the tuning of an earlier run.")
        for name, spec in ({AFTER: "auto"} | {spec: spec for spec in more_arms}).items():
            try:
                arm = by_fold(spec, folds, setups)
            except InputError as error:  # A model that makes no mistakes leaves no lessons.
                bench.notes.append(f"{error} It was left out.")
            else:
                bench.run({name: arm})
        found = bench.figures(plan.title, plan.costs)
        return plan.finish(bench, replace(found, notes=[*notes, *found.notes])), place


def _bank_for(folder: Path, made_by: str, questions: Sequence[Question], *, fresh: bool) -> Path:
    """The newest bank that these models made from rows that are all still there, or else a new one."""
    rows = {digest(made_by, *astuple(question)) for question in questions}
    places = (folder / ("bank" if number == 1 else f"bank-{number}") for number in count(1))
    taken = list(takewhile(Path.exists, places))
    files = (place / _SOURCES for place in reversed(taken) if not fresh)
    fitting = (file.parent for file in files if file.exists() and set(file.read_text().split()) <= rows)
    place = next(fitting, folder / (f"bank-{len(taken) + 1}" if taken else "bank"))
    try:
        place.mkdir(parents=True, exist_ok=True)
        (place / _SOURCES).write_text("\n".join(sorted(rows)))
    except OSError as error:
        raise InputError(f"Cannot write to {place}: {error.strerror}.") from None
    return place


def _method(folds: Sequence[Sequence[Question]], train: Sequence[Question]) -> str:
    if len(folds) == 1:
        return f"The bank learns from {len(train):,} questions, and is tested on {len(folds[0])} others."
    return f"All {len(train)} questions are tested in {len(folds)} folds, each with the lessons of the other folds."


def _preview(rows: list[Row], method: str, answers: int, train: int, concurrency: int) -> Preview:
    """Each mistake takes two calls to write up. Prompts with lessons and critiques take longer than plain ones."""
    wrong = fmean(row["grade"] != "right" for row in rows)
    calls = answers - len(rows) + round(train * (1 + 2 * wrong))
    return Preview(
        rows, method, calls, 1.5 * calls * fmean(row["seconds"] for row in rows) / min(concurrency, len(rows))
    )


def _built(report: BuildReport) -> str:
    lost = report.answers - report.right - report.lessons
    told = f"Of {report.answers} answers in the build, {report.right} were right and {report.lessons} became lessons."
    if lost:
        told += f" The other {lost} were cut off, no attempt, ungradable, repeated, left without a critique or failed."
    return told + (f" The first failure: {report.errors[0]}" if report.errors else "")
