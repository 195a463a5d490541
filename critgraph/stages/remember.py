"""Turning a mistake from a real conversation into a lesson."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from critgraph.bank import CritBank, Lesson
from critgraph.bank.lesson import NO_CRITIQUE
from critgraph.conversation import Conversation, Line, calls_of, line, shortened, write_run
from critgraph.errors import StageError
from critgraph.models.faults import describe, model_name
from critgraph.models.prompting import paragraphs, transcript
from critgraph.ready import ready_modes
from critgraph.redaction import Redact, redacted
from critgraph.stages.label import Labeller
from critgraph.steps import Step, blocking
from critgraph.tasks.judge import Case
from critgraph.tool_calls import read_calls

_EARLIER_TURNS, _EARLIER_CHARACTERS = 6, 500
_MOST_OWN_MODES = 30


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
        cls, talk: Conversation, redact: Redact | None, *, question: str, feedback: str | None, correction: str | None
    ) -> "Incident":
        """The mistake is all that follows the conversation's question."""

        def said(message: BaseMessage) -> Line:
            role, text = line(message)
            return role, redacted(text, redact)

        # Earlier tool traffic is left out: it is long, and says little about what the question means.
        earlier = [turn for turn in talk.before if turn.type != "tool" and not calls_of([turn])][-_EARLIER_TURNS:]
        used = [*calls_of(talk.since), *read_calls(correction or "")]
        return cls(
            history=[(role, shortened(text, _EARLIER_CHARACTERS)) for role, text in map(said, earlier)],
            question=redacted(question, redact),
            mistake=write_run(map(said, talk.since)),
            tools=[call["name"] for call in used if call["name"]],
            feedback=feedback and redacted(feedback, redact),
            correction=correction and redacted(correction, redact),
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
        "critique": incident.feedback or NO_CRITIQUE,
        "status": "active" if incident.correction else "pending",
        **{name: getattr(incident, name) for name in ("question", "mistake", "tools", "correction")},
        **origin,
    }
    lesson = Lesson.parse(fields, "The lesson")
    known = yield from blocking(bank.find, lesson.id)
    # The old critique may contradict a new correction, or hold a comment that nobody approved.
    outdated = bool(known and lesson.correction and lesson.correction != known.correction)
    if known and outdated:
        kept = {name: getattr(lesson, name) or getattr(known, name) for name in ("modes", "source_model", "thread")}
        lesson = lesson.model_copy(update=kept)
    settled = known and not outdated and (known.labelled_by or known.status != lesson.status)
    if labeller and not settled:
        try:
            lesson = yield from _labelled(bank, lesson, incident, labeller, modes)
        except StageError as error:
            warn(f"{error} The lesson is saved unlabelled. Report it again to have it labelled.")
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
