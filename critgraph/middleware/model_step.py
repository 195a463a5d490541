"""What happens around one call to the agent's model."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import openai
from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.exceptions import ModelError
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.errors import GraphBubbleUp

from critgraph.context import report
from critgraph.conversation import calls_of, shortened
from critgraph.errors import PromptTooLongError
from critgraph.middleware.agent_call import AgentCall, Answered, Handler, RefinerCall
from critgraph.middleware.coaching import Coach, Memory
from critgraph.middleware.failures import count_failures, rounds_of_results
from critgraph.middleware.tool_rules import ToolRules
from critgraph.models.faults import explain
from critgraph.models.prompting import paragraphs, quote
from critgraph.models.usage import add_usage
from critgraph.stages.call_review import objection
from critgraph.stages.conclude import conclude, perform, progress
from critgraph.stages.critique import critique
from critgraph.stages.evidence import add_attempt
from critgraph.stages.gates import next_move
from critgraph.stages.pipeline import Pipeline
from critgraph.stages.refine import refine
from critgraph.stages.spending import OverBudget, charge
from critgraph.stages.trial import trial
from critgraph.stages.turn import Outcome, Turn
from critgraph.steps import Step
from critgraph.tasks import Text
from critgraph.tool_calls import write_calls

Ending = tuple[ModelResponse[Any], Outcome]
_MEDIA = {"image", "audio", "video", "file"}
_NOT_RUN = "This call was not run. Send a better one, or answer without it."


class ModelStep:
    """It changes `turn` and `memory` as it goes."""

    def __init__(
        self,
        pipeline: Pipeline,
        rules: ToolRules,
        request: ModelRequest[Any],
        handler: Handler,
        turn: Turn,
        memory: Memory,
    ) -> None:
        self._coach = Coach(pipeline, turn, memory, request.tools)
        rules = rules.fitted(request.tools, turn.warn)
        self.stopped = False
        self._rules, self._request, self._handler, self._turn, self._memory = rules, request, handler, turn, memory
        # With tools, a witness is a second trial that has seen their results. A check makes it needless, and
        # free text makes it useless.
        if request.tools and (pipeline.decisive or isinstance(pipeline.task, Text)):
            pipeline = replace(pipeline, models=pipeline.models.replacing(trial=None))
        self._pipeline = pipeline

    def take(self) -> Step[Ending]:
        """The model's next move: tool calls that may run, or a final answer at its best."""
        turn, memory = self._turn, self._memory
        latest = [] if memory["question"] is None else rounds_of_results(turn.conversation.since)[-1]
        count_failures(memory["failures"], latest)
        for result in latest:
            if (count := memory["failures"][result.call]) >= (self._rules.max_repeats or math.inf):
                turn.warn(f"One call to {result.tool} failed {count} times: {shortened(result.message.text, 300)}")
                return self._stop(f"I could not finish this, because a call to {result.tool} kept failing.")
        yield from self._coach.prepare(latest, self._rules.warn_after)
        answered = yield from self._ask()
        progress("generate", turn)
        refused: list[BaseMessage] = []
        for left in reversed(range(self._pipeline.rounds + 1)):
            calls = calls_of([answered.message])
            tools = ", ".join(dict.fromkeys(str(call["name"]) for call in calls))
            try:
                if not (why := (yield from self._objection(answered))):
                    break
            except OverBudget:
                turn.warn(f"The call to {tools} could not be reviewed, and did not run.")
                return self._stop(f"I could not finish this, because my call to {tools} could not be reviewed.")
            if not left or any(cap <= 0 for cap in turn.budget_left.values()):
                turn.warn(f"The call to {tools} was rejected in its review, and did not run.")
                return self._stop(f"I could not finish this, because my call to {tools} did not pass its review.")
            refusal = paragraphs(_NOT_RUN, quote("critique", why))
            refused += [answered.message, *(ToolMessage(refusal, tool_call_id=c["id"], status="error") for c in calls)]
            answered = yield from self._ask(refused)
            charge(turn.budget_left, answered.reply, seconds=True)
        return (yield from self._review(answered))

    def _ask(self, after: Sequence[BaseMessage] = ()) -> Step[Answered]:
        model, visible = self._pipeline.models["generator"], not (self._pipeline.may_revise or self._rules.reviewed)
        while True:
            request = self._coach.request(self._request)
            messages: Any = [*request.messages, *after]
            request = request.override(model=model, messages=messages)
            try:
                answered: Answered = yield AgentCall(request, self._handler, visible)
            except GraphBubbleUp:
                raise
            except Exception as error:
                explained = explain("generator", model, error)
                if not (isinstance(explained, PromptTooLongError) and self._turn.drop_lessons()):
                    if explained.status or explained.unreachable or isinstance(error, ModelError | openai.APIError):
                        error.add_note(str(explained))
                    raise
            else:
                add_usage(self._turn.usage, answered.reply.usage)
                return answered

    def _objection(self, answered: Answered) -> Step[str | None]:
        pending = answered.calls(pending=True)
        names = sorted({str(call["name"]) for call in pending})
        if not (tools := list(filter(self._rules.reviews, names))):
            return None
        why: str | None = "Its arguments are not valid JSON."
        if not answered.message.invalid_tool_calls:
            calls = write_calls(pending)
            lessons = yield from self._coach.on_calls(tools, calls)
            why = yield from objection(self._pipeline, self._turn, calls, self._coach.schemas(names), lessons)
        report("review_tools", tools=tools, rejected=why is not None)
        return why

    def _review(self, answered: Answered) -> Step[Ending]:
        pipeline, turn = self._pipeline, self._turn
        response, message, reply = answered.response, answered.message, answered.reply
        if response.structured_response is not None:
            if not pipeline.check:
                return response, "unverified"
            # Text could not replace it, so it is checked and no more.
            text = next((json.dumps(call["args"]) for call in answered.calls(pending=False)), reply.text)
            pipeline, reply, turn.attempts = replace(pipeline, method="static"), replace(reply, text=text), []
        elif message.tool_calls or any(block["type"] in _MEDIA for block in message.content_blocks):
            return response, "unverified"
        elif message.invalid_tool_calls:
            turn.warn("The agent's model wrote a tool call that is not valid JSON, which is no answer.")
            return response, "rejected"
        if pipeline.method == "auto" and pipeline.tries and self._request.tools:
            yield from perform(trial, pipeline, turn)
        yield from add_attempt(pipeline, turn, "generator", reply)
        while (move := next_move(pipeline, turn)) != "finish":
            revision = partial(RefinerCall, request=self._coach.request(self._request), handler=self._handler)
            yield from critique(pipeline, turn) if move == "critique" else refine(pipeline, turn, revision)
            progress(move, turn)
        chosen = yield from conclude(pipeline, turn)
        if chosen["stage"] != "generator":
            better = AIMessage(chosen["answer"], name=message.name, usage_metadata=message.usage_metadata)
            response = ModelResponse([better])
        return response, chosen["outcome"]

    def _stop(self, saying: str) -> Ending:
        self.stopped = True
        report("finish", outcome="rejected")
        return ModelResponse([AIMessage(saying)]), "rejected"
