"""The prompt that asks for an answer: of a model that has no tools, or of an agent.

Each earlier question of a thread is laid out again as it was first sent, so that the prompt only grows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage, merge_message_runs

from critgraph.bank import Lesson
from critgraph.conversation import Conversation, calls_of, line
from critgraph.models.prompting import Prompt, Replacement, escape, estimate_tokens, paragraphs, quote, transcript
from critgraph.stages.notes import Layout, found_examples, shown_parts
from critgraph.tasks import Task
from critgraph.thinking import split_thinking

_AFTER_NOTES = "That is the end of the notes. Do not write another. Reply to this request correctly, in plain text:"
_AFTER_AGENT_NOTES = "That is the end of the notes. Do not write another. Now handle this request:"
_EXAMPLE = "Worked example, not from this user:"
_AFTER_EXAMPLES = "Now the user's own request:"
_LONGEST_REPEATED = 80
_STEPS = "These tools have already been called for this request. No more can be called."

ByMessage = Mapping[int, Sequence[Lesson]]
"""Examples by the index of the message that carries them."""


@dataclass(frozen=True)
class Placed:
    """What a bank adds to a prompt. The mappings are by the index of a question that was sent, or of a tool's result.

    Attributes:
        standing: The rules that open the system message, as text.
        advice: The text that follows a message: the rules found for it, and reminders of the system message.
    """

    standing: str = ""
    examples: ByMessage = field(default_factory=dict)
    advice: Mapping[int, str] = field(default_factory=dict)


def between(before: str, message: BaseMessage, after: str) -> BaseMessage:
    """A copy of a message, whether of text or blocks, with text around its content."""
    if not (before or after):
        return message
    content: str | list[Any]
    if isinstance(message.content, str):
        content = paragraphs(before, message.content, after)
    else:
        first, last = ([{"type": "text", "text": text}] if text else [] for text in (before, after))
        content = [*first, *message.content, *last]
    return message.model_copy(update={"content": content})


def _example(lesson: Lesson, layout: Layout, instructions: str) -> list[BaseMessage]:
    parts = shown_parts(lesson, layout)
    warnings = (quote(tag, parts.get(part)) for tag, part in [("mistake", "mistake"), ("pitfall", "critique")])
    asked = paragraphs(_EXAMPLE, *warnings, quote("rule", parts.get("rule")), instructions, escape(parts["question"]))
    return [HumanMessage(asked), AIMessage(escape(parts["correction"]))]


def _plain(turn: BaseMessage) -> BaseMessage:
    """A turn with no reasoning, in a form that a model without tools accepts."""
    if isinstance(turn, ToolMessage):
        return HumanMessage(quote("result", turn.text or "Nothing."))
    if isinstance(turn, AIMessage) and (calls_of([turn]) or split_thinking(turn.text)[0]):
        return AIMessage(line(turn)[1])
    return turn


def _instructions_at(index: int, questions: ByMessage, instructions: str) -> str:
    """Short instructions go with each question. Long ones, such as a schema, go only with the first."""
    return instructions if index == min(questions) or estimate_tokens(instructions) <= _LONGEST_REPEATED else ""


def _asked(
    question: BaseMessage, instructions: str, lessons: Sequence[Lesson], layout: Layout, steps: str, *, opens: bool
) -> list[BaseMessage]:
    """One question with its examples, for a model that has no tools."""
    # Inside a conversation, an example turn could pass for something that the user said.
    fresh = opens and layout != "paper" and not steps
    as_turns = [lesson for lesson in lessons if fresh and lesson.correction and not (lesson.history or lesson.tools)]
    # Long instructions open the prompt once. There the server's prefix cache holds them.
    once = bool(as_turns) and estimate_tokens(instructions) > _LONGEST_REPEATED
    repeated = "" if once else instructions
    if notes := found_examples([lesson for lesson in lessons if lesson not in as_turns], layout):
        # Closed firmly, or a model may take the question for the next note and write a mistake for it.
        before, after = paragraphs(notes, _AFTER_NOTES), instructions
    else:
        before, after = paragraphs(_AFTER_EXAMPLES if lessons else None, repeated), ""
    # The nearest example goes last, beside the question.
    examples = [turn for lesson in reversed(as_turns) for turn in _example(lesson, layout, repeated)]
    if once:
        examples[0] = between(instructions, examples[0], "")
    return [*examples, between(before, question, paragraphs(steps and _STEPS, steps, after))]


def _for_a_model(
    instructions: str,
    system_prompt: str | None,
    messages: Sequence[BaseMessage],
    layout: Layout,
    questions: ByMessage,
    **_: object,
) -> list[BaseMessage]:
    """One system message, then the history, then what changes from turn to turn."""
    talk = Conversation.of(messages)
    steps, position = transcript(map(line, talk.since), "steps"), talk.position or 0
    turns: list[BaseMessage] = []
    for index, turn in enumerate([HumanMessage("")] if talk.position is None else messages[: position + 1]):
        if index in questions:
            told = _instructions_at(index, questions, instructions)
            turns += _asked(turn, told, questions[index], layout, steps if index == position else "", opens=not turns)
        elif not isinstance(turn, SystemMessage):
            turns.append(_plain(turn))
    opening = [SystemMessage(system)] if (system := paragraphs(system_prompt, *talk.instructions)) else []
    return list(merge_message_runs([*opening, *turns], chunk_separator="\n\n"))


def _for_an_agent(
    instructions: str,
    system_prompt: str | None,
    messages: Sequence[BaseMessage],
    layout: Layout,
    questions: ByMessage,
    **_: object,
) -> list[BaseMessage]:
    """The agent's own messages, with lessons in the questions' and no turn added."""
    turns = list(messages)
    for index, lessons in questions.items():
        if index < len(turns) and isinstance(turns[index], HumanMessage):
            opening = system_prompt if index == min(questions) else None
            notes = found_examples(lessons[::-1], layout)
            before = paragraphs(opening, notes, notes and _AFTER_AGENT_NOTES)
            turns[index] = between(before, turns[index], _instructions_at(index, questions, instructions))
    return turns


TRIAL = Prompt("trial", "", _for_a_model)
GENERATOR = Prompt("generator", "", _for_a_model)


def for_an_agent(prompt: Prompt) -> Prompt:
    """`TRIAL` or `GENERATOR` for one that has a system prompt and tools of its own."""
    return replace(prompt, build=_for_an_agent)


def answer_prompt(
    prompt: Prompt,
    replacements: Mapping[str, Replacement],
    task: Task,
    system_prompt: str | None,
    messages: Sequence[BaseMessage],
    placed: Placed | None = None,
    layout: Layout = "critiques",
) -> list[BaseMessage]:
    """The messages that ask for an answer to the last of `messages`, under the task's instructions."""
    talk, turns, placed = Conversation.of(messages), list(messages), placed or Placed()
    if talk.position is not None:
        turns[talk.position] = between("", turns[talk.position], task.example(talk.question) or "")
    if system_prompt is None and turns and isinstance(turns[0], SystemMessage):
        turns[0] = between(placed.standing, turns[0], "")
    else:
        system_prompt = paragraphs(placed.standing, system_prompt) or None
    questions: dict[int, Sequence[Lesson]] = {talk.position or 0: []}
    for index, advice in placed.advice.items():
        turns[index] = between("", turns[index], advice)
    for index, examples in placed.examples.items():
        if isinstance(turns[index], HumanMessage):
            questions[index] = examples
        else:
            turns[index] = between("", turns[index], found_examples(examples, layout))
    lessons = [lesson for index in sorted(questions, reverse=True) for lesson in questions[index]]
    laid_out = replace(prompt, instructions=task.instructions, build=partial(prompt.build, questions=questions))
    return laid_out.render(replacements, system_prompt=system_prompt, messages=turns, lessons=lessons, layout=layout)
