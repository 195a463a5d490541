"""`critgraph bank build`."""

from dataclasses import asdict
from typing import Annotated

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
    Json,
    Limit,
    QuestionColumn,
    SolutionColumn,
    bank_for_a_job,
    load,
)
from critgraph.cli.output import note, say, say_json, usage_table

_SUMMARY = """\
{answers} answers to {questions} questions: {right} right, {wrong} wrong, {truncated} truncated, \
{non_attempts} non-attempts, {ungraded} could not be graded, {failed} failed.
{lessons} lessons ({without_modes} without modes, {without_correction} without a correction). \
Not banked: {duplicates} repeats, {without_critique} with an empty or cut-off critique."""


def build(
    file: Annotated[
        str,
        Argument(help="Questions with answers in JSON Lines, JSON, CSV or TSV, or a benchmark to train on."),
    ],
    samples: Annotated[int, Option(help="Answers per question and weak model.")] = 3,
    modes: Annotated[
        str | None, Option(help="A file of modes, a ready list (math, code, sql, tools, general), or 'discover'.")
    ] = None,
    limit: Limit = None,
    data: Data = None,
    scope: Annotated[str | None, Option(help="Whose lessons they are. Default: the config's, or shared.")] = None,
    concurrency: Concurrency = 32,
    question_column: QuestionColumn = None,
    answer_column: AnswerColumn = None,
    solution_column: SolutionColumn = None,
    bank: Bank = None,
    embedder: Embedder = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Bank the weak models' mistakes on labelled questions. Run it again to resume."""
    from critgraph.evaluation.datasets import named_by
    from critgraph.learning.build import build_bank

    settings, benchmark = load(config), named_by(file)
    report = build_bank(
        bank_for_a_job(bank, embedder, config),
        benchmark.questions("train", data) if benchmark else file,
        models=settings.create_models(),
        task=settings.fitted_to(file).create_task(),
        weak=[table.endpoint("weak") for table in settings.models.weak] or None,
        samples=samples,
        modes=modes,
        scope=settings.scope if scope is None else scope,
        system_prompt=settings.system_prompt,
        prompts=settings.prompts,
        limit=limit,
        concurrency=concurrency,
        question_column=question_column,
        answer_column=answer_column,
        solution_column=solution_column,
    )
    if as_json:
        say_json(asdict(report))
    else:
        say(_SUMMARY.format(**asdict(report)) + "\n")
        usage_table(report.usage)
    if report.without_critique:
        note("To bank the mistakes that got no critique, raise the labeller's max_tokens and run this again.")
    if report.failed:
        note("\n".join([*report.errors, "Some answers failed. Run the command again to retry them."]))
        raise typer.Exit(1)
