"""Reading one attempt, checking it, and comparing it with the earlier ones."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from langgraph.errors import GraphBubbleUp, GraphInterrupt

from critgraph.errors import InputError
from critgraph.stages.pipeline import Check, Pipeline
from critgraph.stages.spending import OverBudget
from critgraph.stages.turn import Attempt, Turn
from critgraph.steps import Step, blocking
from critgraph.tasks import Task

T = TypeVar("T")


def examine(pipeline: Pipeline, turn: Turn, attempt: Attempt) -> Step[None]:
    """Fill in its value, check and agreement. A task that crashes, or a spent budget, leaves them open."""
    task = pipeline.task
    try:
        attempt["value"] = value = yield from _of_task(task.extract, attempt["answer"])
        twin = next((other for other in turn.attempts if other["answer"] == attempt["answer"] and other["check"]), None)
        if twin and not (turn.check_crashed or twin["truncated"]):
            attempt["check"], attempt["failure"] = twin["check"], twin["failure"]
        elif value is None and (task.decisive or not pipeline.check):
            attempt["failure"] = "The answer gives no final result."
        else:
            yield from turn.afford(_check(pipeline, turn, attempt), check=True)
        if value is not None and (others := [other["value"] for other in turn.attempts]):
            for index, same in enumerate((yield from turn.afford(_of_task(_compare, task, others, value), check=True))):
                if same is not None:
                    (attempt["agrees_with"] if same else attempt["differs_from"]).append(index)
    except (OverBudget, _TaskCrashed) as error:
        turn.warn(str(error))


class _TaskCrashed(Exception):
    """Unlike a user's check that raises, this says nothing about the answer: a sandbox may have failed."""


def _of_task(function: Callable[..., T], *args: object) -> Step[T]:
    try:
        return (yield from blocking(function, *args))
    except OverBudget:
        raise
    except Exception as error:
        raise _TaskCrashed(f"The task could not check an answer. {type(error).__name__}: {error}") from error


def _compare(task: Task, others: list[str | None], value: str) -> list[bool | None]:
    return [None if other is None else task.same(other, value) for other in others]


def _check(pipeline: Pipeline, turn: Turn, attempt: Attempt) -> Step[None]:
    """A user's check takes the place of the task's default one, but not of tests."""
    task, failure = pipeline.task, None
    if task.has_check and (task.decisive or not pipeline.check):
        failure = yield from _of_task(task.check, turn.question, attempt["answer"])
    if pipeline.check and not failure:
        failure = yield from _user_check(pipeline.check, turn, attempt["answer"])
    attempt["failure"] = failure
    if not failure and (pipeline.check or task.has_check):
        attempt["check"] = "passed"


def _user_check(check: Check, turn: Turn, answer: str) -> Step[str | None]:
    """Why the answer failed, or `None`. A check that crashes has passed nothing."""
    try:
        result: object = yield from blocking(check, turn.question, answer)
    except GraphInterrupt:
        raise InputError(
            "A check cannot interrupt: on resuming, its reply would be applied to a new draft. "
            "Ask for approval in a node or a hook that follows the answer."
        ) from None
    except (GraphBubbleUp, OverBudget):
        raise
    except Exception as error:
        turn.check_crashed = True
        turn.warn(failure := f"The check raised {type(error).__name__}: {error}")
        return failure
    if not (result is None or isinstance(result, bool | np.bool_ | str)):
        raise InputError(
            f"The check returned a {type(result).__name__}. "
            "It must return True or None to pass, and False or a message to fail."
        )
    if isinstance(result, str) and result.strip():
        return result
    return None if result is None or (result and not isinstance(result, str)) else "The answer failed its check."
