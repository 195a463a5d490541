"""A scripted chat model, for testing code that uses critgraph without a server."""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.ai import UsageMetadata
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from pydantic import PrivateAttr

Line = str | AIMessage | Exception


class ScriptedModel(BaseChatModel):
    """Replies from a script, and records its prompts. It counts a word as a token.

    The script is a list of replies in order, one reply to give every time, or a function of the
    prompt's messages. A reply is text, an `AIMessage`, or an exception to raise. Running past the
    end of a list is an error.
    """

    model_name: str = "scripted"
    _script: Line | Sequence[Line] | Callable[[list[BaseMessage]], Line] = PrivateAttr()
    _prompts: list[list[BaseMessage]] = PrivateAttr(default_factory=list)
    _lock: threading.Lock = PrivateAttr(default_factory=threading.Lock)

    def __init__(self, script: Line | Sequence[Line] | Callable[[list[BaseMessage]], Line], **settings: Any) -> None:
        super().__init__(**settings)
        self._script = script

    @property
    def prompts(self) -> list[list[BaseMessage]]:
        """The messages of each call so far."""
        return self._prompts

    @property
    def texts(self) -> list[str]:
        """Each call's prompt as one text."""
        return ["\n\n".join(message.text for message in prompt) for prompt in self._prompts]

    def bind_tools(self, tools: Sequence[Any], **settings: Any) -> Runnable[Any, AIMessage]:
        """Accepts any tools. To call one, script an `AIMessage` with `tool_calls`."""
        return self.bind()

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._next(messages))])

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        reply = self._next(messages)
        for word in re.findall(r"\S+\s*|\s+", reply.text):
            yield ChatGenerationChunk(message=AIMessageChunk(content=word))
        rest = reply.model_dump(include={"additional_kwargs", "response_metadata", "usage_metadata", "tool_calls"})
        yield ChatGenerationChunk(message=AIMessageChunk(content="", **rest))

    def _next(self, messages: list[BaseMessage]) -> AIMessage:
        with self._lock:
            position = len(self._prompts)
            self._prompts.append(list(messages))
        script = self._script
        if isinstance(script, Line):
            line = script
        elif callable(script):
            line = script(messages)
        elif position < len(script):
            line = script[position]
        else:
            raise IndexError(f"the script has {len(script)} replies, and this is call {position + 1}")
        if isinstance(line, Exception):
            raise line
        reply = AIMessage(line) if isinstance(line, str) else line
        read, written = sum(len(message.text.split()) for message in messages), len(reply.text.split())
        counted = UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written)
        return reply.model_copy(update={"usage_metadata": reply.usage_metadata or counted})
