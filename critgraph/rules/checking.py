"""Checking a model's rule against the correction that it was written from.

The check reads words, not meaning. It fails closed: a rule in doubt has a fault, and waits for a person.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from critgraph.rules.clauses import LIST_OF_NAMES, Clause, any_of, clauses, speaks_of_one
from critgraph.rules.facts import Quantity, content_words, negated, quantities, sentences, stem
from critgraph.rules.personal import people, personal_details
from critgraph.tool_calls import read_calls

_MOST_CHARACTERS, _MOST_CORRECTION = 600, 8000
_TOKEN = re.compile(r"[^\W_]+")
_STATUS = re.compile(r"\b[A-Z]{2,30}(?:_[A-Z\d]{1,30}){1,8}\b")
_KIND = re.compile(
    r"""(?i:status|state|type|tier|plan|category)["']: ?["']([\w ]{1,40})|\b(\w+) (?:plan|tier|fare)\b"""
)
_DATA = re.compile(r"""\s*(?:[\[\]{}]|"[^"]{1,60}":|```|(?:SELECT|FROM|WHERE|GROUP BY|ORDER BY|LIMIT) )""")
_ENGLISH = any_of("the|is|are|be|to|of|and|for|not|only|can|must|we|you|with|have|has|our|it|never|always")
_NON_ANSWER = re.compile(
    r"(?i)^\W*(?:n/?a|none|ok(?:ay)?|unknown|I(?:['\u2019]m| am)? (?:sorry|unable|can\S*|do\S*))\b(?! of)|"
    r"\b(?:no|any) (?:general )?rule\b|\bas an AI\b|\?$"
)
# What stands beside the name of a thing, and seldom beside a person's.
_BEFORE_A_THING = re.compile(
    r"(?i)\b(?:the|an?|our|in|on|at|via|through|outside|within|accept\w*|take|support\w*|us(?:e|ing)|our [\w ]+,|"
    r"(?:ship|deliver|pa[yi]|fl[yi]|travel|go|order|transfer|upgrad)\w* (?:\w+ ){0,2}(?:to|by|with|from))"
    r"(?: (?-i:[A-Z])\w+,?| or| and| of)* $"
)
_AFTER_A_THING = any_of(
    r"(?:plan|tier|member|fare|card|customer|user|order|payment|refund|account|rate|room|app|our)s?"
)
_LIMITS = any_of(r"only|solely|exclusively|limited|restricted|within|up to|must|first|requires?|needs?|instead")
_EXCEPTIONS = any_of(r"unless|until|without|before|after|except|beyond|over|than|outside|past|other|exceeds?|if|once")
_PROVISOS = any_of(r"except\w*|unless|only|but|if|when|without|until|apart|other|provided|must|requir\w+|exempt")
_REFUSALS = any_of(
    r"(?:refus|declin|den[yi]|prohibit|forbid|exclu[ds]|avoid|waiv|reject|exempt|refrain|disallow)\w*|"
    r"un(?:able|available|\w+ed)|ineligible|final|free|complimentary|included|banned|optional"
)
_BENEFITS = [
    any_of(r"refund\w*|money back|reimburs\w*"),
    any_of(
        r"free|complimentary|waive\w*|(?:no|not|never|without)(?: \w+){0,2} (?:charge|cost|fee|pay)\w*|included|on us"
    ),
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
        return Fault(f'The rule has "{detail}", which may belong to this one customer, and so must be left out.', True)
    if any(letter.isalpha() and letter.lower() == letter.upper() and letter not in "ªºß" for letter in rule):
        return Fault("Names cannot be recognised in this script, so a person must read the rule.", fixable=False)
    if not evidence.correction.strip():
        return Fault("Nobody said what was right, so there is nothing to check the rule against.", fixable=False)
    if len(evidence.correction) > _MOST_CORRECTION:
        return Fault("The correction is too long to check a rule against.", fixable=False)
    for check in (_non_answers, _changed_quantities, _changed_senses, _additions, _repeats, _omissions):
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
        # Calls, JSON and queries answer this one case, so their values are no policy.
        self.tools = " ".join(call["name"] for call in read_calls(self.correction))
        self.clauses = clauses("\n".join(line for line in lines if not _DATA.match(line)))
        self.taught = set(content_words(self.tools)).union(*(clause.words for clause in self.clauses))
        mentioned = set(quantities(self.customer))
        self.own = [quantity for quantity in mentioned if quantity.kind in ("money", "date", "number", "count")]
        self.required: list[Quantity] = []
        for clause in self.clauses:
            for quantity in clause.amounts:
                if not clause.states(quantity, quantity in mentioned):
                    self.own.append(quantity)
                elif not _incidental(quantity, clause):
                    self.required.append(quantity)
        self.allowed = self.required + quantities(self.instructions)

    @cached_property
    def said(self) -> set[str]:
        return set(content_words(f"{self.case}\n{self.instructions}"))

    @cached_property
    def names(self) -> set[str]:
        """The words that are known to be someone's name or part of their address."""
        names = _tokens(" ".join(people(self.case)))
        names |= _tokens(" ".join(clause.text for clause in self.clauses if clause.vocative)) & _tokens(self.customer)
        for detail in personal_details(self.case):
            if "@" in detail and "." in (mailbox := detail.split("@")[0]):
                names |= _tokens(mailbox)
            elif detail[0].isdigit():
                names |= _tokens(" ".join(re.findall(r"[A-Z]\w+(?= )|(?<=, )\w+", detail)))
        # What follows a first name, and ends the clause, is a surname.
        pairs = re.findall(r"(?m)\b([^\W\d_]+) (?=([^\W\d_]+)(?:[,.!]|$))", self.case.casefold())
        names |= {last for first, last in pairs if first in names and stem(last) not in self.taught}
        return {name for name in names if len(name) > 1 and (content_words(name) or name in ("will", "may"))}

    def states(self, token: str) -> bool:
        """Whether the correction gives a proper noun or a code as part of the policy."""
        word = token.casefold()
        repeated, is_code = word in _tokens(self.customer), any(map(str.isdigit, word))
        for clause in self.clauses:
            if word not in _tokens(clause.text) or clause.personal:
                continue
            if is_code:
                return clause.general and not personal_details(clause.sentence)
            if clause.general or not repeated or re.search(r"(?i)\b(?:we|our)\b", clause.text):
                return word in _lower_case(clause.text) or token.isupper() or self._is_thing(word)
        # A bare "No." takes its subject from the question.
        asked = re.search(rf"(?i)\byou (?:\w+ ){{1,4}}{word}(?: \w+)?\?", self.customer)
        return bool(asked and len(self.taught) <= 1 and not is_code and self._is_thing(word))

    def _is_thing(self, name: str) -> bool:
        """Whether the source uses a proper noun as it would a place's or a product's."""
        if not _ENGLISH.search(self.correction) or name in _tokens(" ".join(LIST_OF_NAMES.findall(self.correction))):
            return True
        for found in re.finditer(rf"\b((?i:{name}))\b(?: [A-Z]\w{{1,30}}){{0,2}},? ?", self.case):
            before = self.case[max(0, found.start() - 60) : found.start()]
            if _BEFORE_A_THING.search(before) or _AFTER_A_THING.match(self.case, found.end()):
                return True
            if re.fullmatch("[A-Z][a-z]{2,}[A-Z][a-z]+|[A-Z]+", found[1]) and not found[1].startswith("Mac"):
                return True
        return False


def _private_details(rule: str, evidence: _Evidence) -> Iterator[str]:
    """What the rule has of one customer's, the surest first."""
    public, seen = _tokens(evidence.instructions), _tokens(evidence.case)
    # After an article, a word in lower case is an ordinary one: "the bill".
    bare = _TOKEN.findall(re.sub(r"\b(?:[Aa]n?|[Tt]he) [a-z]+\b|\b(?:will|may)\b", "", rule))
    names = evidence.names - public
    yield from (token for token in bare if token.casefold() in names)
    for detail in personal_details(evidence.case) + personal_details(rule):
        if _tokens(detail) - names and _holds(rule, detail) and not _holds(evidence.instructions, detail):
            yield detail
    values = {quantity.value for quantity in evidence.own if quantity.kind != "weekday" and quantity.value > 1}
    for added in _added_quantities(rule, evidence):
        if added.value in values or (added.value >= 100 and added.text in seen):
            yield added.text

    public |= _tokens(
        " ".join([*_STATUS.findall(evidence.case), *map("".join, _KIND.findall(evidence.case)), evidence.tools])
    )
    # A name that the rule puts in lower case, or at the start of a sentence, is still one.
    named = {word for text in (evidence.case, evidence.correction) for word in _proper_nouns(text) - _lower_case(text)}
    named = named & set(map(str.casefold, bare)) | _proper_nouns(rule)
    for token in _TOKEN.findall(_without_quantities(rule)):
        word = token.casefold()
        marked = any(map(str.isdigit, word)) or (word in named and stem(word) not in _EVERYDAY)
        if marked and word in seen - public and not evidence.states(token):
            yield token
    if word := speaks_of_one(rule):
        yield word


def _non_answers(rule: str, evidence: _Evidence) -> Iterator[str]:
    subject = evidence.taught if len(evidence.taught) > 2 and evidence.clauses else evidence.said
    if len(rule.split()) < 3 or not content_words(rule) or _NON_ANSWER.search(rule):
        yield "The reply is not a rule that can be understood alone."
    elif not evidence.required and not set(content_words(rule)) & subject:
        yield "The rule does not say what the correction says. Use the correction's own words."


def _changed_quantities(rule: str, evidence: _Evidence) -> Iterator[str]:
    stated = quantities(rule)
    for quantity in evidence.required:
        if not _among(quantity, stated):
            yield f'The rule leaves out "{quantity.text}", which the correction states.'
    for quantity in _added_quantities(rule, evidence):
        yield f'The rule adds "{quantity.text}", which the correction does not state as policy.'
    for clause in clauses(rule):
        twins = [other for other in evidence.clauses if other.words == clause.words != set() and other.amounts]
        if clause.amounts and twins and not any(_among(one, twin.amounts) for twin in twins for one in clause.amounts):
            yield f'The rule says "{clause.text}", but the correction says "{twins[0].text}".'


def _added_quantities(rule: str, evidence: _Evidence) -> Iterator[Quantity]:
    for clause in clauses(rule):
        for quantity in quantities(clause.text):
            echoed = _incidental(quantity, clause) and (quantity.kind != "money" or quantity not in evidence.own)
            if not _among(quantity, evidence.allowed) and not echoed:
                yield quantity


def _changed_senses(rule: str, evidence: _Evidence) -> Iterator[str]:
    """Clauses that deny what the correction's most similar clauses affirm, or the reverse."""
    for clause in clauses(rule):
        best = max((_likeness(clause, other) for other in evidence.clauses), default=0)
        nearest = [other for other in evidence.clauses if _likeness(clause, other) >= best * 0.9]
        if best >= 0.3 and all(_opposed(clause, other) and not other.text.startswith("I was") for other in nearest):
            yield f'The rule says "{clause.text}", but the correction says "{nearest[0].text}".'


def _additions(rule: str, evidence: _Evidence) -> Iterator[str]:
    granted = f"{evidence.correction.replace('_', ' ')}\n{evidence.instructions}"
    if evidence.tools:  # The rule will say what the right call comes before, or replaces.
        granted += " ".join(f" {call['name']}" for call in read_calls(evidence.customer)).replace("_", " ")
    for clause in clauses(rule):
        words = clause.words - _EVERYDAY
        unsaid = words - evidence.said
        is_new = len(unsaid) >= 2 + clause.conditional and len(unsaid) > len(words) / 2 and not words & evidence.taught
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


def _repeats(rule: str, evidence: _Evidence) -> Iterator[str]:
    """Clauses that come from the conversation, and so perhaps from the wrong answer, and not from the correction."""
    spoken = [said for said in clauses(evidence.customer[-_MOST_CORRECTION:]) if not said.sentence.endswith("?")]
    for clause in clauses(rule):
        untaught = clause.words - evidence.taught - _EVERYDAY - set(content_words(evidence.instructions))
        if clause.conditional or clause.amounts or len(untaught) < 2:
            continue
        if any(said.denies == clause.denies and _likeness(said, clause) >= 0.75 for said in spoken):
            yield f'The rule has "{clause.text}" from the conversation, and the correction does not say it.'


def _omissions(rule: str, evidence: _Evidence) -> Iterator[str]:
    kept = set(content_words(rule))
    restricts = negated(rule) or _LIMITS.search(rule) or _REFUSALS.search(rule) or _EXCEPTIONS.search(rule)
    if negated(evidence.correction) and not (evidence.taught or evidence.required or restricts):
        yield "The correction says no, and the rule does not."
    for clause in evidence.clauses:
        if re.match(r"except|unless", clause.text) and not _PROVISOS.search(rule) and not clause.personal:
            yield f'The rule leaves out "{clause.text}", which the correction states.'
        if clause.general and not clause.conditional and re.search(r"(?i)\b(?:only|never|cannot|can.t)\b", clause.text):
            shared = set(content_words(clause.sentence)) & kept
            if not restricts or (len(clause.words - _EVERYDAY) >= 2 and not shared):
                yield f'The rule leaves out "{clause.text}", which the correction states.'
        # A name that the customer brought up may be their own affair, unless the clause forbids something.
        names = _proper_nouns(clause.text) - evidence.names - (set() if clause.denies else _tokens(evidence.customer))
        for token in _TOKEN.findall(clause.text):
            is_fact = token.casefold() in names and not token.isupper() and _ENGLISH.search(evidence.correction)
            if is_fact and stem(token.casefold()) not in kept | _EVERYDAY and clause.general and evidence.states(token):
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
    differ = no.words - yes.words - _EVERYDAY and yes.words - no.words
    return not (differ and _found(_LIMITS, yes.text) - _found(_LIMITS, no.text))


def _likeness(one: Clause, other: Clause) -> float:
    ours, theirs = one.words - _EVERYDAY, other.words - _EVERYDAY
    return len(ours & theirs) / (len(ours | theirs) or 1) + 0.3 * bool(set(one.amounts) & set(other.amounts))


def _incidental(quantity: Quantity, clause: Clause) -> bool:
    """Whether a quantity is no fact of the policy: a wrong one ("not 60 days"), or a figure of speech ("one")."""
    if re.fullmatch(r"(?i)one|an? \w+", quantity.text):
        return not clause.limits(quantity) and not clause.sentence.rstrip(".").endswith(quantity.text)
    return bool(re.fullmatch(r"(?i)(?:not|instead of|rather than) ", clause.text[: quantity.start]))


def _among(quantity: Quantity, others: list[Quantity]) -> bool:
    """Whether a quantity is one of the others. A plain number may gain or lose its noun: "27", "27 years old"."""

    def number(amount: Quantity) -> float | None:
        if amount.kind == "duration" and "year" in amount.text:
            return amount.value / (365 * 86_400)
        return amount.value if amount.kind in ("count", "number") else None

    if quantity.kind == "duration" and "day" in quantity.text:
        others = [other for other in others if _working(other) == _working(quantity) or "day" not in other.text]
    return quantity in others or (number(quantity) is not None and number(quantity) in map(number, others))


def _working(duration: Quantity) -> bool:
    return bool(re.search(r"(?i)business|working", duration.text))


def _proper_nouns(text: str) -> set[str]:
    """The words that have a capital in mid-sentence, casefolded."""
    parts = (part for sentence in sentences(text) for part in re.split(r"[:\"\u201c(]|(?<!\w)'", sentence))
    found = {word for part in parts for word in _TOKEN.findall(part)[1:] if not word.islower()}
    return {word.casefold() for word in found if len(word) > 1 and word.isalpha() and content_words(word)}


def _lower_case(text: str) -> set[str]:
    return set(filter(str.islower, _TOKEN.findall(text)))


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
