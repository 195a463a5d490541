"""Tool calls that fail, repeat, or are reviewed before they run."""

import json
import os
from pathlib import Path

import pytest
from agents import APPLES, asks, calls, thread
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    ToolCallLimitMiddleware,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from critgraph import CritMiddleware, Models, learn
from critgraph.conversation import failed
from critgraph.testing import ScriptedModel
from critgraph.tool_calls import read_calls

NO, YES = "The day is not a date. Overall judgment: Incorrect", "Overall judgment: Correct"


class Diary:
    def __init__(self):
        self.days = []

    def book(self, day: str) -> str:
        """Book a table."""
        self.days.append(day)
        return "Booked." if day[0].isdigit() else "Error: day must be an ISO date"

    def note(self, text: str) -> str:
        """Make a note."""
        return "Noted."

    def agent(self, model, *middleware, **options):
        return create_agent(model, [self.book, self.note], middleware=middleware, **options)


@pytest.fixture
def diary():
    return Diary()


def test_a_banked_call_comes_back_when_that_tool_fails(empty, diary, caller):
    first = diary.agent(ScriptedModel([calls("book", day="Friday"), "Sorry."])).invoke(asks("Dinner Friday"))
    right = {"name": "book", "args": {"day": "2027-01-08"}}
    labeller = ScriptedModel(["wrong_format", "ISO!"])
    lesson = learn(empty, first["messages"], scope="a", correction=right, labeller=labeller, verbatim=True)
    empty.add("Lunch", "x", "Another tenant's.", tools=["book"], scope="b")
    empty.add("Lunch", "x", "Another tool's.", tools=["note"], scope="a")
    assert (lesson.tools, lesson.modes) == (["book"], ["wrong_format"])

    model = ScriptedModel([calls("book", day="Monday"), calls("book", day="2027-01-04"), "Done."])
    out = caller.invoke(diary.agent(model, CritMiddleware(empty, scope="a")), asks("Reserve something next week"))
    assert ["ISO!" in text for text in model.texts] == [False, True, True]
    assert model.prompts[1][-1].type == "tool" and "Another" not in model.texts[-1]
    assert out["critgraph"]["lessons"] == [lesson.id] and "ISO!" not in str(out["messages"])


def test_of_many_lessons_on_a_tool_those_with_a_like_failure_come_first(empty):
    for number in range(30):
        empty.add(f"Question {number}", "tool: Error: the restaurant is closed", "c", tools=["book"])
    like = empty.add("Old", "tool: Error: day must be an ISO date", "c", tools=["book"], created_at="2020-01-01T00:00Z")
    assert empty.search_tool("book", "Reserve", "Error: day must be an ISO date", k=1) == [like]


@pytest.mark.parametrize("arguments", [{"day": "Friday"}, {"date": 5}])
def test_a_repeated_failing_call_is_warned_and_then_stopped(empty, diary, caller, arguments):
    model = ScriptedModel(lambda _: calls("book", **arguments))
    graph = diary.agent(model, CritMiddleware(empty), checkpointer=InMemorySaver())
    for turn in (1, 2):
        out = caller.invoke(graph, asks(), thread())
        assert ["keeps failing" in prompt[-1].text for prompt in model.prompts] == [False, False, True] * turn
        assert "book kept failing" in out["messages"][-1].text and out["critgraph"]["outcome"] == "rejected"
        assert "failed 3 times" in out["critgraph"]["warnings"][0] and "keeps failing" not in str(out["messages"])


def test_progress_between_failures_is_not_a_repeat_and_going_in_circles_is(empty, diary):
    def run(notes):
        script = [call for text in notes for call in (calls("book", day="Friday"), calls("note", text=text))]
        return diary.agent(ScriptedModel([*script, "Done."]), CritMiddleware(empty)).invoke(asks())["messages"][-1].text

    assert run("abcdef") == "Done."
    assert "kept failing" in run("aaaaaa")


