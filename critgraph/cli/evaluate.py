"""`critgraph eval` and `critgraph sweep`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from critgraph.cli.options import (
    DEFAULT_CONFIG,
    AnswerColumn,
    Bank,
    Concurrency,
    ConfigFile,
    Data,
    Embedder,
    Fresh,
    Json,
    Limit,
    Out,
    QuestionColumn,
    SolutionColumn,
    bank_for_a_job,
    load,
)
from critgraph.cli.output import note
from critgraph.errors import InputError

if TYPE_CHECKING:
    from critgraph.config import Config

Source = Annotated[
    str,
    Argument(
        help="A file of questions with answers, or one of gsm8k, math-500, amc23, aime24, aime25, mbpp, humaneval "
        "and codecontests."
    ),
]
TaskName = Annotated[
    str | None, Option("--task", help="A task's name, or file.py:Class. Default: the config's or the benchmark's.")
]
_ARMS = """Repeatable. The first is the baseline. Default: zero-shot and the config's method. One of: all, zero-shot, \
auto, static, dynamic, ctrl, fixed-few-shot@K, random-few-shot@K, nearest-few-shot@K, self-consistency@K, \
self-reflection@ROUNDS, llm-judge@K, random-lessons@K, similar-lessons@K, shuffled-modes@K, review@ROUNDS, one-pass, \
rewrite, agent, agent+middleware. Add :STAGE=MODEL or :OPTION=VALUE to vary one, as in ctrl:critic=small,rounds=3."""


def evaluate(
    questions: Source,
    arm: Annotated[list[str] | None, Option(help=_ARMS)] = None,
    train: Annotated[
        Path | None, Option(help="Solved questions for few-shot. Default: the benchmark's or the bank's.")
    ] = None,
    agent: Annotated[
        str | None, Option(metavar="FILE.py:NAME", help="A function that makes your agent from a list of middleware.")
    ] = None,
    run_tools: Annotated[bool, Option("--run-tools", help="Let the agent run its tools on every question.")] = False,
    allow_overlap: Annotated[bool, Option("--allow-overlap", help="Go on if the bank holds test questions.")] = False,
    fail_under: Annotated[
        str | None, Option(metavar="SHARE", help="Exit with 1 if the last arm's accuracy is lower, as in 0.8 or 80%.")
    ] = None,
    scope: Annotated[str | None, Option(help="Whose lessons to use beside the shared ones.")] = None,
    task: TaskName = None,
    data: Data = None,
    limit: Limit = None,
    out: Out = Path("critgraph-eval"),
    fresh: Fresh = False,
    concurrency: Concurrency = 32,
    question_column: QuestionColumn = None,
    answer_column: AnswerColumn = None,
    solution_column: SolutionColumn = None,
    bank: Bank = None,
    embedder: Embedder = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Run methods side by side, and write a report. Run it again to resume."""
    from critgraph.cli import figures
    from critgraph.evaluation import run
    from critgraph.importing import load_object

    floor = None if fail_under is None else _share(fail_under, "--fail-under")
    settings = load(config).with_task(task).fitted_to(questions)
    if scope is not None:
        settings = settings.model_copy(update={"scope": scope})
    found = run.evaluate(
        questions,
        arms=arm or None,
        train=train,
        agent=load_object(agent) if agent else None,
        run_tools=run_tools,
        allow_overlap=allow_overlap,
        bank=bank_for_a_job(bank, embedder, config, create=False) if bank or settings.bank else None,
        data=data,
        limit=limit,
        out=out,
        fresh=fresh,
        concurrency=concurrency,
        question_column=question_column,
        answer_column=answer_column,
        solution_column=solution_column,
        **settings.evaluation_options(),
    )
    figures.show(found, as_json=as_json)
    if floor is not None and (last := found.arms[-1]).accuracy.value < floor:
        note(f"{last.name} got {last.accuracy.count} of {last.accuracy.total} right, which is under {floor * 100:g}%.")
        raise typer.Exit(1)


def sweep(
    questions: Source,
    stage: Annotated[list[str] | None, Option(help="generator, critic or refiner. Repeatable. Default: all.")] = None,
    tolerance: Annotated[
        str, Option(metavar="SHARE", help="The accuracy that the recommendation may give up, as in 0.02 or 2%.")
    ] = "2%",
    task: TaskName = None,
    data: Data = None,
    limit: Limit = None,
    out: Out = Path("critgraph-sweep"),
    fresh: Fresh = False,
    concurrency: Concurrency = 32,
    question_column: QuestionColumn = None,
    answer_column: AnswerColumn = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Try each of the config's choices in each stage, and write the cheapest good assignment as a config."""
    from critgraph.cli import figures
    from critgraph.evaluation import capacity

    settings = load(config).with_task(task).fitted_to(questions)
    options = settings.evaluation_options()
    found = capacity.sweep(
        questions,
        stages=stage or capacity.SWEPT,
        tolerance=_share(tolerance, "--tolerance"),
        data=data,
        limit=limit,
        out=out,
        fresh=fresh,
        concurrency=concurrency,
        question_column=question_column,
        answer_column=answer_column,
        **options,
    )
    assert found.sweep
    anchor = capacity.candidates(options["models"])[1]
    written = _recommended(settings, found.sweep.assignment, anchor).save(out / "critgraph.toml")
    figures.show(found, as_json=as_json, config=written)


def _recommended(settings: "Config", assignment: dict[str, str], anchor: dict[str, str]) -> "Config":
    """Only what the sweep measured: no bank, no trial, and one round or none."""
    from critgraph.config import Config

    held = {name: getattr(settings.models, stage) or settings.models.generator for stage, name in anchor.items()}
    tables = held | settings.models.choices
    values: dict[str, Any] = settings.model_dump(include={"task", "system_prompt", "prompts", "costs"})
    values["models"] = {stage: tables[name] for stage, name in assignment.items()}
    values |= {"method": "ctrl", "rounds": 1} if "critic" in assignment else {"rounds": 0}
    return Config.parse(values, "The recommendation")


def _share(text: str, option: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise InputError(
            f"{option} takes a share from 0 to 1, or a percentage with its sign, such as 80%. Not {text!r}."
        )
    return share
