"""Whether two models fail alike, judged by the lessons that their mistakes left in a bank."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from critgraph.bank import CritBank, Lesson
from critgraph.errors import InputError
from critgraph.evaluation.profiles import Likeness, measure_likeness, source_models
from critgraph.models.sizes import named_billions
from critgraph.validation import at_least, checked_scope, unknown


@dataclass(frozen=True)
class Comparisons:
    comparisons: list[Likeness]
    notes: list[str]


def compare_models(
    bank: CritBank,
    first: Sequence[str] = (),
    second: Sequence[str] = (),
    *,
    other_bank: CritBank | None = None,
    scope: str | None = None,
    top: int = 10,
    resamples: int = 1000,
) -> Comparisons:
    """Compare the source models that `first` names with those that `second` names, in `other_bank` if given.

    A name is a model's, or a part of several, which are then pooled. In one bank, `second` defaults to the
    rest, and with no names every pair is compared, and then the rest with the largest. Across two banks, a
    side without names is its whole bank.
    """
    at_least(1, top=top)
    at_least(100, resamples=resamples)
    ours = _lessons(bank, scope)
    notes: list[str] = []
    if other_bank is None or _place(other_bank) == _place(bank):
        other_bank, models = bank, source_models(ours)
        sides = [(_of(ours, a), _of(ours, b)) for a, b in _pairs(models, first, second, notes)]
        notes.append(
            "A mistake that two models made word for word is one lesson, credited to the first. That lowers "
            "the overlap of their questions. A bank for each model avoids it."
        )
        if unnamed := sum(lesson.source_model is None for lesson in ours):
            notes.append(f"Lessons left out for having no source model: {unnamed}.")
    else:
        theirs = _lessons(other_bank, scope)
        ours = _of(ours, _named(first, source_models(ours))) if first else ours
        theirs = _of(theirs, _named(second, source_models(theirs))) if second else theirs
        sides = [(ours, theirs)]
    notes.append(
        "Only banked mistakes count. The figures assume that both sides were asked the same questions, and "
        "labelled from one list of modes."
    )
    places = (bank.location, other_bank.location)
    return Comparisons([measure_likeness(places, a, b, top, resamples) for a, b in sides], notes)


def _place(bank: CritBank) -> object:
    return bank.folder or (bank.location, bank.uid)


def _lessons(bank: CritBank, scope: str | None) -> list[Lesson]:
    checked_scope(scope)
    if not (lessons := [lesson for lesson in bank.visible(scope=scope) if lesson.mistake]):
        whose = (
            f"that are shared or of the scope {scope!r}" if scope else "that are shared. Name a scope to see its own"
        )
        raise InputError(f"The bank at {bank.location} has no active lessons {whose}.")
    return lessons


def _of(lessons: Sequence[Lesson], models: Sequence[str]) -> list[Lesson]:
    return [lesson for lesson in lessons if lesson.source_model in models]


def _named(names: Sequence[str], models: Sequence[str]) -> list[str]:
    """A part must start a word, so that `7B` is not found in `1.7B`."""
    found: set[str] = set()
    for name in [names] if isinstance(names, str) else names:
        if not models:
            raise InputError(f"No lesson has a source model, so none is of {name!r}.")
        part = re.compile(rf"(?i)(?<![a-z\d])(?<!\d\.){re.escape(name)}")
        if not (matching := [name] if name in models else list(filter(part.search, models))) or not name:
            raise unknown("source model", name, models)
        found.update(matching)
    return [model for model in models if model in found]


def _pairs(
    models: list[str], first: Sequence[str], second: Sequence[str], notes: list[str]
) -> list[tuple[list[str], list[str]]]:
    if len(models) < 2:
        has = f"only {models[0]}" if models else "none"
        raise InputError(f"A comparison needs two source models, and this bank has {has}. Name another bank.")
    if first or second:
        a, b = _named(first, models), _named(second, models)
        a, b = a or [model for model in models if model not in b], b or [model for model in models if model not in a]
        if not (a and b):
            raise InputError(f"One side has every source model ({', '.join(models)}). Leave some for the other.")
        if both := [model for model in a if model in b]:
            raise InputError(f"{', '.join(both)} would be on both sides. Name the models more fully.")
        return [(a, b)]
    pairs = [([a], [b]) for a, b in combinations(models, 2)]
    if len(models) > 2:
        sizes = list(map(named_billions, models))
        if all(sizes) and sizes[-1] != sizes[-2]:
            pairs.append((models[:-1], models[-1:]))
        else:
            notes.append("The names do not tell which model is the largest. Name two sides to pool the rest.")
    return pairs
