"""Options that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from critgraph.errors import InputError

if TYPE_CHECKING:
    from critgraph.bank import CritBank
    from critgraph.bank.embedders import EmbedderConfig
    from critgraph.config import Config


def _expanded(path: Path) -> Path:
    return Path(path).expanduser()


DEFAULT_CONFIG = Path("critgraph.toml")
ConfigFile = Annotated[Path, Option("--config", help="The TOML file that names the task, bank and models.")]
Bank = Annotated[
    str | None,
    Option("--bank", help="A folder, a Chroma server's URL or starter:math. Default: the config's."),
]
Embedder = Annotated[
    str | None,
    Option(metavar="MODEL[@URL]", help="The bank's embedder, local or behind a server. Default: the config's."),
]
By = Annotated[str | None, Option(help="Your name, for the bank's history. Default: your login name.")]
OnlyScope = Annotated[str | None, Option("--scope", help="Only the lessons that this scope owns.")]
SystemPromptFile = Annotated[Path | None, Option(help="A text file that holds the system prompt.")]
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


def named_embedder(bank: str | None, embedder: str | None, config: Path) -> "EmbedderConfig | None":
    """`--embedder`, or else the config's, unless `--bank` names another bank than the config does."""
    from critgraph.bank.embedders import EmbedderConfig

    if embedder is not None:
        return EmbedderConfig.from_option(embedder)
    if not config.exists():
        return None
    settings = load(config)
    if bank and settings.bank and Path(bank).expanduser().resolve() != Path(settings.bank).resolve():
        return None
    return settings.embedder


def open_bank(
    bank: str | None, embedder: str | None, config: Path, *, create: bool = False, embeds: bool = True
) -> "CritBank":
    """The bank that a command names. One that `embeds` nothing does not load the config's embedder."""
    from critgraph.bank.embedders import open_with

    location = bank_location(bank, config)
    return open_with(location, named_embedder(bank, embedder, config) if embeds or embedder else None, create=create)


def bank_for_a_job(bank: str | None, embedder: str | None, config: Path, *, create: bool = True) -> "CritBank | str":
    """The bank for a job. Given only a location, a job checks its file before it opens or makes one."""
    if named_embedder(bank, embedder, config):
        return open_bank(bank, embedder, config, create=create)
    return bank_location(bank, config)


def owner(scope: str | None, bank: str | None, config: Path) -> str | None:
    """Lessons for the config's bank go to the config's scope, not to everyone."""
    return load(config).scope if scope is None and bank is None and config.exists() else scope


def given_system_prompt(text: str | None, file: Path | None) -> str | None:
    """The text of `--system-prompt` or of `--system-prompt-file`."""
    if file is None:
        return text
    if text is not None:
        raise InputError("Give --system-prompt or --system-prompt-file, not both.")
    try:
        return file.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"--system-prompt-file must be a text file in UTF-8: {error}.") from None
