"""Reading what a rule was written from: which of its names and numbers are policy, and which are the customer's."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property

from critgraph.rules.clauses import LIST_OF_NAMES, Clause, any_of, clauses, speaks_of_one
from critgraph.rules.facts import Quantity, content_words, quantities, sentences, stem
from critgraph.rules.personal import capitalised_pairs, own_details, people, personal_details
from critgraph.tool_calls import read_calls

MOST_CORRECTION = 8000
TOKEN = re.compile(r"[^\W_]+")
_STATUS = re.compile(r"\b[A-Z]{2,30}(?:_[A-Z\d]{1,30}){1,8}\b")
_KIND = re.compile(
    r"""(?i:status|state|type|tier|plan|category)["']: ?["']([\w ]{1,40})|\b(\w+) (?:plan|tier|fare)\b"""
)
_DATA = re.compile(r"""\s*(?:[\[\]{}]|"[^"]{1,60}":|```|(?:SELECT|FROM|WHERE|GROUP BY|ORDER BY|LIMIT) )""")
_PROFILE = re.compile(
    r"(?i)\b(?:customer|user|guest|caller|client|patient)(?:\S{0,2} (?:name|id|email|phone|address|account))?"
    r"(?: is|:) (?-i:[A-Z\d]|\S{1,64}@)|\b(?:talking|speaking|chatting) (?:to|with)\b|\b(?:logged|signed) in as\b"
)
ENGLISH = any_of("the|is|are|be|to|of|and|for|not|only|can|must|we|you|with|have|has|our|it|never|always")
_ONLY_ENGLISH = any_of("the|and|you|your|with|have|what|how|does|can|not|only|must|yes|this|that")
_RECORD = any_of("appointment|booking|reservation|order|parcel|flight|balance|bill|invoice|salary|code|pin|number")
# What stands beside the name of a thing, and seldom beside a person's.
_BEFORE_A_THING = re.compile(
    r"(?i)\b(?:the|an?(?: \w+ed)?|any|every|each|our|in|on|at|via|through|outside|within|"
    r"accept\w*|take|support\w*|us(?:e|ing)|our [\w ]+,|"
    r"do you(?: \w+){1,3}|"
    r"(?:ship|deliver|pa[yi]|fl[yi]|travel|go|order|transfer|upgrad)\w* (?:\w+ ){0,2}(?:to|by|with|from))"
    r"(?: (?-i:[A-Z])\w+,?| or| and| of)* $"
)
_AFTER_A_THING = any_of(
    r"(?:plan|tier|member|fare|card|customer|user|order|payment|refund|account|rate|room|app|our)s?"
)
_OWN = re.compile(r"(?i)\b(?:my|I(?: am|['\u2019]m| have| had|['\u2019]ve got)(?: an?)?) (\w{2,30}(?: \w{2,30})?)")
_LABEL = re.compile(r"\w+ >|(?:Tier|Level|Zone|Band|Grade|Class|Terminal|Version) \d\b")
# Any rule may use these, whatever it is about.
EVERYDAY = set(
    content_words(
        "customer guest user client agent assistant ask request want tell say state inform explain advise confirm "
        "answer question policy rule allow permit eligible available apply require need ensure make sure check use "
        "call tool result show status offer provide give get receive accept item product purchase first case time id"
    )
)


