"""Multiple choice and classification."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from critgraph.errors import InputError
from critgraph.tasks.base import Task
from critgraph.tasks.choices.reader import Reader, key
from critgraph.tasks.structured.values import is_json, parse
from critgraph.thinking import split_thinking

_LETTERS = tuple("ABCDEFGHIJKLMNOPQRST")  # Well short of X, which models write as a placeholder.


class Choice(Task):
    """One option out of several.

    Args:
        options: The labels to choose from. Without them, each question lists its own options by letter.
    """

    ready_modes = "general"

    def __init__(self, options: Iterable[str] | None = None) -> None:
        self.options = None if options is None else _labels(options)
        self._reader = Reader(self.options or _LETTERS)
        wanted = f"exactly one of these: {', '.join(self.options)}" if self.options else "the letter of your choice"
        self.instructions = f'Reason briefly. Then end with a line that has the word "Answer", a colon and {wanted}.'

    def read(self, question: str, gold: Any, row: Mapping[str, Any]) -> tuple[str, Any]:
        """Add a row's `choices` or `options` to the question. The gold answer may name, quote or index one."""
        texts = _listed(row, self.options or _LETTERS) if self._reader.lettered else {}
        if texts:
            question = "\n".join([question, "", *(f"{letter}) {text}" for letter, text in texts.items())])
        options = list(texts or self.options or ())
        given = str(int(gold) if isinstance(gold, float) and gold.is_integer() else gold).strip()
        meant = {
            option
            for index, option in enumerate(options)
            if given.casefold() in (option.casefold(), texts.get(option, option).casefold(), str(index))
        }
        if texts and type(gold) is int:
            meant = {option for index, option in enumerate(options) if index == gold}
        if len(meant) > 1 and given in options and not texts:
            meant = {given}
        if len(meant) > 1:
            readings = " or ".join(f"({option})" for option in sorted(meant))
            raise InputError(f"The gold answer {gold!r:.60} is ambiguous. Write it as {readings}.")
        chosen = meant.pop() if meant else self.extract(given)
        if chosen is None or (options and chosen not in options):
            wanted = f"one of {', '.join(options)}, its text or its index from 0" if options else "a letter"
            raise InputError(f"The gold answer must be {wanted}, not {gold!r:.60}.")
        return question, given if self.extract(given) == chosen and self.solution(given) else chosen

    def extract(self, text: str) -> str | None:
        """The last final choice outside the model's thinking, as a capital letter or as its label is spelt."""
        return self._reader.choice(text)

    def grade(self, text: str, expected: str) -> bool | None:
        gold = self.extract(expected)
        return None if gold is None else self.extract(text) == gold

    def same(self, first: str, second: str) -> bool | None:
        return None if self.extract(first) is None or self.extract(second) is None else self.grade(first, second)

    def solution(self, expected: str) -> str | None:
        """A gold answer that gives reasons, or `None` for a bare one."""
        text, chosen = split_thinking(expected)[1], self.extract(expected)
        quotes_option = re.fullmatch(r"\W*\w[).:] [^.\n]*\.?", text)
        if chosen is None or quotes_option or len(text.split()) < len(chosen.split()) + 5:
            return None
        return text if text.endswith(f"Answer: {chosen}") else f"{text}\nAnswer: {chosen}"


def _labels(options: Iterable[str]) -> tuple[str, ...]:
    labels = tuple(options) if isinstance(options, Iterable) and not isinstance(options, str) else ()
    if len(labels) < 2 or not all(isinstance(label, str) and key(label) for label in labels):
        raise InputError(f"options must be a list of two or more labels, as text, not {options!r:.60}.")
    if len(set(map(key, labels))) < len(labels):
        raise InputError(f"The options must differ in more than case and spacing: {', '.join(labels)}.")
    return labels


def _listed(row: Mapping[str, Any], letters: tuple[str, ...]) -> dict[str, str]:
    """A row's options by letter. A CSV file holds them as JSON."""
    listed = next((row[name] for name in ("choices", "options") if row.get(name) not in (None, "")), None)
    if listed is None:
        return {}
    if isinstance(listed, str) and is_json(listed):
        listed = parse(listed)
    if isinstance(listed, Mapping) and tuple(listed) == letters[: len(listed)]:
        listed = list(listed.values())
    is_list = isinstance(listed, list | tuple) and all(isinstance(text, str | int | float) for text in listed)
    if not is_list or not 2 <= len(listed) <= len(letters):
        raise InputError(f"The options must be a list of 2 to {len(letters)} texts, not {listed!r:.60}.")
    return {letter: str(text).strip() for letter, text in zip(letters, listed, strict=False)}
