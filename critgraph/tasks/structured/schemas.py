"""Validating against a JSON Schema, offline and in bounded time."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with

from critgraph.errors import InputError
from critgraph.tasks.structured.values import dump

_SECONDS = 2


def require_valid(schema: dict[str, Any]) -> None:
    """Refuse a schema that is malformed, or that refers to anything outside itself."""
    try:
        _dialect(schema).check_schema(schema)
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


def violations(schema: dict[str, Any], value: Any) -> Iterator[tuple[Sequence[str | int], str]]:
    dialect, deadline = _dialect(schema), time.monotonic() + _SECONDS

    def follow(*arguments: Any) -> Any:
        # Alternatives in a recursive schema take time that is exponential in the value's depth.
        if time.monotonic() > deadline:
            raise TimeoutError(f"it takes over {_SECONDS} s")
        return dialect.VALIDATORS["$ref"](*arguments)

    bounded = validators.extend(dialect, {"$ref": follow, "uniqueItems": _unique})  # type: ignore[no-untyped-call]
    # With `$schema` left in, a reference to the root would go back to the stock validator.
    rules = {keyword: rule for keyword, rule in schema.items() if keyword != "$schema"}
    for error in bounded(rules, registry=Registry(), format_checker=dialect.FORMAT_CHECKER).iter_errors(value):
        cause = best_match([error])
        yield cause.absolute_path, cause.message


def _dialect(schema: dict[str, Any]) -> Any:
    if not isinstance(schema.get("$schema", ""), str):
        return Draft202012Validator
    return validators.validator_for(schema, default=Draft202012Validator)


def _unique(validator: Any, wanted: bool, value: Any, schema: Any) -> Iterator[ValidationError]:
    """The stock test compares every pair of objects."""
    if wanted and isinstance(value, list) and len(set(map(dump, value))) < len(value):
        yield ValidationError("the items must be unique")
