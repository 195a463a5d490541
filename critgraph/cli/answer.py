"""`critgraph ask` and `critgraph demo`."""

import sys
from collections.abc import Mapping
from typing import Annotated, Any

from typer import Argument, Option

from critgraph.cli.options import DEFAULT_CONFIG, Bank, ConfigFile, Embedder, Json, load, open_bank
from critgraph.cli.output import excerpt, note, say, say_json, section, usage_table
from critgraph.errors import BankError, InputError

_DEMO_QUESTION = "A coat costs $80. The shop takes 25% off the price. How many dollars does the coat cost now?"
_DEMO_SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_DEMO_LARGE = "HuggingFaceTB/SmolLM2-360M-Instruct"
_RESULT = ("answer", "value", "outcome", "modes", "lessons", "attempts", "warnings", "usage")


def ask(
    question: Annotated[str, Argument(help="The question, or - to read it from standard input.")],
    method: Annotated[str | None, Option(help="auto, static, dynamic or ctrl.")] = None,
    rounds: Annotated[int | None, Option(help="The most attempts after the draft.")] = None,
    scope: Annotated[str | None, Option(help="Whose lessons to use beside the shared ones.")] = None,
    source_model: Annotated[
        list[str] | None, Option(help="For static and dynamic: only this model's mistakes. Repeatable.")
    ] = None,
    model: Annotated[
        list[str] | None, Option(metavar="STAGE=NAME", help="Swap in a configured model. Repeatable.")
    ] = None,
    test: Annotated[list[str] | None, Option(help="For the task code: a test that must pass. Repeatable.")] = None,
    steps: Annotated[bool, Option("--steps", help="Show each stage as it ends.")] = False,
    bank: Bank = None,
    embedder: Embedder = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Answer one question."""
    from critgraph.context import MODELS_KEY
    from critgraph.validation import not_too_long

    given = {"method": method, "rounds": rounds, "scope": scope, "source_models": source_model or None}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    asked = _piped() if question == "-" else question
    not_too_long(question=asked)
    settings = load(config)
    opened, warnings = None, []
    try:
        opened = open_bank(bank, embedder, config) if bank or settings.bank else None
    except BankError as error:
        warnings.append(f"{error} The answer has no lessons.")
    graph = settings.create_graph(bank=opened, **options)
    swaps = {stage: name for stage, _, name in (swap.partition("=") for swap in model or [])}
    _answer(
        graph.with_config(configurable={MODELS_KEY: swaps}),
        {"question": asked, "tests": test},
        warnings,
        steps=steps,
        as_json=as_json,
    )


def demo(question: Annotated[str, Argument()] = _DEMO_QUESTION, as_json: Json = False) -> None:
    """Show every stage on two tiny local models. Needs no GPU, key or server."""
    from critgraph.config import Config
    from critgraph.models.launch import plan, require_backend
    from critgraph.models.serving import free_ports, serving
    from critgraph.paths import cache_folder

    require_backend(gpu=False)
    small, large = (
        {"model": model, "base_url": f"http://127.0.0.1:{port}/v1", "max_tokens": 200}
        for model, port in zip((_DEMO_SMALL, _DEMO_LARGE), free_ports(2), strict=True)
    )
    models = {
        "trial": small,
        "predictor": large | {"max_tokens": 40},
        "generator": large,
        "critic": large | {"max_tokens": 120},
    }
    settings = Config.parse({"task": "math", "bank": "starter:math", "rounds": 1, "models": models}, "The demo")
    launches = plan([table for _, table in settings.models.tables()], gpus=[])
    note("The first run downloads 1.1 GB. These models show the stages at work, and are often wrong.")
    with serving(launches, cache_folder() / "logs", lambda server: note(f"Starting {server.launch.model}")):
        _answer(settings.create_graph(), {"question": question}, [], steps=True, as_json=as_json)


def _piped() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise InputError("The question on standard input must be text in UTF-8.") from None


def _answer(graph: Any, asked: dict[str, Any], warnings: list[str], *, steps: bool, as_json: bool) -> None:
    steps = steps and not as_json
    if steps:
        section("Question", asked["question"])
    state: dict[str, Any] = {}
    for update in graph.stream(asked, stream_mode="updates"):
        for node, changes in update.items():
            state |= changes or {}
            if steps:
                _show(node, changes or {}, state)
    state["warnings"] = warnings + state["warnings"]
    if as_json:
        say_json({key: state[key] for key in _RESULT})
        return
    if steps:
        usage_table(state["usage"])
    else:
        say(state["answer"])
        note(f"Outcome: {state['outcome']}")
    for warning in state["warnings"]:
        note(f"Warning: {warning}")


def _show(node: str, changes: Mapping[str, Any], state: Mapping[str, Any]) -> None:
    """Print what a node has just done."""
    attempt = state["attempts"][-1] if changes.get("attempts") else None
    if node == "predict_modes":
        section("Predicted modes", ", ".join(state["modes"]) or "None.")
    elif node == "retrieve":
        section("Lessons", "\n".join(map(_lesson, state["lessons"])) or "None.")
    elif node == "critique" and attempt:
        section(f"Review: {attempt['verdict']}", attempt["critique"] or "None.")
    elif node == "finish":
        if not any(earlier["verdict"] for earlier in state["attempts"]):
            section("Review", "No critic was asked.")
        section(f"Answer ({state['outcome']})", state["answer"])
    elif attempt:
        fresh = "Fresh sample" if attempt["revises"] is None else "Revision"
        failure = f"\n\nCheck failed: {attempt['failure']}" if attempt["failure"] else ""
        section({"trial": "Trial", "generate": "Draft"}.get(node, fresh), attempt["answer"] + failure)


def _lesson(shown: Mapping[str, Any]) -> str:
    if not shown["question"]:
        return f"Rule: {excerpt(shown['rule'], 300)}"
    advice = shown["critique"] or shown["correction"] or shown["mistake"]
    return f"{excerpt(shown['question'], 100)} [{', '.join(shown['modes'])}]\n  {excerpt(advice, 300)}"
