"""`learn`: a lesson from a conversation that went wrong."""

import logging
import re
from collections.abc import Mapping, Sequence
from datetime import date
from itertools import pairwise, takewhile
from typing import Any, TypedDict, Unpack
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages

from critgraph.bank import CritBank, Lesson
from critgraph.conversation import Conversation, calls_of, line
from critgraph.errors import InputError
from critgraph.learning.modes import Modes, given_modes
from critgraph.models.assignment import Model, chat_model
from critgraph.models.prompting import Replacement, checked_prompts, paragraphs
from critgraph.redaction import Redact, may_be_shown
from critgraph.rules.facts import content_words
from critgraph.stages.label import Labeller
from critgraph.stages.remember import Incident, Recorder
from critgraph.steps import Step, arun, blocking, run
from critgraph.tool_calls import as_calls, write_calls
from critgraph.validation import not_too_long, of_type, scope_name, takes, unknown

logger = logging.getLogger(__name__)

_FAREWELL = re.compile(
    r"(?:\W|\b(?:bye|goodbye|good|night|thanks?|thx|you|very|so|much|many|a|lot|cheers|ok|okay|great|perfect|no|that|"
    r"s|is|all|for|now|see|got|it|have|nice|day|your|the|help)\b)*+",
    re.IGNORECASE,
)
_PARTING = re.compile(r"bye|thank|thx|cheers|\ball\b|see you|night|nice day", re.IGNORECASE)


class Report(TypedDict, total=False):
    """What is known of a mistake. Either `scope` or `shared=True` is required.

    Attributes:
        scope: Whose lesson it is.
        shared: Show the lesson, to every scope.
        correction: The right reply: text, an `AIMessage`, or tool calls as dicts with `name` and `args`.
            With neither this nor a rule, the lesson is pending until it is approved.
        rule: The general rule to show in other conversations. By default the labeller writes it.
        verbatim: Show the conversation itself to models, as a worked example. By default, only where `redact`
            is given.
        feedback: A comment on what was wrong. It opens the lesson's critique.
        at: The index in `messages` of the reply at fault. By default the last, unless it only answers a farewell,
            or only an earlier one has to do with the correction.
        system_prompt: The agent's, for the labeller, if `messages` do not have it.
        replaces: The ids of lessons that this one takes the place of, beside those that it is seen to contradict.
        expires_at: When the lesson stops being shown.
        pending: Keep the lesson for a person to approve, even if it could take effect.
        question: In place of the user's last turn, as where a summary has replaced it.
        labeller: The model that names the modes, and writes the rule or the critique of a verbatim lesson.
        redact: Applied to every text before the labeller or the bank sees it.
        modes: Those to choose from beside the bank's. By default the ready lists `general` and `tools`.
        thread: The conversation's id, kept with the lesson.
        confirmed_by: Who stands behind the correction.
    """

    scope: str | int | UUID | None
    shared: bool
    correction: str | AIMessage | Mapping[str, Any] | Sequence[Mapping[str, Any]] | None
    rule: str | None
    verbatim: bool | None
    feedback: str | None
    at: int | None
    system_prompt: str | None
    replaces: str | Lesson | Sequence[str | Lesson] | None
    expires_at: date | str | None
    pending: bool
    question: str | None
    labeller: Model | None
    redact: Redact | None
    modes: Modes | None
    prompts: Mapping[str, Replacement] | None
    thread: str | None
    confirmed_by: str | None


