"""A `ChatOpenAI` whose defaults are safe against vLLM and other compatible servers."""

import os
import ssl
from functools import cache
from typing import Any
from urllib.parse import unquote, urlsplit

import httpx2
import openai
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_openai import ChatOpenAI
from pydantic import PrivateAttr, SecretStr

from critgraph.errors import InputError
from critgraph.validation import at_least

TIMEOUT = 300.0
MAX_TOKENS = 2048
MAX_RETRIES = 2
NO_KEY = "EMPTY"
_CONNECT_TIMEOUT = 10.0
_CLIENTS = {"http_client", "http_async_client"}


class Endpoint(ChatOpenAI):
    """The model that `endpoint` returns. Reasoning is in `additional_kwargs["reasoning_content"]`."""

    _refused: set[str] = PrivateAttr(default_factory=set)

    @property
    def refused(self) -> set[str]:
        """Optional request fields that this server turned down. Copies of the model share it."""
        return self._refused

    def served_models(self) -> list[str]:
        """The names that the server offers."""
        return [model.id for model in self.root_client.models.list(extra_headers=self._headers()).data]

    def embed(self, texts: list[str]) -> list[list[float]]:
        """The texts' vectors, where the model is an embedder."""
        reply = self.root_client.embeddings.create(
            model=self.model_name, input=texts, encoding_format="float", extra_headers=self._headers()
        )
        return [item.embedding for item in sorted(reply.data, key=lambda item: item.index)]

    def _get_request_payload(
        self, input_: LanguageModelInput, *, stop: list[str] | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        payload = super()._get_request_payload(input_, stop=stop, **kwargs)
        payload["extra_body"] = {**(self.extra_body or {}), **(kwargs.get("extra_body") or {})}
        payload["extra_headers"] = {**self._headers(), **payload.get("extra_headers", {})}
        # Several compatible servers ignore the newer name, and would run without a limit.
        if "max_completion_tokens" in payload and not _is_openai(self.openai_api_base or ""):
            payload["max_tokens"] = payload.pop("max_completion_tokens")
        return payload

    def _headers(self) -> dict[str, str | openai.Omit]:
        """Overrides for those that the SDK fills from the environment, where they are meant for OpenAI."""
        ambient = [line.partition(":")[0].strip() for line in _custom_headers()]
        names = [] if _is_openai(self.openai_api_base or "") else ["OpenAI-Organization", "OpenAI-Project", *ambient]
        headers: dict[str, str | openai.Omit] = dict.fromkeys(names, openai.omit)
        # With each request, since default_headers would show the key wherever the model is printed.
        headers |= {name: f"Bearer {self.root_client.api_key}" for name in ambient if name.lower() == "authorization"}
        own = {name.lower() for name in self.default_headers or {}}
        return {name: value for name, value in headers.items() if name.lower() not in own}

    def _create_chat_result(
        self, response: dict[str, Any] | openai.BaseModel, generation_info: dict[str, Any] | None = None
    ) -> ChatResult:
        result = super()._create_chat_result(response, generation_info)
        raw = response if isinstance(response, dict) else response.model_dump(warnings=False)
        for generation, choice in zip(result.generations, raw["choices"], strict=True):
            _keep_reasoning(choice["message"], generation.message)
        return result

    def _convert_chunk_to_generation_chunk(
        self, chunk: dict[str, Any], default_chunk_class: type, base_generation_info: dict[str, Any] | None
    ) -> ChatGenerationChunk | None:
        piece = super()._convert_chunk_to_generation_chunk(chunk, default_chunk_class, base_generation_info)
        if piece and chunk.get("choices"):
            _keep_reasoning(chunk["choices"][0].get("delta") or {}, piece.message)
        return piece


def endpoint(
    model: str,
    base_url: str,
    *,
    api_key: str | None = None,
    api_key_env: str | None = None,
    temperature: float | None = 0.0,
    max_tokens: int = MAX_TOKENS,
    timeout: float = TIMEOUT,
    max_retries: int = MAX_RETRIES,
    **settings: Any,
) -> Endpoint:
    """A chat model behind an OpenAI-compatible URL.

    Args:
        model: The name under which the server offers the model.
        base_url: Such as `http://localhost:8000/v1`. A URL with no path gets `/v1`.
        api_key: The server's key. With none, `OPENAI_API_KEY` is used for api.openai.com only.
        api_key_env: The environment variable that holds the key.
        temperature: Greedy by default. `None` leaves it to the server.
        max_tokens: The limit on output, reasoning included.
        timeout: Seconds to wait for each try.
        max_retries: Further tries after a timeout, a lost connection, a 429 or a 5xx.
        **settings: Any other `ChatOpenAI` setting, such as `top_p`, `seed` or `extra_body`.
    """
    base_url = api_url(base_url)
    at_least(1, max_tokens=max_tokens)
    at_least(0, max_retries=max_retries)
    if not timeout or timeout < 0:
        raise InputError(f"timeout must be a positive number of seconds, not {timeout!r}.")
    known = {field.alias or name for name, field in Endpoint.model_fields.items()} | {*Endpoint.model_fields}
    for name in settings.keys() - known:
        raise InputError(
            f"ChatOpenAI has no setting {name!r}. An option of the server goes in extra_body, "
            f"as in extra_body={{{name!r}: ...}}."
        )
    key = _key(base_url, api_key, api_key_env)
    # In the URL, a password would be logged with each request. Clients of the user's own can get it no other way.
    base_url, login = (base_url, None) if settings.keys() & _CLIENTS else _without_login(base_url)
    limit = httpx2.Timeout(timeout, connect=min(timeout, _CONNECT_TIMEOUT))
    defaults = {
        "use_responses_api": False,
        "stream_usage": True,
        "require_finish_signal": True,
        "openai_proxy": None,
        "http_client": openai.DefaultHttpxClient(auth=login, verify=_trust(), limits=_pool(keep_alive=100)),
        # A kept connection belongs to the loop that opened it, and fails under the next asyncio.run.
        "http_async_client": openai.DefaultAsyncHttpxClient(auth=login, verify=_trust(), limits=_pool(keep_alive=0)),
    }
    built = Endpoint(
        model=model,
        base_url=base_url,
        api_key=SecretStr(key),
        temperature=temperature,
        max_completion_tokens=max_tokens,
        timeout=timeout,
        max_retries=max_retries,
        **(defaults | settings),
    )
    for client in (built.root_client, built.root_async_client):
        client.timeout = limit
        client.admin_api_key = None
    return built


def api_url(base_url: str) -> str:
    """A checked base URL, ending in `/v1` if it had no path."""
    try:
        parts = urlsplit(str(base_url))
        usable = parts.scheme in {"http", "https"} and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError("base_url must be a URL such as http://localhost:8000/v1.")
    return parts._replace(path=parts.path.rstrip("/") or "/v1").geturl()


def _without_login(url: str) -> tuple[str, tuple[str, str] | None]:
    parts = urlsplit(url)
    login = None if parts.username is None else (unquote(parts.username), unquote(parts.password or ""))
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(), login


def _key(base_url: str, api_key: str | None, api_key_env: str | None) -> str:
    if api_key and api_key_env:
        raise InputError("Give api_key or api_key_env, not both.")
    variable = api_key_env or ("OPENAI_API_KEY" if _is_openai(base_url) and not api_key else None)
    if variable and not os.environ.get(variable):
        named = variable if variable.isidentifier() else "that api_key_env names"
        raise InputError(f"The environment variable {named} is not set. It must hold the server's key.")
    key = (os.environ[variable] if variable else api_key or NO_KEY).strip()
    if not (key and key.isascii() and key.isprintable()):
        raise InputError("The server's key is blank, or has a line break or a character that is not ASCII in it.")
    return key


def _is_openai(base_url: str) -> bool:
    parts = urlsplit(base_url)
    return parts.scheme == "https" and f".{parts.hostname}".endswith(".api.openai.com")


def _custom_headers() -> list[str]:
    return [line for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines() if ":" in line]


def _keep_reasoning(raw: dict[str, Any], message: BaseMessage) -> None:
    if reasoning := raw.get("reasoning") or raw.get("reasoning_content"):
        message.additional_kwargs["reasoning_content"] = reasoning


def _pool(keep_alive: int) -> httpx2.Limits:
    return httpx2.Limits(max_connections=None, max_keepalive_connections=keep_alive)


@cache
def _trust() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
