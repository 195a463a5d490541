"""The critic's review of the latest attempt."""

import re
from dataclasses import replace

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from critgraph.models.calls import Call, can_constrain
from critgraph.models.faults import describe
from critgraph.stages.evidence import own_attempts, settle
from critgraph.stages.pipeline import Pipeline
from critgraph.stages.prompting import Prompt, paragraphs, quote
from critgraph.stages.turn import Turn, Verdict
from critgraph.steps import Step

VOTES = 3
"""How many critiques `auto` may draw, of which a majority must agree before an attempt is rejected."""

_MARKER = "Overall judgment"
ASK_FOR_VERDICT = f'End with the line "{_MARKER}: Correct" or "{_MARKER}: Incorrect".'
_JUDGMENT = r"(?P<hedge>(?:not|partially|partly|mostly|almost)(?: \w+ly)? )?(?P<word>(?:in)?correct|wrong)\b"
_MARKED = re.compile(
    rf"(?:judge?ment|verdict)\W{{1,12}}(?:is\W{{1,6}})?(?:(?:the|this) \w+ is\W{{1,6}})?{_JUDGMENT}"
    r"(?P<echo>\W{0,6}(?:or|/|\|)\W{0,6}(?:overall judge?ment\W{1,6})?(?:in)?correct)?",
    re.IGNORECASE,
)
# "Correct" approves only where the statement ends there, unlike in "Correct answer is 18".
_FULL_STOP = re.compile(r"[^\w,;?\n]*(?:[.!\n<]|\Z|because\b)")
_ALONE = re.compile(rf"\W*{_JUDGMENT}[^\w?]*", re.IGNORECASE)


def _lay_out(
    instructions: str, rules: str, earlier: str, question: str, steps: str, answer: str, failure: str | None
) -> list[BaseMessage]:
    shown = (quote("rules", rules), earlier, quote("problem", question), steps, quote("solution", answer))
    hint = paragraphs("An automatic check rejected the solution. Find the cause.", quote("check", failure))
    return [HumanMessage(paragraphs(instructions, *shown, hint if failure else None, ASK_FOR_VERDICT))]


CRITIC = Prompt(
    "critic",
    "Review the solution to the problem below. Under Analysis, test its reasoning and its result. Under "
    "Improvement suggestions, say what must change, if anything. Be brief, and do not write a solution yourself.",
    _lay_out,
)


def read_verdict(text: str) -> Verdict:
    """The last verdict in a critique. An echo of both choices is none, and "partly correct" is incorrect."""
    marked = [found for found in _MARKED.finditer(text) if not found["echo"]]
    stated = marked[-1] if marked else _ALONE.fullmatch(text.strip().rpartition("\n")[2])
    if not stated:
        return "unreadable"
    approving, hedge = stated["word"].lower() == "correct", (stated["hedge"] or "").lower()
    if hedge.startswith("not") and not approving:
        return "unreadable"
    if hedge or not approving:
        return "incorrect"
    return "correct" if _FULL_STOP.match(stated.string, stated.end("word")) else "unreadable"


def critique(pipeline: Pipeline, turn: Turn) -> Step[None]:
    attempt = own_attempts(turn)[-1]
    twin = next((a for a in turn.attempts if a["answer"] == attempt["answer"] and a["critique"]), None)
    if twin:
        attempt["critique"], attempt["verdict"] = twin["critique"], twin["verdict"]
    else:
        fields = {
            "answer": attempt["answer"],
            "failure": attempt["failure"],
            "steps": turn.steps,
            **turn.context(pipeline),
        }
        call = Call("critic", pipeline.models["critic"], CRITIC.render(pipeline.prompts, **fields))
        voted = pipeline.method == "auto" and not attempt["failure"]
        review = vote(turn, call) if voted else _review(turn, call, ask_again=not attempt["failure"])
        attempt["critique"], attempt["verdict"] = yield from review
    settle(pipeline, turn)


def vote(turn: Turn, call: Call) -> Step[tuple[str | None, Verdict]]:
    """A critique and its verdict. One approval is enough, and a rejection takes a majority."""
    text, verdict = yield from _review(turn, call)
    return text, (yield from _majority(turn, call)) if verdict == "incorrect" else verdict


def _review(turn: Turn, call: Call, *, ask_again: bool = True) -> Step[tuple[str | None, Verdict]]:
    """One critique and its verdict. A forgotten verdict is asked for, where the server can enforce its form."""
    if not (reply := (yield from turn.consult(call))):
        return None, "unavailable"
    verdict = read_verdict(reply.text)
    if verdict == "unreadable" and ask_again:
        if reply.text and can_constrain(call.model):
            follow_up = [
                *call.messages,
                AIMessage(reply.text),
                HumanMessage(f"Now give only your verdict. {ASK_FOR_VERDICT}"),
            ]
            again = yield from turn.consult(
                replace(call, messages=follow_up, pattern=f"{_MARKER}: (Correct|Incorrect)")
            )
            verdict = read_verdict(again.text) if again else verdict
        if verdict == "unreadable":
            turn.warn(f"{describe('critic', call.model)} gave no verdict that could be read.")
    return reply.text or None, verdict


def _majority(turn: Turn, call: Call) -> Step[Verdict]:
    """Draw more critiques after a first "incorrect", until one side has a majority."""
    votes: list[Verdict] = ["incorrect"]
    for sample in range(1, VOTES):
        _, verdict = yield from _review(turn, replace(call, sample=sample))
        votes.append(verdict)
        if votes.count(verdict) > VOTES // 2:
            return verdict
    return "unreadable"
