"""Deciding what follows an attempt or a critique."""

from typing import Literal

from critgraph.stages.evidence import disputed, own_attempts, revisable, unsure
from critgraph.stages.pipeline import Pipeline
from critgraph.stages.turn import Turn

Move = Literal["critique", "refine", "finish"]


def next_move(pipeline: Pipeline, turn: Turn) -> Move:
    """Spend a call only while the answer is in doubt."""
    attempts = own_attempts(turn)
    if pipeline.method not in {"ctrl", "auto"}:
        return "finish"
    draft, last = attempts[0], attempts[-1]
    if turn.refiner_failed or any(a["outcome"] in {"checked", "agreed", "approved"} for a in attempts):
        return "finish"
    can_revise = pipeline.may_revise and len(attempts) <= pipeline.rounds
    ctrl = pipeline.method == "ctrl"
    has_critic = ctrl or pipeline.models.critic is not None
    if last["check"] == "failed":
        # No verdict can save it, so a critique is worth a call only as advice for a revision.
        wants_critique = can_revise and revisable(pipeline, turn)
    else:
        # While the draft stands, one approval of a rival would not be enough to replace it.
        wants_critique = ctrl or last is draft or draft["outcome"] == "rejected"
    if has_critic and wants_critique and last["verdict"] is None:
        return "critique"
    in_doubt = last["verdict"] == "unreadable" if ctrl else disputed(turn) or unsure(pipeline, turn)
    return "refine" if can_revise and (last["outcome"] == "rejected" or in_doubt) else "finish"
