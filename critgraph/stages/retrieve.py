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
        view.add(turn.question_place, _for_the_question(view, turn, vary=vary))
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


def rules_like(view: InView, found: Iterable[Lesson]) -> list[Lesson]:
    """The best rules among some lessons that were found. A rule is short, so more are shown than of examples."""
    return view.allowed(lesson for lesson in found if not lesson.shows_example)[: 2 * view.pipeline.k]


def search(view: InView, text: str, turn: Turn | None = None, without: Collection[str] = ()) -> list[Lesson]:
    """Enough of the lessons that bear on a text to choose from. With a turn, the text is its question."""
    k, scope = view.pipeline.k, view.pipeline.scope
    modes, earlier = (turn.modes, turn.earlier) if turn else ((), ())
    passed = [*without, *view.standing]
    return view.bank.search(text, k and max(2 * k, _SIFTED), scope, modes=modes, earlier=earlier, without=passed)


def _for_the_question(view: InView, turn: Turn, *, vary: bool) -> list[Lesson]:
    bank, pipeline = view.bank, view.pipeline
    tuning = None if "k" in pipeline.given else pipeline.tuning
    # These go last, and thereby open the prompt.
    pinned = bank.visible(tuning.pinned, pipeline.scope) if tuning and tuning.pinned else []
    alike = pipeline.method == "auto" and bank.has_examples(pipeline.scope)
    found = search(view, turn.question, turn, [item.id for item in pinned]) if alike or view.has_unseen_rules else []
    rules = rules_like(view, found)
    if pipeline.method != "auto":
        return rules + view.allowed(_covering_modes(bank, pipeline, turn))
    examples = view.allowed(lesson for lesson in found if lesson.shows_example)
    if tuning and tuning.showing.get("k") == 0:
        examples = [lesson for lesson in examples if not tuning.covers(lesson)]
    examples = varied(turn.question, examples, pipeline.k) if vary else examples[: pipeline.k]
    return rules + _rules_on_modes(view, turn.modes) + examples + view.allowed(pinned)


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
