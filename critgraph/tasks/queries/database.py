"""Running untrusted queries on a SQLite file."""

import sqlite3
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

Row = tuple[Any, ...]

_LARGEST_VALUE = 1_000_000
_LARGEST_RESULT = 100_000_000
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_UNSAFE_FUNCTIONS = {"load_extension", "fts3_tokenizer"}
_REFUSAL = "only one SELECT statement is allowed"


class QueryError(Exception):
    """The query is at fault."""


class UndecidedError(QueryError):
    """A limit or the file stopped the query, which may still be right."""


class TooManyRowsError(UndecidedError):
    """The result is over the row limit."""


class Database:
    """A read-only connection, whose queries share one time limit."""

    def __init__(self, path: Path, seconds: float, max_rows: int) -> None:
        self._seconds, self._max_rows = seconds, max_rows
        self._deadline = deadline = time.monotonic() + seconds
        self._reads: Counter[tuple[str, str]] = Counter()
        try:
            self._connection = connection = sqlite3.connect(
                f"{path.as_uri()}?mode=ro", uri=True, timeout=seconds, isolation_level=None, cached_statements=0
            )
        except sqlite3.Error as error:
            raise UndecidedError(str(error)) from None
        connection.text_factory = lambda raw: raw.decode(errors="replace")
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LARGEST_VALUE)
        connection.set_progress_handler(lambda: time.monotonic() > deadline, 200)
        connection.set_authorizer(self._authorize)

    def close(self) -> None:
        self._connection.close()

    def run(self, query: str) -> list[Row]:
        rows: list[Row] = []
        size = 0
        try:
            if time.monotonic() > self._deadline:
                raise self._too_slow()
            cursor = self._connection.execute(query)
            if cursor.description is None:
                raise QueryError(_REFUSAL)
            for row in cursor:
                rows.append(row)
                size += sum(map(sys.getsizeof, row))
                if len(rows) > self._max_rows:
                    raise TooManyRowsError(f"it returns over {self._max_rows:,} rows")
                if size > _LARGEST_RESULT:
                    raise UndecidedError("its result is too large")
        except (sqlite3.Error, ValueError) as error:
            raise self._explain(error) from None
        return rows

    def reads(self, query: str) -> Counter[tuple[str, str]]:
        """How often a query names each table's column, as SQLite resolves it. The query is not run."""
        self._reads = Counter()
        self.run(f"EXPLAIN QUERY PLAN {query}")
        return self._reads.copy()

    def definitions(self) -> dict[str, str]:
        """The statement that created each table and view."""
        return dict(
            self.run("SELECT name, sql FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'")
        )

    def columns(self, table: str) -> list[str]:
        try:
            cursor = self._connection.execute(f"SELECT * FROM {quoted(table)} LIMIT 0")
        except sqlite3.Error:
            return []  # A broken view, or a virtual table whose module is missing.
        return [column[0] for column in cursor.description]

    def _authorize(self, action: int, first: str | None, second: str | None, *_: str | None) -> int:
        if action == sqlite3.SQLITE_READ and first and second:
            self._reads[first, second] += 1
        # Opening a virtual table, such as json_each or a full-text index, asks for these two and writes nothing.
        opening = (action, first) in {(sqlite3.SQLITE_UPDATE, "sqlite_master"), (sqlite3.SQLITE_PRAGMA, "data_version")}
        unsafe = action == sqlite3.SQLITE_FUNCTION and second in _UNSAFE_FUNCTIONS
        return sqlite3.SQLITE_OK if opening or (action in _READING and not unsafe) else sqlite3.SQLITE_DENY

    def _explain(self, error: Exception) -> QueryError:
        match getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF:
            case sqlite3.SQLITE_ERROR | sqlite3.SQLITE_MISMATCH | sqlite3.SQLITE_SCHEMA:
                return QueryError(str(error)[:300].rstrip("."))
            case sqlite3.SQLITE_AUTH:
                return QueryError(_REFUSAL)
            case sqlite3.SQLITE_INTERRUPT:
                return self._too_slow()
        return UndecidedError(str(error))

    def _too_slow(self) -> UndecidedError:
        return UndecidedError(f"it takes over {self._seconds:g} s")


def quoted(name: str) -> str:
    """A name in backticks, which SQLite never takes for a string."""
    return "`" + name.replace("`", "``") + "`"
