"""Finding what a message asks, amid the metadata and the pasted text that come with it."""

import re

from critgraph.bank.metadata import json_phrases, without_metadata
from critgraph.bank.words import ends, length, topic_words

_LONGEST_REQUEST = 60  # words
_FOOTER = 5  # sentences that may follow the question, as a signature does
_PARAGRAPH_END = re.compile(r"\n[ \t\r]*+\n|(?<=[.?!:])\r?\n")
_SENTENCE_END = re.compile(
    r"(?<=[.?!\u061f\u0964])\s|(?<=[\u3002\uff1f\uff01])|\n\n"
    r"|\s(?=(?:What|When|Where|Which|Who|Why|How|Can|Could|Do|Does|Is|Are) )"  # A paste may break off anywhere.
)
_QUESTION_MARK = re.compile("[?\uff1f\u061f]")
_PRONOUN = re.compile(
    r"\b(?:it|its|that|this|those|these|them|they|there|ones?|again|too|same|above|below)\b", re.IGNORECASE
)
_PART_OF_A_TASK = re.compile(
    r"[`\\{}=^]|\[/|\$[^\d\s]|\d\$"  # code or a formula
    r"|\b(?:answer|respond|reply (?:in|with)|output|step by step|following|example"  # how to answer any question
    r"|(?:the|this) (?:text|passage|article|review|document|story|author|program|function))\b",
    re.IGNORECASE,
)
_POINTS_AT_NOTHING = re.compile(
    r"\b(?:(?:is|are|was|were|will|would|hi|hello)(?:n.t)? there|there(?:.s| is| are| was| were)"
    r"|it (?:possible|true|ok|okay|free|safe|cost|take) (?:to|that|if)|this (?:week|weekend|month|year))\b",
    re.IGNORECASE,
)


def is_question(text: str) -> bool:
    """Whether a text has a question mark, of any script."""
    return bool(_QUESTION_MARK.search(text))


def points_elsewhere(text: str) -> bool:
    """Whether a text has a word like "it" or "that" for something that it may not name."""
    return bool(_PRONOUN.search(_POINTS_AT_NOTHING.sub("", text)))


def stands_alone(text: str) -> bool:
    """Whether a text names its own topic, which "Can you help?" and "What does this mean?" do not."""
    return len(topic_words(text)) >= (3 if points_elsewhere(text) else 1)


def changes_topic(request: str, text: str) -> bool:
    """Whether most of what a request names is not in the rest of its text, unlike the end of a word problem."""
    named, rest = ({word[:4] for word in topic_words(part)} for part in (request, ends(text).replace(request, "", 1)))
    return 2 * len(named - rest) > len(named)


def prose(message: str) -> str:
    """What a person wrote in a message, or the whole message if that would not stand alone."""
    text = ends(message)
    written = without_metadata(text)
    if written == text:
        return message
    if not topic_words(written):  # The question may be one of the fields.
        written = "\n".join(filter(is_question, json_phrases(text)))
    return written if stands_alone(written) else message


def requests(text: str) -> list[str]:
    """The short passages at the ends of a text that may be what it asks, likeliest first.

    There are none if the likeliest needs the rest of the text, as "Summarise this:" or "Answer in one word." does.
    """
    paragraphs = _split(_PARAGRAPH_END, ends(text))
    if not paragraphs:
        return []
    first, last = _passage(paragraphs, 0), _passage(paragraphs, -1)
    closing = _split(_SENTENCE_END, "\n\n".join(paragraphs))[-_FOOTER:]
    likeliest = list(filter(is_question, [last, first, *reversed(closing)]))
    introduces = first == paragraphs[0] and last != paragraphs[-1] and _is_request(first) and not _is_label(first)
    if introduces or (first.endswith(":") and points_elsewhere(first)):
        likeliest.append(first)
    if not _is_label(last):
        likeliest.append(last)
    if not likeliest or not _is_request(likeliest[0]):
        return []
    return list(filter(_is_request, dict.fromkeys([*likeliest, last, first])))


def _passage(paragraphs: list[str], at: int) -> str:
    """The paragraph at one end, or the sentence at that end if the paragraph is long or the only one."""
    if len(paragraphs) > 1 and length(paragraphs[at]) <= _LONGEST_REQUEST:
        return paragraphs[at]
    return _split(_SENTENCE_END, paragraphs[at])[at]


def _is_request(passage: str) -> bool:
    return length(passage) <= _LONGEST_REQUEST and stands_alone(passage) and not _PART_OF_A_TASK.search(passage)


def _is_label(passage: str) -> bool:
    """Such as a title or a signature: it ends in a few words with no full stop."""
    return passage[-1].isalnum() and length(passage.splitlines()[-1]) <= 4


def _split(pattern: re.Pattern[str], text: str) -> list[str]:
    return [part.strip() for part in pattern.split(text) if part.strip()]
