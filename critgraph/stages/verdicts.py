"""Asking for a verdict in CTRL's words, and reading it as models write it."""

import re

from critgraph.stages.turn import Verdict

ASK_FOR_VERDICT = 'End with the line "Overall judgment: Correct" or "Overall judgment: Incorrect".'
PATTERN = "Overall judgment: (Correct|Incorrect)"

_MARKUP = re.compile(r"\\(?:boxed|text\w*)|[*_`#]")
_JUDGMENT = (
    r"(?:is\W{1,6})?(?:(?:the|this|your)(?: \w+){1,3}? is\W{1,6})?"
    r"(?P<hedge>(?:not|partially|partly|mostly|almost)(?: \w+ly)? )?(?P<word>(?:in)?correct|wrong)\b"
)
_ECHO = r"(?P<echo>\W{0,6}(?:or|/|\|)\W{0,6}(?:overall judge?ment\W{1,6})?(?:in)?correct)?"
# The first form that occurs is the one that counts. In prose, a judgment may be a court's.
_FORMS = [
    re.compile(rf"overall judge?ment\W{{1,12}}{_JUDGMENT}{_ECHO}"),
    re.compile(
        rf"(?:(?:verdict|judge?ment)\"? ?[:\n]|\b(?:my|final) (?:verdict|judge?ment))\W{{0,12}}{_JUDGMENT}{_ECHO}"
    ),
]
_SOLUTION_AFTER = re.compile(
    r"(?is)(?<=\n)(\W{0,6}overall judge?ment\W{1,12}(?:in)?correct[^\n]*)\n(?=.*(?:```|<solution>)).*"
)
_ALONE = re.compile(rf"\W*{_JUDGMENT}[^\w?]*")
_SUPPOSED = re.compile(r"\b(?:cannot|can.t|won.t|would|if|once|after|(?:not|never) (?:say|write|give))\b[^.!\n]*\Z")
# "Correct" approves unless it is a question, has a reservation, or goes on as in "Correct answer is 18".
_APPROVES = re.compile(
    r"(?![^.!\n]*(?:\?|\b(?:but|except|however|only|if|unless|(?:al)?though|apart)\b))"
    r"(?:[^\w\n]*(?:\n|\Z)| *[^\w ]| (?:and|as|because|since)\b)"
)


def read_verdict(text: str, *, cut_off: bool = False) -> Verdict:
    """The last verdict in a critique. An echo of both choices is none, and "partly correct" is incorrect."""
    text = _MARKUP.sub("", text).lower().strip()
    marked = ([found for found in form.finditer(text) if _asserted(found)] for form in _FORMS)
    alone = None if cut_off else _ALONE.fullmatch(text.rpartition("\n")[2])
    if not (stated := next(filter(None, marked), [alone])[-1]):
        return "unreadable"
    approving, hedge = stated["word"] == "correct", stated["hedge"] or ""
    if hedge.startswith("not") and not approving:
        return "unreadable"
    if hedge or not approving:
        return "incorrect"
    return "correct" if _APPROVES.match(stated.string, stated.end("word")) else "unreadable"


def without_solution(critique: str) -> str:
    """A critique less the solution that some critics, against their instructions, add after the judgment."""
    return _SOLUTION_AFTER.sub(r"\1", critique)


def _asserted(found: re.Match[str]) -> bool:
    supposed = _SUPPOSED.search(found.string, max(0, found.start() - 60), found.start())
    return not (found["echo"] or (supposed and found["word"] == "correct"))
