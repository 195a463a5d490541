"""Listing modes for a model, and reading the ones that it names."""

import re
from collections.abc import Iterable, Mapping

from critgraph.models.prompting import quote

MOST_MODES = 5


def listing(modes: Mapping[str, str]) -> str:
    """The modes, one a line, with their descriptions."""
    return quote("modes", "\n".join(f"{name}: {text}" if text else name for name, text in modes.items()))


def pattern(names: Iterable[str]) -> str | None:
    """A regular expression for one to five of `names`, between commas."""
    # Not re.escape: servers' engines refuse its escaped spaces and hyphens.
    either = "|".join(re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", name) for name in names)
    return f"({either})(, ({either})){{0,{MOST_MODES - 1}}}" if either else None


def read_modes(text: str, names: Iterable[str]) -> list[str]:
    """The first five of `names` that `text` mentions, whatever its case and separators."""
    by_words = {_words(name): name for name in names if _words(name)}
    longest_first = sorted(by_words, key=len, reverse=True)
    found = re.findall(rf"(?<!\S)(?:{'|'.join(map(re.escape, longest_first))})(?!\S)", _words(text))
    return list(dict.fromkeys(by_words[words] for words in found if words))[:MOST_MODES]


def snake_case(name: str) -> str:
    """A model's own name for a mode, in the form that the ready lists use."""
    return _words(name).replace(" ", "_")


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))
