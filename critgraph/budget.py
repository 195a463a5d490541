"""What an answer may cost beyond its draft."""

import math
from dataclasses import dataclass

from critgraph.errors import InputError
from critgraph.validation import at_least


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Caps for one question or user turn. Once one is reached, the best attempt so far is returned.

    Attributes:
        seconds: Time in checks and in model calls other than the draft's.
        tokens: Input and output tokens of those calls.
    """

    seconds: float | None = None
    tokens: int | None = None

    def __post_init__(self) -> None:
        at_least(0, tokens=0 if self.tokens is None else self.tokens)
        if not (self.seconds is None or (isinstance(self.seconds, int | float) and 0 <= self.seconds < math.inf)):
            raise InputError(f"seconds must be a number of at least 0, not {self.seconds!r}.")

    def caps(self) -> dict[str, float]:
        """Those that are set."""
        return {name: cap for name, cap in vars(self).items() if cap is not None}
