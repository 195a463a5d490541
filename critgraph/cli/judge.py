"""`critgraph judge`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from critgraph.cli.options import DEFAULT_CONFIG, ConfigFile, Json, load
from critgraph.cli.output import note, say, say_json, section
from critgraph.errors import InputError


def judge(
    question: Annotated[str, Argument(help="The question.")],
    answers: Annotated[list[str], Argument(help="One answer to score, or several to pick from.")],
    votes: Annotated[int | None, Option(help="Critiques of each answer. Default: 5.")] = None,
    files: Annotated[bool, Option("--files", help="The arguments are files that hold the texts.")] = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Have the critic score an answer, or pick the better of two."""
    from critgraph import judging

    settings = load(config)
    try:
        texts = [Path(text).read_text(encoding="utf-8-sig") if files else text for text in (question, *answers)]
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"With --files, each argument must be a text file in UTF-8: {error}.") from None
    judgment = judging.judge(
        settings.create_models(),
        *texts,
        votes=votes,
        system_prompt=settings.system_prompt,
        prompts=settings.prompts,
    )
    if as_json:
        say_json(asdict(judgment))
        return
    for number, (score, reviews) in enumerate(zip(judgment.scores, judgment.reviews, strict=True), 1):
        side = "correct" if (score or 0) > 0.5 else "incorrect"
        shown = next((review for review in reviews if review["verdict"] == side), reviews[0])
        section(f"Answer {number}: {'no verdict' if score is None else f'{score:.2f}'}", shown["critique"] or "None.")
    if len(answers) > 1:
        say("No answer is ahead." if judgment.best is None else f"Answer {judgment.best + 1} is the best.")
    for warning in judgment.warnings:
        note(f"Warning: {warning}")
