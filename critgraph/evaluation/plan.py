"""The questions and the settings of a run, checked before any call is paid for."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from critgraph.errors import InputError
from critgraph.evaluation.arms import Setup
from critgraph.evaluation.bench import Bench, Folder, open_bench
from critgraph.evaluation.costs import Costs, Tariff
from critgraph.evaluation.datasets import BENCHMARKS, Benchmark, named_by
from critgraph.evaluation.results import Evaluation
from critgraph.models.assignment import Model, Models
from critgraph.models.faults import model_name
from critgraph.questions import Question, Questions, read_questions, wording
from critgraph.stages.pipeline import Options
from critgraph.tasks import Task
from critgraph.tasks.grading import judge_of
from critgraph.validation import at_least, checked_scope, unknown


class Settings(Options, total=False):
    """What `evaluate` and `sweep` share. The `Options` go to every arm that is one of our methods.

    Attributes:
        data: A folder that holds the named benchmark, which is otherwise downloaded from its publisher.
        limit: Use only this many questions, from the start.
        out: The folder for the rows, the summary, the report and the cache. With none, nothing is kept.
        fresh: Forget the replies that earlier runs left there.
        costs: By a model's name: `input`, `cached` and `output` prices for a million tokens, or `billions`.
        concurrency: How many questions may be in flight. By default 32.
    """

    system_prompt: str | None
    data: Folder | None
    limit: int | None
    out: Folder | None
    fresh: bool
    costs: Costs | None
    concurrency: int
    progress: bool
    question_column: str | None
    answer_column: str | None
    solution_column: str | None


@dataclass(frozen=True)
class Plan:
    """`train` reads the benchmark's training split, if there is one."""

    title: str
    task: Task
    questions: Sequence[Question]
    train: Callable[[], Sequence[Question]] | None
    costs: Tariff
    settings: Settings
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, source: Questions, settings: Settings, *, training: bool = False) -> Self:
        """A named benchmark gives its test split, or with `training` the other."""
        for name in settings.keys() - Settings.__annotations__.keys():
            raise unknown("option", name, Settings.__annotations__)
        if settings.get("save_fixes"):
            raise InputError("An evaluation must not change the bank that it measures. Leave out save_fixes.")
        checked_scope(settings.get("scope"))
        limit, data, task = settings.get("limit"), settings.get("data"), settings.get("task")
        at_least(1, limit=1 if limit is None else limit, concurrency=settings.get("concurrency", 1))
        named = isinstance(source, str | os.PathLike) and os.fspath(source)
        benchmark = named_by(named) if named else None
        if named and not benchmark and not (Path(named).exists() or Path(named).suffix):
            raise unknown("file or benchmark", named, BENCHMARKS)
        if data is not None and not benchmark:
            raise InputError("data is the folder of a named benchmark. A file of your own needs none.")
        task = task or (benchmark.task() if benchmark else None)
        if not isinstance(task, Task):
            raise InputError(f"task must be a Task, such as Math(), not {task!r:.60}.")
        train = None
        if benchmark:
            if not isinstance(task, usual := type(benchmark.task())):
                raise InputError(f"{benchmark.name} brings its own task, {usual.__name__}. Leave out task.")
            folder = None if data is None else Path(data).expanduser()
            source = tested = benchmark.questions("test", folder)
            train = partial(_training_split, benchmark, folder, tested) if "train" in benchmark.splits else None
            if training:
                source = _training_split(benchmark, folder, tested)
        title = benchmark.name if benchmark else Path(named).name if named else "Your questions"
        rows, distinct = _read(source, task, settings, repeats=True), dict[tuple[str, str], Question]()
        for row in rows:
            distinct.setdefault((wording(row.question), row.expected), row)
        repeats = len(rows) - len(distinct)
        notes = [f"{repeats} rows repeat an earlier question and its answer, which counts once."] if repeats else []
        return cls(
            title, task, list(distinct.values())[:limit], train, Tariff.of(settings.get("costs")), settings, notes
        )

    def read(self, source: Questions) -> list[Question]:
        return _read(source, self.task, self.settings)

    def setup(self, models: Models | Model | None, **more: Any) -> Setup:
        options = {key: value for key, value in self.settings.items() if key in Options.__annotations__}
        models = models if isinstance(models, Models) else Models(models)
        judge_of(self.task, models)  # Raises now if no model can judge the answers.
        return Setup(models, self.task, system_prompt=self.settings.get("system_prompt"), options=options, **more)

    def without_overlap(self, setup: Setup, *, allowed: bool) -> Self:
        """Refuse test questions that the arms, once made, may be shown."""
        known = set(map(wording, setup.seen))
        if not (both := [item.question for item in self.questions if wording(item.question) in known]):
            return self
        found = f"{len(both)} of the {len(self.questions)} test questions are among the lessons or the examples"
        if not allowed:
            raise InputError(
                f"{found}, such as {both[0][:80]!r}. An arm could be shown their answers. "
                "Test on other questions, or pass allow_overlap=True (--allow-overlap)."
            )
        return replace(self, notes=[*self.notes, f"{found}, so some arms may have been shown the answer."])

    @contextmanager
    def bench(self, setup: Setup) -> Iterator[Bench]:
        given = self.settings
        with open_bench(
            setup,
            self.questions,
            given.get("out"),
            fresh=given.get("fresh", False),
            concurrency=given.get("concurrency", 32),
            progress=given.get("progress", True),
        ) as bench:
            bench.notes += self.notes
            if judge := judge_of(self.task, setup.models):
                bench.notes.append(
                    f"Unless an answer is the gold one, its grade is model-labelled by {model_name(judge)}."
                )
            yield bench

    def finish(self, bench: Bench, evaluation: Evaluation) -> Evaluation:
        return evaluation if self.settings.get("out") is None else bench.write(evaluation)


def _training_split(benchmark: Benchmark, folder: Path | None, tested: Sequence[Question]) -> list[Question]:
    """Less any question that its publisher has in both splits."""
    taken = {wording(item.question) for item in tested}
    return [item for item in benchmark.questions("train", folder) if wording(item.question) not in taken]


def _read(source: Questions, task: Task, settings: Settings, *, repeats: bool = False) -> list[Question]:
    return read_questions(
        source,
        task,
        question_column=settings.get("question_column"),
        answer_column=settings.get("answer_column"),
        solution_column=settings.get("solution_column"),
        repeats=repeats,
    )
