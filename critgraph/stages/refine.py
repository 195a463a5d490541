"""Another attempt: a revision where there is feedback to act on, and otherwise a fresh one."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from critgraph.models.calls import Call
from critgraph.models.prompting import Prompt, paragraphs, quote
from critgraph.stages.evidence import add_attempt, own_attempts, revisable
from critgraph.stages.generate import draft_prompt
from critgraph.stages.pipeline import Pipeline
from critgraph.stages.retrieve import with_other_lessons
from critgraph.stages.turn import Turn
from critgraph.steps import Step


def _lay_out(
    instructions: str, messages: Sequence[BaseMessage], answer: str, critique: str | None, failure: str | None
) -> list[BaseMessage]:
    feedback = paragraphs(quote("check", failure), quote("critique", critique), instructions)
    return [*messages, AIMessage(answer), HumanMessage(feedback)]


REFINER = Prompt(
    "refiner",
    "That is a review of your answer. Mend what it rightly faults and keep the rest. Write the whole answer "
    "again in the same format, without mentioning the review or your first try.",
    _lay_out,
)


def refine(pipeline: Pipeline, turn: Turn, make_call: Callable[..., Call] = Call) -> Step[None]:
    *before, last = own_attempts(turn)
    faulted = last["outcome"] == "rejected" or (pipeline.method == "ctrl" and last["critique"])
    revising = faulted and revisable(pipeline, turn)
    shown, sample = turn, 0 if revising else len(before) + 1
    if pipeline.method == "auto" and pipeline.retry == "retrieve" and not before:
        other = yield from with_other_lessons(pipeline, turn)
        if other.lessons and other.lessons != turn.lessons:
            shown, sample = other, 0  # With other lessons, even the likeliest answer is a new attempt.

    def call_with(shown: Turn) -> Call:
        prompt = draft_prompt(pipeline, shown)
        if revising:
            feedback = {"answer": last["answer"], "critique": last["critique"], "failure": last["failure"]}
            prompt = REFINER.render(pipeline.prompts, messages=prompt, **feedback)
        return make_call("refiner", pipeline.models["refiner"], prompt, sample=sample, scored=pipeline.scores)

    reply = yield from turn.consult(call := call_with(shown))
    if shown.lessons and turn.overflowed(call):
        reply = yield from turn.consult(call_with(shown := replace(turn, lessons=[])))
    if reply:
        yield from add_attempt(pipeline, turn, "refiner", reply, len(turn.attempts) - 1 if revising else None)
        turn.attempts[-1]["lessons"] = shown.lesson_ids
    else:
        turn.refiner_failed = True
