"""How alike two sets of lessons are in their modes and their questions, with intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import jensenshannon
from scipy.stats import kendalltau, rankdata, spearmanr

from critgraph.bank import Lesson
from critgraph.models.sizes import named_billions

Counts = NDArray[np.float64]
_FEWEST_MODES, _FEWEST_QUESTIONS = 3, 10
_MOST_UNDEFINED = 0.05


@dataclass(frozen=True)
class Figure:
    """A value with its 95% interval. `reason` says why either is `None`."""

    value: float | None
    low: float | None = None
    high: float | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Side:
    """One model, or several pooled. `modes` has each mode's share of all the labels, commonest first."""

    bank: str
    models: list[str]
    lessons: int
    questions: int
    modes: dict[str, float]


@dataclass(frozen=True)
class Missed:
    """The questions on which both sides have a lesson, and their share of each side's questions."""

    shared: int
    of_first: float
    of_second: float
    jaccard: Figure


@dataclass(frozen=True)
class Likeness:
    """`top_by_chance` is the `top_overlap` of unrelated rankings. `jensen_shannon` is a distance, in base 2."""

    first: Side
    second: Side
    spearman: Figure
    kendall: Figure
    top: int
    top_overlap: Figure
    top_by_chance: float | None
    jensen_shannon: Figure
    missed: Missed


class _Undefined(Exception):
    """Why a figure has no value."""


def source_models(lessons: Sequence[Lesson]) -> list[str]:
    """Smallest first."""
    names = {lesson.source_model for lesson in lessons if lesson.source_model}
    return sorted(names, key=lambda name: (named_billions(name) or 0, name))


def measure_likeness(
    places: tuple[str, str], first: list[Lesson], second: list[Lesson], top: int, resamples: int
) -> Likeness:
    rows = {key: row for row, key in enumerate(sorted(set(map(_question, first + second))))}
    modes = sorted({mode for lesson in first + second for mode in lesson.modes})
    columns = {mode: column for column, mode in enumerate(modes)}
    labels, missed = np.zeros((2, len(rows), len(modes))), np.zeros((2, len(rows)), bool)
    for side, lessons in enumerate((first, second)):
        for lesson in lessons:
            row = rows[_question(lesson)]
            missed[side, row] = True
            labels[side, row, [columns[mode] for mode in lesson.modes]] += 1

    # Questions are drawn for both sides at once: the lessons on one question are not independent.
    rng, whole = np.random.default_rng(0), np.ones(len(rows))
    asked, both = missed.sum(axis=1).tolist(), missed.all(axis=0)
    profiles, jaccards = [], []
    for number in range(1 + resamples * (min(asked) >= _FEWEST_QUESTIONS)):
        weights = rng.multinomial(len(rows), whole / len(rows)) if number else whole
        counts = weights @ labels
        profiles.append(counts[:, counts.any(axis=0)])
        jaccards.append(float(weights @ both) / len(rows))

    def figure(measure: Callable[[Counts, Counts], float], least: float, most: float) -> Figure:
        values = []
        for number, profile in enumerate(profiles):
            try:
                if not profile.any(axis=1).all():
                    raise _Undefined("one side's lessons carry no modes")
                values.append(measure(*profile))
            except _Undefined as why:
                if not number:
                    return Figure(None, reason=str(why))
        return _with_interval(values, len(profiles) - 1, least, most)

    def describe(side: int, lessons: list[Lesson]) -> Side:
        counts = profiles[0][side]
        order = [column for column in np.argsort(-counts, kind="stable") if counts[column]]
        shares = {modes[column]: float(counts[column] / counts.sum()) for column in order}
        return Side(places[side], source_models(lessons), len(lessons), asked[side], shares)

    shared, overlap = int(both.sum()), figure(lambda a, b: _top_overlap(a, b, top), 0, top)
    return Likeness(
        first=describe(0, first),
        second=describe(1, second),
        spearman=figure(lambda a, b: float(spearmanr(*_rankable(a, b)).statistic), -1, 1),
        kendall=figure(lambda a, b: float(kendalltau(*_rankable(a, b), method="asymptotic").statistic), -1, 1),
        top=top,
        top_overlap=overlap,
        top_by_chance=None if overlap.value is None else top**2 / len(modes),
        jensen_shannon=figure(_jensen_shannon, 0, 1),
        missed=Missed(shared, shared / asked[0], shared / asked[1], _with_interval(jaccards, len(jaccards) - 1, 0, 1)),
    )


def _question(lesson: Lesson) -> tuple[str, ...]:
    return tuple(" ".join(text.split()) for text in (*(turn.content for turn in lesson.history), lesson.question or ""))


def _with_interval(values: list[float], resamples: int, least: float, most: float) -> Figure:
    """From the value, then those of the resamples that have one."""
    value, *others = values
    if not resamples:
        return Figure(value, reason=f"no interval: one side has fewer than {_FEWEST_QUESTIONS} questions")
    if len(others) < (1 - _MOST_UNDEFINED) * resamples:
        return Figure(value, reason=f"no interval: undefined in {resamples - len(others)} of {resamples} resamples")
    low, high = np.percentile(others, [2.5, 97.5]).tolist()
    # Noise makes two sides look less alike, and resampling adds more, so the percentiles alone lean that way.
    reach = max(value - low, high - value)
    return Figure(value, max(value - reach, float(least)), min(value + reach, float(most)))


def _rankable(a: Counts, b: Counts) -> tuple[Counts, Counts]:
    if len(a) < _FEWEST_MODES:
        raise _Undefined(f"there are fewer than {_FEWEST_MODES} modes to rank")
    if not (np.ptp(a) and np.ptp(b)):
        raise _Undefined("one side has every mode equally often")
    return a, b


def _top_overlap(a: Counts, b: Counts, top: int) -> float:
    """Modes that tie for the last places share them equally, so the overlap can be a fraction."""
    if (fewest := min(np.count_nonzero(a), np.count_nonzero(b))) < top:
        raise _Undefined(f"one side has only {fewest} of the {top} modes needed; ask for a smaller top")
    if len(a) == top:
        raise _Undefined(f"every mode is in the top {top}; ask for a smaller top")

    def places(counts: Counts) -> Counts:
        best, worst = rankdata(-counts, "min"), rankdata(-counts, "max")
        held: Counts = np.clip((top - best + 1) / (worst - best + 1), 0, 1)
        return held

    return float(np.minimum(places(a), places(b)).sum())


def _jensen_shannon(a: Counts, b: Counts) -> float:
    """Rounding can take the divergence of nearly equal shares below 0, where it has no root."""
    with np.errstate(invalid="ignore"):
        return float(np.nan_to_num(jensenshannon(a, b, base=2)))
