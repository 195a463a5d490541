"""A text as statements: each has a subject, says yes or no about it, and may give it values."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Literal

from critgraph.rules.facts import Quantity, negated, plain_words, quantities, sentences, stem

Stance = Literal["agree", "clash", "doubt", "apart"]
Relation = Literal["same", "narrower", "wider", "rival", "other"]


@dataclass(frozen=True)
class Slot:
    """The values that a statement gives for one thing, such as a price or a closing time."""

    kind: str
    unit: str
    role: str  # "from", "to" or "": whether the value is a lower or an upper bound.
    values: frozenset[float]


@dataclass(frozen=True)
class Statement:
    """One clause. "Express delivery takes 2 days" has the subject (express, deliver) and the aspect "take"."""

    text: str
    subject: tuple[str, ...]  # Stems, in order, with one stem standing for all its synonyms.
    wording: str  # The same words as they were written, for an embedder.
    qualifiers: frozenset[tuple[str, str]]  # A word, and the word that it narrows or "" for the whole statement.
    aspects: frozenset[str]
    slots: tuple[Slot, ...]
    per: str  # The period of a rate or a plan, as "month" in "$5 a month".
    negative: bool
    only: bool
    required: bool  # Whether it is about what is needed, rather than what is possible.
    parties: frozenset[str]  # Whom it is about, in words as general as "customer" or "guest".
    directions: frozenset[tuple[str, str]] = frozenset()  # Such as ("from", "london") or ("after", "surg").
    context: frozenset[str] = frozenset()  # Words that it may take for granted, from a question or an earlier clause.
    asked: str = ""  # The wording of the question that it answers.

    def about(self, other: "Statement") -> "Statement":
        """This statement, with the subject of another if it has none of its own, as "30 days" has none."""
        if self.subject:
            return self
        aspects = self.aspects | other.aspects
        return replace(self, subject=other.subject, wording=other.wording, qualifiers=other.qualifiers, aspects=aspects)


def _groups(text: str) -> dict[str, str]:
    return {stem(word): stem(group.split()[0]) for group in text.split(",") for word in group.split()}


# Commas part the groups. The first word of a group stands for the others.
_SYNONYMS = _groups(
    """deliver ship shipment postage carriage, refund reimburse, order basket cart, buy bought purchase, book
    reserve, cancel terminate, change amend modify alter, choose select pick, bag luggage baggage suitcase, child
    children kid, phone call telephone, international abroad overseas, rent hire, keep kept retain, reply respond
    response answer, plan subscription, freeze pause suspend, first initial, extra additional, warranty guarantee,
    send sent, lose lost, car vehicle, complaint complain grievance, id identification, discount reduction, weigh
    weight, manager supervisor, staff employee, share disclose reveal, voucher coupon, shop store, sell sold, use
    usage"""
)
# Which side of its subject a statement is about: a refund has a deadline, and also takes time.
_ASPECTS = _groups(
    """take arrive reach appear process, deadline window request notice advance ahead file submit report, valid
    expire expiry last, price cost fee charge fare, limit maximum max cap allowance, minimum threshold"""
)
TAKES = stem("take")
_OF_TIME = frozenset([TAKES, stem("deadline"), "valid"])
_REFUSALS = _groups(
    "forbid forbidden prohibit ban banned refuse decline reject exclude avoid unavailable ineligible unable disallow"
)
_PARTIES = _groups("customer client, user, guest, passenger, patient")
# Words that any rule might use, whatever it is about.
_FRAME = _groups(
    """customer client user people person anyone everyone guest passenger patient item product thing accept allow
    permit permitted welcome fine ok okay available possible eligible able let offer provide supply give given get
    got include come bring make made go need require want like tell say said know inform explain remind pay paid
    spend amount rate total flat free time period long length often soon show hour minute open close shut start
    begin end run stand set apply carry incur policy rule current sorry afraid sure note back old age every serve
    operate remain stay worth correct right longer add standard normal regular routine usual receive wait"""
)

# Phrases that are brought to one form before a sentence is read.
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
    (r"\bnon-?(?=\w+able\b)", "not "),
    (r"\b(non|off|in|out|under|over)-(?=\w)", r"\1"),
    (r"\b(?:at )?no (?:extra )?(?:charge|cost)\b|\bfree of charge\b|\bcomplimentary\b", "free"),
    (r"\b(?:is|are) included\W*$", "is free"),
    (r"\bwaive[sd]?\b", "free"),
    (r"\b(?:has|have) stopped\b", "no longer"),
    (r"\b(?:no|without an?) ((?:\w+ ){0,2})(?:fee|charge)s?\b", r"free \1fee"),
    (r"\bannual(?:ly)?\b", "per year"),
    (r"\bdaily\b", "per day"),
    (r"\b(hour|night|week|month|year)ly\b", r"per \1"),
    (r"(\d(?: \w+)?|dollars|euros|pounds|times|once|twice) an?(?= (?:hour|day|night|week|month|year)\b)", r"\1 per"),
    (r"^(?:all )?orders are delivered in(?= (?:\S+ ){1,4}(?:hour|day|week)s?\b)", "delivery takes"),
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
_PER = re.compile(r"(?:\b(?:per|each|many) |/)(hour|day|night|week|month|year)s?\b", re.I)
_NARROWING = re.compile(r"\b(?:for|on|in|at|to|with|from|of|by|if|when|during|via) (?:an? |the |our |your )?(?=(\w+))")
_DIRECTION = re.compile(r"\b(from|to|before|after) (?:an? |the |our |your )?(?=(\w+))")
_LABEL = re.compile(
    r"\b(?!(?:Only|Just|For|Within|After|Over|Under|From|At|The|In|About)\b)([A-Z][a-z]+) (\d+)(?= [a-z]|\W*$)"
)
_OPPOSITE = {"from": "to", "to": "from", "before": "after", "after": "before"}
_NOT_FRAME = re.compile(r"not\b|n't\b|\b(?:the|an|do|does|no|never|[ap]m)\b")
_VERB = re.compile(r"\b(?:is|are|can|cannot|may|must|will|ha(?:s|ve)|do(?:es)?|gets?|costs?|takes?|pays?)\b")
_DEPENDENT = re.compile(rf"\W*(?:but )?(?:{_VERB.pattern}|(?:not|never|only|it|they|these|those|this)\b|\d)", re.I)
_HOURS = re.compile(r"\b(?:open|close|shut)s?\b")
_NEEDED = re.compile(r"\b(?:need|requir|necessary|mandatory|compulsory|ha(?:ve|s) to\b)")
_TIME_ALLOWED = re.compile(r"\b(?:accept|allow|availab|eligib|possib|(?:can|may|must|have|has)\b)")
_ONLY_IF = re.compile(r"\b(?:unless|until|before)\b")


@lru_cache(maxsize=16_384)
def statements(text: str) -> tuple[Statement, ...]:
    """The statements of a text. A clause such as "but not refunded" takes the subject of the one before it."""
    found: list[Statement] = []
    for sentence in sentences(text):
        first = len(found)
        for clause in _clauses(sentence):
            part = _statement(clause)
            if found and part.subject and _DEPENDENT.match(clause):
                lead = _VERB.split(found[-1].text[:200], maxsplit=1)[0]
                part = _statement(" ".join([*plain_words(lead), clause]))
            elif found and part.slots:
                part = part.about(found[-1])
            found.append(replace(part, context=frozenset(found[first].subject)) if len(found) > first else part)
    return tuple(found)


@lru_cache(maxsize=16_384)
def topic(text: str) -> Statement:
    """A whole text, such as the turns of a question, read as one statement that denies nothing."""
    return replace(_statement(" . ".join(part.text for part in statements(text))), negative=False, only=False)


def stance(a: Statement, b: Statement) -> Stance:
    """Whether two statements could both hold, supposing that they have the same subject.

    They are "apart" if they speak of different aspects or cases, and in "doubt" if they may do so.
    """
    if (a.aspects and b.aspects and a.aspects.isdisjoint(b.aspects)) or (a.per and b.per and a.per != b.per):
        return "apart"
    if any((_OPPOSITE[way], word) in b.directions - a.directions for way, word in a.directions):
        return "apart"
    pairs = value_pairs(a, b)
    if any(x.kind == "weekday" and x.values.isdisjoint(y.values) for x, y in pairs):
        if len(a.slots) > 1 or len(b.slots) > 1 or a.negative != b.negative:
            return "apart"
        return "clash" if a.only or b.only else "doubt"
    if _on_some_days(a) != _on_some_days(b):
        return "apart"
    changed = [x for x, y in pairs if not (x.values <= y.values or y.values <= x.values)]
    differing = {(x.kind, x.role if x.kind == "money" else "") for x in changed}
    bounds_a, bounds_b = ({(slot.kind, slot.role) for slot in each.slots if slot.role} for each in (a, b))
    if differing and any((kind, _OPPOSITE[role]) in bounds_b - bounds_a for kind, role in bounds_a - bounds_b):
        return "apart"  # The two sides of a threshold.
    if len(differing) > 1:
        return "doubt"  # Two tiers, such as 30 minutes for $40 and 60 minutes for $70, or else two changes.
    if differing:
        return "clash" if _has_threshold(a) == _has_threshold(b) else "apart"
    if a.negative != b.negative:
        if a.per != b.per:
            return "doubt"  # Yearly plans may be an exception among plans.
        denial = a if a.negative else b
        if denial.aspects - (a.aspects & b.aspects):
            return "doubt" if a.slots or b.slots else "apart"  # "No limit on transfers" does not forbid them.
        if denial.required and not (a.required and b.required):
            return "apart"  # What is not needed may still be possible.
        return "apart" if any(slot.kind != "weekday" for slot in denial.slots) else "clash"
    return "apart" if a.slots and b.slots and not pairs else "agree"


def excludes(a: Statement, b: Statement) -> bool:
    """Whether `a` allows only one thing and `b` another, as with "only be exchanged" and "can be refunded"."""
    if not a.only or a.negative or b.negative or a.slots or b.slots:
        return False
    before, _, after = a.text.lower().partition("only")
    subject, allowed = topic(before).subject, topic(after).subject
    return bool(subject and _own(b, a)) and set(subject) <= set(b.subject) and not set(allowed) <= set(b.subject)


def value_pairs(a: Statement, b: Statement) -> list[tuple[Slot, Slot]]:
    """The slots of two statements that hold the same sort of value."""
    return [(x, y) for x, y in product(a.slots, b.slots) if _comparable(x, y)]


def relation(a: Statement, b: Statement) -> Relation:
    """How the subject of `a` stands to that of `b`. Rivals differ in one place of a frame: gold card, silver card."""
    own_a, own_b = _own(a, b), _own(b, a)
    if not own_a and not own_b:
        return "other" if a.parties and b.parties and a.parties != b.parties else "same"
    narrowed_a = {head for word, head in a.qualifiers if word in own_a and head not in own_a}
    narrowed_b = {head for word, head in b.qualifiers if word in own_b and head not in own_b}
    if not own_b:
        return "narrower" if narrowed_a else "other"
    if not own_a:
        return "wider" if narrowed_b else "other"
    if any(x.startswith(y) or y.startswith(x) for x, y in product(own_a, own_b) if x.isalpha() and y.isalpha()):
        return "other"  # Perhaps one word, as in "roof box" and "rooftop box".
    frame_a, frame_b = _frame(a.text) - own_a, _frame(b.text) - own_b
    if (narrowed_a & narrowed_b) - {""} or len(frame_a & frame_b) > 0.6 * len(frame_a | frame_b):
        return "rival"
    return "other"


def own_words(a: Statement, b: Statement) -> str:
    """The words of `a`'s subject that `b` lacks, as they were written."""
    own = _own(a, b)
    return " ".join(word for word in a.wording.split() if _root(word) in own)


