"""Comparing the results of two queries."""

import re
from collections import Counter
from collections.abc import Callable

from critgraph.tasks.queries.database import Row
from critgraph.tasks.queries.extraction import masked


def rounded(row: Row) -> Row:
    """A row without the noise that comes of adding floats in another order."""
    return tuple(float(f"{v:.12g}") if isinstance(v, float) and not v.is_integer() else v for v in row)


def matches(given: list[Row], wanted: list[Row], gold: str, run: Callable[[str], list[Row]]) -> bool | None:
    """Whether `given` is a result that the query `gold` could return. It did return `wanted`."""
    if given == wanted:
        return True
    if not wanted or len(given) < len(wanted) or len(given[0]) != len(wanted[0]):
        return False
    if (end := _end_of_ordering(gold)) is None:
        return _same_rows(given, wanted, [0] * len(wanted))
    if _same_rows(given, wanted, list(range(len(wanted)))):
        return True
    # Rows are tied where they move when ties are broken one way and then the other.
    up, down = (
        run(gold[:end] + "".join(f"\n, {number + 1} {way} " for number in range(len(wanted[0]))) + gold[end:])
        for way in ("ASC", "DESC")
    )
    if Counter(up) != Counter(down):
        return None  # LIMIT cuts through a tie.
    return _same_rows(given, wanted, _ranks(up, down))


def _end_of_ordering(query: str) -> int | None:
    """Where the outermost ORDER BY ends, if there is one."""
    depth, ordered = 0, False
    for token in re.finditer(r"(?i)[()]|\border\s+by\b|\blimit\b|\Z", masked(query)):
        depth += (token[0] == "(") - (token[0] == ")")
        if depth == 0 and token[0] != ")":
            if ordered:
                return token.start()
            ordered = token[0].lower().startswith("order")
    return None


def _ranks(up: list[Row], down: list[Row]) -> list[int]:
    """A number for each position, which tied positions share."""
    ranks, rank = [], 0
    surplus: dict[Row, int] = {}
    for pair in zip(up, down, strict=True):
        ranks.append(rank)
        for row, change in zip(pair, (1, -1), strict=True):
            if count := surplus.pop(row, 0) + change:
                surplus[row] = count
        rank += not surplus
    return ranks


def _same_rows(given: list[Row], wanted: list[Row], ranks: list[int]) -> bool:
    """Whether some order of the columns gives each rank the same rows."""
    if len(given) != len(wanted):
        return False
    columns, targets = Counter(zip(*given, strict=True)), list(zip(*wanted, strict=True))
    partial: list[list[Row]] = [[]]
    while partial:
        placed = partial.pop()
        if len(placed) == len(targets):
            return True
        target = Counter(zip(ranks, *targets[: len(placed) + 1], strict=True))
        for column in columns - Counter(placed):
            if Counter(zip(ranks, *placed, column, strict=True)) == target:
                partial.append([*placed, column])
    return False
