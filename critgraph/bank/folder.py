"""A bank in a folder: SQLite is the record, and Chroma an index that can be rebuilt from it."""

import json
import sqlite3
import threading
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from critgraph.bank.catalogue import Card, Catalogue
from critgraph.bank.index import Index
from critgraph.bank.lesson import Lesson
from critgraph.bank.sqlite import transaction
from critgraph.bank.store import Combine, Vector, batches, stored_lesson

RECORD = "lessons.sqlite"
_TABLES = (
    "settings (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "lessons (serial INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, "
    "card TEXT NOT NULL, lesson TEXT NOT NULL, vector BLOB NOT NULL)",
)


class FolderStore:
    """Safe for several threads and processes. A write that returns is on disk."""

    def __init__(self, folder: Path, *, create: bool) -> None:
        self._path = folder / RECORD
        if not create and not self._path.is_file():
            raise FileNotFoundError("there is no bank there. Adding, importing or building makes one")
        folder.mkdir(parents=True, exist_ok=True)
        with transaction(self._path) as db:
            new = not db.execute("SELECT 1 FROM sqlite_master").fetchone()
        if new:
            with transaction(self._path, write=True) as db:
                for table in _TABLES:
                    db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        self._index = self._new_index()
        self._reading = threading.Lock()
        self._revision: object = None
        self._serial = 0
        self._catalogue = Catalogue({})

    def settings(self) -> dict[str, Any]:
        with transaction(self._path) as db:
            return {key: json.loads(value) for key, value in db.execute("SELECT key, value FROM settings")}

    def set_settings(self, values: Mapping[str, Any], *, replace: bool) -> None:
        with transaction(self._path, write=True) as db:
            _set(db, values, replace=replace)

    def catalogue(self) -> Catalogue:
        with self._reading, transaction(self._path) as db:
            revision = db.execute("SELECT value FROM settings WHERE key = 'revision'").fetchone()
            if revision != self._revision:
                cards = {**self._catalogue.cards, **_cards(db, after=self._serial)}
                count, serial = db.execute(
                    "SELECT (SELECT count(*) FROM lessons), (SELECT coalesce(max(serial), 0) FROM lessons)"
                ).fetchone()
                only_additions = len(cards) == count and serial > self._serial
                self._catalogue = Catalogue(cards if only_additions else _cards(db, after=0))
                self._revision, self._serial = revision, serial
            return self._catalogue

    def get(self, ids: Collection[str]) -> dict[str, Lesson]:
        with transaction(self._path) as db:
            return _lessons(db, ids)

    def vectors(self, ids: Collection[str]) -> dict[str, Vector]:
        with transaction(self._path) as db:
            found = _column(db, "hex(vector)", ids)
            return {id_: np.frombuffer(bytes.fromhex(digits), "<f4") for id_, digits in found}

    def put(self, vectors: Mapping[str, Vector], combine: Combine) -> Mapping[str, Lesson]:
        with transaction(self._path, write=True) as db:
            lessons = combine(_lessons(db, vectors))
            rows = (
                (
                    id_,
                    json.dumps(Card.of(lesson)),
                    lesson.model_dump_json(),
                    vectors[id_].astype("<f4").tobytes(),
                )
                for id_, lesson in lessons.items()
            )
            db.executemany("REPLACE INTO lessons (id, card, lesson, vector) VALUES (?, ?, ?, ?)", rows)
            _mark_change(db)
        _update(self._index)
        return lessons

    def delete(self, ids: Collection[str]) -> None:
        with transaction(self._path, write=True) as db:
            db.executemany("DELETE FROM lessons WHERE id = ?", ((id_,) for id_ in ids))
            _mark_change(db)
        _update(self._index)
        if not self._index.on_disk:
            # This process searches in memory, but whoever had the files may have left them since.
            with closing(self._new_index()) as files:
                _update(files)

    def nearest(self, vector: Vector, count: int, scope: str | None) -> dict[str, float]:
        return self._index.nearest(vector, count, scope)

    def close(self) -> None:
        if self._index.on_disk:
            _update(self._index)  # It erases what other processes have removed.
        self._index.close()

    def _new_index(self) -> Index:
        return Index(self._path.with_name("chroma-index"), lambda: self.settings()["uid"], self.catalogue, self.vectors)


def _update(index: Index) -> None:
    # The write is already safe in the record. The next search repairs the index or says why it cannot.
    with suppress(Exception):
        index.update_on_disk()


def _set(db: sqlite3.Connection, values: Mapping[str, Any], *, replace: bool) -> None:
    rows = ((key, json.dumps(value)) for key, value in values.items())
    db.executemany(f"INSERT OR {'REPLACE' if replace else 'IGNORE'} INTO settings VALUES (?, ?)", rows)


def _mark_change(db: sqlite3.Connection) -> None:
    _set(db, {"revision": uuid.uuid4().hex}, replace=True)


def _cards(db: sqlite3.Connection, after: int) -> dict[str, Card]:
    rows = db.execute("SELECT id, card FROM lessons WHERE serial > ?", (after,))
    return {id_: Card(*json.loads(card)) for id_, card in rows}


def _lessons(db: sqlite3.Connection, ids: Collection[str]) -> dict[str, Lesson]:
    return {id_: stored_lesson(text) for id_, text in _column(db, "lesson", ids)}


def _column(db: sqlite3.Connection, column: str, ids: Collection[str]) -> Iterator[tuple[str, str]]:
    """Many lessons come as one row, because each row lets go of the GIL, and a busy thread is slow to give it back."""
    query = (
        f"SELECT group_concat(id || char(10) || {column}, char(10)) FROM lessons "
        "WHERE id IN (SELECT value FROM json_each(?))"
    )
    for batch in batches(ids, 100):
        if text := db.execute(query, (json.dumps(batch),)).fetchone()[0]:
            lines = text.split("\n")
            yield from zip(lines[::2], lines[1::2], strict=True)
