"""The critic as a reward model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Unpack

from langchain_core.messages import HumanMessage
from typing_extensions import TypedDict

from critgraph.errors import InputError, StageError
from critgraph.models.assignment import Model, Models
from critgraph.models.prompting import Replacement
from critgraph.models.usage import Usage, add_usage
from critgraph.stages.critique import critic_call, review
from critgraph.stages.pipeline import create_pipeline
from critgraph.stages.turn import Turn, Verdict
from critgraph.steps import Step, arun, run, together
from critgraph.validation import at_least, not_too_long, of_type, unknown


class Review(TypedDict):
    critique: str | None
    verdict: Verdict


@dataclass(frozen=True)
class Judgment:
    """What the critic made of each answer, in their order.

    Attributes:
        scores: The share of critiques that said "correct", or `None` if no verdict could be read.
        best: The index of the one answer with the highest score. `None` for a tie, a missing score or a lone answer.
    """

    scores: list[float | None]
    best: int | None
    reviews: list[list[Review]]
    warnings: list[str]
    usage: Usage


class Settings(TypedDict, total=False):
    """`votes` is the number of critiques of each answer, by default 5. The others are as for `create_graph`."""

    votes: int | None
    system_prompt: str | None
    prompts: Mapping[str, Replacement] | None


def judge(critic: Models | Model, question: str, *answers: str, **settings: Unpack[Settings]) -> Judgment:
    """Score one answer, or pick among several. Each is critiqued apart, so their order cannot matter."""
    return run(_judge(critic, question, answers, settings))


async def ajudge(critic: Models | Model, question: str, *answers: str, **settings: Unpack[Settings]) -> Judgment:
    """`judge` for async callers."""
    return await arun(_judge(critic, question, answers, settings))


def _judge(critic: Models | Model, question: str, answers: tuple[str, ...], settings: Settings) -> Step[Judgment]:
    for name in settings.keys() - Settings.__annotations__.keys():
        raise unknown("option", name, Settings.__annotations__)
    votes = 5 if (given := settings.get("votes")) is None else given
    at_least(1, votes=votes)
    for text in (question, *answers):
        of_type(str, "text", **{"The question and each answer": text})
    if not (answers and all(text.strip() for text in (question, *answers))):
        raise InputError("Give a question and at least one answer, none of them blank.")
    not_too_long(question=question)
    pipeline = create_pipeline(critic, None, settings.get("system_prompt"), prompts=settings.get("prompts"))
    turns = [[Turn([HumanMessage(question)]) for _ in range(votes)] for _ in answers]
    drawn = yield from together(
        review(turn, replace(critic_call(pipeline, turn, answer, sample=sample), optional=False))
        for answer, own in zip(answers, turns, strict=True)
        for sample, turn in enumerate(own)
    )
    reviews = [
        [Review(critique=text, verdict=verdict) for text, verdict in drawn[start : start + votes]]
        for start in range(0, len(drawn), votes)
    ]
    usage: Usage = {}
    for own, reviewed in zip(turns, reviews, strict=True):
        if all(item["verdict"] == "unavailable" for item in reviewed):
            raise StageError(own[0].warnings[0])
        for turn in own:
            add_usage(usage, turn.usage)
    scores = [_score([item["verdict"] for item in reviewed]) for reviewed in reviews]
    warnings = dict.fromkeys(warning for own in turns for turn in own for warning in turn.warnings)
    return Judgment(scores, _best(scores), reviews, list(warnings), usage)


def _score(verdicts: list[Verdict]) -> float | None:
    if not {"correct", "incorrect"}.intersection(verdicts):
        return None
    return verdicts.count("correct") / (len(verdicts) - verdicts.count("unavailable"))


def _best(scores: list[float | None]) -> int | None:
    known = [score for score in scores if score is not None]
    decided = len(known) == len(scores) > 1 and known.count(max(known)) == 1
    return known.index(max(known)) if decided else None
