"""Labelled questions, from a file or from Python."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from critgraph.errors import InputError
from critgraph.tables import by_column, column_name, read_rows, with_numbers
from critgraph.tasks import Task
from critgraph.validation import not_too_long

Questions = str | os.PathLike[str] | Iterable["Question | Mapping[str, Any] | tuple[str, Any]"]
_HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")


@dataclass(frozen=True)
class Question:
    """A question, its gold answer, and a worked solution where the data has one apart from the answer."""

    question: str
    expected: str
    solution: str | None = None

    def __post_init__(self) -> None:
        not_too_long(question=self.question, solution=self.solution)

    def worked(self, task: Task) -> str | None:
        """The data's own worked solution as a reply, if it has one."""
        if self.solution and task.grade(self.solution, self.expected):
            return task.solution(self.solution) or task.solution(self.expected)
        return task.solution(self.expected)


def read_questions(
    source: Questions,
    task: Task,
    *,
    question_column: str | None = None,
    answer_column: str | None = None,
    solution_column: str | None = None,
    repeats: bool = False,
) -> list[Question]:
    """Questions in their order, each once unless `repeats`. The default columns are the task's."""
    asked = [column_name(question_column)] if question_column else task.question_columns
    solved = [column_name(solution_column)] if solution_column else task.solution_columns
    usual = [solved[0] if name == "solution" else name for name in task.answer_columns]
    answered = [column_name(answer_column)] if answer_column else usual
    if isinstance(source, str | os.PathLike):
        rows, inside = read_rows(Path(source), [asked, answered]), f" in {source}"
    else:
        rows, items, inside = [], list(source), ""
        if items and len(read := [item for item in items if isinstance(item, Question)]) == len(items):
            return read if repeats else list(dict.fromkeys(read))
        for number, item in enumerate(items, 1):
            pair = item if isinstance(item, tuple | list) and len(item) == 2 else None
            fields = dict(zip((asked[0], answered[0]), pair, strict=True)) if pair else item
            rows.append((f"Question {number}", by_column(fields, f"Question {number}")))
    if solution_column and rows and not any(solved[0] in row for _, row in rows):
        raise InputError(f"No row{inside} has the column {solution_column!r}.")
    questions = []
    for where, row in rows:
        question, gold = _required(row, asked, where), with_numbers(_required(row, answered, where))
        try:
            question, gold = task.read(_text(question, "question"), gold, row)
            solution = None if (worked := _cell(row, solved)) is None else _text(worked, "solution")
            questions.append(Question(question, _text(gold, "answer", limited=task.gold_is_result), solution))
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    if not questions:
        raise InputError(f"There are no questions{inside}.")
    return questions if repeats else list(dict.fromkeys(questions))


def wording(question: str) -> str:
    """Equal for two questions that differ only in case, spaces or their closing mark."""
    return "".join(question.casefold().split()).rstrip("?.!")


def _cell(row: Mapping[str, Any], names: Sequence[str]) -> Any:
    """The first of the columns that is not blank."""
    for value in map(row.get, names):
        if value is not None and str(value).strip():
            return value
    return None


def _required(row: Mapping[str, Any], names: Sequence[str], where: str) -> Any:
    if (value := _cell(row, names)) is None:
        raise InputError(
            f"{where} has no {' or '.join(names)}. Its columns are {', '.join(row)}. "
            "Fill it in, or name the column to use."
        )
    return value


def _text(value: object, name: str, *, limited: bool = True) -> str:
    if isinstance(value, list | dict):
        raise InputError(f"The {name} must be text or a number, not a {type(value).__name__}.")
    text = json.dumps(value) if isinstance(value, bool) else str(value).strip()
    if limited:
        not_too_long(**{name: text})
    if half := _HALF_A_CHARACTER.search(text):
        raise InputError(f"The {name} has half of a character, {half[0]!a}. Remove it.")
    return text
