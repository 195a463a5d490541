"""Replies kept on disk, so that a run resumes and its arms share their calls."""

import json
import sqlite3
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from critgraph.errors import CacheError
from critgraph.models.calls import Call, Reply
from critgraph.models.faults import identity, server_url
from critgraph.models.keys import digest, model_key

Watcher = Callable[[str, Call], Callable[[], Reply]]
"""Is told of each call, kept or not, with its key. It may raise, or else gives the function that would make it."""


class CallCache:
    """For any thread. A kept reply has the usage and the seconds of the call that got it.

    Without `by_url`, a model is known by its name and settings, so its server may move.

    Attributes:
        run: Put into a key, it keeps an entry from any later run.
        reused: Whether an entry was read that an earlier run had left.
    """

    def __init__(self, path: Path, *, by_url: bool = True) -> None:
        self._by_url = by_url
        self.run, self.reused = uuid.uuid4().hex, False
        self._watcher: Watcher | None = None
        self._path, self._lock = path, threading.Lock()
        path.parent.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        self._execute("PRAGMA journal_mode = WAL")
        self._execute("PRAGMA synchronous = NORMAL")
        self._execute("CREATE TABLE IF NOT EXISTS kept (key TEXT PRIMARY KEY, value TEXT, run TEXT, lasting INTEGER)")

    def reply(self, call: Call) -> Reply:
        """The kept reply to this call, which is made if there is none."""
        model = _lasting_key(call.model, self._by_url)
        turns = [(turn.type, turn.content) for turn in call.messages]
        request = (call.sample, call.pattern, call.max_tokens, call.scored, turns)
        key = digest(model or (self.run, identity(call.model)), *request)
        send = self._watcher(key, call) if self._watcher else call.run
        kept = self.keep(key, lambda: asdict(send()), lasting=model is not None)
        (used,) = kept["usage"].values()  # The first to ask may have played another stage.
        return Reply(**kept | {"usage": {call.stage: used}})

    @contextmanager
    def watched(self, watcher: Watcher) -> Iterator[None]:
        self._watcher = watcher
        try:
            yield
        finally:
            self._watcher = None

    def keep(self, key: str, make: Callable[[], Any], *, lasting: bool) -> Any:
        """The JSON value under `key`, made if there is none. Of two that are made at once, both get the first."""
        if not (found := self._read(key)):
            self._execute("INSERT OR IGNORE INTO kept VALUES (?, ?, ?, ?)", key, json.dumps(make()), self.run, lasting)
            found = self._read(key)
        if found[1] != self.run:
            self.reused = True
        return json.loads(found[0])

    def forget(self, *, lasting: bool = False) -> None:
        """Drop the entries that served only to resume, and on request the lasting ones too."""
        self._execute("DELETE FROM kept WHERE lasting <= ?", lasting)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _read(self, key: str) -> Any:
        return self._execute("SELECT value, run FROM kept WHERE key = ?", key)

    def _execute(self, statement: str, *values: object) -> Any:
        try:
            with self._lock:
                return self._db.execute(statement, values).fetchone()
        except sqlite3.Error as error:
            raise CacheError(f"Could not use the cache of replies {self._path}: {error}.") from error


def _lasting_key(model: BaseChatModel, by_url: bool) -> str | None:
    """`None` for a model that does not say which it is, as a scripted one does not."""
    settings = model._identifying_params
    return (
        digest(model_key(model), by_url and server_url(model), settings)
        if settings.keys() & {"model", "model_name"}
        else None
    )
