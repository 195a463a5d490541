"""An evaluation in the terminal. Commands import this only when they run."""

from pathlib import Path

from critgraph.cli.output import say, say_json, table
from critgraph.evaluation.capacity import AS_CONFIGURED
from critgraph.evaluation.report.wording import amount, percent
from critgraph.evaluation.results import REPORT_FILE, ROWS_FILE, ArmResult, Evaluation, Share, Sweep


def show(found: Evaluation, *, as_json: bool, config: Path | None = None) -> None:
    if as_json:
        say_json(found.to_json() | ({"config": str(config)} if config else {}))
        return
    say(f"{found.title}: {found.questions:,} questions. Brackets are 95% intervals.")
    if found.sweep:
        _sweep(found, found.sweep)
    else:
        _arms(found)
        _stages(found)
    say(f"\nCost is per question, in {found.cost_unit}.")
    if found.bank and found.bank.spending:
        calls = sum(used["calls"] for usage in found.bank.spending.values() for used in usage.values())
        priced = "" if found.bank.cost is None else f", and cost {amount(found.bank.cost)} in all"
        say(f"Building the bank of {found.bank.lessons:,} lessons took {calls:,} calls{priced}.")
    for text in found.notes:
        say(text)
    assert found.folder
    say(f"\nReport: {found.folder / REPORT_FILE}\nRows:   {found.folder / ROWS_FILE}")
    if config:
        say(f"Config: {config}")


def _arms(found: Evaluation) -> None:
    rows = []
    for arm in found.arms:
        change = ["", "", ""]
        if versus := arm.against_baseline:
            gain = f"{100 * versus.gain:+.1f} ({100 * versus.low:.0f} to {100 * versus.high:.0f})"
            change = [gain, f"{versus.fixed}/{versus.broken}", f"{versus.finding} (p={versus.p_value:.2g})"]
        rows.append([arm.name, _share(arm.accuracy), *change, amount(arm.cost)])
    say()
    table(["arm", "accuracy", "gain", "fixed/broken", "finding", "cost"], rows)
    reviewed = [arm for arm in found.arms if arm.critic or arm.similarity is not None]
    if reviewed:
        say()
        rows = [
            [
                arm.name,
                _share(arm.critic.readable if arm.critic else None),
                _decimal(arm.critic.f1 if arm.critic else None),
                _share(arm.critic.misleading if arm.critic else None),
                _decimal(arm.similarity),
            ]
            for arm in reviewed
        ]
        table(["arm", "readable verdicts", "critic F1", "misleading", "revision like draft"], rows)


def _stages(found: Evaluation) -> None:
    rows = []
    for arm in found.arms:
        for at, (stage, used) in enumerate(arm.stages.items()):
            tokens = (f"{count:,.0f}" for count in (used.input_tokens, used.cached_tokens, used.output_tokens))
            seconds = (f"{used.p50_seconds:.1f}", f"{used.p95_seconds:.1f}")
            rows.append(["" if at else arm.name, stage, f"{used.calls:.2f}", *tokens, *seconds])
        if len(arm.stages) > 1:
            rows.append(["", "whole answer", "", "", "", "", f"{arm.p50_seconds:.1f}", f"{arm.p95_seconds:.1f}"])
    say()
    table(["per question", "stage", "calls", "input", "cached", "output", "p50 s", "p95 s"], rows)


def _sweep(found: Evaluation, sweep: Sweep) -> None:
    for curve in sweep.curves:
        say(f"\nVarying the {curve.stage}: range {100 * curve.range:.1f}, deviation {100 * curve.deviation:.1f} points")
        rows = (
            [
                point.model,
                f"{point.draft.value:.0%}",
                f"{point.control.value:.0%}",
                _share(point.accuracy),
                f"{point.misleading.value:.0%}" if point.misleading else "-",
                amount(found[point.arm].cost),
                f"below its draft ({point.against_draft.finding})" if point.below_draft else "",
            ]
            for point in curve.points
        )
        table([curve.stage, "draft", "no critique", "refined", "critic misleads", "cost", ""], rows)
    review = "" if "critic" in sweep.assignment else ", with no review"
    say(f"\nMost accurate: {sweep.best}\n  {_result(found[sweep.best])}")
    say(f"Cheapest within {100 * sweep.tolerance:g} points of it: {sweep.recommended}{review}")
    say(f"  {_result(found[sweep.recommended])}")
    if not review:
        say(f"  As configured: {_result(found[AS_CONFIGURED])}")


def _result(arm: ArmResult) -> str:
    versus = f", and {arm.against_baseline.finding} against the plain draft" if arm.against_baseline else ""
    return f"{_share(arm.accuracy)} at a cost of {amount(arm.cost)}{versus}"


def _share(share: Share | None) -> str:
    return f"{percent(share.value)} ({100 * share.low:.0f} to {100 * share.high:.0f})" if share else "-"


def _decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"
