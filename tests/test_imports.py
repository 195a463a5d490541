"""Imports point one way, through the layers that docs/architecture.md lists."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "critgraph"


def layers():
    """The names in each row of the page's table, from the top."""
    section = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").split("## Imports")[1].split("\n## ")[0]
    return [names for row in re.findall(r"(?m)^\|.*", section) if (names := re.findall(r"`(\w+)`", row))]


def parts_imported_by(file):
    """Imports inside functions, and those for types alone, count too."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{file} has a relative import"
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            paths = ((start + alias.name).split(".") for alias in node.names)
            yield from (path[1] for path in paths if path[0] == "critgraph")


def test_each_part_imports_only_from_the_layers_below_it():
    rows = layers()
    depth = {name: at for at, names in enumerate(rows) for name in names}
    files = {file: file.relative_to(PACKAGE).parts[0].removesuffix(".py") for file in PACKAGE.rglob("*.py")}
    files = {file: part for file, part in files.items() if part not in {"__init__", "__main__"}}
    assert set(files.values()) == depth.keys()
    wrong = [
        f"{file.relative_to(ROOT)} imports {other}"
        for file, part in files.items()
        for other in set(parts_imported_by(file)) - {part}
        if depth.get(other, 0) <= depth[part] and not depth.get(other) == depth[part] == len(rows) - 1
    ]
    assert wrong == []
