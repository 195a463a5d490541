"""Turning a mistake from a real conversation into a lesson."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage

from critgraph.bank import CritBank, Lesson
from critgraph.bank.lesson import MAX_RULE
from critgraph.conversation import Conversation, Line, calls_of, line, shortened, write_run
from critgraph.errors import StageError
from critgraph.models.faults import describe, model_name
from critgraph.models.prompting import paragraphs, transcript
from critgraph.ready import ready_modes
from critgraph.redaction import Redact, redacted
from critgraph.rules.checking import Source
from critgraph.stages.label import Labeller
from critgraph.stages.rule import write_rule
from critgraph.steps import Step, blocking
from critgraph.tasks.judge import Case
from critgraph.tool_calls import read_calls

_EARLIER_TURNS, _EARLIER_CHARACTERS = 6, 500
_LINES_FOR_LABELLER, _RESULT_FOR_LABELLER = 10, 2000
_MOST_OWN_MODES = 30
_UNCONFIRMED = "It has no correction, so a person must confirm it."
_ASKED_FOR = "It was reported with pending=True."
_NO_SOUND_RULE = "The labeller gave no rule that passed the check. `critgraph bank list --pending` says why."
_KEPT = ("modes", "source_model", "thread")
_NO_RULE = "It has no rule, because neither a rule nor a labeller was given."


@dataclass(frozen=True)
class Incident:
    """A wrong answer in its setting. Every text has been redacted.

    Attributes:
        case: What the labeller reads. It has the system prompt, and more of the tools' results than a lesson keeps.
        conversation: All that was said, called and returned, against which a rule is checked.
    """

    history: list[Line]
    question: str
    mistake: str
    tools: list[str]
    case: Case
    conversation: str

    @classmethod
    def of(
        cls,
        talk: Conversation,
        redact: Redact | None,
        *,
        question: str,
        feedback: str | None,
        correction: str | None,
        system_prompt: str | None,
        afterwards: str = "",
    ) -> "Incident":
        """The mistake is all that follows the conversation's question. `afterwards` is what was said after it."""

        def said(message: BaseMessage) -> Line:
            role, text = line(message)
            return role, redacted(text, redact)

        before, since, question = list(map(said, talk.before)), list(map(said, talk.since)), redacted(question, redact)
        # Earlier tool traffic is left out: it is long, and says little about what the question means.
        spoken = [text for turn, text in zip(talk.before, before, strict=True) if not _is_tool_traffic(turn)]
        used = [*calls_of(talk.since), *read_calls(correction or "")]
        texts = [*(text for _, text in before), question, *(text for _, text in since), redacted(afterwards, redact)]
        case = Case(
            question,
            write_run(since, _RESULT_FOR_LABELLER),
            correction and redacted(correction, redact),
            transcript(_shortened(before[-_LINES_FOR_LABELLER:])),
            feedback and redacted(feedback, redact),
            redacted(paragraphs(system_prompt, *talk.instructions), redact),
        )
        tools = [call["name"] for call in used if call["name"]]
        return cls(_shortened(spoken[-_EARLIER_TURNS:]), question, write_run(since), tools, case, "\n".join(texts))

    def lesson(self, **fields: Any) -> Lesson:
        """The incident as it was reported. It is pending until it is known whether it can take effect."""
        reported = {
            "question": self.question,
            "history": [{"role": role, "content": text} for role, text in self.history],
            "mistake": self.mistake,
            "critique": self.case.feedback,
            "correction": self.case.reference,
            "tools": self.tools,
            "status": "pending",
        }
        return Lesson.parse(reported | fields, "The lesson")


def _shortened(lines: list[Line]) -> list[Line]:
    return [(role, shortened(text, _EARLIER_CHARACTERS)) for role, text in lines]


def _is_tool_traffic(turn: BaseMessage) -> bool:
    return turn.type == "tool" or bool(calls_of([turn]))


