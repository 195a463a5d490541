"""The default embedder: all-MiniLM-L6-v2 in 8-bit ONNX, without torch."""

import os
import threading
from functools import cache
from typing import Any, cast

import numpy as np
from langchain_core.embeddings import Embeddings

from critgraph.bank.spelling import is_foreign, spelling_vector
from critgraph.bank.words import ends
from critgraph.errors import BankError

_WINDOW = 254  # tokens that the model was trained on, less its two markers
_MOST_WINDOWS = 8
_DIMENSIONS = 384
_MODEL_SHARE = 0.1  # of the similarity of two foreign texts, where the model still knows names and borrowed words
_loading = threading.Lock()


class MiniLM(Embeddings):
    """Downloads 23 MB from huggingface.co on first use.

    A long text is the mean of up to eight windows, from its start and its end, so that
    questions behind one long preamble still differ.

    The model reads only English, and takes any two texts in another language to be alike. So those are
    compared mostly by their spelling, which finds like wording within a language, but no translation.
    """

    model = "Xenova/all-MiniLM-L6-v2"

    def embed_query(self, text: str) -> list[float]:
        with _loading:
            tokenizer, session = _load(self.model)
        start, end = tokenizer.token_to_id("[CLS]"), tokenizer.token_to_id("[SEP]")
        total = np.zeros(_DIMENSIONS, np.float32)
        # One at a time: in a batch, the rounding to 8 bits would depend on the other texts.
        for window in _windows(tokenizer.encode(text, add_special_tokens=False).ids):
            ids = np.array([[start, *window, end]], np.int64)
            feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            total += session.run(None, feed)[0][0].sum(axis=0)
        if is_foreign(ends(text), lambda word: tokenizer.token_to_id(word) is not None):
            total *= _MODEL_SHARE**0.5 / np.linalg.norm(total)
            total += (1 - _MODEL_SHARE) ** 0.5 * spelling_vector(ends(text), _DIMENSIONS)
        vector: list[float] = (total / np.linalg.norm(total)).tolist()
        return vector

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return list(map(self.embed_query, texts))


def sending_text(embedder: Embeddings) -> Embeddings:
    """`OpenAIEmbeddings` sends OpenAI's token ids, which another server's model takes for other words."""
    if getattr(embedder, "openai_api_base", None) and getattr(embedder, "tiktoken_enabled", False):
        return cast(Embeddings, cast(Any, embedder).model_copy(update={"check_embedding_ctx_length": False}))
    return embedder


def _windows(ids: list[int]) -> list[list[int]]:
    half = _WINDOW * _MOST_WINDOWS // 2
    kept = ids if len(ids) <= 2 * half else ids[:half] + ids[-half:]
    return [kept[first : first + _WINDOW] for first in range(0, len(kept), _WINDOW)] or [[]]


@cache
def _load(repository: str) -> tuple[Any, Any]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from tokenizers import Tokenizer

    def fetch(name: str) -> str:
        cached = try_to_load_from_cache(repository, name)
        try:
            return cached if isinstance(cached, str) else hf_hub_download(repository, name)
        except Exception as error:
            raise BankError(
                f"The embedder {repository} could not be downloaded from huggingface.co ({error}). "
                "Connect once, or give the bank your own embedder."
            ) from error

    tokenizer = Tokenizer.from_file(fetch("tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    options = onnxruntime.SessionOptions()
    # Threads that spin while they wait double the time of a search on a busy machine.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return tokenizer, onnxruntime.InferenceSession(
        fetch("onnx/model_quantized.onnx"), options, ["CPUExecutionProvider"]
    )
