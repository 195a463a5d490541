"""One call to a model, sync or async, and the reply that it gives."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Protocol, runtime_checkable

from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config, get_callback_manager_for_config
from langchain_openai.chat_models.base import BaseChatOpenAI
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp

from critgraph.errors import PausedError, PromptTooLongError, StageError
from critgraph.models.agents import RUN
from critgraph.models.breaker import breaker
from critgraph.models.control_tokens import defused
from critgraph.models.endpoints import MAX_TOKENS, TIMEOUT, Endpoint
from critgraph.models.faults import describe, explain, model_name
from critgraph.models.usage import StageUsage, Usage, add_usage
from critgraph.steps import Step
from critgraph.thinking import split_thinking

SAMPLING_TEMPERATURE = 0.7
_SHORTEST_OUTPUT = 128
_CONSTRAINT, _LOGPROBS = "structured_outputs", "logprobs"


@dataclass(frozen=True)
class Reply:
    """What a model said, with its reasoning kept apart. An agent's reply has its `steps` and tool `calls` too.

    `confidence` is the geometric mean of its tokens' probabilities, where the server gave them.
    """

    text: str
    reasoning: str = ""
    truncated: bool = False
    message_id: str | None = None
    usage: Usage = field(default_factory=dict)
    steps: Sequence[Sequence[str]] = ()
    calls: str = "[]"
    confidence: float | None = None

    @property
    def defect(self) -> str | None:
        """Why it is empty or unfinished, to follow the model's description in a warning."""
        if self.truncated:
            spent = " while still reasoning" if self.reasoning and not self.text else ""
            return f"reached its output limit{spent}. Raise max_tokens."
        if not self.text:
            cause = " but reasoning. Check the server's reasoning parser" if self.reasoning else ""
            return f"returned nothing{cause}."
        return None


@dataclass(frozen=True)
class Call:
    """A request to the model that plays a stage.

    Attributes:
        sample: 0 uses the model's own settings. Other numbers each ask for an independent sample.
        pattern: A regular expression that the reply must match, where the server can enforce one.
        visible: Whether the reply's tokens go to the graph's message stream.
        scored: Whether to ask for the reply's confidence, where the server can give it.
        optional: Whether to raise `PausedError` at once if the model's server has lately been down.
            Unless it is False, `Turn.consult` sets it.
    """

    stage: str
    model: BaseChatModel
    messages: Sequence[BaseMessage]
    sample: int = 0
    pattern: str | None = None
    visible: bool = False
    max_tokens: int | None = None
    scored: bool = False
    optional: bool | None = None

    @property
    def extras(self) -> set[str]:
        """The fields of the request that a server may refuse, and that it can do without."""
        return {name for name, used in {_CONSTRAINT: self.pattern, _LOGPROBS: self.scored}.items() if used}

    def run(self) -> Reply:
        if go_between := _GO_BETWEEN.get():
            with calls_through(None):
                return go_between(self)
        model, messages, config, options = self._request()
        start = time.perf_counter()
        with self._guarded(config), self._explained():
            return read_reply(self.stage, whole(self._send(model, messages, config, options)), start)

    async def arun(self) -> Reply:
        model, messages, config, options = self._request()
        start = time.perf_counter()
        with self._guarded(config), self._explained():
            return read_reply(self.stage, whole(await self._asend(model, messages, config, options)), start)

    def _send(
        self, model: BaseChatModel, messages: list[BaseMessage], config: RunnableConfig, options: Any
    ) -> AIMessage:
        return model.invoke(messages, config, **options)

    async def _asend(
        self, model: BaseChatModel, messages: list[BaseMessage], config: RunnableConfig, options: Any
    ) -> AIMessage:
        return await model.ainvoke(messages, config, **options)

    @contextmanager
    def _guarded(self, config: RunnableConfig) -> Iterator[None]:
        if not self.optional:
            yield
            breaker(self.model).answered()
            return
        try:
            with breaker(self.model).guarding(describe(self.stage, self.model)):
                yield
        except PausedError as error:
            # Traces, and the evaluation of an agent, know of calls only through their callbacks.
            callbacks = get_callback_manager_for_config(ensure_config(config))
            for skipped in callbacks.on_chat_model_start({"name": model_name(self.model)}, [[]], name=self.stage):
                skipped.on_llm_error(error)
            raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except GraphBubbleUp:
            raise
        except Exception as error:
            # A refusal may quote the key, and a chained error would put it in the traceback.
            cause = None if hasattr(error, "status_code") else error
            raise explain(self.stage, self.model, error) from cause

    def _request(self) -> tuple[BaseChatModel, list[BaseMessage], RunnableConfig, dict[str, Any]]:
        model = self.model
        changes = self._sampling() if self.sample else {}
        options: dict[str, Any] = {}
        if isinstance(model, BaseChatOpenAI):
            changes["max_tokens"] = output_limit(self)
            changes["stream_usage"] = model.stream_usage is not False or not isinstance(model, Endpoint)
            changes["disable_streaming"] = model.disable_streaming or not self.visible
            changes["require_finish_signal"] = model.require_finish_signal is not False
            if model.request_timeout is None:
                options["timeout"] = TIMEOUT
        elif self.max_tokens and "max_tokens" in type(model).model_fields:
            changes["max_tokens"] = self.max_tokens
        if self.pattern:
            options["extra_body"] = {_CONSTRAINT: {"regex": self.pattern}}
        if self.scored:
            options[_LOGPROBS] = True
        config = stage_config(self.stage, self.visible)
        config["run_name"] = self.stage
        messages = [defused(message) for message in self.messages]
        changes = {name: value for name, value in changes.items() if getattr(model, name, None) != value}
        return model.model_copy(update=changes) if changes else model, messages, config, options

    def _sampling(self) -> dict[str, Any]:
        """What must change for this sample to differ from the others."""
        changes: dict[str, Any] = {}
        if getattr(self.model, "temperature", None) == 0:
            changes["temperature"] = SAMPLING_TEMPERATURE
        if isinstance(seed := getattr(self.model, "seed", None), int):
            changes["seed"] = seed + self.sample
        if self.model.cache is not None or get_llm_cache() is not None:
            changes["cache"] = False
        return changes


