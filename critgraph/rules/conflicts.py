"""Whether a lesson repeats or contradicts another lesson, or conflicts with a system prompt.

Two statements conflict if they clash (another value, or yes against no) and are about the same thing.
Only their words can make that sure. An embedder weighs the statements that clash and are worded differently.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any, Literal

from numpy.typing import NDArray

from critgraph.rules.facts import plain_words, quantities, sentences
from critgraph.rules.statements import (
    TAKES,
    Relation,
    Slot,
    Statement,
    excludes,
    own_words,
    relation,
    stance,
    statements,
    topic,
    value_pairs,
)

Embed = Callable[[str], NDArray[Any]]
Verdict = Literal["repeats", "contradicts", "may_contradict", "unrelated"]

# The least similarity, as `_similarity` scales it, at which two statements are taken to have one subject.
_FOR_VALUES = 0.37  # Two prices of a like size are evidence already.
_FOR_YES_AND_NO = 0.5
_FOR_SYNONYMS = 0.78
_FOR_ALTERNATIVES = 0.3

_NOT_ENGLISH = re.compile(r"[\u0370-\u1dff\u3040-\ud7ff]|\b(?:el|la|los|le|les|de|des|est|der|das|ist|il|di|een)\b")
_POINTS_BACK = re.compile(r"\b(?:it|this|yours|these|those)\b(?! (?:up|is \d))")
# A sentence about a whole kind, "Returns are accepted" or "Delivery takes", needs no question.
_GENERIC = re.compile(r"(?:all )?[a-z]{3,30}(?:s (?:are|can|must|may|take|cost|expire)| (?:takes|costs)) ")
# How to behave, rather than what is so. Several pieces of advice can answer one question.
_ADVICE = re.compile(
    r"\b(?:also|too|first)\b|^(?:please )?(?:always|never|do not|don t|be|ask|apologi[sz]e|say|tell|thank|greet|check"
    r"|look|mention|offer|explain|confirm|verify|keep|bring|answer|reply|escalate|include|remind)\b"
)


@dataclass(frozen=True)
class Claim:
    """What a lesson says: a rule, or a correction with the question that it answers and the reply that was wrong.

    A correction as bare as "30 days." takes its subject from `question`, which may hold earlier turns, one a line.
    """

    text: str
    question: str = ""
    mistake: str = ""


def compare(new: Claim, old: Claim, embed: Embed) -> Verdict:
    """How a new claim stands to an old one. Only "contradicts" is sure enough to retire the old one unread."""
    asked = _questions(new, old)
    leans = _leans_on_question(new) or _leans_on_question(old)
    if asked == "rival" and leans and new.question and old.question:
        return "unrelated"
    # Texts that look alike may still be about different things, if their questions are.
    related = asked != "other" and new.question and old.question and _wording(new) != _wording(old)
    sure = asked == "same" or not (leans or related)
    if _letters(new.text) == _letters(old.text) and (sure or not leans):
        return "repeats"

    news, olds = _read(new), _read(old)
    verdicts = {(a, b): _judge(a, b, embed) for a, b in product(news, olds)}
    repeated = {part for pair, verdict in verdicts.items() if verdict == "repeats" for part in pair}
    if repeated.issuperset(news + olds):
        return "repeats" if sure or not leans else "unrelated"
    found = {verdict for pair, verdict in verdicts.items() if repeated.isdisjoint(pair)}
    # Retiring the old claim would lose whatever it says that the new one does not speak of.
    covered = {b for (_, b), verdict in verdicts.items() if verdict in ("repeats", "contradicts")}
    loses = len(olds) > 1 and not covered.issuperset(olds)
    if "contradicts" in found:
        return "contradicts" if sure and not loses else "may_contradict"
    if asked == "same" and new.question and not repeated and (verdict := _as_answers(new, old)):
        return "may_contradict" if loses else verdict
    if "may_contradict" in found or (asked == "other" and _corrects(new, old) and _alike(new, old, embed)):
        return "may_contradict"
    return "unrelated"


class Instructions:
    """A system prompt, read once, that claims are checked against. Nothing is embedded until a claim needs it."""

    def __init__(self, system_prompt: str, embed: Embed) -> None:
        self._embed = embed
        self._sentences = {part: line for line in sentences(system_prompt) for part in statements(line)}

    def conflict(self, claim: Claim) -> str | None:
        """The sentence of the prompt that a claim conflicts with, unless one that is as close agrees with it."""
        for said in _read(claim):
            clashing = {told: _closeness(said, told, self._embed) for told in self._with_stance(said, "clash")}
            clashing |= {told: 0.5 for told in self._sentences if _exclusive(said, told, self._embed)}
            closest = max(clashing, key=clashing.__getitem__, default=None)
            if closest is None or not clashing[closest]:
                continue
            agreeing = [told for told in self._with_stance(said, "agree") if told.slots or not closest.slots]
            if all(_closeness(said, told, self._embed) < clashing[closest] for told in agreeing):
                return self._sentences[closest]
        return None

    def _with_stance(self, said: Statement, wanted: str) -> list[Statement]:
        return [told for told in self._sentences if stance(said, told) == wanted]


def _judge(new: Statement, old: Statement, embed: Embed) -> Verdict:
    if set(new.subject).isdisjoint(old.subject) or (standing := stance(new, old)) == "apart":
        return "unrelated"
    if relation(new, old) != "same":
        is_close = _exclusive(new, old, embed) or (standing != "agree" and _closeness(new, old, embed))
        return "may_contradict" if is_close else "unrelated"
    same_slots = sorted(slot.kind for slot in new.slots) == sorted(slot.kind for slot in old.slots)
    if standing == "agree":
        is_whole = all(x.values == y.values for x, y in value_pairs(new, old)) and new.only == old.only
        return "repeats" if same_slots and is_whole else "unrelated"
    # "Refunds within 30 days" may be a deadline, and then "Refunds take 5 days" is about something else.
    is_vague = (TAKES in new.aspects) != (TAKES in old.aspects) and "within" in f"{new.text} {old.text}"
    same_kinds = {slot.kind for slot in new.slots} == {slot.kind for slot in old.slots}
    if standing == "clash" and not is_vague and (same_kinds or new.negative != old.negative):
        return "contradicts"
    return "may_contradict"


def _exclusive(a: Statement, b: Statement, embed: Embed) -> bool:
    """Whether one statement allows only one thing, and the other allows something of the same sort."""
    if not (excludes(a, b) or excludes(b, a)):
        return False
    return _similarity(own_words(a, b), own_words(b, a), embed) >= _FOR_ALTERNATIVES


def _closeness(a: Statement, b: Statement, embed: Embed) -> float:
    """How surely two statements are about one thing, up to 1. It is 0 if they are probably not."""
    values = value_pairs(a, b)
    shares_words = not (a.context.isdisjoint(b.subject) and set(a.subject).isdisjoint(b.subject))
    if not a.subject or not b.subject:
        # A rate in a telling unit, such as miles a day, is its own subject.
        is_telling = any(x.unit and x.unit == y.unit and x.kind not in ("money", "duration") for x, y in values)
        return 0.5 if is_telling and a.per and a.per == b.per else 0
    if not (values or shares_words):
        return 0
    standing, own_a, own_b = relation(a, b), own_words(a, b), own_words(b, a)
    if standing == "same":
        return 1
    if _NOT_ENGLISH.search(f"{a.text} {b.text}"):
        return 0  # An English embedder finds any two texts in another language alike.
    if standing == "rival":
        similarity = 0 if re.search(r"\d", own_a + own_b) else _similarity(own_a, own_b, embed)
    elif standing != "other" and not values:
        return 0  # An exception: dogs are not allowed, and guide dogs are.
    else:
        similarity = max(_similarity(words, b.wording, embed) for words in (a.wording, a.asked + a.wording))
    if standing != "other" or not (values or (own_a and own_b)):
        return _at_least(_FOR_SYNONYMS, similarity)
    if values and similarity > 0.1:
        similarity = (similarity + _similarity(a.asked + a.text, b.text, embed)) / 2
    least = _FOR_VALUES + _distance(values) + 0.04 * (a.per != b.per) if values else _FOR_YES_AND_NO
    if similarity >= least and shares_words and own_a and own_b:
        # A shared word makes any two statements look alike, so the rest must be somewhat alike too.
        similarity = min(similarity, _similarity(own_a, own_b, embed) + 0.15)
    return _at_least(least, similarity)


def _at_least(least: float, similarity: float) -> float:
    return min(similarity, 0.99) if similarity >= least else 0


def _distance(values: list[tuple[Slot, Slot]]) -> float:
    """How much more alike two subjects must be for their values. A price ten times another is seldom its update."""
    gaps = []
    for x, y in values:
        first, second = max(x.values), max(y.values)
        if x.kind == "time":
            gaps.append(abs(first - second) / 200)
        elif x.kind not in ("weekday", "date") and 0 < first < math.inf and 0 < second < math.inf:
            gaps.append(abs(math.log(first / second)))
    return 0.2 * max(0, min(gaps, default=0) - 0.5)


def _similarity(a: str, b: str, embed: Embed) -> float:
    """The cosine of two texts, on a scale where unrelated texts are at 0, which some embedders put at 0.7."""
    if not a or not b:
        return 0
    floor = max(0.0, float(embed("volcano sediment") @ embed("she plays jazz piano")))
    return (float(embed(a) @ embed(b)) - floor) / max(1 - floor, 1e-6)


def _as_answers(new: Claim, old: Claim) -> Verdict | None:
    """The verdict on two answers to one question, if their being answers decides it."""
    stances = {stance(a, b) for a, b in product(_read(new), _read(old))}
    has_values = [any(part.slots for part in _read(claim)) for claim in (new, old)]
    is_advice = any(_ADVICE.search(_letters(claim.text)) for claim in (new, old))
    if _corrects(new, old):
        return "may_contradict" if is_advice or (has_values[1] and "clash" not in stances) else "contradicts"
    if is_advice or not all(len(_letters(claim.text).split()) <= 4 for claim in (new, old)):
        return "may_contradict" if all(has_values) and "clash" in stances else None
    if has_values[0] != has_values[1] or (all(has_values) and "clash" not in stances):
        return "may_contradict" if "clash" in stances else None
    a, b = topic(new.text), topic(old.text)
    if "clash" in stances or (own_words(a, b) and own_words(b, a)):
        return "contradicts"
    return None


def _corrects(new: Claim, old: Claim) -> bool:
    """Whether the old claim is what the new one's wrong reply said, and the new one does not say it too."""
    if not new.mistake or _letters(new.mistake) == _letters(old.mistake):
        return False
    return _states(Claim(new.mistake, new.question), old) and not _states(new, old)


