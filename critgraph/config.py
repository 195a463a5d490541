"""The TOML file that names the task, the bank and a model per stage."""

import os
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import field_validator

from critgraph.errors import InputError
from critgraph.models.config import ModelConfig
from critgraph.ready import STARTER
from critgraph.validation import Checked, unknown

if TYPE_CHECKING:
    from critgraph.models.assignment import Models
    from critgraph.tasks import Task

_GRAPH_OPTIONS = {
    *("method", "rounds", "scope", "system_prompt", "prompts"),
    *("k", "lesson_tokens", "layout", "source_models"),
}


class StageConfigs(Checked, frozen=True):
    """The `[models]` tables. `weak` lists the models that a build learns from."""

    generator: ModelConfig
    trial: ModelConfig | None = None
    predictor: ModelConfig | None = None
    critic: ModelConfig | None = None
    refiner: ModelConfig | None = None
    labeller: ModelConfig | None = None
    weak: list[ModelConfig] = []

    def stages(self) -> dict[str, ModelConfig]:
        """The tables that are present, but for `weak`."""
        return {stage: table for stage, table in self if isinstance(table, ModelConfig)}

    def tables(self) -> list[tuple[str, ModelConfig]]:
        """Every table with its name."""
        return [*self.stages().items(), *(("weak", table) for table in self.weak)]


class Config(Checked, frozen=True):
    """A config file. Options that it leaves out keep the defaults of `create_graph`."""

    models: StageConfigs
    task: str = "text"
    bank: str | None = None
    method: str | None = None
    rounds: int | None = None
    scope: str | None = None
    system_prompt: str | None = None
    prompts: dict[str, str] | None = None
    k: int | None = None
    lesson_tokens: int | None = None
    layout: str | None = None
    source_models: list[str] | None = None

    @field_validator("task")
    @classmethod
    def _known_task(cls, name: str) -> str:
        from critgraph.tasks import TASKS

        if name.lower() not in TASKS:
            raise unknown("task", name, TASKS)
        return name.lower()

    def create_task(self) -> "Task":
        from critgraph.tasks import TASKS

        return TASKS[self.task]()

    def create_models(self) -> "Models":
        from critgraph.models.assignment import Models

        return Models(**{stage: table.endpoint(stage) for stage, table in self.models.stages().items()})

    def create_graph(self, **overrides: Any) -> Any:
        """The graph that the file describes. `overrides` are arguments of `create_graph`."""
        from critgraph.bank import CritBank
        from critgraph.graph import create_graph

        options = {"task": self.create_task(), **self.model_dump(include=_GRAPH_OPTIONS, exclude_none=True)}
        if self.bank and "bank" not in overrides:
            options["bank"] = CritBank(self.bank)
        return create_graph(self.create_models(), **(options | overrides))


def load_config(path: str | os.PathLike[str] = "critgraph.toml") -> Config:
    """Read a config file. A bank's folder is taken as relative to the file."""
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
    return Config.parse(values, str(file))
