"""Options that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from critgraph.config import Config

DEFAULT_CONFIG = Path("critgraph.toml")
ConfigFile = Annotated[Path, Option("--config", help="The TOML file that names the task, bank and models.")]
Bank = Annotated[
    str | None,
    Option("--bank", help="A folder, a Chroma server's URL or starter:math. Default: the config's."),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def load(config: Path) -> "Config":
    from critgraph.config import load_config

    return load_config(config)


def bank_location(bank: str | None, config: Path) -> str:
    """`--bank`, or else the config's bank."""
    from critgraph.errors import InputError

    location = bank if bank is not None else load(config).bank if config.exists() else None
    if location is None:
        raise InputError(f"Name the bank with --bank FOLDER_OR_URL, or with bank = in {config}.")
    return location
