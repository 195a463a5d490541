"""Checking that each endpoint and the bank of a config work."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import openai
from langchain_core.messages import HumanMessage

from critgraph.config import Config
from critgraph.errors import CritGraphError, StageError
from critgraph.models.calls import Call, ask
from critgraph.models.config import ModelConfig
from critgraph.models.endpoints import Endpoint
from critgraph.models.faults import describe
from critgraph.steps import run, started

_PATIENCE = 60.0


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "warning", "failed"]
    detail: str


def diagnose(config: Config) -> Iterator[Finding]:
    """One finding for the options, for each model, and for the bank."""
    models = [started(_model, stage, table) for stage, table in config.models.tables()]
    try:
        config.create_graph(bank=None)
        yield Finding("config", "ok", f"task {config.task['name']}, method {config.method or 'auto'}")
    except CritGraphError as error:
        yield Finding("config", "failed", str(error))
    yield from (finding.result() for finding in models)
    yield _bank(config)


def _model(stage: str, table: ModelConfig) -> Finding:
    """One short, real call, which also shows what the server supports."""
    quick = {"timeout": min(table.timeout or _PATIENCE, _PATIENCE), "max_retries": 0}
    try:
        model = table.model_copy(update=quick).endpoint(stage)
        call = Call(stage, model, [HumanMessage("Say hello.")], pattern="ready", max_tokens=16)
        reply = run(ask(call, {}))
    except StageError as error:
        return Finding(stage, "failed", f"{error}{_served(model) if error.status in {400, 404} else ''}")
    except CritGraphError as error:
        return Finding(stage, "failed", str(error))
    used = reply.usage[stage]
    notes = [f"{describe(stage, model)} answered in {used['seconds']:.1f} s."]
    if reply.reasoning:
        notes.append("It reasons before it answers, so leave room in max_tokens.")
    else:
        notes.append("Labels and verdicts are " + ("constrained." if reply.text == "ready" else "read from free text."))
    if not used["input_tokens"]:
        return Finding(stage, "warning", " ".join([*notes, "It reports no usage, so tokens will count as 0."]))
    return Finding(stage, "ok", " ".join(notes))


def _served(model: Endpoint) -> str:
    try:
        return f" It serves: {', '.join(model.served_models()[:20])}."
    except (openai.OpenAIError, AttributeError, TypeError):
        return ""


def _bank(config: Config) -> Finding:
    if not config.bank:
        return Finding("bank", "warning", "None is set, so answers get no lessons.")
    try:
        bank = config.open_bank(create=False)
        first = next(iter(bank.visible(scope=config.scope)), None)
        if first is None:
            return Finding("bank", "warning", f"{bank.location} has no lesson to show. Run `critgraph bank build`.")
        if not bank.search(first.search_text(), 1, config.scope):
            return Finding("bank", "failed", f"A search of {bank.location} does not find its lesson {first.id}.")
        return Finding("bank", "ok", f"{bank.location} holds {len(bank)} lessons, and search works.")
    except CritGraphError as error:
        return Finding("bank", "failed", str(error))
