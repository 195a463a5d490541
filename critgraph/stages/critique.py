"""The critic's review of the latest attempt."""

from dataclasses import replace

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from critgraph.models.calls import Call, can_constrain
from critgraph.models.faults import describe
from critgraph.models.prompting import Prompt, paragraphs, quote
from critgraph.stages.evidence import own_attempts, settle
from critgraph.stages.pipeline import Pipeline
from critgraph.stages.turn import Turn, Verdict
from critgraph.stages.verdicts import ASK_FOR_VERDICT, PATTERN, read_verdict, without_solution
from critgraph.steps import Step

_VOTES = 3
_REQUEST = (
    'Write three parts. Begin with "Analysis:" and briefly test the solution. Then write '
    f'"Improvement suggestions:" and say in words what must change, if anything. {ASK_FOR_VERDICT}'
)


def _lay_out(
    instructions: str, rules: str, earlier: str, question: str, steps: str, answer: str, failure: str | None
) -> list[BaseMessage]:
    shown = (quote("rules", rules), earlier, quote("problem", question), steps, quote("solution", answer))
    hint = paragraphs("An automatic check rejected the solution. Find the cause.", quote("check", failure))
    return [HumanMessage(paragraphs(instructions, *shown, hint if failure else None, _REQUEST))]


CRITIC = Prompt(
    "critic",
    "Review the reasoning and the result of the solution to the problem below. Do not write a solution yourself.",
    _lay_out,
)


def critique(pipeline: Pipeline, turn: Turn) -> Step[None]:
    attempt = own_attempts(turn)[-1]
    twin = next((a for a in turn.attempts if a["answer"] == attempt["answer"] and a["critique"]), None)
    if twin:
        attempt["critique"], attempt["verdict"] = twin["critique"], twin["verdict"]
    else:
        call = critic_call(pipeline, turn, attempt["answer"], attempt["failure"])
        # After a failed check, only the advice is of use.
        drawn = review(turn, call, ask_again=False) if attempt["failure"] else vote(turn, call, pipeline.votes)
        attempt["critique"], attempt["verdict"] = yield from drawn
    settle(pipeline, turn)


def critic_call(pipeline: Pipeline, turn: Turn, answer: str, failure: str | None = None, *, sample: int = 0) -> Call:
    prompt = CRITIC.render(pipeline.prompts, answer=answer, failure=failure, steps=turn.steps, **turn.context(pipeline))
    return Call("critic", pipeline.models["critic"], prompt, sample=sample)


def vote(turn: Turn, call: Call, votes: int | None) -> Step[tuple[str | None, Verdict]]:
    """Draw critiques until a verdict has a strict majority, and give one from its side.

    With no number of votes, only a first "incorrect" needs one.
    """
    total, verdicts = votes or _VOTES, []
    first: dict[Verdict, str | None] = {}
    for sample in range(total):
        text, verdict = yield from review(turn, replace(call, sample=sample))
        first.setdefault(verdict, text)
        verdicts.append(verdict)
        if verdicts.count(verdict) > total // 2 or (votes is None and not sample and verdict != "incorrect"):
            return first[verdict], verdict
    return first.get("incorrect") or first.get("unreadable"), "unreadable"


def review(turn: Turn, call: Call, *, ask_again: bool = True) -> Step[tuple[str | None, Verdict]]:
    """One critique and its verdict. A forgotten verdict is asked for, where the server can enforce its form."""
    if not (reply := (yield from turn.consult(call))):
        return None, "unavailable"
    verdict = read_verdict(reply.text, cut_off=reply.truncated)
    if verdict == "unreadable" and ask_again:
        if reply.text and can_constrain(call.model):
            follow_up = [
                *call.messages,
                AIMessage(reply.text),
                HumanMessage(f"Now give only your verdict. {ASK_FOR_VERDICT}"),
            ]
            again = yield from turn.consult(replace(call, messages=follow_up, pattern=PATTERN))
            verdict = read_verdict(again.text) if again else verdict
        if verdict == "unreadable":
            turn.warn(f"{describe('critic', call.model)} gave no verdict that could be read.")
    return without_solution(reply.text) or None, verdict
