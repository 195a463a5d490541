"""The lessons and warnings that an agent's model is shown at each step of its loop."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.utils.function_calling import convert_to_openai_tool
from typing_extensions import TypedDict

from critgraph.bank import CritBank, Lesson
from critgraph.context import report
from critgraph.conversation import shortened
from critgraph.middleware.failures import Result
from critgraph.middleware.system_message import with_rules
from critgraph.models.prompting import paragraphs, quote
from critgraph.stages.answering import GENERATOR, Placed, answer_prompt, between, for_an_agent
from critgraph.stages.conclude import perform, progress
from critgraph.stages.in_view import InView, placed
from critgraph.stages.pipeline import Pipeline
from critgraph.stages.predict import predict_from, predict_modes
from critgraph.stages.retrieve import bank_profile, fit, retrieve, rules_on
from critgraph.stages.trial import trial, try_question
from critgraph.stages.turn import Turn
from critgraph.steps import Step

_PLAN = "You cannot run these tools. If one is needed, write the call that you would make."
_MOST_SEARCHED = 1000
_REPEATED = (
    "This same call keeps failing. Do not send it again: change its arguments, use another tool, "
    "or tell the user what cannot be done."
)


class Memory(TypedDict):
    """What is kept between calls to the model. Of lessons it has only the ids.

    `places` and `warned` last for the thread, and the rest for one user turn.
    """

    question: str | None
    """Unset until the first call, by when earlier hooks have redacted it."""
    places: dict[str, list[str]]
    """As a `Turn` has them."""
    warned: list[str]
    """The places of the tools' results that warn of a repeated failure."""
    failures: dict[str, int]
    models_down: list[str]
    budget_left: dict[str, float]


@dataclass(frozen=True)
class Coach:
    """Chooses what the agent's model is shown. It changes `turn` and `memory` as it goes."""

    pipeline: Pipeline
    turn: Turn
    memory: Memory
    tools: Sequence[Any]

    def prepare(self, latest: Sequence[Result], warn_after: int) -> Step[None]:
        """Choose the question's lessons, or else read them again and add those on the tools' latest results."""
        if self.memory["question"] is None:
            yield from self._open()
            return
        turn = self.turn
        # Where a summary has taken the place of messages, the rest of this turn still needs their lessons.
        present = turn.present_places()
        moved = [id_ for place, ids in turn.places.items() if place not in present for id_ in ids]
        turn.places = present | {turn.question_place: present.get(turn.question_place, []) + moved}
        index = {id(message): at for at, message in enumerate(turn.messages)}
        results = {turn.place_of(index[id(result.message)]): result for result in latest}
        if self.pipeline.retrieves:
            view = yield from turn.read_bank(self.pipeline, lambda bank: self._after_tools(bank, results))
            if view:
                view.update(turn)
        for place, result in results.items():
            if result.failed:
                report("tool_failed", tool=result.tool, lessons=list(turn.places.get(place, [])))
                if self.memory["failures"][result.call] >= warn_after:
                    self.memory["warned"].append(place)

    def on_calls(self, tools: Sequence[str], calls: str) -> Step[list[Lesson]]:
        """Lessons on calls that have not run yet, beyond those in view."""
        pipeline, turn = self.pipeline, self.turn

        def find(bank: CritBank) -> list[Lesson]:
            view = InView(bank, pipeline, turn)
            return [lesson for tool in tools for lesson in self._on_tool(view, tool, calls)] + _rules_on_step(
                view, calls
            )

        found = (yield from turn.read_bank(pipeline, find)) if pipeline.retrieves else None
        new = {lesson.id: lesson for lesson in found or [] if lesson.id not in turn.lesson_ids}
        return fit(new.values(), pipeline.lesson_tokens, pipeline.layout)

    def request(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        """A copy of the agent's request, with the lessons and the warnings in it."""
        pipeline, turn, added = self.pipeline, self.turn, placed(self.pipeline, self.turn, in_system=True)
        first = len(turn.messages) - len(request.messages)  # The turn has the system message too.
        messages = [
            between("", message, _REPEATED) if turn.place_of(at) in self.memory["warned"] else message
            for at, message in enumerate(request.messages, first)
        ]
        in_messages = Placed(
            examples={at - first: examples for at, examples in added.examples.items()},
            advice={at - first: advice for at, advice in added.advice.items()},
        )
        prompt: Any = answer_prompt(
            for_an_agent(GENERATOR), pipeline.prompts, pipeline.task, None, messages, in_messages, pipeline.layout
        )
        return with_rules(request.override(messages=prompt), added.standing)

    def schemas(self, names: Collection[str] | None = None) -> str:
        """The agent's tools as text, for a model that cannot be given them."""
        described = (tool.get("function", tool) for tool in map(convert_to_openai_tool, self.tools))
        wanted = (tool for tool in described if names is None or tool.get("name") in names)
        return "\n".join(json.dumps(tool, default=str) for tool in wanted)

    def _open(self) -> Step[None]:
        pipeline, turn = self.pipeline, self.turn
        if not (self.tools or pipeline.decisive):
            for node in [trial] * pipeline.tries + [predict_modes] * pipeline.predicts:
                yield from perform(node, pipeline, turn)
        elif pipeline.predicts and (yield from bank_profile(pipeline, turn)):
            # This trial only informs the prediction: it has no tool's result, or a check leaves no use for a witness.
            plan = None
            if pipeline.tries:
                tools = paragraphs(_PLAN, quote("tools", self.schemas())) if self.tools else None
                plan = yield from try_question(replace(pipeline, system_prompt=tools), turn)
                progress("trial", turn)
            yield from predict_from(pipeline, turn, plan.text if plan else None)
            progress("predict_modes", turn)
        if pipeline.retrieves:
            yield from retrieve(pipeline, turn, self._tool_names)
            progress("retrieve", turn)
        turn.places = {turn.question_place: [], **turn.present_places()}
        self.memory["question"] = turn.question

    @property
    def _tool_names(self) -> set[str]:
        """A provider's own tool is a dict, with its name at the top or under `function`."""
        named = (tool.get("function", tool) if isinstance(tool, dict) else {"name": tool.name} for tool in self.tools)
        return {str(tool.get("name") or tool.get("type")) for tool in named}

    def _after_tools(self, bank: CritBank, results: Mapping[str, Result]) -> InView:
        pipeline, turn = self.pipeline, self.turn
        view = InView(bank, pipeline, turn)
        view.add_standing(turn.place_of(len(turn.messages) - 1), self._tool_names)
        for place, result in results.items():
            text = result.message.text
            if result.failed:
                view.add(place, self._on_tool(view, result.tool, text))
            view.add(place, view.allowed(bank.search_status(result.tool, text, pipeline.k, pipeline.scope)))
            view.add(place, _rules_on_step(view, f"{result.request}\n{text}"))
        return view

    def _on_tool(self, view: InView, tool: str, text: str) -> list[Lesson]:
        k = self.pipeline.k
        found = view.bank.search_tool(tool, self.turn.question, text, 2 * k, self.pipeline.scope)
        return view.allowed(lesson for lesson in found if view.is_new(lesson))[:k]


def _rules_on_step(view: InView, text: str) -> list[Lesson]:
    """The rules that bear on a call or its result, where there are too many for all to be in view."""
    if not view.has_unseen_rules:
        return []
    return list(filter(view.is_new, rules_on(view, shortened(text, _MOST_SEARCHED))[: view.pipeline.k]))
