"""The TOML file that names the task, the bank and a model per stage."""

import os
import tomllib
from difflib import get_close_matches
from inspect import signature
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import field_validator

from critgraph.bank import CritBank
from critgraph.bank.embedders import EmbedderConfig, open_with
from critgraph.budget import Budget
from critgraph.errors import InputError
from critgraph.importing import load_object
from critgraph.models.config import ModelConfig
from critgraph.models.rates import Rate
from critgraph.ready import STARTER
from critgraph.validation import Checked, unknown

if TYPE_CHECKING:
    from critgraph.models.assignment import Models
    from critgraph.tasks import Task

_GRAPH_OPTIONS = {
    *("method", "rounds", "votes", "scope", "system_prompt", "prompts"),
    *("k", "lesson_tokens", "layout", "source_models", "retry", "min_confidence", "tuned"),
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
    embedder: EmbedderConfig | None = None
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
    retry: str | None = None
    min_confidence: float | None = None
    tuned: bool | None = None
    source_models: list[str] | None = None
    costs: dict[str, Rate] = {}

    @field_validator("task", mode="before")
    @classmethod
    def _known_task(cls, task: object) -> dict[str, Any]:
        """A name stands for a table with only that name."""
        table = dict(task) if isinstance(task, dict) else {"name": task}
        if "name" not in table:
            typos = [key for key in table if get_close_matches(str(key).lower(), ["name"])]
            raise unknown("key", typos[0], ["name"]) if typos else InputError('It needs a name, as in name = "sql".')
        name = str(table.pop("name"))
        name = name if ":" in name else name.lower()
        parameters = signature(_task_class(name)).parameters
        for key in table.keys() - parameters.keys():
            raise unknown("key", key, ["name", *parameters])
        for key, parameter in parameters.items():
            if parameter.default is parameter.empty and key not in table:
                raise InputError(f'This task needs a {key}. Write task = {{ name = "{name}", {key} = "..." }}.')
        return {"name": name, **table}

    @field_validator("embedder", mode="before")
    @classmethod
    def _embedder_by_name(cls, embedder: object) -> object:
        return EmbedderConfig.from_option(embedder) if isinstance(embedder, str) else embedder

    def with_task(self, name: str | None) -> Self:
        """With the task that a command names. The config's own settings for that task stay."""
        if name is None or (table := task_table(name))["name"] == self.task["name"]:
            return self
        return self.model_copy(update={"task": self.parse({"models": {}, "task": table}, "--task").task})

    def fitted_to(self, questions: str) -> Self:
        """With a named benchmark's own task, unless the file has the same kind of task with its settings."""
        from critgraph.evaluation.datasets import named_by
        from critgraph.tasks import TASKS

        if not (benchmark := named_by(questions)):
            return self
        own = type(benchmark.task())
        if issubclass(_task_class(self.task["name"]), own):
            return self
        name = own.__name__.lower()
        return self.model_copy(update={"task": {"name": name if name in TASKS else f"{own.__module__}:{own.__name__}"}})

    def create_task(self) -> "Task":
        return _task_class(self.task["name"])(**{key: value for key, value in self.task.items() if key != "name"})

    def create_models(self) -> "Models":
        from critgraph.models.assignment import Models

        choices = {name: table.endpoint(f"choices.{name}") for name, table in self.models.choices.items()}
        return Models(
            choices=choices, **{stage: table.endpoint(stage) for stage, table in self.models.stages().items()}
        )

    def open_bank(self, *, create: bool = True) -> CritBank:
        """The file's bank, with its embedder."""
        if not self.bank:
            raise InputError("The config names no bank.")
        return open_with(self.bank, self.embedder, create=create)

    def create_graph(self, **overrides: Any) -> Any:
        """The graph that the file describes. `overrides` are arguments of `create_graph`."""
        from critgraph.graph import create_graph

        return create_graph(self.create_models(), **self._options(_GRAPH_OPTIONS, overrides))

    def create_middleware(self, **overrides: Any) -> Any:
        """The same as middleware. The agent has its own model and system prompt."""
        from critgraph.middleware import CritMiddleware

        overrides = {"models": self.create_models()} | overrides
        return CritMiddleware(**self._options(_GRAPH_OPTIONS - {"system_prompt"}, overrides))

    def evaluation_options(self) -> dict[str, Any]:
        """The arguments of `evaluate` and `sweep` that the file gives, apart from the bank."""
        served = {table.model: table.serve.billions for _, table in self.models.tables() if table.serve}
        costs = {model: Rate(billions=size) for model, size in served.items() if size} | self.costs
        options = self._options(_GRAPH_OPTIONS, {"bank": None, "models": self.create_models(), "costs": costs})
        return {key: value for key, value in options.items() if key != "bank"}

    def save(self, path: Path) -> Path:
        """Write the file and give its path, which has a number added if a different file is there already."""
        import tomli_w

        values = self.model_dump(mode="json", exclude_none=True, exclude_defaults=True)
        data = tomli_w.dumps(values).encode()
        paths = (path if number == 1 else path.with_stem(f"{path.stem}-{number}") for number in count(1))
        free = next(file for file in paths if not file.exists() or file.read_bytes() == data)
        free.write_bytes(data)
        return free

    def _options(self, names: set[str], overrides: dict[str, Any]) -> dict[str, Any]:
        options = {"task": self.create_task(), **self.model_dump(include=names, exclude_none=True)}
        if self.budget:
            options["budget"] = Budget(**self.budget.model_dump())
        if self.bank and "bank" not in overrides:
            options["bank"] = self.open_bank()
        return options | overrides


def task_table(name: str, folder: Path = Path()) -> dict[str, Any]:
    """The table for a task's name. A file of the user's is given its whole path."""
    source, _, class_name = name.rpartition(":")
    if source.endswith(".py"):
        return {"name": f"{(folder / Path(source).expanduser()).absolute()}:{class_name}"}
    return {"name": name if source else name.lower()}


def _task_class(name: str) -> type["Task"]:
    from critgraph.tasks import TASKS, Task

    if ":" not in name and name not in TASKS:
        raise unknown("task", name, TASKS)
    found = TASKS.get(name) or load_object(name)
    if not (isinstance(found, type) and issubclass(found, Task)):
        raise InputError(f"{name} must be a subclass of critgraph.tasks.Task.")
    return found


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
    embedder = values.get("embedder")
    table = {"model": embedder} if isinstance(embedder, str) else embedder
    if isinstance(table, dict) and str(table.get("model")).startswith(("./", "../")):
        values["embedder"] = table | {"model": str(file.absolute().parent / table["model"])}
    task = values.get("task")
    if isinstance(task, str):
        values["task"] = task_table(task, file.parent)
    elif isinstance(task, dict) and isinstance(task.get("name"), str):
        task |= task_table(task["name"], file.parent)
    for key in ("database", "schema"):
        if isinstance(task, dict) and isinstance(task.get(key), str):
            task[key] = file.absolute().parent / Path(task[key]).expanduser()
    return Config.parse(values, str(file))
