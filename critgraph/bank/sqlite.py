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
        try:
            if write:
                db.execute("PRAGMA secure_delete = ON")
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield db
            db.execute("COMMIT")
        except sqlite3.OperationalError as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_IOERR_WRITE:
                raise sqlite3.OperationalError("the disk is full or faulty, or a quota is used up") from error
            raise