def _states(reply: Claim, claim: Claim) -> bool:
    """Whether a reply gives the values of a claim, or all that it says if it has none."""
    parts = [part for part in _read(claim) if part.slots] or _read(claim)
    return bool(parts) and all(
        any(
            stance(said, part) == "agree" and (value_pairs(said, part) if part.slots else not own_words(part, said))
            for said in _read(reply)
        )
        for part in parts
    )


def _alike(new: Claim, old: Claim, embed: Embed) -> bool:
    a, b = topic(new.question), topic(old.question or old.text)
    return not set(a.subject).isdisjoint(b.subject) and _similarity(a.wording, b.wording, embed) >= _FOR_YES_AND_NO


def _questions(new: Claim, old: Claim) -> Relation:
    """How the subjects of two claims' questions stand to each other. A rule with no question stands for itself."""
    if _letters(new.question) == _letters(old.question):
        return "same"
    a, b = topic(new.question or new.text), topic(old.question or old.text)
    if not a.subject or not b.subject:
        return "other"
    if new.question and old.question and (a.slots != b.slots or stance(a, b) == "apart"):
        return "rival" if relation(a, b) != "other" else "other"
    return relation(a, b)


def _leans_on_question(claim: Claim) -> bool:
    """Whether a claim says too little to be read alone, like "The warranty is 2 years"."""
    subject, text = topic(claim.text).subject, _letters(claim.text)
    is_whole = len(subject) > 1 or (subject and _GENERIC.match(text))
    return bool(claim.question and (not is_whole or _POINTS_BACK.search(text)))


def _wording(claim: Claim) -> list[str]:
    """What a claim with values says apart from them, or else all of it."""
    return plain_words(claim.text) if quantities(claim.text) else [claim.text]


@lru_cache(maxsize=16_384)
def _read(claim: Claim) -> tuple[Statement, ...]:
    """The statements of a claim, each in the light of its question."""
    question, found = topic(claim.question), statements(claim.text)
    found = tuple(part for part in found if part.subject or part.slots) or found[:1]
    return tuple(
        replace(
            part.about(question), context=part.context.union(question.subject), asked=f"{question.wording} ".lstrip()
        )
        for part in found
    )


@lru_cache(maxsize=16_384)
def _letters(text: str) -> str:
    """A text without its case and punctuation. The point in "2.5" and signs such as "%" stay."""
    return " ".join(re.findall(r"(?:\B-)?\d+(?:\.\d+)?|\w+|[$€£%<>=+*]", text.casefold()))
