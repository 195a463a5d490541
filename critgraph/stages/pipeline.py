"""The settings that the graph, its nodes and the middleware share."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypedDict, Unpack, get_args

from critgraph.bank import CritBank
from critgraph.bank.tuning import Tuning
from critgraph.budget import Budget
from critgraph.context import Scope, asked_models, current_scope
from critgraph.errors import InputError
from critgraph.models.agents import AgentModel
from critgraph.models.assignment import Generator, Models
from critgraph.models.faults import model_name
from critgraph.models.prompting import Replacement, checked_prompts
from critgraph.redaction import Redact
from critgraph.stages.notes import Layout
from critgraph.tasks import Task, Text
from critgraph.validation import at_least, checked_scope, of_type, takes, unknown

Method = Literal["auto", "static", "dynamic", "ctrl"]
Retry = Literal["revise", "resample", "retrieve"]
CheckResult = bool | str | None
Check = Callable[[str, str], CheckResult | Awaitable[CheckResult]]


class Options(TypedDict, total=False):
    """How to answer. `None` gives an option its default.

    Attributes:
        task: The domain. By default `Text()`.
        method: `auto`, `static`, `dynamic` or `ctrl`.
        rounds: The most attempts after the draft. By default 2.
        check: `check(question, answer)`, sync or async, in place of the task's. True or None is a
            decisive pass. False or a message is a failure.
        votes: How many critiques decide a verdict, by a majority. By default one for `ctrl`. For `auto`,
            one approval or two rejections out of three.
        retry: How `auto` tries again. By default, `revise` shows a rejected answer its fault. `resample` only draws
            fresh samples, and `retrieve` first tries other lessons.
        min_confidence: `auto` wants a second, agreeing attempt where the draft's mean token probability is
            below this. With 1 it always does.
        tuned: Whether `auto` takes the settings that `tune` stored in the bank for the options left unset.
        budget: What may be spent beyond the draft.
        scope: Whose lessons to use beside the shared ones: a name, or a function of the runtime context.
        prompts: Replacements by name: new instructions, or a function that builds the messages.
        k: The most examples that a search adds: by default 3 for `auto`, and the paper's 5 otherwise. It may add
            twice as many rules. With 0, no lesson is shown.
        lesson_tokens: The most tokens, by estimate, that lessons may take up in a thread. By default 4000.
            A scope's rules all open the system message while they fit in half of it.
        layout: What is shown of a lesson: by default `critiques` for `auto`, and `paper` otherwise.
        source_models: For `static` and `dynamic`, use only these models' mistakes.
        save_fixes: Bank a draft that failed `check` when a later attempt passes it: in the scope if
            True, and for everyone if `"shared"`.
        verbatim: Whether a saved fix is shown as a worked example, and not only as a rule. By default, only
            where `redact` is given.
        redact: Applied to each text of a fix before it is labelled or saved.
    """

    task: Task | None
    method: Method | None
    rounds: int | None
    check: Check | None
    votes: int | None
    retry: Retry | None
    min_confidence: float | None
    tuned: bool | None
    budget: Budget | None
    scope: Scope
    prompts: Mapping[str, Replacement] | None
    k: int | None
    lesson_tokens: int | None
    layout: Layout | None
    source_models: Collection[str] | None
    save_fixes: bool | Literal["shared"] | None
    verbatim: bool | None
    redact: Redact | None


@dataclass(frozen=True)
class Pipeline:
    """Checked `Options`, with the models and the bank. Stages get the one that `for_this_call` makes.

    Attributes:
        given: The names of the options that the caller set, which no tuning changes.
        tuning: The one of `tunings` that holds for this call.
    """

    models: Models
    bank: CritBank | None
    system_prompt: str | None
    task: Task
    method: Method
    rounds: int
    check: Check | None
    votes: int | None
    retry: Retry
    min_confidence: float | None
    budget: Budget
    scoped_by: Scope
    prompts: Mapping[str, Replacement]
    k: int
    lesson_tokens: int
    layout: Layout
    source_models: Collection[str] | None
    save_fixes: bool | Literal["shared"]
    verbatim: bool | None
    redact: Redact | None
    given: Collection[str]
    tunings: Mapping[tuple[str, str, str | None], Tuning]
    scope: str | None = None
    tuning: Tuning | None = None
    may_predict: bool = True

    def for_this_call(self, tests: object = None) -> "Pipeline":
        """With the question's tests, and the scope and the models that the runtime context names."""
        swaps = self.models.named(asked) if (asked := asked_models()) else {}
        if "generator" in swaps and isinstance(self.models.generator, AgentModel):
            raise InputError(
                "The generator is an agent, and cannot be swapped for a model without its tools and rules."
            )
        for stage, runs in {"trial": self.tries, "predictor": self.predicts}.items():
            if stage in swaps and not runs:
                raise InputError(f"No {stage} is run here, so there is none to swap.")
        task = self.task.with_tests(tests) if tests else self.task
        called = replace(self, task=task, scope=current_scope(self.scoped_by), models=self.models.replacing(**swaps))
        return called._tuned() if self.tunings else called

    def untuned(self) -> Tuning:
        """A tuning for this pipeline that changes nothing."""
        stages = ("trial", "predictor", "critic", "refiner")
        evidence = {stage: model_name(model) for stage in stages if (model := getattr(self.models, stage))}
        return Tuning(
            generator=model_name(self.models["generator"]),
            task=type(self.task).__name__,
            scope=self.scope,
            evidence=evidence | ({"check": "user"} if self.check else {}),
        )

    def _tuned(self) -> "Pipeline":
        if self.models.generator is None:
            return self
        own = self.untuned()
        if not (tuning := self.tunings.get(own.key) or self.tunings.get((own.generator, own.task, None))):
            return self
        # What was found of one critic, or with no check, says nothing of another.
        alike = tuning.evidence == own.evidence
        dropped = tuning.dropped if alike else ()
        options = tuning.showing | (tuning.reviewing if alike else {})
        # With no lesson worth showing, `k` is kept for those that were learnt since.
        unset = {name: value for name, value in options.items() if name not in self.given and (name, value) != ("k", 0)}
        models = self.models.replacing(**dict.fromkeys(dropped))
        return replace(self, tuning=tuning, models=models, may_predict="predictor" not in dropped, **unset)

    @property
    def decisive(self) -> bool:
        """Whether an answer that passes the check is settled."""
        return self.check is not None or self.task.decisive

    @property
    def may_revise(self) -> bool:
        """Whether anything could replace the draft. If not, its tokens are safe to stream."""
        evidence = self.check or self.models.critic or self.models.trial or self.task.has_check or self.min_confidence
        wanted = self.method == "ctrl" or (self.method == "auto" and bool(evidence))
        return wanted and self.rounds > 0 and self.models.get("refiner") is not None

    @property
    def scores(self) -> bool:
        """Whether answers are asked for with their confidence."""
        return self.method == "auto" and self.min_confidence is not None

    @property
    def retrieves(self) -> bool:
        return self.method != "ctrl" and self.bank is not None

    @property
    def predicts(self) -> bool:
        foreseeing = self.may_predict and bool(self.models.trial or self.models.predictor)
        return self.retrieves and (self.method == "dynamic" or (self.method == "auto" and foreseeing))

    @property
    def tries(self) -> bool:
        return self.models.trial is not None and (self.method == "auto" or self.predicts)


