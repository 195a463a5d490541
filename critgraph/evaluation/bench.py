"""Running arms on questions, and writing what came of it to a folder."""

import json
import os
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from critgraph.concurrency import each
from critgraph.errors import InputError, StageError
from critgraph.evaluation.answers import Arm
from critgraph.evaluation.arms import Setup
from critgraph.evaluation.cache import CallCache
from critgraph.evaluation.costs import Tariff
from critgraph.evaluation.grading import Examiner, Marked
from critgraph.evaluation.results import REPORT_FILE, ROWS_FILE, SUMMARY_FILE, BankFigures, Evaluation, Row
from critgraph.evaluation.tally import Tally
from critgraph.questions import Question

Folder = str | os.PathLike[str]
_UNFINISHED = "results.unfinished.jsonl"
_REUSED = (
    "Replies from an earlier run were reused, with the time that they took then. "
    "If a model or an agent has changed under its name, run again with fresh=True (--fresh)."
)
_TROUBLES = {
    "failed": "failed, and count as not right",
    "ungraded": "could not be graded, and count as not right",
    "degraded": "were answered although a call failed",
    "truncated": "were cut off at the output limit",
    "shortened": "had lessons or examples dropped to fit the context",
}


class Bench:
    """Arms run one after another, so that each has the servers to itself. The first is the baseline."""

    def __init__(
        self, examiner: Examiner, questions: Sequence[Question], folder: Path, concurrency: int, progress: bool
    ) -> None:
        self.tallies: dict[str, Tally] = {}
        self.examiner, self._questions, self._folder = examiner, questions, folder
        self._concurrency, self._progress = concurrency, progress
        self.notes: list[str] = []
        (folder / _UNFINISHED).write_text("")

    def run(self, arms: Mapping[str, Arm]) -> None:
        for name, arm in arms.items():
            tally = self.tallies[name] = Tally(name, len(self._questions), self.examiner.setup.task)
            baseline = next(iter(self.tallies.values()))
            with (self._folder / _UNFINISHED).open("a", encoding="utf-8") as file:
                for marked in self.marks(name, arm, self._questions):
                    tally.add(marked)
                    at = marked.row["number"] - 1
                    if tally.right[at] != baseline.right[at]:
                        marked.row["change"] = "fixed" if tally.right[at] else "broken"
                    print(json.dumps(marked.row), file=file, flush=True)

    def marks(self, name: str, arm: Arm, questions: Sequence[Question]) -> Iterator[Marked]:
        for _, marked, error in each(
            name,
            lambda numbered: self.examiner.examine(name, arm, *numbered),
            list(enumerate(questions, 1)),
            concurrency=self._concurrency,
            progress=self._progress,
            outage=is_outage,
            all_may_fail=len(self.tallies) > 1,
        ):
            if error and "marked" not in vars(error):
                raise error
            yield marked or vars(error)["marked"]

    def figures(self, title: str, costs: Tariff) -> Evaluation:
        tallies = list(self.tallies.values())
        used = {model for tally in tallies for model in tally.spending}
        tariff = costs.covering(used)
        arms = [tally.result(tallies[0], tariff) for tally in tallies]
        notes = [*self.notes, *self._troubles(), tariff.caveat(used)]
        if self.examiner.cache.reused:
            notes.append(_REUSED)
        bank = self._bank_figures(tariff)
        return Evaluation(title, len(self._questions), arms, tariff.unit, bank, notes=list(filter(None, notes)))

    def write(self, evaluation: Evaluation) -> Evaluation:
        """Replace the folder's earlier results."""
        from critgraph.evaluation.report import write_report

        evaluation = replace(evaluation, folder=self._folder)
        (self._folder / _UNFINISHED).replace(self._folder / ROWS_FILE)
        (self._folder / SUMMARY_FILE).write_text(json.dumps(evaluation.to_json(), indent=2), encoding="utf-8")
        write_report(evaluation, self._rows, self._folder / REPORT_FILE)
        self.examiner.cache.forget()
        return evaluation

    def _rows(self) -> Iterator[Row]:
        with (self._folder / ROWS_FILE).open(encoding="utf-8") as file:
            yield from map(json.loads, file)

    def _troubles(self) -> Iterator[str]:
        for kind, what in _TROUBLES.items():
            if counts := {name: tally.counts[kind] for name, tally in self.tallies.items() if tally.counts[kind]}:
                first = next(filter(None, (self.tallies[name].first_errors.get(kind) for name in counts)), None)
                listed = ", ".join(f"{count} in {name}" for name, count in counts.items())
                yield f"Some answers {what}: {listed}." + (f" The first: {first}" if first else "")

    def _bank_figures(self, tariff: Tariff) -> BankFigures | None:
        setup = self.examiner.setup
        if setup.bank is None:
            return None
        modes: dict[str, Counter[str]] = {}
        for lesson in setup.lessons:
            modes.setdefault(lesson.source_model or "unknown", Counter()).update(lesson.modes)
        spending, counted = setup.bank.spending(), {model: dict(count.most_common()) for model, count in modes.items()}
        return BankFigures(len(setup.lessons), counted, spending, tariff.cost(spending) if spending else None)


@contextmanager
def open_bench(
    setup: Setup, questions: Sequence[Question], out: Folder | None, *, fresh: bool, concurrency: int, progress: bool
) -> Iterator[Bench]:
    """With no folder, nothing outlasts the run."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()) if out is None else out).expanduser()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / "cache.lock", timeout=0))
        except Timeout:
            raise InputError(f"Another run is writing to {folder}. Wait for it, or choose another folder.") from None
        except OSError as error:
            raise InputError(f"Cannot write the results to {folder}: {error.strerror}.") from None
        cache, stopped = stack.enter_context(closing(CallCache(folder / "cache.sqlite"))), threading.Event()
        stack.callback(stopped.set)
        if fresh:
            cache.forget(lasting=True)
        yield Bench(Examiner(setup, cache, stopped), questions, folder, concurrency, progress)


def is_outage(error: StageError) -> bool:
    """A 500 may be one question's own fault, and such questions end together, after their retries."""
    return error.unreachable or error.status in {401, 403, 404}
