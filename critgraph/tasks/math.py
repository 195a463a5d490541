"""Maths problems with one final answer."""

from critgraph.tasks.base import Task
from critgraph.tasks.maths.arithmetic import first_slip
from critgraph.tasks.maths.comparison import equal
from critgraph.tasks.maths.extraction import bare_answer, final_answer, gold_answer, without_label
from critgraph.tasks.maths.quantities import plain
from critgraph.tasks.maths.solutions import without_annotations, worked_solution
from critgraph.thinking import split_thinking


class Math(Task):
    """Problems whose answer is a number, a formula or a word.

    Plain numbers and words are compared directly, and the rest by math-verify in a worker process.
    """

    instructions = "Solve this problem step by step, and put the final answer in \\boxed{}."
    ready_modes = "math"

    def extract(self, text: str) -> str | None:
        """The last final answer outside the model's thinking, without markup or unit."""
        answer = final_answer(text)
        return plain(without_label(answer)) if answer else None

    def grade(self, text: str, expected: str) -> bool | None:
        """Whether `text` gives the answer in `expected`, which may be bare or a whole solution."""
        gold = gold_answer(expected)
        if gold is None:
            return None
        if answer := final_answer(text):
            return equal(gold, answer)
        return (bare_answer(text) or "").casefold() == gold.casefold()

    def same(self, first: str, second: str) -> bool | None:
        """Whether two extracted answers are equal, in either order."""
        a, b = gold_answer(first), gold_answer(second)
        if a is None or b is None:
            return True if first.strip() and first == second else None
        forward = equal(a, b)
        backward = forward or equal(b, a)
        return backward or (None if None in (forward, backward) else False)

    def check(self, question: str, text: str) -> str | None:
        """Name the first false statement in the arithmetic that `text` spells out."""
        return first_slip(question, without_annotations(split_thinking(text)[1]))

    def solution(self, expected: str) -> str | None:
        """A gold solution as a reply that follows `instructions`, or `None` for a bare answer."""
        return worked_solution(expected)
