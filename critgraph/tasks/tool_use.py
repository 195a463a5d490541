"""Grading an agent by the calls that it makes."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from critgraph.errors import InputError
from critgraph.tasks.base import Task, user_grade
from critgraph.tool_calls import as_calls, read_calls, write_calls


class ToolUse(Task):
    """For builds: the answer is in the agent's tool calls, not in its words. Making no call is wrong.

    Args:
        tool: Grade the last call of this tool against gold arguments. Without it, all calls are graded.
        argument: Grade only this argument, against its gold value.
        grader: `grader(given, expected)` in place of equality, for example to run two queries. It gets
            two lists of calls, two dicts or two strings, and gives True, False, or None for "could not grade".
    """

    ready_modes = "tools"
    grades_calls = True

    def __init__(
        self,
        tool: str | None = None,
        argument: str | None = None,
        *,
        grader: Callable[[Any, Any], bool | None] | None = None,
    ) -> None:
        if argument and not tool:
            raise InputError(f"Name the tool that takes the argument {argument!r}.")
        self.tool, self.argument, self.grader = tool, argument, grader

    def grade(self, text: str, expected: str) -> bool | None:
        given, wanted = self._graded(read_calls(text)), self._graded(self._wanted(expected))
        if given is None:
            return False
        return user_grade(self.grader, given, wanted) if self.grader else bool(given == wanted)

    def read(self, question: str, gold: Any, row: Mapping[str, Any]) -> tuple[str, Any]:
        if isinstance(gold, dict) or as_calls(gold):
            gold = json.dumps(gold, ensure_ascii=False)
        if isinstance(gold, str):
            self._wanted(gold.strip())  # Before any tool is run, this refuses a gold answer that is no call.
        return question, gold

    def solution(self, expected: str) -> str | None:
        return write_calls(self._wanted(expected))

    def _wanted(self, expected: str) -> list[dict[str, Any]]:
        if self.argument:
            return [{"name": self.tool, "arguments": {self.argument: expected}}]
        whole = f'{{"name": {json.dumps(self.tool)}, "arguments": {expected}}}' if self.tool else expected
        if not (calls := read_calls(whole)) or not all(isinstance(call["arguments"], dict) for call in calls):
            shape = "the arguments" if self.tool else 'a call with its "name" and "arguments"'
            raise InputError(f"The gold answer must be {shape}, as JSON, not {expected!r:.60}.")
        return calls

    def _graded(self, calls: list[dict[str, Any]]) -> Any:
        """The part of the calls that is compared, or `None` if it is not there."""
        if not self.tool:
            return sorted(calls, key=lambda call: json.dumps(call, sort_keys=True)) or None
        arguments = next((call["arguments"] for call in reversed(calls) if call["name"] == self.tool), None)
        if not isinstance(arguments, dict) or (self.argument and self.argument not in arguments):
            return None
        if not self.argument:
            return arguments
        value = arguments[self.argument]
        return value if isinstance(value, str) else json.dumps(value)
