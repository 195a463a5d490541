"""The lessons that a thread's prompt holds, and where each one is.

A lesson stays in the message to which it was first added. Between turns a thread keeps only ids, and reads the
lessons again, so one that has been removed, retired or overruled since then drops out.

A message's entry in `Turn.places` may be a lesson's id, such an id after `_RULE_OF` where its example is left out,
the id of a standing rule that it points to, or the `sentence_id` of an instruction that it repeats.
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
from critgraph.stages.turn import NO_ROOM, SYSTEM, Turn

_RULE_OF = "rule-of-"
_HEADING_TOKENS, _POINTER_TOKENS = 80, 15


class InView:
    """Reads a turn's lessons from the bank, takes more within the token budget, and then updates the turn."""

    def __init__(self, bank: CritBank, pipeline: Pipeline, turn: Turn) -> None:
        self.bank, self.pipeline = bank, pipeline
        self.rules = bank.rules(pipeline.scope, source_models=pipeline.source_models) if pipeline.k else []
        self.system_prompt = turn.system_prompt(pipeline)
        self._withheld: dict[str, None] = {}
        self._left_out = False
        self._used = self._used_on_reminders = 0
        self._lessons: dict[str, Lesson] = {}
        self._rule_texts: set[str] = set()
        self._places: dict[str, list[str]] = {}
        self._earlier = turn.present_places()
        self._no_room = self._earlier.pop(NO_ROOM, [])
        ids = {entry.removeprefix(_RULE_OF) for entry in chain(*self._earlier.values())}.difference(self._no_room)
        stored = {item.id: item for item in self.allowed(bank.visible(sorted(ids), pipeline.scope) if ids else ())}
        said = _by_id(self.system_prompt) if ids else {}
        for place, entries in self._earlier.items():
            self._places[place] = []
            for entry in entries:
                if lesson := stored.get(entry.removeprefix(_RULE_OF)):
                    self._put(place, lesson, rule_only=place == SYSTEM or entry != lesson.id, surely=True)
                elif entry in said:
                    self._remind(place, entry, estimate_tokens(said[entry]), surely=True)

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
        ids = [card.id for card in cards if card.id not in self._lessons and card.id not in self._no_room]
        place = latest if SYSTEM in self._earlier else SYSTEM
        self._places.setdefault(place, [])
        for lesson in self.allowed(self.bank.visible(ids, self.pipeline.scope) if ids else ()):
            # Not even a full thread may call a tool without its owner's rule.
            if self.is_new(rule_alone(lesson)):
                self._put(place, lesson, rule_only=True, surely=bool(lesson.tools and not lesson.question))

    def add(self, place: str, lessons: Iterable[Lesson]) -> None:
        """Put lessons in a message, less any that is in view already or would overrun the budget.

        Of a rule that is in the system message, the message gets a pointer.
        """
        self._places.setdefault(place, [])
        for lesson in lessons:
            if lesson.id not in self._no_room:
                self._put(place, lesson)

    def repeat(self, place: str, instructions: Iterable[str]) -> None:
        """Have a message repeat sentences of the system prompt."""
        for sentence in instructions:
            self._remind(place, sentence_id(sentence), estimate_tokens(sentence))

    def _put(self, place: str, lesson: Lesson, *, rule_only: bool = False, surely: bool = False) -> None:
        """Put one lesson in a message. One that goes in `surely`, as what was sent before does, needs no room."""
        shown = rule_alone(lesson) if rule_only else lesson
        if not self.is_new(shown):
            if place != SYSTEM and lesson.id in self.standing and not shown.shows_example:
                self._remind(place, lesson.id, _POINTER_TOKENS, surely=surely)
            return
        tokens = size(shown, self.pipeline.layout) + self._heading(place)
        if not (surely or self._has_room(tokens, for_a_rule=not shown.shows_example)):
            self._left_out = True
            return
        self._used += tokens
        self._lessons[lesson.id] = shown
        self._rule_texts.add(_wording(lesson))
        example_left_out = place != SYSTEM and lesson.shows_example and rule_only
        self._places[place].append(_RULE_OF + lesson.id if example_left_out else lesson.id)

    def _remind(self, place: str, entry: str, tokens: int, *, surely: bool = False) -> None:
        """Reminders may take a quarter of the budget."""
        tokens += self._heading(place) // 2
        affordable = self._used_on_reminders + tokens <= self.pipeline.lesson_tokens // 4 and self._has_room(tokens)
        if entry not in self._places[place] and (surely or affordable):
            self._used += tokens
            self._used_on_reminders += tokens
            self._places[place].append(entry)

    def _heading(self, place: str) -> int:
        """What the words around a message's lessons cost. The first message to get any has them free."""
        return _HEADING_TOKENS if self._used and not self._places[place] else 0

    def _has_room(self, tokens: int, *, for_a_rule: bool = False) -> bool:
        """Nothing else may fill a thread to where no rule can be added."""
        kept = self.pipeline.lesson_tokens // 4 if self.rules and not for_a_rule else 0
        return self._used + tokens + kept <= self.pipeline.lesson_tokens

    def update(self, turn: Turn) -> None:
        """Give the turn these lessons: those of the latest message first, and the system message's last."""
        # A function that builds the prompt may show any part of a verbatim lesson.
        layout = "full" if callable(self.pipeline.prompts.get("generator")) else self.pipeline.layout
        places = sorted(self._places, key=lambda place: place != SYSTEM)
        entries = (entry.removeprefix(_RULE_OF) for place in reversed(places) for entry in self._places[place])
        turn.lessons = [as_shown(self._lessons[id_], layout) for id_ in dict.fromkeys(entries) if id_ in self._lessons]
        turn.places = self._places | ({NO_ROOM: self._no_room} if self._no_room else {})
        if self._withheld:
            turn.warn(f"Lessons that conflict with the system prompt were withheld: {', '.join(self._withheld)}.")
        if self._left_out and not self._places[places[-1]]:
            turn.warn(f"No lesson found fits in lesson_tokens={self.pipeline.lesson_tokens}.")

    def is_new(self, lesson: Lesson) -> bool:
        """Whether a lesson would show something that is not in view."""
        if lesson.shows_example:
            return not (lesson.id in self._lessons and self._lessons[lesson.id].shows_example)
        return _wording(lesson) not in self._rule_texts


