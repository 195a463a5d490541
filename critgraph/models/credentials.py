"""Keeping a model's keys out of errors, which end up in logs, checkpoints and reports."""

import re
from collections.abc import Iterator

from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from critgraph.errors import causes
from critgraph.models.endpoints import NO_KEY

_SECRET_HEADER = re.compile("auth|key|token|secret", re.IGNORECASE)
_NO_SECRET = {NO_KEY, "Bearer", "Basic"}
_UNMISTAKABLE = 12


def holds_keys(model: BaseChatModel) -> bool:
    """False for an agent, whose keys are not at hand to be cut out."""
    return any(isinstance(value, SecretStr) for value in vars(model).values())


def without_keys(text: str, model: BaseChatModel) -> str:
    # Word by word, because a key with a line break in it is quoted with that break escaped.
    words = {word for secret in _secrets(model) for word in secret.split()} - _NO_SECRET
    for word in sorted(words, key=len, reverse=True):
        pattern = re.escape(word) if len(word) >= _UNMISTAKABLE else rf"(?<![\w-]){re.escape(word)}(?![\w-])"
        text = re.sub(pattern, "[key]", text)
    return text


def hide_keys(error: BaseException, model: BaseChatModel) -> None:
    """Cut the model's keys out of the message of an error, and of those that led to it."""
    for link in causes(error):
        if (shown := without_keys(str(link), model)) != str(link):
            link.args = (shown,)
            if isinstance(vars(link).get("message"), str):
                vars(link)["message"] = shown


def _secrets(model: BaseChatModel) -> Iterator[str]:
    yield from (value.get_secret_value() for value in vars(model).values() if isinstance(value, SecretStr))
    headers = getattr(model, "default_headers", None) or {}
    yield from (str(value) for name, value in headers.items() if _SECRET_HEADER.search(name))
