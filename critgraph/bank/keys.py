"""The texts of a lesson that a program reads: the keys by which it is found, and the claim that it makes."""

from critgraph.bank.lesson import Lesson
from critgraph.bank.queries import question_keys
from critgraph.bank.shapes import code_in
from critgraph.rules.conflicts import Claim
from critgraph.tool_calls import read_calls

MOST_KEYS = 5
_LONGEST_STATEMENT = 600
_FEWEST_WORDS = 4


def keys_of(lesson: Lesson) -> list[str]:
    """The texts whose vectors find a lesson: its question first, then its rule and its correction."""
    asked = question_keys(lesson.earlier, lesson.question) if lesson.question else []
    correction = _prose(lesson.correction)
    # A label or a bare value would tie all the lessons that share it.
    if correction and len(correction.split()) < _FEWEST_WORDS and correction.isascii():
        correction = None
    return list(dict.fromkeys(filter(None, [*asked, lesson.rule, correction])))[:MOST_KEYS]


def claim_of(lesson: Lesson) -> Claim | None:
    """What a lesson tells a model is true, if it says so in a few sentences of prose."""
    if not (text := lesson.rule or (_prose(lesson.correction) if lesson.verbatim else None)):
        return None
    turns = [*(said for role, said in lesson.earlier if role == "user"), lesson.question or ""]
    return Claim(text, "\n".join(turns)[-_LONGEST_STATEMENT:], (lesson.mistake or "")[-_LONGEST_STATEMENT:])


def _prose(correction: str | None) -> str | None:
    """A correction that states something, unlike code, a tool call or a long worked solution."""
    if not correction or len(correction) > _LONGEST_STATEMENT or code_in(correction) or read_calls(correction):
        return None
    return correction
