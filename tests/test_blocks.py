"""The graph and its stages as parts of other graphs, and swapping models for one call."""

from dataclasses import dataclass

import pytest
from agents import APPLES, asks, calls, thread
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from critgraph import CritMiddleware, Models, Nodes, NodeState, create_graph, create_tool, endpoint, load_config
from critgraph.errors import InputError, StageError
from critgraph.testing import ScriptedModel

LESSON = "Eating removes apples."


def three(question, answer):
    return answer == "Three."


def test_the_stages_are_nodes_that_keep_to_their_own_key(bank, caller):
    class State(NodeState):
        answer: int

    model = ScriptedModel(["Nine.", "Three.", "Three."])
    nodes, builder = Nodes(model, bank=bank, check=three), StateGraph(State)
    builder.add_sequence([nodes.prepare, nodes.trial, nodes.retrieve, nodes.generate]).add_edge(START, "prepare")
    builder.add_node(nodes.critique).add_node(nodes.refine).add_node(nodes.finish)
    for name in ("generate", "critique", "refine"):
        builder.add_conditional_edges(name, nodes.next_move)
    graph = builder.compile(checkpointer=InMemorySaver())
    out = caller.invoke(graph, asks() | {"answer": 42}, thread())
    assert (out["answer"], out["critgraph"]["outcome"], out["messages"][-1].text) == (42, "checked", "Three.")
    assert LESSON in model.texts[0] and len(caller.invoke(graph, asks(), thread())["critgraph"]["attempts"]) == 1


def test_your_own_model_node_can_use_the_lessons(bank):
    nodes, model = Nodes(bank=bank), ScriptedModel("Three.")
    own = ("answer", lambda state: {"messages": [model.invoke(nodes.messages(state))]})
    graph = (
        StateGraph(NodeState).add_sequence([nodes.prepare, nodes.retrieve, own]).add_edge(START, "prepare").compile()
    )
    assert [message.text for message in graph.invoke(asks())["messages"]] == [APPLES, "Three."]
    assert LESSON in model.texts[0]
    with pytest.raises(InputError, match="run prepare first"):
        nodes.retrieve.invoke(asks())


def test_the_graph_is_a_subgraph_that_sees_its_parents_context(empty, caller):
    empty.add(APPLES, "9", "For acme.", scope="acme")
    model = ScriptedModel(["Nine.", "Three."] * 2)
    inner = create_graph(model, bank=empty, check=three, scope=lambda context: context["tenant"])
    parent = StateGraph(MessagesState).add_node("solve", inner).add_edge(START, "solve").compile(InMemorySaver())
    for _ in range(2):
        seen = caller.stream(
            parent, asks(), thread(), context={"tenant": "acme"}, stream_mode="messages", subgraphs=True
        )
        assert [chunk.text for _, (chunk, _) in seen] == ["Three."]
    assert [message.text for message in parent.get_state(thread()).values["messages"]] == [APPLES, "Three."] * 2
    assert "For acme." in model.texts[0]


def test_the_graph_is_a_tool(empty, caller):
    lesson = empty.add(APPLES, "9", "For acme.", scope="acme")
    tool = create_tool(create_graph(ScriptedModel("Three."), bank=empty, scope=lambda context: context["tenant"]))
    agent = create_agent(ScriptedModel([calls(tool.name, question=APPLES), "Done."]), [tool])
    seen = [chunk for chunk, _ in caller.stream(agent, asks(), context={"tenant": "acme"}, stream_mode="messages")]
    [result] = [chunk for chunk in seen if "Three." in chunk.text]
    assert list(tool.args) == ["question"] and (result.type, result.artifact["lessons"]) == ("tool", [lesson.id])
    assert "may be wrong" in create_tool(create_graph(ScriptedModel("Nine."), check=three)).invoke(APPLES)


class Shop:
    def __init__(self):
        self.sold = 0

    def sell(self) -> str:
        """Sell an apple."""
        self.sold += 1
        return "three remain"

    def agent(self, *script, **options):
        self.model = ScriptedModel([calls("sell"), *script])
        return create_agent(self.model, [self.sell], system_prompt="Be brief.", **options)


def test_an_agent_as_the_generator_runs_once_and_its_results_reach_the_refiner(bank, caller):
    shop, refiner = Shop(), ScriptedModel(["Three."])
    graph = create_graph(Models(shop.agent("Nine."), refiner=refiner), bank=bank, check=three, system_prompt="Count.")
    seen = [part[1:] for part in caller.stream(graph, asks(), stream_mode=["messages", "values"], subgraphs=True)]
    out = seen[-1][1]
    assert [item[0].text for mode, item in seen if mode == "messages"] == ["Three."]
    assert (out["outcome"], shop.sold, out["usage"]["generator"]["calls"]) == ("checked", 1, 2)
    assert [message.type for message in shop.model.prompts[0]] == ["system", "human"] and LESSON in shop.model.texts[0]
    assert "three remain" in refiner.texts[0] and [message.text for message in out["messages"]] == [APPLES, "Three."]


