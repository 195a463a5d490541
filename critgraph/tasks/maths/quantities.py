"""Reading a tidy answer as a number and a unit."""

import re
from fractions import Fraction
from typing import NamedTuple

NUMBER = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+"

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(_SMALL.split())}
_WORDS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_WORD = "|".join(_WORDS)
SCALE = "|".join(_SCALES)
SPELLED = rf"\b(?:{_WORD})\b(?:[ -](?:{_WORD}|(?:{SCALE})(?: and(?= (?:{_WORD})\b))?)\b){{0,12}}"

_MEASURES = (
    "mm millimeter, cm centimeter, m meter, km kilometer, in inch inches, ft foot feet, yd yard, mi mile, "
    "mg milligram, g gram, kg kilogram, lb pound, oz ounce, ml milliliter, l liter, gal gallon, "
    "s sec second, min minute, h hr hour, day, week, month, year, cent, dollar usd, euro, "
    "deg degree, rad radian, am, pm, mph"
)
_UNITS = {name: names.split()[0] for names in _MEASURES.split(",") for name in names.split()}
# Words that change or withdraw the number before them.
_NOT_UNIT = re.compile(
    r"(?i)(?:squared|cubed|factorial|halves|(?:third|fourth|fifth)s?|plus|minus|and|or|sin|cos|tan|log)\b"
    r"|.*\b(?:not|maybe|wrong|incorrect|or (?:more|less))\b"
)
_TRAILING_WORDS = re.compile(r"(?:(?<=[\d})%])|(?<=\\pi)) ?((?:[a-zA-Z][a-zA-Z '/.-]*)(?:\^\{[23]\})?)$")
_DECIMAL = re.compile(rf"({NUMBER})(?:(?:[eE]| ?\\(?:times|cdot) ?10\^)\{{?([-+]?\d{{1,3}})\}}?)?")
_FRACTION = re.compile(r"(?:(\d+)(?: |(?=\\)))?(?:\\frac\{(-?\d+)\}\{(-?\d+)\}|(\d+) ?/ ?(\d+))")


class Quantity(NamedTuple):
    text: str
    """The answer without its unit."""

    value: Fraction | None
    """Its value if it is a plain number; for a percentage, the number before the sign."""

    unit: str
    """A known measure, a base such as `_8`, `%`, or nothing."""


def quantity(text: str) -> Quantity:
    """Split a tidy answer, such as `1.5 million dollars`, into its parts."""
    text = re.sub(rf"(?i)^(minus |negative )?({SPELLED})", _in_digits, text)
    if based := re.fullmatch(r"(\d+) ?_ ?\{? ?(\d+)\}?", text):
        return Quantity(text, Fraction(based[1]), f"_{based[2]}")
    text = re.sub(r" degrees ?(?=[^ a-zA-Z]|and |or )", " ", text).replace(" ,", ",")
    text, words = _split_unit(re.sub(r"^(-?\d+)(?:st|nd|rd|th)\b", r"\1", text))
    if words[:1] in (["am"], ["pm"]):
        text = text.removesuffix(":00")
    unit = "%" if text.endswith("%") else ""
    value = number(text.removesuffix("%").strip())
    while words and words[0] in _SCALES:
        scale = _SCALES[words.pop(0)]
        text, value = rf"({text}) \cdot {scale}", None if value is None else value * scale
    return Quantity(text, value, unit or next(filter(None, map(_measure, words[:2])), ""))


def number(text: str) -> Fraction | None:
    """The exact value of an integer, decimal, fraction or mixed number."""
    sign = -1 if text.startswith("-") else 1
    text = re.sub(r"^[-+] ?", "", text)
    if re.fullmatch(r"\d{1,3}(?: \d{3})+(?:\.\d+)?|\d{1,3}(?:, 0\d\d)+", text):
        text = text.replace(" ", "")
    if decimal := _DECIMAL.fullmatch(text):
        return sign * Fraction(f"{decimal[1].replace(',', '')}e{decimal[2] or 0}")
    if (parts := _FRACTION.fullmatch(text)) and (below := int(parts[3] or parts[5])):
        return sign * (int(parts[1] or 0) + Fraction(int(parts[2] or parts[4]), below))
    return None


def plain(text: str) -> str:
    """A tidy answer without its unit; a decimal number also loses separators and needless zeros."""
    text, value, unit = quantity(text)
    if unit in ("am", "pm"):
        return f"{text} {unit}"
    if value is None or re.search(r"frac|/|_", text):
        return text
    places = 0
    while value.denominator > 1:
        value, places = value * 10, places + 1
    digits = str(abs(value)).rjust(places + 1, "0")
    digits = f"{digits[:-places]}.{digits[-places:]}" if places else digits
    return "-" * (value < 0) + digits + "%" * (unit == "%")


def _split_unit(text: str) -> tuple[str, list[str]]:
    tail = _TRAILING_WORDS.search(text)
    if not tail or _NOT_UNIT.match(tail[1]):
        return text, []
    words = re.findall(r"[a-z]+", tail[1].lower().replace(".", ""))
    spaced, known = tail[0].startswith(" "), bool(_measure(words[0]))
    # `2m` and `2 xy` are algebra; `2 m`, `2cm` and `2 apples` are not.
    is_unit = (known or len(words[0]) > 2 or words[0] in ("sq", "of")) if spaced else known and words[0][1:]
    if is_unit or (spaced and len(words) > 1 and len(words[1]) > 2):
        # A list may give the unit after each of its parts.
        return re.sub(rf" {re.escape(tail[1])}\b ?(?=,| and| or)", " ", text[: tail.start()]), words
    return text, []


def _measure(word: str) -> str:
    word = word.replace("tre", "ter")
    return _UNITS.get(word) or (_UNITS.get(word.removesuffix("s"), "") if len(word) > 2 else "")


def _in_digits(spelled: re.Match[str]) -> str:
    if re.match(r"(?i)[ -](?:half|third|quarter|fourth|fifth)", spelled.string[spelled.end() :]):
        return spelled[0]
    total = group = 0
    for word in re.split("[ -]", spelled[2].casefold()):
        if word == "hundred":
            group *= 100
        elif word in _SCALES:
            total, group = total + group * _SCALES[word], 0
        else:
            group += _WORDS.get(word, 0)
    return f"{'-' if spelled[1] else ''}{total + group}"
