"""The settings that are worth trying, the default first, and how to say what one is."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from statistics import quantiles
from typing import Any

from critgraph.bank.tuning import Tuning
from critgraph.learning.tuning.trials import REVIEWING, SHOWING, Candidate
from critgraph.stages.pipeline import Pipeline

HELPERS = ("trial", "predictor", "critic")
# A confidence of 0 gates nothing. It has every call scored, so that all candidates share their drafts.
SCORED = {"min_confidence": 0.0}
DRAFT_ONLY = SCORED | {"rounds": 0}


def layouts(usual: Candidate, common: tuple[str, ...]) -> list[Candidate]:
    """How much of a lesson to show, and whether the commonest lessons do for every question."""
    fixed = usual.changed(showing={"layout": "corrections", "k": 0}, pinned=common)
    return [usual, usual.changed(showing={"layout": "corrections"}), *[fixed] * bool(common)]


def amounts(best: Candidate, common: tuple[str, ...]) -> list[Candidate]:
    """More and fewer lessons on like questions, with and without the commonest. If critiques paid, mistakes too."""
    mixes = [(1, common), (3, common)] if best.tuning.pinned else [(1, ()), (6, ()), (3, common)]
    others = [best.changed(showing=best.tuning.showing | {"k": k}, pinned=pinned) for k, pinned in mixes]
    return [best, *others, *[best.changed(showing={"layout": "full"})] * (not best.tuning.showing)]


def gates(best: Candidate, pipeline: Pipeline, decisive: bool, confidences: Sequence[float]) -> list[Candidate]:
    """Which stages to run, and when to make how many more attempts. Most of these share their calls."""
    fresh = ["resample", *["retrieve"] * (pipeline.retrieves and best.tuning.showing.get("k") != 0)]
    reviews: list[dict[str, object]] = [{}, {"rounds": 4}]
    reviews += [{"retry": retry, "rounds": rounds} for retry in fresh for rounds in ((2, 4, 8) if decisive else (2, 4))]
    if not decisive:
        # Asking a second opinion of every draft is tried by samples alone, whose prompt the server has cached.
        floors = [math.floor(floor * 1e4) / 1e4 for floor in (quantiles(confidences) if len(confidences) > 1 else [])]
        ways = [*product(fresh, floors[:2]), *product(["resample"], [*floors[2:], 1.0])]
        reviews += [
            {"retry": retry, "rounds": rounds, "min_confidence": min(1.0, max(0.0, floor))}
            for (retry, floor), rounds in product(ways, (1, 2, 4))
        ]
    models = pipeline.models
    present = {"trial": models.trial, "predictor": pipeline.predicts, "critic": models.critic}
    spared = [(), ("predictor",), ("trial", "predictor"), ("critic",), ("predictor", "critic")]
    staffed = [tuple(stage for stage in dropped if present[stage]) for dropped in spared]
    alone = tuple(stage for stage in HELPERS if present[stage])
    return [
        *(best.changed(reviewing=SCORED, dropped=dropped) for dropped in staffed),
        *(best.changed(reviewing=SCORED | review, dropped=alone) for review in reviews),
    ]


def as_stored(candidate: Candidate, options: Mapping[str, Any]) -> Tuning:
    """The settings that the candidate was measured with, which include those that the caller set."""
    tuning = candidate.tuning
    given = {} if candidate.plain else {name: value for name, value in options.items() if value is not None}
    showing = tuning.showing | {name: given[name] for name in SHOWING if name in given}
    reviewing = tuning.reviewing | {name: given[name] for name in REVIEWING if name in given}
    changes = {
        "showing": showing,
        "reviewing": dict(item for item in reviewing.items() if item not in SCORED.items()),
        "pinned": () if "k" in given else tuning.pinned,
        "measured": tuning.measured if showing.get("k") == 0 else "",
    }
    return tuning.model_copy(update=changes)


def described(tuning: Tuning) -> str:
    parts = [f"{name}={value}" for name, value in (tuning.showing | tuning.reviewing).items()]
    parts += [f"{len(tuning.pinned)} pinned lessons"] * bool(tuning.pinned)
    parts += [f"no {stage}" for stage in tuning.dropped if stage in tuning.evidence]
    return ", ".join(parts) or "the defaults"
