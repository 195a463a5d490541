"""Finding which option a reply chooses."""

import re
from collections.abc import Iterator, Sequence

from critgraph.tasks.maths.latex import boxes
from critgraph.thinking import split_thinking

_NOUN = r"(?:answer|choice|option|label|category|class|classification|intent|sentiment|verdict)"
_MARKER = re.compile(
    rf"(?im)(?P<rival>\b(?:wrong|incorrect|other|another|tempting|previous) )?"
    rf"(?:(?:\b|_){_NOUN}(?: to (?:the|this) question| here)?"
    r"(?: ?[:=]| (?:is|would be|should be|must be)\b(?! (?:based|due|because)\b):?|$)"
    r"|\bI(?: would| will|'d|'ll)? (?:choose|pick|select|go with)\b|^####(?= \S+$)"
    r"|\bactually,?(?= [^.\n]{1,30} is (?:correct|right)\b))"
)
_FILLER = (
    r"(?i:(?:[\s(\[{:,>#-]|(?:option|choice|letter|clearly|definitely|probably|most|likely|therefore|thus|so|then"
    r"|actually|indeed|either|also|maybe|perhaps|possibly|be|I (?:think|believe)(?: it is| it's)?)\b)*?)"
)
_MARKUP = re.compile(r"""\\(?:text\w*|math\w+)|\\[()\[\] ]|[*`$"{}“”]|</?\w+>|(?<!\w)[_']+|[_']+(?!\w)""")
_NEGATION = re.compile(
    r"(?i)(?:\b(?:not|no|never|neither|nor|cannot|than|except|unless|if|whether|rules? out|unlike|nothing"
    r"|(?:lack|absence) of|(?<!\ba )little)|n't)\b"
)
_DOUBT = re.compile(
    r"(?i)(?:(?:not|n't|\b(?:might|may|could|some|many|others|tempting to)(?: \w+)?) "
    r"(?:think|believe|sure|say|argue|assume)(?: that)?|\bif|\bwhether) the (?:\w+ )?\Z"
)
_REJECTED = re.compile(
    r"(?i)\)? ?(?:\?|(?:,? ?but (?:that|this|it) )?(?:is|are|was|does|seems|can) ?(?:wrong|incorrect|false)\b"
    r"|(?:is|are|was|does|seems|can) ?(?:not|n'?t|'t)\b)"
)
_SETTLES = re.compile(
    r"(?i)\b(?:so|thus|therefore|hence|overall|conclusion|final(?:ly)?|actually|wait|sorry|correct(?:ion)?|reflection)\b"
    r"|\bno,"
)
_LINK = (
    r"(?:is|was|or|and|because|since|as|but|not|so|which|with|for|in|by|here|though|although|while|whereas|rather"
    r"|instead|due|based|according|given th\w+|considering)\b"
)
_TERM = re.compile(rf" (?!{_LINK})[a-z]|\(| ?[=+^<>]|\. coli\b")
_POINTER = re.compile(r"(?:(?<!and)(?<!or) \((?i:option |choice )?|\b(?i:option|choice) \(?)(?P<option>[A-Z])\)?\.?\Z")
_NUMERAL = re.compile(r"(?i)\bI(?=[.):,]\**[ \t]+\S| (?:and|only)\b)")
_ENDORSED = re.compile(r"(?i)\)? (?:is|must be) (?:the )?(?:correct|right|best|answer)\b")
_CONCLUDES = re.compile(r"(?i)\b(?:is|it's|be|so|thus|therefore|hence|choose|pick)\b")
_SENTENCE_END = re.compile(r"(?<=[\w)]{2}[.!?])\s+|(?<=\w [A-Z][.!?])\s+|\s*\n\s*")
_LONGEST_TAIL = 20_000
_LONGEST_PHRASE = 300


def key(label: str) -> str:
    """What is left of a label however it is typed."""
    return " ".join(re.split(r"[\s_-]+", _plain(label).casefold())).strip()