def create_pipeline(
    models: Models | Generator | None, bank: CritBank | None, system_prompt: str | None, /, **options: Unpack[Options]
) -> Pipeline:
    """Fill in the defaults, and refuse what could not work."""
    for name in options.keys() - Options.__annotations__.keys():
        raise unknown("option", name, Options.__annotations__)
    method, sources = options.get("method") or "auto", options.get("source_models")
    rounds, k, tokens = options.get("rounds"), options.get("k"), options.get("lesson_tokens")
    votes = options.get("votes")
    of_type(Budget | None, "a Budget, such as Budget(seconds=5)", budget=options.get("budget"))
    of_type(Task | None, "a Task, such as Math()", task=options.get("task"))
    pipeline = Pipeline(
        models=models if isinstance(models, Models) else Models(models),
        bank=bank,
        system_prompt=system_prompt,
        task=options.get("task") or Text(),
        method=method,
        rounds=2 if rounds is None else rounds,
        check=options.get("check"),
        votes=1 if votes is None and method == "ctrl" else votes,
        retry=options.get("retry") or "revise",
        min_confidence=options.get("min_confidence"),
        budget=options.get("budget") or Budget(),
        scoped_by=options.get("scope"),
        prompts=checked_prompts(options.get("prompts")),
        k=k if k is not None else 3 if method == "auto" else 5,
        lesson_tokens=4000 if tokens is None else tokens,
        layout=options.get("layout") or ("critiques" if method == "auto" else "paper"),
        source_models=[sources] if isinstance(sources, str) else sources,
        save_fixes=options.get("save_fixes") or False,
        verbatim=options.get("verbatim"),
        redact=options.get("redact"),
        given={name for name, value in options.items() if value is not None},
        tunings={},
    )
    of_type(bool | None, "True or False", tuned=options.get("tuned"), verbatim=pipeline.verbatim)
    _check(pipeline)
    if bank is None or method != "auto" or options.get("tuned") is False:
        return pipeline
    return replace(pipeline, tunings={tuning.key: tuning for tuning in bank.tunings()})


