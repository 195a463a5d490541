"""Tool calls as text: one line that holds a JSON list of names and arguments."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any


def write_calls(calls: Iterable[Mapping[str, Any]]) -> str:
    """Calls in LangChain's form (`args`) or OpenAI's (`arguments`), without their ids."""
    plain = [{"name": call["name"], "arguments": call.get("args", call.get("arguments", {}))} for call in calls]
    return json.dumps(plain, ensure_ascii=False, default=str)


def as_calls(value: object) -> list[dict[str, Any]]:
    """`value` as a list of calls if it is one call or several, and otherwise none."""
    calls: Any = value if isinstance(value, list | tuple) else [value]
    shaped = all(
        isinstance(call, Mapping) and isinstance(call.get("name"), str) and {"args", "arguments"} & call.keys()
        for call in calls
    )
    return list(json.loads(write_calls(calls))) if shaped else []


def read_calls(text: str) -> list[dict[str, Any]]:
    """The calls in a text that is JSON as a whole, or else on those of its lines that are."""
    return _parsed(text.strip()) or [call for line in text.split("\n") for call in _parsed(line)]


def _parsed(text: str) -> list[dict[str, Any]]:
    if text.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return as_calls(json.loads(text))
    return []
