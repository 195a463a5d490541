"""Finding the program in a reply."""

import ast
import re
import textwrap

from critgraph.tasks.fences import fenced_blocks
from critgraph.thinking import split_thinking

_PYTHON = re.compile(r"(?:py(?:thon)?3?)?")
_DEFINED = re.compile(r"^(?:(?:async def|def|class) |(?=\w+ = lambda))(\w+)", re.MULTILINE)
_READS = re.compile(r"\binput\(|\bstdin\b|\bopen\(0")
_WRITES = re.compile(r"\bprint\(|\bstdout\b")
_FIRST_LINE = re.compile(r"^(?:(?:async def|def|class|import) |from \S+ import |@\w|\w+(?:, ?\w+)* = )", re.MULTILINE)


def parse(source: str) -> ast.Module | Exception:
    """The tree, or why there is none."""
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return error


def program_in(text: str) -> str | None:
    """The reply's code, less blocks that only explain, use or test it, and less versions that it replaces."""
    answer = split_thinking(text)[1]
    if not (found := [block for block in fenced_blocks(answer) if block.code]) or _statements(answer):
        return _unfenced(answer)
    blocks = [block.code for block in found if _PYTHON.fullmatch(block.language)]
    kept: list[str] = []
    for block in filter(_statements, blocks):
        kept = _with(block, kept)
    if any(_DEFINED.search(block) or _READS.search(block) for block in kept):
        return "\n\n".join(kept)
    # The one that was meant as the solution may be the one that does not parse.
    meant = (block for block in blocks if _DEFINED.search(block) or _READS.search(block))
    return next(meant, None) or _unfenced(answer[: found[0].start].strip()) or next(iter(blocks), None)


def all_closed(text: str) -> bool:
    """Whether the reply has code blocks, and does not end inside one."""
    return any(block.closed for block in fenced_blocks(split_thinking(text)[1])[-1:])


def _statements(source: str) -> list[ast.stmt]:
    tree = parse(source)
    return tree.body if isinstance(tree, ast.Module) else []


def _unfenced(answer: str) -> str | None:
    """The whole reply, or its lines from the first of code up to the prose that follows."""
    acting = ast.Call | ast.FunctionDef | ast.ClassDef | ast.Assign
    if any(isinstance(part, acting) for node in _statements(answer) for part in ast.walk(node)):
        return answer
    if not (first := _FIRST_LINE.search(answer)):
        return None
    lines = answer[first.start() :].splitlines()
    error = parse("\n".join(lines))
    end = (error.lineno or 1) - 1 if isinstance(error, SyntaxError) else len(lines)
    code = "\n".join(lines[:end]).strip()
    return code if _statements(code) and not "".join(lines[end : end + 1]).startswith((" ", "\t")) else None


def _with(block: str, kept: list[str]) -> list[str]:
    """The program's blocks once this one has been read."""
    so_far, names = "\n".join(kept), set(_DEFINED.findall(block))
    known = set(_DEFINED.findall(so_far))
    if not (known or _READS.search(so_far)):
        setup = all(isinstance(node, ast.Import | ast.ImportFrom | ast.Assign) for node in _statements(block))
        calls = any(isinstance(part, ast.Call) for node in _statements(block) for part in ast.walk(node))
        return [*kept, block] if names or _READS.search(block) or (setup and not calls) else kept
    excerpt = {*map(str.strip, block.splitlines())} - {"...", "pass"} <= {*map(str.strip, so_far.splitlines())}
    if excerpt and not _whole_again(block, so_far):
        return kept
    if names and not names & known and all(name.lower().startswith("test") for name in names) and "assert" in block:
        return kept
    runs = bool(_READS.search(block) and _WRITES.search(block))
    if not (names or runs or block.removesuffix("()") in known):
        return kept
    left = [old for old in kept if not (runs and _READS.search(old)) and not _redefines(names, old)]
    if left and names <= {"main"} - known:
        # Under a guard, so that the functions above can still be imported by their tests.
        block = f'if __name__ == "__main__":\n{textwrap.indent(block, "    ")}'
    return [*left, block]


def _whole_again(block: str, so_far: str) -> bool:
    """Whether a block of known lines is a new version, made by dropping or moving a few."""
    gives = re.search(r"\b(?:return|yield|print)\b", block.splitlines()[-1])
    return bool(gives and (_DEFINED.search(block) or _READS.search(block)) and 2 * len(block) > len(so_far))


def _redefines(names: set[str], old: str) -> bool:
    """A block that redefines only some of the old names follows them, and so overrides them."""
    defined = set(_DEFINED.findall(old))
    return bool(defined) and defined <= names
