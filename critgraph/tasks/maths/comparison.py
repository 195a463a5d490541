"""Deciding whether two tidy answers are equal."""

import re
from fractions import Fraction

from critgraph.tasks.maths.quantities import Quantity, quantity
from critgraph.tasks.maths.verifier import verify

_ASSIGNMENT = re.compile(r"([a-zA-Z]) ?= ?([^=]+)")
_NEEDLESS_SPACE = re.compile(r"(?<!\d) | (?!\d)")
_CLOCK = re.compile(r"0?(\d{1,2}:\d\d(?::\d\d)?)")
_WORD = re.compile(r"(?<![\\a-zA-Z])(?!sin|cos|tan|cot|sec|csc|log|and)(?:[a-zA-Z]{3,}|[Nn]o\b)")


def equal(gold: str, answer: str) -> bool | None:
    """Whether `answer` equals `gold`. `None` means that it could not be decided."""
    if _NEEDLESS_SPACE.sub("", gold) == _NEEDLESS_SPACE.sub("", answer):
        return True
    first, second = _ASSIGNMENT.fullmatch(gold), _ASSIGNMENT.fullmatch(answer)
    if first and not re.search("[=<>]", answer):
        gold = first[2]
    elif second and not re.search("[=<>]", gold):
        answer = second[2]
    left, right = quantity(gold), quantity(answer)
    if left.unit and right.unit and left.unit != right.unit:
        return False
    if left.value is not None and right.value is not None:
        return any(_close(a, b) for a, b in _readings(left, right, left.value, right.value))
    clocks = [_CLOCK.fullmatch(side.text.replace(" ", "")) for side in (left, right)]
    if clocks[0] and clocks[1]:
        return clocks[0][1] == clocks[1][1]
    if _is_words(left.text) or _is_words(right.text) or _is_letter(left.text, right.text):
        return _words(left.text) == _words(right.text)
    return left.text == right.text or verify(_formula(left), _formula(right))


def _readings(left: Quantity, right: Quantity, a: Fraction, b: Fraction) -> list[tuple[Fraction, Fraction]]:
    """`25%` answers both "what percentage?" (25) and "what share?" (0.25)."""
    return [(a, b), (a / 100 if left.unit == "%" else a, b / 100 if right.unit == "%" else b)]


def _close(a: Fraction, b: Fraction) -> bool:
    """Equal, or one of them is the other as a printed float."""
    printed = any(n.denominator > 10**11 and 10**30 % n.denominator == 0 for n in (a, b))
    return a == b or (printed and abs(a - b) * 10**14 < abs(a))


def _is_words(text: str) -> bool:
    return bool(_WORD.search(text)) and not re.search(r"[\\^+=]", text) and not re.search(r"\d[a-z]", text)


def _is_letter(*texts: str) -> bool:
    return all(re.fullmatch(r"\(?[a-zA-Z]\)?", text) for text in texts)


def _words(text: str) -> list[str]:
    return [word for word in re.findall(r"-?\d+|\w+", text.casefold()) if word not in ("the", "and")]


def _formula(side: Quantity) -> str:
    """LaTeX that math-verify reads exactly: it would round decimals and drop parts joined by words."""
    if side.value is not None:
        return rf"\frac{{{side.value.numerator}}}{{{side.value.denominator}}}" + r"\%" * (side.unit == "%")
    text = re.sub(r",? \b(?:and|or)\b ", ", ", side.text).replace("%", r"\%")
    text = re.sub(r"(?<![\\a-zA-Z])(?=(?:sin|cos|tan|cot|sec|csc|log|ln)\b)", r"\\", text)
    text = re.sub(r"(\d*)\.(\d*)\\overline\{?(\d+)\}?", _repeating, text)
    return re.sub(r"(?<!\d)(\d*)\.(\d+)", lambda m: _fraction(Fraction(m[0])), text)


def _repeating(decimal: re.Match[str]) -> str:
    whole, fixed, period = decimal.groups()
    tail = Fraction(int(period), (10 ** len(period) - 1) * 10 ** len(fixed))
    return _fraction(Fraction(f"0{whole}.{fixed}0") + tail)


def _fraction(value: Fraction) -> str:
    return rf"\frac{{{value.numerator}}}{{{value.denominator}}}"
