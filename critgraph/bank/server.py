"""A bank whose record is a Chroma collection."""

import json
import threading
import time
import uuid
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

from critgraph.bank import chroma
from critgraph.bank.catalogue import Card, Catalogue
from critgraph.bank.lesson import Lesson
from critgraph.bank.store import Combine, Vector, batches, stored_lesson

T = TypeVar("T")
_TIMEOUT = 60.0
_WAITS = (0.05, 0.2, 0.5, 1.0)
_REVISION = "revision"


class ServerStore:
    """Lessons in the collection `name`, and the bank's settings in `name.settings`."""

    def __init__(self, client: Any, name: str, *, create: bool = True) -> None:
        if not create:
            client.get_collection(name, embedding_function=None)
        self._lessons = chroma.open_collection(client, name)
        self._settings = chroma.open_collection(client, f"{name}.settings")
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
        return {
            key: json.loads(value)
            for page in chroma.pages(self._settings, ["documents"])
            for key, value in zip(page["ids"], page["documents"], strict=True)
        }

    def set_settings(self, values: Mapping[str, Any], *, replace: bool) -> None:
        write = self._settings.upsert if replace else self._settings.add
        for keys in batches(values):
            write(ids=keys, embeddings=[[1.0]] * len(keys), documents=[json.dumps(values[key]) for key in keys])

    def catalogue(self) -> Catalogue:
        # The count gives away a writer that died before it could mark its change.
        revision = (self._settings.get([_REVISION])["documents"], self._lessons.count())
        with self._reading:  # After a change, one thread reads the cards for all.
            if revision != self._seen[0]:
                rows = (row for page in chroma.pages(self._lessons, ["metadatas"]) for row in page["metadatas"])
                cards = (Card(*json.loads(row["card"])) for row in rows)
                self._seen = (revision, Catalogue({card.id: card for card in cards}))
            return self._seen[1]

    def get(self, ids: Collection[str]) -> dict[str, Lesson]:
        texts = (text for batch in batches(ids) for text in self._lessons.get(batch)["documents"])
        return {lesson.id: lesson for lesson in map(stored_lesson, texts)}

    def vectors(self, ids: Collection[str]) -> dict[str, Vector]:
        pages = (_patiently(self._lessons.get, batch, include=["embeddings"]) for batch in batches(ids))
        return {id_: vector for page in pages for id_, vector in zip(page["ids"], page["embeddings"], strict=True)}

    def put(self, vectors: Mapping[str, Vector], combine: Combine) -> Mapping[str, Lesson]:
        lessons = combine(self.get(vectors))
        twins = chroma.Twins(self._lessons, len(lessons))
        for ids in batches(lessons, 250):
            cards = [Card.of(lessons[id_]) for id_ in ids]
            self._lessons.upsert(
                ids=ids,
                embeddings=_patiently(twins.apart, {id_: vectors[id_] for id_ in ids}),
                documents=[lessons[id_].model_dump_json() for id_ in ids],
                metadatas=[{"audience": chroma.audience(card), "card": json.dumps(card)} for card in cards],
            )
        self._mark_change()
        return lessons

    def delete(self, ids: Collection[str]) -> None:
        for batch in batches(ids):
            self._lessons.delete(batch)
        self._mark_change()

    def nearest(self, vector: Vector, count: int, scope: str | None) -> dict[str, float]:
        return _patiently(chroma.query, self._lessons, self.catalogue(), self.vectors, vector, count, scope)

    def close(self) -> None:
        """Nothing is held between calls."""

    def _mark_change(self) -> None:
        self.set_settings({_REVISION: uuid.uuid4().hex}, replace=True)


def _patiently(read: Callable[..., T], *args: Any, **options: Any) -> T:
    """A read of vectors can fail while another worker's write has reached only a part of Chroma."""
    from chromadb.errors import InternalError

    for seconds in _WAITS:
        with suppress(InternalError):
            return read(*args, **options)
        time.sleep(seconds)
    return read(*args, **options)
