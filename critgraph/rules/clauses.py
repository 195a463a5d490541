"""Telling what a text says in general from what it says of one customer, clause by clause."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from critgraph.rules.facts import Quantity, content_words, negated, quantities, sentences
from critgraph.rules.personal import people, personal_details


def any_of(words: str) -> re.Pattern[str]:
    """A pattern for any of some whole words, given with bars between them, in either case."""
    return re.compile(rf"\b(?:{words})\b", re.IGNORECASE)


_CONDITION = "if|when|whenever|unless|until|before|without|except|even|once(?! a| per)"
_BREAK = re.compile(
    rf"[;()\u2014]|[:,] | [-\u2013] |(?<=[a-z]) that (?=\w+s )|"
    rf" (?=(?:so|but|because|since|which|instead of|rather than|{_CONDITION})\b)|"
    r" and (?=(?:s?he|we|you|they|it|his|her|your|their|the|do|don|never|not|can|cannot|must|will|is|are)\b)"
)
_OPENS_CONDITION = re.compile(rf"(?i)(?:{_CONDITION}|instead of|rather than|because|since|for|regardless)\b")
_ONE_CUSTOMER = any_of(
    r"(?<!\bor )(?<!/)(?:s?he|hi[sm]|hers?)(?! or (?:s?he|hi[sm]|her)|/)|my|in (?:this|your) case|"
    r"this (?:customer|guest|patient|client|user|passenger|tenant|member|caller)"
)
_STORY = any_of(
    r"I(?:['\u2019](?:ve|ll)| have| will| was)|ago|yesterday|tomorrow|tonight|last (?:week|month|night)|"
    r"this (?:one|order|booking)|"
    r"^(?:I )?(?:hope|enjoy|good luck|congratulations|have (?:fun|a \w+ (?:trip|time|stay))|sorry (?:about|to))|"
    r"(?<!if )(?<!once )(?<!when )(?:I|you) (?:were|bought|paid|\w{3,}ed)"
)
_LONE_NAME = re.compile(r"(?:[^\W\d_a-z][\w'\u2019-]+ ?){1,4}[.!?]?")
LIST_OF_NAMES = re.compile(r"\b(?:[A-Z]\w{1,30}, ){1,20}[A-Z]\w{1,30},? (?:and|or) [A-Z]\w{1,30}")
_YOU = any_of("your?|yours")
_LIMIT = re.compile(
    r"(?i)\b(?:within|up to|least|most|over|under|than|after|before|beyond|above|below|until|every|first|"
    r"max(?:imum)?|min(?:imum)?|limit(?:ed)?|cap(?:ped)?|exceeds?|flat)(?: (?:of|is|to|at|the))? $"
)
_UP_TO = any_of("within|up to|at most|under|(?:less|fewer|no more|no later) than|below|maximum")
_BEYOND = any_of("after|at least|over|(?:more|later) than|beyond|above|minimum|exceeds?")
_RATE = re.compile(r"(?i)(?: \w+)?(?: (?:per|each|or (?:more|less|over))\b| an? (?:night|day|week|month|year|hour)|/)")
_PUBLIC_NUMBER = any_of(
    r"call|dial|ring|hotline|helpline|line|desk|error|form|port|limit|(?:get|return)s? an? [45][0-2]\d"
)
_PRICE = any_of(r"fees?|costs?|charges?|prices?|deposit|limit|surcharge|excess|copay|fine")
_EVERY_TIME = any_of("whenever|(?:each|every) time")
_SUM = re.compile(
    r"(?i)\b(?:total|altogether|balance|(?:ll|will) (?:get|receive)|owes?|owed|comes? to|works? out|"
    r"makes|here|leaves|back|(?:refund|amount|bill|payout) (?:is|of|would|will|should))\b|=|^(?:which|that)\b"
)


@dataclass(frozen=True)
class Clause:
    """A part of a sentence."""

    text: str
    sentence: str

    @cached_property
    def words(self) -> set[str]:
        return set(content_words(self.text))

    @cached_property
    def vocative(self) -> bool:
        """Whether it is a name alone, set off by a comma: "We found it, Ann." but not "our courier, Swift"."""
        name = re.escape(self.text)
        if not _LONE_NAME.fullmatch(self.text) or re.search(rf"\b[Oo]ur [\w ]{{1,30}}, {name}", self.sentence):
            return False
        return bool(re.search(rf", {name}|^{name},", self.sentence))

    @cached_property
    def personal(self) -> bool:
        """Whether it is about one customer."""
        names_someone = self.vocative or people(self.text) or personal_details(self.text)
        return bool(names_someone or speaks_of_one(self.text) or _STORY.search(self.text))

    @property
    def consequence(self) -> bool:
        """Whether it says what follows, which is mostly what follows for this customer."""
        return self.text.lower().startswith("so ")

    @property
    def general(self) -> bool:
        """Whether it is neither about one customer nor addressed to one."""
        return not self.personal and not _YOU.search(self.text)

    @property
    def conditional(self) -> bool:
        """Whether it gives a condition or a reason, and does not itself allow or forbid anything."""
        return bool(_OPENS_CONDITION.match(self.text)) and not re.search(r"\w{4} we |\b(?:must|will)\b", self.text[7:])

    @property
    def denies(self) -> bool:
        """Whether it is negated. A bare "No" that answers a question does not count, nor does "not until 9am"."""
        starts = self.amounts and re.search(r"\btill? (?:\d|noon)", self.text)
        return negated(_UP_TO.sub("", self.text)) and not starts and bool(self.words or self.amounts)

    @property
    def side(self) -> int:
        """-1 if it speaks of what is below a limit, 1 if of what is above, and otherwise 0."""
        return bool(_BEYOND.search(_UP_TO.sub("", self.text))) - bool(_UP_TO.search(self.text))

    @cached_property
    def amounts(self) -> list[Quantity]:
        """Its quantities, without the digits of ids, addresses and the like."""
        text = self.text
        for detail in personal_details(text):
            text = text.replace(detail, " " * len(detail))
        return quantities(text)

    def before(self, quantity: Quantity) -> str:
        """The words that lead up to one of its quantities."""
        return re.split(r"\d", self.text[max(0, quantity.start - 30) : quantity.start])[-1]

    def limits(self, quantity: Quantity) -> bool:
        """Whether one of its quantities is a limit: "within 30 days"."""
        return bool(_LIMIT.search(self.before(quantity)))

    def states(self, quantity: Quantity, repeated: bool) -> bool:
        """Whether one of its quantities is the policy's. `repeated` says that the conversation has it too."""
        before = self.before(quantity)
        after = re.split(r"\d", self.text[quantity.start + len(quantity.text) :][:30])[0]
        if re.match(r" (?:ago|left|remaining|pregnant)\b", after):
            return False
        is_term = quantity.kind == "percent" or self.limits(quantity) or bool(_RATE.match(after))
        if self.consequence:
            return is_term and self.general and not repeated and quantity.kind not in ("date", "time", "weekday")
        if is_term:
            return True
        if quantity.kind == "money":
            is_price = _PRICE.search(before + after) or _EVERY_TIME.search(self.sentence)
            if is_price and re.search(r" an? (?:[a-z-]+ )?$", before):
                return True
            is_sum = (
                self.personal or _SUM.search(self.text) or re.search(r"(?i)\byours?\b", self.text[: quantity.start])
            )
            return not is_sum and bool(is_price or not repeated)
        if quantity.kind == "number" and quantity.value >= 100 and not _PUBLIC_NUMBER.search(self.sentence):
            return False
        if quantity.kind in ("date", "number", "count") and (self.personal or (repeated and quantity.value >= 100)):
            return False
        if quantity.kind in ("weekday", "date", "time") and not self.general and " will " in self.text:
            return False
        is_own = repeated or _STORY.search(self.text) or re.search(r"(?i)\b(?:your|his|her) $", before)
        return self.general or not is_own


def clauses(text: str) -> list[Clause]:
    """The clauses of a text, in order. A list of names stays in one clause."""
    found = []
    for sentence in sentences(text):
        joined = LIST_OF_NAMES.sub(lambda names: names[0].replace(", and ", " and ").replace(", ", " or "), sentence)
        found += [Clause(part.strip(), sentence) for part in _BREAK.split(joined) if part.strip()]
    return found


def general_part(text: str) -> str:
    """A text without its clauses about one customer, unless they have a quantity of the policy."""
    kept = filter(_may_be_policy, clauses(text))
    by_sentence = groupby(kept, key=lambda clause: clause.sentence)
    return " ".join(", ".join(clause.text for clause in group).rstrip(".!") + "." for _, group in by_sentence)


def _may_be_policy(clause: Clause) -> bool:
    if clause.amounts:
        return any(clause.states(amount, repeated=False) for amount in clause.amounts)
    return not clause.personal


def speaks_of_one(text: str) -> str | None:
    """The first word by which a text speaks of one person, such as "she" or "this customer"."""
    found = _ONE_CUSTOMER.search(text)
    return found[0] if found else None
