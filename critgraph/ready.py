"""Finding the ready banks and lists of modes that ship with the package."""

import json
from pathlib import Path

from critgraph.errors import InputError

STARTER = "starter:"
"""The prefix by which a ready bank is named where a location is expected."""


def ready_file(kind: str, name: str) -> Path:
    """The file of the ready bank (`kind="banks"`) or list of modes (`"modes"`) called `name`."""
    package = Path(__file__).parent
    # A wheel holds the data inside the package, a checkout beside it.
    folder = next(root / "stores" for root in (package, package.parent) if (root / "stores").is_dir())
    files = {path.stem: path for path in sorted((folder / kind).glob("*.jsonl"))}
    if name not in files:
        raise InputError(f"{name!r} is not among the ready {kind}: {', '.join(files)}.")
    return files[name]


def ready_modes(name: str) -> dict[str, str]:
    """A ready list of modes: each name with its description."""
    rows = map(json.loads, ready_file("modes", name).read_text(encoding="utf-8").splitlines())
    return {row["name"]: row["description"] for row in rows}
