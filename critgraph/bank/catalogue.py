"""A light view of every lesson, for counting, for listing rules and for selecting by mode."""

import time
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from critgraph.bank.lesson import Lesson, plain

_MOST_SEARCHES = 64


class Card(NamedTuple):
    """A lesson without its example. The order of the fields is part of the format, and format 1 ends at `tools`.

    Attributes:
        keys: How many vectors the lesson has.
        stamp: Changes when they do.
        example: Whether it has an example that a model may be shown.
        learnt: Whether it comes from a question, and is not a rule that the owner gave by itself.
    """

    id: str
    modes: Sequence[str]
    scope: str | None
    status: str
    source_model: str | None
    created_at: str
    tools: Sequence[str] = ()
    keys: int = 1
    stamp: str = ""
    rule: str | None = None
    example: bool = True
    learnt: bool = True
    expires_at: float | None = None
    replaces: Sequence[str] = ()

    @classmethod
    def of(cls, lesson: Lesson, vectors: NDArray[np.float32]) -> "Card":
        return cls(
            id=lesson.id,
            modes=lesson.modes,
            scope=lesson.scope,
            status=lesson.status,
            source_model=lesson.source_model,
            created_at=lesson.created_at.isoformat(),
            tools=lesson.tools,
            keys=len(vectors),
            stamp=f"{zlib.crc32(vectors.tobytes()):08x}",
            rule=lesson.rule,
            example=lesson.shows_example,
            learnt=lesson.question is not None,
            expires_at=lesson.expires_at.timestamp() if lesson.expires_at else None,
            replaces=lesson.replaces,
        )


class View:
    """The active lessons that one reader may be shown."""

    def __init__(self, cards: Iterable[Card]) -> None:
        self.cards = {card.id: card for card in cards}
        self.searches: dict[object, Any] = {}

    def remember(self, search: object, found: object) -> None:
        """A question is searched again when a tool fails, and modes recur. Any change to the bank makes a new view."""
        if len(self.searches) >= _MOST_SEARCHES:
            self.searches = {}
        self.searches[search] = found

    @cached_property
    def profile(self) -> dict[str, int]:
        """How many lessons carry each mode, commonest first."""
        counts = Counter(mode for card in self.cards.values() for mode in card.modes)
        return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))

    @cached_property
    def by_modes(self) -> dict[frozenset[str], list[str]]:
        """Lesson ids in order, grouped by their set of modes."""
        groups: dict[frozenset[str], list[str]] = {}
        for id_ in sorted(self.cards):
            groups.setdefault(frozenset(self.cards[id_].modes), []).append(id_)
        return groups

    @cached_property
    def by_tool(self) -> dict[str, list[str]]:
        """The ids of each tool's lessons, newest first."""
        groups: dict[str, list[str]] = {}
        for card in reversed(oldest_first(card for card in self.cards.values() if card.tools)):
            for tool in card.tools:
                groups.setdefault(tool, []).append(card.id)
        return groups

    @cached_property
    def rules(self) -> list[Card]:
        """The lessons that have a rule: the shared and then the scope's own, each oldest first, and no rule twice."""
        distinct: dict[tuple[str, ...], Card] = {}
        cards = oldest_first(card for card in self.cards.values() if card.rule)
        for card in sorted(cards, key=lambda card: card.scope is not None):
            distinct.setdefault((plain(card.rule or ""), *card.tools), card)
        return list(distinct.values())

    @cached_property
    def has_examples(self) -> bool:
        return any(card.example for card in self.cards.values())


class Catalogue:
    """The cards of a bank at one moment. A write makes a new catalogue."""

    def __init__(self, cards: Mapping[str, Card]) -> None:
        self.cards = cards
        self._views = lru_cache(64)(self._view)

    @cached_property
    def active(self) -> dict[str, Card]:
        return {id_: card for id_, card in self.cards.items() if card.status == "active"}

    @cached_property
    def most_keys(self) -> int:
        return max((card.keys for card in self.cards.values()), default=1)

    def view(self, scope: str | None, source_models: frozenset[str] | None = None) -> View:
        """What a reader with this scope may be shown now."""
        passed = bisect_right(self._expiries, time.time())
        return self._views(scope, source_models, self._expiries[passed - 1] if passed else float("-inf"))

    @cached_property
    def _shared_successors(self) -> list[Card]:
        return oldest_first(card for card in self.cards.values() if card.replaces and card.scope is None)

    @cached_property
    def _expiries(self) -> list[float]:
        return sorted(card.expires_at for card in self.active.values() if card.expires_at is not None)

    def _view(self, scope: str | None, source_models: frozenset[str] | None, last_expiry: float) -> View:
        cards = {
            id_: card
            for id_, card in self.active.items()
            if card.scope in (None, scope) and (card.expires_at is None or card.expires_at > last_expiry)
        }
        hidden = {
            id_
            for card in cards.values()
            for id_ in card.replaces
            if id_ in self.cards and only_hides(card, self.cards[id_].scope)
        }
        # A scope that has overridden a shared lesson overrides its successors too.
        overridden = {id_ for card in cards.values() if card.scope for id_ in card.replaces if id_ in hidden}
        for card in self._shared_successors if overridden else ():
            if overridden.intersection(card.replaces):
                overridden.add(card.id)
        hidden |= overridden
        return View(
            card
            for id_, card in cards.items()
            if id_ not in hidden and (source_models is None or card.source_model in source_models)
        )


def only_hides(newer: Card | Lesson, older_scope: str | None) -> bool:
    """Whether a lesson hides what it replaces, and does not retire it.

    The older one is still needed when the newer expires, or by other scopes if it is shared.
    """
    return newer.expires_at is not None or newer.scope != older_scope


def oldest_first(cards: Iterable[Card]) -> list[Card]:
    return sorted(cards, key=lambda card: (card.created_at, card.id))


def counts(cards: Collection[Card]) -> dict[str, Any]:
    """Lessons by status, scope, source model and mode."""
    return {
        "lessons": len(cards),
        "pending": sum(card.status == "pending" for card in cards),
        "retired": sum(card.status == "retired" for card in cards),
        "rules": sum(card.rule is not None for card in cards),
        "shared": sum(card.scope is None for card in cards),
        "scopes": _tally(card.scope for card in cards),
        "source_models": _tally(card.source_model for card in cards),
        "modes": _tally(mode for card in cards for mode in card.modes),
    }


def _tally(names: Iterable[str | None]) -> dict[str, int]:
    return dict(Counter(filter(None, names)).most_common())
