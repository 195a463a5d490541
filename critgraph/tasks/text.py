"""Answers in free text."""

import re
from collections.abc import Callable

from critgraph.tasks.base import Task
from critgraph.thinking import split_thinking


class Text(Task):
    """Free text, where two wordings may mean the same.

    Args:
        grader: `grader(text, expected)` gives True, False, or None for "could not grade". Without
            one, only the same words are graded right, and a build has its labeller judge the rest.
        instructions: Put before each question.
    """

    def __init__(self, grader: Callable[[str, str], bool | None] | None = None, *, instructions: str = "") -> None:
        self.grader = grader
        self.instructions = instructions
        self.needs_judge = grader is None

    def extract(self, text: str) -> str | None:
        return split_thinking(text)[1] or None

    def same(self, first: str, second: str) -> bool | None:
        return True if _words(first) == _words(second) else None

    def grade(self, text: str, expected: str) -> bool | None:
        answer = self.extract(text)
        if answer is None:
            return False
        if self.grader is None:
            return self.same(answer, expected)
        verdict = self.grader(answer, expected)
        return None if verdict is None else bool(verdict)


def _words(text: str) -> list[str]:
    return re.sub(r"[.!]+$", "", text.strip()).casefold().split()
