"""Vectors of how a text is spelled, for the languages that the default embedder cannot read."""

import hashlib
import re
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from critgraph.bank.words import COMMON, ENGLISH, FOREIGN, IDEOGRAPHS, folded, words

_IDEOGRAPH = re.compile(f"[{IDEOGRAPHS}]")
_NOT_LATIN = re.compile("[\u0400-\u1dff\u3040-\ud7ff]")  # Not Greek, which formulas use.
_BETWEEN_WORDS = re.compile(r"[\s'\u2019]+")
_PUNCTUATION = '.,;:!?¿¡"“”„«»'
_MINOR = 0.3  # the weight of a word that says little about the topic


def is_foreign(text: str, is_english: Callable[[str], bool]) -> bool:
    """Whether more of a text speaks for another language than for English. Code speaks for neither.

    `is_english` tells whether a word is in an English vocabulary.
    """
    other_script = len(_NOT_LATIN.findall(text))
    english, foreign, unknown = 0.0, other_script / 2, 0.0
    in_title = False
    for at, chunk in enumerate(_BETWEEN_WORDS.split(text.strip())):
        written = chunk.strip(_PUNCTUATION)
        word = folded(written)
        if len(word) < 2 or not word.isalpha() or _NOT_LATIN.search(word) or (word in FOREIGN and word in ENGLISH):
            continue
        # Names and titles keep their own language, and so do the "of" and "the" inside them.
        in_title = (at > 0 and not written.islower()) or (in_title and word in ("of", "the"))
        weight = _MINOR if in_title else 1.0
        if word in FOREIGN or not written.isascii():
            foreign += weight
        elif word in ENGLISH or is_english(word):
            english += weight
        else:
            unknown += weight
    # An unknown word may as well be jargon or a slip of the finger, so it takes many to decide alone.
    enough = other_script > 0 or (foreign >= 1 and foreign + unknown > 1) or unknown >= 4
    return enough and foreign + unknown / 2 > english


def spelling_vector(text: str, dimensions: int) -> NDArray[np.float32]:
    """A unit vector, near to those of texts that share runs of characters with this one.

    Each run has a direction of its own, made of the bits of its hash, and these are summed.
    """
    found = words(text)
    other_script = bool(_NOT_LATIN.search(text))
    weights = {"": 0.001}  # A text without words needs a direction too.
    for word in found:
        # Amid another script, Latin letters are mostly names.
        minor = word in COMMON or word.isdigit() or (other_script and word.isascii())
        for run, weight in _runs(word):
            weights[run] = max(weights.get(run, 0), weight * _MINOR if minor else weight)
    hashes = b"".join(hashlib.shake_128(run.encode()).digest(dimensions // 8) for run in weights)
    signs = np.unpackbits(np.frombuffer(hashes, np.uint8)).reshape(-1, dimensions).astype(np.float32) * 2 - 1
    total: NDArray[np.float32] = np.array(list(weights.values()), np.float32) @ signs
    return total / np.linalg.norm(total)


def _runs(word: str) -> Iterator[tuple[str, float]]:
    """Every two to four neighbouring characters of a word, with their weights."""
    ideographs = _IDEOGRAPH.findall(word)
    for ideograph in ideographs:  # One says about as much as a word.
        yield ideograph, 2.0
    padded = f" {word} "
    # A long word has more runs, and must not drown the short ones.
    weight = 1.0 if ideographs else (2 / len(word)) ** 0.25
    for size in (2, 3, 4):
        for start in range(len(padded) - size + 1):
            ending = len(word) > 4 and start + size == len(padded)  # It tells the grammar, not the topic.
            yield padded[start : start + size], weight * _MINOR if ending else weight
