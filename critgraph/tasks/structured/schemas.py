"""Validating against a JSON Schema, offline and in bounded time."""

from pathlib import Path
from typing import Any

from jsonschema import SchemaError
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with

from critgraph.errors import InputError
from critgraph.tasks.structured.validation import Violation, dialect_of, validate
from critgraph.tasks.structured.values import dump
from critgraph.tasks.workers import Worker

_SECONDS = 2
_WORKER = Worker(Path(__file__).with_name("validation.py"))


def require_valid(schema: dict[str, Any]) -> None:
    """Refuse a schema that is malformed, or that refers to anything outside itself."""
    try:
        dialect_of(schema).check_schema(schema)
    except SchemaError as error:
        raise InputError(f"The schema is invalid at {error.json_path}: {error.message}.") from None
    specification = specification_with(schema.get("$schema", ""), default=DRAFT202012)
    root = specification.create_resource(schema)
    pending, seen = [(root, Registry[Any]().resolver_with_root(root))], set()
    while pending:
        resource, resolver = pending.pop()
        if not isinstance(contents := resource.contents, dict) or id(contents) in seen:
            continue
        seen.add(id(contents))
        pending += [(part, resolver.in_subresource(part)) for part in resource.subresources()]
        for reference in filter(None, map(contents.get, ("$ref", "$dynamicRef"))):
            try:
                target = resolver.lookup(reference)
            except Unresolvable:
                raise InputError(
                    f"The schema refers to {reference!r}, which it does not hold. Nothing is fetched: put it in $defs."
                ) from None
            pending.append((specification.create_resource(target.contents), target.resolver))


def violations(schema: dict[str, Any], value: Any, most: int) -> list[Violation]:
    """A regular expression that runs away cannot be stopped within a process, so those go to a worker."""
    if '"pattern' not in dump(schema):
        return validate(schema, value, most, _SECONDS)
    found: list[Violation] | str | None = _WORKER.ask(schema, value, most, _SECONDS)
    if found is None:
        raise TimeoutError(f"it takes over {_SECONDS} s")
    if isinstance(found, str):
        raise ValueError(found)
    return found
