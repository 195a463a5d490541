"""Options that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from critgraph.errors import InputError

if TYPE_CHECKING:
    from critgraph.config import Config


def _expanded(path: Path) -> Path:
    return Path(path).expanduser()


DEFAULT_CONFIG = Path("critgraph.toml")
ConfigFile = Annotated[Path, Option("--config", help="The TOML file that names the task, bank and models.")]
Bank = Annotated[
    str | None,
    Option("--bank", help="A folder, a Chroma server's URL or starter:math. Default: the config's."),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Data = Annotated[Path | None, Option(help="A folder that holds the benchmark. Default: download it.")]
Limit = Annotated[int | None, Option(help="Use only the first so many questions.")]
Concurrency = Annotated[int, Option(help="Questions in flight at once.")]
QuestionColumn = Annotated[str | None, Option(help="Default: question, or the task's usual names.")]
AnswerColumn = Annotated[str | None, Option(help="Default: answer, or the task's usual names.")]
SolutionColumn = Annotated[str | None, Option(help="A worked solution. Default: solution.")]
Out = Annotated[
    Path, Option(help="The folder for the results, and for the replies that a later run reuses.", callback=_expanded)
]
Fresh = Annotated[bool, Option("--fresh", help="Forget the replies of earlier runs.")]


def load(config: Path) -> "Config":
    from critgraph.config import load_config

    return load_config(config)


def bank_location(bank: str | None, config: Path) -> str:
    """`--bank`, or else the config's bank."""
    location = bank if bank is not None else load(config).bank if config.exists() else None
    if location is None:
        raise InputError(f"Name the bank with --bank FOLDER_OR_URL, or with bank = in {config}.")
    return location
