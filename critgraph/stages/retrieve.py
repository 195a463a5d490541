"""Fetching the lessons for a question, within a token budget."""

from collections.abc import Iterable
from typing import Any

from critgraph.bank import CritBank, Lesson
from critgraph.bank.shapes import varied
from critgraph.models.prompting import estimate_tokens
from critgraph.stages.answering import Layout, note
from critgraph.stages.mode_names import MOST_MODES
from critgraph.stages.pipeline import Pipeline
from critgraph.stages.turn import Turn
from critgraph.steps import Step

_SIFTED = 16


def fit(lessons: Iterable[Lesson], tokens: int, layout: Layout) -> list[Lesson]:
    """The lessons, best first, less any that would overrun the budget. None is cut short."""
    kept = []
    for lesson in lessons:
        if (size := estimate_tokens(note(lesson, layout))) <= tokens:
            kept.append(lesson)
            tokens -= size
    return kept


def bank_profile(pipeline: Pipeline, turn: Turn) -> Step[dict[str, int] | None]:
    """How often each mode occurs among the lessons that this pipeline may use."""
    return turn.read_bank(pipeline, lambda bank: bank.profile(pipeline.scope, source_models=pipeline.source_models))


def _alike(bank: CritBank, pipeline: Pipeline, turn: Turn, *, vary: bool = False) -> list[Lesson]:
    """The lessons on like questions, then any that tuning pinned, which thereby open the prompt."""
    tuning = None if "k" in pipeline.given else pipeline.tuning
    pinned = bank.visible(tuning.pinned, pipeline.scope) if tuning and tuning.pinned else []
    found = bank.search(
        turn.question,
        pipeline.k and max(pipeline.k, _SIFTED),
        pipeline.scope,
        modes=turn.modes,
        earlier=turn.earlier,
        without=[lesson.id for lesson in pinned],
    )
    if tuning and tuning.showing.get("k") == 0:
        found = [lesson for lesson in found if not tuning.covers(lesson)]
    return (varied(turn.question, found, pipeline.k) if vary else found[: pipeline.k]) + pinned


def other_lessons(pipeline: Pipeline, turn: Turn) -> Step[list[dict[str, Any]]]:
    """Lessons for a second attempt: they differ more from each other than the draft's."""
    chosen = yield from turn.read_bank(pipeline, lambda bank: _alike(bank, pipeline, turn, vary=True))
    return [lesson.to_json() for lesson in fit(chosen or [], pipeline.lesson_tokens, pipeline.layout)]


def retrieve(pipeline: Pipeline, turn: Turn) -> Step[None]:
    def choose(bank: CritBank) -> list[Lesson]:
        if pipeline.method == "auto":
            return _alike(bank, pipeline, turn)
        if not turn.modes:
            # CritICL-static, which is also what `dynamic` falls back on without a prediction.
            turn.modes = list(bank.profile(pipeline.scope, source_models=pipeline.source_models))[:MOST_MODES]
            if not turn.modes and pipeline.source_models:
                turn.warn(f"No lesson with modes comes from {', '.join(pipeline.source_models)}.")
        return bank.select(turn.modes, pipeline.k, pipeline.scope, source_models=pipeline.source_models)

    chosen = (yield from turn.read_bank(pipeline, choose)) or []
    turn.lessons = [lesson.to_json() for lesson in fit(chosen, pipeline.lesson_tokens, pipeline.layout)]
    if chosen and not turn.lessons:
        turn.warn(f"No lesson found fits in lesson_tokens={pipeline.lesson_tokens}.")
