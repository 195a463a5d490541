"""Checking a model's rule against the correction that it was written from.

The check reads words, not meaning. It fails closed: a rule in doubt has a fault, and waits for a person.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from critgraph.rules.clauses import Clause, any_of, clauses
from critgraph.rules.evidence import (
    ENGLISH,
    EVERYDAY,
    MOST_CORRECTION,
    TOKEN,
    Evidence,
    added_quantities,
    among,
    normalised,
    private_details,
    proper_nouns,
    tokens,
    without_quantities,
)
from critgraph.rules.facts import Quantity, content_words, negated, quantities, sentences, stem
from critgraph.rules.personal import personal_details
from critgraph.rules.statements import stance, statements
from critgraph.tool_calls import read_calls

_MOST_CHARACTERS = 600
_NON_ANSWER = re.compile(
    r"(?i)^\W*I(?:['\u2019]m| am)? (?:sorry|unable|can\S*|do\S*)\b(?! only)|"
    r"\b(?:no|any) (?:general )?rule\b|\bas an AI\b|\?$"
)
_LIMITS = any_of(r"only|solely|exclusively|limited|restricted|within|up to|must|first|requires?|needs?|instead")
_EXCEPTIONS = any_of(r"unless|until|without|before|after|except|beyond|over|than|outside|past|other|exceeds?|if|once")
_PROVISOS = any_of(r"except\w*|unless|only|but|if|when|without|until|apart|other|provided|must|requir\w+|exempt")
_REFUSALS = any_of(
    r"(?:refus|declin|den[yi]|prohibit|forbid|exclu[ds]|avoid|waiv|reject|exempt|refrain|disallow)\w*|"
    r"un(?:able|available|\w+ed)|ineligible|final|free|complimentary|included|banned|optional"
)
_PERIOD = re.compile(r"(?i)(?: \w+)?(?: (?:per|an?|each|every) |/)(minute|hour|day|night|week|month|year)\b")
_BOUND = re.compile(r"(?i)\b(?:(until|till|before|by|up to)|from|after) $")
_BENEFITS = [
    any_of(r"refund\w*|money back|reimburs\w*"),
    any_of(
        r"free|complimentary|waive\w*|include[ds]|on us|"
        r"(?:no|not|never|without)(?: \w+){0,2} (?:charge|cost|fee|pay)\w*"
    ),
    any_of(r"vouchers?|coupons?|gift|(?<!a )credits?(?! card)|compensat\w*|goodwill|bonus"),
    any_of(r"discount|\d+% off"),
    any_of(r"upgrade\w*"),
    any_of(r"guarantee\w*|promise\w*"),
]


@dataclass(frozen=True)
class Source:
    """What a rule was written from.

    Attributes:
        customer: All of the conversation: its turns, tool calls and results.
        correction: The correction and the comment on it. Tool calls are a line of JSON.
        instructions: The owner's system prompt.
    """

    customer: str
    correction: str
    instructions: str = ""


@dataclass(frozen=True)
class Fault:
    """Why a rule cannot take effect unread.

    Attributes:
        reason: A sentence for a reviewer or the model. It may quote the private detail.
        private: Whether the rule seems to hold something of one customer's.
        fixable: Whether another wording could pass.
    """

    reason: str
    private: bool = False
    fixable: bool = True


def find_fault(rule: str, source: Source) -> Fault | None:
    """The first fault of a rule, or `None` if it may take effect. A private detail comes before other faults."""
    rule = normalised(rule).strip()
    if len(rule) > _MOST_CHARACTERS:
        return Fault("The rule is too long: it should be one or two sentences.", bool(personal_details(rule)))
    evidence = Evidence(source.customer, source.correction, source.instructions)
    if detail := next(private_details(rule, evidence), None):
        return Fault(f'The rule has "{detail}", which may belong to this one customer, and so must be left out.', True)
    if any(letter.isalpha() and letter.lower() == letter.upper() and letter not in "ªºß" for letter in rule):
        return Fault("Names cannot be recognised in this script, so a person must read the rule.", fixable=False)
    if not evidence.correction.strip():
        return Fault("Nobody said what was right, so there is nothing to check the rule against.", fixable=False)
    if len(evidence.correction) > MOST_CORRECTION:
        return Fault("The correction is too long to check a rule against.", fixable=False)
    for check in (_non_answers, _changed_quantities, _changed_terms, _changed_senses, _additions, _repeats, _omissions):
        if reason := next(check(rule, evidence), None):
            return Fault(reason)
    return None


def _non_answers(rule: str, evidence: Evidence) -> Iterator[str]:
    subject = evidence.taught if len(evidence.taught) > 2 and evidence.clauses else evidence.said
    if len(rule.split()) < 3 or not content_words(rule) or _NON_ANSWER.search(rule):
        yield "The reply is not a rule that can be understood alone."
    elif not evidence.required and not set(content_words(rule)) & subject:
        yield "The rule does not say what the correction says. Use the correction's own words."


def _changed_quantities(rule: str, evidence: Evidence) -> Iterator[str]:
    stated = quantities(rule)
    for quantity in evidence.required:
        if not among(quantity, stated):
            yield f'The rule leaves out "{quantity.text}", which the correction states.'
    for quantity in added_quantities(rule, evidence):
        yield f'The rule adds "{quantity.text}", which the correction does not state as policy.'
    for clause in clauses(rule):
        # Swapped limits: the same words with another clause's quantity.
        twins = [other for other in evidence.clauses if other.words == clause.words != set() and other.amounts]
        if clause.amounts and twins and not any(among(one, twin.amounts) for twin in twins for one in clause.amounts):
            yield f'The rule says "{clause.text}", but the correction says "{twins[0].text}".'


def _changed_terms(rule: str, evidence: Evidence) -> Iterator[str]:
    """Quantities that are kept, but for another period, as the other end of a span, or for another subject."""
    taught = list(dict.fromkeys(clause.sentence for clause in evidence.clauses))
    terms = [(sentence, *term) for sentence in taught for term in _terms(sentence)]
    for sentence in sentences(rule):
        for quantity, period, bound in _terms(sentence):
            same = [term for term in terms if term[1] == quantity]
            if same and all(
                (period and their_period and period != their_period)
                or (bound * their_bound < 0 and _gist(sentence) == _gist(theirs))
                for theirs, _, their_period, their_bound in same
            ):
                yield f'The rule says "{sentence}", but the correction says "{same[0][0]}".'
    stated = [part for sentence in taught for part in statements(sentence) if part.slots and part.subject]
    for part in statements(rule):
        twins = [other for other in stated if other.subject == part.subject]
        is_anothers = any(other.slots == part.slots for other in stated)
        if twins and is_anothers and all(twin.slots != part.slots and stance(part, twin) == "clash" for twin in twins):
            yield f'The rule says "{part.text}", but the correction says "{twins[0].text}".'


def _terms(sentence: str) -> Iterator[tuple[Quantity, str, int]]:
    """Each quantity, with the period of its rate, and -1 if it ends a span, 1 if it starts one, or 0."""
    for quantity in quantities(sentence):
        period = _PERIOD.match(sentence, quantity.start + len(quantity.text))
        bound = _BOUND.search(sentence[max(0, quantity.start - 10) : quantity.start])
        side = (-1 if bound[1] else 1) if bound else 0
        yield quantity, period[1].lower().replace("night", "day") if period else "", side


def _gist(sentence: str) -> tuple[bool, set[str]]:
    return negated(sentence), set(content_words(_EXCEPTIONS.sub("", sentence))) - EVERYDAY - {"till"}


def _changed_senses(rule: str, evidence: Evidence) -> Iterator[str]:
    """Clauses that deny what the correction's most similar clauses affirm, or the reverse."""
    for clause in clauses(rule):
        best = max((_likeness(clause, other) for other in evidence.clauses), default=0)
        nearest = [other for other in evidence.clauses if _likeness(clause, other) >= best * 0.9]
        if best >= 0.3 and all(_opposed(clause, other) and not other.text.startswith("I was") for other in nearest):
            yield f'The rule says "{clause.text}", but the correction says "{nearest[0].text}".'


