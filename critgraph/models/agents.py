"""An agent, or any other runnable, in the place of a chat model."""

import json
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from inspect import signature
from typing import Any

from langchain_core.caches import BaseCache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langchain_core.messages.ai import add_usage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig, ensure_config
from langgraph.errors import GraphRecursionError
from langgraph.pregel import Pregel
from pydantic_core import to_json

from critgraph.context import nested_config, within
from critgraph.conversation import Conversation, calls_of, line
from critgraph.tool_calls import write_calls

RUN = "critgraph_run"
"""The key of `response_metadata` under which a reply carries its steps, its calls and its number of model calls."""

_STEPS_IN_A_BUILD = 100
_OUTAGE = re.compile("OSError|Connect|Transport|Timeout|NotImplemented")


class AgentModel(BaseChatModel):
    """Runs a runnable once per call, and replies with its last words.

    Attributes:
        learner: In a build, a tool that raises or a loop without end is the agent's mistake, not a failed call.
        context: The runtime context for a graph that is not run from inside another.
    """

    runnable: Runnable[Any, Any]
    model_name: str
    learner: bool = False
    context: Any = None
    cache: BaseCache | bool | None = False

    @classmethod
    def of(cls, runnable: Runnable[Any, Any], **settings: Any) -> "AgentModel":
        bound = getattr(runnable, "bound", None)
        name = getattr(bound, "model_name", None) or getattr(bound, "model", None) or runnable.get_name()
        return cls(runnable=runnable, model_name=str(name), **settings)

    @property
    def may_run_tools(self) -> bool:
        """False only for a chat model with something bound to it, which can propose calls and no more."""
        return not (isinstance(self.runnable, RunnableBinding) and isinstance(self.runnable.bound, BaseChatModel))

    @property
    def _llm_type(self) -> str:
        return "runnable"

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        given = self._input(messages)
        with within(nested_config()):
            if not (self.learner and isinstance(self.runnable, Pregel)):
                return _result(self.runnable.invoke(given, self._config()))
            # Streamed, so that the steps before a crash are known.
            states: list[Any] = [{}]
            with _crash_as_last_step(states):
                for state in self.runnable.stream(given, self._config(), context=self.context, stream_mode="values"):
                    states[0] = state if state.keys() != {"__interrupt__"} else states[0]
            return _result(states[0])

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        with within(nested_config()):
            return _result(await self.runnable.ainvoke(self._input(messages), self._config()))

    def _input(self, messages: list[BaseMessage]) -> Any:
        """What the runnable's input type asks for. Without a type, its argument's name tells."""
        text = messages[0].text if len(messages) == 1 else "\n\n".join(": ".join(line(turn)) for turn in messages)
        state = {"messages": messages, "question": text}
        if isinstance(self.runnable, Pregel) and "messages" in self.runnable.channels:
            return {"messages": messages}
        schema = self.runnable.get_input_jsonschema()
        if keys := schema.get("required") or list(schema.get("properties", {})):
            return {key: state[key] for key in keys if key in state} or {keys[0]: text}
        if schema.keys() & {"type", "anyOf"}:
            return {"string": text, "object": state}.get(schema.get("type", ""), messages)
        function = getattr(self.runnable, "func", None)
        name = next(iter(signature(function).parameters), "") if function else ""
        return {"messages": messages, **dict.fromkeys(("question", "query", "prompt", "text"), text)}.get(name, state)

    def _config(self) -> RunnableConfig:
        config = RunnableConfig()
        if self.learner:
            config["recursion_limit"] = _STEPS_IN_A_BUILD
        if getattr(self.runnable, "checkpointer", None) and "thread_id" not in ensure_config()["configurable"]:
            config["configurable"] = {"thread_id": str(uuid.uuid4())}
        return config


@contextmanager
def _crash_as_last_step(states: list[Any]) -> Iterator[None]:
    """End the run's messages with the error, if a tool raised it or the steps ran out."""
    try:
        yield
    except Exception as error:
        messages = list(states[0].get("messages", []))
        in_a_tool = calls_of(messages[-1:]) and not _is_outage(error)
        if not (in_a_tool or (isinstance(error, GraphRecursionError) and calls_of(messages))):
            raise
        said = f"Error: {error}" if in_a_tool else "Error: the agent was stopped, because it did not finish."
        states[0] = {"messages": [*messages, ToolMessage(said, tool_call_id="", status="error")]}


def _is_outage(error: BaseException | None) -> bool:
    """Whether an error, or its cause, is no fault of the agent's. Each client library has its own classes for it."""
    if error is None:
        return False
    named = any(_OUTAGE.search(kind.__name__) for kind in type(error).__mro__)
    response = getattr(error, "response", error)
    status = getattr(response, "status_code", None)
    if isinstance(status, int):
        return status in {401, 429} or status >= 500
    return named or _is_outage(error.__cause__)


def _result(output: object) -> ChatResult:
    made = _messages(output)
    replies = [message for message in made if isinstance(message, AIMessage)]
    steps, last = made[:-1], made[-1]
    if not isinstance(last, AIMessage) or calls_of([last]):
        # It ended on a tool's result, as a tool with return_direct does, or on a call that was not run.
        steps = made
        last = AIMessage(last.text if isinstance(last, ToolMessage) and last.status != "error" else "")
    usage = None
    for reply in replies:
        usage = add_usage(usage, reply.usage_metadata)
    run = {
        "steps": [line(step) for step in steps],
        "calls": write_calls(calls_of(made)),
        "model_calls": sum(reply.usage_metadata is not None for reply in replies) or 1,
    }
    ending = next((reply.response_metadata for reply in reversed(replies) if reply.response_metadata), {})
    metadata = {key: ending[key] for key in ("finish_reason", "stop_reason") if key in ending} | {RUN: run}
    kept = {"additional_kwargs": last.additional_kwargs, "usage_metadata": usage, "response_metadata": metadata}
    return ChatResult(generations=[ChatGeneration(message=AIMessage(last.content, **kept))])


def _messages(output: object) -> Sequence[BaseMessage]:
    """What a runnable added to the conversation, whatever the shape of its output."""
    if isinstance(output, BaseMessage):
        return [output]
    if isinstance(output, list) and output and all(isinstance(item, BaseMessage) for item in output):
        output = {"messages": output}
    if not isinstance(output, Mapping):
        return [AIMessage(_text(output))]
    made = Conversation.of(convert_to_messages(output.get("messages") or [])).since
    stated = [output[key] for key in ("structured_response", "answer", "output") if output.get(key) is not None]
    if stated and not (made and made[-1].text == stated[0]):
        return [*made, AIMessage(_text(stated[0]))]
    return made or [AIMessage("" if "messages" in output else _text(output))]


def _text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(json.loads(to_json(value, fallback=str)), ensure_ascii=False)
