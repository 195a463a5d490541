"""What is embedded for a question that may lean on the turns before it."""

import re
from collections.abc import Sequence

_SHORT, _MEDIUM = 8, 25
_MOST_TURNS = 5
_REPLY_CHARACTERS = 300
_REFERS_BACK = re.compile(
    r"^\W*(?:yes|yeah|no|ok|okay|sure|great|thanks|and|but|also|then|actually|(?:what|how) about)\b"
    r"|\b(?:(?:first|second|third|last|other|that|this) (?:one|option)|instead|go ahead|do (?:it|that|so|the same)"
    r"|you (?:just )?(?:said|mentioned|suggested|offered|listed))\b",
    re.IGNORECASE,
)


def is_follow_up(text: str) -> bool:
    """Whether a turn may be too short, or lean too much on others, to have a topic of its own."""
    words = len(text.split())
    return words < _SHORT or (words < _MEDIUM and bool(_REFERS_BACK.search(text)))


def with_topic(earlier: Sequence[tuple[str, str]], question: str) -> str:
    """The question, after the user's turns back to the last that stands by itself."""
    turns, asked = [question], [text for role, text in earlier if role == "user"]
    while asked and len(turns) <= _MOST_TURNS and is_follow_up(turns[0]):
        turns.insert(0, asked.pop())
    return "\n".join(turns)


def queries(earlier: Sequence[tuple[str, str]], question: str) -> list[str]:
    """The question alone, in case it opens a new topic, and for a follow-up with what it may refer to."""
    replies = [text for role, text in earlier[-1:] if role == "assistant" and is_follow_up(question)]
    answering = (f"{text[-_REPLY_CHARACTERS:]}\n{question}" for text in replies)
    return list(dict.fromkeys([question, with_topic(earlier, question), *answering]))
