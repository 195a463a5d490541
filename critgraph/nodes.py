"""The stages as LangGraph nodes."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import fields
from inspect import isgenerator
from typing import Annotated, Any, Unpack, cast

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import ensure_config
from langgraph.graph.message import add_messages
from typing_extensions import TypedDict

from critgraph.bank import CritBank
from critgraph.context import within
from critgraph.conversation import Conversation
from critgraph.errors import InputError
from critgraph.models.assignment import Generator, Models
from critgraph.stages.conclude import Node, conclude, perform
from critgraph.stages.critique import critique
from critgraph.stages.gates import Move, next_move
from critgraph.stages.generate import draft_prompt, generate
from critgraph.stages.pipeline import Options, Pipeline, create_pipeline
from critgraph.stages.predict import predict_modes
from critgraph.stages.refine import refine
from critgraph.stages.retrieve import retrieve
from critgraph.stages.trial import trial
from critgraph.stages.turn import Turn
from critgraph.steps import Step, arun, run

Update = dict[str, Any]
TURN_KEYS = [field.name for field in fields(Turn) if field.name != "messages"]


class NodeState(TypedDict, total=False):
    """The keys that the nodes need. Subclass it for your own graph."""

    messages: Annotated[list[AnyMessage], add_messages]
    critgraph: dict[str, Any]


class _Node(Runnable[Any, Any]):
    """A quick function of the state, or a step.

    LangGraph traces each node already. A `RunnableLambda` would do so again, at as much cost as all our own work.
    """

    def __init__(self, name: str, function: Callable[[Any], Any]) -> None:
        self.name = self.__name__ = name  # By the second, add_sequence names it.
        self._function = function

    def invoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Any:
        with within(config or ensure_config()):
            done = self._function(input)
            return run(cast(Step[Any], done)) if isgenerator(done) else done

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Any:
        with within(config or ensure_config()):
            done = self._function(input)
            return await arun(cast(Step[Any], done)) if isgenerator(done) else done


class Nodes:
    """The stages for a `StateGraph` of your own, each sync and async.

    Start each turn with `prepare`. `finish` needs a draft from `generate`. `next_move` is the
    conditional edge that follows `generate`, `critique` and `refine`. The nodes read `messages`, and
    keep all else in a dict under `key`, or at the top of the state if that is `None`.
    """

    def __init__(
        self,
        models: Models | Generator | None = None,
        *,
        bank: CritBank | None = None,
        system_prompt: str | None = None,
        key: str | None = "critgraph",
        **options: Unpack[Options],
    ) -> None:
        self.pipeline, self._key = create_pipeline(models, bank, system_prompt, **options), key
        self.prepare = _Node("prepare", self._prepare)
        self.trial = self._stage(trial)
        self.predict_modes = self._stage(predict_modes)
        self.retrieve = self._stage(retrieve)
        self.generate = self._stage(generate)
        self.critique = self._stage(critique)
        self.refine = self._stage(refine)
        self.finish = _Node("finish", self._finish)
        self.next_move = _Node("next_move", self._next_move)

    def messages(self, state: Any) -> list[BaseMessage]:
        """The state's messages with the retrieved lessons in them, for a model node of your own."""
        turn = self._turn(state)
        return draft_prompt(self._for(turn), turn, agent=True)

    def _stage(self, node: Node) -> Runnable[Any, Update]:
        def step(state: Any) -> Step[Update]:
            turn = self._turn(state)
            yield from perform(node, self._for(turn), turn)
            return self._update(state, turn)

        return _Node(node.__name__, step)

    def _prepare(self, state: Any) -> Update:
        """Take the question, and clear what a checkpointer kept of the last turn."""
        tests = _get(state, "tests") if self._key is None or self.pipeline.task.takes_tests else None
        self.pipeline.for_this_call(tests)  # Refuses bad tests, a missing scope or an unknown model before any call.
        question = _get(state, "question") if self._key is None else None
        spoken = [turn for turn in _get(state, "messages") or [] if not isinstance(turn, SystemMessage)]
        asked = spoken[-1] if spoken and isinstance(spoken[-1], HumanMessage) else None
        if question is None and not (asked and (asked.text.strip() or isinstance(asked.content, list))):
            raise InputError('Give {"question": "..."}, or {"messages": [...]} ending in a message from the user.')
        if question is not None and not (isinstance(question, str) and question.strip()):
            raise InputError(f"The question must be text that is not blank, not {question!r}.")
        Conversation.of(spoken if question is None else [HumanMessage(question)]).check_size()
        # As a dict, because a message object would be echoed into the message stream.
        new = [] if question is None or (asked and asked.text == question) else [{"role": "user", "content": question}]
        blank = Turn([])
        cleared = {key: getattr(blank, key) for key in TURN_KEYS} | {"answer": "", "value": None}
        cleared |= {"outcome": "unverified", "visible_tests": tests, "budget_left": self.pipeline.budget.caps()}
        earlier = state if self._key is None else _get(state, self._key) or {}
        cleared["places"] = _get(earlier, "places") or {}
        return cleared | {"messages": new} if self._key is None else {self._key: cleared}

    def _finish(self, state: Any) -> Step[Update]:
        turn = self._turn(state)
        chosen = yield from conclude(self._for(turn), turn)
        # Under the id that was streamed, the answer is not streamed again. Under an earlier one, it would overwrite.
        reused = any(message.id == turn.streamed_id for message in turn.messages)
        message = AIMessage(chosen["answer"], id=None if reused else turn.streamed_id)
        result = {"answer": chosen["answer"], "value": chosen["value"], "outcome": chosen["outcome"]}
        return self._update(state, turn, **result) | {"messages": [message]}

    def _next_move(self, state: Any) -> Move:
        turn = self._turn(state)
        return next_move(self._for(turn), turn)

    def _for(self, turn: Turn) -> Pipeline:
        return self.pipeline.for_this_call(turn.visible_tests)

    def _own(self, state: Any) -> Mapping[str, Any]:
        own: Mapping[str, Any] | None = state if self._key is None else _get(state, self._key)
        if not own:
            raise InputError(f"The state has nothing under {self._key!r}. Subclass NodeState, and run prepare first.")
        return own

    def _turn(self, state: Any) -> Turn:
        own = self._own(state)
        # A stage changes these lists and dicts, and the attempts, but nothing deeper.
        parts = {key: copy(own[key]) for key in TURN_KEYS}
        parts["attempts"] = list(map(copy, own["attempts"]))
        return Turn(_get(state, "messages"), **parts)

    def _update(self, state: Any, turn: Turn, **more: object) -> Update:
        own = self._own(state)
        changes = {key: getattr(turn, key) for key in TURN_KEYS if getattr(turn, key) != own[key]} | more
        return changes if self._key is None else {self._key: {**own, **changes}}


def _get(state: Any, key: str) -> Any:
    return state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)
