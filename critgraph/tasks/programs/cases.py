"""Tests as users and datasets write them."""

import ast
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from critgraph.errors import InputError

Tests = str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]]
_FORMS = 'Tests are Python source such as "assert f(1) == 2", or pairs such as {"input": "1", "output": "2"}.'


@dataclass(frozen=True)
class Suite:
    """Sources that run in order after the solution, and pairs of standard input and output."""

    sources: list[str] = field(default_factory=list)
    pairs: list[tuple[str, str]] = field(default_factory=list)

    @classmethod
    def of(cls, tests: object) -> "Suite":
        """From one test or a list of them, as it stands or as JSON. Refuses tests that could not fail."""
        suite = cls()
        for test in as_list(tests):
            if isinstance(test, str):
                suite.sources.append(test)
            elif isinstance(test, Mapping) and all(isinstance(test.get(key), str) for key in ("input", "output")):
                suite.pairs.append((test["input"], test["output"]))
            else:
                raise InputError(f"{test!r:.60} is not a test. {_FORMS}")
        if suite.sources and suite.pairs:
            raise InputError("Tests must all be assertions, or all pairs of input and output.")
        if not (list(filter(_asserts, suite.sources)) or suite.pairs):
            raise InputError(f"These tests assert nothing: check that their functions are called. {_FORMS}")
        return suite

    def to_json(self) -> list[Any]:
        return [*self.sources, *({"input": given, "output": wanted} for given, wanted in self.pairs)]

    def example(self) -> str | None:
        """The first plain assertion, by which a model learns the name and shape of what is wanted."""
        found = (
            ast.get_source_segment(source, node)
            for source in self.sources
            for node in ast.parse(source).body
            if isinstance(node, ast.Assert)
        )
        return next(found, None)


def as_list(tests: object) -> list[Any]:
    """A list of tests, where text that is JSON stands for one or several."""
    if isinstance(tests, list | tuple):
        return [test for item in tests for test in as_list(item)]
    if isinstance(tests, str) and tests.lstrip().startswith(("[", "{")):
        try:
            return as_list(json.loads(tests))
        except ValueError as error:
            raise InputError(f"The tests look like JSON, but are not: {error}.") from None
    return [tests]


def _asserts(source: str) -> bool:
    """Whether running the source may check anything. Defining `test_x` without calling it does not."""
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError) as error:
        raise InputError(f"The test {source!r:.60} is not Python: {error}. {_FORMS}") from None
    for node in statements:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name.lower().startswith("test"):
            uses = (part for other in statements for part in ast.walk(other) if isinstance(part, ast.Name))
            if not any(use.id == node.name for use in uses):
                raise InputError(f"The test {node.name} is defined but never called. No test framework is run.")
        if isinstance(node, ast.If) and "__name__" in ast.unparse(node.test):
            raise InputError('Tests are not run as "__main__". Take them out of that if statement.')
    run = (node for node in statements if not isinstance(node, ast.FunctionDef | ast.ClassDef))
    return any(
        isinstance(part, ast.Assert | ast.Raise) or (isinstance(part, ast.Expr) and isinstance(part.value, ast.Call))
        for node in run
        for part in ast.walk(node)
    )
