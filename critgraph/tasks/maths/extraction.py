"""Finding the final answer in a reply or in a gold solution."""

import re
from collections.abc import Iterator

from critgraph.tasks.maths.calculator import calculate
from critgraph.tasks.maths.latex import LONGEST_ANSWER, boxes, tidy
from critgraph.tasks.maths.prose import (
    closing_result,
    doubts,
    is_value,
    leading_value,
    sentences,
    stated_result,
)
from critgraph.tasks.maths.quantities import quantity
from critgraph.thinking import split_thinking

_MARKER = re.compile(
    r"""(?P<json>["'](?:final[_ ]?)?answer["'] {0,9}:\s{0,20})"""
    r"|(?P<hashes>(?<!#)####(?!#) {0,9})"
    r"|(?P<final>\b(?:final|correct) )?\banswer(?: to (?:the|this) (?:question|problem))?"
    r"(?:\*{0,2} ?[:=]| (?:is|would be|should be)\b:?|\*{0,2}(?=\n))",
    re.IGNORECASE,
)
_JSON_VALUE = re.compile(r""""((?:\\.|[^"\\])*)"|'([^']*)'|(\[[^\n]*\]|[^\n}"]+)""", re.DOTALL)
_PLACEHOLDER = re.compile(
    r"(?i)[\W_]*(?:(?:(?:your|the|final|insert|put|my|answer|result|solution|number|value|here|goes)[\W_]*)*"
    r"|[lc]?dots|square|null|n/a|phantom.*)"
)
_BETWEEN_PARTS = re.compile(r"(?:,|,? ?(?:and|or))(?: [a-z] ?=)?")
_COMMENT = re.compile(
    r"(?i)\b(?:correct|right|valid|reasonable|unknown|unclear|as|follows|below|above|the|in|is|it|we|that)\b"
)
_MOST_MARKERS = 50


def final_answer(reply: str) -> str | None:
    """The last final answer in `reply`, tidy and with its unit."""
    text = split_thinking(reply)[1]
    return _marked(text) or closing_result(_without_empty_boxes(text))


def gold_answer(expected: str) -> str | None:
    """The answer in a gold label, which may be bare or a whole solution."""
    text = re.sub(r"^#{1,3} ", "", split_thinking(expected)[1])
    if marked := _marked(text):
        return marked
    if _MARKER.search(text) or any(boxes(text)):
        return None
    if bare := bare_answer(text):
        return bare
    if re.fullmatch(r"\d+ [a-z]+(?:,? (?:and )?\d+ [a-z]+){1,3}", text):
        return text
    return closing_result(text)


def bare_answer(text: str) -> str | None:
    """`text`, tidy, if it is one value or a few words and nothing else."""
    if len(text) > LONGEST_ANSWER or _PLACEHOLDER.fullmatch(answer := tidy(text)):
        return None
    if len(sentences(text)) > 1 and "\\begin" not in text:
        return None
    is_prose = len(re.findall(r"(?<![\\{\w])[a-zA-Z]{2,}", answer)) > 1 and re.search(r"\d", answer)
    return answer if is_value(answer) or (not is_prose and len(answer.split()) < 8) else None


def _without_empty_boxes(text: str) -> str:
    """`text` less each line that only holds, or only talks of, a box with no answer in it."""
    lines = text.splitlines()
    return "\n".join(line for line in lines if not any(boxes(line)) or re.search(r"\d", line.partition(":")[2] or line))


def _marked(text: str) -> str | None:
    """The last marked answer. Loose words after `answer is` count only where nothing firmer does."""
    position, boxed = max(_boxed(text), default=(-1, None))
    loose = None
    for marker in reversed(list(_MARKER.finditer(text))[-_MOST_MARKERS:]):
        if marker.start() < position:
            break
        rest = text[marker.end() : marker.end() + LONGEST_ANSWER]
        if marker["json"]:
            answer = _json_value(rest)
        elif marker["hashes"]:
            answer = _after_hashes(rest)
        else:
            answer, firm = _after_phrase(rest, final=bool(marker["final"]))
            if not firm:
                answer, loose = None, loose or answer
        if answer:
            return answer
    return boxed or loose


def _boxed(text: str) -> Iterator[tuple[int, str]]:
    """Each boxed answer and where it ends. Boxes joined by `and`, `or` or a comma make one list."""
    parts: list[str] = []
    end = 0
    for box in list(boxes(text))[-_MOST_MARKERS:]:
        if _PLACEHOLDER.fullmatch(answer := tidy(box.content)):
            continue
        gap = text[end : box.start]
        if len(gap) > 40 or not _BETWEEN_PARTS.fullmatch(tidy(f"<{gap}>")[1:-1].strip()):
            parts = []
        parts, end = [*parts, _without_prose(answer)], box.end
        yield end, ", ".join(dict.fromkeys(parts))


def _without_prose(answer: str) -> str:
    """The value in a box that holds a whole phrase, such as `Ann earns 18 dollars`."""
    if len(re.findall(r"(?<!\S)[a-zA-Z]{2,}", answer)) < 3 or re.search(r"\b(?:than|least|most)\b", answer):
        return answer
    return leading_value(answer) or stated_result(answer) or answer


def without_label(answer: str) -> str:
    """`5` for `x = 5`, `Total = 5` or a true `2 + 3 = 5`."""
    left, _, right = (side.strip() for side in answer.partition("="))
    value = quantity(right).value
    if value is not None and (re.fullmatch(r"[a-zA-Z ]+", left) or calculate(left) == value):
        return right
    return answer


def _json_value(rest: str) -> str | None:
    if not (value := _JSON_VALUE.match(rest)):
        return None
    raw = value[1] or value[2] or value[3] or ""
    # Models often leave LaTeX unescaped, so a JSON parser would read `\frac` as a form feed.
    if not re.search(r"(?<!\\)\\begin", raw):
        raw = raw.replace("\\\\", "\\")
    raw = re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), raw)
    if _PLACEHOLDER.fullmatch(text := tidy(raw)):
        return None
    return leading_value(text) or stated_result(raw) or (None if doubts(raw) else text)


def _after_hashes(rest: str) -> str | None:
    """GSM8K's marker is also a Markdown heading, which has text under it."""
    line, _, below = rest.strip().partition("\n")
    answer = bare_answer(line)
    is_heading = re.match(r"\d+[.)] |(?i:step)", line) or (below and re.search(r"[A-Z][a-z]{2}", line))
    return None if is_heading else answer


def _after_phrase(rest: str, *, final: bool) -> tuple[str | None, bool]:
    """The answer after a phrase such as `the answer is`, and whether it is firm."""
    following = sentences(re.sub(r"(?s)\\\[.*?\\\]", lambda math: math[0].replace("\n", " "), rest))
    if not following or any(boxes(following[0])) or _PLACEHOLDER.fullmatch(text := tidy(following[0])):
        return None, False
    if re.match(r"\d+[.)] ", text):
        return None, False
    if (value := leading_value(text)) and "?" not in text:
        return value, final or "=" not in value or len(following) == 1
    if doubts(text):
        return None, False
    if not re.search(r"\d", text) and len(text.split()) <= 3:
        return (None, False) if _COMMENT.search(text) else (text, final)
    return (stated_result(following[0]), final) if final or len(following) == 1 else (None, False)
