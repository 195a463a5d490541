"""Finding the lessons that a person should look at: those that conflict, repeat each other or look personal."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from critgraph.bank.lesson import Lesson
from critgraph.rules.conflicts import Verdict
from critgraph.rules.personal import personal_details

Kind = Literal["system_prompt", "contradicts", "may_contradict", "repeats", "personal"]


@dataclass(frozen=True)
class Finding:
    """One thing that `CritBank.check` found.

    Attributes:
        lessons: The ids of the lesson, or of the two lessons with the newer first.
        detail: The system prompt's sentence, or the details that look personal.
    """

    kind: Kind
    lessons: tuple[str, ...]
    detail: str = ""


def audit(
    lessons: Iterable[Lesson],
    related: Callable[[Lesson], Iterable[tuple[Lesson, Verdict]]],
    overruled: Callable[[Lesson], str | None],
) -> Iterator[Finding]:
    """The findings on some lessons. A pair is listed once, and a pending lesson is compared with the active ones."""
    pairs: set[frozenset[str]] = set()
    for lesson in sorted(lessons, key=lambda lesson: lesson.created_at, reverse=True):
        if sentence := overruled(lesson):
            yield Finding("system_prompt", (lesson.id,), sentence)
        for other, verdict in related(lesson):
            settled = other.id in lesson.replaces or lesson.id in other.replaces
            if verdict != "unrelated" and not settled and (pair := frozenset([lesson.id, other.id])) not in pairs:
                pairs.add(pair)
                newer, older = (lesson, other) if lesson.created_at >= other.created_at else (other, lesson)
                yield Finding(verdict, (newer.id, older.id))
        if details := _personal(lesson):
            yield Finding("personal", (lesson.id,), ", ".join(details))


def _personal(lesson: Lesson) -> list[str]:
    """What looks personal in the texts that a model may be shown."""
    texts = [lesson.rule]
    if lesson.shows_example:
        texts += [*(text for _, text in lesson.earlier), lesson.question, lesson.mistake]
        texts += [lesson.critique, lesson.correction]
    return list(dict.fromkeys(detail for text in texts if text for detail in personal_details(text)))
