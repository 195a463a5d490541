"""The labeller: judging an answer, naming a mistake's modes, and critiquing it.

These prompts show the gold answer, so no answer may depend on them.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from critgraph.models.calls import Call, Reply, ask
from critgraph.models.usage import Usage
from critgraph.stages import mode_names
from critgraph.stages.prompting import Prompt, Replacement, paragraphs, quote
from critgraph.steps import Step


@dataclass(frozen=True)
class Case:
    """An answer to a question, beside the reference that it is measured against or a comment on it."""

    question: str
    attempt: str
    reference: str | None
    earlier: str = ""
    feedback: str | None = None


def case_message(instructions: str, request: str, **fields: str) -> HumanMessage:
    """A case between standing instructions and what is asked about it."""
    shown = (quote(tag, fields[tag]) for tag in ("question", "reference", "attempt", "feedback"))
    return HumanMessage(paragraphs(instructions, fields["earlier"], *shown, request))


def _judge_prompt(instructions: str, **case: str) -> list[BaseMessage]:
    return [case_message(instructions, **case, request="Reply with one word: right, wrong, unanswered or unsure.")]


def _label_prompt(instructions: str, modes: Mapping[str, str], **case: str) -> list[BaseMessage]:
    request = "Which of the listed modes does the attempt show? Give one to five names, the main one first."
    return [case_message(paragraphs(instructions, mode_names.listing(modes)), **case, request=request)]


def _lesson_prompt(instructions: str, labelling: list[BaseMessage], modes: list[str], **_: str) -> list[BaseMessage]:
    # Continuing the labelling conversation lets the server reuse its cache of the whole case.
    return [*labelling, AIMessage(", ".join(modes) or "None of them."), HumanMessage(instructions)]


JUDGE = Prompt(
    "judge",
    "Compare an attempt at a question with the reference. It is right if it means the same, in any wording. "
    "It is wrong if it contradicts the reference or leaves out something that the question needs. "
    "It is unanswered if it declines or does not address the question.",
    _judge_prompt,
)
LABEL = Prompt(
    "labeller",
    "You diagnose wrong answers. You will see a question and a wrong attempt, with a correct reference or "
    "feedback where there is any. These are the known modes of failure.",
    _label_prompt,
)
LESSON = Prompt(
    "lesson",
    "Now critique the attempt in two or three sentences. Say where it first goes wrong, and how "
    "that shows the modes you named. End with one rule that would prevent this in other questions. "
    "Do not solve the question, and do not mention the reference.",
    _lesson_prompt,
)


def read_judgment(text: str) -> str:
    """`right`, `wrong`, `unanswered` or `unsure`. Anything but one plain judgment is unsure."""
    words = re.findall(r"[^\W_]+", text.lower())
    named = {"right", "wrong", "unanswered", "unsure"}.intersection(words)
    opens = re.match(r"\W*(right|wrong|unanswered)\W*?(?:[.,:;\n]|$)", text.lower())
    if opens:
        return opens[1]
    negated = {"not", "no", "nothing", "isn", "t"}.intersection(words)
    return named.pop() if len(named) == 1 and not negated else "unsure"


@dataclass(frozen=True)
class Labeller:
    """The labelling model with its prompts."""

    model: BaseChatModel
    prompts: Mapping[str, Replacement] = field(default_factory=dict)
    usage: Usage | None = None
    """Where to count its calls. A build counts them where they are made, since it replays finished ones."""

    def ask(self, messages: list[BaseMessage], pattern: str | None = None) -> Step[Reply]:
        return ask(Call("labeller", self.model, messages, pattern=pattern), {} if self.usage is None else self.usage)

    def judge(self, case: Case) -> Step[str]:
        """Whether the attempt is `right`, `wrong`, `unanswered` or the labeller is `unsure`."""
        reply = yield from self.ask(JUDGE.render(self.prompts, **vars(case)), "right|wrong|unanswered|unsure")
        return read_judgment(reply.text)

    def label(self, case: Case, modes: Mapping[str, str]) -> Step[tuple[list[str], str | None]]:
        """A mistake's modes, and a critique that speaks to them: `None` if it came empty or cut off."""
        labelling = LABEL.render(self.prompts, modes=modes, **vars(case))
        named = mode_names.read_modes((yield from self.ask(labelling, mode_names.pattern(modes))).text, modes)
        reply = yield from self.ask(LESSON.render(self.prompts, labelling=labelling, modes=named, **vars(case)))
        return named, reply.text if reply.text and not reply.truncated else None
