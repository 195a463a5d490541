"""`critgraph bank`, with its commands that move or count all of the lessons."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from critgraph.cli import lessons, upkeep
from critgraph.cli.compare import compare
from critgraph.cli.options import DEFAULT_CONFIG, Bank, By, ConfigFile, Embedder, Json, OnlyScope, open_bank, owner
from critgraph.cli.output import say, say_json, table
from critgraph.errors import InputError

app = typer.Typer(help="Build a bank and look after its lessons.", no_args_is_help=True, rich_markup_mode=None)
app.command()(lessons.add)
app.command("list")(lessons.list_lessons)
for command in (lessons.show, lessons.edit, lessons.approve, lessons.retire, lessons.remove):
    app.command()(command)
for chore in (upkeep.check, upkeep.history, upkeep.undo, upkeep.reembed):
    app.command()(chore)


@app.command("import")
def import_lessons(
    file: Annotated[str, Argument(help="JSON Lines, JSON, CSV or TSV, or starter:math.")],
    scope: Annotated[str | None, Option(help="The scope of rows that have none. Default: shared.")] = None,
    modes: Annotated[Path | None, Option(help="A file of modes' names and descriptions.")] = None,
    by: By = None,
    bank: Bank = None,
    embedder: Embedder = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Add the lessons in a file. One bad row stops it before anything is written."""
    from critgraph.bank.files import read_import, read_modes

    scope = owner(scope, bank, config)
    rows, described = read_import(file, scope)
    described |= read_modes(modes) if modes else {}
    opened = open_bank(bank, embedder, config, create=True)
    imported = len(opened.import_rows(rows, by=by))
    opened.describe_modes(described, scope=scope)
    counts = {"imported": imported, "lessons": len(opened)}
    say_json(counts) if as_json else say("Imported {imported}. The bank holds {lessons}.".format(**counts))


@app.command()
def export(
    scope: OnlyScope = None,
    modes: Annotated[bool, Option("--modes", help="Export the modes and their descriptions instead.")] = False,
    as_csv: Annotated[bool, Option("--csv", help="Export lessons as CSV, for a spreadsheet.")] = False,
    bank: Bank = None,
    embedder: Embedder = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Annotated[bool, Option("--json", help="No effect: the output is JSON Lines already.")] = False,
) -> None:
    """Print every lesson as one line of JSON."""
    from critgraph.bank.files import as_csv_lines

    if as_csv and (modes or as_json):
        raise InputError("--csv goes with neither --modes nor --json.")
    opened = open_bank(bank, embedder, config, embeds=False)
    chosen = (item for item in opened if scope in (None, item.scope))
    if as_csv:
        sys.stdout.buffer.writelines(line.encode() for line in as_csv_lines(chosen))
        return
    described = ({"name": name, "description": text} for name, text in opened.described_modes(scope).items())
    for row in described if modes else (item.to_json() for item in chosen):
        print(json.dumps(row))


@app.command()
def stats(
    scope: Annotated[str | None, Option(help="Only this scope's lessons and the shared ones.")] = None,
    bank: Bank = None,
    embedder: Embedder = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Count lessons by mode, source model and scope."""
    counts = open_bank(bank, embedder, config, embeds=False).stats(scope)
    if as_json:
        say_json(counts)
        return
    say("{lessons} lessons: {shared} shared, {pending} pending, {retired} retired, {rules} rules.".format(**counts))
    say("Format {format}, embedder {embedder}.".format(**counts))
    for key in ("modes", "source_models", "scopes"):
        if counts[key]:
            say()
            table([key.replace("_", " "), "lessons"], counts[key].items())


app.command()(compare)
