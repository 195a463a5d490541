"""Choosing the lessons for a question."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from critgraph.bank import CritBank, Lesson
from critgraph.bank.shapes import varied
from critgraph.stages.in_view import InView
from critgraph.stages.mode_names import MOST_MODES
from critgraph.stages.notes import Layout, size
from critgraph.stages.pipeline import Pipeline
from critgraph.stages.turn import Turn
from critgraph.steps import Step

_SIFTED = 16
_FEW_RULES = 12
"""Among more than this in a system message, a model needs a pointer to those that bear on the question."""


def fit(lessons: Iterable[Lesson], tokens: int, layout: Layout) -> list[Lesson]:
    """The lessons, best first, less any that would overrun the budget. None is cut short."""
    kept = []
    for lesson in lessons:
        if (needed := size(lesson, layout)) <= tokens:
            kept.append(lesson)
            tokens -= needed
    return kept


def bank_profile(pipeline: Pipeline, turn: Turn) -> Step[dict[str, int] | None]:
    """How often each mode occurs among the lessons that this pipeline may use."""
    return turn.read_bank(pipeline, lambda bank: bank.profile(pipeline.scope, source_models=pipeline.source_models))


def retrieve(pipeline: Pipeline, turn: Turn, tools: Collection[str] | None = None, *, vary: bool = False) -> Step[None]:
    """Add the question's lessons to those that its thread has. `tools` are the names of those that may be called."""

    def choose(bank: CritBank) -> InView:
        view = InView(bank, pipeline, turn)
        view.add_standing(turn.question_place, tools)
        _add_rules(view, turn)
        view.add(turn.question_place, _by_method(view, turn, vary=vary))
        return view

    if view := (yield from turn.read_bank(pipeline, choose)):
        view.update(turn)


def with_other_lessons(pipeline: Pipeline, turn: Turn) -> Step[Turn]:
    """A copy of the turn for a second attempt, with examples that differ more from each other than the draft's."""
    rules = {lesson["id"] for lesson in turn.lessons if not lesson["question"]}
    kept = [id_ for id_ in turn.places.get(turn.question_place, []) if id_ in rules]
    other = replace(turn, lessons=[], places=turn.places | {turn.question_place: kept})
    yield from retrieve(pipeline, other, vary=True)
    return other


def rules_on(view: InView, text: str, turn: Turn | None = None) -> list[Lesson]:
    """The rules that bear on a text, best first. With a turn, the text is its question."""
    modes, earlier = (turn.modes, turn.earlier) if turn else ((), ())
    k = max(2 * view.pipeline.k, _SIFTED)
    return view.allowed(view.bank.search_rules(text, k, view.pipeline.scope, modes=modes, earlier=earlier))


def _add_rules(view: InView, turn: Turn) -> None:
    """Add the rules that bear on the question, or point to them, and repeat the instructions that may outdate them."""
    searched = view.has_unseen_rules or len(view.standing) > _FEW_RULES
    if not (view.rules and (searched or view.system_prompt)):
        return
    k, place = view.pipeline.k, turn.question_place
    rules = rules_on(view, turn.question, turn)[: 2 * k if view.has_unseen_rules else k]
    view.add(place, rules if searched else [])
    view.repeat(place, view.bank.instructions_near(turn.question, rules, view.system_prompt))


def _by_method(view: InView, turn: Turn, *, vary: bool) -> list[Lesson]:
    if view.pipeline.method != "auto":
        return view.allowed(_covering_modes(view.bank, view.pipeline, turn))
    return _rules_on_modes(view, turn.modes) + _examples(view, turn, vary=vary)


def _examples(view: InView, turn: Turn, *, vary: bool) -> list[Lesson]:
    """The examples on like questions, then any that tuning pinned, which thereby open the prompt."""
    bank, pipeline = view.bank, view.pipeline
    if not bank.has_examples(pipeline.scope):
        return []
    tuning = None if "k" in pipeline.given else pipeline.tuning
    pinned = bank.visible(tuning.pinned, pipeline.scope) if tuning and tuning.pinned else []
    found = bank.search(
        turn.question,
        pipeline.k and max(pipeline.k, _SIFTED),
        pipeline.scope,
        modes=turn.modes,
        earlier=turn.earlier,
        without={*(lesson.id for lesson in pinned), *(card.id for card in view.rules if not card.example)},
    )
    found = view.allowed(lesson for lesson in found if lesson.shows_example)
    if tuning and tuning.showing.get("k") == 0:
        found = [lesson for lesson in found if not tuning.covers(lesson)]
    return (varied(turn.question, found, pipeline.k) if vary else found[: pipeline.k]) + view.allowed(pinned)


def _rules_on_modes(view: InView, modes: Collection[str]) -> list[Lesson]:
    """The rules that carry the most of the predicted modes, newest first."""
    if not (modes and view.has_unseen_rules):
        return []
    overlaps = {card.id: len(set(card.modes).intersection(modes)) for card in reversed(view.rules) if not card.example}
    ids = sorted(filter(overlaps.get, overlaps), key=lambda id_: -overlaps[id_])
    return view.allowed(view.bank.visible(ids[: view.pipeline.k], view.pipeline.scope))


def _covering_modes(bank: CritBank, pipeline: Pipeline, turn: Turn) -> list[Lesson]:
    if not turn.modes:
        # CritICL-static, which is also what `dynamic` falls back on without a prediction.
        turn.modes = list(bank.profile(pipeline.scope, source_models=pipeline.source_models))[:MOST_MODES]
        if not turn.modes and pipeline.source_models:
            turn.warn(f"No lesson with modes comes from {', '.join(pipeline.source_models)}.")
    return bank.select(turn.modes, pipeline.k, pipeline.scope, source_models=pipeline.source_models)
