"""The questions that the page shows: few and short enough for a browser, however large the run."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict

from critgraph.evaluation.results import ROWS_FILE, Evaluation, Row

ROWS_PER_KIND = 400
ROWS_IN_ALL = 3_000
CHARACTERS_IN_ALL = 8_000_000
LONGEST_TEXT = 3_000

_ANSWER = ("answer", "value", "grade", "error")
_ROW = (*_ANSWER, "number", "question", "expected", "outcome", "modes", "warnings")
_LESSON = ("rule", "question", "mistake", "critique", "correction", "modes")
_ATTEMPT = ("stage", "answer", "right", "truncated", "check", "failure", "critique", "verdict", "outcome")


class Excerpt(TypedDict):
    """`rows` are some of `total`, at most `cap` per arm and kind. `baseline` has that arm's answers by number."""

    rows: list[dict[str, Any]]
    baseline: dict[int, dict[str, Any]]
    total: int
    cap: int


def excerpt(evaluation: Evaluation, rows: Callable[[], Iterable[Row]]) -> Excerpt:
    """The first fixed, broken, failed and ungraded rows. Each arm and kind gets an equal part of the room."""
    groups = _groups(evaluation)
    cap = max(1, min(ROWS_PER_KIND, ROWS_IN_ALL // groups))
    kept: list[dict[str, Any]] = []
    seen, characters = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for row in rows():
        if kinds := _kinds(row):
            group = row["arm"], kinds[0]
            seen[group] += 1
            if seen[group] <= cap and characters[group] < CHARACTERS_IN_ALL / groups:
                kept.append(_shown(row))
                characters[group] += len(json.dumps(kept[-1]))

    first = evaluation.arms[0].name
    wanted = {row["number"] for row in kept if row["arm"] != first}
    baseline = {row["number"]: _part(row, _ANSWER) for row in rows() if row["arm"] == first and row["number"] in wanted}
    return {"rows": kept, "baseline": baseline, "total": seen.total(), "cap": cap}


def _groups(evaluation: Evaluation) -> int:
    """The pairs of an arm and a kind that have rows."""
    counts = [count for arm in evaluation.arms for count in (arm.failed, arm.ungraded)]
    for arm in evaluation.arms:
        if change := arm.against_baseline:
            counts += [change.fixed, change.broken]
    return max(1, sum(map(bool, counts)))


def _kinds(row: Row) -> list[str]:
    """A failed or ungraded row is also broken where the baseline was right."""
    return [kind for kind in (row["grade"], row["change"]) if kind in ("failed", "ungraded", "fixed", "broken")]


def _shown(row: Row) -> dict[str, Any]:
    return _part(row, _ROW) | {
        "arm": row["arm"],
        "kinds": _kinds(row),
        "lessons": [_part(lesson, _LESSON) for lesson in row["lessons"]],
        "attempts": [_part(attempt, _ATTEMPT) for attempt in row["attempts"]],
    }


def _part(record: Mapping[str, Any], fields: Iterable[str]) -> dict[str, Any]:
    return {field: _shortened(record[field]) for field in fields}


def _shortened(value: Any) -> Any:
    """A long text loses its middle, because an answer's result is at its end."""
    if not isinstance(value, str) or len(value) <= LONGEST_TEXT:
        return value
    half = LONGEST_TEXT // 2
    return f"{value[:half]}\n[… {len(value) - 2 * half:,} more characters in {ROWS_FILE} …]\n{value[-half:]}"
