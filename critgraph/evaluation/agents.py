"""A user's agent, or any other runnable, as an arm."""

import threading
import time
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import Runnable

from critgraph.bank import CritBank
from critgraph.context import within
from critgraph.evaluation.answers import Answered, Arm, Asked
from critgraph.models.agents import AgentModel
from critgraph.models.calls import Call, calls_through, read_reply
from critgraph.models.keys import digest
from critgraph.models.usage import Spending, add_spending
from critgraph.stages.answering import GENERATOR, answer_prompt, for_an_agent
from critgraph.stages.notes import as_shown
from critgraph.tasks import Task


class _Watcher(BaseCallbackHandler):
    """Sees every model call of a run, the middleware's too, and what the middleware says of the turn."""

    def __init__(self) -> None:
        self.spending: Spending = {}
        self.summary: Mapping[str, Any] = {}
        self.fault: str | None = None
        self._started: dict[UUID, tuple[str, str, float]] = {}
        self._lock = threading.Lock()

    def on_chat_model_start(
        self, serialized: dict[str, Any], *_: Any, run_id: UUID, metadata: dict[str, Any] | None = None, **__: Any
    ) -> None:
        known = metadata or {}
        if serialized.get("name") != AgentModel.__name__:  # That one repeats the usage of the calls inside it.
            model = known.get("ls_model_name") or serialized.get("name")
            self._started[run_id] = (str(model), known.get("critgraph_stage", "generator"), time.perf_counter())

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        message = getattr(response.generations[0][0], "message", None)
        if (started := self._started.pop(run_id, None)) and isinstance(message, AIMessage):
            model, stage, start = started
            with self._lock:
                add_spending(self.spending, {model: read_reply(stage, message, start).usage})

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        # After these two the call is sent again in another form. The error's text may quote a key.
        if (started := self._started.pop(run_id, None)) and getattr(error, "status_code", None) not in {400, 422}:
            self.fault = f"The {started[1]} ({started[0]}) failed with {type(error).__name__}."

    def on_chain_end(self, outputs: Any, **_: Any) -> None:
        if isinstance(outputs, Mapping) and isinstance(summary := outputs.get("critgraph"), Mapping):
            self.summary = summary


def source_of(function: object) -> str | None:
    """The text of the file that defines a function."""
    file = Path(getattr(getattr(function, "__code__", None), "co_filename", ""))
    return file.read_text(encoding="utf-8", errors="replace") if file.is_file() else None


def agent_arm(key: str | None, agent: Runnable[Any, Any], task: Task, bank: CritBank | None, context: Any) -> Arm:
    """`key` changes when the agent does, as far as can be told. So its runs serve to resume, and are then forgotten."""
    model = AgentModel.of(agent, learner=True, context=context)
    key = key or uuid4().hex

    def answer(asked: Asked) -> Answered:
        prompt = answer_prompt(for_an_agent(GENERATOR), {}, task, None, [HumanMessage(asked.question)])
        start = time.perf_counter()

        def run() -> dict[str, Any]:
            watcher = _Watcher()
            with calls_through(None), within({"callbacks": [watcher]}):
                reply = Call("generator", model, prompt).run()
            lessons = (bank.find(id_) for id_ in watcher.summary.get("lessons", []) if bank is not None)
            answered = Answered(
                reply.text,
                task.extract(reply.text),
                reply.truncated,
                outcome=watcher.summary.get("outcome"),
                modes=watcher.summary.get("modes", []),
                lessons=[as_shown(lesson, "full") for lesson in lessons if lesson],
                warnings=watcher.summary.get("warnings", []),
                calls=reply.calls,
            )
            seconds = time.perf_counter() - start
            return {
                "answered": asdict(answered),
                "spending": watcher.spending,
                "seconds": seconds,
                "fault": watcher.fault,
            }

        kept = asked.meter.cache.keep(digest(key, prompt[0].content), run, lasting=False)
        asked.meter.charge(kept["spending"], kept["seconds"], start)
        asked.meter.fault = kept["fault"] or asked.meter.fault
        return Answered(**kept["answered"])

    return answer
