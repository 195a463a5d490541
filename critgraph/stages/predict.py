"""Predicting the modes in which an answer to this question may fail."""

from collections.abc import Mapping

from langchain_core.messages import BaseMessage, HumanMessage

from critgraph.bank import CritBank
from critgraph.models.calls import Call
from critgraph.models.faults import describe
from critgraph.models.prompting import Prompt, paragraphs, quote
from critgraph.stages import mode_names
from critgraph.stages.pipeline import Pipeline
from critgraph.stages.turn import Turn
from critgraph.steps import Step

_MOST_OFFERED = 50


def _lay_out(
    instructions: str, modes: Mapping[str, str], rules: str, earlier: str, question: str, attempt: str | None
) -> list[BaseMessage]:
    request = "Which modes are the likeliest on this question? Reply with one to five names from the list only."
    shown = (quote("rules", rules), earlier, quote("question", question), quote("attempt", attempt))
    return [HumanMessage(paragraphs(instructions, mode_names.listing(modes), *shown, request))]


PREDICTOR = Prompt(
    "predictor",
    "You foresee how an answer to a question may go wrong. If a small model's attempt is shown, let its slips "
    "guide you. Do not answer the question. These are the known modes of failure.",
    _lay_out,
)


def predict_modes(pipeline: Pipeline, turn: Turn) -> Step[None]:
    return predict_from(pipeline, turn, turn.attempts[0]["answer"] if turn.attempts else None)


def predict_from(pipeline: Pipeline, turn: Turn, attempt: str | None) -> Step[None]:
    def offered(bank: CritBank) -> dict[str, str]:
        names = list(bank.profile(pipeline.scope, source_models=pipeline.source_models))[:_MOST_OFFERED]
        own, default = bank.modes(pipeline.scope), pipeline.task.modes()
        # In the order of the alphabet, which new lessons do not change, so the server's cache stays warm.
        return {name: own.get(name) or default.get(name, "") for name in sorted(names)}

    if not (pipeline.may_predict and (modes := (yield from turn.read_bank(pipeline, offered)))):
        return
    prompt = PREDICTOR.render(pipeline.prompts, modes=modes, attempt=attempt, **turn.context(pipeline))
    call = Call("predictor", pipeline.models["predictor"], prompt, pattern=mode_names.pattern(modes))
    if reply := (yield from turn.consult(call)):
        turn.modes = mode_names.read_modes(reply.text, modes)
        if not turn.modes:
            turn.warn(f"{describe('predictor', call.model)} named none of the bank's modes.")
