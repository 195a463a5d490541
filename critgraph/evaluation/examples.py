"""What the baselines and the ablations show before a question. Every draw is seeded."""

from collections.abc import Callable, Sequence
from random import Random

import numpy as np

from critgraph.bank import CritBank, Lesson
from critgraph.bank.selection import cover_modes
from critgraph.questions import Question
from critgraph.stages.mode_names import MOST_MODES

Picker = Callable[[str], Sequence[Lesson]]
"""From a question to what is shown with it, best first."""
Embed = Callable[[list[str]], list[list[float]]]


def solved(questions: Sequence[Question], reply_to: Callable[[Question], object]) -> list[Lesson]:
    """Labelled questions as lessons of which only the correction is to be shown."""
    replies = ((item, reply_to(item)) for item in questions)
    return [Lesson(question=item.question, correction=str(reply)) for item, reply in replies if reply]


def active(bank: CritBank, scope: str | None) -> list[Lesson]:
    """The lessons that a reader with this scope can be shown, in an order that a rebuild does not change."""
    return sorted(bank.visible(scope=scope), key=lambda lesson: lesson.id)


def fixed(pool: Sequence[Lesson], k: int) -> Picker:
    drawn = at_random(pool, k)("")
    return lambda question: drawn


def at_random(pool: Sequence[Lesson], k: int) -> Picker:
    return lambda question: Random(question.encode(errors="replace")).sample(pool, min(k, len(pool)))


def nearest(pool: Sequence[Lesson], k: int, embed: Embed) -> Picker:
    """By the cosine of the questions alone, as plain dense retrieval does."""
    vectors = np.asarray(embed([lesson.question or lesson.search_text() for lesson in pool]), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)

    def pick(question: str) -> list[Lesson]:
        return [pool[at] for at in np.argsort(-vectors @ embed([question])[0], kind="stable")[:k]]

    return pick


def shuffled(pool: Sequence[Lesson], k: int, profile: Sequence[str]) -> Picker:
    """CritICL-static's choice, after the lessons' modes have been dealt out anew."""
    groups: dict[frozenset[str], list[str]] = {}
    for lesson, other in zip(pool, Random(0).sample(pool, len(pool)), strict=True):
        groups.setdefault(frozenset(other.modes), []).append(lesson.id)
    by_id = {lesson.id: lesson for lesson in pool}
    drawn = [by_id[id_] for id_ in cover_modes(groups, profile[:MOST_MODES], k)]
    return lambda question: drawn
