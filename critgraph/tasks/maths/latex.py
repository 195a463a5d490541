"""Finding boxes in LaTeX, and dropping the markup that does not change a value."""

import re
from collections.abc import Iterator
from typing import NamedTuple

LONGEST_ANSWER = 1000

_BOX = re.compile(r"(?:\\|\b)(?:boxed|fbox|framebox) ?\{|\\boxed +(?=[^\s{])|\x08oxed\{")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_SYMBOLS = str.maketrans(
    {
        "\N{MINUS SIGN}": "-",
        "\N{EN DASH}": "-",
        "\N{MULTIPLICATION SIGN}": r"\times ",
        "\N{UNION}": r"\cup ",
        "\N{NO-BREAK SPACE}": " ",
        "\N{NARROW NO-BREAK SPACE}": " ",
        "\N{THIN SPACE}": " ",
        "·": r"\cdot ",
        "÷": r"\div ",
        "π": r"\pi ",
        "∞": r"\infty ",
        "±": r"\pm ",
        "≤": r"\le ",
        "≥": r"\ge ",
        "√": r"\sqrt ",
        "²": "^2",
        "³": "^3",
        "½": " 1/2",
        "¼": " 1/4",
        "¾": " 3/4",
    }
)
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\\{1,4}%| ?\bper ?cent\b", "%"),
        (r"\\\\", r" \\\\ "),
        (r"(?<!\\)\\[()\[\]]|\\?[$€£¥₹]|`|\\(?:left|right|displaystyle|[Bb]igg?[lr]?)(?![a-zA-Z])", ""),
        (r"(?<=[\d)])\*\*(?=[\d(])|(?<=\b[a-z])\*\*(?=\d)", "^"),
        (r"\*\*", ""),
        (r",\\! ?|\{,\}", ","),
        (r"(?<!\\)\\!", ""),
        (r"(?<!\\)\\(?:[,;: ]|q?quad)|~", " "),
        (r"\\[dtc](?=frac|binom)", r"\\"),
        (r"\\(?:text(?:bf|it|rm|normal)?|mbox|mathrm) ?\{([^{}]*)\}", r" \1"),
        (r"\\(?:mathbf|boldsymbol|bm) ?\{([^{}]*)\}", r"\1"),
        (r"\^ ?(?:\\circ|\{ ?\\circ ?\})|°|\\degree", " degrees "),
        (r"\s+", " "),
        (r"(?i)^ ?(?:\\approx|≈|approximately|about|exactly|therefore|thus|indeed),? ?(?![a-z])", ""),
        (r"(?<![\\a-zA-Z])(sqrt|pi)(?![a-zA-Z])", r"\\\1"),
        *[(r"\\sqrt ?\(((?:[^()]|\([^()]*\))*)\)", r"\\sqrt{\1}")] * 2,
        (r"\\sqrt ?(\d+|[a-z])", r"\\sqrt{\1}"),
        (r"\\frac ?(\w)", r"\\frac{\1}"),
        (r"(\\frac ?\{[^{}]*\}) ?(\w)", r"\1{\2}"),
        (r"\^(-?\d+)", r"^{\1}"),
    ]
]


class Box(NamedTuple):
    start: int
    end: int
    content: str


def boxes(text: str) -> Iterator[Box]:
    """Each innermost box, in order. One that never closes runs to the end of its line."""
    openings = list(_BOX.finditer(text))
    for opening, following in zip(openings, [*openings[1:], None], strict=False):
        start = opening.end()
        rest = text[start : min(following.start() if following else len(text), start + LONGEST_ANSWER)]
        if not opening[0].endswith("{"):
            content = re.split(r"[\s$]", rest)[0]
        elif (length := _closing(rest)) is not None:
            yield Box(opening.start(), start + length + 1, rest[:length])
            continue
        else:
            content = rest.partition("\n")[0]
            if content.count("{") != content.count("}") or len(content) == LONGEST_ANSWER:
                continue
        yield Box(opening.start(), start + len(content), content)


def _closing(text: str) -> int | None:
    depth = 1
    for brace in _BRACE.finditer(text):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return brace.start()
    return None


def tidy(text: str) -> str:
    """`text` without delimiters, currency signs, spacing, fonts or closing punctuation."""
    text = text.translate(_SYMBOLS)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text.strip(' *"').rstrip('.,;: *"')
