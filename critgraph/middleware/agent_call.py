"""One call to the agent's own model, through the middleware that is nested inside ours."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage
from langchain_core.runnables.config import ensure_config, merge_configs, var_child_runnable_config

from critgraph.models.calls import Reply, read_reply, stage_config

Handler = Callable[[ModelRequest[Any]], Any]


@dataclass(frozen=True)
class Answered:
    response: ModelResponse[Any]
    message: AIMessage
    reply: Reply


@dataclass(frozen=True)
class AgentCall:
    """Its errors are left as they are, since other middleware retries or falls back by their type."""

    request: ModelRequest[Any]
    handler: Handler
    visible: bool

    def run(self) -> Answered:
        with self._marked() as start:
            return self._read(self.handler(self.request), start)

    async def arun(self) -> Answered:
        with self._marked() as start:
            return self._read(await self.handler(self.request), start)

    @contextmanager
    def _marked(self) -> Iterator[float]:
        # In the config and not on the model, so that it also holds for a fallback that replaces the model.
        token = var_child_runnable_config.set(merge_configs(ensure_config(), stage_config("generator", self.visible)))
        try:
            yield time.perf_counter()
        finally:
            var_child_runnable_config.reset(token)

    def _read(self, response: ModelResponse[Any], start: float) -> Answered:
        message = next((item for item in reversed(response.result) if isinstance(item, AIMessage)), AIMessage(""))
        return Answered(response, message, read_reply("generator", message, start))