class Evidence:
    """A conversation, its correction and the owner's instructions, read once for all of the checks.

    Attributes:
        taught: The stems of the correction's words.
        required: The policy's quantities, which a rule must keep.
        allowed: Those and the instructions', which a rule may have.
        own: The customer's quantities.
    """

    def __init__(self, customer: str, correction: str, instructions: str) -> None:
        self.customer, self.correction = normalised(customer), normalised(correction)
        # A system prompt may describe the customer too.
        self.instructions = "\n".join(line for line in sentences(normalised(instructions)) if not _PROFILE.search(line))
        self.customer_tokens = tokens(self.customer)
        self.case = f"{self.customer}\n{self.correction}"
        lines = self.correction[:MOST_CORRECTION].splitlines()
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
        """The stems of all that anyone said."""
        return set(content_words(f"{self.case}\n{self.instructions}"))

    @cached_property
    def names(self) -> set[str]:
        """The words that are known to be someone's name or part of their address."""
        names = tokens(" ".join(people(self.case)))
        names |= tokens(" ".join(clause.text for clause in self.clauses if clause.vocative)) & self.customer_tokens
        for detail in personal_details(self.case):
            if "@" in detail and "." in (mailbox := detail.split("@")[0]):
                names |= tokens(mailbox)
            elif detail[0].isdigit():
                names |= tokens(" ".join(re.findall(r"[A-Z]\w+(?= )|(?<=, )\w+", detail)))
        # What follows a first name, and ends the clause, is a surname.
        pairs = re.findall(r"(?m)\b([^\W\d_]+) (?=([^\W\d_]+)(?:[,.!]|$))", self.case.casefold())
        names |= {last for first, last in pairs if first in names and stem(last) not in self.taught}
        return {name for name in names if len(name) > 1 and (content_words(name) or name in ("will", "may"))}

    @cached_property
    def asides(self) -> set[str]:
        """The correction's sentences that speak of this customer, if other sentences are left to state the policy."""
        personal = {clause.sentence for clause in self.clauses if clause.personal}
        rest = [clause for clause in self.clauses if clause.sentence not in personal]
        has_policy = len(set().union(*(clause.words for clause in rest)) - EVERYDAY) >= 3
        has_every_fact = all(any(quantity in clause.amounts for clause in rest) for quantity in self.required)
        return personal if has_policy and has_every_fact else set()

    @cached_property
    def main_sentences(self) -> set[str]:
        """The correction's sentences that have the policy's quantities, or else the first that states something.

        A name anywhere else may be in an afterthought for this customer, however it is worded.
        """
        if holding := {item.sentence for item in self.clauses if set(item.amounts) & set(self.required)}:
            return holding - self.asides
        stating = (item for item in self.clauses if not item.personal and item.sentence not in self.asides)
        first = next((item.sentence for item in stating if len(item.words - EVERYDAY) >= 2), None)
        return {first} if first else {item.sentence for item in self.clauses}

    def circumstances(self) -> set[str]:
        """The stems of what the customer calls their own, where the correction states a policy without them."""
        policy = [
            item for item in self.clauses if not (item.personal or item.consequence or item.sentence in self.asides)
        ]
        general = set(content_words(self.instructions)).union(*(clause.words for clause in policy))
        if not any(len(clause.words) >= 2 for clause in policy):
            return set()
        own = " . ".join(_RECORD.sub("", phrase) for phrase in _OWN.findall(self.customer))
        told = {word for clause in self.clauses for word in clause.words}
        return set(content_words(own)) & told - general - EVERYDAY

    def states(self, token: str) -> bool:
        """Whether the correction gives a proper noun or a code as part of the policy."""
        word = token.casefold()
        repeated, is_code = word in self.customer_tokens, any(map(str.isdigit, word))
        for clause in self.clauses:
            if word not in tokens(clause.text) or clause.personal or clause.consequence:
                continue
            if clause.sentence not in self.main_sentences and not self._is_plainly_a_thing(word, clause):
                continue
            if is_code:
                return clause.general and not personal_details(clause.sentence)
            if (
                clause.general
                or not repeated
                or re.search(rf"(?i)\b(?:we|our|(?:includ|support)e?s {word})\b", clause.text)
            ):
                return self._is_thing(word)
        # A bare "No." takes its subject from the question.
        asked = re.search(rf"(?i)\byou (?:\w+ ){{1,4}}{word}(?: \w+)?\?", self.customer)
        return bool(asked and len(self.taught) <= 1 and not is_code and self._is_thing(word))

    def _is_plainly_a_thing(self, name: str, clause: Clause) -> bool:
        """Whether a clause that is no aside gives a proper noun an article, or names it as a way to pay."""
        leads = r"(?i:the|our|any|accept\w*|take|pay (?:with|by))"
        found = re.search(rf"\b{leads} (?:[A-Z]\w+ )?(?i:{name})\b|\b(?i:{name}) (?:is|are) accepted", clause.text)
        return bool(found) and clause.sentence not in self.asides

    def _is_thing(self, name: str) -> bool:
        """Whether the source uses a proper noun as it would a place's or a product's."""
        if not ENGLISH.search(self.correction) or name in tokens(" ".join(LIST_OF_NAMES.findall(self.correction))):
            return True
        for found in re.finditer(rf"\b((?i:{name}))\b(?: [A-Z]\w{{1,30}}){{0,2}},? ?", self.case):
            before = self.case[max(0, found.start() - 60) : found.start()]
            if _BEFORE_A_THING.search(before) or _AFTER_A_THING.match(self.case, found.end()):
                return True
            # A step in a menu, or a label such as "Level 3".
            if before.endswith("> ") or _LABEL.match(self.case, found.start()):
                return True
            if re.fullmatch("(?:[a-z]|[A-Z][a-z]{2,})[A-Z][a-z]+|[A-Z]+", found[1]) and not found[1].startswith("Mac"):
                return True
        return False


