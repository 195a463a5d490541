"""Which calls are reviewed, and how often one may fail."""

import difflib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class ToolRules:
    reviewed: bool | Collection[str]
    max_repeats: int | None

    def reviews(self, tool: str) -> bool:
        return self.reviewed if isinstance(self.reviewed, bool) else tool in self.reviewed

    @property
    def warn_after(self) -> int:
        return 1 if self.max_repeats == 2 else 2

    def fitted(self, tools: Sequence[Any], warn: Callable[[str], object]) -> "ToolRules":
        """With a misspelt name taken for its tool. It is no error, as other middleware may withhold a tool."""
        if isinstance(self.reviewed, bool):
            return self
        names = [tool.name for tool in tools if hasattr(tool, "name")]
        reviewed = list(self.reviewed)
        for name in sorted(set(reviewed) - set(names)):
            reviewed += (near := difflib.get_close_matches(name, names, n=1))
            instead = f" {near[0]!r} is reviewed for it." if near else ""
            warn(f"review_tools names {name!r}, which the model was not offered.{instead}")
        return replace(self, reviewed=reviewed)
