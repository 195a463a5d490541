"""A bank in a folder: SQLite is the record, and Chroma an index that can be rebuilt from it."""

import json
import sqlite3
import threading
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from critgraph.bank.catalogue import Card, Catalogue
from critgraph.bank.history import Edit, Entry
from critgraph.bank.index import Index
from critgraph.bank.lesson import Lesson
from critgraph.bank.sqlite import transaction
from critgraph.bank.store import Vector, as_found, batches, stored_lesson

RECORD = "lessons.sqlite"
_SCHEMA = (
    "TABLE IF NOT EXISTS settings (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "TABLE IF NOT EXISTS lessons (serial INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, "
    "card TEXT NOT NULL, lesson TEXT NOT NULL, vector BLOB NOT NULL)",
    "TABLE IF NOT EXISTS history (change TEXT NOT NULL, lesson TEXT NOT NULL, entry TEXT NOT NULL)",
    "INDEX IF NOT EXISTS history_by_lesson ON history (lesson)",
)
_KEYS = f"coalesce(json_extract(card, '$[{Card._fields.index('keys')}]'), 1)"
_AMONG = "IN (SELECT value FROM json_each(?))"


class FolderStore:
    """Safe for several threads and processes. A write that returns is on disk."""

    def __init__(self, folder: Path, *, create: bool) -> None:
        self._path = folder / RECORD
        if not create and not self._path.is_file():
            raise FileNotFoundError("there is no bank there. Adding, importing or building makes one")
        folder.mkdir(parents=True, exist_ok=True)
        with transaction(self._path) as db:
            existing = _tables(db)
        if not existing:
            with transaction(self._path, write=True) as db:
                _create_tables(db)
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
            revision = _revision(db)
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
            found = dict(_column(db, f"hex(vector) || ' ' || {_KEYS}", ids))
        parts = {id_: text.partition(" ") for id_, text in found.items()}
        return {
            id_: np.frombuffer(bytes.fromhex(digits), "<f4").reshape(int(keys), -1)
            for id_, (digits, _, keys) in parts.items()
        }

    def commit(self, edits: Sequence[Edit], vectors: Mapping[str, Vector], entries: Sequence[Entry]) -> bool:
        with transaction(self._path, write=True) as db:
            if not as_found(edits, _lessons(db, [edit.id for edit in edits])):
                return False
            _put(db, (edit.after for edit in edits if edit.after), vectors)
            db.executemany("DELETE FROM lessons WHERE id = ?", ((edit.id,) for edit in edits if not edit.after))
            _record(db, entries)
        _update(self._index)
        return True

    def erase(self, ids: Collection[str], entries: Sequence[Entry]) -> None:
        with transaction(self._path, write=True) as db:
            _create_tables(db)
            db.execute(f"DELETE FROM lessons WHERE id {_AMONG}", (json.dumps(list(ids)),))
            db.execute(f"DELETE FROM history WHERE lesson {_AMONG}", (json.dumps(list(ids)),))
            _record(db, entries)
        _update(self._index)
        if not self._index.on_disk:
            # This process searches in memory, but whoever had the files may have left them since.
            with closing(self._new_index()) as files:
                _update(files)

    def history(self, *, lessons: Collection[str] | None = None, change: str | None = None) -> list[Entry]:
        where, values = "", []
        if lessons is not None:
            where, values = f"WHERE lesson {_AMONG}", [json.dumps(list(lessons))]
        elif change is not None:
            where, values = "WHERE change = ?", [change]
        with transaction(self._path) as db:
            if "history" not in _tables(db):
                return []
            rows = db.execute(f"SELECT entry FROM history {where} ORDER BY rowid", values)
            return [Entry.model_validate_json(text) for (text,) in rows]

    def replace_vectors(
        self, lessons: Sequence[Lesson], vectors: Mapping[str, Vector], settings: Mapping[str, Any], since: Catalogue
    ) -> bool:
        with self._reading, transaction(self._path, write=True) as db:
            if since is not self._catalogue or _revision(db) != self._revision:
                return False
            _put(db, lessons, vectors)
            _set(db, settings, replace=True)
            _record(db, [])
        # The first try discards an index for vectors of another length.
        _update(self._index)
        _update(self._index)
        return True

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


def _tables(db: sqlite3.Connection) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM sqlite_master")}


def _create_tables(db: sqlite3.Connection) -> None:
    """Each write does this, since a bank of format 1 has no history yet."""
    for definition in _SCHEMA:
        db.execute(f"CREATE {definition}")


def _revision(db: sqlite3.Connection) -> object:
    return db.execute("SELECT value FROM settings WHERE key = 'revision'").fetchone()


def _put(db: sqlite3.Connection, lessons: Iterable[Lesson], vectors: Mapping[str, Vector]) -> None:
    rows = (
        (
            lesson.id,
            json.dumps(Card.of(lesson, vectors[lesson.id])),
            lesson.model_dump_json(),
            vectors[lesson.id].astype("<f4").tobytes(),
        )
        for lesson in lessons
    )
    db.executemany("REPLACE INTO lessons (id, card, lesson, vector) VALUES (?, ?, ?, ?)", rows)


def _record(db: sqlite3.Connection, entries: Sequence[Entry]) -> None:
    """Add to the history, and tell every reader that the bank has changed."""
    _create_tables(db)
    rows = ((entry.change, entry.lesson, entry.model_dump_json()) for entry in entries)
    db.executemany("INSERT INTO history VALUES (?, ?, ?)", rows)
    _set(db, {"revision": uuid.uuid4().hex}, replace=True)


def _cards(db: sqlite3.Connection, after: int) -> dict[str, Card]:
    rows = db.execute("SELECT id, card FROM lessons WHERE serial > ?", (after,))
    return {id_: Card(*json.loads(card)) for id_, card in rows}


def _lessons(db: sqlite3.Connection, ids: Collection[str]) -> dict[str, Lesson]:
    return {id_: stored_lesson(text) for id_, text in _column(db, "lesson", ids)}


def _column(db: sqlite3.Connection, column: str, ids: Collection[str]) -> Iterator[tuple[str, str]]:
    """Many lessons come as one row, because each row lets go of the GIL, and a busy thread is slow to give it back."""
    query = f"SELECT group_concat(id || char(10) || {column}, char(10)) FROM lessons WHERE id {_AMONG}"
    for batch in batches(ids, 100):
        if text := db.execute(query, (json.dumps(batch),)).fetchone()[0]:
            lines = text.split("\n")
            yield from zip(lines[::2], lines[1::2], strict=True)
