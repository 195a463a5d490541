"""Whether a lesson repeats or contradicts another lesson, or conflicts with a system prompt.

Two statements conflict if they clash (another value, or yes against no) and are about the same thing.
Words decide where they can. An embedder only weighs statements that clash and are worded differently.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any, Literal

from numpy.typing import NDArray

from critgraph.rules.facts import sentences
from critgraph.rules.statements import Slot, Statement, about, statements

Embed = Callable[[str], NDArray[Any]]
Verdict = Literal["repeats", "contradicts", "may_contradict", "unrelated"]
Stance = Literal["agree", "clash", "doubt", "apart"]
Scope = Literal["same", "narrower", "wider", "rival", "other"]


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
    news, olds = _read(new), _read(old)
    if _letters(new.text) == _letters(old.text) and (asked == "same" or not _needs_question(new, old)):
        return "repeats"
    if asked == "rival" and _needs_question(new, old):
        return "unrelated"
    pairs = {(a, b): _judge(a, b, embed) for a, b in product(news, olds) if _share_words(a, b) or asked == "same"}
    repeated = [pair for pair, verdict in pairs.items() if verdict == "repeats"]
    verdicts = {verdict for (a, b), verdict in pairs.items() if not any(a is x or b is y for x, y in repeated)}
    if "contradicts" in verdicts:
        unsure = asked in ("narrower", "wider", "rival", "other") and _needs_question(new, old)
        return "may_contradict" if unsure else "contradicts"
    if repeated and len({a for a, _ in repeated}) == len(set(news)) and len({b for _, b in repeated}) == len(set(olds)):
        return "repeats"
    if asked == "same" and not repeated and (verdict := _same_question(new, old)):
        return verdict
    return "may_contradict" if "may_contradict" in verdicts else "unrelated"


class Instructions:
    """A system prompt, read once, that claims are checked against. Nothing is embedded until a claim needs it."""

    def __init__(self, system_prompt: str, embed: Embed) -> None:
        self._embed = embed
        self._statements = [(line, part) for line in sentences(system_prompt) for part in statements(line)]

    def conflict(self, claim: Claim) -> str | None:
        """The sentence of the prompt that a claim conflicts with, unless one that is as close agrees with it."""
        for said in _read(claim):
            stances = [(line, told, _stance(said, told)) for line, told in self._statements]
            clashes = [(self._closeness(said, told), line) for line, told, stance in stances if stance == "clash"]
            closeness, sentence = max(clashes, default=(0, ""))
            agreeing = (told for _, told, stance in stances if stance == "agree")
            if closeness >= _CLOSE and all(self._closeness(said, told) < closeness for told in agreeing):
                return sentence
        return None

    def _closeness(self, said: Statement, told: Statement) -> float:
        return _closeness(said, told, self._embed)


_CLOSE = 0.5


def _closeness(a: Statement, b: Statement, embed: Embed) -> float:
    """How surely two statements are about one thing, from 0 to 1. `a` is not about `b` if it is an exception to it."""
    scope = _scope(a, b)
    if not a.subject or not b.subject or scope in ("rival", "narrower"):
        return 0
    if scope == "same":
        return 1
    shared = _shared(a, b)
    if not a.slots or not b.slots:
        return _similarity(a.wording, b.wording, embed) - 0.2 if shared >= 0.5 else 0
    return min(0.99, _similarity(a.wording, b.wording, embed) + 0.1 * shared)


def _judge(new: Statement, old: Statement, embed: Embed) -> Verdict:
    stance = _stance(new, old)
    if stance == "apart":
        return "unrelated"
    if _scope(new, old) == "same":
        if stance == "agree":
            return "repeats" if _kinds(new) == _kinds(old) else "unrelated"
        return "contradicts" if stance == "clash" and _kinds(new) == _kinds(old) else "may_contradict"
    if stance != "agree" and _scope(new, old) != "wider" and _closeness(new, old, embed) >= _CLOSE:
        return "may_contradict"
    return "unrelated"


def _stance(a: Statement, b: Statement) -> Stance:
    """Whether two statements could both hold, supposing that they have the same subject."""
    if a.aspects and b.aspects and a.aspects.isdisjoint(b.aspects):
        return "apart"
    pairs = [(x, y) for x, y in product(a.slots, b.slots) if _comparable(x, y)]
    differing = [(x, y) for x, y in pairs if not (x.values <= y.values or y.values <= x.values)]
    if any(x.kind == "weekday" and x.values.isdisjoint(y.values) for x, y in pairs):
        only_days = len(a.slots) == len(b.slots) == 1 and a.negative == b.negative
        return ("clash" if a.only or b.only else "doubt") if only_days else "apart"
    if len({x.kind for x, _ in differing}) > 1:
        return "doubt"  # Two tiers, such as 30 minutes for $40 and 60 minutes for $70, or two changes.
    if differing:
        limited = [any(s.kind == "money" and s.role for s in side.slots) for side in (a, b)]
        return "apart" if limited[0] != limited[1] or (a.negative and b.negative and not pairs) else "clash"
    if a.negative != b.negative:
        denial = a if a.negative else b
        valued = any(slot.kind != "weekday" for slot in denial.slots)
        return "apart" if valued else "clash"
    if a.slots and b.slots and not pairs:
        return "apart"
    return "agree"


def _comparable(x: Slot, y: Slot) -> bool:
    if "any" in (x.kind, y.kind):
        return not {x.kind, y.kind} & {"weekday", "time"}
    if (x.kind, x.unit) != (y.kind, y.unit) or (x.per and y.per and x.per != y.per):
        return False
    return x.role == y.role or (x.kind == "time" and not (x.role and y.role))


def _kinds(statement: Statement) -> set[str]:
    return {slot.kind for slot in statement.slots}


def _scope(a: Statement, b: Statement) -> Scope:
    """How the subject of `a` stands to that of `b`. Rivals differ in one place of a frame: gold card, silver card."""
    own_a, own_b = _own(a, b), _own(b, a)
    if not own_a and not own_b:
        return "same"
    narrowed_a = {head for word, head in a.qualifiers if word in own_a and head not in own_a}
    narrowed_b = {head for word, head in b.qualifiers if word in own_b and head not in own_b}
    if not own_b:
        return "narrower" if narrowed_a else "other"
    if not own_a:
        return "wider" if narrowed_b else "other"
    if (narrowed_a & narrowed_b) - {""} or _same_frame(a, b, own_a | own_b):
        return "rival"
    return "other"


def _same_frame(a: Statement, b: Statement, own: set[str]) -> bool:
    return len(own) <= 2


def _own(a: Statement, b: Statement) -> set[str]:
    return set(a.subject).difference(b.subject, b.context)


def _shared(a: Statement, b: Statement) -> float:
    return max(1 - len(_own(x, y)) / len(x.subject) for x, y in ((a, b), (b, a)))


def _share_words(a: Statement, b: Statement) -> bool:
    return not set(a.subject).isdisjoint(b.subject)


def _similarity(a: str, b: str, embed: Embed) -> float:
    """The cosine of two texts, on a scale where unrelated texts are at 0, which some embedders put at 0.7."""
    floor = max(0.0, float(embed("volcano sediment") @ embed("she plays jazz piano")))
    return (float(embed(a) @ embed(b)) - floor) / max(1 - floor, 1e-6)


@lru_cache(maxsize=16_384)
def _read(claim: Claim) -> tuple[Statement, ...]:
    """The statements of a claim, each in the light of its question."""
    topic, found = _topic(claim.question), statements(claim.text)
    if len(found) > 1:
        found = tuple(part for part in found if part.subject or part.slots) or found[:1]
    return tuple(
        replace(part if part.subject else about(part, topic), context=part.context.union(topic.subject))
        for part in found
    )


@lru_cache(maxsize=16_384)
def _topic(question: str) -> Statement:
    """All the turns of a question as one statement."""
    parts = statements(question)
    return Statement(
        question,
        subject=tuple(dict.fromkeys(word for part in parts for word in part.subject)),
        wording=" ".join(part.wording for part in parts),
        qualifiers=frozenset(pair for part in parts for pair in part.qualifiers),
        aspects=frozenset(aspect for part in parts for aspect in part.aspects),
        slots=tuple(slot for part in parts for slot in part.slots),
        negative=False,
        only=False,
    )


def _questions(new: Claim, old: Claim) -> Scope | None:
    if not new.question or not old.question:
        return None
    if _letters(new.question) == _letters(old.question):
        return "same"
    a, b = _topic(new.question), _topic(old.question)
    if a.slots != b.slots:
        return "rival"
    return _scope(a, b) if a.subject and b.subject else "other"


def _needs_question(*claims: Claim) -> bool:
    return any(all(len(part.subject) < 2 for part in statements(claim.text)) and claim.question for claim in claims)


def _same_question(new: Claim, old: Claim) -> Verdict | None:
    if _letters(old.text) in _letters(new.mistake):
        return "contradicts"
    return None


@lru_cache(maxsize=16_384)
def _letters(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))
