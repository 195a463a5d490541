"""How modes' descriptions, spending and tunings are kept among a store's settings. The keys are part of the format."""

import json
import uuid
from collections.abc import Mapping
from typing import Any

from critgraph.bank.tuning import Tuning
from critgraph.models.usage import Spending, add_spending

Entries = Mapping[str, Any]
_SPENT, _TUNED = "spent:", "tuned:"


def for_modes(descriptions: Mapping[str, str], scope: str | None) -> Entries:
    return {f"{_mode_prefix(scope)}{name}": " ".join(text.split()) for name, text in descriptions.items() if text}


def modes_in(settings: Entries, scope: str | None) -> dict[str, str]:
    """A scope's own description replaces the shared one."""
    return _under(_mode_prefix(None), settings) | _under(_mode_prefix(scope), settings)


def for_spending(spending: Spending) -> Entries:
    """A key of its own, so that two builds at once lose nothing of each other's."""
    return {_SPENT + uuid.uuid4().hex: spending}


def spending_in(settings: Entries) -> Spending:
    total: Spending = {}
    for key, spent in settings.items():
        add_spending(total, spent if key.startswith(_SPENT) else {})
    return total


def for_tuning(tuning: Tuning) -> Entries:
    return {_TUNED + json.dumps(tuning.key): tuning.model_dump(mode="json")}


def tunings_in(settings: Entries) -> list[Tuning]:
    return [Tuning(**value) for value in _under(_TUNED, settings).values()]


def _mode_prefix(scope: str | None) -> str:
    return "mode:" if scope is None else f"scoped-mode:{len(scope)}:{scope}:"


def _under(prefix: str, settings: Entries) -> dict[str, Any]:
    return {key.removeprefix(prefix): settings[key] for key in sorted(settings) if key.startswith(prefix)}
