"""One model's table in a config file."""

from typing import TYPE_CHECKING, Any

from pydantic import Field

from critgraph.errors import InputError
from critgraph.validation import Checked

if TYPE_CHECKING:
    from critgraph.models.endpoints import Endpoint


class Serving(Checked, frozen=True):
    """How `critgraph serve` runs a model on GPUs."""

    gpus: list[int] = Field(default=[0], min_length=1)
    billions: float | None = Field(default=None, gt=0)
    gpu_memory: float | None = Field(default=None, gt=0, le=1)
    max_model_len: int | None = Field(default=None, gt=0)
    tool_parser: str | None = None
    vllm_args: list[str] = []


class ModelConfig(Checked, frozen=True):
    """One `[models.STAGE]` table: the arguments of `endpoint`, and how to serve the model."""

    model: str
    base_url: str
    api_key_env: str | None = None
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: list[str] | None = None
    max_tokens: int | None = None
    timeout: float | None = None
    max_retries: int | None = None
    extra_body: dict[str, Any] | None = None
    serve: Serving | None = None

    def endpoint(self, table: str) -> "Endpoint":
        from critgraph.models.endpoints import endpoint

        try:
            return endpoint(**self.model_dump(exclude={"serve"}, exclude_none=True))
        except InputError as error:
            raise InputError(f"[models.{table}]: {error}") from None
