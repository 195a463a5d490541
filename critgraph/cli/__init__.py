"""The command line: a thin shell over the library, which each command imports only when it runs."""

import io
import signal
import sys

import typer

from critgraph.cli import answer, bank, build, evaluate, judge, servers, train, tryout, tune
from critgraph.errors import CritGraphError

app = typer.Typer(
    help="Make a LangGraph agent stop repeating mistakes, without fine-tuning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("try")(tryout.tryout)
app.command("eval")(evaluate.evaluate)
for command in (evaluate.sweep, answer.demo, answer.ask, judge.judge, servers.serve, servers.doctor):
    app.command()(command)
bank.app.command()(build.build)
bank.app.command()(tune.tune)
app.add_typer(bank.app, name="bank")
app.add_typer(train.app, name="train")


def main() -> None:
    """Run a command. An error of ours is one message and exit status 1."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except CritGraphError as error:
        from critgraph.cli.output import note

        note(f"Error: {error}")
        sys.exit(1)