class Reader:
    """Reads one of `options`, which are all single letters or else labels."""

    def __init__(self, options: Sequence[str]) -> None:
        self._options = {key(option): option for option in options}
        self.lettered = all(re.fullmatch("[a-zA-Z]", option) for option in options)
        if self.lettered:
            letters = "".join(self._options)
            word = rf"[AI] (?!{_LINK}|[A-Z][a-z]++(?! \w))\w"
            initial = r"[A-Z]\.[A-Za-z]\.|N/A"
            name = (
                rf"(?!{word}|{initial})[{letters.upper()}]|(?<=[Oo]ption )[{letters.upper()}]"
                rf"|(?<![a-z]\()[{letters}](?=[)\]]|\.?[ \t]*(?:\n|\Z))"
            )
        else:
            spellings = (re.escape(k).replace(r"\ ", r"[\s_-]+") for k in sorted(self._options, key=len, reverse=True))
            # "No" opens many phrases that do not answer no.
            answers = r"(?! (?!(?:or|because|since|as|it|its|this|that|the|they|there|s?he|we|you|I)\b)[a-z])"
            name = "(?i:" + "|".join(s + answers * (s == "no") for s in spellings) + ")"
        option = rf"(?<![\w'])(?<!\w[-.])(?P<option>{name})(?![\w+#]|['-]\w)"
        self._any = re.compile(option)
        self._leading = re.compile(_FILLER + option)
        self._joined = re.compile(rf"[)\]]?(?: ?[,/&|]|,? \(?(?:or|and)\b)+{_FILLER}{option}")
        self._offered = re.compile(rf"(?i:\b(?:or|maybe|perhaps|possibly|could|might)\b){_FILLER}{option}")

    def choice(self, reply: str) -> str | None:
        """The last marked answer. Failing that, the one that the reply plainly states."""
        text = split_thinking(reply)[1][-_LONGEST_TAIL:]
        if whole := self._options.get(key(text.rstrip(".!"))):
            return whole
        if self.lettered and re.search(r"(?i)\bII\b", text):
            text = _NUMERAL.sub("1", text)
        denied: set[str] = set()
        passing: list[str] = []
        for phrase, declared, settled in reversed(list(_marked(text))):
            named = self._opening(phrase) or ([] if self.lettered else self._affirmed(phrase))
            if named and (declared or (settled and passing in ([], named))):
                return _only(named + passing, denied)
            passing = passing or named
            if not passing and phrase.lower().startswith("not "):
                denied.update(self._opening(phrase[4:]))
        return _only(passing or self._unmarked(text), denied)

    def _unmarked(self, text: str) -> list[str]:
        sentences = [s[:_LONGEST_PHRASE] for s in _SENTENCE_END.split(_plain(text).strip())]
        for sentence in reversed(sentences):
            for found in self._any.finditer(sentence):
                if _ENDORSED.match(sentence, found.end()) and not _NEGATION.search(sentence, 0, found.start()):
                    return self._affirmed(sentence[: found.end()]) or [self._name(found)]
        lines = _plain(text).strip().splitlines() or [""]
        if last := self._options.get(key(lines[-1].strip("()[]. "))):
            return [last]
        bold = [name for span in re.findall(r"\*\*([^*\n]+)\*\*", text) for name in self._heading(_plain(span))]
        headed = [name for line in lines for name in self._heading(line)]
        closing = self._closing(sentences[-1])
        if not self.lettered:
            settled = _SETTLES.search(sentences[-1])
            if first := self._options.get(key(sentences[0].rstrip(".!"))):
                return [first, *closing] if settled or len(set(headed)) > 1 else [first]
            if closing and not settled:  # A label that is only mentioned last does not outweigh the others.
                return [name for sentence in sentences for name in self._affirmed(sentence)]
        if len(set(bold)) == 1 and not any(self._is_denied(bold[0], sentence) for sentence in sentences):
            return closing or bold
        if len(set(headed)) == 1 and (self._heading(lines[0]) or self._heading(lines[-1])):
            return closing or headed
        return closing

    def _opening(self, phrase: str) -> list[str]:
        """The option that opens a phrase, and any that it hedges with."""
        first = self._leading.match(phrase)
        if not first or _REJECTED.match(phrase, first.end()):
            return []
        rest = phrase[first.end() :]
        if self.lettered and not re.search(r"(?i)(?:option|choice|letter) \Z", phrase[: first.start("option")]):
            # The letter may be part of a term, as in "T cells, which is option B".
            pointed = [self._name(found) for found in _POINTER.finditer(rest) if not _negated(rest, found)]
            if _TERM.match(rest):
                return pointed
            if pointed and re.match(r"\. [a-z]| [A-Z]", rest):
                return [self._name(first), *pointed]
        other = self._joined.match(rest)
        if not other and (other := self._offered.search(rest)):
            # In "D) A or B", the other letters are the option's own text.
            quoted = self.lettered and re.match(r"[).:] (?!Or\b)", rest) and not rest[other.end() :].startswith(")")
            other = None if quoted else other
        hedges = [other] if other and not _REJECTED.match(rest, other.end()) else []
        return [self._name(found) for found in [first, *hedges]]

    def _heading(self, line: str) -> list[str]:
        """The option that opens a line and is set off from what follows, as in `B) Paris`."""
        first = self._leading.match(line := line[:_LONGEST_PHRASE])
        set_off = first and re.match(r"[)\].:,!]|\s*\Z| [-(]| because\b", line[first.end() :])
        wrong = re.search(r"(?i)\b(?:is|are) (?:wrong|incorrect|not (?:right|correct))", _SENTENCE_END.split(line)[0])
        return self._opening(line) if set_off and not wrong else []

    def _closing(self, sentence: str) -> list[str]:
        """The options that a last sentence concludes with."""
        if not self.lettered:
            return self._affirmed(sentence)
        stated = (verb.end() for verb in _CONCLUDES.finditer(sentence) if not _negated(sentence, verb))
        return [name for start in stated for name in self._opening(sentence[start:])]

    def _affirmed(self, sentence: str) -> list[str]:
        """The options that a sentence names and does not negate."""
        if sentence.rstrip().endswith("?"):
            return []
        return [
            self._name(found)
            for found in self._any.finditer(sentence)
            if not _negated(sentence, found) and not _REJECTED.match(sentence, found.end())
        ]

    def _is_denied(self, name: str, sentence: str) -> bool:
        return name in map(self._name, self._any.finditer(sentence)) and name not in self._affirmed(sentence)

    def _name(self, found: re.Match[str]) -> str:
        return self._options.get(key(found["option"]), "")


