"""`critgraph bank`: looking after lessons."""

import json
import sys
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from critgraph.cli.compare import compare
from critgraph.cli.options import DEFAULT_CONFIG, Bank, ConfigFile, Json, bank_location, load
from critgraph.cli.output import excerpt, say, say_json, section, table
from critgraph.errors import InputError

if TYPE_CHECKING:
    from critgraph.bank import CritBank

app = typer.Typer(help="Build a bank and look after its lessons.", no_args_is_help=True, rich_markup_mode=None)
OnlyScope = Annotated[str | None, Option("--scope", help="Only the lessons that this scope owns.")]


def _open(bank: str | None, config: Path, *, create: bool = False) -> "CritBank":
    from critgraph.bank import CritBank

    return CritBank(bank_location(bank, config), create=create)


def _owner(scope: str | None, bank: str | None, config: Path) -> str | None:
    """Lessons for the config's bank go to the config's scope, not to everyone."""
    return load(config).scope if scope is None and bank is None and config.exists() else scope


@app.command()
def add(
    question: Annotated[str, Option()],
    mistake: Annotated[str, Option(help="The wrong answer.")],
    critique: Annotated[str, Option(help="What went wrong, and how to avoid it.")],
    mode: Annotated[list[str] | None, Option("--mode", "--modes", help="Repeat it, or use commas.")] = None,
    tool: Annotated[list[str] | None, Option(help="A tool whose failure should bring it up. Repeatable.")] = None,
    correction: Annotated[str | None, Option(help="The right answer.")] = None,
    scope: Annotated[str | None, Option(help="Whose lesson it is. Default: shared.")] = None,
    source_model: Annotated[str | None, Option(help="The model that made the mistake.")] = None,
    labelled_by: Annotated[str | None, Option(help="Who wrote the critique.")] = None,
    bank: Bank = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Add one lesson, and print its id."""
    from critgraph.bank import Lesson

    modes = [name for names in mode or [] for name in names.split(",") if name.strip()]
    origin = {"source_model": source_model, "labelled_by": labelled_by, "tools": tool or []}
    texts = {"question": question, "mistake": mistake, "critique": critique, "correction": correction}
    given = Lesson.parse(texts | origin | {"modes": modes, "scope": _owner(scope, bank, config)}, "The lesson")
    [lesson] = _open(bank, config, create=True).add_many([given])
    say_json(lesson.to_json()) if as_json else say(lesson.id)


@app.command("list")
def list_lessons(
    mode: Annotated[str | None, Option(help="Only lessons with this mode.")] = None,
    scope: OnlyScope = None,
    pending: Annotated[bool, Option("--pending", help="Only lessons that await approval.")] = False,
    limit: Annotated[int | None, Option(min=0, help="At most this many.")] = None,
    bank: Bank = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """List lessons, oldest first."""
    matching = (item for item in _open(bank, config) if scope in (None, item.scope) and mode in (None, *item.modes))
    lessons = islice((item for item in matching if not pending or item.status == "pending"), limit)
    if as_json:
        say_json([lesson.to_json() for lesson in lessons])
        return
    for item in lessons:
        marks = [
            *([f"scope {item.scope}"] if item.scope else []),
            *(["pending"] if item.status == "pending" else []),
        ]
        say(f"{item.id}  {excerpt(item.question)}  [{', '.join(item.modes)}]" + "".join(f" ({m})" for m in marks))


@app.command()
def show(id: str, bank: Bank = None, config: ConfigFile = DEFAULT_CONFIG, as_json: Json = False) -> None:
    """Show one lesson in full."""
    lesson = _open(bank, config).get(id)
    if as_json:
        say_json(lesson.to_json())
        return
    history = "\n".join(f"{turn.role}: {turn.content}" for turn in lesson.history)
    shown = lesson.to_json() | {"modes": ", ".join(lesson.modes), "tools": ", ".join(lesson.tools), "history": history}
    for name, value in shown.items():
        if value:
            section(name, value)


@app.command()
def approve(
    ids: list[str],
    by: Annotated[str | None, Option(help="Who confirms them.")] = None,
    bank: Bank = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Make pending lessons active."""
    approved = _open(bank, config).approve(*ids, by=by)
    say_json({"approved": sorted(item.id for item in approved)}) if as_json else say(f"Approved {len(approved)}.")


@app.command()
def remove(ids: list[str], bank: Bank = None, config: ConfigFile = DEFAULT_CONFIG, as_json: Json = False) -> None:
    """Delete lessons by id."""
    _open(bank, config).remove(*ids)
    say_json({"removed": sorted(set(ids))}) if as_json else say(f"Removed {len(set(ids))}.")


@app.command("import")
def import_lessons(
    file: Annotated[str, Argument(help="JSON Lines, JSON, CSV or TSV, or starter:math.")],
    scope: Annotated[str | None, Option(help="The scope of rows that have none. Default: shared.")] = None,
    modes: Annotated[Path | None, Option(help="A file of modes' names and descriptions.")] = None,
    bank: Bank = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Add the lessons in a file. One bad row stops it before anything is written."""
    from critgraph.bank.files import read_import, read_modes

    scope = _owner(scope, bank, config)
    lessons, stated, described = read_import(file, scope)
    described |= read_modes(modes) if modes else {}
    opened = _open(bank, config, create=True)
    imported = len(opened.add_many(lessons, replacing=stated))
    opened.describe_modes(described, scope=scope)
    counts = {"imported": imported, "lessons": len(opened)}
    say_json(counts) if as_json else say("Imported {imported}. The bank holds {lessons}.".format(**counts))


@app.command()
def export(
    scope: OnlyScope = None,
    modes: Annotated[bool, Option("--modes", help="Export the modes and their descriptions instead.")] = False,
    as_csv: Annotated[bool, Option("--csv", help="Export lessons as CSV, for a spreadsheet.")] = False,
    bank: Bank = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Annotated[bool, Option("--json", help="No effect: the output is JSON Lines already.")] = False,
) -> None:
    """Print every lesson as one line of JSON."""
    from critgraph.bank.files import as_csv_lines

    if as_csv and (modes or as_json):
        raise InputError("--csv goes with neither --modes nor --json.")
    opened = _open(bank, config)
    lessons = (item for item in opened if scope in (None, item.scope))
    if as_csv:
        sys.stdout.buffer.writelines(line.encode() for line in as_csv_lines(lessons))
        return
    described = ({"name": name, "description": text} for name, text in opened.described_modes(scope).items())
    for row in described if modes else (item.to_json() for item in lessons):
        print(json.dumps(row))


@app.command()
def stats(
    scope: Annotated[str | None, Option(help="Only this scope's lessons and the shared ones.")] = None,
    bank: Bank = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Count lessons by mode, source model and scope."""
    counts = _open(bank, config).stats(scope)
    if as_json:
        say_json(counts)
        return
    say("{lessons} lessons: {shared} shared, {pending} pending. Format {format}, embedder {embedder}.".format(**counts))
    for key in ("modes", "source_models", "scopes"):
        if counts[key]:
            say()
            table([key.replace("_", " "), "lessons"], counts[key].items())


app.command()(compare)