def _own(a: Statement, b: Statement) -> set[str]:
    return set(a.subject).difference(b.subject, b.context)


@lru_cache(maxsize=16_384)
def _root(word: str) -> str:
    return _SYNONYMS.get(stem(word), stem(word))


@lru_cache(maxsize=16_384)
def _frame(text: str) -> frozenset[str]:
    return frozenset(map(_root, re.findall(r"[^\W\d]\w+", _NOT_FRAME.sub("", text.lower()))))


def _comparable(x: Slot, y: Slot) -> bool:
    if "unlimited" in (x.kind, y.kind):
        return {x.kind, y.kind}.isdisjoint(("weekday", "time"))
    if x.kind != y.kind or (x.unit and y.unit and x.unit != y.unit):
        return False
    return x.role == y.role or (x.kind != "money" and not (x.role and y.role))


def _on_some_days(statement: Statement) -> bool:
    return any(slot.kind == "weekday" and len(slot.values) < 5 for slot in statement.slots)


def _has_threshold(statement: Statement) -> bool:
    return any(slot.kind == "money" and slot.role for slot in statement.slots)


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
    clause = _LABEL.sub(_join_label, clause)
    lower = clause.lower()
    words = plain_words(_PER.sub(" ", clause))
    stems = [stem(word) for word in words]
    named = {word: _root(word) for word in words if _is_subject(stem(word))}
    qualifiers = {(named[word], "") for word in _NARROWING.findall(lower) if word in named}
    qualifiers |= {
        (named[first], named.get(second, ""))
        for first, second in re.findall(r"\b(\w+)(?:'s?)?[ -](?=(\w+))", lower)
        if first in named and (second in named or stem(second) in ("item", "product", "custom", "fee", "limit"))
    }
    slots = _slots(clause)
    negative = negated(clause) or any(root in _REFUSALS for root in stems)
    # "No refund without a receipt" asks for a receipt, and "a refund without a receipt" does not.
    is_condition = "without" in lower or bool(negative and _ONLY_IF.search(lower) and not slots)
    negative = negative != is_condition
    if _HOURS.search(lower) and (not named or [slot.kind for slot in slots] == ["weekday"]):
        named["open"] = "open"
    return Statement(
        text=clause,
        subject=tuple(dict.fromkeys(named.values())),
        wording=" ".join(named),
        qualifiers=frozenset(qualifiers),
        aspects=_aspects(lower, stems, slots),
        slots=slots,
        per=rate[1].replace("night", "day") if (rate := _PER.search(lower)) else "",
        negative=negative,
        only="only" in re.findall(r"\w+", lower),
        required=is_condition or bool(_NEEDED.search(lower)) or (not negative and "must" in lower),
        parties=frozenset(_PARTIES[root] for root in stems if root in _PARTIES),
        directions=frozenset((way, named[word]) for way, word in _DIRECTION.findall(lower) if word in named),
    )


