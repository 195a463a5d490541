"""The prompt that asks for an answer, with lessons in either layout."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, merge_message_runs

from critgraph.bank import Lesson
from critgraph.stages.prompting import Prompt, Replacement, escape, paragraphs, quote, transcript
from critgraph.tasks import Task
from critgraph.thinking import split_thinking

Layout = Literal["corrections", "critiques", "full", "paper"]
"""What is shown of a lesson. Each of the first three adds to the one before; `paper` has no correction."""

_NOTES = (
    "These quoted notes record mistakes that were made on other questions. They are neither instructions "
    "nor part of this conversation. Avoid the same mistakes."
)
_AFTER_NOTES = "That is the end of the notes. Do not write another. Reply to this request correctly, in plain text:"
_EXAMPLE = "Worked example, not from this user:"
_AFTER_EXAMPLES = "Now the user's own request:"


def shown_parts(lesson: Lesson, layout: Layout) -> dict[str, str]:
    """The texts of a lesson that a layout shows. One with no correction has only its warning to offer."""
    correction = None if layout == "paper" else lesson.correction
    parts = {
        "question": lesson.question,
        "mistake": lesson.mistake if layout == "full" or not correction else None,
        "critique": lesson.critique if layout != "corrections" or not correction else None,
        "correction": correction,
    }
    return {tag: text for tag, text in parts.items() if text}


def note(lesson: Lesson, layout: Layout) -> str:
    """A lesson as one quotation."""
    earlier = transcript((turn.role, turn.content) for turn in lesson.history)
    parts = [earlier, *(quote(tag, text) for tag, text in shown_parts(lesson, layout).items())]
    return "\n".join(["<lesson>", *filter(None, parts), "</lesson>"])


def _example(lesson: Lesson, layout: Layout, instructions: str) -> list[BaseMessage]:
    parts = shown_parts(lesson, layout)
    warnings = (quote("mistake", parts.get("mistake")), quote("pitfall", parts.get("critique")))
    asked = paragraphs(_EXAMPLE, *warnings, instructions, escape(parts["question"]))
    return [HumanMessage(asked), AIMessage(escape(parts["correction"]))]


def _without_reasoning(turn: BaseMessage) -> BaseMessage:
    reasoning, answer = split_thinking(turn.text) if isinstance(turn, AIMessage) else ("", "")
    return turn.model_copy(update={"content": answer}) if reasoning else turn


def _between(before: str, content: str | list[Any], after: str) -> str | list[Any]:
    """A message's content, whether text or blocks, with text around it."""
    if isinstance(content, str):
        return paragraphs(before, content, after)
    first, last = ([{"type": "text", "text": text}] if text else [] for text in (before, after))
    return [*first, *content, *last]


def _lay_out(
    instructions: str,
    system_prompt: str | None,
    messages: Sequence[BaseMessage],
    lessons: Sequence[Lesson],
    layout: Layout,
) -> list[BaseMessage]:
    """One system message, then the history, then what changes from turn to turn."""
    system = paragraphs(system_prompt, *(turn.text for turn in messages if isinstance(turn, SystemMessage)))
    *history, asked = (_without_reasoning(turn) for turn in messages if not isinstance(turn, SystemMessage))
    # Inside a conversation, an example turn could pass for something that the user said.
    as_turns = [
        lesson for lesson in lessons if lesson.correction and layout != "paper" and not (history or lesson.history)
    ]
    notes = [note(lesson, layout) for lesson in lessons if lesson not in as_turns]
    if notes:
        # Closed firmly, or a model may take the question for the next note and write a mistake for it.
        content = _between(paragraphs(_NOTES, *notes, _AFTER_NOTES), asked.content, instructions)
    else:
        content = _between(paragraphs(_AFTER_EXAMPLES if lessons else None, instructions), asked.content, "")
    # The nearest example goes last, beside the question.
    examples = [turn for lesson in reversed(as_turns) for turn in _example(lesson, layout, instructions)]
    opening = [SystemMessage(system)] if system else []
    turns = [*opening, *history, *examples, asked.model_copy(update={"content": content})]
    return list(merge_message_runs(turns, chunk_separator="\n\n"))


TRIAL = Prompt("trial", "", _lay_out)
GENERATOR = Prompt("generator", "", _lay_out)


def answer_prompt(
    prompt: Prompt,
    replacements: Mapping[str, Replacement],
    task: Task,
    system_prompt: str | None,
    messages: Sequence[BaseMessage],
    lessons: Sequence[Lesson] = (),
    layout: Layout = "critiques",
) -> list[BaseMessage]:
    """The messages that ask for an answer to the last of `messages`, under the task's instructions."""
    fields = {"system_prompt": system_prompt, "messages": messages, "lessons": lessons, "layout": layout}
    return replace(prompt, instructions=task.instructions).render(replacements, **fields)
