"""The facts in a text: its sentences, quantities, content words and negation.

The word lists are English. In other languages digits, currency signs and content words are still read.
"""

import re
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["money", "percent", "duration", "time", "weekday", "date", "measure", "count", "number"]


@dataclass(frozen=True)
class Quantity:
    """An amount, a time or a day. Two are equal if they mean the same, however they were written.

    `value` is in seconds for a duration, minutes after midnight for a time, days after Monday for a weekday,
    and 100 * month + day for a date. `unit` is a currency, a base unit such as "kg", or the stem of what is counted.
    `text` is what was read, and `start` is its place in the whole text.
    """

    kind: Kind
    value: float
    unit: str = ""
    text: str = field(default="", compare=False)
    start: int = field(default=0, compare=False)


def _words(text: str) -> list[str]:
    return text.split()


def _units(kind: Kind, unit: str, **sizes: float) -> dict[str, tuple[Kind, str, float]]:
    return {name: (kind, unit, size) for names, size in sizes.items() for name in names.split("_")}


_DAY = 86_400
_YEAR = 365 * _DAY
_UNITS = {
    **_units("duration", "", second_sec=1, minute_min=60, hour_hr_h=3600, day=_DAY, week_wk=7 * _DAY),
    **_units("duration", "", fortnight=14 * _DAY, month=30 * _DAY, year_yr=_YEAR, decade=10 * _YEAR),
    **_units("percent", "", percent=1, **{"%": 1, "per cent": 1}),
    **_units("money", "$", dollar_usd_buck=1, cent=0.01, **{"$": 1}),
    **_units("money", "€", euro_eur=1, **{"€": 1}),
    **_units("money", "£", pound_gbp_quid=1, pence_p=0.01, **{"£": 1}),
    **_units("money", "¥", yen_jpy_yuan=1, **{"¥": 1}),
    **_units("money", "₹", rupee_inr=1, **{"₹": 1}),
    **_units("measure", "kg", kg_kilo_kilogram=1, g_gram=1e-3, mg=1e-6, lb=0.4536, oz_ounce=0.02835),
    **_units("measure", "m", km_kilometre_kilometer=1e3, m_metre_meter=1, cm=0.01, mm=1e-3, mile=1609, ft_feet=0.3048),
    **_units("measure", "l", l_litre_liter=1, ml=1e-3),
    **_units("measure", "GB", tb_terabyte=1e3, gb_gigabyte_gig=1, mb_megabyte=1e-3, kb=1e-6),
    **_units("measure", "Mbps", gbps=1e3, mbps=1),
}
_ONES = "zero one two three four five six seven eight nine ten eleven twelve"
_TEENS = "thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = dict(zip(_words(f"{_ONES} {_TEENS} {_TENS}"), [*range(20), *range(20, 100, 10)], strict=True))
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000, "k": 1000, "million": 1_000_000}
_WEEKDAYS = _words("monday tuesday wednesday thursday friday saturday sunday")
_MONTHS = _words("january february march april may june july august september october november december")
_NEGATIONS = _words("no not never cannot cant dont none nothing nowhere nobody neither nor non")
_STOP_WORDS = frozenset(
    _NEGATIONS
    + _words(
        """a about above actually after again all also always am an and another any anything are as at be because been
        before being below between both but by can could did do does during each either else even ever every for from
        had has have having he hello her here hi him his how however i if in instead into is it its just least less many
        may me might more most much must my now of off on once one only onto or other our ours out over own per please
        rather same shall she should so some something still such than thank thanks that the their them then there
        these they this those through till to too under unless until up upon us very via was we were what when where
        whether which while who whom whose why will with within without would yes yet you your yours"""
    )
)

