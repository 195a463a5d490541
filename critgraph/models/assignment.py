"""Which model plays which stage."""

from collections.abc import Mapping
from copy import copy
from typing import Any, Literal, get_args

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable

from critgraph.errors import InputError
from critgraph.models.agents import AgentModel
from critgraph.models.endpoints import MAX_RETRIES, MAX_TOKENS, TIMEOUT
from critgraph.models.faults import model_name
from critgraph.validation import of_type, unknown

Stage = Literal["trial", "predictor", "generator", "critic", "refiner", "labeller"]
STAGES: tuple[Stage, ...] = get_args(Stage)
Model = BaseChatModel | str
Generator = Model | Runnable[Any, Any]


class Models:
    """A model per stage: any `BaseChatModel`, or a string for `init_chat_model`.

    An unset refiner, labeller or critic is the generator. An unset predictor is the critic if one
    is set, then the trial model, then the generator. An unset trial skips that stage.

    The generator may be an agent or any runnable. It then stands in for no other stage, since that
    would run its tools again. The middleware needs no generator: it has the agent's model.

    `choices` are further models, by name, that a caller may swap in for one call.
    """

    def __init__(
        self,
        generator: Generator | None = None,
        *,
        trial: Model | None = None,
        predictor: Model | None = None,
        critic: Model | None = None,
        refiner: Model | None = None,
        labeller: Model | None = None,
        choices: Mapping[str, Model] | None = None,
    ) -> None:
        self.generator = None if generator is None else answering_model(generator, "generator")
        self.trial = _optional(trial, "trial")
        self.predictor = _optional(predictor, "predictor")
        self.critic = _optional(critic, "critic")
        self.refiner = _optional(refiner, "refiner")
        self.labeller = _optional(labeller, "labeller")
        of_type(Mapping | None, "a dict of names and models", choices=choices)
        self.choices = {name: chat_model(model, f"choice {name!r}") for name, model in (choices or {}).items()}

    def get(self, stage: Stage) -> BaseChatModel | None:
        """The model that plays `stage`, whether it was set or stands in."""
        stand_in = (self.critic or self.trial) if stage == "predictor" else None
        generator = None if getattr(self.generator, "may_run_tools", False) else self.generator
        return getattr(self, stage) or stand_in or generator

    def __getitem__(self, stage: Stage) -> BaseChatModel:
        if (model := self.get(stage)) is None:
            why = " An agent cannot stand in for it, because it would run its tools again." if self.generator else ""
            raise InputError(f"No {stage} is set.{why} Give one, as in Models({stage}=...).")
        return model

    def replacing(self, **stages: BaseChatModel | None) -> "Models":
        """A copy with other models for some stages."""
        changed = copy(self)
        vars(changed).update(stages)
        return changed

    def around(self, model: BaseChatModel) -> "Models":
        """A copy with an agent's own model as the generator. The one that was set remains a choice."""
        changed = self.replacing(generator=model)
        if self.generator and not isinstance(self.generator, AgentModel):
            changed.choices = {model_name(self.generator): self.generator} | self.choices
        return changed

    def named(self, names: Mapping[Any, object]) -> dict[str, BaseChatModel]:
        """The configured model for each stage's name: one of `choices`, or a stage's model by its served name."""
        assigned = (model for stage in STAGES if (model := getattr(self, stage)) and not isinstance(model, AgentModel))
        known = {model_name(model): model for model in reversed(list(assigned))} | self.choices
        for stage, name in names.items():
            if stage not in STAGES:
                raise unknown("stage", stage, STAGES)
            # The value is not repeated, as it may hold a key.
            if not (isinstance(name, str) and name in known):
                raise InputError(f"The {stage} must be the name of a configured model: {', '.join(known) or 'none'}.")
        return {stage: known[str(name)] for stage, name in names.items()}


def answering_model(model: Generator, stage: str, **agent_settings: Any) -> BaseChatModel:
    """A chat model, a name or any other runnable, as a chat model."""
    if isinstance(model, Runnable) and not isinstance(model, BaseChatModel):
        return AgentModel.of(model, **agent_settings)
    return chat_model(model, stage)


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
