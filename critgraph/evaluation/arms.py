"""The arms that can be named, and building one from its name."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, get_args

from langchain_core.messages import HumanMessage
from langchain_core.runnables import Runnable

from critgraph.bank import CritBank, Lesson
from critgraph.bank.embedding import MiniLM
from critgraph.errors import InputError
from critgraph.evaluation import baselines, examples
from critgraph.evaluation.agents import agent_arm, source_of
from critgraph.evaluation.answers import Answered, Arm, Asked
from critgraph.graph import create_graph
from critgraph.middleware import CritMiddleware
from critgraph.models.agents import AgentModel
from critgraph.models.assignment import STAGES, Models
from critgraph.models.keys import digest, model_key
from critgraph.questions import Question
from critgraph.stages.notes import as_shown
from critgraph.stages.pipeline import Method, Pipeline, create_pipeline
from critgraph.stages.retrieve import fit
from critgraph.stages.turn import Turn
from critgraph.steps import Step, run
from critgraph.tasks import Task
from critgraph.validation import unknown

AgentFactory = Callable[[list[Any]], Runnable[Any, Any]]
"""Makes the user's agent with this list of middleware added."""

METHODS: tuple[str, ...] = get_args(Method)
AGENTS = ("agent", "agent+middleware")
FEW_SHOT = ("fixed-few-shot", "random-few-shot", "nearest-few-shot")
ABLATIONS = ("random-lessons", "similar-lessons", "shuffled-modes")
SCALING = ("self-consistency", "self-reflection", "llm-judge")
NAMES = ("zero-shot", *METHODS, *FEW_SHOT, *SCALING, *ABLATIONS, "review", "one-pass", "rewrite", *AGENTS)
_NUMBERS = dict.fromkeys([*FEW_SHOT, *ABLATIONS, "self-consistency", "llm-judge"], 5)
_NUMBERS |= {"self-reflection": 2, "review": 1}
_BY_MODE = ("static", "dynamic")
_REVIEWING = ("generator", "critic", "refiner")
_STAGES_USED: dict[str, Sequence[str]] = {
    **dict.fromkeys([*METHODS, "agent+middleware"], STAGES),
    **dict.fromkeys(["review", "one-pass"], _REVIEWING),
    "llm-judge": ["generator", "critic"],
    "rewrite": ["generator", "refiner"],
    "agent": [],
}
_OPTIONS = ("k", "rounds", "votes", "layout", "lesson_tokens", "retry", "min_confidence", "tuned")
_LITERAL = re.compile(r"true|false|(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
_SPEC = re.compile(r"(?P<name>[^@:]*)(?:@(?P<number>[^:]*))?(?::(?P<changes>.*))?", re.DOTALL)


@dataclass(frozen=True)
class Setup:
    """All that arms are made of. `seen` fills with the questions whose answers some arm may be shown."""

    models: Models
    task: Task
    bank: CritBank | None = None
    train: Callable[[], Sequence[Question]] | None = None
    system_prompt: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    agent: AgentFactory | None = None
    context: Any = None
    seen: set[str] = field(default_factory=set)

    def check(self, spec: str) -> tuple[str, int, Models, dict[str, Any]]:
        """Read `NAME`, `NAME@NUMBER` or `NAME:KEY=VALUE,...`, where a key is a stage or an option."""
        found = _SPEC.fullmatch(spec.strip())
        assert found
        name, number = found["name"].lower(), found["number"]
        if name not in NAMES:
            raise unknown("arm", name, NAMES)
        if number is not None and not (name in _NUMBERS and number.isdecimal() and int(number)):
            raise InputError(f"{spec}: @ takes a whole number from 1, and only after {', '.join(_NUMBERS)}.")
        if name in AGENTS and self.agent is None:
            raise InputError(f"The arm {name} needs an agent: a function that makes it from a list of middleware.")
        models, options = self._changed(name, found["changes"])
        if name in METHODS:
            options = {key: value for key, value in options.items() if key != "source_models" or name in _BY_MODE}
            options |= {"method": name, "task": self.task}
            create_pipeline(models, None, self.system_prompt, **options)
        usual = (name in ABLATIONS and options.get("k")) or _NUMBERS.get(name, 1)
        return name, int(number or usual), models, options

    def arm(self, spec: str) -> Arm:
        name, number, models, options = self.check(spec)
        if name in AGENTS:
            return self._agent(spec, name, models, options)
        if isinstance(models.generator, AgentModel):
            raise InputError("To evaluate an agent, give it as agent=, or among the arms under a name.")
        if name in METHODS:
            return self._method(name, models, options)
        return self.baseline(name, models, number)

    def runnable(self, runnable: Runnable[Any, Any], key: str | None = None) -> Arm:
        self._uses_bank()
        return agent_arm(key, runnable, self.task, self.bank, self.context)

    def baseline(self, name: str, models: Models, number: int = 1) -> Arm:
        if name == "self-reflection":
            models = Models(models.generator)
        layout: Any = (self.options.get("layout") or "paper") if name in ABLATIONS else "corrections"
        prompts = self.options.get("prompts")
        pipeline = create_pipeline(
            models, None, self.system_prompt, task=self.task, layout=layout, rounds=0, prompts=prompts
        )
        pipeline.models["generator"]  # Raises now if there is none.
        steps: dict[str, Callable[[Pipeline, Turn], Step[Answered]]] = {
            "self-consistency": partial(baselines.voted, samples=number),
            "llm-judge": partial(baselines.chosen, samples=number),
            "self-reflection": partial(baselines.revised, rounds=number),
            "review": partial(baselines.revised, rounds=number),
            "one-pass": partial(baselines.revised, rounds=1, gated=False),
            "rewrite": partial(baselines.revised, rounds=1, critic=False),
        }
        room = self.options.get("lesson_tokens") or pipeline.lesson_tokens
        pick, step = self._picker(name, number), steps.get(name, baselines.once)

        def answer(asked: Asked) -> Answered:
            # An ablation has the same room for lessons as `static`. A rival is held to none.
            picked = fit(pick(asked.question), room, layout) if name in ABLATIONS else pick(asked.question)
            shown = [as_shown(lesson, layout) for lesson in picked]
            return run(step(pipeline, Turn([HumanMessage(asked.question)], lessons=shown)))

        return answer

    def _changed(self, name: str, changes: str | None) -> tuple[Models, dict[str, Any]]:
        models, options = self.models, dict(self.options)
        for change in changes.split(",") if changes else []:
            key, _, value = (part.strip() for part in change.partition("="))
            if key in _STAGES_USED.get(name, ["generator"]):
                swapped = None if value == "none" else self.models.named({key: value})[key]
                models = models.replacing(**{str(key): swapped})
            elif key in _OPTIONS and name in (*METHODS, "agent+middleware"):
                options[key] = json.loads(value) if _LITERAL.fullmatch(value) else value
            elif key in (*STAGES, *_OPTIONS):
                raise InputError(f"The arm {name} has no {key} to set.")
            else:
                raise unknown("stage or option", key, [*STAGES, *_OPTIONS])
        return models, options

    def _method(self, name: str, models: Models, options: dict[str, Any]) -> Arm:
        if name in _BY_MODE:
            self._required(name, self.lessons, "a bank with lessons")
        if name != "ctrl":
            self._uses_bank()
        return graph_arm(create_graph(models, bank=self.bank, system_prompt=self.system_prompt, **options))

    def _agent(self, spec: str, name: str, models: Models, options: dict[str, Any]) -> Arm:
        assert self.agent
        options["task"] = None if self.task.grades_calls else self.task
        added = [CritMiddleware(self.bank, models=models, **options)] if name != "agent" else []
        made = self.agent(added)
        if not isinstance(made, Runnable):
            raise InputError(f"The function given as agent must return the agent, not {made!r:.60}.")
        served = [model_key(model) for model in map(models.get, STAGES) if model]
        lessons, source = [item.to_json() for item in self.lessons], source_of(self.agent)
        return self.runnable(
            made, source and digest(spec, source, served, lessons, self.options | {"task": None}, self.context)
        )

    def _picker(self, name: str, k: int) -> examples.Picker:
        if name in SCALING and self.worked:  # As in CritICL's comparison.
            name, k = "fixed-few-shot", _NUMBERS["fixed-few-shot"]
        if name in FEW_SHOT:
            pool = self._required(name, self.solved, "training questions, or a bank whose lessons have corrections")
        elif name in ABLATIONS:
            pool = self._required(name, self.lessons, "a bank with lessons")
        else:
            return lambda question: []
        self.seen.update(lesson.question for lesson in pool if lesson.question)
        if name in {"nearest-few-shot", "similar-lessons"}:
            return examples.nearest(pool, k, (MiniLM() if self.bank is None else self.bank.embedder).embed_documents)
        if name == "shuffled-modes" and self.bank is not None:
            return examples.shuffled(pool, k, list(self.bank.profile(self.options.get("scope"))))
        return (examples.fixed if name == "fixed-few-shot" else examples.at_random)(pool, k)

    @cached_property
    def lessons(self) -> list[Lesson]:
        return [] if self.bank is None else examples.active(self.bank, self.options.get("scope"))

    @cached_property
    def worked(self) -> list[Lesson]:
        """Questions with a reply worth imitating: the training ones, or else the bank's corrections."""
        shown = (item for item in self.lessons if item.shows_example and item.correction and not item.history)
        corrected = {item.question: item for item in shown}
        return examples.solved(self._training, lambda item: item.worked(self.task)) or list(corrected.values())

    @cached_property
    def solved(self) -> list[Lesson]:
        """The worked examples, and failing those, bare answers."""
        return self.worked or examples.solved(self._training, lambda item: self.task.gold_is_result and item.expected)

    @cached_property
    def _training(self) -> Sequence[Question]:
        return self.train() if self.train else []

    def _uses_bank(self) -> None:
        self.seen.update(lesson.question for lesson in self.lessons if lesson.question)

    @staticmethod
    def _required(name: str, pool: list[Lesson], what: str) -> list[Lesson]:
        if not pool:
            raise InputError(f"The arm {name} needs {what}.")
        return pool


def graph_arm(graph: Runnable[Any, Any]) -> Arm:
    def answer(asked: Asked) -> Answered:
        out = graph.invoke({"question": asked.question, "tests": asked.tests})
        cut = all(attempt["truncated"] for attempt in out["attempts"] if attempt["answer"] == out["answer"])
        kept = ("answer", "value", "outcome", "modes", "lessons", "attempts", "warnings")
        return Answered(truncated=cut, **{key: out[key] for key in kept})

    return answer