def learn(bank: CritBank, messages: Sequence[Any], **report: Unpack[Report]) -> Lesson:
    """Make a lesson of a conversation that went wrong, bank it, and return it.

    Only the lesson's rule is shown in other conversations. If the lesson is pending, its `reason` says why.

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
    texts = ("feedback", "question", "rule", "system_prompt")
    of_type(str | None, "text", **{name: report.get(name) for name in texts})
    of_type(bool, "True or False", shared=report.get("shared", False), pending=report.get("pending", False))
    of_type(bool | None, "True or False", verbatim=report.get("verbatim"))
    takes(1, report.get("redact"), "redact must be a function from text to text.")
    scope, model, modes = scope_name(report.get("scope")), report.get("labeller"), report.get("modes")
    if (scope is not None) == report.get("shared", False):
        raise InputError("A lesson holds its user's words. Give either a scope, or shared=True to show it to everyone.")
    correction, rule, redact = _correction(report.get("correction")), report.get("rule"), report.get("redact")
    turns = _as_messages(messages)
    end = _end_of_mistake(turns, report.get("at"), paragraphs(correction, rule, report.get("feedback")))
    talk = Conversation.of(turns[:end])
    if not (talk.question.strip() and any(line(turn)[1].strip() for turn in talk.since)):
        raise InputError("messages must hold a user's question, in text, and the reply that was wrong.")
    if talk.summarised and not report.get("question"):
        raise InputError("A summary has replaced the user's question in these messages. Give it as question=.")
    # A correction makes the lesson active, and vouches for nothing that the user said about the mistake.
    feedback = (report.get("feedback") or ("" if correction or rule else _complaint(turns[end:]))).strip() or None
    question = report.get("question") or talk.question
    not_too_long(question=question, feedback=feedback, correction=correction)
    incident = Incident.of(
        talk,
        redact,
        question=question,
        feedback=feedback,
        correction=correction,
        system_prompt=report.get("system_prompt"),
        afterwards="\n".join(line(turn)[1] for turn in turns[end:]),
    )
    labeller = Labeller(chat_model(model, "labeller"), checked_prompts(report.get("prompts"))) if model else None
    offered = {} if modes is None else (yield from blocking(given_modes, modes))
    names = (reply.response_metadata.get("model_name") for reply in reversed(talk.since))
    origin = {name: str(value) for name in ("thread", "confirmed_by") if (value := report.get(name))}
    lesson = incident.lesson(
        rule=rule,
        verbatim=may_be_shown(report.get("verbatim"), redact),
        scope=scope,
        replaces=report.get("replaces"),
        expires_at=report.get("expires_at"),
        source_model=next(filter(None, names), None),
        **origin,
    )
    recorder = Recorder(bank, labeller, offered, logger.warning, "learn")
    return (yield from recorder.remember(incident, lesson, pending=report.get("pending", False)))


def _as_messages(messages: Sequence[Any]) -> list[BaseMessage]:
    of_type(list | tuple, 'a list of messages, such as result["messages"]', messages=messages)
    try:
        return convert_to_messages(messages)
    except (ValueError, NotImplementedError, KeyError) as error:
        raise InputError(f"messages has an item that is not a message: {type(error).__name__}.") from error


def _end_of_mistake(turns: list[BaseMessage], at: int | None, told: str) -> int:
    """How many messages there are up to the reply at fault, with the results of its calls.

    `told` is what the report says about the mistake.
    """
    if at is not None:
        if not (type(at) is int and -len(turns) <= at < len(turns) and isinstance(turns[at], AIMessage)):
            raise InputError(f"at must be the index of one of the assistant's replies in messages, not {at!r}.")
        end = at % len(turns) + 1
        return end + len(list(takewhile(lambda turn: turn.type == "tool", turns[end:])))
    exchanges = _exchanges(turns)
    while len(exchanges) > 1 and _is_farewell(turns[exchanges[-1].start].text):
        if calls_of(turns[at] for at in exchanges[-1]):
            break
        exchanges.pop()
    if not exchanges:
        return 0
    words = set(content_words(told))

    def shared(exchange: range) -> int:
        return len(words.intersection(content_words("\n".join(line(turns[at])[1] for at in exchange))))

    likeliest = exchanges[-1] if shared(exchanges[-1]) else max(reversed(exchanges), key=shared)
    return (likeliest if shared(likeliest) > 1 else exchanges[-1]).stop


def _exchanges(turns: list[BaseMessage]) -> list[range]:
    """The indexes of each turn of the user's that was answered, with all that the assistant did about it."""
    starts = [at for at, turn in enumerate(turns) if turn.type == "human"]
    spans = (range(start, stop) for start, stop in pairwise([*starts, len(turns)]))
    return [span for span in spans if any(isinstance(turns[at], AIMessage) for at in span)]


def _is_farewell(said: str) -> bool:
    """Whether the user only said thanks or goodbye."""
    return bool(_FAREWELL.fullmatch(said) and _PARTING.search(said))


def _complaint(afterwards: list[BaseMessage]) -> str:
    """What the user wrote in answer to the mistake."""
    said = takewhile(lambda turn: turn.type == "human", afterwards)
    return "\n".join(turn.text for turn in said if not _is_farewell(turn.text))


def _correction(given: object) -> str | None:
    if given is None or isinstance(given, str | AIMessage):
        return (line(given)[1] if isinstance(given, AIMessage) else given or "").strip() or None
    if not (calls := as_calls(given)):
        raise InputError('correction must be text, an AIMessage, or tool calls such as {"name": ..., "args": {...}}.')
    return write_calls(calls)
