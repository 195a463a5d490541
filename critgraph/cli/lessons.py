"""The commands of `critgraph bank` that add, show and change lessons."""

from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from critgraph.cli.options import DEFAULT_CONFIG, Bank, By, ConfigFile, Embedder, Json, OnlyScope, open_bank, owner
from critgraph.cli.output import excerpt, note, say, say_json, section
from critgraph.errors import InputError

if TYPE_CHECKING:
    from critgraph.bank import Lesson

Rule = Annotated[str | None, Option(help="A general sentence or two, with nothing of any one customer.")]
Tools = Annotated[list[str] | None, Option("--tool", help="A tool that it bears on. Repeatable.")]
Replaces = Annotated[list[str] | None, Option(help="The id of a lesson whose place it takes. Repeatable.")]


def add(
    rule: Rule = None,
    question: Annotated[str | None, Option(help="The question of an example, which models are shown.")] = None,
    correction: Annotated[str | None, Option(help="The right answer.")] = None,
    mistake: Annotated[str | None, Option(help="The wrong answer.")] = None,
    critique: Annotated[str | None, Option(help="What went wrong, and how to avoid it.")] = None,
    mode: Annotated[list[str] | None, Option("--mode", "--modes", help="Repeat it, or use commas.")] = None,
    tool: Tools = None,
    scope: Annotated[str | None, Option(help="Whose lesson it is. Default: shared.")] = None,
    expires_at: Annotated[str | None, Option(help="When it stops being shown, such as 2027-03-01.")] = None,
    replaces: Replaces = None,
    source_model: Annotated[str | None, Option(help="The model that made the mistake.")] = None,
    labelled_by: Annotated[str | None, Option(help="Who wrote the critique.")] = None,
    by: By = None,
    bank: Bank = None,
    embedder: Embedder = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Add a rule or an example, and print its id."""
    from critgraph.bank import Lesson

    if not (rule or question):
        raise InputError("Give a --rule, or a --question with its --correction.")
    modes = [name for names in mode or [] for name in names.split(",") if name.strip()]
    fields: dict[str, Any] = {"rule": rule, "modes": modes, "tools": tool, "scope": owner(scope, bank, config)}
    fields |= {"question": question, "mistake": mistake, "critique": critique, "correction": correction}
    fields |= {"expires_at": expires_at, "replaces": replaces, "source_model": source_model, "labelled_by": labelled_by}
    Lesson.parse(fields, "The lesson")  # Before a new bank is made for it.
    opened = open_bank(bank, embedder, config, create=True)
    lesson = opened.add(by=by, **fields)
    say_json(lesson.to_json()) if as_json else say(lesson.id)
    for verb, ids in [("replaces", lesson.replaces), ("may contradict", lesson.conflicts)]:
        for other in filter(None, map(opened.find, ids)):
            note(f"It {verb} {statement(other)}")


def list_lessons(
    mode: Annotated[str | None, Option(help="Only lessons with this mode.")] = None,
    scope: OnlyScope = None,
    pending: Annotated[bool, Option("--pending", help="Only lessons that await approval, with the reason.")] = False,
    limit: Annotated[int | None, Option(min=0, help="At most this many.")] = None,
    bank: Bank = None,
    embedder: Embedder = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """List lessons, oldest first."""
    opened = open_bank(bank, embedder, config, embeds=False)
    matching = (item for item in opened if scope in (None, item.scope) and mode in (None, *item.modes))
    lessons = islice((item for item in matching if not pending or item.status == "pending"), limit)
    if as_json:
        say_json([lesson.to_json() for lesson in lessons])
        return
    for lesson in lessons:
        say(one_line(lesson))
        if pending and lesson.reason:
            say(f"  {excerpt(lesson.reason, 400)}")


def one_line(lesson: "Lesson", length: int = 70) -> str:
    """A lesson's id, its rule or else its question, and whatever keeps it from being shown to everyone."""
    marks = [f"scope {lesson.scope}"] if lesson.scope else []
    if lesson.status != "active":
        marks.append(lesson.status)
    elif lesson.expired:
        marks.append("expired")
    text = excerpt(lesson.rule or lesson.question or "", length)
    modes = f"  [{', '.join(lesson.modes)}]" if lesson.modes else ""
    return f"{lesson.id}  {text}{modes}" + "".join(f" ({mark})" for mark in marks)


def statement(lesson: "Lesson") -> str:
    """What a lesson says, in full enough to weigh it against another."""
    answer = "" if lesson.rule or not lesson.correction else f"\n  Correction: {excerpt(lesson.correction, 400)}"
    return one_line(lesson, 400) + answer


def show(
    id: str, bank: Bank = None, embedder: Embedder = None, config: ConfigFile = DEFAULT_CONFIG, as_json: Json = False
) -> None:
    """Show one lesson in full, with those that it replaces or may contradict."""
    opened = open_bank(bank, embedder, config, embeds=False)
    lesson = opened.get(id)
    if as_json:
        say_json(lesson.to_json())
        return
    shown = lesson.to_json() | {
        "modes": ", ".join(lesson.modes),
        "tools": ", ".join(lesson.tools),
        "history": "\n".join(f"{role}: {text}" for role, text in lesson.earlier),
        "verbatim": lesson.question and ("yes" if lesson.verbatim else "no: models are shown only the rule"),
    }
    for name in ("replaces", "conflicts"):
        shown[name] = "\n".join(map(statement, filter(None, map(opened.find, getattr(lesson, name)))))
    for name, value in shown.items():
        if value:
            section(name, value)


def edit(
    id: str,
    rule: Rule = None,
    tool: Tools = None,
    expires_at: Annotated[str | None, Option(help="When it stops being shown, or 'never'.")] = None,
    replaces: Replaces = None,
    verbatim: Annotated[bool | None, Option(help="Whether models are shown its example.")] = None,
    by: By = None,
    bank: Bank = None,
    embedder: Embedder = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Change one lesson."""
    given = {"rule": rule, "tools": tool or None, "expires_at": expires_at, "verbatim": verbatim}
    fields: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if not (fields or replaces):
        raise InputError("Give something to change, such as --rule or --expires-at.")
    if expires_at == "never":
        fields["expires_at"] = None
    opened = open_bank(bank, embedder, config)
    if replaces:
        fields["replaces"] = opened.get(id).replaces + replaces
    lesson = opened.edit(id, by=by, **fields)
    say_json(lesson.to_json()) if as_json else say(one_line(lesson))


def approve(
    ids: list[str],
    rule: Annotated[str | None, Option(help="The rule, for a lesson that has none or a faulty one.")] = None,
    by: By = None,
    bank: Bank = None,
    embedder: Embedder = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Make pending or retired lessons active."""
    approved = open_bank(bank, embedder, config).approve(*ids, by=by, rule=rule)
    say_json({"approved": sorted(item.id for item in approved)}) if as_json else say(f"Approved {len(approved)}.")


def retire(
    ids: list[str],
    reason: Annotated[str | None, Option(help="Why, for those who read the lesson later.")] = None,
    by: By = None,
    bank: Bank = None,
    embedder: Embedder = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Take lessons out of use, and keep them."""
    retired = open_bank(bank, embedder, config, embeds=False).retire(*ids, by=by, reason=reason)
    say_json({"retired": sorted(item.id for item in retired)}) if as_json else say(f"Retired {len(retired)}.")


def remove(
    ids: list[str],
    by: By = None,
    bank: Bank = None,
    embedder: Embedder = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Erase lessons for good, from the history too."""
    open_bank(bank, embedder, config, embeds=False).remove(*ids, by=by)
    say_json({"removed": sorted(set(ids))}) if as_json else say(f"Removed {len(set(ids))}.")
