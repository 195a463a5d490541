"""Turning a gold solution into a reply worth imitating."""

import re

from critgraph.tasks.maths.extraction import bare_answer, gold_answer
from critgraph.tasks.maths.latex import boxes
from critgraph.tasks.maths.prose import sentences
from critgraph.tasks.maths.quantities import plain

_ANNOTATION = re.compile(r"<<[^<>\n]*=[^<>\n]*>>")
_CALCULATION = re.compile(r"(?:\d ?(?:[-+*/x]|\\times|\\cdot|\\div) ?\$?\d+|\d\}\{\d+\}) ?= ?\W{0,2}\d")
_DRAWING = re.compile(r"\[asy\](?:(?!\[asy\]).)*?\[/asy\]", re.DOTALL)


def without_annotations(text: str) -> str:
    """`text` without GSM8K's calculator annotations."""
    return _ANNOTATION.sub("", text)


def worked_solution(expected: str) -> str | None:
    """The working in `expected`, ending in a boxed answer, or `None` if it shows no working."""
    answer = gold_answer(expected)
    text = _DRAWING.sub("", without_annotations(expected)).strip()
    last_line = text.rfind("\n") + 1
    working = (text[:last_line] + text[last_line:].partition("####")[0]).strip()
    if answer is None or not _shows_work(working):
        return None
    if any(boxes(working)) and gold_answer(working) == answer:
        return working
    boxed = plain(answer).replace("%", r"\%")
    return f"{working}\nThe final answer is $\\boxed{{{boxed}}}$."


def _shows_work(text: str) -> bool:
    """A lone value does not, nor does one sentence that only announces it."""
    if len(sentences(text)) > 1:
        return not bare_answer(text)
    for box in reversed(list(boxes(text))):
        text = f"{text[: box.start]}0{text[box.end :]}"
    if _CALCULATION.search(text):
        return True
    return not bare_answer(text) and (len(re.findall(r"\d+", text)) > 1 or len(text.split()) > 15)
