"""What calls cost: by price where every model has one, or else by model size."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from critgraph.models.rates import Rate
from critgraph.models.sizes import named_billions
from critgraph.models.usage import Spending

Costs = Mapping[str, Rate | Mapping[str, Any]]
_BY_PRICE = "the currency of the prices"
_BY_SIZE = "tokens times billions of parameters"
_BY_TOKENS = "tokens"


@dataclass(frozen=True)
class Tariff:
    """One unit for all models, so that arms can be compared. Without prices, cached tokens cost `cached` each."""

    rates: Mapping[str, Rate]
    unit: str = _BY_TOKENS
    # Which tokens a server had cached depends on what ran before, and would favour an evaluation's later arms.
    cached: float = 1.0

    @classmethod
    def of(cls, costs: Costs | None) -> Self:
        return cls({model: Rate.parse(rate, f"The costs of {model}") for model, rate in (costs or {}).items()})

    def covering(self, models: Iterable[str]) -> "Tariff":
        """In the best unit that is known for all these models."""
        used = set(models)
        known = (tariff for unit in (_BY_PRICE, _BY_SIZE) if not (tariff := replace(self, unit=unit)).lacks(used))
        return next(known, replace(self, unit=_BY_TOKENS))

    def lacks(self, models: Iterable[str]) -> list[str]:
        return sorted(model for model in models if self._weights(model) is None)

    def caveat(self, models: Iterable[str]) -> str | None:
        """Why the unit is not the one that the user would expect."""
        used = set(models)
        if self.unit != _BY_PRICE and any(rate.input is not None for rate in self.rates.values()):
            unpriced = ", ".join(Tariff(self.rates, _BY_PRICE).lacks(used))
            return f"Cost is in {self.unit}, because costs has no price for {unpriced}."
        if self.unit == _BY_TOKENS and len(used) > 1:
            unsized = ", ".join(Tariff(self.rates, _BY_SIZE).lacks(used))
            return f"Cost counts every model's tokens alike. Give a size or a price in costs for {unsized}."
        return None

    def billions(self, model: str) -> float | None:
        return self.rates.get(model, Rate()).billions or named_billions(model)

    def cost(self, spending: Spending) -> float | None:
        """`None` if some model has no rate in this unit."""
        total = 0.0
        for model, usage in spending.items():
            if (weights := self._weights(model)) is None:
                return None
            for used in usage.values():
                counts = (used["input_tokens"] - used["cached_tokens"], used["cached_tokens"], used["output_tokens"])
                total += sum(count * weight for count, weight in zip(counts, weights, strict=True))
        return total

    def _weights(self, model: str) -> tuple[float, float, float] | None:
        """What an uncached, a cached and an output token cost."""
        if self.unit != _BY_PRICE:
            size = self.billions(model) if self.unit == _BY_SIZE else 1.0
            return (size, size * self.cached, size) if size else None
        rate = self.rates.get(model, Rate())
        if rate.input is None or rate.output is None:
            return None
        return rate.input / 1e6, (rate.input if rate.cached is None else rate.cached) / 1e6, rate.output / 1e6