_GO_BETWEEN: ContextVar[Callable[[Call], Reply] | None] = ContextVar("go_between", default=None)


@contextmanager
def calls_through(go_between: Callable[[Call], Reply] | None) -> Iterator[None]:
    """Hand each sync call that is made in this context, by a graph too, to a function that may run it."""
    token = _GO_BETWEEN.set(go_between)
    try:
        yield
    finally:
        _GO_BETWEEN.reset(token)


@runtime_checkable
class _KeepsFaults(Protocol):
    fault: str | None


def note_fault(error: Exception) -> None:
    """Tell a go-between that has a `fault` of a failure which the answer will do without."""
    if isinstance(go_between := _GO_BETWEEN.get(), _KeepsFaults):
        go_between.fault = go_between.fault or str(error)


def output_limit(call: Call) -> int:
    return call.max_tokens or getattr(call.model, "max_tokens", None) or MAX_TOKENS


def stage_config(stage: str, visible: bool) -> RunnableConfig:
    """What marks a call for callbacks and tracing, and keeps it out of the message stream."""
    return RunnableConfig(tags=[] if visible else [TAG_NOSTREAM], metadata={"critgraph_stage": stage})


def whole(message: AIMessage) -> AIMessage:
    """A server that gives up on a request still sends what it had, with status 200."""
    if (reason := message.response_metadata.get("finish_reason")) in {"abort", "error"}:
        raise RuntimeError(f"the server ended its reply with the reason {reason!r}")
    return message


def read_reply(stage: str, message: AIMessage, start: float) -> Reply:
    """The reply in a message that was asked for at `start`, by `time.perf_counter`."""
    inline, text = split_thinking(message.text)
    blocks = [block.get("reasoning") for block in message.content_blocks if block["type"] == "reasoning"]
    apart = message.additional_kwargs.get("reasoning_content") or "".join(map(str, filter(None, blocks)))
    ended = {str(message.response_metadata.get(key)).lower() for key in ("finish_reason", "stop_reason")}
    run = dict(message.response_metadata.get(RUN, {}))
    counts: Any = message.usage_metadata or {}
    usage = StageUsage(
        calls=run.pop("model_calls", 1),
        input_tokens=counts.get("input_tokens", 0),
        cached_tokens=counts.get("input_token_details", {}).get("cache_read") or 0,
        output_tokens=counts.get("output_tokens", 0),
        seconds=time.perf_counter() - start,
    )
    truncated = bool(ended & {"length", "max_tokens"})
    run["confidence"] = _confidence(message.response_metadata.get(_LOGPROBS))
    return Reply(text, f"{apart}\n\n{inline}".strip(), truncated, message.id, {stage: usage}, **run)


def _confidence(logprobs: Any) -> float | None:
    """`None` unless every token has its number, in OpenAI's layout."""
    try:
        return math.exp(fmean([token["logprob"] for token in logprobs["content"]]))
    except (LookupError, TypeError, ValueError):
        return None


def can_constrain(model: BaseChatModel) -> bool:
    """Whether the model's server may be able to enforce a pattern."""
    return isinstance(model, Endpoint) and _CONSTRAINT not in model.refused


def ask(call: Call, usage: Usage, *, shorten: bool = True) -> Step[Reply]:
    """Make a call and add its cost to `usage`.

    A refused request is sent again only when it can be changed: without its pattern or its
    score or, if `shorten` allows, with a lower output limit.
    """
    model = call.model
    if not can_constrain(model):
        call = replace(call, pattern=None)
    if not isinstance(model, BaseChatOpenAI) or _LOGPROBS in getattr(model, "refused", ()):
        call = replace(call, scored=False)
    wanted = call.extras
    while True:
        try:
            reply: Reply = yield call
        except PromptTooLongError as error:
            limit = error.output_limit or output_limit(call)
            if not shorten or not isinstance(model, BaseChatOpenAI) or limit // 2 < _SHORTEST_OUTPUT:
                raise
            call = replace(call, max_tokens=limit // 2)
        except StageError as error:
            if not call.extras or error.status not in {400, 422}:
                raise
            call = replace(call, pattern=None, scored=False)
        else:
            if isinstance(model, Endpoint):
                model.refused.update(wanted - call.extras)
            add_usage(usage, reply.usage)
            return reply
