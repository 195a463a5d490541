"""Explaining why a model call failed."""

import re

from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel

from critgraph.errors import PromptTooLongError, StageError, lost_connection
from critgraph.models.agents import AgentModel
from critgraph.models.credentials import hide_keys, holds_keys, without_keys
from critgraph.validation import shown_url

_OVERFLOW = re.compile(r"context (length|size|window)|max.model.len|maximum model length", re.IGNORECASE)
_KEY_FIX = "Set api_key or api_key_env to the key that this server expects."
_FIXES: dict[int | str | None, str] = {
    401: _KEY_FIX,
    403: _KEY_FIX,
    404: "Check the model's name, and that base_url ends in /v1. `critgraph doctor` lists what is served.",
    429: "Send fewer requests at once, or raise the server's limit.",
    "timed out": "Check that the server is up, raise timeout, or send fewer requests at once.",
    "could not be reached": "Start the server (`critgraph serve`), or correct base_url.",
}


def model_name(model: BaseChatModel) -> str:
    """The name that a model is served under, or else its class."""
    return str(getattr(model, "model_name", None) or getattr(model, "model", None) or type(model).__name__)


def identity(model: BaseChatModel) -> str:
    """Equal for two objects that call one model on one server."""
    return describe("model", model) if server_url(model) else f"object {id(model)}"


def describe(stage: str, model: BaseChatModel) -> str:
    """Such as `The critic (Qwen/Qwen2.5-7B-Instruct at http://gpu-a:8000/v1)`."""
    url = server_url(model)
    return f"The {stage} ({model_name(model)}{f' at {shown_url(str(url))}' if url else ''})"


def explain(stage: str, model: BaseChatModel, error: Exception) -> StageError:
    """The error to raise for a failed call: its stage, URL, cause and fix. Neither error is left with the key."""
    hide_keys(error, model)
    status = getattr(error, "status_code", None)
    said = without_keys(f"{type(error).__name__}: {error}", model)
    if status in {401, 403, 429} and not holds_keys(model):
        said = f"{type(error).__name__}, status {status}"
    lost = lost_connection(error)
    cause, kind = lost or f"failed with {said[:500].rstrip('.')}", StageError
    if isinstance(error, ContextOverflowError) or (status in {400, 413, 422} and _OVERFLOW.search(said)):
        fix, kind = "Shorten the input, or serve the model with a longer context.", PromptTooLongError
    elif isinstance(model, AgentModel) and not (status or lost):
        fix = "If it was given the wrong kind of input, annotate its argument as a str, a list of messages or a dict."
    else:
        fix = _FIXES.get(lost or status, "See the server's log, or run `critgraph doctor`.")
    explained = kind(f"{describe(stage, model)} {cause}. {fix}")
    explained.status, explained.unreachable = status, lost is not None
    return explained


def server_url(model: BaseChatModel) -> object:
    return getattr(model, "openai_api_base", None) or getattr(model, "base_url", None)
