"""Finding a domain's modes: name each mistake freely, then merge the names."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from langchain_core.messages import BaseMessage, HumanMessage

from critgraph.errors import StageError
from critgraph.models.faults import describe
from critgraph.models.prompting import Prompt, paragraphs, quote
from critgraph.stages.label import Labeller
from critgraph.stages.mode_names import MOST_MODES, snake_case
from critgraph.steps import Step
from critgraph.tasks.judge import Case, case_message

TARGET = 20
_MOST_NAMES = 150
_LINE = "[a-z][a-z_]{2,39}: [^\\n]{10,160}"


def _name_prompt(instructions: str, **case: str) -> list[BaseMessage]:
    request = "Write one line per kind of failure: a short snake_case name, a colon, and a one-sentence description."
    return [case_message(instructions, **case, request=request)]


def _merge_prompt(instructions: str, counts: Mapping[str, int]) -> list[BaseMessage]:
    names = quote("names", "\n".join(f"{name} ({count})" for name, count in counts.items()))
    request = "Write one line per mode: a short snake_case name, a colon, and a one-sentence description."
    return [HumanMessage(paragraphs(instructions, names, request))]


NAME = Prompt(
    "discover",
    "You diagnose wrong answers. You will see a question, a correct reference and a wrong attempt. Name one to "
    "three kinds of failure that the attempt shows, in terms general enough to fit other questions.",
    _name_prompt,
)
MERGE = Prompt(
    "merge",
    "Below are names given to the failures in many wrong answers, with how often each was used. Merge those "
    f"that mean much the same, until about {TARGET} distinct modes of failure cover them all.",
    _merge_prompt,
)


def read_definitions(text: str) -> dict[str, str]:
    """The `name: description` lines of a reply, with or without bullets and bold."""
    lines = re.findall(r"(?m)^[ \t\d.)*`#-]*([^\W\d][\w /'-]{2,59})[*`]*(?::| - )[*` \t]*(\S.*)$", text)
    return {snake_case(name): description.strip() for name, description in lines}


def name_failures(labeller: Labeller, case: Case) -> Step[dict[str, str]]:
    """The labeller's own names for what went wrong, with descriptions."""
    reply = yield from labeller.ask(NAME.render(labeller.prompts, **vars(case)), _lines(3))
    return dict(list(read_definitions(reply.text).items())[:MOST_MODES])


def merge_names(labeller: Labeller, named: Iterable[Mapping[str, str]]) -> Step[dict[str, str]]:
    """About 20 modes. If the labeller's merged list is unreadable, they are the commonest names."""
    named = list(named)
    counts = dict(Counter(name for modes in named for name in modes).most_common(_MOST_NAMES))
    if not counts:
        raise StageError(
            f"{describe('labeller', labeller.model)} named no modes that could be read. "
            "Give a list of modes, or use a stronger labeller."
        )
    if len(counts) > TARGET:
        reply = yield from labeller.ask(MERGE.render(labeller.prompts, counts=counts), _lines(TARGET + 5))
        if len(merged := read_definitions(reply.text)) >= TARGET // 4:
            return dict(list(merged.items())[: TARGET + 5])
    described = {name: text for modes in reversed(named) for name, text in modes.items()}
    return {name: described[name] for name in list(counts)[:TARGET]}


def _lines(most: int) -> str:
    return f"{_LINE}(\\n{_LINE}){{0,{most - 1}}}"