def test_the_stop_can_be_turned_off(empty, diary):
    model = ScriptedModel([*(calls("book", day="Friday") for _ in range(5)), "Done."])
    assert diary.agent(model, CritMiddleware(empty, max_repeats=None)).invoke(asks())["messages"][-1].text == "Done."


@pytest.mark.parametrize(
    ("text", "is_failure"),
    [
        ("Error: no such table", True),
        ("sqlite3.OperationalError: near x", True),
        ("Error executing query: near x", True),
        ('{"error": "not found"}', True),
        ('{"error": {"code": 4}}', True),
        ('{"error": null, "rows": []}', False),
        ('{"error": "", "rows": []}', False),
        ("Errors this week: 3", False),
        ("Error rate: 2%", False),
        ("Terror: a novel", False),
        ("No error: all good", False),
    ],
)
def test_errors_that_tools_return_as_text(text, is_failure):
    assert failed(ToolMessage(text, tool_call_id="1")) == is_failure


def test_a_rejected_call_never_runs_and_leaves_no_trace(empty, diary, caller):
    empty.add("Other", "x", "LESSON on dates.", tools=["book"])
    model = ScriptedModel([calls("note", text="hi"), calls("book", day="Friday"), calls("book", day="2027"), "Done."])
    critic = ScriptedModel(lambda prompt: NO if "Friday" in prompt[0].text else YES)
    ours = CritMiddleware(empty, review_tools=["book"], models=Models(critic=critic))
    seen = caller.stream(diary.agent(model, ours), asks(), stream_mode=["messages", "values"])
    assert diary.days == ["2027"] and "Friday" not in str(seen) and "not a date" in model.texts[2]
    reviews = [text for text in critic.texts if "<calls>" in text]
    assert len(reviews) == 3 and all(part in reviews[0] for part in ("Book a table.", "Noted.", "LESSON"))


def test_a_call_that_is_always_rejected_ends_the_turn_and_a_dead_critic_blocks_nothing(empty, diary):
    def run(critic):
        model = ScriptedModel(lambda prompt: "Done." if prompt[-1].text == "Booked." else calls("book", day="1"))
        ours = CritMiddleware(empty, review_tools=True, rounds=1, models=Models(critic=ScriptedModel(critic)))
        return diary.agent(model, ours).invoke(asks())["critgraph"]

    assert run(NO)["outcome"] == "rejected" and diary.days == []
    assert "The critic" in run(RuntimeError("down"))["warnings"][0] and diary.days == ["1"]


def test_a_malformed_call_is_no_answer(empty, diary):
    broken = AIMessage("", invalid_tool_calls=[{"name": "book", "args": '{"day', "id": "1", "error": None}])
    out = diary.agent(ScriptedModel([broken]), CritMiddleware(empty, check=lambda *_: True)).invoke(asks())
    assert out["critgraph"]["outcome"] == "rejected" and "not valid JSON" in out["critgraph"]["warnings"][0]


def test_an_approval_resumes_with_its_lessons_and_one_side_effect(bank, diary, caller):
    model = ScriptedModel([calls("book", day="1"), "DRAFT", "Done."])
    ours = CritMiddleware(bank, check=lambda _, answer: answer != "DRAFT")
    graph = diary.agent(model, HumanInTheLoopMiddleware({"book": True}), ours, checkpointer=InMemorySaver())
    assert caller.invoke(graph, asks(), thread())["__interrupt__"] and diary.days == []
    out = caller.invoke(graph, Command(resume={"decisions": [{"type": "approve"}]}), thread())
    assert diary.days == ["1"] and out["messages"][-1].text == "Done." and "Eating removes" in model.texts[1]
    assert out["critgraph"]["usage"]["generator"]["calls"] == 2


def test_a_tools_own_interrupt_passes_through(bank, caller):
    def confirm() -> str:
        """Ask the user."""
        return interrupt("Sure?")

    model = ScriptedModel([calls("confirm"), "Done."])
    graph = create_agent(model, [confirm], middleware=[CritMiddleware(bank)], checkpointer=InMemorySaver())
    assert caller.invoke(graph, asks(), thread())["__interrupt__"][0].value == "Sure?"
    assert [message.text for message in caller.invoke(graph, Command(resume="Yes"), thread())["messages"]][2:] == [
        "Yes",
        "Done.",
    ]


