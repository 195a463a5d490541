"""Noticing that a tool call failed, and that it keeps failing."""

import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from critgraph.conversation import calls_of, failed


class Result(NamedTuple):
    """A tool's message, with the name of the tool and the text of the call that it answers."""

    message: ToolMessage
    tool: str
    request: str

    @property
    def call(self) -> str:
        """The call's fingerprint."""
        return hashlib.sha256(self.request.encode()).hexdigest()[:16]

    @property
    def failed(self) -> bool:
        return failed(self.message)


def rounds_of_results(steps: Sequence[BaseMessage]) -> list[list[Result]]:
    """The results that follow each of the model's messages."""
    rounds: list[list[Result]] = [[]]
    calls = {}
    for message in steps:
        if isinstance(message, AIMessage):
            calls = {call["id"]: call for call in calls_of([message])}
            rounds.append([])
        elif isinstance(message, ToolMessage) and (call := calls.get(message.tool_call_id)):
            text = json.dumps([call["name"], call["args"]], sort_keys=True, default=str)
            rounds[-1].append(Result(message, str(call["name"]), text))
    return rounds


def count_failures(counts: dict[str, int], results: Sequence[Result]) -> None:
    """Add a round to how often each call has failed.

    A new call that works is progress, as with an edit between two runs of failing tests, and clears all counts.
    """
    if any(not result.failed and result.call not in counts for result in results):
        counts.update(dict.fromkeys(counts, 0))
    counts.update({result.call: counts.get(result.call, 0) + 1 if result.failed else 0 for result in results})
