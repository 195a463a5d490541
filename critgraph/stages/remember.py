"""Turning a mistake from a real conversation into a lesson."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from critgraph.bank import CritBank, Lesson
from critgraph.conversation import Conversation, Line, calls_of, line, shortened, write_run
from critgraph.errors import InputError, StageError
from critgraph.models.faults import describe, model_name
from critgraph.ready import ready_modes
from critgraph.stages.label import Case, Labeller
from critgraph.stages.pipeline import Redact
from critgraph.stages.prompting import paragraphs, transcript
from critgraph.steps import Step, blocking
from critgraph.tool_calls import read_calls, write_calls

_EARLIER_TURNS, _EARLIER_CHARACTERS = 6, 500
_MOST_OWN_MODES = 30
_NO_COMMENT = "This answer was reported as wrong."


@dataclass(frozen=True)
class Incident:
    """A wrong answer in its setting. Every text has been redacted."""

    history: list[Line]
    question: str
    mistake: str
    tools: list[str]
    feedback: str | None
    correction: str | None

    @classmethod
    def of(
        cls, talk: Conversation, redact: Redact | None, answer: str | None, feedback: str | None, correction: str | None
    ) -> "Incident":
        """`answer` is what was wrong, if it is not the conversation's own ending."""

        def clean(value: Any) -> Any:
            """Each string and number by itself, since JSON's escapes could hide a match."""
            if isinstance(value, dict):
                return {clean(key): clean(item) for key, item in value.items()}
            if isinstance(value, list):
                return [clean(item) for item in value]
            if redact is None or value is None or isinstance(value, bool):
                return value
            if not isinstance(redacted := redact(str(value)), str):
                raise InputError(f"redact must return text, not {type(redacted).__name__}.")
            return value if redacted == str(value) else redacted

        def said(message: BaseMessage) -> Line:
            role, text = line(AIMessage(message.text) if isinstance(message, AIMessage) else message)
            calls = [{"name": call["name"], "args": clean(call["args"])} for call in calls_of([message])]
            text = text and clean(text)
            return role, f"{text}\n{write_calls(calls)}".strip() if calls else text

        # Earlier tool traffic is left out: it is long, and says little about what the question means.
        earlier = [turn for turn in talk.before if turn.type != "tool" and not calls_of([turn])][-_EARLIER_TURNS:]
        if correction and (calls := read_calls(correction)) and correction == write_calls(calls):
            correction = write_calls([call | {"arguments": clean(call["arguments"])} for call in calls])
        else:
            correction = correction and clean(correction)
        used = [*calls_of(talk.since), *read_calls(correction or "")]
        return cls(
            history=[(role, shortened(text, _EARLIER_CHARACTERS)) for role, text in map(said, earlier)],
            question=clean(talk.question),
            mistake=write_run(map(said, [*talk.since, AIMessage(answer or "")])),
            tools=[call["name"] for call in used if call["name"]],
            feedback=feedback and clean(feedback),
            correction=correction,
        )


def remember(
    bank: CritBank,
    incident: Incident,
    labeller: Labeller | None,
    modes: Mapping[str, str],
    warn: Callable[[str], object],
    **origin: str | None,
) -> Step[Lesson]:
    """Bank an incident: pending, unless it has a correction. If the labeller fails, it is banked unlabelled."""
    fields = {
        "history": [{"role": role, "content": text} for role, text in incident.history],
        "critique": incident.feedback or _NO_COMMENT,
        "status": "active" if incident.correction else "pending",
        **{name: getattr(incident, name) for name in ("question", "mistake", "tools", "correction")},
        **origin,
    }
    lesson = Lesson.parse(fields, "The lesson")
    known = yield from blocking(bank.find, lesson.id)
    # A critique that was written for another correction may contradict this one.
    outdated = bool(known and lesson.correction and lesson.correction != known.correction)
    if known and not outdated and (known.labelled_by or not labeller or known.status != lesson.status):
        if not incident.feedback:
            lesson = lesson.model_copy(update={"critique": known.critique})
    elif labeller:
        try:
            lesson = yield from _labelled(bank, lesson, incident, labeller, modes)
        except StageError as error:
            warn(f"{error} The lesson is saved without modes. Report it again to have it labelled.")
    outdated = outdated or bool(known and known.critique == _NO_COMMENT and known.status == lesson.status)
    return (yield from blocking(bank.add_many, [lesson], replacing=[lesson.id] if outdated else []))[0]


def _labelled(
    bank: CritBank, lesson: Lesson, incident: Incident, labeller: Labeller, given: Mapping[str, str]
) -> Step[Lesson]:
    own = yield from blocking(bank.modes, lesson.scope)
    usual = given or ready_modes("general") | (ready_modes("tools") if lesson.tools else {})
    offered = dict(usual) | {name: own[name] for name in list(own)[:_MOST_OWN_MODES] if name not in usual}
    case = Case(lesson.question, lesson.mistake, lesson.correction, transcript(incident.history), incident.feedback)
    named, critique = yield from labeller.label(case, offered)
    if not (named or critique):
        raise StageError(f"{describe('labeller', labeller.model)} gave neither modes nor a whole critique.")
    new = {name: offered[name] for name in named if not own.get(name)}
    yield from blocking(bank.describe_modes, new, scope=lesson.scope)
    text = paragraphs(incident.feedback, critique) or lesson.critique
    return lesson.model_copy(update={"modes": named, "critique": text, "labelled_by": model_name(labeller.model)})
