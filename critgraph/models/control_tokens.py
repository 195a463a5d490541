"""Keeping chat templates' tokens in a text from taking effect."""

import re
from typing import Any

from langchain_core.messages import BaseMessage

# Servers turn these into real turn boundaries, even in the middle of a message.
_CONTROL_TOKEN = re.compile(
    r"<(?=[|\uff5c][\w\u2581]+[|\uff5c]?>|\w+\|>|(?:start|end)_of_turn>|</?SYS>>)"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT)\])"
)


def defuse(text: str) -> str:
    """The text with a space inside each chat-template token, so that it cannot open a turn."""
    return _CONTROL_TOKEN.sub(r"\g<0> ", text)


def defused(message: BaseMessage) -> BaseMessage:
    def walk(part: Any) -> Any:
        if isinstance(part, str):
            return defuse(part)
        if isinstance(part, list):
            return [walk(block) for block in part]
        return {**part, "text": defuse(part["text"])} if part.get("type") == "text" else part

    content = walk(message.content)
    return message if content == message.content else message.model_copy(update={"content": content})
