"""A text as statements: each has a subject, says yes or no about it, and may give it values."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from critgraph.rules.facts import Quantity, negated, plain_words, quantities, sentences, stem


@dataclass(frozen=True)
class Slot:
    """The values that a statement gives for one thing, such as a price per day or a closing time."""

    kind: str
    unit: str
    role: str  # "from", "to" or "": whether the value is a lower or an upper bound.
    per: str
    values: frozenset[float]


@dataclass(frozen=True)
class Statement:
    """One clause. "Express delivery takes 2 days" has the subject (express, deliver) and the aspect "wait"."""

    text: str
    subject: tuple[str, ...]  # Stems, in order, with one stem standing for all its synonyms.
    wording: str  # The same words as they were written, for an embedder.
    qualifiers: frozenset[tuple[str, str]]  # A word, and the word that it narrows or "" for the whole statement.
    aspects: frozenset[str]
    slots: tuple[Slot, ...]
    negative: bool
    only: bool
    context: frozenset[str] = frozenset()  # Words that it may take for granted, from a question or an earlier clause.


def _groups(text: str) -> dict[str, str]:
    return {stem(word): stem(group.split()[0]) for group in text.split(",") for word in group.split()}


_SYNONYMS = _groups(
    """deliver ship shipment postage, refund reimburse, buy bought purchase, book reserve, cancel terminate,
    change amend modify alter, choose select pick, bag luggage baggage suitcase, child children kid, phone call
    telephone, international abroad overseas, rent hire, keep kept retain, reply respond response answer, plan
    subscription, freeze pause suspend, first initial, extra additional, warranty guarantee, send sent, lose lost,
    car vehicle, complaint complain grievance, id identification, discount reduction, weigh weight, manager supervisor,
    staff employee, share disclose reveal, voucher coupon, shop store, sell sold, use usage"""
)
_ASPECTS = _groups(
    """wait take arrive reach appear process, deadline window request notice advance ahead file submit report,
    valid expire expiry last, price cost fee charge fare, limit maximum max cap allowance, minimum threshold"""
)
_REFUSALS = _groups(
    "forbid forbidden prohibit ban banned refuse decline reject exclude avoid unavailable ineligible unable disallow"
)
# Words that any rule might use, whatever it is about.
_FRAME = _groups(
    """customer client user people person anyone everyone guest passenger patient item product thing agent
    accept allow permit permitted welcome fine ok okay available possible eligible able let offer provide supply give
    given get got include come bring make made go need require want like tell say said know inform explain remind
    pay paid spend amount rate total flat free time period long length often soon early late later day daily week
    month monthly year hour night minute open close shut start begin end run stand set apply carry incur policy rule
    current sorry afraid sure note back old age every serve operate remain stay worth correct right wrong longer"""
) | {stem(word): "" for word in ("weekly", "yearly")}
del _FRAME[stem("late")], _FRAME[stem("early")]

_REWORDINGS = [
    (r"\b(?:no|not) (?:more|later|longer) than\b|\bat most\b|\b(?:cannot|not) exceed\b", "up to"),
    (r"\b(?:no|not) (?:less|fewer|earlier) than\b", "at least"),
    (r"\b(?:money back)\b", "refund"),
    (r"\b(?:send|sent|bring|brought)((?: \w+){0,2}) back\b", r"return\1"),
    (r"\b(check|sign|log|drop|pick|walk)(?:ing|ed)?[ -](in|out|up|off)(s?)\b", r"\1\2\3"),
    (r"\bmonday ?(?:to|through|-|\u2013) ?friday\b|\bweekdays?\b", "Monday-Friday"),
    (r"\bweekends?\b", "Saturday-Sunday"),
    (r"\b(?:is|are) final\b", "cannot be returned or refunded"),
    (r"\bclosed\b", "not open"),
    (r"\bnon-?(?=refund|return|transfer)", "not "),
    (r"\b(?:at )?no (?:extra )?(?:charge|cost)\b|\bfree of charge\b|\bcomplimentary\b", "free"),
    (r"\b(?:no|without an?) ((?:\w+ ){0,2})(?:fee|charge)s?\b", r"free \1fee"),
    (r"\bfree to\b", "allowed to"),
    (r"(%|percent) off\b", r"\1 discount"),
]
_CLAUSE = re.compile(r";|, (?=not |never |so )|,? (?:but|whereas|while) ")
_AND = re.compile(r",? and |, ")
_DENIED = re.compile(r"(?:\bnot|n't|instead of|rather than|no longer|used to be|\bwas|(?:up|down|changed) from) $")
_ROLE = re.compile(
    r"\b(?:(?P<to>(?:up )?to|until|till|by|before|under|below|within|less than|max\w*|limit|clos\w+|shuts?|ends?)"
    r"|(?P<from>from|over|above|after|more than|least|minimum|threshold|spend\w*|opens?|starts?|begins?))\b"
)
_PER = re.compile(r"(?:\b(?:per|each|an?) |/)(hour|day|night|week|month|year)\b|\b(hour|dai|night|week|month|year)ly\b")
_NARROWING = re.compile(r"\b(?:for|on|in|at|to|with|from|of|by|if|when|during|via) (?:an? |the |our |your )?(?=(\w+))")
_ONLY_IF = re.compile(r"\b(?:unless|until|before)\b")


@lru_cache(maxsize=16_384)
def statements(text: str) -> tuple[Statement, ...]:
    """The statements of a text. A clause with no subject of its own takes that of the clause before it."""
    found: list[Statement] = []
    for sentence in sentences(text):
        clauses = [_statement(clause) for clause in _clauses(sentence)]
        for clause in clauses:
            if found and not clause.subject and clause.slots:
                clause = about(clause, found[-1])
            found.append(replace(clause, context=frozenset(clauses[0].subject)))
    return tuple(found)


def about(answer: Statement, topic: Statement) -> Statement:
    """A statement such as "30 days", with the subject of the question or clause that it follows."""
    aspects = answer.aspects | topic.aspects
    return replace(answer, subject=topic.subject, wording=topic.wording, qualifiers=topic.qualifiers, aspects=aspects)


def _clauses(sentence: str) -> list[str]:
    """Splits at "but" and the like, and at "and" or a comma where both sides have a subject or verb and a value."""
    sentence = " ".join(sentence.replace("\u2019", "'").split())
    for pattern, wording in _REWORDINGS:
        sentence = re.sub(pattern, wording, sentence, flags=re.IGNORECASE)
    found = []
    for clause in _CLAUSE.sub(lambda cut: f"\n{cut[0].strip(',;')}", sentence).splitlines():
        parts, has_value = [""], False
        for part in _AND.split(clause):
            whole = bool(plain_words(part)) and any(q.kind != "weekday" for q in quantities(part))
            if whole and has_value:
                parts.append("")
            has_value = has_value or whole
            parts[-1] += f", {part}" if parts[-1] else part
        found += parts
    return [clause for clause in found if clause.strip()]


def _statement(clause: str) -> Statement:
    lower = clause.lower()
    words = plain_words(clause)
    stems = [stem(word) for word in words]
    named = {word: _SYNONYMS.get(root, root) for word, root in zip(words, stems, strict=True) if _is_subject(root)}
    qualifiers = {(named[word], "") for word in _NARROWING.findall(lower) if word in named}
    qualifiers |= {
        (named[first], named.get(second, ""))
        for first, second in re.findall(r"\b(\w+)(?:'s?)?[ -](?=(\w+))", lower)
        if first in named and (second in named or stem(second) in ("item", "product", "custom", "fee", "limit"))
    }
    slots = _slots(clause)
    negative = negated(clause) or any(root in _REFUSALS for root in stems)
    # "No refund without a receipt" asks for a receipt, and "a refund without a receipt" does not.
    if "without" in lower or (negative and _ONLY_IF.search(lower) and not slots):
        negative = not negative
    aspects = frozenset(_ASPECTS[root] for root in stems if root in _ASPECTS)
    subject = tuple(dict.fromkeys(named.values()))
    return Statement(clause, subject, " ".join(named), frozenset(qualifiers), aspects, slots, negative, "only" in lower)


def _is_subject(root: str) -> bool:
    return root not in _FRAME and root not in _ASPECTS and root not in _REFUSALS


def _slots(clause: str) -> tuple[Slot, ...]:
    lower = clause.lower()
    rate = _PER.search(lower)
    per = (rate[1] or rate[2]).replace("dai", "day").replace("night", "day") if rate else ""
    values: dict[tuple[str, str, str], set[float]] = {}
    end, last = 0, None
    for quantity in quantities(clause):
        before, end = lower[end : quantity.start], quantity.start + len(quantity.text)
        if _DENIED.search(before[-20:]) or (rate and rate.start() == quantity.start):
            continue
        is_range = last is not None and before.strip() in ("-", "\u2013", "to", "through")
        slot = values.setdefault(_key(quantity, before, lower[end : end + 9], is_range), set())
        slot.add(quantity.value)
        if last and is_range and quantity.kind == last.kind == "weekday":
            slot.update((last.value + step) % 7 for step in range(int(quantity.value - last.value) % 7))
        last = quantity
    if re.search(r"(?<!-)\bfree\b", lower) and not negated(clause):
        values.setdefault(("money", "", ""), {0})
    if re.search(r"\bunlimited\b|\b(?:never|not) expire", lower) and not values:
        values["any", "", ""] = {float("inf")}
    return tuple(Slot(*key, per if key[0] != "weekday" else "", frozenset(found)) for key, found in values.items())


def _key(quantity: Quantity, before: str, after: str, is_range: bool) -> tuple[str, str, str]:
    """The kind, unit and role of the slot that a quantity fills."""
    kind = "number" if quantity.kind == "count" else quantity.kind
    roles = [match.lastgroup or "" for match in _ROLE.finditer(before) if match[0] != "to"]
    role = roles[-1] if roles else ""
    if kind == "time" and is_range:
        role = "to"
    elif after.startswith((" or more", "+")) or (kind == "time" and re.match(r" ?[-\u2013]| to ", after)):
        role = "from"
    return kind, quantity.unit if kind == "measure" else "", role if kind in ("time", "money") else ""
