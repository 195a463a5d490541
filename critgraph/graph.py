"""The graph: one wiring of the six nodes, of which each method uses a part."""

from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from dataclasses import fields
from inspect import signature
from itertools import pairwise
from typing import Annotated, Any, TypedDict, get_args

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage
from langchain_core.runnables import RunnableLambda
from langgraph.channels import EphemeralValue
from langgraph.graph import END, START, StateGraph
from langgraph.graph.message import add_messages
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer

from critgraph.bank import CritBank
from critgraph.bank.lesson import checked_scope
from critgraph.errors import InputError
from critgraph.models.assignment import Model, Models
from critgraph.models.usage import Usage
from critgraph.stages.answering import Layout
from critgraph.stages.critique import critique
from critgraph.stages.evidence import best
from critgraph.stages.gates import Move, next_move
from critgraph.stages.generate import generate
from critgraph.stages.predict import predict_modes
from critgraph.stages.prompting import Replacement, checked_prompts
from critgraph.stages.refine import refine
from critgraph.stages.retrieve import retrieve
from critgraph.stages.trial import trial
from critgraph.stages.turn import Attempt, Check, Method, Outcome, Pipeline, Turn
from critgraph.steps import Step, arun, run
from critgraph.tasks import Task, Text
from critgraph.validation import at_least, of_type, unknown

Node = Callable[[Pipeline, Turn], Step[None]]
_TURN_KEYS = [field.name for field in fields(Turn) if field.name != "messages"]


class Input(TypedDict, total=False):
    """A question, or a conversation that ends in one."""

    question: Annotated[str | None, EphemeralValue]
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
    models_down: list[str]
    refiner_failed: bool
    streamed_id: str | None


def create_graph(
    models: Models | Model,
    *,
    bank: CritBank | None = None,
    task: Task | None = None,
    method: Method = "auto",
    rounds: int = 2,
    check: Check | None = None,
    scope: str | None = None,
    system_prompt: str | None = None,
    prompts: Mapping[str, Replacement] | None = None,
    k: int | None = None,
    lesson_tokens: int = 4000,
    layout: Layout | None = None,
    source_models: Collection[str] | None = None,
    checkpointer: Checkpointer = None,
) -> CompiledStateGraph[State, None, Input, Result]:
    """Compile the graph for a method.

    Args:
        models: A model per stage, or one model for all.
        bank: Where lessons come from. Without one, or with an empty one, the answer is a plain one.
        task: The domain. By default `Text()`.
        method: `auto`, `static`, `dynamic` or `ctrl`.
        rounds: The most attempts after the draft.
        check: `check(question, answer)`, sync or async, in place of the task's. True or None is a
            decisive pass. False or a message is a failure.
        scope: Whose lessons to use beside the shared ones.
        prompts: Replacements by name: new instructions, or a function that builds the messages.
        k: The most lessons to show: by default 3 for `auto`, and the paper's 5 otherwise.
        lesson_tokens: The most tokens, by estimate, that lessons may take up.
        layout: What is shown of a lesson: by default `critiques` for `auto`, and `paper` otherwise.
        source_models: For `static` and `dynamic`, use only these models' mistakes.
    """
    if method not in get_args(Method):
        raise unknown("method", method, get_args(Method))
    if layout not in (None, *get_args(Layout)):
        raise unknown("layout", layout, get_args(Layout))
    if source_models is not None and method not in {"static", "dynamic"}:
        raise InputError(f"source_models applies to the methods static and dynamic, not to {method}.")
    of_type(Task | None, "a Task, such as Math()", task=task)
    of_type(CritBank | None, "a CritBank, such as CritBank(folder)", bank=bank)
    of_type(str | None, "text", system_prompt=system_prompt)
    if check is not None:
        _require_two_arguments(check)
    pipeline = Pipeline(
        models=models if isinstance(models, Models) else Models(models),
        bank=bank,
        task=task or Text(),
        method=method,
        rounds=rounds,
        check=check,
        scope=checked_scope(scope),
        system_prompt=system_prompt,
        prompts=checked_prompts(prompts),
        k=k if k is not None else 3 if method == "auto" else 5,
        lesson_tokens=lesson_tokens,
        layout=layout or ("critiques" if method == "auto" else "paper"),
        source_models=[source_models] if isinstance(source_models, str) else source_models,
    )
    at_least(0, rounds=rounds, k=pipeline.k, lesson_tokens=lesson_tokens)
    return _wire(pipeline).compile(checkpointer=checkpointer, name="critgraph")