@dataclass(frozen=True)
class Recorder:
    """Banks incidents. If the labeller fails, they are banked without its work.

    Attributes:
        modes: Those that the labeller is offered beside the bank's own. By default, the ready lists.
        action: What the bank's history calls the change.
    """

    bank: CritBank
    labeller: Labeller | None
    modes: Mapping[str, str]
    warn: Callable[[str], object]
    action: str

    def remember(self, incident: Incident, report: Lesson, *, pending: bool = False) -> Step[Lesson]:
        """Label the lesson of an incident, have its rule written, and bank it.

        It takes effect if someone has said what is right, and it has something that is safe to show.
        Below, `first` is the bank's first lesson on this mistake, and `same` is one from an equal report.
        """
        held = _UNCONFIRMED if not (report.correction or report.rule) else _ASKED_FOR if pending else None
        first = yield from blocking(self.bank.find, report.id)
        same = yield from blocking(self.bank.find, report.report_id)
        same = same or (first if first and _repeats(report, first) else None)
        if same and held and (same.status != "pending" or same.rule or same.verbatim):
            return same  # Someone has decided on it, or may be reading it.
        if same and same.status == "active":
            return (yield from self._add_to(same, incident, report))
        lesson, doubt = yield from self._with_rule(incident, (yield from self._labelled(incident, report)))
        if not (held or doubt):
            return (yield from self._save(_in_effect(lesson, report, first, same)))
        id_ = same.id if same else report.report_id if first else report.id
        if not held:  # The reason may quote a private detail, so it stays in the bank.
            self.warn(f"Lesson {id_} is pending. " + (_NO_RULE if doubt == _NO_RULE else _NO_SOUND_RULE))
        if same and same.status == "pending" and same.rule:
            return same
        return (yield from self._save(lesson.changed(id=id_, reason=" ".join(filter(None, [held, doubt])))))

    def _save(self, lesson: Lesson) -> Step[Lesson]:
        return blocking(self.bank.save, lesson, by=lesson.confirmed_by, action=self.action)

    def _add_to(self, known: Lesson, incident: Incident, report: Lesson) -> Step[Lesson]:
        labelled = report if known.labelled_by else (yield from self._labelled(incident, report))
        return (yield from self._save(known.merged(labelled.changed(status="active", rule=known.rule))))

    def _labelled(self, incident: Incident, lesson: Lesson) -> Step[Lesson]:
        """The lesson with its modes, and with a critique if a model will read that."""
        if not (labeller := self.labeller):
            return lesson
        own = yield from blocking(self.bank.modes, lesson.scope)
        usual = self.modes or ready_modes("general") | (ready_modes("tools") if lesson.tools else {})
        offered = dict(usual) | {name: own[name] for name in list(own)[:_MOST_OWN_MODES] if name not in usual}
        try:
            named, critique = yield from labeller.label(incident.case, offered, with_critique=lesson.verbatim)
            if lesson.verbatim and not (named or critique):
                raise StageError(f"{describe('labeller', labeller.model)} gave neither modes nor a whole critique.")
        except StageError as error:
            self.warn(f"{error} The lesson is saved unlabelled. Report it again to have it labelled.")
            return lesson
        new = {name: offered[name] for name in named if not own.get(name)}
        yield from blocking(self.bank.describe_modes, new, scope=lesson.scope)
        text = paragraphs(lesson.critique, critique)
        return lesson.changed(modes=named, critique=text, labelled_by=model_name(labeller.model))

    def _with_rule(self, incident: Incident, lesson: Lesson) -> Step[tuple[Lesson, str | None]]:
        """The lesson with a rule if it needs one, and any reason why that cannot take effect unread."""
        if lesson.rule or lesson.verbatim:
            return lesson, None
        if not self.labeller:
            return lesson, _NO_RULE
        case = incident.case
        source = Source(incident.conversation, paragraphs(case.reference, case.feedback), case.rules)
        try:
            rule, fault = yield from write_rule(self.labeller, case, source)
        except StageError as error:
            return lesson, f"It has no rule. {error}"
        lesson = lesson.changed(labelled_by=model_name(self.labeller.model))
        if fault and (fault.private or len(rule) > MAX_RULE):
            # Not as the rule, which one hasty approval would put in every prompt.
            return lesson, f"{fault.reason} The labeller wrote: {shortened(rule, MAX_RULE)}"
        return lesson.changed(rule=rule), fault.reason if fault else None


def _in_effect(lesson: Lesson, report: Lesson, first: Lesson | None, same: Lesson | None) -> Lesson:
    """The lesson as active, under the id of an earlier report if it is only a new state of that."""
    if not same and first and first.status == "active" and (first.rule or report.expires_at):
        # Beside it. The bank then retires or hides the first, if this one contradicts it.
        return lesson.changed(id=report.report_id, status="active")
    if not (earlier := same or first):
        return lesson.changed(status="active")
    kept = {name: getattr(lesson, name) or getattr(earlier, name) for name in _KEPT}
    return lesson.changed(id=earlier.id, status="active", replaces=earlier.replaces + lesson.replaces, **kept)


def _repeats(report: Lesson, known: Lesson) -> bool:
    """Whether a report of a known mistake says nothing else about what is right."""
    if report.verbatim != known.verbatim or report.correction != known.correction:
        return False
    if report.rule:
        return report.rule == known.rule
    return bool(report.correction and known.status == "active") or (report.critique or "") in (known.critique or "")
