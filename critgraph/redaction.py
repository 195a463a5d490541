"""Applying a user's redaction to text that may hold JSON, whose escapes could hide a match."""

import json
import re
from collections.abc import Callable
from typing import Any

from critgraph.errors import InputError

Redact = Callable[[str], str]
_ESCAPE = re.compile(r"(\\[nrt])")


def may_be_shown(verbatim: bool | None, redact: Redact | None) -> bool:
    """Whether a conversation may be shown to models word for word: if the caller says so, or else redacts it."""
    return redact is not None if verbatim is None else verbatim


def redacted(text: str, redact: Redact | None) -> str:
    """`redact` sees each string and number of any JSON, each stretch between escapes, and then the whole."""
    if redact is None or not text:
        return text

    def apply(part: str) -> str:
        if not isinstance(result := redact(part), str):
            raise InputError(f"redact must return text, not {type(result).__name__}.")
        return result

    def leaves(value: Any) -> Any:
        if isinstance(value, dict):
            return {leaves(key): leaves(item) for key, item in value.items()}
        if isinstance(value, list):
            return [leaves(item) for item in value]
        if value is None or isinstance(value, bool):
            return value
        return value if (result := redacted(str(value), redact)) == str(value) else result

    def inside(part: str) -> str | None:
        try:
            value = json.loads(part) if part.lstrip().startswith(("[", "{")) else None
        except ValueError:
            return None
        if value is None:
            return None
        return part if (cleaned := leaves(value)) == value else json.dumps(cleaned, ensure_ascii=False)

    def between_escapes(line: str) -> str:
        parts = _ESCAPE.split(line)
        return "".join(part if at % 2 else apply(part) for at, part in enumerate(parts)) if parts[1:] else line

    return apply(inside(text) or "\n".join(inside(line) or between_escapes(line) for line in text.split("\n")))
