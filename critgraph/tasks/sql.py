"""Questions answered by a query on a SQLite database."""

import os
import sys
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from critgraph.errors import InputError
from critgraph.tasks.base import Task
from critgraph.tasks.queries.comparison import matches, rounded
from critgraph.tasks.queries.database import Database, QueryError, Row, TooManyRowsError, UndecidedError
from critgraph.tasks.queries.diagnosis import explain, unmatched_literals, with_plain_quotes
from critgraph.tasks.queries.extraction import final_query
from critgraph.validation import at_least, positive


class Sql(Task):
    """Text to SQL. Queries run read-only, and are compared by their results.

    Args:
        database: A SQLite file.
        seconds: The time limit of each query.
        max_rows: The most rows that a result may have.
        ignore_repeats: Compare results as sets. By default, a repeated row counts.
    """

    ready_modes = "sql"
    answer_columns = ("answer", "sql", "query", "solution")

    def __init__(
        self,
        database: str | os.PathLike[str],
        *,
        seconds: float = 5,
        max_rows: int = 100_000,
        ignore_repeats: bool = False,
    ) -> None:
        if not isinstance(database, str | os.PathLike) or not Path(database).expanduser().is_file():
            raise InputError(f"There is no file {str(database)!r}. Give the path of a SQLite database.")
        positive(seconds=seconds)
        at_least(1, max_rows=max_rows)
        self.database = Path(database).expanduser().resolve()
        self.seconds, self.max_rows, self.ignore_repeats = seconds, max_rows, ignore_repeats
        try:
            with self._open() as opened:
                schema = "\n".join(f"{statement};" for statement in opened.definitions().values())
        except QueryError as error:
            raise InputError(f"{self.database} cannot be read as a SQLite database: {error}.") from None
        if not schema:
            raise InputError(f"{self.database} has no tables.")
        self.instructions = (
            f"A SQLite database has this schema:\n\n{schema}\n\n"
            "Write one SELECT query that answers the question, in a fenced sql block. "
            "Return only the columns that are asked for."
        )

    def read(self, question: str, gold: Any, row: Mapping[str, Any]) -> tuple[str, Any]:
        if not isinstance(gold, str) or self.extract(gold) is None:
            raise InputError(f"The gold answer must be a query, not {gold!r:.60}.")
        return question, gold

    def extract(self, text: str) -> str | None:
        """The last final query outside the model's thinking, without its semicolon."""
        return final_query(text)

    def grade(self, text: str, expected: str) -> bool | None:
        """Whether both queries return the same rows. Their order counts only if the gold query orders them."""
        query, gold = self.extract(text), self.extract(expected)
        if gold is None:
            return None
        try:
            wanted = self._rows(gold)
        except QueryError:
            return None
        try:
            return query is not None and matches(self._rows(query), wanted, gold, self._rows)
        except TooManyRowsError:
            return None if self.ignore_repeats else False
        except UndecidedError:
            return None
        except QueryError:
            return False

    def same(self, first: str, second: str) -> bool | None:
        """Whether two queries return the same rows. Failing, or both finding or counting nothing, tells nothing."""
        with suppress(QueryError):
            a, b = self._rows(first), self._rows(second)
            if any(value not in (None, 0) for row in a + b for value in row):
                forward = matches(a, b, second, self._rows)
                return forward if forward == matches(b, a, first, self._rows) else None
        return None

    def check(self, question: str, text: str) -> str | None:
        """Report a query's error, or the strings in it that match nothing in their column."""
        if (query := self.extract(text)) is None:
            return "The answer has no SQL query."
        try:
            with self._open() as opened:
                query = with_plain_quotes(opened, query)
            self._rows(query)
        except QueryError as error:
            with suppress(QueryError), self._open() as opened:
                return explain(opened, query, error)
            return f"The query failed: {error}."
        with suppress(QueryError), self._open() as opened:
            return "\n".join(unmatched_literals(opened, query, question)) or None
        return None

    def solution(self, expected: str) -> str | None:
        """The gold query, fenced."""
        query = self.extract(expected)
        return query and f"```sql\n{query};\n```"

    def _open(self, max_rows: int = sys.maxsize) -> closing[Database]:
        return closing(Database(self.database, self.seconds, max_rows))

    def _rows(self, query: str) -> list[Row]:
        with self._open(self.max_rows) as opened:
            rows = [rounded(row) for row in opened.run(query)]
        return list(dict.fromkeys(rows)) if self.ignore_repeats else rows
