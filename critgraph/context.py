"""What the LangGraph run around a call says about it, and telling that run of progress."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables.config import RunnableConfig, ensure_config, merge_configs, var_child_runnable_config
from langgraph.constants import TAG_NOSTREAM
from langgraph.runtime import Runtime, get_runtime

from critgraph.errors import InputError
from critgraph.validation import checked_scope, scope_name

Scope = str | Callable[[Any], Any] | None
"""A name, a function from the runtime context to a name, or `None` for the shared lessons alone."""

MODELS_KEY = "critgraph_models"
_NESTED = "critgraph_nested"


def current_scope(scope: Scope) -> str | None:
    """The scope of this call. One that should come from the context and does not is an error."""
    if not callable(scope):
        return checked_scope(scope)
    advice = "Pass it with each call, as in invoke(..., context=...)."
    try:
        found = scope(_runtime().context)
    except (AttributeError, LookupError, TypeError) as error:
        raise InputError(f"The scope is missing from the runtime context ({error!r}). {advice}") from error
    if found is None or found == "":
        raise InputError(f"The scope is missing from the runtime context. {advice}")
    return scope_name(found)


def setting(name: str) -> Any:
    """A value of the run's `configurable`, such as `thread_id`."""
    return (var_child_runnable_config.get() or {}).get("configurable", {}).get(name)


def asked_models() -> Mapping[Any, object]:
    """The names of the models that the caller wants, by stage."""
    context = _runtime().context
    asked = context.get(MODELS_KEY) if isinstance(context, Mapping) else getattr(context, MODELS_KEY, None)
    asked = asked or setting(MODELS_KEY) or {}
    if setting(_NESTED):
        return {}
    if not isinstance(asked, Mapping):
        raise InputError(f'{MODELS_KEY} must give a model\'s name for each stage, as in {{"critic": "small"}}.')
    return asked


def nested_config() -> RunnableConfig:
    """For a graph whose result is only an input of ours: no swapped models, and nothing in the message stream."""
    config = merge_configs(ensure_config(), {"tags": [TAG_NOSTREAM], "configurable": {_NESTED: True}})
    if isinstance(callbacks := config.get("callbacks"), BaseCallbackManager):
        # The tag hides a model's tokens, but not the messages that nodes return.
        config["callbacks"] = callbacks = callbacks.copy()
        for handler in [*callbacks.handlers]:
            if type(handler).__name__.startswith("StreamMessagesHandler"):
                callbacks.remove_handler(handler)
    return config


@contextmanager
def within(config: RunnableConfig) -> Iterator[None]:
    """Make `config` the one that runnables inherit."""
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


def report(stage: str, **facts: object) -> None:
    """Send an event to the custom stream."""
    _runtime().stream_writer({"type": "critgraph", "stage": stage, **facts})


def _runtime() -> Runtime[Any]:
    try:
        return get_runtime() or Runtime()
    except (RuntimeError, KeyError):  # Not inside a graph.
        return Runtime()
