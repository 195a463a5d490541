"""The labeller: naming a mistake's modes, and critiquing it.

These prompts show the gold answer, so no answer may depend on them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from critgraph.models.calls import Call, Reply, ask
from critgraph.models.prompting import Prompt, Replacement, paragraphs
from critgraph.models.usage import Usage
from critgraph.stages import mode_names
from critgraph.steps import Step
from critgraph.tasks.judge import Case, case_message


def _label_prompt(instructions: str, modes: Mapping[str, str], **case: str) -> list[BaseMessage]:
    request = "Which of the listed modes does the attempt show? Give one to five names, the main one first."
    return [case_message(paragraphs(instructions, mode_names.listing(modes)), **case, request=request)]


def _lesson_prompt(instructions: str, labelling: list[BaseMessage], modes: list[str], **_: str) -> list[BaseMessage]:
    # Continuing the labelling conversation lets the server reuse its cache of the whole case.
    return [*labelling, AIMessage(", ".join(modes) or "None of them."), HumanMessage(instructions)]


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


@dataclass(frozen=True)
class Labeller:
    """The labelling model with its prompts."""

    model: BaseChatModel
    prompts: Mapping[str, Replacement] = field(default_factory=dict)
    usage: Usage | None = None
    """Where to count its calls. A build counts them where they are made, since it replays finished ones."""

    def ask(self, messages: list[BaseMessage], pattern: str | None = None) -> Step[Reply]:
        return ask(Call("labeller", self.model, messages, pattern=pattern), {} if self.usage is None else self.usage)

    def label(
        self, case: Case, modes: Mapping[str, str], *, with_critique: bool = True
    ) -> Step[tuple[list[str], str | None]]:
        """A mistake's modes, and a critique that speaks to them: `None` if it came empty or cut off."""
        labelling = LABEL.render(self.prompts, modes=modes, **vars(case))
        named = mode_names.read_modes((yield from self.ask(labelling, mode_names.pattern(modes))).text, modes)
        if not with_critique:
            return named, None
        reply = yield from self.ask(LESSON.render(self.prompts, labelling=labelling, modes=named, **vars(case)))
        return named, reply.text if reply.text and not reply.truncated else None
