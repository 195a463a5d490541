"""Finding whole JSON values in text."""

import json
import math
import re
from collections.abc import Collection
from typing import Any

from critgraph.tasks.fences import fenced_blocks

_DEEPEST = 100
_OPENING = re.compile(
    r"""\{(?=\s*+(?:[^\w\s]|[\w -]{1,80}:))|\[(?=\s*+(?:[^a-zA-Z\s]|\w++\s*+,|(?:true|false|null)\b))"""
)
# A fence, or a paragraph of prose, ends a value that was never closed.
_TOKEN = re.compile(r""""(?:\\.|[^"\\\n])*+"?|[{}\[\]]|(?P<stop>```|\n\r?\n(?=[A-Z][a-z]*[, ]))""")
# What comes before a subscript, or before a member's value.
_PART = re.compile(r"""(?:(?<!```json)(?<=[\w\])])|(?:\A|[\n,{`])[ \t]*+(?:"[^"\n]*+"|'[^'\n]*+')\s*+:\s*+)\Z""")
_LINE_END = re.compile(r"[ \t\r.`*]*+(?:\n|\Z)")
_CONTINUED = re.compile(r"""\s*+(?:,\s*+"[^"\n]*"\s*:|[}\]])""")


def parse(text: str) -> Any:
    """Strict JSON, with 1.0 read as 1. Anything else raises `ValueError`."""
    if _extent(text, 0)[1] > _DEEPEST:
        raise ValueError(f"it is nested over {_DEEPEST} deep")
    return json.loads(text, parse_float=_number, parse_constant=_number)


def dump(value: Any, *, sort_keys: bool = True) -> str:
    """JSON text. With sorted keys, it is the same for equal parsed values."""
    text = json.dumps(value, sort_keys=sort_keys, ensure_ascii=False, allow_nan=False)
    return text.encode(errors="backslashreplace").decode()  # Half a surrogate pair must stay escaped.


def is_json(text: str) -> bool:
    try:
        parse(text)
    except ValueError:
        return False
    return True


def last_json(text: str) -> str | None:
    """The last whole value in a fence. Failing that, one that is set apart, then one in a sentence."""
    if is_json(text):
        return text
    found = [
        (3 + (block.code[0] in "{[" or bool(block.language)), block.code)
        for block in fenced_blocks(text)
        if block.language[:4] in ("", "json") and is_json(block.code)
    ]
    position = 0
    while opening := _OPENING.search(text, position):
        start = opening.start()
        position = _extent(text, start)[0]
        value, before = text[start:position], text[max(0, start - 100) : start]
        if not is_json(value) or _PART.search(before) or _CONTINUED.match(text, position):
            continue
        ends_line = _LINE_END.match(text, position)
        if re.fullmatch(r"\[\d+\]", value) and not (ends_line and re.search(r"(?:\A|[:\n`]|\bis)\s*\Z", before)):
            continue  # A citation.
        opens = r"(?:\A|\n|```\w*)\s*\Z" if value in ("[]", "{}") else r"(?:\A|[:\n]|```\w*)[\s`*]*\Z"
        found.append((2 if ends_line and re.search(opens, before) else int('"' in value), value))
    return max(reversed(found), key=lambda ranked: ranked[0])[1] if found else None


def final_member(text: str, keys: Collection[str]) -> str | None:
    """The string under one of `keys`, if `text` ends with a JSON object that has it."""
    source = last_json(text)
    value = parse(source) if source and text.rstrip("` \n").endswith(source) else None
    members = {key.lower(): member for key, member in value.items()} if isinstance(value, dict) else {}
    return next((members[key] for key in keys if isinstance(members.get(key), str)), None)


def _extent(text: str, start: int) -> tuple[int, int]:
    """Where the brackets that open at `start` close, and how deep they go."""
    depth = deepest = 0
    for token in _TOKEN.finditer(text, start):
        if token["stop"]:
            return token.start(), deepest
        depth += (token[0] in "{[") - (token[0] in "}]")
        deepest = max(depth, deepest)
        if depth <= 0:
            return token.end(), deepest
    return len(text), deepest


def _number(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text:.20} is not a finite number")
    return int(number) if number.is_integer() else number
