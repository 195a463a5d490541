"""The lessons that a thread's prompt holds, and where each one is.

A lesson stays in the message to which it was first added. Between turns a thread keeps only ids, and reads the
lessons again, so one that has been removed, retired or overruled since then drops out.
"""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain, zip_longest

from critgraph.bank import CritBank, Lesson
from critgraph.bank.catalogue import Card
from critgraph.bank.lesson import plain
from critgraph.models.prompting import estimate_tokens
from critgraph.stages.notes import as_shown, rule_alone, size
from critgraph.stages.pipeline import Pipeline
from critgraph.stages.turn import SYSTEM, Turn


class InView:
    """Reads a turn's lessons from the bank, takes more within the token budget, and then updates the turn."""

    def __init__(self, bank: CritBank, pipeline: Pipeline, turn: Turn) -> None:
        self.bank, self.pipeline = bank, pipeline
        self.rules = bank.rules(pipeline.scope, source_models=pipeline.source_models) if pipeline.k else []
        self._system_prompt = turn.system_prompt(pipeline)
        self._withheld: dict[str, None] = {}
        self._left_out = False
        self._room = pipeline.lesson_tokens
        self._lessons: dict[str, Lesson] = {}
        self._rule_texts: set[str] = set()
        self._places: dict[str, list[str]] = {}
        self._earlier = turn.present_places()
        ids = list(dict.fromkeys(chain.from_iterable(self._earlier.values())))
        stored = {lesson.id: lesson for lesson in bank.visible(ids, pipeline.scope)} if ids else {}
        for place, ids in self._earlier.items():
            self.add(place, self.allowed(stored[id_] for id_ in ids if id_ in stored))

    @property
    def has_unseen_rules(self) -> bool:
        return any(card.id not in self._lessons and card.id not in self._withheld for card in self.rules)

    def allowed(self, lessons: Iterable[Lesson]) -> list[Lesson]:
        """The lessons that do not conflict with the system prompt."""
        kept = []
        for lesson in lessons:
            if self.bank.overruled(lesson, self._system_prompt):
                self._withheld[lesson.id] = None
            else:
                kept.append(lesson)
        return kept

    def add_standing(self, latest: str, tools: Collection[str] | None) -> None:
        """Add the rules that need no search. They open a new thread, and go to the `latest` message of an old one.

        `tools` are the names of those that may be called, or `None` if that is not known.
        """
        usable = [card for card in self.rules if tools is None or card.learnt or _offered(card, tools)]
        budget = self.pipeline.lesson_tokens // 2
        if len(cards := _within(usable, budget)) < len(usable):
            chosen = {card.id for card in _within(_tool_by_tool(usable, tools), budget)}
            cards = [card for card in usable if card.id in chosen]
        ids = [card.id for card in cards if card.id not in self._lessons]
        lessons = self.allowed(self.bank.visible(ids, self.pipeline.scope)) if ids else []
        self.add(latest if SYSTEM in self._earlier else SYSTEM, lessons)

    def add(self, place: str, lessons: Iterable[Lesson]) -> None:
        """Put lessons in a message, less any that is in view already or would overrun the budget."""
        placed = self._places.setdefault(place, [])
        for lesson in lessons:
            shown = rule_alone(lesson) if place == SYSTEM else lesson
            if not self.is_new(shown):
                continue
            # Examples are long, and must not fill a thread to where no rule can be added.
            kept_for_rules = self.pipeline.lesson_tokens // 4 if shown.shows_example and self.rules else 0
            if (tokens := size(shown, self.pipeline.layout)) > self._room - kept_for_rules:
                self._left_out = True
                continue
            self._room -= tokens
            self._lessons[lesson.id] = shown
            self._rule_texts.add(_wording(lesson))
            placed.append(lesson.id)

    def update(self, turn: Turn) -> None:
        """Give the turn these lessons: those of the latest message first, and the system message's last."""
        # A function that builds the prompt may show any part of a verbatim lesson.
        layout = "full" if callable(self.pipeline.prompts.get("generator")) else self.pipeline.layout
        places = sorted(self._places, key=lambda place: place != SYSTEM)
        ids = dict.fromkeys(id_ for place in reversed(places) for id_ in self._places[place])
        turn.places, turn.lessons = self._places, [as_shown(self._lessons[id_], layout) for id_ in ids]
        if self._withheld:
            turn.warn(f"Lessons that conflict with the system prompt were withheld: {', '.join(self._withheld)}.")
        if self._left_out and not self._places[places[-1]]:
            turn.warn(f"No lesson found fits in lesson_tokens={self.pipeline.lesson_tokens}.")

    def is_new(self, lesson: Lesson) -> bool:
        """Whether a lesson would show something that is not in view."""
        if lesson.shows_example:
            return not (lesson.id in self._lessons and self._lessons[lesson.id].shows_example)
        return _wording(lesson) not in self._rule_texts


def _wording(lesson: Lesson) -> str:
    return " ".join([plain(lesson.rule or ""), *(() if lesson.question else lesson.tools)])


def _offered(card: Card, tools: Collection[str]) -> bool:
    return not card.tools or any(tool in tools for tool in card.tools)


def _within(cards: Iterable[Card], tokens: int) -> list[Card]:
    """As many of the first rules as fit."""
    kept = []
    for card in cards:
        if (tokens := tokens - estimate_tokens(f"- {card.rule}")) < 0:
            break
        kept.append(card)
    return kept


def _tool_by_tool(cards: Sequence[Card], tools: Collection[str] | None) -> list[Card]:
    """The rules on tools that may be called. The owner's come first, and each tool gets one before any gets two."""
    ordered: dict[str, Card] = {}
    for learnt in (False, True):
        by_tool: dict[str, list[Card]] = {}
        for card in reversed(cards):
            for tool in card.tools if card.learnt == learnt else ():
                if tools is None or tool in tools:
                    by_tool.setdefault(tool, []).append(card)
        ordered |= {card.id: card for rank in zip_longest(*by_tool.values()) for card in rank if card}
    return list(ordered.values())
