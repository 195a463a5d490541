"""Naming an embedder, in a config file or on the command line."""

import re
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

from langchain_core.embeddings import Embeddings
from pydantic import Field, StringConstraints, model_validator

from critgraph.bank.critbank import CritBank
from critgraph.bank.embedding import MiniLM
from critgraph.errors import InputError
from critgraph.validation import Checked

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

_DEFAULT_NAMES = (MiniLM.model, "all-MiniLM-L6-v2")


class EmbedderConfig(Checked, frozen=True):
    """An embedder's table in a config file.

    Attributes:
        model: The name under which a server offers it, or a sentence-transformers model's name or folder.
        base_url: An OpenAI-compatible server. Without one, the model runs in this process.
        api_key_env: The environment variable that holds the server's key.
        min_similarity: The similarity below which this embedder's vectors count as unrelated.
    """

    model: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    base_url: str | None = None
    api_key_env: str | None = None
    min_similarity: float | None = Field(default=None, ge=-1, le=1)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if "://" in self.model:
            raise ValueError("A server needs a model's name too, as in MODEL@http://localhost:8000/v1.")
        if self.api_key_env and self.base_url is None:
            raise ValueError("api_key_env is for a server, so it needs a base_url.")
        return self

    @classmethod
    def from_option(cls, text: str) -> Self:
        """The command line's form: `MODEL` or `MODEL@URL`."""
        model, *url = re.split(r"@(?=\w+://|[\w.-]+:\d)", text, maxsplit=1)
        return cls.parse({"model": model, "base_url": url[0] if url else None}, "--embedder")

    def create(self) -> Embeddings:
        """The embedder. A sentence-transformers model is loaded now, and downloaded if need be."""
        if self.base_url is not None:
            from critgraph.models.embeddings import ServedEmbeddings

            return ServedEmbeddings(self.model, self.base_url, api_key_env=self.api_key_env)
        if self.model in _DEFAULT_NAMES:
            return MiniLM()
        return LocalEmbeddings(self.model)


def open_with(location: str | Path, embedder: EmbedderConfig | None, *, create: bool = True) -> CritBank:
    """A bank with the embedder that a config or a command names, or else the default one."""
    if embedder is None:
        return CritBank(location, create=create)
    bank = CritBank(location, embedder=embedder.create(), create=create)
    if embedder.min_similarity is not None:
        bank.min_similarity = embedder.min_similarity
    return bank


class LocalEmbeddings(Embeddings):
    """A sentence-transformers model, by its name on huggingface.co or its folder."""

    def __init__(self, model: str) -> None:
        self.model = model
        self._loaded = _load(model)
        self._in_use = threading.Lock()  # Its tokenizer cannot be shared by threads.

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        with self._in_use:
            return [vector.tolist() for vector in self._loaded.encode(texts, show_progress_bar=False)]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


def _load(model: str) -> "SentenceTransformer":
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise InputError(
            f"The embedder {model} needs sentence-transformers to run here. Install critgraph's local extra, "
            "or name a server that offers the model."
        ) from error
    try:
        loaded: SentenceTransformer = SentenceTransformer(str(Path(model).expanduser()) if model[0] == "~" else model)
    except Exception as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"The embedder {model} could not be loaded: {cause}.") from error
    return loaded
