"""Ordering lessons by whether their code has the shape that a question needs.

An embedder puts "the largest city in Ohio" nearer to "the rivers of Ohio" than to "the biggest town in Peru",
though only the last is answered by the same query. So a ridge regression is fitted to the lessons at hand, from
question to code, with the values masked in both. The fit is made anew for each search.
"""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from itertools import chain, groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from critgraph.bank.lesson import Lesson
from critgraph.bank.selection import mode_bonus
from critgraph.bank.store import Vector, VectorsOf

Grams = NDArray[np.int64]
_VALUE = "#"
_WORD = re.compile(r"\w+")
_TOKEN = re.compile(r"\w+|[#<>=+*/-]")
_LITERAL = re.compile(r"""(?=['"\d])('[^'\n]*'|"[^"\n]*"|\b\d+(?:\.\d+)?)""")
_BARE_QUERY = re.compile(r"\s*(?:SELECT|WITH)\s")
_MOST_CHARACTERS = 600
_RIDGE = 0.1
_SHAPE_WEIGHT = 10  # against the likeness of the questions, in words and in cosine similarity
_SAME_QUESTION = 0.98
_NEW_WORDS_WEIGHT = 10  # against a repeated shape, and against the fall from the first place to the last


def by_shape(
    question: str,
    ranked: Sequence[Lesson],
    similarity: Mapping[str, float],
    modes: Collection[str],
    vectors_of: VectorsOf,
) -> list[Lesson]:
    """`ranked`, in which the lessons corrected by code have changed places among themselves.

    The nearest of them may know something about this very entity, so it is second at worst,
    and first if it is on the same question.
    """
    firsts = {lesson.search_text(): lesson for lesson in reversed(ranked)}
    code = {lesson.id: text for lesson in firsts.values() if (text := code_in(lesson.correction or ""))}
    vectors = vectors_of(code) if len(code) > 1 else {}
    if not (coded := [lesson for lesson in ranked if lesson.id in vectors]):
        return list(ranked)
    cosines = np.array([similarity[lesson.id] for lesson in coded])
    pairs = [(lesson.search_text(), code[lesson.id]) for lesson in coded]
    scores = _fits(question, pairs, np.array([vectors[lesson.id][0] for lesson in coded]), cosines)
    scores += [mode_bonus(lesson, modes) for lesson in coded]
    order = np.argsort(-scores.round(4), kind="stable").tolist()
    nearest = int(cosines.round(4).argmax())
    place = 0 if cosines[nearest] >= _SAME_QUESTION else min(1, order.index(nearest))
    order.remove(nearest)
    order.insert(place, nearest)
    moved = (coded[index] for index in order)
    return [next(moved) if lesson.id in vectors else lesson for lesson in ranked]


def varied(question: str, ranked: Sequence[Lesson], k: int) -> list[Lesson]:
    """The first lesson, then those that speak to the words of the question which are left, in shapes not yet seen."""
    asked = [_words(lesson.search_text()) for lesson in ranked]
    coded = [
        _shape(" ".join(words), _ends(code_in(lesson.correction or "") or lesson.id))
        for words, lesson in zip(asked, ranked, strict=True)
    ]
    shapes, values = [grams.tobytes() for grams, _ in coded], {word for _, named in coded for word in named}
    left, *has = (set(_grams(_masked(words, values)).tolist()) for words in (_words(question), *asked))
    rarity = {gram: math.log1p(len(ranked) / (1 + sum(gram in grams for grams in has))) for gram in left}
    total, chosen = math.fsum(rarity.values()), [0][: min(k, len(ranked))]

    def worth(at: int) -> float:
        new = math.fsum(rarity[gram] for gram in left & has[at]) / total
        return _NEW_WORDS_WEIGHT * new - at / len(ranked) - sum(shapes[at] == shapes[other] for other in chosen)

    while len(chosen) < min(k, len(ranked)):
        left -= has[chosen[-1]]
        chosen.append(max((at for at in range(len(ranked)) if at not in chosen), key=worth))
    return [ranked[at] for at in chosen]


def code_in(correction: str) -> str | None:
    """The code of a correction that is mostly code."""
    code = correction if _BARE_QUERY.match(correction) else "\n".join(correction.split("```")[1::2])
    return code if 2 * len(code) > len(correction) else None


def _fits(
    question: str, pairs: Sequence[tuple[str, str]], vectors: Vector, cosines: NDArray[np.float64]
) -> NDArray[np.float64]:
    """For each pair of a question and its code, how like the code is to what is predicted for `question`."""
    asked, codes = [_words(text) for text, _ in pairs], [code for _, code in pairs]
    shapes, named = zip(
        *(_shape(" ".join(words), _ends(code)) for words, code in zip(asked, codes, strict=True)), strict=True
    )
    values = set[str]().union(*named)
    wording = _likeness([_grams(_masked(words, values)) for words in (_words(question), *asked)])
    near = wording[0, 1:] + cosines
    weights = np.linalg.solve(wording[1:, 1:] + vectors @ vectors.T + _RIDGE * np.eye(len(pairs)), near)
    predicted = _likeness(shapes) @ weights
    length = np.sqrt(max(weights @ predicted, 1e-9))
    return np.asarray(_SHAPE_WEIGHT * predicted / length + near)


@lru_cache(8192)
def _shape(wording: str, code: str) -> tuple[Grams, tuple[str, ...]]:
    """The code's grams, with each literal that its question spells out masked, and the words of those literals."""
    question, values = f" {wording} ", set[str]()
    parts = _LITERAL.split(code)
    for place in range(1, len(parts), 2):
        bare = parts[place].strip("'\"").casefold()
        spelled = bare if bare.isalnum() else " ".join(_WORD.findall(bare))
        if f" {spelled} " in question:
            values.update(spelled.split())
            parts[place] = f" {_VALUE} "
    return _grams(_TOKEN.findall("".join(parts).casefold())), tuple(values)


def _masked(words: Sequence[str], values: Collection[str]) -> list[str]:
    return [word for word, _ in groupby([_VALUE if word in values or word.isdigit() else word for word in words])]


def _grams(tokens: Sequence[str]) -> Grams:
    """The hashes of the tokens and of neighbouring pairs."""
    return np.fromiter(map(hash, chain(tokens, pairwise(["", *tokens, ""]))), np.int64)


def _likeness(texts: Sequence[Grams]) -> Vector:
    """The cosine similarity of every two texts, as sets of grams."""
    known, which = np.unique(np.concatenate(texts), return_inverse=True)
    # Columns go by first use, since hashes differ between processes and the order of a sum shows in its rounding.
    first = np.full(len(known), len(which))
    np.minimum.at(first, which, np.arange(len(which)))
    rows = np.zeros((len(texts), len(known)), np.float32)
    rows[np.arange(len(texts)).repeat(list(map(len, texts))), first.argsort().argsort()[which]] = 1
    rows *= np.array([[size**-0.5] for size in rows.sum(axis=1).tolist()], np.float32)
    return rows @ rows.T


def _words(text: str) -> list[str]:
    return _WORD.findall(_ends(text).casefold())


def _ends(text: str) -> str:
    half = _MOST_CHARACTERS // 2
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:half]}\n{text[-half:]}"
