"""The TOML file that names the task, the bank and a model per stage."""

import os
import tomllib
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import field_validator

from critgraph.budget import Budget
from critgraph.errors import InputError
from critgraph.models.config import ModelConfig
from critgraph.ready import STARTER
from critgraph.validation import Checked, unknown

if TYPE_CHECKING:
    from critgraph.models.assignment import Models
    from critgraph.tasks import Task

_GRAPH_OPTIONS = {
    *("method", "rounds", "votes", "scope", "system_prompt", "prompts"),
    *("k", "lesson_tokens", "layout", "source_models"),
}


class StageConfigs(Checked, frozen=True):
    """The `[models]` tables. A build learns from `weak`, and a caller may swap in one of `choices`."""

    generator: ModelConfig | None = None
    trial: ModelConfig | None = None
    predictor: ModelConfig | None = None
    critic: ModelConfig | None = None
    refiner: ModelConfig | None = None
    labeller: ModelConfig | None = None
    weak: list[ModelConfig] = []
    choices: dict[str, ModelConfig] = {}

    def stages(self) -> dict[str, ModelConfig]:
        """The stages' tables that are present."""
        return {stage: table for stage, table in self if isinstance(table, ModelConfig)}

    def tables(self) -> list[tuple[str, ModelConfig]]:
        """Every table with its name."""
        choices = ((f"choices.{name}", table) for name, table in self.choices.items())
        return [*self.stages().items(), *(("weak", table) for table in self.weak), *choices]


class BudgetConfig(Checked, frozen=True):
    seconds: float | None = None
    tokens: int | None = None


class Config(Checked, frozen=True):
    """A config file. Options that it leaves out keep the defaults of `create_graph`."""

    models: StageConfigs
    task: dict[str, Any] = {"name": "text"}
    bank: str | None = None
    method: str | None = None
    rounds: int | None = None
    votes: int | None = None
    budget: BudgetConfig | None = None
    scope: str | None = None
    system_prompt: str | None = None
    prompts: dict[str, str] | None = None
    k: int | None = None
    lesson_tokens: int | None = None
    layout: str | None = None
    source_models: list[str] | None = None

    @field_validator("task", mode="before")
    @classmethod
    def _known_task(cls, task: object) -> dict[str, Any]:
        """A name stands for a table with only that name."""
        from critgraph.tasks import TASKS

        table = dict(task) if isinstance(task, dict) else {"name": task}
        if (name := str(table.pop("name", "")).lower()) not in TASKS:
            raise unknown("task", name, TASKS)
        parameters = signature(TASKS[name]).parameters
        for key in table.keys() - parameters.keys():
            raise unknown("key", key, ["name", *parameters])
        for key, parameter in parameters.items():
            if parameter.default is parameter.empty and key not in table:
                raise InputError(f'This task needs a {key}. Write task = {{ name = "{name}", {key} = "..." }}.')
        return {"name": name, **table}

    def create_task(self) -> "Task":
        from critgraph.tasks import TASKS

        return TASKS[self.task["name"]](**{key: value for key, value in self.task.items() if key != "name"})

    def create_models(self) -> "Models":
        from critgraph.models.assignment import Models

        choices = {name: table.endpoint(f"choices.{name}") for name, table in self.models.choices.items()}
        return Models(
            choices=choices, **{stage: table.endpoint(stage) for stage, table in self.models.stages().items()}
        )

    def create_graph(self, **overrides: Any) -> Any:
        """The graph that the file describes. `overrides` are arguments of `create_graph`."""
        from critgraph.graph import create_graph

        return create_graph(self.create_models(), **self._options(_GRAPH_OPTIONS, overrides))

    def create_middleware(self, **overrides: Any) -> Any:
        """The same as middleware. The agent has its own model and system prompt."""
        from critgraph.middleware import CritMiddleware

        overrides = {"models": self.create_models()} | overrides
        return CritMiddleware(**self._options(_GRAPH_OPTIONS - {"system_prompt"}, overrides))

    def _options(self, names: set[str], overrides: dict[str, Any]) -> dict[str, Any]:
        from critgraph.bank import CritBank

        options = {"task": self.create_task(), **self.model_dump(include=names, exclude_none=True)}
        if self.budget:
            options["budget"] = Budget(**self.budget.model_dump())
        if self.bank and "bank" not in overrides:
            options["bank"] = CritBank(self.bank)
        return options | overrides


def load_config(path: str | os.PathLike[str] = "critgraph.toml") -> Config:
    """Read a config file. A bank's folder and a task's files are taken as relative to it."""
    file = Path(path)
    try:
        values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the config file {file}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{file} is not TOML in UTF-8: {error}.") from None
    bank = values.get("bank")
    if isinstance(bank, str) and bank and "://" not in bank and not bank.startswith(STARTER):
        values["bank"] = str(file.absolute().parent / Path(bank).expanduser())
    task = values.get("task")
    for key in ("database", "schema"):
        if isinstance(task, dict) and isinstance(task.get(key), str):
            task[key] = file.absolute().parent / Path(task[key]).expanduser()
    return Config.parse(values, str(file))
