"""Running tests, and CTRL's hint on how they failed."""

import json
import re
import secrets
from collections.abc import Iterator
from importlib.resources import files

from critgraph.tasks.programs.cases import Suite
from critgraph.tasks.sandbox import Run, Runner

_HARNESS = files(__package__).joinpath("harness.py").read_text(encoding="utf-8")
_LONGEST = 1000
_TOO_SLOW = "The program ran out of time. Look for an endless loop, or use a faster approach."
_START_AGAIN = "The program is wrong as a whole. Start again with another approach."
_LIBRARY = re.compile(r"/python3[\d.]*/|^<frozen|^/packages/")
_FRAME = re.compile(r'^  File "(?P<file>.*)", line \d+.*\n(?:    (?P<line>.*)\n)?(?:(?: {4}|  \[).*\n)*', re.MULTILINE)

Failure = tuple[str, str, Run]


def passes(runner: Runner, program: str, suite: Suite, seconds: float) -> bool:
    """Whether every test passes. It stops at the first that does not."""
    if suite.sources:
        return hint(runner, program, suite, seconds) is None
    return not any(_failures(runner, program, suite, seconds))


def hint(runner: Runner, program: str, suite: Suite, seconds: float) -> str | None:
    """What to tell a critic about the failing tests, or `None` if all pass."""
    if suite.sources:
        return _asserted(runner, program, suite.sources, seconds)
    if not (failures := list(_failures(runner, program, suite, seconds))):
        return None
    for _, _, run in failures:
        if not run.timed_out and (frames := list(_FRAME.finditer(run.stderr))):
            own = [frame["line"] for frame in frames if not _LIBRARY.search(frame["file"])]
            line, error = own[-1] if own else None, run.stderr[frames[-1].end() :].strip()
            return _clipped(f"The line `{line}` raised {error}" if line else f"The program raised {error}")
    if len(failures) == len(suite.pairs):
        return _START_AGAIN
    return min((told for told in map(_told, failures) if len(told) < _LONGEST), key=len, default=_START_AGAIN)


def _asserted(runner: Runner, program: str, sources: list[str], seconds: float) -> str | None:
    secret = secrets.token_hex(16)
    run = runner(_HARNESS, secret + json.dumps({"solution": program, "tests": sources}), seconds)
    if run.timed_out:
        return _TOO_SLOW
    if secret in run.stdout and not run.status:
        return None
    report = "\n".join(line for line in run.stderr.splitlines() if line.strip(" ^~"))
    return _clipped(report) or "The program ended before its tests did."


def _failures(runner: Runner, program: str, suite: Suite, seconds: float) -> Iterator[Failure]:
    """The expected output never enters the sandbox."""
    for given, wanted in suite.pairs:
        run = runner(program, given if given.endswith("\n") else f"{given}\n", seconds)
        if run.timed_out or run.status or _lines(run.stdout) != _lines(wanted):
            yield given, wanted, run


def _lines(output: str) -> list[str]:
    return [line.rstrip() for line in output.rstrip().splitlines()]


def _told(failure: Failure) -> str:
    given, wanted, run = failure
    ending = f"\nIt exited with status {run.status}." if run.status else ""
    shown = f"Expected output:\n{wanted.rstrip()}\nActual output:\n{run.stdout.rstrip()}{ending}"
    return f"Input:\n{given.rstrip()}\n{_TOO_SLOW if run.timed_out else shown}"


def _clipped(text: str) -> str:
    half = _LONGEST // 2
    return text if len(text) <= _LONGEST else f"{text[:half]}\n...\n{text[-half:]}"
