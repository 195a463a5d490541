"""Labelled questions, from a file or from Python."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from critgraph.bank.lesson import MAX_CHARACTERS
from critgraph.errors import InputError
from critgraph.tables import by_column, column_name, read_rows
from critgraph.tool_calls import as_calls

Questions = str | os.PathLike[str] | Iterable[Mapping[str, Any] | tuple[str, Any]]


@dataclass(frozen=True)
class Question:
    """A question, its gold answer, and a worked solution where the data has one apart from the answer."""

    question: str
    expected: str
    solution: str | None = None


def read_questions(
    source: Questions,
    *,
    question_column: str | None = None,
    answer_column: str | None = None,
    solution_column: str | None = None,
    calls: bool = False,
) -> list[Question]:
    """Distinct questions in their order. The default columns are those of GSM8K and MATH.

    With `calls`, an answer may be tool calls or their arguments, which become JSON.
    """
    asked = [column_name(question_column)] if question_column else ["question", "problem"]
    solved = [column_name(solution_column or "solution")]
    answered = [column_name(answer_column)] if answer_column else ["answer", *solved]
    if isinstance(source, str | os.PathLike):
        rows = read_rows(Path(source), [asked, answered])
    else:
        rows = []
        for number, item in enumerate(source, 1):
            pair = isinstance(item, tuple | list) and len(item) == 2
            fields = dict(zip((asked[0], answered[0]), item, strict=True)) if pair else item
            rows.append((f"Question {number}", by_column(fields, f"Question {number}")))
    if solution_column and rows and not any(solved[0] in row for _, row in rows):
        raise InputError(f"No row has the column {solution_column!r}.")
    questions = [
        Question(_required(row, asked, where), _required(row, answered, where, calls), _cell(row, solved, where))
        for where, row in rows
    ]
    if not questions:
        raise InputError("There are no questions to build from.")
    return list(dict.fromkeys(questions))


def _cell(row: Mapping[str, Any], names: list[str], where: str, structured: bool = False) -> str | None:
    for name in names:
        value = row.get(name)
        if structured and (isinstance(value, dict) or as_calls(value)):
            value = json.dumps(value, ensure_ascii=False)
        if isinstance(value, list | dict):
            raise InputError(f"{where}: {name!r} must be text or a number, not a {type(value).__name__}.")
        blank = value is None or (isinstance(value, float) and math.isnan(value))  # NaN is pandas' blank.
        text = "" if blank else json.dumps(value) if isinstance(value, bool) else str(value).strip()
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"{where}: {name!r} is over the limit of {MAX_CHARACTERS:,} characters.")
        if text:
            return text
    return None


def _required(row: Mapping[str, Any], names: list[str], where: str, structured: bool = False) -> str:
    if (text := _cell(row, names, where, structured)) is None:
        raise InputError(
            f"{where} has no {' or '.join(names)}. Its columns are {', '.join(row)}. "
            "Fill it in, or name the column to use."
        )
    return text