def placed(pipeline: Pipeline, turn: Turn, *, in_system: bool) -> Placed:
    """A turn's lessons, worded and each in its place. `in_system` tells whether the standing rules go there."""
    lessons, places = {shown["id"]: from_shown(shown) for shown in turn.lessons}, turn.present_places()
    standing = [id_ for id_ in places.get(SYSTEM, []) if id_ in lessons]
    by_index = {at: places[place] for at in range(len(turn.messages)) if (place := turn.place_of(at)) in places}
    entries = set(chain.from_iterable(turn.places.values()))
    if others := [id_ for id_ in lessons if id_ not in entries and _RULE_OF + id_ not in entries]:
        question = Conversation.of(turn.messages).position or 0
        by_index[question] = by_index.get(question, []) + others
    rules_apart = {_RULE_OF + id_: rule_alone(item) for id_, item in lessons.items() if _RULE_OF + id_ in entries}
    # An example must not repeat a rule that stands elsewhere.
    elsewhere = {_wording(item) for item in [*rules_apart.values(), *(lessons[id_] for id_ in standing)]}
    shown, said = lessons | rules_apart, _by_id(turn.system_prompt(pipeline)) if lessons else {}
    examples, advice = {}, {}
    for at, ids in by_index.items():
        here = [shown[id_] for id_ in ids if id_ in shown]
        examples[at] = [
            item.model_copy(update={"rule": None}) if item.rule and _wording(item) in elsewhere else item
            for item in here
            if item.shows_example
        ]
        pointed = [standing.index(item.id) + 1 for item in here if item.id in standing and not item.shows_example]
        advice[at] = paragraphs(
            notes.found_rules([item for item in here if item.id not in standing]),
            notes.pointer(pointed, in_system=in_system),
            notes.quoted_instructions([said[id_] for id_ in ids if id_ in said]),
        )
    return Placed(notes.standing_rules([lessons[id_] for id_ in standing], in_system=in_system), examples, advice)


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