def _plain(text: str) -> str:
    return _MARKUP.sub("", text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))


def _marked(text: str) -> Iterator[tuple[str, bool, bool]]:
    """What follows each box or marker, to the end of its sentence. Also whether it is an "Answer:", or a conclusion."""
    for box in reversed(list(boxes(text))):
        # The second box of "B or C" continues the first.
        joined = re.search(r"\}\W*(?:or|and)\W*\Z", text[max(0, box.start - 20) : box.start])
        text = f"{text[: box.start]}{'' if joined else ' answer: '}({_plain(box.content).strip()}){text[box.end :]}"
    text = _plain(text)
    previous = 0
    for marker in _MARKER.finditer(text):
        if not marker["rival"] and not _DOUBT.search(text[max(0, marker.start() - 40) : marker.start()]):
            declared = re.match(r"(?i)_?answer ?[:=]|####", marker[0])
            settled, previous = _SETTLES.search(text, previous, marker.end()), marker.end()
            yield _SENTENCE_END.split(text[previous:][:_LONGEST_PHRASE].strip())[0], bool(declared), bool(settled)


def _negated(sentence: str, found: re.Match[str]) -> bool:
    return bool(_NEGATION.search(re.split(r"[,;:]|\bbut\b", sentence[: found.start()])[-1]))


def _only(named: list[str], denied: set[str]) -> str | None:
    return (named[0] or None) if len(set(named)) == 1 and named[0] not in denied else None
