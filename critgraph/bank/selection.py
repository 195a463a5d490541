"""Choosing which lessons to show."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

import numpy as np

from critgraph.bank.lesson import Lesson, plain
from critgraph.bank.store import Vector
from critgraph.rules.facts import content_words

MODE_BONUS = 0.1
"""What carrying every predicted mode is worth, in cosine similarity."""
_LATEST_TURNS = 6
_TWINS, _CROWDING = 3, 0.4
# A tool reports a state as a code such as LOST_IN_TRANSIT or DECLINED.
_STATUS = re.compile(r"\b[A-Z][A-Z_]{4,60}\b|(?<=: \")[a-z]{2,20}(?:_[a-z]{2,20}){1,5}(?=\")")


def cover_modes(groups: Mapping[frozenset[str], Sequence[str]], modes: Collection[str], k: int) -> list[str]:
    """CritICL's Algorithm 1, over lesson ids grouped by their modes. Ties go to the lower id.

    One pass in order of overlap takes each lesson that brings a new mode. The best of the
    rest fill any places left.
    """
    wanted = frozenset(modes)
    # Lessons past a group's first k can be taken by neither pass.
    overlaps = {id_: carried & wanted for carried, ids in groups.items() if carried & wanted for id_ in ids[:k]}
    ranked = sorted(overlaps, key=lambda id_: (-len(overlaps[id_]), id_))
    chosen: list[str] = []
    covered: set[str] = set()
    for id_ in ranked:
        if not overlaps[id_] <= covered:
            chosen.append(id_)
            covered |= overlaps[id_]
    return (chosen + [id_ for id_ in ranked if id_ not in chosen])[:k]


def most_alike(hits: Sequence[tuple[Lesson, float]], modes: Collection[str], k: int) -> list[Lesson]:
    """The best `k` by similarity, with a bonus for the modes. Each question gets a place before any gets two.

    A mistake is shown once, and so is a rule.
    """

    def rank(hit: tuple[Lesson, float]) -> tuple[float, str]:
        lesson, similarity = hit
        return -round(similarity + mode_bonus(lesson, modes), 4), lesson.id

    firsts: dict[str, Lesson] = {}
    repeats: dict[tuple[str, str | None], Lesson] = {}
    for lesson, _ in sorted(hits, key=rank):
        if not lesson.shows_example:
            firsts.setdefault(plain(lesson.rule or ""), lesson)
        elif firsts.setdefault(question := lesson.search_text(), lesson).mistake != lesson.mistake:
            repeats.setdefault((question, lesson.mistake), lesson)
    return [*firsts.values(), *repeats.values()][:k]


def in_force(lessons: Sequence[Lesson], earlier: Sequence[tuple[str, str]]) -> list[Lesson]:
    """The lessons, less each example that another corrects differently for the same question and outranks.

    A scope's own outranks a shared one, and then the newer the older. But one question has different answers after
    "I bought a laptop" and after "I bought a mattress", so first come those whose earlier turns are like `earlier`.
    """
    groups: dict[str, list[Lesson]] = {}
    for lesson in lessons:
        if lesson.shows_example and lesson.correction and not lesson.rule:
            groups.setdefault(plain(lesson.question or ""), []).append(lesson)
    outranked = set()
    for group in (group for group in groups.values() if len({lesson.correction for lesson in group}) > 1):
        said = _said(earlier)
        fits = {lesson.id: len(said & _said(lesson.earlier)) for lesson in group}
        # A lesson with no earlier turns holds in any setting.
        fitting = [item for item in group if not item.history or fits[item.id] == max(fits.values())]
        latest = {plain(item.search_text()): item for item in sorted(fitting, key=_authority)}
        for lesson in group:
            final = latest.get(plain(lesson.search_text()), lesson)
            superseded = lesson.correction != final.correction and _authority(lesson) < _authority(final)
            if superseded or lesson not in fitting:
                outranked.add(lesson.id)
    return [lesson for lesson in lessons if lesson.id not in outranked]


def _authority(lesson: Lesson) -> tuple[bool, datetime]:
    return lesson.scope is not None, lesson.created_at


def crowding(vectors: Mapping[str, Vector]) -> dict[str, float]:
    """A penalty for each lesson that has many near twins, so that one family of rules cannot take every place."""
    if len(vectors) <= _TWINS:
        return dict.fromkeys(vectors, 0.0)
    centres = np.array([keys.sum(axis=0) for keys in vectors.values()])
    centres /= np.linalg.norm(centres, axis=1, keepdims=True).clip(1e-9)
    to_twins = np.sort(centres @ centres.T, axis=1)[:, -_TWINS - 1 : -1].mean(axis=1)
    return dict(zip(vectors, (_CROWDING * to_twins).tolist(), strict=True))


def _said(turns: Sequence[tuple[str, str]]) -> set[str]:
    return {word for role, text in turns[-_LATEST_TURNS:] if role == "user" for word in content_words(text[-500:])}


def mode_bonus(lesson: Lesson, modes: Collection[str]) -> float:
    """`MODE_BONUS`, by the share of `modes` that the lesson carries."""
    return MODE_BONUS * len(set(lesson.modes) & set(modes)) / (len(modes) or 1)


def statuses(result: str) -> set[str]:
    """The status codes in a tool's result, in lower case and with spaces for underscores."""
    return {code.lower().replace("_", " ") for code in _STATUS.findall(result)}


def names_status(codes: Collection[str], *texts: str | None) -> bool:
    """Whether any of the texts has one of the `statuses`."""
    text = " ".join(filter(None, texts)).lower().replace("_", " ")
    return any(code in text for code in codes)


def shared_words(failure: str, lesson: Lesson) -> float:
    """The share of a failure's words that the lesson's mistake or rule has too."""
    said = f"{lesson.mistake or ''} {lesson.rule or ''}"
    words, known = (set(re.findall(r"[^\W\d_]+", text.casefold())) for text in (failure, said))
    return len(words & known) / (len(words) or 1)
