"""`critgraph bank compare`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from critgraph.cli.options import DEFAULT_CONFIG, Bank, ConfigFile, Embedder, Json, open_bank
from critgraph.cli.output import note, say, say_json, table

if TYPE_CHECKING:
    from critgraph.evaluation.profiles import Figure, Likeness


def compare(
    first: Annotated[
        str | None, Argument(help="Source models, or parts of their names, with commas. Default: every pair.")
    ] = None,
    second: Annotated[str | None, Argument(help="The same for the other side. Default: the rest.")] = None,
    bank: Bank = None,
    embedder: Embedder = None,
    other_bank: Annotated[str | None, Option(help="The bank of the second side.")] = None,
    scope: Annotated[str | None, Option(help="This scope's lessons as well as the shared ones.")] = None,
    top: Annotated[int, Option(min=1, help="How many of the commonest modes to match.")] = 10,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Show whether two models, or two families, fail alike."""
    from critgraph.bank import CritBank
    from critgraph.evaluation.likeness import compare_models

    opened = open_bank(bank, embedder, config, embeds=False)
    other = None if other_bank is None else CritBank(other_bank, create=False)
    found = compare_models(opened, _names(first), _names(second), other_bank=other, scope=scope, top=top)
    if as_json:
        say_json(asdict(found))
        return
    for likeness in found.comparisons:
        _show(likeness)
    for text in found.notes:
        note(f"Note: {text}")


def _names(listed: str | None) -> list[str]:
    return [] if listed is None else [name.strip() for name in listed.split(",")]


def _show(likeness: "Likeness") -> None:
    first, second, missed = likeness.first, likeness.second, likeness.missed
    for letter, side in (("A", first), ("B", second)):
        where = "" if first.bank == second.bank else f" in {side.bank}"
        name = " + ".join(side.models) or "Lessons"
        say(f"{letter}: {name}{where} (lessons: {side.lessons}, questions: {side.questions})")
    say(f"Questions missed by both: {missed.shared} ({missed.of_first:.0%} of A's, {missed.of_second:.0%} of B's)\n")
    chance = "" if likeness.top_by_chance is None else f" ({likeness.top_by_chance:.1f} by chance)"
    rows = [
        _row("Spearman", likeness.spearman, 2),
        _row("Kendall's tau-b", likeness.kendall, 2),
        _row(f"Top-{likeness.top} overlap{chance}", likeness.top_overlap, 1),
        _row("Jensen-Shannon distance, base 2", likeness.jensen_shannon, 3),
        _row("Jaccard of missed questions", missed.jaccard, 2),
    ]
    table(["figure", "value", "95% interval"], rows)
    say()
    shares = {mode: (first.modes.get(mode, 0), second.modes.get(mode, 0)) for mode in first.modes | second.modes}
    if commonest := sorted(shares.items(), key=lambda item: -sum(item[1])):
        table(["mode", "A", "B"], ([mode, f"{a:.1%}", f"{b:.1%}"] for mode, (a, b) in commonest))
        say()


def _row(name: str, figure: "Figure", digits: int) -> list[str]:
    value = "none" if figure.value is None else f"{figure.value:.{digits}f}"
    return [name, value, figure.reason or f"{figure.low:.{digits}f} to {figure.high:.{digits}f}"]
