"""Reading the parts of a message that a program wrote: JSON, tags, and lines of names and values."""

import re

from critgraph.bank.words import length, topic_words

_JSON_OBJECT = re.compile(r'\{\s*+"[^{}]*+\}')
_JSON_FIELD = re.compile(r'"([\w .-]{1,40})"\s*+:[\s\[]*+(?:"((?:[^"\\]|\\.)*+)"|(true))')
_DATA_LINE = re.compile(
    r"""[][{},]++ | [{,\s]*+"[^"]*+":.*                             # what is left of nested JSON
    | </?[\w-]{2,40}(?:\s[^<>]*+)?>(?:[^<>?]{0,60}</[\w-]++>)?      # a tag, alone or around a short value
    | [-*\[]?\s?[A-Za-z][\w-]{1,30}(?:\s[\w-]{1,30}){0,2}(?::\s|=)  # a name,
      [^?\uff1f\u061f;\\$]{0,59}[^?\uff1f\u061f;\\$.!:,]             # and a short value that is no sentence or code
    """,
    re.VERBOSE,
)
_EMPTY_FENCE = re.compile(r"^(?:.{0,60}:\n+)?```\w*+\s*+```$", re.MULTILINE)
_LONGEST_HEADING = 8  # words


def without_metadata(text: str) -> str:
    """The text without its blocks of data and their headings. One line such as `Error: disk full` is no block."""
    rest, objects = _JSON_OBJECT.subn("\n{}\n", text)
    kept: list[str] = []
    fields = 0
    for line in rest.splitlines():
        if _DATA_LINE.fullmatch(line.strip()):
            fields += any(map(str.isalpha, line))
            _drop_heading(kept)
        else:
            kept.append(line)
    if not objects and fields < 2:
        return text
    return _EMPTY_FENCE.sub("", "\n".join(kept)).strip()


def json_phrases(text: str) -> list[str]:
    """What the JSON fields in a text say, in plain words, the wordiest first. Ids and numbers say nothing."""
    phrases, single_words = [], []
    for name, value, true in _JSON_FIELD.findall(text):
        said = _spelled_out(name if true else value)
        if not topic_words(said) or (" " not in value and re.search(r"[\d@/]", value)):
            continue
        if length(said) > 1:
            phrases.append(said)
        else:
            single_words.append(said if true else f"{_spelled_out(name)}: {said}")
    return list(dict.fromkeys([*sorted(phrases, key=length, reverse=True), *single_words]))


def _drop_heading(lines: list[str]) -> None:
    while lines and not lines[-1].strip():
        lines.pop()
    if lines and lines[-1].rstrip().endswith(":") and length(lines[-1]) <= _LONGEST_HEADING:
        lines.pop()


def _spelled_out(name: str) -> str:
    """`LOST_IN_TRANSIT` or `lostInTransit` as "lost in transit"."""
    return name if " " in name else re.sub(r"[_.-]|(?<=[a-z])(?=[A-Z])", " ", name).lower()
