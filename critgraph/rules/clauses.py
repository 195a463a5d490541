"""Telling what a text says in general from what it says of one customer, clause by clause."""

import re
from dataclasses import dataclass
from functools import cached_property

from critgraph.rules.facts import Quantity, content_words, negated, quantities, sentences
from critgraph.rules.personal import personal_details


def any_of(words: str) -> re.Pattern[str]:
    """A pattern for any of some whole words, given with bars between them, in either case."""
    return re.compile(rf"\b(?:{words})\b", re.IGNORECASE)


_CONDITION = "if|when|whenever|unless|until|before|without|except|even|once(?! a| per)"
_BREAK = re.compile(
    rf"[;()\u2014]|[:,] | [-\u2013] | (?=(?:so|but|because|since|which|instead of|rather than|{_CONDITION})\b)|"
    r" and (?=(?:s?he|we|you|they|it|his|her|your|their|the|do|don|never|not|can|cannot|must|will|is|are)\b)"
)
_OPENS_CONDITION = re.compile(rf"(?i)(?:{_CONDITION}|instead of|rather than|because|since|for|regardless)\b")
_ONE_CUSTOMER = any_of(
    r"(?<!or )(?<!/)(?:s?he|hi[sm]|hers?)(?! or (?:s?he|hi[sm]|her)|/)|my|in (?:this|your) case|"
    r"this (?:customer|guest|patient|client|user|passenger|tenant|member|caller)"
)
_STORY = any_of(
    r"I|ago|yesterday|last (?:week|month|night)|this (?:one|order|booking)|you (?:were|bought|paid|\w\w+ed)"
)
_YOU = any_of("your?|yours")
_LIMIT = re.compile(
    r"(?i)\b(?:within|up to|least|most|over|under|than|after|before|beyond|above|below|until|every|first|"
    r"max(?:imum)?|min(?:imum)?|limit(?:ed)?|cap(?:ped)?|exceeds?|flat|an?)(?: (?:of|is|to|at|the))? $"
)
_RATE = re.compile(r"(?i)(?: \w+)?(?: (?:per|each|or (?:more|less|over))\b| an? (?:night|day|week|month|year|hour)|/)")
_PRICE = any_of(r"fees?|costs?|charges?|prices?|deposit|limit|surcharge|excess|copay|fine")
_SUM = re.compile(
    r"(?i)\b(?:total|balance|owes?|owed|comes? to|works? out|makes|here|leaves|back|"
    r"(?:refund|amount|bill|payout) (?:is|of|would|will|should))\b|=|^(?:so|which|that)\b"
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
    def personal(self) -> bool:
        """Whether it is about one customer."""
        return bool(speaks_of_one(self.text) or _STORY.search(self.text) or personal_details(self.text))

    @property
    def general(self) -> bool:
        """Whether it is neither about one customer nor addressed to one."""
        return not self.personal and not _YOU.search(self.text)

    @property
    def conditional(self) -> bool:
        """Whether it gives a condition or a reason, and does not itself allow or forbid anything."""
        return bool(_OPENS_CONDITION.match(self.text))

    @property
    def denies(self) -> bool:
        """Whether it is negated. A bare "No" that answers a question does not count."""
        return negated(self.text) and bool(self.words or quantities(self.text))

    def states(self, quantity: Quantity, repeated: bool) -> bool:
        """Whether one of its quantities is the policy's. `repeated` says that the conversation has it too."""
        end = quantity.start + len(quantity.text)
        before, after = self.text[max(0, quantity.start - 30) : quantity.start], self.text[end : end + 30]
        if re.match(r" (?:ago|left|remaining)\b", after):
            return False
        if quantity.kind == "money":
            is_price = _PRICE.search(before + after)
            if _RATE.match(after) or (_LIMIT.search(before) and (is_price or not before.endswith(("a ", "an ")))):
                return True
            return self.general and not _SUM.search(self.text) and bool(is_price or not repeated)
        if quantity.kind == "date":
            return self.general and (not repeated or bool(_LIMIT.search(before)))
        if quantity.kind in ("number", "count") and repeated and quantity.value >= 100:
            return bool(_LIMIT.search(before) or _RATE.match(after))
        if quantity.kind == "percent" or _LIMIT.search(before) or _RATE.match(after):
            return True
        return self.general or not (repeated or _STORY.search(self.text))


def clauses(text: str) -> list[Clause]:
    """The clauses of a text, in order."""
    parts = ((part.strip(), sentence) for sentence in sentences(text) for part in _BREAK.split(sentence))
    return [Clause(part, sentence) for part, sentence in parts if part]


def speaks_of_one(text: str) -> str | None:
    """The first word by which a text speaks of one person, such as "she" or "this customer"."""
    found = _ONE_CUSTOMER.search(text)
    return found[0] if found else None