def private_details(rule: str, evidence: Evidence) -> Iterator[str]:
    """What the rule has of one customer's, the surest first."""
    public, seen = tokens(evidence.instructions), tokens(evidence.case)
    # After an article, a word in lower case is an ordinary one: "the bill".
    bare = TOKEN.findall(re.sub(r"\b(?:[Aa]n?|[Tt]he) [a-z]+\b|\b(?:will|may)\b", "", rule))
    names = evidence.names - public
    yield from (token for token in bare if token.casefold() in names)
    for detail in personal_details(evidence.case) + personal_details(rule):
        if tokens(detail) - names and _holds(rule, detail) and not _holds(evidence.instructions, detail):
            yield detail
    values = {quantity.value for quantity in evidence.own if quantity.kind != "weekday" and quantity.value > 1}
    for added in added_quantities(rule, evidence):
        if added.value in values or (added.value >= 100 and added.text in seen):
            yield added.text

    public |= tokens(
        " ".join([*_STATUS.findall(evidence.case), *map("".join, _KIND.findall(evidence.case)), evidence.tools])
    )
    yield from (detail for detail in _echoes(rule, evidence) if not tokens(detail) <= public)
    # A name that the rule puts in lower case, or at the start of a sentence, is still one.
    named = {word for text in (evidence.case, evidence.correction) for word in proper_nouns(text) - _lower_case(text)}
    named = named & set(map(str.casefold, bare)) | proper_nouns(rule)
    for token in TOKEN.findall(without_quantities(rule)):
        word = token.casefold()
        marked = any(map(str.isdigit, word)) or (word in named and stem(word) not in EVERYDAY)
        if marked and word in seen - public and not evidence.states(token):
            yield token
    circumstances = evidence.circumstances()
    yield from (token for token in TOKEN.findall(rule) if stem(token.casefold()) in circumstances)
    if word := speaks_of_one(re.sub(r'["\u201c][^"\u201d]*["\u201d]', "", rule)):
        yield word