def _additions(rule: str, evidence: Evidence) -> Iterator[str]:
    """Promises, names and whole clauses that nobody stated."""
    granted = f"{evidence.correction.replace('_', ' ')}\n{evidence.instructions}"
    if evidence.tools:  # The rule will say what the right call comes before, or replaces.
        granted += " ".join(f" {call['name']}" for call in read_calls(evidence.customer)).replace("_", " ")
    for clause in clauses(rule):
        words = clause.words - EVERYDAY
        unsaid = words - evidence.said
        is_new = len(unsaid) >= 2 + clause.conditional and len(unsaid) > len(words) / 2 and not words & evidence.taught
        offers = not (clause.conditional or clause.denies or _REFUSALS.fullmatch(clause.text.split()[0]))
        promises = offers and any(kind.search(clause.text) and not kind.search(granted) for kind in _BENEFITS)
        if (is_new and not quantities(clause.text)) or promises:
            yield f'The rule adds "{clause.text}", which the correction does not say.'
    known = tokens(f"{evidence.case}\n{evidence.instructions}")
    names = proper_nouns(without_quantities(rule)) if ENGLISH.search(rule) else set()
    for token in TOKEN.findall(without_quantities(rule)):
        is_name = token.casefold() in names and stem(token.casefold()) not in evidence.said | EVERYDAY
        if token.casefold() not in known and (is_name or any(map(str.isdigit, token))):
            yield f'The rule adds "{token}", which nobody mentioned.'


