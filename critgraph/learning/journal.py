"""What a build has already done, so that it resumes without repeating a call."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from sqlite3 import Connection, Error
from typing import Any

from critgraph.bank import CritBank
from critgraph.bank.replies import TABLES, journal_path
from critgraph.bank.sqlite import transaction
from critgraph.errors import BankError
from critgraph.models.calls import Call, Reply
from critgraph.models.keys import digest, model_key


class Journal:
    """The replies for questions in progress, and one word for each finished answer.

    A finished question's replies are deleted, and an unfinished one's go when a lesson of its is removed.
    """

    def __init__(self, bank: CritBank) -> None:
        self._path = journal_path(bank.folder, bank.uid)
        # A journal left behind by a deleted bank says nothing about its successor.
        self._bank = bank.uid
        with self._open(write=True) as db:
            for table in ("results (key TEXT PRIMARY KEY, value TEXT NOT NULL)", *TABLES):
                db.execute(f"CREATE TABLE IF NOT EXISTS {table}")

    def reply(self, job: str, call: Call) -> Reply | None:
        """The reply that this call already got, which carries no usage."""
        with self._open() as db:
            row = db.execute("SELECT reply FROM replies WHERE job = ? AND key = ?", (job, _key(call))).fetchone()
        return Reply(**json.loads(row[0])) if row else None

    def keep(self, job: str, call: Call, reply: Reply) -> None:
        kept = json.dumps({name: getattr(reply, name) for name in ("text", "truncated", "steps", "calls")})
        with self._open(write=True) as db:
            db.execute("REPLACE INTO replies VALUES (?, ?, ?)", (job, _key(call), kept))

    def gives(self, job: str, lessons: Iterable[str]) -> None:
        """Note the ids of a question's lessons, before they are stored."""
        with self._open(write=True) as db:
            db.executemany("REPLACE INTO sources VALUES (?, ?)", [(job, id_) for id_ in lessons])

    def result(self, key: str) -> Any:
        """What `finish` recorded under `key`, or `None`."""
        with self._open() as db:
            row = db.execute("SELECT value FROM results WHERE key = ?", (digest(self._bank, key),)).fetchone()
        return json.loads(row[0]) if row else None

    def finish(self, job: str, results: Mapping[str, Any], *, keep_replies: bool = False) -> None:
        rows = [(digest(self._bank, key), json.dumps(value)) for key, value in results.items()]
        with self._open(write=True) as db:
            db.executemany("REPLACE INTO results VALUES (?, ?)", rows)
            if not keep_replies:
                db.execute("DELETE FROM replies WHERE job = ?", (job,))
                db.execute("DELETE FROM sources WHERE job = ?", (job,))

    @contextmanager
    def _open(self, *, write: bool = False) -> Iterator[Connection]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with transaction(self._path, write=write) as db:
                yield db
        except (Error, OSError) as error:
            raise BankError(f"Could not use the build's journal {self._path}: {error}.") from error


def _key(call: Call) -> str:
    return digest(model_key(call.model), call.sample, [(turn.type, turn.content) for turn in call.messages])
