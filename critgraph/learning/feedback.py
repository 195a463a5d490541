"""`learn`: a lesson from a conversation that went wrong."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages

from critgraph.bank import CritBank, Lesson
from critgraph.conversation import Conversation, line
from critgraph.errors import InputError
from critgraph.learning.modes import Modes, given_modes
from critgraph.models.assignment import Model, chat_model
from critgraph.models.prompting import Replacement, checked_prompts
from critgraph.redaction import Redact
from critgraph.stages.label import Labeller
from critgraph.stages.remember import Incident, remember
from critgraph.steps import Step, arun, blocking, run
from critgraph.tool_calls import as_calls, write_calls
from critgraph.validation import not_too_long, of_type, scope_name, takes, unknown

logger = logging.getLogger(__name__)


class Report(TypedDict, total=False):
    """What is known of a mistake. Either `scope` or `shared=True` is required.

    Attributes:
        scope: Whose lesson it is.
        shared: Show the lesson, and so this user's words, to every scope.
        correction: The right reply: text, an `AIMessage`, or tool calls as dicts with `name` and `args`.
            Without one the lesson is pending until it is approved.
        feedback: A comment on what was wrong. It opens the lesson's critique.
        question: In place of the user's last turn, as where a summary has replaced it.
        labeller: The model that names the modes and adds a critique.
        redact: Applied to every text before the labeller or the bank sees it.
        modes: Those to choose from beside the bank's. By default the ready lists `general` and `tools`.
        thread: The conversation's id, kept with the lesson.
        confirmed_by: Who stands behind the correction.
    """

    scope: str | int | UUID | None
    shared: bool
    correction: str | AIMessage | Mapping[str, Any] | Sequence[Mapping[str, Any]] | None
    feedback: str | None
    question: str | None
    labeller: Model | None
    redact: Redact | None
    modes: Modes | None
    prompts: Mapping[str, Replacement] | None
    thread: str | None
    confirmed_by: str | None


def learn(bank: CritBank, messages: Sequence[Any], **report: Unpack[Report]) -> Lesson:
    """Bank what the assistant did after the last user turn that it answered, and return the lesson.

    `messages` are LangChain messages, or dicts or pairs that convert to them. See `Report` for the rest.
    """
    return run(_learn(bank, messages, report))


async def alearn(bank: CritBank, messages: Sequence[Any], **report: Unpack[Report]) -> Lesson:
    """`learn`, without holding up the event loop."""
    return await arun(_learn(bank, messages, report))


def _learn(bank: CritBank, messages: Sequence[Any], report: Report) -> Step[Lesson]:
    for name in report.keys() - Report.__annotations__.keys():
        raise unknown("argument", name, Report.__annotations__)
    of_type(CritBank, "a CritBank, such as CritBank(folder)", bank=bank)
    of_type(str | None, "text", feedback=report.get("feedback"), question=report.get("question"))
    of_type(bool, "True or False", shared=report.get("shared", False))
    takes(1, report.get("redact"), "redact must be a function from text to text.")
    scope, model, modes = scope_name(report.get("scope")), report.get("labeller"), report.get("modes")
    if (scope is not None) == report.get("shared", False):
        raise InputError("A lesson holds its user's words. Give either a scope, or shared=True to show it to everyone.")
    talk, complaint = _answered(messages)
    if talk.summarised and not report.get("question"):
        raise InputError("A summary has replaced the user's question in these messages. Give it as question=.")
    correction = _correction(report.get("correction"))
    # A correction makes the lesson active, and vouches for nothing that the user said about the mistake.
    feedback = (report.get("feedback") or ("" if correction else complaint)).strip() or None
    question = report.get("question") or talk.question
    not_too_long(question=question, feedback=feedback, correction=correction)
    incident = Incident.of(talk, report.get("redact"), question=question, feedback=feedback, correction=correction)
    labeller = Labeller(chat_model(model, "labeller"), checked_prompts(report.get("prompts"))) if model else None
    offered = {} if modes is None else (yield from blocking(given_modes, modes))
    names = (reply.response_metadata.get("model_name") for reply in reversed(talk.since))
    origin = {name: str(value) for name in ("thread", "confirmed_by") if (value := report.get(name))}
    origin_model = next(filter(None, names), None)
    return (
        yield from remember(
            bank, incident, labeller, offered, logger.warning, scope=scope, source_model=origin_model, **origin
        )
    )


def _answered(messages: Sequence[Any]) -> tuple[Conversation, str]:
    """The conversation up to its last answer, and whatever the user said to that."""
    of_type(list | tuple, 'a list of messages, such as result["messages"]', messages=messages)
    try:
        turns: list[BaseMessage] = convert_to_messages(messages)
    except (ValueError, NotImplementedError, KeyError) as error:
        raise InputError(f"messages has an item that is not a message: {type(error).__name__}.") from error
    end = max((at + 1 for at, turn in enumerate(turns) if turn.type in {"ai", "tool", "AIMessageChunk"}), default=0)
    talk = Conversation.of(turns[:end])
    if not (talk.question.strip() and any(line(turn)[1].strip() for turn in talk.since)):
        raise InputError("messages must hold a user's question, in text, and the reply that was wrong.")
    return talk, "\n".join(turn.text for turn in turns[end:] if turn.type == "human")


def _correction(given: object) -> str | None:
    if given is None or isinstance(given, str | AIMessage):
        return (line(given)[1] if isinstance(given, AIMessage) else given or "").strip() or None
    if not (calls := as_calls(given)):
        raise InputError('correction must be text, an AIMessage, or tool calls such as {"name": ..., "args": {...}}.')
    return write_calls(calls)
