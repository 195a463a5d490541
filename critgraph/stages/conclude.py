"""The end of a turn: the attempt to return, and the lesson in it if a check saw a mistake fixed."""

from collections.abc import Callable

from langchain_core.messages import AIMessage

from critgraph.context import report, setting
from critgraph.conversation import Conversation
from critgraph.errors import CritGraphError
from critgraph.models.faults import model_name
from critgraph.redaction import may_be_shown
from critgraph.stages.evidence import best, own_attempts
from critgraph.stages.label import Labeller
from critgraph.stages.pipeline import Pipeline
from critgraph.stages.remember import Incident, Recorder
from critgraph.stages.turn import Attempt, Turn
from critgraph.steps import Step, blocking

Node = Callable[[Pipeline, Turn], Step[None]]


def perform(node: Node, pipeline: Pipeline, turn: Turn) -> Step[None]:
    """Run a node, and tell the custom stream."""
    yield from node(pipeline, turn)
    progress(node.__name__, turn)


def progress(stage: str, turn: Turn) -> None:
    """No event holds the text of a lesson, a draft or a critique."""
    report(stage, modes=list(turn.modes), lessons=turn.lesson_ids)


def conclude(pipeline: Pipeline, turn: Turn) -> Step[Attempt]:
    chosen, draft = best(pipeline, turn), own_attempts(turn)[0]
    if chosen["outcome"] == "rejected" and pipeline.models.get("refiner") is None:
        turn.warn("The answer was not revised, because an agent is never run twice. Set a refiner.")
    mistaken = draft["check"] == "failed" and draft["answer"] and not (draft["truncated"] or turn.check_crashed)
    if pipeline.save_fixes and mistaken and chosen["outcome"] == "checked" and chosen["answer"] != draft["answer"]:
        yield from _save_fix(pipeline, turn, draft, chosen)
    report("finish", outcome=chosen["outcome"])
    return chosen


def _save_fix(pipeline: Pipeline, turn: Turn, draft: Attempt, fixed: Attempt) -> Step[None]:
    assert pipeline.bank is not None
    model = pipeline.models.labeller
    labeller = Labeller(model, pipeline.prompts, turn.usage) if model else None
    origin = {
        "scope": None if pipeline.save_fixes == "shared" else pipeline.scope,
        "source_model": model_name(pipeline.models["generator"]),
        "verbatim": may_be_shown(pipeline.verbatim, pipeline.redact),
        "confirmed_by": "check",
        "thread": setting("thread_id") and str(setting("thread_id")),
    }
    try:
        talk = Conversation.of([*turn.conversation.messages, AIMessage(draft["answer"])])
        incident = Incident.of(
            talk,
            pipeline.redact,
            question=turn.question,
            feedback=draft["failure"],
            correction=fixed["answer"],
            system_prompt=pipeline.system_prompt,
        )
        lesson = incident.lesson(**origin)
        known = yield from turn.afford(blocking(pipeline.bank.find, lesson.id))
        if known and known.status == "retired":  # Only a person brings back what was taken out of use.
            return
        recorder = Recorder(pipeline.bank, labeller, pipeline.task.modes(), turn.warn, "save_fix")
        lesson = yield from turn.afford(recorder.remember(incident, lesson))
    except Exception as error:  # Nor may a redaction that raises cost the answer.
        turn.warn(f"The fix was not saved: {error if isinstance(error, CritGraphError) else type(error).__name__}")
    else:
        report("save_fix", lesson=lesson.id)
