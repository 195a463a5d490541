"""The small model's attempt: a preview of what may go wrong, and a witness for the draft."""

from critgraph.models.calls import Call, Reply
from critgraph.models.faults import identity
from critgraph.stages.answering import TRIAL, answer_prompt
from critgraph.stages.evidence import add_attempt
from critgraph.stages.pipeline import Pipeline
from critgraph.stages.retrieve import bank_profile
from critgraph.stages.turn import Turn
from critgraph.steps import Step


def trial(pipeline: Pipeline, turn: Turn) -> Step[None]:
    if pipeline.models.trial is None:
        return
    # For `dynamic` the trial only informs the prediction, and an empty bank leaves nothing to predict.
    if pipeline.method == "dynamic" and not (yield from bank_profile(pipeline, turn)):
        return
    if reply := (yield from try_question(pipeline, turn)):
        yield from add_attempt(pipeline, turn, "trial", reply)


def try_question(pipeline: Pipeline, turn: Turn) -> Step[Reply | None]:
    """The trial model's reply. It has no tools, so it can repeat no side effect."""
    prompt = answer_prompt(TRIAL, pipeline.prompts, pipeline.task, pipeline.system_prompt, turn.messages)
    model = pipeline.models["trial"]
    # A model that repeats itself is no witness. The refiner's samples have the lower numbers.
    sample = pipeline.rounds + 1 if identity(model) == identity(pipeline.models["generator"]) else 0
    return turn.consult(Call("trial", model, prompt, sample=sample))