def _echoes(rule: str, evidence: Evidence) -> Iterator[str]:
    """What is the customer's even though the correction has it too."""
    yield from (detail for detail in dict.fromkeys(own_details(evidence.customer)) if _holds(rule, detail))
    shouted = set(re.findall(r"\b[A-Z]{6,20}\b", f"{rule} {evidence.correction}"))
    yield from (code for code in TOKEN.findall(evidence.customer) if code in shouted and _holds(rule, code))
    if not (ENGLISH.search(evidence.correction) and _ONLY_ENGLISH.search(evidence.case)) and len(evidence.taught) > 1:
        # By their beginnings, since a name may be declined.
        written = {tuple(word[:4] for word in pair.split()) for pair in capitalised_pairs(evidence.customer)}
        yield from (pair for pair in capitalised_pairs(rule) if tuple(word[:4] for word in pair.split()) in written)
    # An answer from the customer's record: "When is my visit?" "The visit is on 2 May."
    asked = tokens(" ".join(re.findall(r"(?i)\b(?:wh|how)[^.?!\n]{1,40}?\bmy (\w+(?: \w+)?)", evidence.customer)))
    for clause in clauses(rule):
        found = re.match(r"(?i)(?:the|your) (?:\w+ )?(\w+) (?:is|was|will|leaves|arrives|starts)\b", clause.text)
        if found and found[1].casefold() in asked:
            for amount in clause.amounts:
                is_own = amount.kind == "date" or (_RECORD.match(found[1]) and amount.kind != "duration")
                if is_own and not clause.limits(amount):
                    yield amount.text


def added_quantities(rule: str, evidence: Evidence) -> Iterator[Quantity]:
    """The rule's quantities that are neither the policy's nor the instructions'."""
    for clause in clauses(rule):
        for quantity in quantities(clause.text):
            echoed = _incidental(quantity, clause) and (quantity.kind != "money" or quantity not in evidence.own)
            if not among(quantity, evidence.allowed) and not echoed:
                yield quantity


def among(quantity: Quantity, others: list[Quantity]) -> bool:
    """Whether a quantity is one of the others. A plain number may gain or lose its noun: "27", "27 years old"."""

    def number(amount: Quantity) -> float | None:
        if amount.kind == "duration" and "year" in amount.text:
            return amount.value / (365 * 86_400)
        return amount.value if amount.kind in ("count", "number") else None

    if quantity.kind == "duration" and "day" in quantity.text:
        others = [other for other in others if _working(other) == _working(quantity) or "day" not in other.text]
    return quantity in others or (number(quantity) is not None and number(quantity) in map(number, others))


def proper_nouns(text: str) -> set[str]:
    """The words that have a capital in mid-sentence, casefolded."""
    parts = (part for sentence in sentences(text) for part in re.split(r"[:\"\u201c(]|(?<!\w)'", sentence))
    found = {word for part in parts for word in TOKEN.findall(part)[1:] if not word.islower()}
    return {word.casefold() for word in found if len(word) > 1 and word.isalpha() and content_words(word)}


def without_quantities(text: str) -> str:
    for quantity in quantities(text):
        text = text[: quantity.start] + " " * len(quantity.text) + text[quantity.start + len(quantity.text) :]
    return text


def tokens(text: str) -> set[str]:
    return set(TOKEN.findall(text.casefold()))


def normalised(text: str) -> str:
    """A text with one form for each character, and without invisible ones."""
    return re.sub("[\u00ad\u200b-\u200f\u2060\ufeff]", "", unicodedata.normalize("NFKC", text))


def _incidental(quantity: Quantity, clause: Clause) -> bool:
    """Whether a quantity is no fact of the policy: a wrong one ("not 60 days"), or a figure of speech ("one")."""
    if re.fullmatch(r"(?i)one|an? \w+", quantity.text):
        is_answer = clause.sentence.rstrip(".").endswith(quantity.text) and " has one" not in clause.text
        return not clause.limits(quantity) and not (is_answer and len(clause.amounts) == 1)
    return bool(re.fullmatch(r"(?i)(?:not|instead of|rather than) ", clause.text[: quantity.start]))


def _working(duration: Quantity) -> bool:
    return bool(re.search(r"(?i)business|working", duration.text))


def _lower_case(text: str) -> set[str]:
    return set(filter(str.islower, TOKEN.findall(text)))


def _holds(text: str, detail: str) -> bool:
    """Whether a text has a detail, however it is spaced or punctuated."""
    letters = "".join(TOKEN.findall(detail.lower()))
    if not letters or letters not in "".join(TOKEN.findall(text.lower())):
        return False
    return bool(re.search(r"(?<![^\W_])" + r"[\W_]{0,2}".join(letters) + r"(?![^\W_])", text.lower()))