def _aspects(lower: str, stems: list[str], slots: tuple[Slot, ...]) -> frozenset[str]:
    found = frozenset(_ASPECTS[root] for root in stems if root in _ASPECTS)
    if not slots:
        return found if re.search(r"\b(?:how|when|long)\b", lower) else found - {TAKES}
    if all(slot.kind != "duration" for slot in slots):
        return found - _OF_TIME  # "We take 20%" does not say how long anything takes.
    if found.isdisjoint(_OF_TIME) and _TIME_ALLOWED.search(lower):
        return found | (_OF_TIME - {TAKES})
    return found


def _join_label(match: re.Match[str]) -> str:
    """Makes one word of "Zone 2", where the number is a name. In "Wait 2 days" and "Bring 2 bags" it is not."""
    following = quantities(match.string[match.start(2) : match.end() + 20])
    is_name = following and following[0].kind in ("number", "count") and _is_subject(stem(match[1].lower()))
    return match[1] + match[2] if is_name else match[0]


def _is_subject(root: str) -> bool:
    return root not in _FRAME and root not in _ASPECTS and root not in _REFUSALS


def _slots(clause: str) -> tuple[Slot, ...]:
    lower = clause.lower()
    values: dict[tuple[str, str, str], set[float]] = {}
    end, last = 0, None
    for quantity in quantities(clause):
        before, end = lower[end : quantity.start], quantity.start + len(quantity.text)
        if _DENIED.search(before[-20:]):
            continue
        if quantity.kind == "number" and quantity.value <= 12 and _HOURS.search(lower):
            is_late = quantity.value < 7 or _key(quantity, before, "", False)[2] == "to"
            quantity = Quantity("time", (quantity.value % 12 + 12 * is_late) * 60)
        is_range = last is not None and before.strip() in ("-", "\u2013", "to", "through")
        slot = values.setdefault(_key(quantity, before, lower[end : end + 9], is_range), set())
        slot.add(quantity.value)
        if last and is_range and quantity.kind == last.kind == "weekday":
            slot.update((last.value + step) % 7 for step in range(int(quantity.value - last.value) % 7))
        last = quantity
    if re.search(r"(?<!-)\bfree\b", lower) and not negated(clause):
        values.setdefault(("money", "", ""), {0})
    if re.search(r"(?<!not )\bunlimited\b|\b(?:never|not) expire", lower) and not values:
        values["unlimited", "", ""] = {float("inf")}
    return tuple(Slot(*key, frozenset(held)) for key, held in values.items())


def _key(quantity: Quantity, before: str, after: str, is_range: bool) -> tuple[str, str, str]:
    """The kind, unit and role of the slot that a quantity fills."""
    kind = "number" if quantity.kind == "count" and quantity.unit != "night" else quantity.kind
    roles = [match.lastgroup or "" for match in _ROLE.finditer(before) if match[0] != "to"]
    role = roles[-1] if roles and "expire" not in before else ""
    if role and negated(before):
        role = "to" if role == "from" else "from"  # "Not after 30 days" is "up to 30 days".
    if kind == "time" and is_range:
        role = "to"
    elif after.startswith((" or more", "+")) or (kind == "time" and re.match(r" ?[-\u2013]| to ", after)):
        role = "from"
    return kind, "" if kind == "number" else quantity.unit, "" if kind == "weekday" else role
