"""An agent as the one that makes a build's mistakes."""

import json

import httpx2
import pytest
from agents import calls
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver

from critgraph import build_bank
from critgraph.errors import InputError, StageError
from critgraph.tasks import Text, ToolUse
from critgraph.testing import ScriptedModel

ROWS = [("Stock of pears?", "pear"), ("Stock of figs?", "fig")]
EXACT = Text(lambda text, expected: text == expected)


def labeller():
    return ScriptedModel(lambda prompt: "wrong_fruit" if len(prompt) == 1 else "Name the fruit asked for.")


def always_pears(prompt):
    return "Four." if prompt[-1].type == "tool" else calls("stock", fruit="pear")


def build(bank, weak, rows=ROWS, **options):
    defaults = {"task": ToolUse("stock", "fruit"), "run_tools": True, "modes": ["wrong_fruit"], "models": labeller()}
    return build_bank(bank, rows, weak=weak, progress=False, **(defaults | options))


@pytest.fixture
def stock():
    def stock(fruit: str, runtime: ToolRuntime) -> str:
        """Count a fruit."""
        stock.runs.append(runtime.context)
        return "4"

    stock.runs = []
    return stock


def test_wrong_calls_become_lessons_and_a_second_build_runs_no_tool(empty, stock):
    model = ScriptedModel(always_pears)
    agent = create_agent(model, [stock], system_prompt="Be brief.", name="grocer", checkpointer=InMemorySaver())
    with pytest.raises(InputError, match="run_tools=True"):
        build(empty, agent, run_tools=False)
    assert not model.prompts
    report = build(empty, agent, context={"shop": 1})
    assert (report.right, report.wrong, report.usage["trial"]["calls"]) == (1, 1, 4)
    [lesson] = empty
    assert lesson.mistake == '[{"name": "stock", "arguments": {"fruit": "pear"}}]\ntool: 4'
    assert json.loads(lesson.correction) == [{"name": "stock", "arguments": {"fruit": "fig"}}]
    assert (lesson.tools, lesson.modes, lesson.source_model) == (["stock"], ["wrong_fruit"], "grocer")
    assert build(empty, agent).wrong == 1 and stock.runs == [{"shop": 1}] * 2


def test_a_build_that_the_labeller_interrupted_does_not_run_the_tools_again(empty, stock):
    agent = create_agent(ScriptedModel(always_pears), [stock])
    with pytest.raises(StageError):
        build(empty, agent, ROWS[1:], models=ScriptedModel(RuntimeError("down")))
    assert build(empty, agent, ROWS[1:]).lessons == 1 and len(stock.runs) == 1
    assert next(iter(empty)).mistake.endswith("tool: 4")


def test_other_tasks_grade_the_last_words(empty, stock):
    report = build(
        empty, create_agent(ScriptedModel(always_pears), [stock]), [("a", "Four."), ("b", "Two.")], task=EXACT
    )
    assert (report.right, report.wrong) == (1, 1) and next(iter(empty)).mistake.endswith("tool: 4\nFour.")


@pytest.mark.parametrize("task", [EXACT, ToolUse("stock", "fruit")])
@pytest.mark.parametrize(
    ("error", "counts"),
    [(ValueError("no such fruit"), (1, 0)), (ConnectionError(), (0, 1)), (httpx2.ConnectError("down"), (0, 1))],
)
def test_a_tool_that_raises_shows_a_mistake_unless_its_service_is_down(empty, task, error, counts):
    def stock(fruit: str) -> str:
        """Count a fruit."""
        raise error

    model = ScriptedModel(lambda prompt: calls("stock", fruit="pear") if "figs" in prompt[0].text else "")
    report = build(empty, create_agent(model, [stock]), task=task)
    assert (report.wrong, report.failed, report.non_attempts) == (*counts, 1)
    assert all("Error: no such fruit" in lesson.mistake for lesson in empty)


def test_an_endless_loop_is_cut_short(empty, stock):
    agent = create_agent(ScriptedModel(lambda _: calls("stock", fruit="pear")), [stock])
    assert build(empty, agent, ROWS[1:], task=EXACT).wrong == 1 and len(stock.runs) <= 50


def test_calls_that_wait_for_approval_or_are_only_proposed_are_graded_without_running(empty, stock):
    model = ScriptedModel(always_pears)
    careful = create_agent(model, [stock], middleware=[HumanInTheLoopMiddleware({"stock": True})])
    for report in (build(empty, careful), build(empty, model.bind_tools([stock]), run_tools=False)):
        assert (report.right, report.wrong) == (1, 1)
    assert stock.runs == []


def test_a_call_written_as_text_was_never_made(empty, stock):
    agent = create_agent(ScriptedModel('[{"name": "stock", "arguments": {"fruit": "pear"}}]'), [stock])
    assert build(empty, agent).wrong == 2


def typed(question: str) -> str:
    return question.upper()


def keyed(state):
    return {"answer": state["question"].upper()}


@pytest.mark.parametrize(
    "runnable",
    [
        RunnableLambda(typed),
        RunnableLambda(lambda messages: messages[-1].text.upper()),
        RunnableLambda(keyed),
        RunnableLambda(lambda question: question.upper()),
        RunnableLambda(lambda state: {"messages": [*state["messages"], ("ai", state["messages"][0].text.upper())]}),
        ChatPromptTemplate([("user", "{topic}")]) | ScriptedModel(lambda prompt: prompt[0].text.upper()),
    ],
)
def test_any_runnable_is_given_the_input_that_it_asks_for(empty, runnable):
    report = build(empty, runnable, [("yes", "YES"), ("no", "Never")], task=EXACT)
    assert report.right == 1 and [lesson.mistake for lesson in empty] == ["NO"]


A, B = {"name": "f", "arguments": {"x": 1, "y": "a"}}, {"name": "g", "arguments": {}}


@pytest.mark.parametrize(
    ("task", "made", "expected", "right"),
    [
        (ToolUse(), [A, B], json.dumps([B, A], indent=2), True),
        (ToolUse(), [A, B], json.dumps(A), False),
        (ToolUse("f"), [A, B], '{"y": "a", "x": 1}', True),
        (ToolUse("f"), [A, A | {"arguments": {"x": 2}}], '{"y": "a", "x": 1}', False),
        (ToolUse("f", "x"), [A], "1", True),
        (ToolUse("f", "z"), [A], "1", False),
        (ToolUse("f", "y", grader=lambda given, wanted: given == wanted.lower()), [A], "A", True),
        (ToolUse("f", "y", grader=lambda *_: None), [A], "A", None),
        (ToolUse("f", "y", grader=lambda *_: True), [B], "A", False),
    ],
)
def test_tool_use_grades(task, made, expected, right):
    assert task.grade(json.dumps(made), expected) is right


def test_bad_set_ups_are_refused_before_any_tool_runs(empty, stock):
    agent = create_agent(ScriptedModel(always_pears), [stock])
    with pytest.raises(InputError, match="must be the arguments, as JSON"):
        build(empty, agent, [("a", {"fruit": "fig"}), ("b", "fig")], task=ToolUse("stock"))
    with pytest.raises(InputError, match="has no tools"):
        build(empty, ScriptedModel("a"))
    assert stock.runs == []


def test_each_model_with_tools_bound_is_its_own_learner(empty, stock):
    for name, fruit in [("first", "pear"), ("second", "plum")]:
        build(empty, ScriptedModel(calls("stock", fruit=fruit), model_name=name).bind_tools([stock]), ROWS[1:])
    assert {lesson.source_model for lesson in empty} == {"first", "second"}
