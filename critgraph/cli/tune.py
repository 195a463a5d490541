"""`critgraph bank tune`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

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
from critgraph.cli.output import note, say, say_json


def tune(
    file: Annotated[
        str, Argument(help="Training questions with answers, which may be those of the build, or a benchmark.")
    ],
    calls: Annotated[int, Option(help="The most calls to make, to all models together.")] = 1000,
    max_cost: Annotated[
        float | None, Option(help="The most that an answer may cost, as a multiple of a plain one.")
    ] = None,
    scope: Annotated[str | None, Option(help="Whose lessons to tune with. Default: the config's, or shared.")] = None,
    limit: Limit = None,
    data: Data = None,
    out: Out = Path("critgraph-tune"),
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
    """Measure which lessons and gates pay with the config's generator, and store the choice in the bank."""
    from critgraph.learning.tuning.run import tune

    options = load(config).fitted_to(file).evaluation_options()
    if scope is not None:
        options["scope"] = scope
    report = tune(
        bank_for_a_job(bank, embedder, config),
        file,
        calls=calls,
        max_cost=max_cost,
        limit=limit,
        data=data,
        out=out,
        fresh=fresh,
        concurrency=concurrency,
        question_column=question_column,
        answer_column=answer_column,
        solution_column=solution_column,
        **options,
    )
    if as_json:
        say_json(asdict(report) | {"tuning": report.tuning.model_dump(mode="json", exclude={"measured"})})
    else:
        say(
            f"{report.summary()}\nThat rests on {report.calls:,} calls. Test it on other questions with critgraph eval."
        )
        for id_ in report.retired:
            say(f"To bring a lesson back: critgraph bank approve {id_}")
    if report.errors:
        note(f"{len(report.errors)} questions failed and were left out. The first: {report.errors[0]}")
