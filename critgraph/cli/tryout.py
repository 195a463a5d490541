"""`critgraph try`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from critgraph.cli.options import (
    AnswerColumn,
    Concurrency,
    Fresh,
    Json,
    Limit,
    Out,
    QuestionColumn,
    SolutionColumn,
    SystemPromptFile,
    given_system_prompt,
)
from critgraph.cli.output import excerpt, note
from critgraph.errors import InputError

if TYPE_CHECKING:
    from critgraph.learning.tryout import Preview

_ROWS_SHOWN = 3


def tryout(
    file: Annotated[Path, Argument(help="Questions with answers: CSV, TSV, JSON Lines or JSON.")],
    url: Annotated[
        list[str], Option(help="An OpenAI-compatible server. Repeat it for a smaller model that makes the mistakes.")
    ],
    model: Annotated[str | None, Option(help="The model to improve. Default: the larger one served.")] = None,
    small_model: Annotated[str | None, Option(help="The model to learn from. Default: the smaller one.")] = None,
    api_key_env: Annotated[
        list[str] | None, Option(help="The variable that holds the key of each URL, in their order.")
    ] = None,
    system_prompt: Annotated[str | None, Option(help="Your system prompt, used before and after.")] = None,
    system_prompt_file: SystemPromptFile = None,
    task: Annotated[
        str | None, Option(help="math, code, sql, choice, json, text or file.py:Class. Default: told from the answers.")
    ] = None,
    database: Annotated[Path | None, Option(help="The SQLite file, where the answers are queries.")] = None,
    arm: Annotated[list[str] | None, Option(help="A further arm, such as nearest-few-shot@3. Repeatable.")] = None,
    tune_calls: Annotated[
        int | None, Option(help="Calls to spend on tuning, or 0. Default: from 50 rows, four a row, up to 1000.")
    ] = None,
    max_tokens: Annotated[int | None, Option(help="The limit on each reply. Default: 2048.")] = None,
    timeout: Annotated[float | None, Option(help="Seconds to wait for a reply. Default: 300.")] = None,
    embedder: Annotated[
        str | None, Option(metavar="MODEL[@URL]", help="The bank's embedder, local or behind a server.")
    ] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask before the long part.")] = False,
    limit: Limit = None,
    out: Out = Path("critgraph-try"),
    fresh: Fresh = False,
    concurrency: Concurrency = 32,
    question_column: QuestionColumn = None,
    answer_column: AnswerColumn = None,
    solution_column: SolutionColumn = None,
    as_json: Json = False,
) -> None:
    """See what critgraph gains and costs on your data: it writes a bank, a report and a config."""
    from critgraph.cli import figures
    from critgraph.config import Config, task_table
    from critgraph.learning.guessing import guess_task
    from critgraph.learning.tryout import try_out
    from critgraph.models.finding import find_models

    system_prompt = given_system_prompt(system_prompt, system_prompt_file)
    named = task or ("sql" if database else None)
    table = task_table(named) if named else guess_task(file, question_column, answer_column)
    if table["name"] == "sql" and not database:
        raise InputError("The answers are SQL queries, which are graded by running them. Give --database FILE.sqlite.")
    table |= {"database": database.expanduser().absolute()} if database else {}
    large, small = find_models(url, api_key_env or [], model, small_model, max_tokens=max_tokens, timeout=timeout)
    models = {"generator": large, "weak": [small or large]}
    values = {"task": table, "system_prompt": system_prompt, "embedder": embedder, "models": models}
    settings = Config.parse(values, "try")
    note(f"Task: {table['name']}. Model: {large.model}. It learns from {small.model if small else 'its own mistakes'}.")
    found, bank = try_out(
        file,
        weak=(small or large).endpoint("weak"),
        folder=out,
        embedder=settings.embedder,
        more_arms=arm or [],
        tune_calls=tune_calls,
        on_preview=lambda preview: _preview(preview, ask=not yes and sys.stdin.isatty()),
        limit=limit,
        out=out,
        fresh=fresh,
        concurrency=concurrency,
        question_column=question_column,
        answer_column=answer_column,
        solution_column=solution_column,
        **settings.evaluation_options(),
    )
    config = settings.model_copy(update={"bank": bank.name}).save(out / "critgraph.toml")
    figures.show(found, as_json=as_json, config=config)


def _preview(preview: "Preview", *, ask: bool) -> None:
    note("\nSee that these are read and graded as you mean:")
    grades = [
        [row for row in preview.rows if row["grade"] == grade] for grade in ("right", "wrong", "ungraded", "failed")
    ]
    mixed = [rows[at] for at in range(_ROWS_SHOWN) for rows in grades if at < len(rows)]
    for row in mixed[: max(_ROWS_SHOWN, sum(map(bool, grades)))]:
        note(f"\n  question  {excerpt(row['question'], 200)}\n  expected  {excerpt(row['expected'], 200)}")
        note(f"  {row['grade']:<8}  {excerpt(row['error'] or row['value'] or row['answer'], 200)}")
    note(f"\n{len(grades[0])} of the first {len(preview.rows)} are right. {preview.method}")
    note(f"Roughly {preview.calls:,} more calls, and {max(1, round(preview.seconds / 60)):,} min.\n")
    if ask:
        typer.confirm("Go on?", default=True, abort=True, err=True)
