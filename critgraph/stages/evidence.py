"""Weighing attempts: their checks, their agreement and their verdicts."""

from typing import get_args

from critgraph.errors import InputError
from critgraph.models.assignment import Stage
from critgraph.models.calls import Reply
from critgraph.models.faults import describe, identity
from critgraph.stages.checking import examine
from critgraph.stages.pipeline import Pipeline
from critgraph.stages.turn import Attempt, Outcome, Turn
from critgraph.steps import Step

_BEST_FIRST: tuple[Outcome, ...] = get_args(Outcome)


def add_attempt(pipeline: Pipeline, turn: Turn, stage: Stage, reply: Reply, revises: int | None = None) -> Step[None]:
    """Check a reply, compare it with the earlier attempts, and keep it."""
    attempt = Attempt(
        stage=stage,
        answer=reply.text,
        value=None,
        reasoning=reply.reasoning,
        truncated=reply.truncated,
        confidence=reply.confidence,
        lessons=[] if stage == "trial" else turn.lesson_ids,
        revises=revises,
        agrees_with=[],
        differs_from=[],
        check=None,
        failure=None,
        critique=None,
        verdict=None,
        outcome="unverified",
    )
    if reply.text.startswith("<lesson>") and turn.lessons and stage != "trial" and not reply.truncated:
        turn.warn(f"{describe(stage, pipeline.models[stage])} imitated its lessons instead of answering.")
        attempt["failure"] = "That is another note, not an answer. Reply to the request itself."
    else:
        if reply.defect:
            turn.warn(f"{describe(stage, pipeline.models[stage])} {reply.defect}")
        if reply.defect and not (reply.truncated and pipeline.task.whole(reply.text)):
            attempt["failure"] = "The answer was cut off before its end." if reply.truncated else "The answer is empty."
        else:
            yield from examine(pipeline, turn, attempt)
    if attempt["failure"]:
        attempt["check"] = "failed"
    turn.attempts.append(attempt)
    settle(pipeline, turn)


def settle(pipeline: Pipeline, turn: Turn) -> None:
    """Give each attempt the outcome that the evidence so far supports."""
    for index, attempt in enumerate(turn.attempts):
        if _refuted(attempt):
            attempt["outcome"] = "rejected"
        elif attempt["check"] == "passed" and pipeline.decisive:
            attempt["outcome"] = "checked"
        elif pipeline.method == "auto" and _witnessed(turn.attempts, index):
            attempt["outcome"] = "agreed"
        else:
            attempt["outcome"] = "approved" if attempt["verdict"] == "correct" else "unverified"


def own_attempts(turn: Turn) -> list[Attempt]:
    """The draft and what followed it."""
    if not (attempts := [attempt for attempt in turn.attempts if attempt["stage"] != "trial"]):
        raise InputError("There is no draft yet. Run generate before critique, refine, next_move and finish.")
    return attempts


def best(pipeline: Pipeline, turn: Turn) -> Attempt:
    """The attempt to return. The trial wins only as the sole decisive pass.

    A tie keeps the earlier one. Where confidence gates, it decides among one model's independent attempts.
    """
    attempts, models = own_attempts(turn), pipeline.models
    comparable = all(a["confidence"] is not None and a["revises"] is None for a in attempts)
    one_model = models.refiner is None or identity(models.refiner) == identity(models["generator"])
    by_confidence = pipeline.min_confidence and comparable and one_model
    trials = [a for a in turn.attempts if a["stage"] == "trial" and a["outcome"] == "checked"]
    return min(
        attempts + (trials if pipeline.may_revise and pipeline.method == "auto" else []),
        key=lambda a: (
            _BEST_FIRST.index(a["outcome"]),
            a["check"] == "failed",
            a["value"] is None,
            not a["answer"],
            -(a["confidence"] or 0) if by_confidence else 0,
        ),
    )


def disputed(turn: Turn) -> bool:
    """Whether two attempts that nothing has refuted give different answers."""
    return any(
        not _refuted(attempt) and not _refuted(turn.attempts[other])
        for attempt in turn.attempts
        for other in attempt["differs_from"]
    )


def unsure(pipeline: Pipeline, turn: Turn) -> bool:
    """Whether the draft wants a witness. With no confidence to go by, it does only if every draft does."""
    least, confidence = pipeline.min_confidence or 0, own_attempts(turn)[0]["confidence"]
    return least == 1 or (confidence is not None and confidence < least)


def revisable(pipeline: Pipeline, turn: Turn) -> bool:
    """Whether feedback on the latest attempt can be acted on. A refiner that gave an answer back would do so again."""
    if pipeline.method == "auto" and pipeline.retry != "revise":
        return False
    last = own_attempts(turn)[-1]
    stuck = any(
        attempt["revises"] is not None
        and _refuted(earlier)
        and (at in attempt["agrees_with"] or attempt["answer"] == earlier["answer"])
        for index, attempt in enumerate(turn.attempts)
        for at, earlier in enumerate(turn.attempts[:index])
        if earlier["stage"] != "trial"
    )
    repeated = any(attempt["answer"] == last["answer"] for attempt in own_attempts(turn)[:-1])
    return bool(last["answer"]) and not (stuck or repeated or (last["truncated"] and last["value"] is None))


def _refuted(attempt: Attempt) -> bool:
    return attempt["check"] == "failed" or attempt["verdict"] == "incorrect"


def _witnessed(attempts: list[Attempt], index: int) -> bool:
    """Whether an independent attempt agrees. A revision has seen what it revises, so those two are one voice."""

    def origin(at: int) -> int:
        revised = attempts[at]["revises"]
        return at if revised is None else origin(revised)

    return any(
        (other in attempts[index]["agrees_with"] or index in attempt["agrees_with"])
        and not _refuted(attempt)
        and origin(other) != origin(index)
        for other, attempt in enumerate(attempts)
    )
