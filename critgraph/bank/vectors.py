"""Texts as unit vectors, and recognising the embedder that made a bank's."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from langchain_core.embeddings import Embeddings

from critgraph.bank.store import Vector, batches

_PROBE = "A bank recognises its embedder by the vector of this sentence."
_SAME_EMBEDDER = 0.97  # A model in 8 bits rounds a little differently on another processor.


def unit_vectors(embedder: Embeddings, texts: Collection[str]) -> dict[str, Vector]:
    """Questions are compared with questions, so both sides are embedded alike."""
    return {
        text: _unit(vector)
        for batch in batches(texts)
        for text, vector in zip(batch, embedder.embed_documents(list(batch)), strict=True)
    }


def fingerprint(embedder: Embeddings) -> dict[str, Any]:
    """What a bank records of its embedder."""
    name = getattr(embedder, "model", None) or getattr(embedder, "model_name", type(embedder).__name__)
    return {"name": str(name), "probe": _unit(embedder.embed_documents([_PROBE])[0]).tolist()}


def same_embedder(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Names miss a model swapped behind the same class, so the fingerprints' vectors are compared."""
    a, b = _unit(first["probe"]), _unit(second["probe"])
    return len(a) == len(b) and float(a @ b) >= _SAME_EMBEDDER


def _unit(vector: Sequence[float]) -> Vector:
    array = np.asarray(vector, np.float32)
    if not np.isfinite(array).all():
        raise ValueError("the embedder returned a vector that is not finite")
    return array / (np.linalg.norm(array) or np.float32(1))