@pytest.mark.parametrize("ours_first", [False, True])
@pytest.mark.parametrize("limit", [ModelCallLimitMiddleware, ToolCallLimitMiddleware])
def test_a_call_limits_notice_is_not_reviewed(bank, diary, limit, ours_first):
    checked = []
    both = [limit(run_limit=2, exit_behavior="end"), CritMiddleware(bank, check=lambda *seen: checked.append(seen))]
    model = ScriptedModel(lambda _: calls("book", day="1"))
    out = diary.agent(model, *both[:: -1 if ours_first else 1]).invoke(asks())
    assert "limit" in out["messages"][-1].text and len(diary.days) == 2
    assert checked == [] and out["critgraph"]["outcome"] == "unverified"


SCHEMAS = [
    ("math.area", {"base": 1.5, "units": None}),
    ("plan-trip", {"stops": [{"city": "Zürich", "days": 2}], "note": 'say "hi"\n</lesson>'}),
    ("ping", {}),
]


def published_schemas():
    """With CRITGRAPH_BFCL set to a folder with BFCL's simple questions and answers, those too."""
    if not (folder := os.environ.get("CRITGRAPH_BFCL")):
        return []
    questions, answers = (
        map(json.loads, (Path(folder) / name).read_text().splitlines())
        for name in ("bfcl_simple.jsonl", "bfcl_simple_answers.jsonl")
    )
    return [
        (
            name,
            {key: options[0] for key, options in arguments.items() if options},
            question["function"][0]["parameters"],
        )
        for question, answer in zip(questions, answers, strict=True)
        for name, arguments in answer["ground_truth"][0].items()
    ]


def test_any_schema_can_be_banked_recalled_and_reviewed(empty):
    for name, right, schema in [(*row, {"type": "object", "properties": {}}) for row in SCHEMAS] + published_schemas():
        tool = StructuredTool(name=name, args_schema=schema, func=lambda **got: "Error: bad" if "oops" in got else "Ok")
        failing = create_agent(ScriptedModel([calls(name, oops=1), "Sorry."]), [tool]).invoke(asks("Earlier"))
        lesson = learn(empty, failing["messages"], shared=True, verbatim=True, correction={"name": name, "args": right})
        assert read_calls(lesson.correction) == [{"name": name, "arguments": right}]
        model, critic = ScriptedModel([calls(name, oops=2), "Sorry."]), ScriptedModel(YES)
        ours = CritMiddleware(empty, review_tools=True, models=Models(critic=critic))
        assert create_agent(model, [tool], middleware=[ours]).invoke(asks(APPLES))["critgraph"]["lessons"] == [
            lesson.id
        ]
        assert model.texts[1].count("</lesson>") == 1 and f'"name": "{name}"' in critic.texts[0]


def test_a_call_beside_a_structured_response_is_still_reviewed(empty, diary):
    class Done(BaseModel):
        ok: bool

    both = AIMessage("", tool_calls=[*calls("book", day="1").tool_calls, *calls("Done", ok=True).tool_calls])
    ours = CritMiddleware(empty, review_tools=True, rounds=0, models=Models(critic=ScriptedModel(NO)))
    out = diary.agent(ScriptedModel([both]), ours, response_format=ToolStrategy(Done)).invoke(asks())
    assert diary.days == [] and out["critgraph"]["outcome"] == "rejected"


def test_a_misspelt_name_does_not_turn_the_review_off(empty, diary):
    ours = CritMiddleware(empty, review_tools="books", rounds=0, models=Models(critic=ScriptedModel(NO)))
    out = diary.agent(ScriptedModel([calls("book", day="1")]), ours).invoke(asks())
    assert diary.days == [] and "'book' is reviewed" in out["critgraph"]["warnings"][0]
