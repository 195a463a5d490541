"""Checking a model's rule against the correction that it was written from.

The check reads words, not meaning. It fails closed: a rule in doubt has a fault, and waits for a person.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from critgraph.rules.clauses import Clause, any_of, clauses, speaks_of_one
from critgraph.rules.facts import Quantity, content_words, negated, quantities, sentences, stem
from critgraph.rules.personal import people, personal_details
from critgraph.tool_calls import read_calls

_MOST_CHARACTERS, _MOST_CORRECTION = 600, 8000
_TOKEN = re.compile(r"[^\W_]+")
_STATUS = re.compile(r"\b[A-Z]{2,30}(?:_[A-Z\d]{1,30}){1,8}\b")
_ENGLISH = any_of("the|is|are|be|to|of|and|for|not|only|can|must|we|you|with|have|has|our|it|never|always")
_NON_ANSWER = re.compile(
    r"(?i)^\W*(?:n/?a|none|ok(?:ay)?|unknown|I(?:['\u2019]m| am)? (?:sorry|unable|can\S*|do\S*))\b(?! of)|"
    r"\b(?:no|any) (?:general )?rule\b|\bas an AI\b|\?$"
)
# What stands beside the name of a thing, and seldom beside a person's.
_BEFORE_A_THING = any_of(
    r"(?:the|an?|our|your|their|in|on|at|via|through|outside|within|under|accept\w*|take|support\w*|us(?:e|ing)|"
    r"(?:ship|deliver|pa[yi]|fl[yi]|travel|order|refund|transfer|upgrad)\w* (?:\w+ )?(?:to|by|with|from))"
    r"(?: (?-i:[A-Z])\w+,?| or| and)* $"
)
_AFTER_A_THING = any_of(r"(?:plan|tier|member|fare|card|customer|user|order|payment|refund|account|rate|room|app)s?")
_LIMITS = any_of(r"only|solely|exclusively|limited|restricted|within|up to|must|first|requires?|needs?|instead")
_EXCEPTIONS = any_of(r"unless|until|without|before|after|except|beyond|over|than|outside|past|other|exceeds?|if|once")
_REFUSALS = any_of(
    r"(?:refus|declin|den[yi]|prohibit|forbid|exclu[ds]|avoid|waiv|reject|exempt|refrain|disallow)\w*|"
    r"un(?:able|available|\w+ed)|ineligible|final|free|complimentary|included|banned|optional"
)
_BENEFITS = [
    any_of(r"refund\w*|money back|reimburs\w*"),
    any_of(r"free|complimentary|waive\w*|(?:no|not|never|without)(?: \w+){0,2} (?:charge|cost|fee|pay)\w*|included"),
    any_of(r"vouchers?|coupons?|gift|(?<!a )credits?(?! card)|compensat\w*|goodwill|bonus"),
    any_of(r"discount|\d+% off"),
    any_of(r"upgrade\w*"),
    any_of(r"guarantee\w*|promise\w*"),
]
# Any rule may use these, whatever it is about.
_EVERYDAY = set(
    content_words(
        "customer guest user client agent assistant ask request want tell say state inform explain advise confirm "
        "answer question policy rule allow permit eligible available apply require need ensure make sure check use "
        "call tool result show status offer provide give get receive accept item product purchase first case time"
    )
)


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
    rule = _plain(rule).strip()
    if len(rule) > _MOST_CHARACTERS:
        return Fault("The rule is too long: it should be one or two sentences.", bool(personal_details(rule)))
    evidence = _Evidence(source)
    if detail := next(_private_details(rule, evidence), None):
        return Fault(f'The rule has "{detail}", which seems to belong to this one customer. Leave it out.', True)
    if any(letter.isalpha() and letter.lower() == letter.upper() and letter not in "ªºß" for letter in rule):
        return Fault("Names cannot be recognised in this script, so a person must read the rule.", fixable=False)
    if not evidence.correction.strip():
        return Fault("Nobody said what was right, so there is nothing to check the rule against.", fixable=False)
    if len(evidence.correction) > _MOST_CORRECTION:
        return Fault("The correction is too long to check a rule against.", fixable=False)
    for check in (_non_answers, _changed_quantities, _changed_senses, _additions, _omissions):
        if reason := next(check(rule, evidence), None):
            return Fault(reason)
    return None


class _Evidence:
    """A source, read once for all of the checks."""

    def __init__(self, source: Source) -> None:
        self.customer, self.correction = _plain(source.customer), _plain(source.correction)
        self.instructions = _plain(source.instructions)
        self.case = f"{self.customer}\n{self.correction}"
        lines = self.correction[:_MOST_CORRECTION].splitlines()
        # A call's arguments are this customer's, so only the tool's name counts as said.
        self.tools = " ".join(call["name"] for call in read_calls(self.correction))
        self.clauses = clauses("\n".join(line for line in lines if not read_calls(line)))
        self.taught = set(content_words(self.tools)).union(*(clause.words for clause in self.clauses))
        self.amounts = set(quantities(self.customer))
        self.policy: list[Quantity] = []
        self.required: list[Quantity] = []
        for clause in self.clauses:
            for quantity in quantities(clause.text):
                if clause.states(quantity, quantity in self.amounts):
                    self.policy.append(quantity)
                    if not _incidental(quantity, clause, quantity in self.amounts):
                        self.required.append(quantity)
                else:
                    self.amounts.add(quantity)
        self.allowed = self.policy + quantities(self.instructions)

    @cached_property
    def said(self) -> set[str]:
        return set(content_words(f"{self.case}\n{self.instructions}"))

    def is_thing(self, name: str) -> bool:
        """Whether the source uses a proper noun as it would a place's or a product's."""
        if not name.istitle() or not _ENGLISH.search(self.correction):
            return True
        for found in re.finditer(rf"\b{name}\b(?: [A-Z]\w{{1,30}}){{0,2}} ?", self.case):
            before = self.case[max(0, found.start() - 60) : found.start()]
            if _BEFORE_A_THING.search(before) or _AFTER_A_THING.match(self.case, found.end()):
                return True
        return False


def _private_details(rule: str, evidence: _Evidence) -> Iterator[str]:
    """What the rule has of one customer's, the surest first."""
    public, tokens = _tokens(evidence.instructions), _tokens(rule)
    # After an article, a word in lower case is an ordinary one: "the bill".
    bare = _tokens(re.sub(r"\b(?:[Aa]n?|[Tt]he) [a-z]+\b|\b(?:will|may)\b", "", rule))
    yield from (name for name in people(evidence.case) if _tokens(name) & bare - public)
    for detail in personal_details(evidence.case) + personal_details(rule):
        if _holds(rule, detail) and not _holds(evidence.instructions, detail) and _tokens(detail) & bare:
            yield detail
    for quantity in quantities(rule):
        if quantity.kind != "weekday" and quantity in evidence.amounts and not _among(quantity, evidence.allowed):
            yield quantity.text

    general = _tokens(" ".join(clause.text for clause in evidence.clauses if not clause.personal))
    general |= _tokens(" ".join(_STATUS.findall(evidence.case)) + " " + evidence.tools)
    named = _proper_nouns(f"{evidence.case}\n{rule}") & tokens & _tokens(evidence.case) - public
    for token in _TOKEN.findall(_without_quantities(rule)):
        word = token.casefold()
        if any(map(str.isdigit, word)):
            if word not in public | general and word in _tokens(evidence.case):
                yield token
        elif word in named and stem(word) not in _EVERYDAY:
            spelling = word.capitalize() if token.islower() else token
            if word in general and evidence.is_thing(spelling):
                continue
            if not re.search(rf"\b{token} (?:plan|tier|member|fare)", rule) and not _is_status(token, evidence):
                yield token
    if word := speaks_of_one(rule):
        yield word