def _check(pipeline: Pipeline) -> None:
    if pipeline.method not in get_args(Method):
        raise unknown("method", pipeline.method, get_args(Method))
    if pipeline.retry not in get_args(Retry):
        raise unknown("way to retry", pipeline.retry, get_args(Retry))
    if pipeline.layout not in get_args(Layout):
        raise unknown("layout", pipeline.layout, get_args(Layout))
    if pipeline.source_models is not None and pipeline.method not in {"static", "dynamic"}:
        raise InputError(f"source_models applies to the methods static and dynamic, not to {pipeline.method}.")
    if pipeline.task.grades_calls:
        raise InputError(f"{type(pipeline.task).__name__} grades tool calls in a build. Leave it out when answering.")
    of_type(CritBank | None, "a CritBank, such as CritBank(folder)", bank=pipeline.bank)
    of_type(str | None, "text", system_prompt=pipeline.system_prompt)
    at_least(0, rounds=pipeline.rounds, k=pipeline.k, lesson_tokens=pipeline.lesson_tokens)
    if pipeline.votes is not None:
        at_least(1, votes=pipeline.votes)
    if pipeline.votes == 1 and pipeline.method == "auto":
        raise InputError("auto needs votes of at least 2, or none, so that one poor critique cannot spoil an answer.")
    if (least := pipeline.min_confidence) is not None and not (isinstance(least, int | float) and 0 <= least <= 1):
        raise InputError(f"min_confidence must be a number from 0 to 1, not {least!r}.")
    takes(2, pipeline.check, "check must be a function of two arguments: the question and the answer.")
    takes(1, pipeline.redact, "redact must be a function from text to text.")
    if callable(pipeline.scoped_by):
        takes(1, pipeline.scoped_by, "scope must be a name, or a function of one argument: the runtime context.")
    else:
        checked_scope(pipeline.scoped_by)
    if pipeline.save_fixes not in (False, True, "shared"):
        raise InputError(f'save_fixes must be True, False or "shared", not {pipeline.save_fixes!r}.')
    if pipeline.save_fixes and not (pipeline.bank is not None and (pipeline.check or pipeline.task.takes_tests)):
        raise InputError("save_fixes needs a bank, and a check of yours or tests to see that an answer was fixed.")
    if pipeline.save_fixes and pipeline.save_fixes != "shared" and pipeline.scoped_by is None:
        raise InputError('Saved fixes hold users\' words. Give a scope, or show them to all with save_fixes="shared".')
