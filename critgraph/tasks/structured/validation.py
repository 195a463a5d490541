"""Finding where a value breaks a JSON Schema. As a script, it is a worker that does so for each line of its input.

The kernel ends the worker when a value uses up its processor time.
"""

import json
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry

Violation = tuple[Sequence[str | int], str]


def validate(schema: dict[str, Any], value: Any, most: int, seconds: float) -> list[Violation]:
    dialect, deadline = dialect_of(schema), time.monotonic() + seconds

    def follow(*arguments: Any) -> Any:
        # Alternatives in a recursive schema take time that is exponential in the value's depth.
        if time.monotonic() > deadline:
            raise TimeoutError(f"it takes over {seconds} s")
        return dialect.VALIDATORS["$ref"](*arguments)

    bounded = validators.extend(dialect, {"$ref": follow, "uniqueItems": _unique})  # type: ignore[no-untyped-call]
    # With `$schema` left in, a reference to the root would go back to the stock validator.
    rules = {keyword: rule for keyword, rule in schema.items() if keyword != "$schema"}
    errors = bounded(rules, registry=Registry(), format_checker=dialect.FORMAT_CHECKER).iter_errors(value)
    causes = (best_match([error]) for error in islice(errors, most))
    return [(list(cause.absolute_path), cause.message) for cause in causes]


def dialect_of(schema: dict[str, Any]) -> Any:
    if not isinstance(schema.get("$schema", ""), str):
        return Draft202012Validator
    return validators.validator_for(schema, default=Draft202012Validator)


def _unique(validator: Any, wanted: bool, value: Any, schema: Any) -> Iterator[ValidationError]:
    """The stock test compares every pair of objects."""
    if wanted and isinstance(value, list) and len({json.dumps(item, sort_keys=True) for item in value}) < len(value):
        yield ValidationError("the items must be unique")


def _serve() -> None:
    print("ready", flush=True)
    for line in sys.stdin:
        schema, value, most, seconds = json.loads(line)
        if sys.platform != "win32":
            signal.signal(signal.SIGPROF, signal.SIG_DFL)
            signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            reply: object = validate(schema, value, most, seconds)
        except Exception as error:
            reply = str(error) or type(error).__name__
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    _serve()
