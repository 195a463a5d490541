"""The modes that an argument names."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from critgraph.bank.files import read_modes
from critgraph.bank.lesson import Mode
from critgraph.errors import InputError
from critgraph.ready import ready_modes

Modes = Mapping[str, str] | Sequence[str] | str | os.PathLike[str]


def given_modes(modes: Modes) -> Mapping[str, str]:
    """Names with their descriptions: from names, a mapping, a file or a ready list's name."""
    if isinstance(modes, str | os.PathLike):
        modes = read_modes(Path(modes)) if Path(modes).suffix else ready_modes(str(modes))
    if not modes or not all(isinstance(name, str) and name.strip() for name in modes):
        raise InputError("modes must hold at least one name, and no blank one.")
    described = modes if isinstance(modes, Mapping) else dict.fromkeys(modes, "")
    checked = (Mode.parse({"name": name, "description": text or ""}, "modes") for name, text in described.items())
    return {mode.name: mode.description for mode in checked}
