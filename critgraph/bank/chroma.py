"""Using a Chroma collection in the same way for a folder's index and for a server."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from critgraph.bank.catalogue import Card, Catalogue
from critgraph.bank.store import Vector, VectorsOf

_PAGE = 5000
_FEW = 300
_MOST_IDS = 2500
_SPARE, _MOST_SPARE = 4, 40
_MOST_TWINS = 16
_NUDGE = 1e-3


def client_settings() -> Any:
    """No telemetry, and nothing taken from a `.env` file that was written for another program."""
    from chromadb.config import Settings

    return Settings(_env_file=None, anonymized_telemetry=False)


def open_collection(client: Any, name: str, **options: int) -> Any:
    """A cosine collection that never embeds anything itself."""
    hnsw = {"space": "cosine", "ef_search": 128, "ef_construction": 200, "max_neighbors": 32, **options}
    return client.get_or_create_collection(name, configuration={"hnsw": hnsw}, embedding_function=None)


class Twins:
    """Nudges the vectors of a much-repeated question apart, for one write of `count` lessons.

    Equal vectors link only to each other in Chroma's graph, and a search that enters them cannot leave.
    """

    def __init__(self, collection: Any, count: int) -> None:
        # Looking for stored twins costs nearly as much as adding, so a large write counts only its own.
        self._collection = collection if count <= _FEW else None
        self._seen: Counter[int] = Counter()

    def apart(self, vectors: Mapping[str, Vector]) -> list[Vector]:
        stored = [0] * len(vectors)
        if self._collection is not None:
            found = self._collection.query(list(vectors.values()), n_results=_MOST_TWINS, include=["distances"])
            stored = [sum(distance < _NUDGE**2 for distance in row) for row in found["distances"]]
        spread = []
        for (id_, vector), twins in zip(vectors.items(), stored, strict=True):
            self._seen[key := hash(vector.tobytes())] += 1
            crowded = twins + self._seen[key] > _MOST_TWINS
            spread.append(vector + _NUDGE * noise(id_, len(vector)) if crowded else vector)
        return spread


def noise(id_: str, size: int) -> Vector:
    """A direction that depends on nothing but the id."""
    return np.random.default_rng(zlib.crc32(id_.encode())).standard_normal(size, np.float32) / np.float32(size**0.5)


def pages(collection: Any, include: list[str], where: Any = None) -> Iterator[Any]:
    """Everything in a collection, which is too much for one `get`."""
    offset = 0
    while (page := collection.get(include=include, where=where, limit=_PAGE, offset=offset))["ids"]:
        yield page
        offset += len(page["ids"])


def audience(card: Card) -> str:
    """The metadata value by which a search is limited to one scope."""
    return "nobody" if card.status != "active" else _readers(card.scope)


def query(
    collection: Any,
    catalogue: Catalogue,
    vectors_of: VectorsOf,
    rows_of: Callable[[Card], list[str]],
    vector: Vector,
    count: int,
    scope: str | None,
) -> dict[str, float]:
    """The nearest lessons that `scope` may see, by id, each with the cosine similarity of its best key.

    Each key is a row of the collection, whose id is the lesson's, alone or before a full stop.
    """
    visible, total = catalogue.view(scope).cards, len(catalogue.cards)

    def find(wanted: int, **limit: Any) -> dict[str, float]:
        found = collection.query([vector], n_results=wanted * catalogue.most_keys, include=["distances"], **limit)
        hits: dict[str, float] = {}
        for row, distance in zip(found["ids"][0], found["distances"][0], strict=True):
            if (id_ := row.partition(".")[0]) in visible and len(hits) < count:
                hits.setdefault(id_, 1.0 - distance)
        return hits

    if not visible:
        return {}
    # A filter is slow, so it is left out wherever enough of the nearest are likely to be visible.
    if total <= _FEW or len(visible) > total / (_SPARE if len(visible) <= _MOST_IDS else _MOST_SPARE):
        spare = _SPARE if len(visible) <= _MOST_IDS else max(_SPARE, 3 * total // (2 * len(visible)))
        hits = find(count if len(visible) == total else spare * count)
        if len(hits) >= min(count, len(visible)):
            return hits
    if len(visible) <= _FEW:
        scores = {id_: float((stored @ vector).max()) for id_, stored in vectors_of(visible).items()}
        return {id_: scores[id_] for id_ in sorted(scores, key=scores.__getitem__, reverse=True)[:count]}
    if len(visible) <= _MOST_IDS:
        from chromadb.errors import InternalError

        with suppress(InternalError):  # One of them has just been removed.
            return find(count, ids=[row for card in visible.values() for row in rows_of(card)])
    return find(count, where={"audience": {"$in": sorted({_readers(None), _readers(scope)})}})


def _readers(scope: str | None) -> str:
    return "everyone" if scope is None else f"scope:{scope}"
