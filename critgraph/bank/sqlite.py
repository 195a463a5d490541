"""Durable SQLite transactions that any thread or process may run."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

_WAIT_FOR_LOCK = 120.0


@contextmanager
def transaction(path: Path, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """One transaction on a connection of its own, so that none crosses a thread or a fork.

    The rollback journal keeps all committed data in the one file, and deleted text is overwritten.
    """
    with closing(sqlite3.connect(path, timeout=_WAIT_FOR_LOCK, isolation_level=None)) as db:
        if write:
            db.execute("PRAGMA secure_delete = ON")
        db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        yield db
        db.execute("COMMIT")
