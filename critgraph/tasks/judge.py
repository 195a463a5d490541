"""Having a model compare an answer with the gold one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage

from critgraph.models.calls import Call, ask
from critgraph.models.prompting import Prompt, Replacement, paragraphs, quote
from critgraph.steps import Step

_PLAIN = re.compile(
    r"\W*(?:(?:it|(?:the|this) \w+) is |(?:verdict|judge?ment|answer):)?\W*"
    r"(right|wrong|(?:in)?correct|unanswered)[*\"' ]*(?:[.!,:;\n-]|because\b|$)(?! ?(?:but|except)\b)"
)


@dataclass(frozen=True)
class Case:
    """An answer to a question, beside the reference that it is measured against or a comment on it.

    `rules` is the system prompt under which the answer was given.
    """

    question: str
    attempt: str
    reference: str | None
    earlier: str = ""
    feedback: str | None = None
    rules: str = ""


def case_message(instructions: str, request: str, **fields: str) -> HumanMessage:
    """A case between standing instructions and what is asked about it."""
    shown = (quote(tag, fields[tag]) for tag in ("question", "reference", "attempt", "feedback"))
    return HumanMessage(paragraphs(instructions, quote("rules", fields["rules"]), fields["earlier"], *shown, request))


def _judge_prompt(instructions: str, **case: str) -> list[BaseMessage]:
    return [case_message(instructions, **case, request="Reply with one word: right, wrong, unanswered or unsure.")]


JUDGE = Prompt(
    "judge",
    "Compare an attempt at a question with the reference. It is right if it means the same, in any wording. "
    "It is wrong if it contradicts the reference or leaves out something that the question needs. "
    "It is unanswered if it declines or does not address the question.",
    _judge_prompt,
)


def read_judgment(text: str) -> str:
    """`right`, `wrong`, `unanswered` or `unsure`. Anything but one plain judgment is unsure."""
    found = _PLAIN.match(text.strip().lower())
    return {"correct": "right", "incorrect": "wrong"}.get(found[1], found[1]) if found else "unsure"


def judged(model: BaseChatModel, case: Case, prompts: Mapping[str, Replacement]) -> Step[str]:
    """Whether the attempt is `right`, `wrong`, `unanswered` or the judge is `unsure`."""
    call = Call("labeller", model, JUDGE.render(prompts, **vars(case)), pattern="right|wrong|unanswered|unsure")
    return read_judgment((yield from ask(call, {})).text)
