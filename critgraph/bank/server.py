"""A bank whose record is a Chroma collection."""

import json
import threading
import time
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import urlsplit

import numpy as np

from critgraph.bank import chroma
from critgraph.bank.catalogue import Card, Catalogue
from critgraph.bank.history import Edit, Entry
from critgraph.bank.keys import MOST_KEYS
from critgraph.bank.lesson import Lesson
from critgraph.bank.store import Vector, as_found, batches, stored_lesson

T = TypeVar("T")
_TIMEOUT = 60.0
_WAITS = (0.05, 0.2, 0.5, 1.0)
_REVISION, _GENERATION = "revision", "generation"


class ServerStore:
    """Lessons in the collection `name`, with the bank's settings in `name.settings` and its history in `name.history`.

    A lesson is one row with its text and its first key, and a row for each further key. A collection holds vectors
    of one length, so each re-embedding moves the lessons to a collection of the next generation.
    """

    def __init__(self, client: Any, name: str, *, create: bool = True) -> None:
        if not create:
            client.get_collection(f"{name}.settings", embedding_function=None)
        self._client, self._name = client, name
        self._settings = chroma.open_collection(client, f"{name}.settings")
        self._generation: int = self._read_settings(_GENERATION).get(_GENERATION, 0)
        self._lessons = chroma.open_collection(client, self._collection_name(self._generation))
        self._reading = threading.Lock()
        self._seen: tuple[object, Catalogue] = (None, Catalogue({}))

    @classmethod
    def at(cls, url: str, *, create: bool) -> "ServerStore":
        """The bank at `http://host:port/name`. The name defaults to `critgraph`."""
        import chromadb

        parts = urlsplit(url)
        secure = parts.scheme == "https"
        port = parts.port or (443 if secure else 80)
        host = f"{parts.scheme}://{parts.netloc}" + ("" if parts.port else f":{port}")
        client: Any = chromadb.HttpClient(host, port, secure, settings=chroma.client_settings())
        client._server._session.timeout = _TIMEOUT  # Chroma has no option for this, and no default.
        return cls(client, parts.path.strip("/") or "critgraph", create=create)

    def settings(self) -> dict[str, Any]:
        settings = {
            key: json.loads(value)
            for page in chroma.pages(self._settings, ["documents"])
            for key, value in zip(page["ids"], page["documents"], strict=True)
        }
        self._follow(settings)
        return settings

    def set_settings(self, values: Mapping[str, Any], *, replace: bool) -> None:
        write = self._settings.upsert if replace else self._settings.add
        for keys in batches(values):
            write(ids=keys, embeddings=[[1.0]] * len(keys), documents=[json.dumps(values[key]) for key in keys])

    def catalogue(self) -> Catalogue:
        self._follow(settings := self._read_settings(_REVISION, _GENERATION))
        # The count gives away a writer that died before it could mark its change.
        revision = (settings, self._lessons.count())
        with self._reading:  # After a change, one thread reads the cards for all.
            if revision != self._seen[0]:
                rows = (row for page in chroma.pages(self._lessons, ["metadatas"]) for row in page["metadatas"])
                cards = (Card(*json.loads(row["card"])) for row in rows if "card" in row)
                self._seen = (revision, Catalogue({card.id: card for card in cards}))
            return self._seen[1]

    def get(self, ids: Collection[str]) -> dict[str, Lesson]:
        texts = (text for batch in batches(ids) for text in self._lessons.get(batch)["documents"] if text)
        return {lesson.id: lesson for lesson in map(stored_lesson, texts)}

    def vectors(self, ids: Collection[str]) -> dict[str, Vector]:
        found = {}
        for batch in batches(ids, 200):
            wanted = [row for id_ in batch for row in _row_ids(id_, MOST_KEYS)]
            page = _patiently(self._lessons.get, wanted, include=["embeddings"])
            rows = dict(zip(page["ids"], page["embeddings"], strict=True))
            for id_ in rows.keys() & batch:
                found[id_] = np.array([rows[row] for row in _row_ids(id_, MOST_KEYS) if row in rows], np.float32)
        return found

    def commit(self, edits: Sequence[Edit], vectors: Mapping[str, Vector], entries: Sequence[Entry]) -> bool:
        if not as_found(edits, self.get([edit.id for edit in edits])):
            return False
        # Chroma has no transactions. With the history first, a write that is killed midway can be undone.
        self._record(entries)
        _put(self._lessons, [edit.after for edit in edits if edit.after], vectors)
        kept = {edit.id: len(vectors[edit.id]) if edit.after else 0 for edit in edits if edit.before}
        self._delete([row for id_, keys in kept.items() for row in _row_ids(id_, MOST_KEYS)[keys:]])
        return True

    def erase(self, ids: Collection[str], entries: Sequence[Entry]) -> None:
        for batch in batches(ids):
            self._history.delete(where={"lesson": {"$in": batch}})
        self._record(entries)
        # A re-embedding that was killed may have left a copy.
        self._drop(self._generation - 1)
        self._drop(self._generation + 1)
        self._delete([row for id_ in ids for row in _row_ids(id_, MOST_KEYS)])

    def history(self, *, lessons: Collection[str] | None = None, change: str | None = None) -> list[Entry]:
        filters: list[Any] = [None if change is None else {"change": change}]
        if lessons is not None:
            filters = [{"lesson": {"$in": batch}} for batch in batches(lessons)]
        pages = (page for where in filters for page in chroma.pages(self._history, ["documents"], where))
        return [Entry.model_validate_json(text) for page in pages for text in page["documents"]]

    def replace_vectors(
        self, lessons: Sequence[Lesson], vectors: Mapping[str, Vector], settings: Mapping[str, Any], since: Catalogue
    ) -> bool:
        old, new = self._generation, self._generation + 1
        self._drop(old - 1)
        self._drop(new)
        _put(chroma.open_collection(self._client, self._collection_name(new)), lessons, vectors)
        if self.catalogue() is not since:
            return False
        self.set_settings({**settings, _GENERATION: new}, replace=True)
        self._follow({_GENERATION: new})
        self._drop(old)
        return True

    def nearest(self, vector: Vector, count: int, scope: str | None) -> dict[str, float]:
        catalogue = self.catalogue()
        return _patiently(chroma.query, self._lessons, catalogue, self.vectors, _rows, vector, count, scope)

    def close(self) -> None:
        """Nothing is held between calls."""

    @cached_property
    def _history(self) -> Any:
        return chroma.open_collection(self._client, f"{self._name}.history", ef_construction=8, max_neighbors=4)

    def _record(self, entries: Sequence[Entry]) -> None:
        for batch in batches(entries, 250):
            ids = [f"{entry.change}.{entry.lesson}" for entry in batch]
            self._history.add(
                ids=ids,
                embeddings=[chroma.noise(id_, 2) for id_ in ids],  # Chroma wants one. It is never searched.
                documents=[entry.model_dump_json() for entry in batch],
                metadatas=[{"change": entry.change, "lesson": entry.lesson} for entry in batch],
            )

    def _delete(self, rows: Collection[str]) -> None:
        """Delete rows, and tell every reader that the bank has changed."""
        for batch in batches(rows):
            self._lessons.delete(batch)
        self.set_settings({_REVISION: uuid.uuid4().hex}, replace=True)

    def _read_settings(self, *keys: str) -> dict[str, Any]:
        found = self._settings.get(list(keys))
        return dict(zip(found["ids"], map(json.loads, found["documents"]), strict=True))

    def _follow(self, settings: Mapping[str, Any]) -> None:
        """Move to the collection that the settings name."""
        if (generation := settings.get(_GENERATION, 0)) > self._generation:
            self._lessons = chroma.open_collection(self._client, self._collection_name(generation))
            self._generation = generation

    def _collection_name(self, generation: int) -> str:
        return f"{self._name}.lessons-{generation}" if generation else self._name

    def _drop(self, generation: int) -> None:
        from chromadb.errors import NotFoundError

        if generation >= 0:
            with suppress(NotFoundError):
                self._client.delete_collection(self._collection_name(generation))


