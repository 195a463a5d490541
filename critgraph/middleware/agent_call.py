"""Calls that go through the middleware that is nested inside ours, so that its filters and fallbacks apply."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage
from langchain_core.runnables.config import RunnableConfig, ensure_config, merge_configs
from langchain_openai.chat_models.base import BaseChatOpenAI

from critgraph.context import within
from critgraph.conversation import calls_of
from critgraph.models.breaker import breaker
from critgraph.models.calls import Call, Reply, read_reply, stage_config, whole
from critgraph.models.faults import explain

Handler = Callable[[ModelRequest[Any]], Any]


@dataclass(frozen=True)
class Answered:
    response: ModelResponse[Any]
    message: AIMessage
    reply: Reply

    def calls(self, *, pending: bool) -> list[Any]:
        """Those that are still to run, or those that came back answered, as a structured response does."""
        answered = {item.tool_call_id for item in self.response.result if isinstance(item, ToolMessage)}
        return [call for call in calls_of([self.message]) if (call["id"] not in answered) == pending]


@dataclass(frozen=True)
class AgentCall:
    """To the agent's model. Errors keep their type, since outer middleware retries or falls back by type."""

    request: ModelRequest[Any]
    handler: Handler
    visible: bool

    def run(self) -> Answered:
        start = time.perf_counter()
        with _marked("generator", self.visible):
            return self._answered(self.handler(self._request()), start)

    async def arun(self) -> Answered:
        start = time.perf_counter()
        with _marked("generator", self.visible):
            return self._answered(await self.handler(self._request()), start)

    def _request(self) -> ModelRequest[Any]:
        model = self.request.model
        if not isinstance(model, BaseChatOpenAI):
            return self.request
        changes = {} if model.require_finish_signal is not None else {"require_finish_signal": True}
        if not self.visible:
            changes["disable_streaming"] = True  # Token callbacks ignore the tag that hides a draft.
        return self.request.override(model=model.model_copy(update=changes)) if changes else self.request

    def _answered(self, response: ModelResponse[Any], start: float) -> Answered:
        try:
            message = whole(_message(response))
        except RuntimeError as error:
            raise explain("generator", self.request.model, error) from None
        breaker(self.request.model).answered()
        return Answered(response, message, read_reply("generator", message, start))


@dataclass(frozen=True, kw_only=True)
class RefinerCall(Call):
    """A revision may become the agent's answer, so it takes the same way as a draft, but without tools."""

    request: ModelRequest[Any]
    handler: Handler

    def _send(
        self, model: BaseChatModel, messages: list[BaseMessage], config: RunnableConfig, options: Any
    ) -> AIMessage:
        with _marked(self.stage, visible=False):
            return _message(self.handler(self._toolless(model, messages, options)))

    async def _asend(
        self, model: BaseChatModel, messages: list[BaseMessage], config: RunnableConfig, options: Any
    ) -> AIMessage:
        with _marked(self.stage, visible=False):
            return _message(await self.handler(self._toolless(model, messages, options)))

    def _toolless(self, model: BaseChatModel, messages: list[Any], options: Any) -> ModelRequest[Any]:
        system = messages[0] if isinstance(messages[0], SystemMessage) else None
        return self.request.override(
            model=model,
            system_message=system,
            messages=messages[1:] if system else messages,
            tools=[],
            tool_choice=None,
            response_format=None,
            model_settings=options,
        )


def _marked(stage: str, visible: bool) -> AbstractContextManager[None]:
    # In the config and not on the model, so that it also holds for a fallback that replaces the model.
    return within(merge_configs(ensure_config(), stage_config(stage, visible)))


def _message(response: ModelResponse[Any]) -> AIMessage:
    return next((item for item in reversed(response.result) if isinstance(item, AIMessage)), AIMessage(""))
