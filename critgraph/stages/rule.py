"""Having the labeller write the general rule that a correction teaches."""

import re
from dataclasses import replace

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from critgraph.conversation import shortened
from critgraph.models.calls import Reply
from critgraph.models.prompting import Prompt, escape, paragraphs, quote
from critgraph.rules.checking import Fault, Source, find_fault
from critgraph.rules.clauses import general_part
from critgraph.stages.label import Labeller
from critgraph.steps import Step
from critgraph.tasks.judge import Case
from critgraph.tool_calls import read_calls

_MOST_CHARACTERS = 4000
_LABEL = re.compile(
    r"^[*# ]*(?:(?:the |general |revised |corrected )*(?:rule|policy)(?: is)?)\**:[*\s]*", re.IGNORECASE
)
_WRAPPED = re.compile(r'["\u201c]([^"\u201c]*)["\u201d]|<rule>(.*)</rule>|\*\*([^*]*)\*\*|`+([^`]*)`+', re.DOTALL)


# Told only what to do, a small model repeats the instructions as its rule.
_EXAMPLES = [
    (
        Case(
            "Can I freeze my membership while I'm in Peru? Lena Voss, M-2291",
            "Yes, for free.",
            "Hi Lena, a freeze is $6 a month and needs 10 days' notice, so your two months come to $12. "
            "I've noted it on M-2291. Enjoy Peru!",
        ),
        "Freezing a membership is $6 a month and needs 10 days' notice.",
    ),
    (
        Case("How long can I borrow a DVD for?", "Three weeks.", "No, 5 days."),
        "A DVD can be borrowed for 5 days.",
    ),
    (
        Case(
            "My flowers haven't come.",
            '[{"name": "track", "arguments": {"id": "8830"}}]\ntool: {"status": "HELD"}\nThey are on their way.',
            '[{"name": "rebook", "arguments": {"id": "8830"}}]',
            feedback="Mr Abara's had to be rebooked. Never tell them to wait.",
        ),
        "When track gives the status HELD, call rebook. Never tell the customer to wait.",
    ),
]


def _case(earlier: str, question: str, attempt: str, reference: str | None, feedback: str | None, **_: str) -> str:
    texts = {"question": question, "attempt": attempt, "correction": reference, "feedback": feedback}
    quoted = (quote(tag, text and shortened(text, _MOST_CHARACTERS)) for tag, text in texts.items())
    return paragraphs(earlier, *quoted, "State the policy.")


def _rule_prompt(instructions: str, **case: str) -> list[BaseMessage]:
    messages: list[BaseMessage] = [SystemMessage(instructions)]
    for example, rule in _EXAMPLES:
        messages += [HumanMessage(_case(**vars(example))), AIMessage(rule)]
    return [*messages, HumanMessage(_case(**case))]


RULE = Prompt(
    "rule",
    "An assistant's attempt at a customer's question was wrong, and was corrected. State the policy that the "
    "correction and feedback give, for all customers, in one or two sentences that can be understood alone. "
    "Keep their own words and language, with every limit, fee and condition, and add nothing. If the policy depends "
    "on a tool's result, say which. Leave out this customer's names, ids, addresses, circumstances and sums.",
    _rule_prompt,
)


def write_rule(labeller: Labeller, case: Case, source: Source) -> Step[tuple[str, Fault | None]]:
    """The labeller's rule for a case, and its fault if it has one. A faulty rule is asked for once more."""
    rule, fault = _checked((yield from labeller.ask(RULE.render(labeller.prompts, **vars(case)))), source)
    if fault is None or not fault.fixable:
        return rule, fault
    # Shown its own rule, or the same case again, a small model repeats itself.
    again = RULE.render(labeller.prompts, **vars(_trimmed(case)))
    advice = f"An earlier try was refused. {escape(fault.reason)}"
    if isinstance(again[-1], HumanMessage):
        advice = paragraphs(again.pop().text, advice)
    return _checked((yield from labeller.ask([*again, HumanMessage(advice)])), source)


def _trimmed(case: Case) -> Case:
    """A case without the wrong answer's words, and without what the correction says of its customer."""

    def general(text: str | None) -> str | None:
        if not text or read_calls(text):
            return text
        return general_part(shortened(text, _MOST_CHARACTERS)) or text

    # Tools' results stay, since one may be the condition of the rule.
    attempt = case.attempt.rpartition("\n")[0] if read_calls(case.attempt) else ""
    return replace(case, attempt=attempt, reference=general(case.reference), feedback=general(case.feedback))


def _checked(reply: Reply, source: Source) -> tuple[str, Fault | None]:
    rule = _tidied(reply.text)
    fault = find_fault(rule, source)
    if reply.defect and not (fault and fault.private):
        fault = Fault(f"The labeller {reply.defect}")
    return rule, fault


def _tidied(text: str) -> str:
    """A reply on one line, without a label or quotation marks around it."""
    text = _LABEL.sub("", " ".join(text.split()))
    if wrapped := _WRAPPED.fullmatch(text):
        text = _LABEL.sub("", "".join(wrapped.groups("")).strip())
    return text
