"""Recomputing the arithmetic that a solution spells out.

A false alarm costs a right answer, so a statement is false only if no fair reading makes it true.
"""

import re
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from critgraph.tasks.maths.calculator import calculate
from critgraph.tasks.maths.latex import LONGEST_ANSWER, tidy
from critgraph.tasks.maths.prose import sentences
from critgraph.tasks.maths.quantities import SCALE, SPELLED, quantity

_OTHER_ARITHMETIC = re.compile(
    r"(?i)\bbases?[ -]\W{0,3}(?:\d|two|three|four|five|six|seven|eight|nine|twelve|[bn]\b)|\d_\{?\d|mod\b"
    r"|\b(?:binary|octal|hexadecimal|modulo|modular|residues?|congruent to \W?\d|(?:units|last) digits?)\b"
    r"|\\equiv|\b[a-z] ?(?:\*|\\ast) ?[a-z] ?=|\boperat(?:ion|or) \W{0,2}(?:\*|\\ast|\\times)"
)
_RETRACTION = re.compile(r"(?i)\b(?:wrong|incorrect\w*|mistake\w*|error|wait|oops|typo|correction)\b")
_CALLED_OUT = re.compile(
    r"(?i)\b(?:false|actually|contradict\w*|impossible|absurd|extraneous|no solutions?|should have been)\b"
    r"|(?:\bnot|n't) (?:true|correct|right|possible|valid|hold|work|equal|a solution)|\\neq?\b|≠"
)
_NOT_ASSERTED = re.compile(r"(?i)\?|\b(?:if|whether|suppose|not|claims?|remainder|left over)\b")
# A clock time such as 0930, or a space that may be inside a number.
_AMBIGUOUS_NUMBER = re.compile(r"(?<![\d.,}!])0\d|\d, \d{3}\b| \. \d")
_WRAPPED = re.compile(
    r"(?:(?<=[-+/])|(?<= \*)|(?<=\\cdot)|(?<=\\times)) ?\n(?![-*•] |\d+[.)] )"
    r"|\n(?= {0,9}(?:\+|\\cdot|\\times))|(?<=\})\n(?=\\frac)"
)
_OPERATOR_WORD = (
    "of|times|plus|minus|by|over|twice|half|double|triple|than|or|sqrt|root|log|sin|cos|tan|"
    f"squared|cubed|dozens?|pairs?|choose|off|{SCALE}"
)
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\\(?:times|cdot)(?![a-z])|(?<=[\d)%]) [xX] (?=[\d(.])|(?<=\d)x(?=\d)", " * "),
        (r"\\div(?![a-z])", " / "),
        (r" +", " "),
        (r"(?<=\d),(?=\d{3}(?!\d))", ""),
        (r"(?<![\d.])(\d+) ?\\frac\{(\d+)\}\{(\d+)\}", r"\1 \2/\3"),
        (r"(?<![\d./^])(\d+) (\d+/\d+)", r"(\1+\2)"),
        (r"\^\{([^{}]*)\}", r"^(\1)"),
        *[(r"\\frac ?\{([^{}]*)\} ?\{([^{}]*)\}", r"((\1)/(\2))")] * 2,
        (r"\\boxed\{([^{}]*)\}", r"\1"),
        (r"& ?=|= ?&", "="),
        (r"^[-*•] |^\d+[.)] ", ""),
    ]
]
_UNIT_WORD = re.compile(
    rf"(?<=\d) (?!(?:{_OPERATOR_WORD}|and|from|less|more|because|since)\b)([a-z]{{3,}})(?= ?[-+*/=] ?[\d(.])"
)
_RUN = re.compile(r"(?:[-+*/^()=% \d]|\.(?=\d))+")
_JOINED_BEFORE = re.compile(
    r"(?:[^\s:;,.]|\d[:,.]|\), |\.\. ?|\\[a-zA-Z]+ |[}\]|!] |\b(?![aAI] )[a-zA-Z] |\d \w+ "
    rf"|\b(?i:{_OPERATOR_WORD}|{SPELLED}|(?:on|from) (?:day|week)s?) )$"
)
_JOINED_AFTER = re.compile(
    r"[^\s.,;:]|[.,:]\d|, \(\(|\.\.| (?:[\\{\[|]|\.\.|[a-zA-Z]\b(?<![aI])|(?i:[ap]\.?m\b)|o'clock|rem\b"
    rf"|(?:{_OPERATOR_WORD})\b|[a-zA-Z' /]+(?:[-+*/=]| x )|and (?:a half|\d+/|\(\()"
    r"|[a-z]+,? (?:and )?\d+ [a-z])"
)
_RESULT = re.compile(r"-?(?:\d*\.?\d+|\(\(-?\d+\)/\(\d+\)\)|\d+ ?/ ?\d+|\(\d+\+\d+/\d+\))%?")
_CONVERSIONS = (3, 7, 12, 16, 24, 60, 100, 1000, 3600)


class _Statement(NamedTuple):
    left: str
    right: str
    unit: str