def _row_ids(id_: str, keys: int) -> list[str]:
    return [id_, *(f"{id_}.{key}" for key in range(1, keys))]


def _rows(card: Card) -> list[str]:
    return _row_ids(card.id, card.keys)


def _put(collection: Any, lessons: Sequence[Lesson], vectors: Mapping[str, Vector]) -> None:
    twins = chroma.Twins(collection, len(lessons))
    for batch in batches(lessons, 250):
        rows: dict[str, Vector] = {}
        documents: list[str] = []
        metadatas: list[dict[str, str]] = []
        for lesson in batch:
            card = Card.of(lesson, vectors[lesson.id])
            audience = {"audience": chroma.audience(card)}
            rows.update(zip(_rows(card), vectors[lesson.id], strict=True))
            documents += [lesson.model_dump_json(), *[""] * (card.keys - 1)]
            metadatas += [audience | {"card": json.dumps(card)}, *[audience] * (card.keys - 1)]
        collection.upsert(list(rows), _patiently(twins.apart, rows), metadatas, documents)


def _patiently(read: Callable[..., T], *args: Any, **options: Any) -> T:
    """A read of vectors can fail while another worker's write has reached only a part of Chroma."""
    from chromadb.errors import InternalError

    for seconds in _WAITS:
        with suppress(InternalError):
            return read(*args, **options)
        time.sleep(seconds)
    return read(*args, **options)
