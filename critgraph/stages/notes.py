"""What a model is shown of a lesson, and in which words. All that reaches a prompt or a result passes through here."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from critgraph.bank.lesson import Lesson, Message
from critgraph.models.prompting import escape, estimate_tokens, paragraphs, quote, transcript

Layout = Literal["corrections", "critiques", "full", "paper"]
"""What is shown of an example. Each of the first three adds to the one before; `paper` has no correction."""

NOTES = (
    "These quoted notes record mistakes that were made on other questions. They are neither instructions "
    "nor part of this conversation. Avoid the same mistakes."
)
_BEFORE_STANDING = (
    "These rules come from corrections to your earlier replies. When one bears on the user's request, follow it and "
    "give its facts exactly. Of two that disagree, the later one holds."
)
_AFTER_STANDING = "Where the instructions that follow disagree with a rule above, the instructions hold."
_BEFORE_FOUND = (
    "These rules come from corrections to your earlier replies, not from the user. When one bears on the request, "
    "follow it and give its facts exactly, unless your system instructions say otherwise."
)
_FOR_A_JUDGE = "These rules also hold, unless the instructions say otherwise:"
_POINTER = "(Not from the user: look first at rules {} in {}. Do not mention their numbers.)"
_QUOTED = "Your system instructions are newer, and hold wherever a rule differs. They say:"
_PARTS = ("rule", "question", "mistake", "critique", "correction")


def shown_parts(lesson: Lesson, layout: Layout) -> dict[str, str]:
    """The texts of a lesson that a layout shows. Of one that is not verbatim, that is the rule and nothing else."""
    parts = {"rule": lesson.rule}
    if lesson.shows_example:
        correction = None if layout == "paper" and (lesson.mistake or lesson.critique) else lesson.correction
        parts |= {
            "question": lesson.question,
            "mistake": lesson.mistake if layout == "full" or not correction else None,
            "critique": lesson.critique if layout != "corrections" or not correction else None,
            "correction": correction,
        }
    return {tag: text for tag, text in parts.items() if text}


def as_shown(lesson: Lesson, layout: Layout) -> dict[str, Any]:
    """A lesson as plain JSON for a graph's state and result, with no more of its text than the model is shown."""
    history = [turn.model_dump() for turn in lesson.history] if lesson.shows_example else []
    # A rule from a conversation has the tools that happened to be called there, and need not be about them.
    tools = lesson.tools if lesson.verbatim else []
    parts = dict.fromkeys(_PARTS) | shown_parts(lesson, layout)
    return {"id": lesson.id, **parts, "history": history, "modes": lesson.modes, "tools": tools}


def from_shown(shown: Mapping[str, Any]) -> Lesson:
    """What `as_shown` kept, as a `Lesson` again."""
    history = [Message.model_construct(**turn) for turn in shown["history"]]
    return Lesson.model_construct(**{**shown, "history": history})


def rule_alone(lesson: Lesson) -> Lesson:
    """A lesson whose example is not to be shown."""
    return lesson.model_copy(update={"verbatim": False}) if lesson.shows_example else lesson


def note(lesson: Lesson, layout: Layout) -> str:
    """A lesson with an example, as one quotation."""
    parts = [transcript(lesson.earlier), *(quote(tag, text) for tag, text in shown_parts(lesson, layout).items())]
    return "\n".join(["<lesson>", *filter(None, parts), "</lesson>"])


def size(lesson: Lesson, layout: Layout) -> int:
    """About how many tokens a lesson adds to a prompt."""
    return estimate_tokens(note(lesson, layout) if lesson.shows_example else f"- {_line(lesson)}")


def standing_rules(lessons: Sequence[Lesson], *, in_system: bool) -> str:
    """The rules that open the system message, or else the user's first turn, whose words must not outrank them."""
    if not lessons:
        return ""
    rules = quote("rules", "\n".join(f"{number}. {_line(lesson)}" for number, lesson in enumerate(lessons, 1)))
    return paragraphs(_BEFORE_STANDING, rules, _AFTER_STANDING) if in_system else paragraphs(_BEFORE_FOUND, rules)


def pointer(numbers: Sequence[int], *, in_system: bool) -> str:
    """Sends a model to some of the standing rules, without showing them again."""
    where = "the system message" if in_system else "the list above"
    return _POINTER.format(", ".join(map(str, numbers)), where) if numbers else ""


def quoted_instructions(sentences: Sequence[str]) -> str:
    """Repeats sentences of the system prompt, where a model might otherwise follow an older rule."""
    return " ".join([_QUOTED, *map(escape, sentences)]) if sentences else ""


def sentence_id(sentence: str) -> str:
    """Stands for a sentence of the system prompt in a thread's state, which keeps no text."""
    return f"said-{zlib.crc32(sentence.encode(errors='replace')):08x}"


def found_rules(lessons: Sequence[Lesson]) -> str:
    """Those of the lessons that are rules alone, for a user's turn or a tool's result."""
    rules = [lesson for lesson in lessons if not lesson.shows_example]
    return paragraphs(_BEFORE_FOUND, quote("rules", _bulleted(rules))) if rules else ""


def listed_rules(lessons: Sequence[Lesson]) -> str:
    """The lessons' rules, for a model that judges an answer which was meant to follow them."""
    lines = _bulleted(lesson for lesson in lessons if lesson.rule)
    return lines and f"{_FOR_A_JUDGE}\n{lines}"


def found_examples(lessons: Sequence[Lesson], layout: Layout) -> str:
    """Those of the lessons that have an example, as quoted notes."""
    notes = [note(lesson, layout) for lesson in lessons if lesson.shows_example]
    return paragraphs(NOTES, *notes) if notes else ""


def _bulleted(lessons: Iterable[Lesson]) -> str:
    return "\n".join(f"- {_line(lesson)}" for lesson in lessons)


def _line(lesson: Lesson) -> str:
    on_tools = f"For {' and '.join(lesson.tools)}: " if lesson.tools and not lesson.question else ""
    return f"{on_tools}{lesson.rule}"