def _require_two_arguments(check: Check) -> None:
    try:
        signature(check).bind("question", "answer")
    except (TypeError, ValueError):
        raise InputError("check must be a function of two arguments: the question and the answer.") from None


def _opening(pipeline: Pipeline) -> list[Node]:
    """The nodes up to the draft."""
    models, method = pipeline.models, pipeline.method
    retrieves = method != "ctrl" and pipeline.bank is not None
    predicts = retrieves and (method == "dynamic" or (method == "auto" and bool(models.trial or models.predictor)))
    tries = models.trial is not None and (method == "auto" or predicts)
    wanted = {trial: tries, predict_modes: predicts, retrieve: retrieves, generate: True}
    return [node for node in wanted if wanted[node]]


def _wire(pipeline: Pipeline) -> StateGraph[State, None, Input, Result]:
    opening = _opening(pipeline)
    review: list[Node] = [critique, refine] if pipeline.method in {"ctrl", "auto"} else []
    graph = StateGraph(State, input_schema=Input, output_schema=Result)
    graph.add_node("prepare", _instant("prepare", _prepare))
    for node in opening + review:
        graph.add_node(node.__name__, _runnable(pipeline, node))
    graph.add_node("finish", _instant("finish", lambda state: _finish(pipeline, _turn(state))))
    for source, target in pairwise([START, "prepare", *(node.__name__ for node in opening)]):
        graph.add_edge(source, target)
    if review:
        gate = _instant("next_move", lambda state: next_move(pipeline, _turn(state)))
        graph.add_conditional_edges("generate", gate, list(get_args(Move)))
        graph.add_conditional_edges("critique", gate, ["refine", "finish"])
        graph.add_conditional_edges("refine", gate, list(get_args(Move)))
    else:
        graph.add_edge("generate", "finish")
    return graph.add_edge("finish", END)


def _runnable(pipeline: Pipeline, node: Node) -> RunnableLambda[State, dict[str, Any]]:
    """A stage as a node that reports only what it changed."""

    def step(state: State) -> Step[dict[str, Any]]:
        before = _turn(state)
        turn = Turn(before.messages, **{key: deepcopy(getattr(before, key)) for key in _TURN_KEYS})
        yield from node(pipeline, turn)
        return {key: getattr(turn, key) for key in _TURN_KEYS if getattr(turn, key) != getattr(before, key)}

    async def run_async(state: State) -> dict[str, Any]:
        return await arun(step(state))

    return RunnableLambda(lambda state: run(step(state)), run_async, node.__name__)


def _instant(name: str, function: Callable[[State], Any]) -> RunnableLambda[State, Any]:
    """A quick function as a node that needs no thread under `ainvoke`."""

    async def run_async(state: State) -> Any:
        return function(state)

    return RunnableLambda(function, run_async, name)


def _turn(state: Mapping[str, Any]) -> Turn:
    return Turn(state["messages"], **{key: state[key] for key in _TURN_KEYS})


def _prepare(state: State) -> dict[str, Any]:
    """Take the question, and clear what a checkpointer kept of the last turn."""
    question = state.get("question")
    spoken = [turn for turn in state.get("messages", []) if not isinstance(turn, SystemMessage)]
    asked = spoken[-1] if spoken and isinstance(spoken[-1], HumanMessage) else None
    if question is None and not (asked and (asked.text.strip() or isinstance(asked.content, list))):
        raise InputError('Give {"question": "..."}, or {"messages": [...]} ending in a message from the user.')
    if question is not None and not (isinstance(question, str) and question.strip()):
        raise InputError(f"The question must be text that is not blank, not {question!r}.")
    # As a dict, because a message object would be echoed into the message stream.
    new = [] if question is None or (asked and asked.text == question) else [{"role": "user", "content": question}]
    cleared = {key: getattr(Turn([]), key) for key in _TURN_KEYS}
    return {
        **cleared,
        "messages": new,
        "answer": "",
        "value": None,
        "outcome": "unverified",
    }


def _finish(pipeline: Pipeline, turn: Turn) -> dict[str, Any]:
    chosen = best(pipeline, turn)
    # Under the id that was streamed, the answer is not streamed again. Under an earlier one, it would overwrite.
    reused = any(message.id == turn.streamed_id for message in turn.messages)
    message = AIMessage(chosen["answer"], id=None if reused else turn.streamed_id)
    return {
        "answer": chosen["answer"],
        "value": chosen["value"],
        "outcome": chosen["outcome"],
        "messages": [message],
    }