def first_slip(question: str, text: str) -> str | None:
    """A message naming the first false statement in `text`, or `None`."""
    if _OTHER_ARITHMETIC.search(question) or _OTHER_ARITHMETIC.search(text):
        return None
    parts = sentences(_WRAPPED.sub(" ", text))
    last_retraction = max((n for n, part in enumerate(parts) if _RETRACTION.search(part)), default=-1)
    for n, sentence in enumerate(parts):
        if n <= last_retraction or "=" not in sentence or len(sentence) > LONGEST_ANSWER:
            continue
        if _NOT_ASSERTED.search(sentence) or _AMBIGUOUS_NUMBER.search(sentence):
            continue
        introduction = parts[n - 1] if n and parts[n - 1].endswith(":") else ""
        if _RETRACTION.search(introduction) or _CALLED_OUT.search(" ".join(parts[n : n + 2])):
            continue
        for statement in _statements(sentence):
            value = calculate(statement.left.replace("%", "/100"))
            if value is None or _could_hold(statement, sentence):
                continue
            left, right = _readable(statement.left), _readable(statement.right)
            if f"{left}={right}".replace(" ", "") not in "".join(question.split()):
                return f"The step {left} = {right} is false: {left} is {_written(value)}."
    return None


def _statements(sentence: str) -> Iterator[_Statement]:
    """Each `calculation = result` that no neighbouring symbol or word is a part of."""
    text = tidy(re.sub(r"(?<!\\)\$ ?\$|\\[)\]]|\\\\|\\q?quad", " ; ", sentence))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    if len({quantity(f"1 {word}").unit for word in _UNIT_WORD.findall(text)} - {""}) < 2:
        text = _UNIT_WORD.sub("", text)
    for run in _RUN.finditer(text):
        sides = [side.strip() for side in run[0].split("=")]
        before = text[: run.end() - len(run[0].lstrip())][-40:]
        after = text[run.start() + len(run[0].rstrip()) :][:60]
        if _JOINED_BEFORE.search(before) or (sides[0].startswith("-") and re.search(r"\w $", before)):
            sides[0] = ""
        if _JOINED_AFTER.match(after):
            sides[-1] = ""
        for n in range(1, len(sides)):
            if (_RESULT.fullmatch(sides[n]) or n < len(sides) - 1) and re.search(r"[\d)%] ?[-+*/^(]", sides[n - 1]):
                unit = re.match(r"(?: [a-z]+)?", after)
                yield _Statement(sides[n - 1], sides[n], quantity(f"1{unit[0] if unit else ''}").unit)


def _could_hold(statement: _Statement, sentence: str) -> bool:
    left, right, unit = statement
    stated = calculate(right.removesuffix("%"))
    if stated is None:
        return True
    if not _RESULT.fullmatch(right):
        # In a running chain, such as `3 + 4 = 7 * 2 = 14`, the result is a part of the next calculation.
        parts = [right[: operator.start()] for operator in re.finditer("[-+*/]", right)]
        candidates = {*map(calculate, parts + re.findall(r"[\d.]+", right)), *_readings(right)} - {None}
        return any(a is not None and abs(a - b) * 90 <= abs(b) for a in candidates for b in _readings(left))
    factors = {1}
    if re.search(r"(?i)%|cent|¢|pennies|\$0?\.\d", sentence):
        factors.add(100)
    if re.search(SCALE, sentence):
        factors.update((10**3, 10**6, 10**9))
    if unit and unit != "dollar":
        factors.update(_CONVERSIONS)
    for value in _readings(left):
        if _rounds_to(value, stated, statement) or (right.endswith("%") and _rounds_to(value * 100, stated, statement)):
            return True
        if any(stated in (value * factor, value / factor) for factor in factors):
            return True
    return False


def _readings(expression: str) -> Iterator[Fraction]:
    """`6 / 1/2` may divide by a half, `80 - 25%` may take off a quarter, and `2(1/2)` may be mixed."""
    for reading in {
        expression,
        re.sub(r"(?<![\d.])\d+/\d+(?![\d.])", r"(\g<0>)", expression),
        re.sub(r"(?<![\d.])(\d+) ?/ ?(\d+ ?/ ?\d+)", r"\1/(\2)", expression),
        re.sub(r"^(.+)([-+]) ?([\d.]+%)$", r"(\1)*(1\2\3)", expression),
        re.sub(r"(?<![\d.])(\d+) ?\((\d+/\d+)\)", r"(\1+\2)", expression),
        re.sub(r"\((\d+)\+(\d+/\d+)\)", r"(\1*\2)", expression),
    }:
        for percent in (
            re.sub(r"([\d.]+)%", r"(\1/100)", reading).replace("%", "/100"),
            reading.replace("%", ""),
        ):
            if (value := calculate(percent)) is not None:
                yield value


def _rounds_to(value: Fraction, stated: Fraction, statement: _Statement) -> bool:
    """Whether `stated` is `value` rounded either way, or differs only as rounded inputs would."""
    error = abs(value - stated)
    if re.search(r"\.\d{3}|\.(?:33|6[67])|3\.14", statement.left) and error * 90 <= abs(value):
        return True
    places = len(statement.right.removesuffix("%").partition(".")[2])
    return error == 0 if "/" in statement.right else error * 10**places < 1


def _readable(expression: str) -> str:
    text = re.sub(r"(?<![\d)])\(([\d.]+)\)(?!\()", r"\1", expression)
    return re.sub(r"^\(([^()]*)\)$", r"\1", text)


def _written(value: Fraction) -> str:
    if value.denominator == 1 or abs(value) > 10**9:
        return str(value)
    return f"{float(value):.15g}" if 10**6 % value.denominator == 0 else f"about {float(value):.6g}"