def _repeats(rule: str, evidence: Evidence) -> Iterator[str]:
    """Clauses that come from the conversation, and so perhaps from the wrong answer, and not from the correction."""
    spoken = [said for said in clauses(evidence.customer[-MOST_CORRECTION:]) if not said.sentence.endswith("?")]
    for clause in clauses(rule):
        untaught = clause.words - evidence.taught - EVERYDAY - set(content_words(evidence.instructions))
        if clause.conditional or clause.amounts or len(untaught) < 2:
            continue
        if any(said.denies == clause.denies and _likeness(said, clause) >= 0.75 for said in spoken):
            yield "The rule repeats a claim from the conversation that the correction does not make."


def _omissions(rule: str, evidence: Evidence) -> Iterator[str]:
    """The correction's refusals, exceptions and proper nouns that the rule has lost."""
    kept = set(content_words(rule))
    restricts = negated(rule) or _LIMITS.search(rule) or _REFUSALS.search(rule) or _EXCEPTIONS.search(rule)
    if negated(evidence.correction) and not (evidence.taught or evidence.required or restricts):
        yield "The correction says no, and the rule does not."
    for clause in evidence.clauses:
        condition = clause.words - EVERYDAY if clause.text.startswith("if ") else set()
        is_lost = condition and not condition & kept and " so " not in clause.sentence
        if (is_lost or re.match(r"except|unless", clause.text)) and not _PROVISOS.search(rule) and not clause.personal:
            yield f'The rule leaves out "{clause.text}", which the correction states.'
        if clause.general and not clause.conditional and re.search(r"(?i)\b(?:only|never|cannot|can.t)\b", clause.text):
            shared = set(content_words(clause.sentence)) & kept
            if not restricts or (len(clause.words - EVERYDAY) >= 2 and not shared):
                yield f'The rule leaves out "{clause.text}", which the correction states.'
        # A name that the customer brought up may be their own affair, unless the clause forbids something.
        names = proper_nouns(clause.text) - evidence.names - (set() if clause.denies else evidence.customer_tokens)
        for token in TOKEN.findall(clause.text):
            is_fact = token.casefold() in names and not token.isupper() and ENGLISH.search(evidence.correction)
            if is_fact and stem(token.casefold()) not in kept | EVERYDAY and clause.general and evidence.states(token):
                yield f'The rule leaves out "{token}", which the correction states.'


def _opposed(one: Clause, other: Clause) -> bool:
    """Whether one clause denies the other, and is not the same limit said from the other side."""
    if one.conditional != other.conditional:
        return False
    if one.denies == other.denies:
        return one.words == other.words and one.side * other.side < 0
    if one.side * other.side < 0:
        return False
    no, yes = (one, other) if one.denies else (other, one)
    if _found(_REFUSALS, yes.text) != _found(_REFUSALS, no.text):
        return False
    # "Not without a receipt" is "only with a receipt", and "not refunded" may be "only exchanged".
    if _found(_EXCEPTIONS, no.sentence) - _found(_EXCEPTIONS, yes.sentence):
        return not (_LIMITS.search(yes.sentence) or _EXCEPTIONS.search(yes.sentence))
    if set(yes.amounts) & set(no.amounts):
        return True
    differ = no.words - yes.words - EVERYDAY and yes.words - no.words
    return not (differ and _found(_LIMITS, yes.text) - _found(_LIMITS, no.text))


def _likeness(one: Clause, other: Clause) -> float:
    ours, theirs = one.words - EVERYDAY, other.words - EVERYDAY
    return len(ours & theirs) / (len(ours | theirs) or 1) + 0.3 * bool(set(one.amounts) & set(other.amounts))


def _found(pattern: re.Pattern[str], text: str) -> set[str]:
    return {stem(word.lower()) for word in pattern.findall(text)}
