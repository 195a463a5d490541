"""What is embedded for a question that may lean on the turns before it."""

import re
from collections.abc import Sequence

_MOST_TURNS = 5
_REPLY_CHARACTERS = 300
_PRONOUN = re.compile(r"\b(?:it|its|that|this|those|these|them|they|there|ones?|again|too|same)\b", re.IGNORECASE)
_REFERS_BACK = re.compile(
    r"^\W*(?:yes|yeah|no|ok|okay|sure|great|thanks|and|but|also|then|actually|(?:what|how) about)\b"
    r"|\b(?:(?:first|second|third|last|other|that|this) (?:one|option)|instead|go ahead|do (?:it|that|so|the same)"
    r"|you (?:just )?(?:said|mentioned|suggested|offered|listed))\b",
    re.IGNORECASE,
)


def is_follow_up(earlier: Sequence[tuple[str, str]], text: str) -> bool:
    """Whether a turn is very short, refers back, or answers the assistant's question."""
    words = len(text.split())
    # Bytes count too, since some languages put no spaces between words.
    if not earlier or words >= 25 or len(text.encode()) >= 200:
        return False
    answers = earlier[-1][0] == "assistant" and "?" in earlier[-1][1][-_REPLY_CHARACTERS:] and "?" not in text
    refers = _REFERS_BACK.search(text) or (words < 10 and _PRONOUN.search(text))
    return bool(answers or refers or (words < 4 and len(text.encode()) < 24))


def with_topic(earlier: Sequence[tuple[str, str]], question: str) -> str:
    """The question, after the user's turns back to the last that stands by itself."""
    turns, at = [question], len(earlier)
    asked = [index for index, (role, _) in enumerate(earlier) if role == "user"]
    while asked and len(turns) <= _MOST_TURNS and is_follow_up(earlier[:at], turns[0]):
        at = asked.pop()
        turns.insert(0, earlier[at][1])
    return "\n".join(turns)


def queries(earlier: Sequence[tuple[str, str]], question: str) -> list[str]:
    """The question alone, in case it opens a new topic, and for a follow-up with what it may refer to."""
    replies = [text for role, text in earlier[-1:] if role == "assistant" and is_follow_up(earlier, question)]
    answering = (f"{text[-_REPLY_CHARACTERS:]}\n{question}" for text in replies)
    return list(dict.fromkeys([question, with_topic(earlier, question), *answering]))
