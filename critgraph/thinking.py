"""Separating a model's inline reasoning from its answer."""

import re

_OPENING = re.compile(r"\s*<(think|thinking)>", re.IGNORECASE)
# A tag in quotes or backticks is being talked about, not used.
_CLOSING = re.compile(r"(?<![`'\"])</think>|</think>(?![`'\"])", re.IGNORECASE)


def split_thinking(text: str) -> tuple[str, str]:
    """Return `(reasoning, answer)`. A block that never closes leaves no answer."""
    thoughts = []
    while opening := _OPENING.match(text):
        thought, *rest = re.split(f"(?i)</{opening[1]}>", text[opening.end() :], maxsplit=1)
        thoughts.append(thought.strip())
        text = "".join(rest)
    # Some chat templates put the opening tag in the prompt, so the reply has only the closing one.
    closing = None if thoughts else _CLOSING.search(text)
    if closing and "<think>" not in text[: closing.start()].lower():
        thoughts, text = [text[: closing.start()].strip()], text[closing.end() :]
    return "\n\n".join(thoughts), text.strip()
