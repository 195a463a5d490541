"""A question or a lesson that is too large is refused before any work, and a long history is not."""

import io
import sys

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.graph import START, StateGraph

from critgraph import CritMiddleware, Lesson, Models, Nodes, NodeState, build_bank, create_graph, learn
from critgraph.errors import InputError
from critgraph.questions import Question
from critgraph.tasks import Text
from critgraph.testing import ScriptedModel

FULL = "word " * 40_000
OVER = FULL + "!"
REFUSAL = "The question has 200,001 characters, over the limit of 200,000"


def own_graph(model):
    nodes = Nodes(model)
    steps = [nodes.prepare, nodes.generate, nodes.finish]
    return StateGraph(NodeState).add_sequence(steps).add_edge(START, "prepare").compile()


def call(number=1, **arguments):
    return AIMessage("", tool_calls=[{"name": "read", "args": arguments, "id": str(number)}])


def read() -> str:
    """Read the file."""
    return OVER


@pytest.mark.parametrize(
    "make", [create_graph, own_graph, lambda model: create_agent(model, middleware=[CritMiddleware()])]
)
def test_only_the_question_is_limited(make, caller):
    model = ScriptedModel("Done.")
    answering = make(model)
    for content in (OVER, [{"type": "text", "text": FULL}, {"type": "text", "text": "!"}]):
        with pytest.raises(InputError, match=REFUSAL):
            caller.invoke(answering, {"messages": [HumanMessage(content)]})
    assert model.prompts == []
    history = [HumanMessage(OVER), call(), ToolMessage(OVER, tool_call_id="1"), AIMessage(OVER)]
    picture = {"type": "image", "base64": "A" * 300_000, "mime_type": "image/png"}
    asked = HumanMessage([{"type": "text", "text": FULL}, picture])
    assert caller.invoke(answering, {"messages": [*history, asked]})["messages"][-1].text == "Done."


def test_a_question_as_text_and_a_long_tool_result():
    with pytest.raises(InputError, match=REFUSAL):
        create_graph(ScriptedModel([])).invoke({"question": OVER})
    agent = create_agent(ScriptedModel([call(), "Done."]), [read], middleware=[CritMiddleware()])
    assert [turn.text for turn in agent.invoke({"messages": "Read it."})["messages"][2:]] == [OVER, "Done."]


def test_a_summary_is_not_a_question():
    summarising = SummarizationMiddleware(ScriptedModel(OVER), trigger=("messages", 3), keep=("messages", 2))
    model = ScriptedModel("Done.")
    agent = create_agent(model, [read], middleware=[summarising, CritMiddleware()])
    agent.invoke({"messages": [HumanMessage("Read it."), call(), ToolMessage("Text.", tool_call_id="1")]})
    assert OVER in model.texts[0] and "Read it." not in model.texts[0]


def test_a_build_refuses_before_any_call(empty):
    model = ScriptedModel([])
    for rows, modes, message in [
        ([("q", "a"), (OVER, "a")], None, f"Question 2: {REFUSAL}"),
        ([("q", OVER)], None, "Question 1: The answer has 200,001"),
        ([("q", "a")], ["m" * 101], "modes: name: .* at most 100"),
    ]:
        with pytest.raises(InputError, match=message):
            build_bank(empty, rows, models=Models(model, trial=model), task=Text(), modes=modes)
    with pytest.raises(InputError, match=REFUSAL):
        Question(OVER, "a")
    assert model.prompts == []


def test_learn_refuses_a_long_question_and_shortens_a_long_run(empty):
    with pytest.raises(InputError, match=REFUSAL):
        learn(empty, [("user", OVER), ("assistant", "No.")], shared=True, redact=lambda text: 1 / 0)
    steps = [turn for at in range(500) for turn in (call(at), ToolMessage("row " * 500, tool_call_id=str(at)))]
    lesson = learn(
        empty, [("user", OVER), ("assistant", OVER), ("user", "Sum it."), *steps, ("assistant", "7")], shared=True
    )
    assert list(empty) == [lesson] and "[…]" in lesson.mistake and lesson.mistake.endswith("\n7")


def test_a_lesson_is_limited_in_all_but_a_stored_one_is_read_whole(empty):
    history = [{"role": "user", "content": FULL}] * 5
    with pytest.raises(InputError, match=r"The lesson has 1,000,0\d\d characters in all, over the limit of 1,000,000"):
        empty.add("q", "m", "c", history=history)
    assert len(empty) == 0 and empty.add(FULL, FULL, FULL, correction=FULL).question == FULL
    stored = Lesson(question="q", mistake="m", critique="c", history=history)
    assert Lesson.model_validate_json(stored.model_dump_json()) == stored


def test_commands_refuse_before_they_make_anything(cli, tmp_path, monkeypatch):
    for data, message in {OVER.encode(): REFUSAL, "Café?".encode("cp1252"): "text in UTF-8"}.items():
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        assert message in cli("ask", "-")[2]
    assert "at most 200000" in cli("bank", "add", "--bank", "b", "--question=q", "--mistake", OVER, "--critique=c")[2]
    assert list(tmp_path.iterdir()) == []