def _non_answers(rule: str, evidence: _Evidence) -> Iterator[str]:
    if len(rule.split()) < 3 or not content_words(rule) or _NON_ANSWER.search(rule):
        yield "The reply is not a rule that can be understood alone."
    elif not set(content_words(rule)) & (evidence.taught or evidence.said) and not evidence.required:
        yield "The rule does not say what the correction says. Use the correction's own words."


def _changed_quantities(rule: str, evidence: _Evidence) -> Iterator[str]:
    stated = quantities(rule)
    for quantity in evidence.required:
        if not _among(quantity, stated):
            yield f'The rule leaves out "{quantity.text}", which the correction states.'
    for quantity in stated:
        if not _among(quantity, evidence.allowed) and quantity.text.lower() != "one":
            yield f'The rule adds "{quantity.text}", which the correction does not state as policy.'


def _changed_senses(rule: str, evidence: _Evidence) -> Iterator[str]:
    """Clauses that deny what the correction's most similar clauses affirm, or the reverse."""
    for clause in clauses(rule):
        rivals = [other for other in evidence.clauses if other.conditional == clause.conditional]
        best = max((_likeness(clause, other) for other in rivals), default=0)
        nearest = [other for other in rivals if _likeness(clause, other) >= best * 0.9]
        if best >= 0.3 and all(_opposed(clause, other) for other in nearest):
            yield f'The rule says "{clause.text}", but the correction says "{nearest[0].text}".'


