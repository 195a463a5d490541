"""A light view of every lesson, for counting and for selecting by mode."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from critgraph.bank.lesson import Lesson

_MOST_SEARCHES = 64


class Card(NamedTuple):
    """A lesson without its text."""

    id: str
    modes: Sequence[str]
    scope: str | None
    status: str
    source_model: str | None
    created_at: str
    tools: Sequence[str] = ()

    @classmethod
    def of(cls, lesson: Lesson) -> "Card":
        time = lesson.created_at.isoformat()
        return cls(lesson.id, lesson.modes, lesson.scope, lesson.status, lesson.source_model, time, lesson.tools)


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
        for card in sorted(self.cards.values(), key=lambda card: (card.created_at, card.id), reverse=True):
            for tool in card.tools:
                groups.setdefault(tool, []).append(card.id)
        return groups


class Catalogue:
    """The cards of a bank at one moment. A write makes a new catalogue."""

    def __init__(self, cards: Mapping[str, Card]) -> None:
        self.cards = cards
        self.view: Callable[[str | None, frozenset[str] | None], View] = lru_cache(64)(self._view)

    @cached_property
    def active(self) -> dict[str, Card]:
        return {id_: card for id_, card in self.cards.items() if card.status == "active"}

    def _view(self, scope: str | None, source_models: frozenset[str] | None) -> View:
        return View(
            card
            for card in self.active.values()
            if card.scope in (None, scope) and (source_models is None or card.source_model in source_models)
        )


def counts(cards: Collection[Card]) -> dict[str, Any]:
    """Lessons by status, scope, source model and mode."""
    return {
        "lessons": len(cards),
        "pending": sum(card.status == "pending" for card in cards),
        "shared": sum(card.scope is None for card in cards),
        "scopes": _tally(card.scope for card in cards),
        "source_models": _tally(card.source_model for card in cards),
        "modes": _tally(mode for card in cards for mode in card.modes),
    }


def _tally(names: Iterable[str | None]) -> dict[str, int]:
    return dict(Counter(filter(None, names)).most_common())
