"""Reading a list of messages: which is the question, what came before, and what was done about it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    get_notification_metadata,
)

from critgraph.thinking import split_thinking
from critgraph.tool_calls import write_calls
from critgraph.validation import MAX_CHARACTERS, not_too_long

Line = tuple[str, str]
"""A role (`user`, `assistant` or `tool`) and its text."""

_RESULT_IN_A_LESSON = 500
# Many tools return their error as text instead of setting the status.
_ERROR = re.compile(
    r"\s*(?:(?:(?i:error|exception)|[\w.]+(?:Error|Exception))(?: (?:\w+ing|in|while)\b[^:\n]{0,80})?\s*:|Traceback \("
    r"""|\{\s*["']error["']\s*:\s*(?:["'][^"']|\{\s*[^}\s]|[Tt]rue))"""
)


@dataclass(frozen=True)
class Conversation:
    """Messages around their question: the last that the user wrote, or else a summary that replaced it."""

    messages: Sequence[BaseMessage]
    position: int | None

    @classmethod
    def of(cls, messages: Sequence[BaseMessage]) -> "Conversation":
        human = [at for at, message in enumerate(messages) if isinstance(message, HumanMessage)]
        typed = (at for at in reversed(human) if get_notification_metadata(messages[at]) is None)
        return cls(messages, next(typed, human[-1] if human else None))

    @property
    def question(self) -> str:
        return "" if self.position is None else str(self.messages[self.position].text)

    @property
    def summarised(self) -> bool:
        """Whether the question is not the user's own, but text that middleware put in its place."""
        return self.position is not None and get_notification_metadata(self.messages[self.position]) is not None

    def check_size(self) -> None:
        """Refuse a question that is over the limit. Earlier turns, tools' results and summaries have none."""
        if not self.summarised:
            not_too_long(question=self.question)

    @property
    def instructions(self) -> list[str]:
        """The system messages' texts."""
        return [str(message.text) for message in self.messages if isinstance(message, SystemMessage)]

    @property
    def before(self) -> list[BaseMessage]:
        """The turns before the question."""
        return _spoken(self.messages[: self.position or 0])

    @property
    def since(self) -> list[BaseMessage]:
        """The calls, results and answers after the question."""
        return _spoken(self.messages[0 if self.position is None else self.position + 1 :])


def calls_of(messages: Iterable[BaseMessage]) -> list[Any]:
    """Every tool call, with those whose arguments are not JSON."""
    replies = (message for message in messages if isinstance(message, AIMessage))
    return [call for reply in replies for call in (*reply.tool_calls, *reply.invalid_tool_calls)]


def failed(message: BaseMessage) -> bool:
    """Whether this is a tool's error."""
    return isinstance(message, ToolMessage) and (message.status == "error" or bool(_ERROR.match(message.text)))


def line(message: BaseMessage) -> Line:
    """A message as text, with its tool calls and without its reasoning."""
    if isinstance(message, AIMessage):
        text, calls = split_thinking(message.text)[1], calls_of([message])
        return "assistant", f"{text}\n{write_calls(calls)}".strip() if calls else text
    return "tool" if isinstance(message, ToolMessage) else "user", str(message.text)


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length // 2]} […] {text[-length // 2 :]}"


def write_run(lines: Iterable[Sequence[str]], longest_result: int = _RESULT_IN_A_LESSON) -> str:
    """What an agent did about a question, as a lesson's mistake. A run too long for one loses its middle."""
    steps = [
        text if role == "assistant" else f"{role}: " + shortened(text, longest_result).replace("\n", "\n  ")
        for role, text in lines
        if text
    ]
    run = "\n".join(steps)
    return shortened(run, MAX_CHARACTERS // 2) if len(steps) > 1 and len(run) > MAX_CHARACTERS else run


def _spoken(messages: Iterable[BaseMessage]) -> list[BaseMessage]:
    return [message for message in messages if not isinstance(message, SystemMessage)]