_SMALL = "|".join(_NUMBERS)
_LARGE = "dozen|hundred|thousand|million"
_SPELT = rf"(?:{_SMALL}|{_LARGE})\b(?:(?:[ -]|(?<=red|and)[ ]and[ ])(?:{_SMALL}|{_LARGE})\b){{0,8}}"
_DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,5}(?:\.\d{1,6})?|\d{1,30}(?:[.,]\d{1,6})?)(?!\d)"
_NUMBER = rf"(?:{_DIGITS}(?:k\b|[ ](?:{_LARGE})\b)?|{_SPELT})"
_UNIT = "|".join(map(re.escape, sorted(_UNITS, key=len, reverse=True)))
_MONTH = "|".join(f"{month[:3]}(?:{month[3:]})?" for month in _MONTHS)
_HALF_DAY = r"(?:[ap]\.m\b\.?|[ap]m\b|in[ ]the[ ](?:morning|afternoon|evening)|at[ ]night)"
_QUANTITY = re.compile(
    rf"""(?<![a-z\d_#])(?<![a-z]-(?=\d{{3}}))(?<!\d[.,](?=\d))(?:
      (?P<day>{"|".join(_WEEKDAYS)}|(?-i:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b(?![ ][a-z]{{4}}))s?\b
    | (?P<noon>noon|midday|midnight)\b
    | \d{{4}}-(?P<iso>\d\d-\d\d)\b
    | (?P<date>\d\d?(?:st|nd|rd|th)?[ ](?:of[ ])?(?:{_MONTH})|(?:{_MONTH})[ ]\d\d?(?:st|nd|rd|th)?)\b
    | (?P<hour>\d\d?|(?:{_SMALL})\b)(?:[:.](?P<minute>[0-5]\d))?
      (?:(?:[ ]o.clock)?[ ]?(?P<half_day>{_HALF_DAY})|[ ]o.clock|(?<=:\d\d)(?!\d))
    | (?P<sign>[$€£¥₹]|usd|eur|gbp)[ ]?(?P<price>{_NUMBER})
    | (?:(?P<number>{_NUMBER})|(?P<article>half[ ]an?|an?)(?=[ ]))(?P<half>[ ]and[ ]a[ ]half)?
      (?:[ -]?(?:(?:business|working|calendar|full|more)[ -])?(?P<unit>{_UNIT})s?(?![a-z\d])
        |(?(article)(?!)|(?:st|nd|rd|th)?(?![a-z\d_])))
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_RANGE = re.compile(r" ?[-\u2013] ?| (?:to|or|and|until) ")
_NEXT_WORD = re.compile(r"[ -]([^\W\d_]+)")
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])"
_WORD = re.compile(rf"([{_UNSPACED}]+)|({_LETTER}+)(['\u2019][a-z]+)?")
_NEGATION = re.compile(rf"\b(?:{'|'.join(_NEGATIONS)})\b|n['\u2019]t\b", re.IGNORECASE)
_BULLET = re.compile(r"\s*(?:[-*•#>]+|\d{1,3}[.)])\s+")
_END = re.compile(r"[.!?][\"')\u201d]?(?=\s)|[。\uff01\uff1f।]|\s•")
_ABBREVIATION = re.compile(r"\b(?:mrs?|ms|dr|prof|st|vs|approx|incl|e\.g|i\.e)\.$", re.IGNORECASE)
_MAY_END = re.compile(r"\b(?:[a-z]\.[a-z]|etc|no|min|max|inc|ltd)\.$", re.IGNORECASE)


def sentences(text: str) -> list[str]:
    """The sentences of a text, in order. A line or a bullet is a sentence too, and loses its marker."""
    found = []
    for line in text.splitlines():
        start = bullet.end() if (bullet := _BULLET.match(line)) else 0
        for end in _END.finditer(line, start):
            before, after = line[max(0, end.end() - 8) : end.end()], line[end.end() : end.end() + 12].lstrip()
            goes_on = not after[:1].isupper() or after.lower().startswith(tuple(_WEEKDAYS))
            if not _ABBREVIATION.search(before) and not (_MAY_END.search(before) and goes_on):
                found.append(line[start : end.end()].rstrip("•"))
                start = end.end()
        found.append(line[start:])
    return [sentence.strip() for sentence in found if any(map(str.isalnum, sentence))]


def quantities(text: str) -> list[Quantity]:
    """The quantities in a text, in order. A range gives its two ends: "3-5 days" is 3 days and 5 days."""
    found: list[Quantity] = []
    following: re.Match[str] | None = None
    for match in reversed(list(_QUANTITY.finditer(text))):
        is_range = following and _RANGE.fullmatch(text, match.end(), following.start())
        if read := _read(match, following if is_range else None):
            found.append(Quantity(read[0], round(read[1], 6), read[2], match[0], match.start()))
        following = match
    return found[::-1]


def content_words(text: str) -> list[str]:
    """The stems of the words that say what a text is about, in order: no stop words and no quantities.

    What is counted stays ("bag" of "2 bags"). A script without spaces gives its pairs of characters.
    """
    return [stem(word) for word in plain_words(text)]


def plain_words(text: str) -> list[str]:
    """The content words of a text in lower case, before they are stemmed."""
    letters = list(text)
    for quantity in quantities(text):
        letters[quantity.start : quantity.start + len(quantity.text)] = " " * len(quantity.text)
    found = []
    for unspaced, word, ending in _WORD.findall("".join(letters).casefold()):
        if unspaced:
            found += [unspaced[first : first + 2] for first in range(max(1, len(unspaced) - 1))]
        elif word not in _STOP_WORDS and ending[1:] != "t":
            found.append(word)
    return found


def negated(text: str) -> bool:
    """Whether a text has a word of negation, such as "not", "never" or "can't"."""
    return bool(_NEGATION.search(text))


def stem(word: str) -> str:
    """A lower-case word without its English ending, so that "ships", "shipped" and "shipping" are one."""
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-3] + "y" if word.endswith("ies") and len(word) > 4 else word[:-1]
    for ending in ("ation", "able", "ment", "ing", "ery", "ed", "er", "al", "ly"):
        if word.endswith(ending) and len(word) - len(ending) >= (3 if ending in ("ing", "ed", "ment") else 4):
            word = word.removesuffix(ending)
            break
    word = word.removesuffix("er") if len(word) > 6 else word
    word = word.removesuffix("e") if len(word) > 3 else word
    if len(word) > 3 and word[-1] == word[-2] and word[-1].isalpha():
        word = word[:-1]
    return word[:-1] + "i" if word.endswith("y") else word


def _read(match: re.Match[str], range_end: re.Match[str] | None) -> tuple[Kind, float, str] | None:
    """The kind, value and unit of a match. The start of a range borrows the unit of its end."""
    if match["day"]:
        return "weekday", [day[:3] for day in _WEEKDAYS].index(match["day"][:3].casefold()), ""
    if match["noon"]:
        return "time", 0 if match["noon"].casefold() == "midnight" else 720, ""
    if match["iso"]:
        return "date", int(match["iso"].replace("-", "")), ""
    if date := (match["date"] or "").casefold():
        month = next((number for number, name in enumerate(_MONTHS, 1) if name[:3] in date), 0)
        return "date", 100 * month + int(re.sub(r"\D", "", date)), ""
    if match["hour"]:
        return "time", _clock(_value(match["hour"]), match) + int(match["minute"] or 0), ""
    before = match.string[max(0, match.start() - 12) : match.start()].casefold()
    value = _value(match["price"] or match["number"] or match["article"]) + (0.5 if match["half"] else 0)
    name = match["sign"] or match["unit"] or (range_end["unit"] if range_end else "")
    if name and name.casefold() in _UNITS:
        kind, unit, size = _UNITS[name.casefold()]
        is_rate = re.search(r"(?:\d|once|twice|times|days|hours|dollars|euros|pounds) $", before)
        if match["article"] and (is_rate or name.casefold() == "second"):
            return None
        if size == 30 * _DAY and value % 12 == 0:
            size = _YEAR / 12
        return kind, value * size, unit
    if range_end and range_end["hour"] and value <= 24:
        start, end = _clock(value, range_end), _clock(_value(range_end["hour"]), range_end)
        return "time", start if start <= end else start % 720, ""
    noun = _NEXT_WORD.match(match.string, (range_end or match).end())
    if match[0].casefold() == "one" and re.search(r"\b(?:no|the|this|that|which|an? \w+|the \w+) $", before):
        return None
    if before == "-" or before.endswith(" -"):
        value = -value
    if noun and noun[1].casefold() not in _STOP_WORDS:
        return "count", value, stem(noun[1].casefold())
    return "number", value, ""


def _clock(hour: float, match: re.Match[str]) -> float:
    half_day = (match["half_day"] or "").casefold()
    if half_day:
        hour = hour % 12 + (0 if half_day.startswith(("am", "a.")) or "morning" in half_day else 12)
    return hour % 24 * 60


def _value(number: str) -> float:
    """The value of digits or of number words. A comma is a decimal point unless three digits follow it."""
    number = re.sub(r",(?=\d{3}(?!\d))", "", number.casefold()).replace(",", ".")
    total = part = 0.0
    for word in re.findall(r"[\d.]+|[a-z]+", number):
        if word in _SCALES:
            part = (part or 1) * _SCALES[word]
            if _SCALES[word] >= 1000:
                total, part = total + part, 0
        elif word[0].isdigit():
            part += float(word)
        else:
            part += _NUMBERS.get(word, 0)
    return {"a": 1, "an": 1, "half a": 0.5, "half an": 0.5}.get(number, total + part)
