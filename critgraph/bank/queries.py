"""The texts that are embedded for a question, to search with it and to store a lesson under it."""

import re
from collections.abc import Sequence

from critgraph.bank.metadata import json_phrases, without_metadata
from critgraph.bank.passages import changes_topic, is_question, points_elsewhere, prose, requests
from critgraph.bank.words import ends, length, topic_words

_MOST_QUERIES = 8
_MOST_TURNS = 5
_REPLY_CHARACTERS = 300
_CHATTY = 50  # words, from which a request is drowned by the rest of its message
_PASTED = 150  # words besides the request, from which they are taken for pasted text
_COURTESY = re.compile(r"^\W*+(?:ok|okay|great|thanks|also|actually)\b", re.IGNORECASE)
_REFERS_BACK = re.compile(
    r"^\W*+(?:yes|yeah|no|sure|and|but|then|(?:what|how) about)\b"
    r"|\b(?:(?:first|second|third|last|other|that|this) (?:one|option)|instead|go ahead|do (?:it|that|so|the same)"
    r"|the (?:product|item|thing|one) (?:I|we)|you (?:just )?(?:said|mentioned|suggested|offered|listed))\b",
    re.IGNORECASE,
)


def queries(earlier: Sequence[tuple[str, str]], question: str) -> list[str]:
    """The texts to search with: what the message asks, and for a follow-up what it may refer to.

    The message may also be a tool's result, whose JSON fields are then put in plain words.
    """
    if is_follow_up(earlier, question):
        typed, (role, reply) = _typed(question), earlier[-1]
        texts = [typed, _main_key(earlier, question)]
        if role == "assistant":
            texts.append(f"{reply[-_REPLY_CHARACTERS:]}\n{typed}")
        return list(dict.fromkeys(texts))
    text, gist = prose(question), _gist(question)
    # Without a question mark it is less sure which part is the request, so the whole is tried too.
    texts = [gist if is_question(gist) else text, *_drowned_requests(text)[:3]]
    if text == question:
        texts += json_phrases(ends(text))
    return list(dict.fromkeys(texts))[:_MOST_QUERIES]


def question_keys(earlier: Sequence[tuple[str, str]], question: str) -> list[str]:
    """The texts under which a lesson's question is stored, the main one first.

    Metadata and pasted text are in none, or every message that came with the same would find the lesson.
    """
    keys, text = [_main_key(earlier, question)], _gist(question)
    typed = _typed(question)
    if is_follow_up(earlier, question) and topic_words(typed) and not _refers_back(typed):
        keys.append(typed)  # A turn that is only short, or only follows a question, may have opened a new topic.
    # "How much is left?" ends too many different messages to be a key.
    keys += [asked for asked in _drowned_requests(text)[:1] if is_question(asked) and len(topic_words(asked)) > 1]
    return list(dict.fromkeys(keys))


def with_topic(earlier: Sequence[tuple[str, str]], question: str) -> str:
    """The question, after the user's turns back to the last that stands by itself."""
    return "\n".join(_topic_turns(earlier, question))


def is_follow_up(earlier: Sequence[tuple[str, str]], turn: str) -> bool:
    """Whether a turn is very short, refers back, or answers the assistant's question."""
    if not earlier:
        return False
    text = _typed(turn)
    if length(text) >= 25:
        return False
    role, before = earlier[-1]
    answers = role == "assistant" and is_question(before[-_REPLY_CHARACTERS:]) and not is_question(text)
    return answers or _refers_back(text) or length(text) < 4


def _refers_back(text: str) -> bool:
    rest = _COURTESY.sub("", text)
    if rest != text and len(topic_words(rest)) < 2:
        return True
    return bool(_REFERS_BACK.search(rest)) or (length(text) < 10 and points_elsewhere(text))


def _topic_turns(earlier: Sequence[tuple[str, str]], question: str) -> list[str]:
    turns, at = [question], len(earlier)
    asked = [index for index, (role, _) in enumerate(earlier) if role == "user"]
    while asked and len(turns) <= _MOST_TURNS and is_follow_up(earlier[:at], turns[0]):
        at = asked.pop()
        turns.insert(0, earlier[at][1])
    return turns


def _main_key(earlier: Sequence[tuple[str, str]], question: str) -> str:
    topic, *follow_ups = _topic_turns(earlier, question)
    return "\n".join([_gist(topic), *map(_typed, follow_ups)])


def _typed(turn: str) -> str:
    """A turn without its metadata, even if what is left is only "yes"."""
    return without_metadata(ends(turn)) or ends(turn)


def _gist(message: str) -> str:
    """The message without its metadata or pasted text."""
    text = prose(message)
    if length(text) > _PASTED:
        for request in requests(text)[:1]:
            if length(text) - length(request) >= _PASTED and (is_question(request) or changes_topic(request, text)):
                return request
    return text


def _drowned_requests(text: str) -> list[str]:
    """The requests that the vector of the whole text would hardly show."""
    if length(text) < _CHATTY:
        return []
    return [request for request in requests(text) if changes_topic(request, text)]
