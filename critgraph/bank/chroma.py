"""Using a Chroma collection in the same way for a folder's index and for a server."""

from collections.abc import Iterator
from typing import Any

from critgraph.bank.catalogue import Card, Catalogue
from critgraph.bank.store import Vector

_PAGE = 5000
_FEW = 300


def client_settings() -> Any:
    """No telemetry, and nothing taken from a `.env` file that was written for another program."""
    from chromadb.config import Settings

    return Settings(_env_file=None, anonymized_telemetry=False)


def open_collection(client: Any, name: str) -> Any:
    """A cosine collection that never embeds anything itself."""
    configuration = {"hnsw": {"space": "cosine", "ef_search": 128, "ef_construction": 200, "max_neighbors": 32}}
    return client.get_or_create_collection(name, configuration=configuration, embedding_function=None)


def pages(collection: Any, include: list[str]) -> Iterator[Any]:
    """Everything in a collection, which is too much for one `get`."""
    offset = 0
    while (page := collection.get(include=include, limit=_PAGE, offset=offset))["ids"]:
        yield page
        offset += len(page["ids"])


def audience(card: Card) -> str:
    """The metadata value by which a search is limited to one scope."""
    return "nobody" if card.status != "active" else _readers(card.scope)


def query(collection: Any, catalogue: Catalogue, vector: Vector, count: int, scope: str | None) -> dict[str, float]:
    """The nearest lessons that `scope` may see, by id, with their cosine similarity."""
    visible = catalogue.view(scope, None).cards

    def find(wanted: int, **limit: Any) -> dict[str, float]:
        found = collection.query([vector], n_results=wanted, include=["distances"], **limit)
        pairs = zip(found["ids"][0], found["distances"][0], strict=True)
        return {id_: 1.0 - distance for id_, distance in pairs if id_ in visible}

    if not visible:
        return {}
    # A metadata filter costs Chroma a pass over the collection, so it is the last resort.
    hits = find(count if len(visible) == len(catalogue.cards) else 4 * count)
    if len(hits) >= min(count, len(visible)):
        return dict(list(hits.items())[:count])
    if len(visible) <= _FEW:
        # Among many near-identical questions, Chroma's graph can leave a lesson out of reach of any search.
        few = collection.get(list(visible), include=["embeddings"])
        scores = {id_: float(stored @ vector) for id_, stored in zip(few["ids"], few["embeddings"], strict=True)}
        return {id_: scores[id_] for id_ in sorted(scores, key=scores.__getitem__, reverse=True)[:count]}
    return find(count, where={"audience": {"$in": sorted({_readers(None), _readers(scope)})}})


def _readers(scope: str | None) -> str:
    return "everyone" if scope is None else f"scope:{scope}"