def test_an_agent_stands_in_for_no_other_stage(bank, server):
    shop = Shop()
    out = create_graph(shop.agent("Nine."), check=three).invoke(asks())
    assert (out["outcome"], shop.sold) == ("rejected", 1) and "Set a refiner" in out["warnings"][0]
    for method in ("ctrl", "dynamic"):
        with pytest.raises(InputError, match="run its tools again"):
            create_graph(shop.agent(), bank=bank, method=method)
    with pytest.raises(InputError, match="trial must be a chat model"):
        Models(shop.model, trial=shop.agent())
    fake = server((400, "maximum context length is 9"))
    with pytest.raises(StageError):
        create_graph(create_agent(endpoint("m", fake.url)), bank=bank).invoke(asks())
    assert len(fake.bodies) == 1


def test_an_agents_interrupt_passes_through_the_graph(caller):
    shop = Shop()
    agent = shop.agent("Three.", middleware=[HumanInTheLoopMiddleware({"sell": True})])
    graph = create_graph(agent, checkpointer=InMemorySaver())
    assert caller.invoke(graph, asks(), thread())["__interrupt__"] and shop.sold == 0
    out = caller.invoke(graph, Command(resume={"decisions": [{"type": "approve"}]}), thread())
    assert (out["answer"], shop.sold) == ("Three.", 1)


@dataclass
class Context:
    critgraph_models: dict


def swappable(kind):
    large, small = ScriptedModel("Large.", model_name="org/large"), ScriptedModel("Small.")
    models = Models(large, choices={"small": small, "kind": ScriptedModel("Overall judgment: Correct")})
    return create_graph(models) if kind == "graph" else create_agent(large, middleware=[CritMiddleware(models=models)])


@pytest.mark.parametrize("kind", ["graph", "agent"])
def test_models_are_swapped_by_name_for_one_call(kind, caller):
    graph = swappable(kind)

    def said(**options):
        out = caller.invoke(graph, asks(), **options)
        return out["messages"][-1].text, out.get("critgraph", out)["outcome"]

    assert said(context={"critgraph_models": {"generator": "small"}}) == ("Small.", "unverified")
    assert said(context=Context({"critic": "kind", "generator": "org/large"})) == ("Large.", "approved")
    assert said(config={"configurable": {"critgraph_models": {"generator": "small"}}})[0] == "Small."
    assert said() == ("Large.", "unverified")


@pytest.mark.parametrize("kind", ["graph", "agent"])
@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"generator": "openai:gpt-4o"}, "name of a configured model: org/large, small, kind"),
        ({"generator": "http://127.0.0.1:9/v1"}, "name of a configured model"),
        ({"generator": {"model": "m", "api_key": "SECRET"}}, "name of a configured model"),
        ({"generater": "small"}, "Did you mean 'generator'"),
        ({"trial": "small"}, "none to swap"),
        ("small", "for each stage"),
    ],
)
def test_a_caller_can_give_only_a_configured_name(kind, asked, message):
    with pytest.raises(InputError, match=message) as raised:
        swappable(kind).invoke(asks(), context={"critgraph_models": asked})
    assert "SECRET" not in str(raised.value)


def test_a_config_file_has_choices_and_makes_middleware(tmp_path, server):
    from typer.testing import CliRunner

    from critgraph.cli import app

    file, table = tmp_path / "critgraph.toml", '[models.{}]\nmodel = "m"\nbase_url = "{}"\n'
    file.write_text(table.format("generator", server("Large.").url) + table.format("choices.fast", server("Fast.").url))
    assert CliRunner().invoke(app, ["ask", "Hi", "--model", "generator=fast", "--config", file]).stdout == "Fast.\n"
    agent = create_agent(ScriptedModel("Own."), middleware=[load_config(file).create_middleware()])
    assert agent.invoke(asks(), context=Context({"generator": "fast"}))["messages"][-1].text == "Fast."


def test_a_swap_reaches_neither_into_a_tool_nor_past_an_agent(caller):
    tool, swap = create_tool(create_graph(ScriptedModel("Inner."))), {"critgraph_models": {"generator": "small"}}
    small = ScriptedModel([calls(tool.name, question=" "), calls(tool.name, question=APPLES), "Done."])
    agent = create_agent(
        ScriptedModel([]), [tool], middleware=[CritMiddleware(models=Models(choices={"small": small}))]
    )
    seen = [
        chunk for _, (chunk, _) in caller.stream(agent, asks(), context=swap, stream_mode="messages", subgraphs=True)
    ]
    assert [chunk.text for chunk in seen if chunk.text] == ["Error: the question is blank.", "Inner.", "Done."]
    with pytest.raises(InputError, match="cannot be swapped"):
        create_graph(Models(agent, choices={"small": small})).invoke(asks(), context=swap)
