"""Which model plays which stage."""

from typing import Literal, get_args

from langchain_core.language_models import BaseChatModel

from critgraph.errors import InputError
from critgraph.models.endpoints import MAX_RETRIES, MAX_TOKENS, TIMEOUT

Stage = Literal["trial", "predictor", "generator", "critic", "refiner", "labeller"]
STAGES: tuple[Stage, ...] = get_args(Stage)
Model = BaseChatModel | str


class Models:
    """A model per stage: any `BaseChatModel`, or a string for `init_chat_model`.

    An unset refiner, labeller or critic is the generator. An unset predictor is the critic if one
    is set, then the trial model, then the generator. An unset trial skips that stage.
    """

    def __init__(
        self,
        generator: Model,
        *,
        trial: Model | None = None,
        predictor: Model | None = None,
        critic: Model | None = None,
        refiner: Model | None = None,
        labeller: Model | None = None,
    ) -> None:
        self.generator = chat_model(generator, "generator")
        self.trial = _optional(trial, "trial")
        self.predictor = _optional(predictor, "predictor")
        self.critic = _optional(critic, "critic")
        self.refiner = _optional(refiner, "refiner")
        self.labeller = _optional(labeller, "labeller")

    def __getitem__(self, stage: Stage) -> BaseChatModel:
        """The model that plays `stage`, whether it was set or stands in."""
        stand_in = (self.critic or self.trial) if stage == "predictor" else None
        return getattr(self, stage) or stand_in or self.generator


def chat_model(model: Model, stage: str) -> BaseChatModel:
    """`model` as a chat model. A string gets the same limits as an endpoint."""
    if isinstance(model, BaseChatModel):
        return model
    if not isinstance(model, str) or not model:
        raise InputError(f"The {stage} must be a chat model or its name, not {type(model).__name__}.")
    advice = f"For a model on your own server, use endpoint({model!r}, base_url=...)."
    # LangChain would send a repository name such as mistralai/... to that vendor's paid API.
    if "/" in model.partition(":")[0]:
        raise InputError(f"The {stage} {model!r} names no provider. {advice}")
    from langchain.chat_models import init_chat_model

    try:
        return init_chat_model(model, timeout=TIMEOUT, max_tokens=MAX_TOKENS, max_retries=MAX_RETRIES)
    except Exception as error:
        raise InputError(f"The {stage} {model!r} could not be set up: {error} {advice}") from error


def _optional(model: Model | None, stage: str) -> BaseChatModel | None:
    return None if model is None else chat_model(model, stage)