def _additions(rule: str, evidence: _Evidence) -> Iterator[str]:
    granted = f"{evidence.correction.replace('_', ' ')}\n{evidence.instructions}"
    for clause in clauses(rule):
        words = clause.words - _EVERYDAY
        unsaid = words - evidence.said
        is_new = len(unsaid) >= 2 and len(unsaid) > len(words) / 2 and not words & evidence.taught
        offers = not (clause.conditional or clause.denies or _REFUSALS.fullmatch(clause.text.split()[0]))
        promises = offers and any(kind.search(clause.text) and not kind.search(granted) for kind in _BENEFITS)
        if (is_new and not quantities(clause.text)) or promises:
            yield f'The rule adds "{clause.text}", which the correction does not say.'
    known = _tokens(f"{evidence.case}\n{evidence.instructions}")
    names = _proper_nouns(_without_quantities(rule)) if _ENGLISH.search(rule) else set()
    for token in _TOKEN.findall(_without_quantities(rule)):
        is_name = token.casefold() in names and stem(token.casefold()) not in evidence.said | _EVERYDAY
        if token.casefold() not in known and (is_name or any(map(str.isdigit, token))):
            yield f'The rule adds "{token}", which nobody mentioned.'


def _omissions(rule: str, evidence: _Evidence) -> Iterator[str]:
    kept = set(content_words(rule))
    restricts = negated(rule) or _LIMITS.search(rule) or _REFUSALS.search(rule) or _EXCEPTIONS.search(rule)
    for clause in evidence.clauses:
        if clause.general and not clause.conditional and re.search(r"(?i)\b(?:only|never|cannot|can.t)\b", clause.text):
            shared = set(content_words(clause.sentence)) & kept
            if not restricts or (len(clause.words - _EVERYDAY) >= 2 and not shared):
                yield f'The rule leaves out "{clause.text}", which the correction states.'


def _opposed(one: Clause, other: Clause) -> bool:
    """Whether one clause denies the other, and is not the same limit said from the other side."""
    if one.denies == other.denies:
        return False
    no, yes = (one, other) if one.denies else (other, one)
    if _found(_REFUSALS, yes.text) != _found(_REFUSALS, no.text):
        return False
    # "Not without a receipt" is "only with a receipt", and "not refunded" may be "only exchanged".
    if _found(_EXCEPTIONS, no.sentence) - _found(_EXCEPTIONS, yes.sentence):
        return not (_LIMITS.search(yes.sentence) or _EXCEPTIONS.search(yes.sentence))
    return not (_found(_LIMITS, yes.text) - _found(_LIMITS, no.text) and no.words - yes.words - _EVERYDAY)


def _likeness(one: Clause, other: Clause) -> float:
    ours, theirs = one.words - _EVERYDAY, other.words - _EVERYDAY
    return len(ours & theirs) / len(ours | theirs) if ours else 0


def _incidental(quantity: Quantity, clause: Clause, repeated: bool) -> bool:
    """Whether a rule may leave a quantity out: the wrong answer's ("not 60 days"), or a word such as "one"."""
    rejected = re.search(
        r"(?i)\b(?:not|instead of|rather than|said|told \w+) (?:\w+ )?$", clause.text[: quantity.start]
    )
    return bool(rejected and repeated) or quantity.text.lower() == "one" or (clause.personal and repeated)


def _among(quantity: Quantity, others: list[Quantity]) -> bool:
    """Whether a quantity is one of the others. What is counted may be called something else."""
    plain = ("count", "number")
    return any(
        quantity == other or (quantity.value == other.value and quantity.kind in plain and other.kind in plain)
        for other in others
    )


def _proper_nouns(text: str) -> set[str]:
    """The words that have a capital in mid-sentence and are never in lower case, casefolded."""
    found = set()
    for sentence in sentences(text):
        for part in re.split(r"[:\"\u201c(]|(?<!\w)'", sentence):
            words = _TOKEN.findall(part)
            found |= {word for word in words[1:] if not word.islower()}
    lower = {word for word in _TOKEN.findall(re.sub(r"\S{1,64}@", "", text)) if word.islower()}
    return {word.casefold() for word in found if len(word) > 1 and content_words(word)} - lower


def _is_status(token: str, evidence: _Evidence) -> bool:
    """Whether a word is a tool's status, such as DELIVERED."""
    return bool(re.search(rf"""(?i)(?:status|state|type|tier|plan|category)\W{{1,6}}{token}\b""", evidence.customer))


def _holds(text: str, detail: str) -> bool:
    """Whether a text has a detail, however it is spaced or punctuated."""
    whole = r"[\W_]{0,2}".join(map(re.escape, "".join(_TOKEN.findall(detail))))
    return bool(whole and re.search(rf"(?i)(?<![^\W_]){whole}(?![^\W_])", text))


def _without_quantities(text: str) -> str:
    for quantity in quantities(text):
        text = text[: quantity.start] + " " * len(quantity.text) + text[quantity.start + len(quantity.text) :]
    return text


def _found(pattern: re.Pattern[str], text: str) -> set[str]:
    return {stem(word.lower()) for word in pattern.findall(text)}


def _tokens(text: str) -> set[str]:
    return set(_TOKEN.findall(text.casefold()))


def _plain(text: str) -> str:
    """A text with one form for each character, and without invisible ones."""
    return re.sub("[\u00ad\u200b-\u200f\u2060\ufeff]", "", unicodedata.normalize("NFKC", text))
