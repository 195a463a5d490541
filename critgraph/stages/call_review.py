"""The critic's review of tool calls that have not run yet."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage, HumanMessage

from critgraph.bank import Lesson
from critgraph.models.calls import Call
from critgraph.models.prompting import Prompt, paragraphs, quote
from critgraph.stages.critique import vote
from critgraph.stages.notes import found_examples, found_rules, from_shown
from critgraph.stages.pipeline import Pipeline
from critgraph.stages.spending import OverBudget
from critgraph.stages.turn import Turn
from critgraph.stages.verdicts import ASK_FOR_VERDICT
from critgraph.steps import Step


def _lay_out(
    instructions: str, rules: str, tools: str, earlier: str, notes: str, question: str, steps: str, calls: str
) -> list[BaseMessage]:
    setting = (quote("rules", rules), quote("tools", tools), earlier, notes)
    shown = (quote("question", question), steps, quote("calls", calls))
    return [HumanMessage(paragraphs(instructions, *setting, *shown, ASK_FOR_VERDICT))]


CALL_CRITIC = Prompt(
    "call_critic",
    "An assistant is about to make the tool calls quoted last. Review them before they run. They are correct if "
    "they are a sound next step: the right tools, allowed by the rules, with arguments that fit the schema and "
    "follow from what was said or found. They need not finish the job. If they are not, say briefly what must change.",
    _lay_out,
)


def objection(pipeline: Pipeline, turn: Turn, calls: str, tools: str, lessons: Sequence[Lesson]) -> Step[str | None]:
    """Why a majority of critiques rejects the calls, or `None`. A critic that fails rejects nothing.

    `lessons` are those on the calls that the turn does not have in view.

    Raises `OverBudget` if they could not be reviewed for that reason: a long turn must not switch the review off.
    """
    examples = found_examples([*map(from_shown, turn.lessons), *lessons], pipeline.layout)
    notes = paragraphs(found_rules(lessons), examples)
    fields = {"tools": tools, "notes": notes, "steps": turn.steps, "calls": calls, **turn.context(pipeline)}
    call = Call("critic", pipeline.models["critic"], CALL_CRITIC.render(pipeline.prompts, **fields), optional=False)
    text, verdict = yield from vote(turn, call, pipeline.votes)
    if verdict not in {"correct", "incorrect"} and (spent := OverBudget.among(turn.warnings, "critic")):
        raise spent
    return text if verdict == "incorrect" else None
