"""Holding a step to what is left of a budget."""

import time
from dataclasses import replace
from typing import Any, TypeVar

from critgraph.errors import PromptTooLongError, StageError
from critgraph.models.calls import Call, Reply, output_limit
from critgraph.models.prompting import estimate_tokens
from critgraph.models.usage import Usage, add_usage
from critgraph.steps import Deadline, Effect, Overdue, Step

T = TypeVar("T")
_FEWEST_TOKENS = 16
# For what a chat template adds to each message, and for its default system message.
_PER_MESSAGE, _PER_PROMPT = 6, 24


class OverBudget(StageError):
    """Something was left out, or cut short."""

    def __init__(self, what: str, cap: str) -> None:
        super().__init__(f"The budget's {cap} did not suffice for the {what}.")

    @classmethod
    def among(cls, warnings: list[str], what: str) -> "OverBudget | None":
        """The error that left one of these warnings, if any did."""
        return next((error for cap in ("seconds", "tokens") if str(error := cls(what, cap)) in warnings), None)


def within_budget(step: Step[T], left: dict[str, float], usage: Usage, *, check: bool = False) -> Step[T]:
    """Charge a step's model calls to `left`, or with `check` all that it does. `OverBudget` is thrown into it."""
    try:
        effect = next(step)
        while True:
            try:
                charged = left and (check or isinstance(effect, Call))
                result = (yield from _charged(effect, left, usage)) if charged else (yield effect)
            except Exception as error:
                effect = step.throw(error)
            else:
                effect = step.send(result)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]


def charge(left: dict[str, float], reply: Reply, estimate: int = 0, *, seconds: bool = False) -> None:
    """Take off a reply's tokens, as the server counts them or else as estimated, and on request its seconds."""
    if seconds and "seconds" in left:
        left["seconds"] -= sum(used["seconds"] for used in reply.usage.values())
    if "tokens" in left:
        counted = sum(used["input_tokens"] + used["output_tokens"] for used in reply.usage.values())
        left["tokens"] -= counted or estimate + estimate_tokens(reply.reasoning + reply.text)


def _charged(effect: Effect, left: dict[str, float], usage: Usage) -> Step[Any]:
    if not isinstance(effect, Call):
        return (yield from _timed(effect, left, "check"))
    call, prompt = effect, 0
    if "tokens" in left:
        prompt = _PER_PROMPT + sum(_PER_MESSAGE + estimate_tokens(message.text) for message in call.messages)
        room = int(left["tokens"]) - prompt
        if room < min(_FEWEST_TOKENS, output_limit(call)):
            raise OverBudget(call.stage, "tokens")
        call = replace(call, max_tokens=min(room, output_limit(call)))
    try:
        reply: Reply = yield from _timed(call, left, call.stage)
    except PromptTooLongError as error:
        error.output_limit = output_limit(call)
        raise
    charge(left, reply, prompt)
    if reply.truncated and output_limit(call) < output_limit(effect):
        add_usage(usage, reply.usage)
        raise OverBudget(call.stage, "tokens")
    return reply


def _timed(effect: Effect, left: dict[str, float], what: str) -> Step[Any]:
    if "seconds" not in left:
        return (yield effect)
    if left["seconds"] <= 0:
        raise OverBudget(what, "seconds")
    start = time.perf_counter()
    try:
        # What precedes the draft leaves time for its check, which is the best evidence.
        return (yield Deadline(effect, left["seconds"] / (2 if what in {"trial", "predictor"} else 1)))
    except Overdue:
        raise OverBudget(what, "seconds") from None
    finally:
        left["seconds"] -= time.perf_counter() - start
