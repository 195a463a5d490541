"""Finding the program in a reply."""

import ast
import re
import textwrap

from critgraph.thinking import split_thinking

_BLOCK = re.compile(
    r"(?<!`)(?P<fence>`{3,}+)[ \t]*+(?P<language>[\w+#-]*+)[^\n`]*+\n(?P<code>.*?)"
    r"(?:(?P<closed>^[ \t]*+(?P=fence)|(?P=fence)[ \t\r]*+$)|\Z)",
    re.MULTILINE | re.DOTALL,
)
_PYTHON = {"", "py", "python", "python3"}
_DEFINED = re.compile(
    r"^(?:(?:async def|def|class) (?![Tt]est\w*\((?:\)|unittest))|(?=\w+ = lambda))(\w+)", re.MULTILINE
)
_READS = re.compile(r"\binput\(|\bstdin\b|\bopen\(0")


def parsed(source: str) -> ast.Module | None:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def program_in(text: str) -> str | None:
    """The reply's code, less blocks that only show its use or its output, and less versions that it replaces."""
    answer = split_thinking(text)[1]
    if not (found := list(_BLOCK.finditer(answer))):
        parts = ast.walk(tree) if (tree := parsed(answer)) else []
        acts = any(isinstance(part, ast.Call | ast.FunctionDef | ast.ClassDef | ast.Assign) for part in parts)
        return answer if acts else None
    blocks = [textwrap.dedent(block["code"]).strip() for block in found if block["language"].lower() in _PYTHON]
    imports = [blocks.pop(0)] if len(blocks) > 1 and _only_imports(blocks[0]) else []
    kept: list[str] = []
    for block in blocks:
        if _DEFINED.search(block) or _READS.search(block):
            kept = [old for old in kept if not _replaces(block, old)]
            # Input is read under a guard, so that the functions above can still be imported by their tests.
            driver = kept and not _DEFINED.search(block)
            kept.append(f'if __name__ == "__main__":\n{textwrap.indent(block, "    ")}' if driver else block)
    return "\n\n".join([*imports, *(kept or blocks[:1])]).strip() or None


def all_closed(text: str) -> bool:
    """Whether the reply has code blocks, and does not end inside one."""
    blocks = list(_BLOCK.finditer(split_thinking(text)[1]))
    return bool(blocks and blocks[-1]["closed"])


def _only_imports(block: str) -> bool:
    return bool((tree := parsed(block)) and all(isinstance(node, ast.Import | ast.ImportFrom) for node in tree.body))


def _replaces(new: str, old: str) -> bool:
    """A block that redefines only some of the old names follows them, and so overrides them."""
    if _READS.search(old) and _READS.search(new):
        return True
    names = set(_DEFINED.findall(old))
    return bool(names) and names <= set(_DEFINED.findall(new))
