"""Separating a model's inline reasoning from its answer."""

import re

# Code comes first, and quoted tags do not match: there a tag is being talked about, not used.
_TAG = re.compile(
    r"```.*?```|`[^`\n]*`|(?:(?<!['\"])|(?![^>]{0,10}>['\"]))<(?P<slash>/?)(?P<name>think(?:ing)?)>",
    re.IGNORECASE | re.DOTALL,
)


def split_thinking(text: str) -> tuple[str, str]:
    """Return `(reasoning, answer)`. A block that opens a line and never closes runs to the end."""
    thoughts: list[str] = []
    answer, start, position = "", 0, 0
    while tag := _TAG.search(text, position):
        before, position = text[start : tag.start()], tag.end()
        if not tag["name"]:
            continue
        if tag["slash"]:
            # Some chat templates put the opening tag in the prompt, so the reply has only the closing one.
            if not thoughts:
                thoughts, start = [before], position
        elif closing := re.compile(f"</{tag['name']}>", re.IGNORECASE).search(text, position):
            thoughts.append(text[position : closing.start()])
            answer, start = answer + before, closing.end()
            position = start
        elif not before.rpartition("\n")[2].strip():
            thoughts.append(text[position:])
            answer, start = answer + before, len(text)
            break
    return "\n\n".join(map(str.strip, thoughts)).strip(), (answer + text[start:]).strip()
