"""The graph: one wiring of the six nodes, of which each method uses a part."""

from itertools import pairwise
from typing import Annotated, Any, Unpack, get_args

from langchain_core.messages import AnyMessage
from langgraph.channels import EphemeralValue
from langgraph.graph import END, START, StateGraph
from langgraph.graph.message import add_messages
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer
from typing_extensions import TypedDict

from critgraph.bank import CritBank
from critgraph.models.assignment import Generator, Models, Stage
from critgraph.models.usage import Usage
from critgraph.nodes import Nodes
from critgraph.stages.gates import Move
from critgraph.stages.pipeline import Options
from critgraph.stages.turn import Attempt, Outcome


class Input(TypedDict, total=False):
    """A question, or a conversation that ends in one. `tests` are for the check of `Code`."""

    question: Annotated[str | None, EphemeralValue]
    tests: Annotated[Any, EphemeralValue]
    messages: Annotated[list[AnyMessage], add_messages]


class Result(TypedDict, total=False):
    """The answer, how far it can be trusted, and how it came about."""

    answer: str
    value: str | None
    outcome: Outcome
    modes: list[str]
    lessons: list[dict[str, Any]]
    attempts: list[Attempt]
    warnings: list[str]
    usage: Usage
    messages: Annotated[list[AnyMessage], add_messages]


class State(Result, total=False):
    question: Annotated[str | None, EphemeralValue]
    tests: Annotated[Any, EphemeralValue]
    places: dict[str, list[str]]
    visible_tests: Any
    budget_left: dict[str, float]
    models_down: list[str]
    refiner_failed: bool
    check_crashed: bool
    streamed_id: str | None
    agent_steps: list[list[str]]
    asked: str | None


def create_graph(
    models: Models | Generator,
    *,
    bank: CritBank | None = None,
    system_prompt: str | None = None,
    checkpointer: Checkpointer = None,
    context_schema: type[Any] | None = None,
    **options: Unpack[Options],
) -> CompiledStateGraph[State, Any, Input, Result]:
    """Compile the graph for a method.

    Args:
        models: A model per stage, or one model for all. The generator may be an agent or any runnable.
        bank: Where lessons come from. Without one, or with an empty one, the answer is a plain one.
        context_schema: The type of the runtime context, as for any `StateGraph`.
        **options: `task`, `method`, `rounds`, `check`, `scope` and the rest of `Options`.
    """
    nodes = Nodes(models, bank=bank, system_prompt=system_prompt, key=None, **options)
    pipeline = nodes.pipeline
    needed: dict[Stage, bool] = {"generator": True, "predictor": pipeline.predicts}
    needed["critic"] = needed["refiner"] = pipeline.method == "ctrl"
    for stage in filter(needed.get, needed):
        pipeline.models[stage]  # Raises now if no model plays it.
    wanted = {"trial": pipeline.tries, "predict_modes": pipeline.predicts, "retrieve": pipeline.retrieves}
    opening = ["prepare", *filter(wanted.get, wanted), "generate"]
    review = ["critique", "refine"] if pipeline.method in {"ctrl", "auto"} else []

    graph = StateGraph(State, context_schema, input_schema=Input, output_schema=Result)
    for name in (*opening, *review, "finish"):
        graph.add_node(name, getattr(nodes, name))
    for source, target in pairwise([START, *opening]):
        graph.add_edge(source, target)
    if review:
        graph.add_conditional_edges("generate", nodes.next_move, list(get_args(Move)))
        graph.add_conditional_edges("critique", nodes.next_move, ["refine", "finish"])
        graph.add_conditional_edges("refine", nodes.next_move, list(get_args(Move)))
    else:
        graph.add_edge("generate", "finish")
    return graph.add_edge("finish", END).compile(checkpointer=checkpointer, name="critgraph")
