"""The commands of `critgraph bank` that keep a bank sound: check, history, undo and reembed."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from critgraph.cli.lessons import statement
from critgraph.cli.options import (
    DEFAULT_CONFIG,
    Bank,
    By,
    ConfigFile,
    Embedder,
    Json,
    SystemPromptFile,
    bank_location,
    given_system_prompt,
    load,
    named_embedder,
    open_bank,
)
from critgraph.cli.output import excerpt, say, say_json, section

if TYPE_CHECKING:
    from critgraph.bank import CritBank
    from critgraph.bank.history import Change, Entry

_HEADINGS = {
    "system_prompt": "Withheld, because the system prompt says: {detail}",
    "contradicts": "These contradict each other. The newer is first.",
    "may_contradict": "These may contradict each other. The newer is first.",
    "repeats": "These say the same.",
    "personal": "This looks personal: {detail}",
}
_MOST_ENTRIES = 5


def check(
    system_prompt: Annotated[str | None, Option(help="Your agent's system prompt. Default: the config's.")] = None,
    system_prompt_file: SystemPromptFile = None,
    scope: Annotated[str | None, Option(help="Only this scope's lessons and the shared ones.")] = None,
    bank: Bank = None,
    embedder: Embedder = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """List lessons that conflict with each other or with a system prompt, repeat each other, or look personal."""
    prompt = given_system_prompt(system_prompt, system_prompt_file)
    if prompt is None and config.exists():
        prompt = load(config).system_prompt
    opened = open_bank(bank, embedder, config)
    findings = opened.check(scope=scope, system_prompt=prompt)
    if as_json:
        say_json(list(map(asdict, findings)))
        return
    for finding in findings:
        lessons = filter(None, map(opened.find, finding.lessons))
        section(_HEADINGS[finding.kind].format(detail=excerpt(finding.detail, 300)), "\n".join(map(statement, lessons)))
    say(f"Findings: {len(findings)}." + ("" if prompt else " No system prompt was given to check against."))


def history(
    id: Annotated[str | None, Argument(help="Only the changes to this lesson.")] = None,
    limit: Annotated[int, Option(min=1, help="At most this many changes.")] = 50,
    bank: Bank = None,
    embedder: Embedder = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Show who changed what and when, newest first."""
    opened = open_bank(bank, embedder, config, embeds=False)
    changes = opened.history(id)
    if as_json:
        say_json(list(map(_as_json, changes[:limit])))
        return
    for change in changes[:limit]:
        say(f"{change.id}  {change.at:%Y-%m-%d %H:%M:%S} UTC  {change.action} by {excerpt(change.by)}")
        for entry in change.entries[:_MOST_ENTRIES]:
            say(f"  {entry.lesson}  {_what_changed(opened, entry)}")
        if len(change.entries) > _MOST_ENTRIES:
            say(f"  and {len(change.entries) - _MOST_ENTRIES:,} more")
    if len(changes) > limit:
        say(f"There are {len(changes) - limit:,} earlier changes. Raise --limit to see them.")
    elif not changes:
        say("No change is recorded.")


def undo(
    change: Annotated[str | None, Argument(help="An id from `bank history`. Default: the latest change.")] = None,
    by: By = None,
    bank: Bank = None,
    embedder: Embedder = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Revert one change, such as an approval or a whole import."""
    undone = open_bank(bank, embedder, config).undo(change, by=by)
    if as_json:
        say_json({"undone": undone.id, "lessons": undone.lessons})
    else:
        say(f"Undid {undone.id} ({undone.action} by {undone.by}). Lessons put back: {len(undone.lessons)}.")


def reembed(
    embedder: Annotated[
        str | None, Option(metavar="MODEL[@URL]", help="The new embedder. Default: the config's, or the built-in one.")
    ] = None,
    bank: Bank = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Make every lesson's vectors again, with another embedder."""
    from critgraph.bank import CritBank
    from critgraph.bank.embedding import MiniLM

    opened, named = CritBank(bank_location(bank, config), create=False), named_embedder(bank, embedder, config)
    opened.reembed(named.create() if named else MiniLM())
    done = {name: opened.stats()[name] for name in ("lessons", "embedder")}
    say_json(done) if as_json else say("Embedded {lessons} lessons with {embedder}.".format(**done))


def _as_json(change: "Change") -> dict[str, Any]:
    entries = [entry.model_dump(include={"lesson", "before", "after"}) for entry in change.entries]
    return {"id": change.id, "at": change.at.isoformat(), "by": change.by, "action": change.action, "entries": entries}


def _what_changed(bank: "CritBank", entry: "Entry") -> str:
    if entry.after is None:
        return "taken out" if entry.before else "erased"
    if entry.before is None:
        lesson = bank.find(entry.lesson)
        return "added" + (f", and now reads: {excerpt(lesson.rule or lesson.question or '')}" if lesson else "")
    changed = ((name, entry.before[name], value) for name, value in entry.after.items())
    return "; ".join(f"{name}: {_value(old)} -> {_value(new)}" for name, old, new in changed)


def _value(value: object) -> str:
    if value in (None, []):
        return "none"
    return excerpt(", ".join(map(str, value)) if isinstance(value, list) else str(value))
