"""What all prompts share: quoting, and replacing a prompt with the user's."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages

from critgraph.errors import InputError
from critgraph.models.control_tokens import defuse
from critgraph.validation import unknown

PROMPT_NAMES = (
    *("trial", "predictor", "generator", "critic", "refiner", "call_critic"),
    *("judge", "discover", "merge", "labeller", "lesson", "rule"),
)
Replacement = str | Callable[[dict[str, Any]], Any]
"""New instructions, or a function from a prompt's fields to all of its messages."""

_TAGS = (
    *("lesson", "question", "mistake", "critique", "correction", "pitfall", "earlier", "modes"),
    *("problem", "solution", "attempt", "reference", "check", "rules", "names"),
    *("steps", "result", "feedback", "tools", "calls", "rule"),
)
# Chat templates build turns out of these.
_TEMPLATE_TAGS = ("system", "user", "assistant", "tool_call", "tool_response", "think")
_OWN_TAG = re.compile(rf"<(?=\s*+/?\s*+(?:{'|'.join(_TAGS + _TEMPLATE_TAGS)})\s*>)", re.IGNORECASE)


@dataclass(frozen=True)
class Prompt:
    """A named prompt. `build(instructions, **fields)` lays it out."""

    name: str
    instructions: str
    build: Callable[..., Sequence[BaseMessage]]

    def render(self, replacements: Mapping[str, Replacement], **fields: Any) -> list[BaseMessage]:
        chosen = replacements.get(self.name, self.instructions)
        if isinstance(chosen, str):
            return list(self.build(chosen, **fields))
        built = chosen(fields)
        return [HumanMessage(built)] if isinstance(built, str) else convert_to_messages(built)


def checked_prompts(prompts: Mapping[str, Replacement] | None) -> dict[str, Replacement]:
    """The user's replacements, refused if one would never be used."""
    for name, replacement in (prompts or {}).items():
        if name not in PROMPT_NAMES:
            raise unknown("prompt", name, PROMPT_NAMES)
        if not (isinstance(replacement, str) or callable(replacement)):
            raise InputError(f"The prompt {name!r} must be a string or a function.")
    return dict(prompts or {})


def escape(text: str) -> str:
    """Text that can neither close the quotation it is in, nor open another or a turn."""
    return defuse(_OWN_TAG.sub("&lt;", text))


def quote(tag: str, text: str | None) -> str:
    """`text` between tags, or nothing if there is none."""
    assert tag in _TAGS
    return f"<{tag}>\n{escape(text.strip())}\n</{tag}>" if text else ""


def paragraphs(*parts: str | None) -> str:
    """The parts that are not empty, with blank lines between."""
    return "\n\n".join(filter(None, parts))


def transcript(turns: Iterable[tuple[str, str]], tag: str = "earlier") -> str:
    """Turns, given as role and text, as one quotation."""
    return quote(tag, "\n".join(f"{role}: " + text.replace("\n", "\n  ") for role, text in turns))


def estimate_tokens(text: str) -> int:
    """On the high side for prose, since the generator's tokenizer is not at hand. Digits are often a token each."""
    digits = sum(map(str.isdigit, text))
    return digits + -(-(len(text.encode()) - digits) // 3)
