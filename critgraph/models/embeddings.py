"""An embedder behind an OpenAI-compatible URL."""

from langchain_core.embeddings import Embeddings

from critgraph.models.endpoints import endpoint

TIMEOUT = 30.0
_BATCH = 32  # the most that Text Embeddings Inference takes by default


class ServedEmbeddings(Embeddings):
    """Sends text to a server's `/embeddings`. The URL, the key and the headers are treated as by `endpoint`."""

    def __init__(self, model: str, base_url: str, *, api_key_env: str | None = None, timeout: float = TIMEOUT) -> None:
        self.model = model
        self._server = endpoint(model, base_url, api_key_env=api_key_env, timeout=timeout, max_retries=1)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        batches = (texts[first : first + _BATCH] for first in range(0, len(texts), _BATCH))
        return [vector for batch in batches for vector in self._server.embed(batch)]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]
