"""Answers that are one JSON value."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import BaseModel, PydanticUserError, ValidationError

from critgraph.errors import InputError
from critgraph.tasks.base import Task
from critgraph.tasks.structured.values import dump, is_json, last_json, parse
from critgraph.thinking import split_thinking

_MOST_VIOLATIONS = 20


class Json(Task):
    """Structured output, compared by value.

    Args:
        schema: A JSON Schema, the path of one, or a pydantic model class. Without it, any JSON passes the check.
    """

    instructions = "Reply with one JSON value."
    ready_modes = "general"

    def __init__(self, schema: Mapping[str, Any] | str | os.PathLike[str] | type[BaseModel] | None = None) -> None:
        self.model = schema if isinstance(schema, type) and issubclass(schema, BaseModel) else None
        self.schema = None if schema is None else _load(schema)
        if self.schema is not None:
            self.instructions = (
                "Reply with one JSON value that is valid under this JSON Schema. Give the data, not the schema.\n\n"
                + dump(self.schema, sort_keys=False)
            )

    def read(self, question: str, gold: Any, row: Mapping[str, Any]) -> tuple[str, Any]:
        if (text := self.solution(gold)) is None:
            raise InputError(f"The gold answer must be JSON, not {gold!r:.60}.")
        if failure := self.check(question, text):
            raise InputError(f"The gold answer fails the check. {failure}")
        return question, text

    def extract(self, text: str) -> str | None:
        """The last whole JSON value outside the model's thinking, with sorted keys."""
        source = _source(text)
        return source and dump(parse(source))

    def grade(self, text: str, expected: Any) -> bool | None:
        """Whether `text` gives the value in `expected`, which is JSON text or the value itself."""
        gold = self.solution(expected)
        return None if gold is None else self.extract(text) == self.extract(gold)

    def same(self, first: str, second: str) -> bool | None:
        a, b = self.extract(first), self.extract(second)
        return None if a is None or b is None else a == b

    def check(self, question: str, text: str) -> str | None:
        """Name each violation of the schema, with its path."""
        if (source := _source(text)) is None:
            return "The answer has no whole, valid JSON value."
        try:
            found = list(islice(self._violations(source), _MOST_VIOLATIONS + 1))
        except Exception as error:  # A model's validators are the user's code, and may raise anything.
            return f"The JSON could not be validated: {type(error).__name__}: {error!s:.200}"
        lines = [f"- {_path(path)}: {_short(message)}" for path, message in found]
        if len(lines) > _MOST_VIOLATIONS:
            lines[-1] = "- There are more."
        return "\n".join(["The JSON breaks its schema:", *lines]) if lines else None

    def solution(self, expected: Any) -> str | None:
        """The gold value as JSON, with its keys in their own order."""
        try:
            source = _source(expected if isinstance(expected, str) else dump(expected, sort_keys=False))
        except (TypeError, ValueError, RecursionError):
            return None
        return source and source.strip()

    def _violations(self, source: str) -> Iterator[tuple[Sequence[str | int], str]]:
        if self.model:
            try:
                self.model.model_validate_json(source)
            except ValidationError as error:
                yield from ((each["loc"], each["msg"]) for each in error.errors())
        elif self.schema:
            from critgraph.tasks.structured.schemas import violations

            yield from violations(self.schema, parse(source), _MOST_VIOLATIONS + 1)


def _source(text: str) -> str | None:
    # A tag inside a JSON string is data, not thinking.
    return text if is_json(text) else last_json(split_thinking(text)[1])


def _load(source: object) -> dict[str, Any]:
    from critgraph.tasks.structured.schemas import require_valid

    try:
        if isinstance(source, type) and issubclass(source, BaseModel):
            return source.model_json_schema()
        if isinstance(source, str | os.PathLike):
            schema = parse(Path(source).expanduser().read_text(encoding="utf-8-sig"))
        else:
            schema = parse(dump(dict(source), sort_keys=False)) if isinstance(source, Mapping) else None
    except (OSError, TypeError, ValueError, RecursionError, PydanticUserError) as error:
        raise InputError(f"The schema {source!s:.200} cannot be read: {error}") from None
    if not isinstance(schema, dict):
        raise InputError(f"The schema must be a JSON object, its file or a pydantic model class, not {source!r:.60}.")
    require_valid(schema)
    return schema


def _path(steps: Sequence[str | int]) -> str:
    return _short("$" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps))


def _short(text: str) -> str:
    """A message may quote a whole value before it says what is wrong."""
    return text if len(text) <= 300 else f"{text[:150]}...{text[-150:]}"
