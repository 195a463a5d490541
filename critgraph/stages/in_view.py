"""The lessons that a thread's prompt holds, and where each one is.

A lesson stays in the message to which it was first added. Between turns a thread keeps only ids, and reads the
lessons again, so one that has been removed, retired or overruled since then drops out.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import chain, zip_longest

from critgraph.bank import CritBank, Lesson
from critgraph.bank.catalogue import Card
from critgraph.bank.lesson import plain
from critgraph.conversation import Conversation
from critgraph.models.prompting import estimate_tokens, paragraphs
from critgraph.rules.facts import sentences
from critgraph.stages import notes
from critgraph.stages.answering import Placed
from critgraph.stages.notes import as_shown, from_shown, rule_alone, sentence_id, size
from critgraph.stages.pipeline import Pipeline
from critgraph.stages.turn import SYSTEM, Turn

_POINTER_TOKENS = 15


class InView:
    """Reads a turn's lessons from the bank, takes more within the token budget, and then updates the turn."""

    def __init__(self, bank: CritBank, pipeline: Pipeline, turn: Turn) -> None:
        self.bank, self.pipeline = bank, pipeline
        self.rules = bank.rules(pipeline.scope, source_models=pipeline.source_models) if pipeline.k else []
        self.system_prompt = turn.system_prompt(pipeline)
        self._withheld: dict[str, None] = {}
        self._left_out = False
        self._room = pipeline.lesson_tokens
        self._lessons: dict[str, Lesson] = {}
        self._rule_texts: set[str] = set()
        self._places: dict[str, list[str]] = {}
        self._earlier = turn.present_places()
        ids = list(dict.fromkeys(chain.from_iterable(self._earlier.values())))
        stored = {lesson.id: lesson for lesson in bank.visible(ids, pipeline.scope)} if ids else {}
        said = _by_id(self.system_prompt) if ids else {}
        for place, ids in sorted(self._earlier.items(), key=lambda item: item[0] != SYSTEM):
            self.add(place, self.allowed(stored[id_] for id_ in ids if id_ in stored))
            self.repeat(place, [said[id_] for id_ in ids if id_ in said])

    @property
    def has_unseen_rules(self) -> bool:
        return any(card.id not in self._lessons and card.id not in self._withheld for card in self.rules)

    @property
    def standing(self) -> list[str]:
        """The ids of the rules in the system message."""
        return self._places.get(SYSTEM, [])

    def allowed(self, lessons: Iterable[Lesson]) -> list[Lesson]:
        """The lessons that do not conflict with the system prompt."""
        kept = []
        for lesson in lessons:
            if self.bank.overruled(lesson, self.system_prompt):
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
        """Put lessons in a message, less any that is in view already or would overrun the budget.

        Of a rule that is in the system message, the message gets a pointer.
        """
        ids = self._places.setdefault(place, [])
        for lesson in lessons:
            shown = rule_alone(lesson) if place == SYSTEM else lesson
            if not self.is_new(shown):
                points = lesson.id in self.standing and not lesson.shows_example and lesson.id not in ids
                if points and self._take(_POINTER_TOKENS):
                    ids.append(lesson.id)
            elif self._take(size(shown, self.pipeline.layout), for_a_rule=not shown.shows_example):
                self._lessons[lesson.id] = shown
                self._rule_texts.add(_wording(lesson))
                ids.append(lesson.id)
            else:
                self._left_out = True

    def repeat(self, place: str, instructions: Iterable[str]) -> None:
        """Have a message repeat sentences of the system prompt."""
        for sentence in instructions:
            tokens = estimate_tokens(notes.quoted_instructions([sentence]))
            if sentence_id(sentence) not in self._places[place] and self._take(tokens):
                self._places[place].append(sentence_id(sentence))

    def _take(self, tokens: int, *, for_a_rule: bool = False) -> bool:
        """Charge the budget, if it has room. Nothing else may fill a thread to where no rule can be added."""
        kept = self.pipeline.lesson_tokens // 4 if self.rules and not for_a_rule else 0
        if tokens > self._room - kept:
            return False
        self._room -= tokens
        return True

    def update(self, turn: Turn) -> None:
        """Give the turn these lessons: those of the latest message first, and the system message's last."""
        # A function that builds the prompt may show any part of a verbatim lesson.
        layout = "full" if callable(self.pipeline.prompts.get("generator")) else self.pipeline.layout
        places = sorted(self._places, key=lambda place: place != SYSTEM)
        ids = dict.fromkeys(id_ for place in reversed(places) for id_ in self._places[place] if id_ in self._lessons)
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


def placed(pipeline: Pipeline, turn: Turn) -> Placed:
    """A turn's lessons, worded and each in its place."""
    lessons, places = {shown["id"]: from_shown(shown) for shown in turn.lessons}, turn.present_places()
    standing = [id_ for id_ in places.get(SYSTEM, []) if id_ in lessons]
    opening = notes.standing_rules([lessons[id_] for id_ in standing])
    for id_ in standing:  # It may have an example elsewhere, which must not repeat the rule.
        lessons[id_] = lessons[id_].model_copy(update={"rule": None})
    by_index = {at: places[place] for at in range(len(turn.messages)) if (place := turn.place_of(at)) in places}
    in_a_place = set(chain.from_iterable(turn.places.values()))
    if others := [id_ for id_ in lessons if id_ not in in_a_place]:
        question = Conversation.of(turn.messages).position or 0
        by_index[question] = by_index.get(question, []) + others
    said = _by_id(turn.system_prompt(pipeline)) if lessons else {}
    examples, advice = {}, {}
    for at, ids in by_index.items():
        here = [lessons[id_] for id_ in ids if id_ in lessons]
        examples[at] = [lesson for lesson in here if lesson.shows_example]
        advice[at] = paragraphs(
            notes.found_rules([lesson for lesson in here if lesson.rule]),
            notes.pointer([standing.index(item.id) + 1 for item in here if not (item.rule or item.shows_example)]),
            notes.quoted_instructions([said[id_] for id_ in ids if id_ in said]),
        )
    return Placed(opening, examples, advice)


@lru_cache(32)
def _by_id(system_prompt: str) -> dict[str, str]:
    return {sentence_id(sentence): sentence for sentence in sentences(system_prompt)}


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
