"""Reading the result that a sentence states."""

import re

from critgraph.tasks.maths.latex import LONGEST_ANSWER, tidy
from critgraph.tasks.maths.quantities import NUMBER, SCALE, SPELLED, quantity

_BREAK = re.compile(r"\n|(?<=[.!?]) +(?=[A-Z\\])|(?<=[.!?]\*\*) ")
_DOUBT = re.compile(
    r"(?i)\?|\b(?:cannot|unable|sorry|unsure|maybe|perhaps|might|either|wait|hmm+|try|"
    r"guess|suppose|wrong|incorrect|impossible|let)\b"
)
_NEGATION = re.compile(r"(?i)n['\u2019]t\b|\bnot\b")
_DENIAL = re.compile(
    r"(?i)(?:n['\u2019]t|\bnot) (?:\W?\d|equal|true|right|correct|possible|valid|hold|work|sure|the answer)"
)
_WORK_AHEAD = re.compile(
    r"(?i)\W*(?:\d+[.)] )?(?:step|first|next|then|now,? (?:we|I)|given|we know|find|compute|calculate|solve|"
    r"evaluate|simplify|determine|express|what|how|add|subtract|multiply|divide)\b"
    r"|.*\b(?:we|I) (?:need|must|will|should)\b"
)
_SIGN_OFF = re.compile(r"(?i)\b(?:hope|let me know|feel free|anything else|other questions)\b")
_AMOUNT = re.compile(
    r"(?<![\w.^{/:])(?:\d{1,2}:\d\d(?: ?[ap]\.?m)?|-?(?:\d+ ?)?\\frac\{\d+\}\{\d+\}|-?(?:\d+ )?\d+/\d+|"
    rf"-?(?:{NUMBER}))(?:%| (?:{SCALE})\b)?(?![\w^]|-[a-z]|[.,]\d)"
)
_CIRCUMSTANCE = re.compile(
    r"(?i)(?<!total )\b(?:after|before|in|for|over|per|on|at|with|within|during|of|from|to|by|among|across|"
    r"every|each|all|the|these|those|his|her|their|buy|buying|day|week)(?: (?:the|first|last|next))* $"
)
_MATH = re.compile(r"\\\[(.+?)\\\]|\\\((.+?)\\\)|(?<!\\)\$([^$]+)\$(?!\d)")


def sentences(text: str) -> list[str]:
    """The sentences and lines of `text` that hold a word or a number."""
    return [part.strip() for part in _BREAK.split(text) if re.search(r"[^\W_]", part)]


def is_value(text: str) -> bool:
    """Whether tidy `text` is a number or a formula, with at most a unit after it."""
    formula = re.sub(r"\\(?:begin|end)\{\w+\}|\\[a-zA-Z]+|\b(?:and|or|sin|cos|tan|log)\b", "0", quantity(text).text)
    if re.search(r"[a-zA-Z]{4}|(?<![\w^])[a-zA-Z]{2,3}(?: [a-zA-Z\d]|$)|\?|[-+=*/(^]$", formula):
        return False
    return bool(re.search(r"\d|[a-z] ?[-+^/=] ?[a-z]|^\(?[a-zA-Z]\)?$", formula))


def doubts(sentence: str) -> bool:
    """Whether `sentence` asks, denies or hedges."""
    return bool(_DOUBT.search(sentence) or (_DENIAL if "=" in sentence else _NEGATION).search(sentence))


def closing_result(text: str) -> str | None:
    """The one result that the last sentence of `text` states."""
    closing = sentences(text[-4 * LONGEST_ANSWER :])
    while closing and _SIGN_OFF.search(closing[-1]):
        closing.pop()
    if not closing or len(closing[-1]) > LONGEST_ANSWER:
        return None
    if _WORK_AHEAD.match(closing[-1]) and not re.search(r"=|\b(?:get|gives)\b", closing[-1]):
        return None
    return stated_result(closing[-1])


def stated_result(sentence: str) -> str | None:
    """The result in `sentence`, tidy, if it plainly states exactly one."""
    if doubts(sentence) or sentence.endswith((*":,+-/=(", " *", "...")):
        return None
    text = re.split(r"\brounds? (?:up |down )?to |(?<=\d) ?(?:\\approx|≈) ?", tidy(sentence))[-1]
    if "=" in text:
        return _right_side(text)
    if is_value(text):
        return text
    for marked in (
        re.findall(r"\*\*([^*]+)\*\*", sentence),
        ["".join(m) for m in _MATH.findall(sentence)][-1:],
    ):
        values = [value for value in map(tidy, marked) if is_value(value)]
        if len(values) == 1 and ("**" in sentence or text.endswith(values[0])):
            return values[0]
    if re.search(r"[\\^](?!frac)|\d ?[+*] ?\d|\d - \d", text):
        return None
    amounts = list(_AMOUNT.finditer(text)) or [m for m in re.finditer(SPELLED, text) if m[0] != "one"]
    if len({amount[0] for amount in amounts}) > 1:
        amounts = [amount for amount in amounts if not _CIRCUMSTANCE.search(text[: amount.start()][-40:])]
    if len({amount[0] for amount in amounts}) != 1:
        return None
    with_unit = re.match(r"(?: [a-z]+)?", text[amounts[0].end() :])
    result = amounts[0][0] + (with_unit[0] if with_unit else "")
    return result if quantity(result).unit else amounts[0][0]


def leading_value(text: str) -> str | None:
    """The value that tidy `text` starts with, before any aside or explanation."""
    if is_value(text):
        return text
    head = re.split(r", (?=[a-z]{2})| \((?=[^()]*[a-z]{3})| (?:because|since|after|for|in|when|which) ", text)[0]
    return head if is_value(head) else None


def _right_side(text: str) -> str | None:
    left, _, right = text.rpartition("=")
    if re.search(r"\b[a-z] ?=[^=]*(?:\band|\bor|,) [a-z] ?$", left):
        return None
    # An equation that still has its unknown on the left is a step, not a result.
    if "=" not in left and re.search(r"\d[a-z]\b(?! ?\d)|\b[a-wyz] ?[-+^]|\bx ?[-+^]", left):
        return None
    first = re.match(
        rf"-?(?:{NUMBER})%?(?= [a-z]{{3,}} [a-z]+|/[a-z]{{3}})(?!.* (?:or|plus|minus|times) )", right.strip()
    )
    value = leading_value(right.strip()) or (first and first[0])
    if value and value.isalpha():
        return None
    return value if value and not re.search(r"\d ?(?:[+*]|\\times|- ) ?\d", value) else None
