"""Making training data: graded solutions and hinted critiques of them, or a bank's lessons."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages

from critgraph.bank import CritBank
from critgraph.concurrency import each
from critgraph.errors import PromptTooLongError, StageError
from critgraph.evaluation.cache import CallCache
from critgraph.models.calls import Call
from critgraph.models.control_tokens import defuse
from critgraph.models.faults import model_name
from critgraph.models.keys import digest, model_key
from critgraph.questions import Question
from critgraph.stages.critique import critic_call
from critgraph.stages.pipeline import Pipeline
from critgraph.stages.turn import Turn
from critgraph.training.episodes import Episodes, as_sent, critic_prompt
from critgraph.training.hints import read_critique, with_hint
from critgraph.training.records import Example, Solution, asking, claim
from critgraph.validation import at_least

Item = TypeVar("Item")
T = TypeVar("T")
_APPROVAL = "Analysis: The solution does what the problem asks.\n\nImprovement suggestions: None.\n\n"


@dataclass
class DataReport:
    """What was written. `correct` and `incorrect` count critiques, and `dropped` the rest by cause."""

    solutions: int = 0
    passed: int = 0
    correct: int = 0
    incorrect: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)


def make_data(
    pipeline: Pipeline,
    questions: Sequence[Question],
    out: Path,
    *,
    samples: int = 4,
    limit: int | None = None,
    critiques: int | None = None,
    passing: bool = False,
    balance: bool = False,
    benchmark: str | None = None,
    concurrency: int = 32,
    progress: bool = False,
) -> DataReport:
    """Write the generator's distinct solutions and the labeller's critiques to `out`. No call is made twice.

    Args:
        samples: Solutions to ask for on each question.
        limit: Use only the first so many questions.
        critiques: Ask for at most so many, on passing and failing solutions in turn.
        passing: Keep a critique only if the revision that follows it passes.
        balance: Keep as many critiques of one verdict as of the other.
        benchmark: The benchmark whose task this is, to be recorded.
    """
    at_least(1, samples=samples, concurrency=concurrency, limit=1 if limit is None else limit)
    at_least(0, critiques=critiques or 0)
    record = {
        "questions": digest([(question.question, question.expected) for question in questions]),
        "benchmark": benchmark,
        "generator": model_name(pipeline.models["generator"]),
        "generator's settings": model_key(pipeline.models["generator"]),
        "labeller": model_name(pipeline.models["labeller"]),
    }
    dropped: Counter[str] = Counter()
    errors: list[str] = []

    def kept(title: str, work: Callable[[Item], T | str], items: Sequence[Item]) -> dict[Item, T]:
        """The results in the items' order. Work that returns a word has dropped its item for that cause."""
        done = {}
        for item, result, error in each(title, work, items, concurrency=concurrency, progress=progress):
            if isinstance(error, StageError):
                result = "too_long" if isinstance(error, PromptTooLongError) else "failed"
                errors.extend([str(error)] if result == "failed" else [])
            elif error:
                raise error
            if isinstance(result, str):
                dropped[result] += 1
            elif result is not None:
                done[item] = result
        return {item: done[item] for item in items if item in done}

    with _episodes(pipeline, out, record) as episodes:
        asked = [(question, sample) for sample in range(samples) for question in questions[:limit]]
        solutions = list(dict.fromkeys(kept("Solutions", lambda item: _solve(episodes, *item), asked).values()))
        Solution.write(out, solutions, replace=not errors)
        chosen = _in_turn(solutions)[:critiques]
        examples = kept("Critiques", lambda solution: _critique(episodes, solution, passing=passing), chosen)
    reviewed = list(examples)
    if balance:
        right = sum(solution.passed for solution in reviewed)
        reviewed = _in_turn(reviewed)[: 2 * min(right, len(reviewed) - right)]
        dropped["unbalanced"] = len(examples) - len(reviewed)
    Example.write(out, (examples[solution] for solution in reviewed), replace=not errors)
    passed, correct = (sum(solution.passed for solution in some) for some in (solutions, reviewed))
    return DataReport(len(solutions), passed, correct, len(reviewed) - correct, dict(+dropped), sorted(set(errors)))


def export_bank(pipeline: Pipeline, bank: CritBank, out: Path, *, scope: str | None = None) -> DataReport:
    """Write the active lessons that `scope` sees as critiques: one of the mistake, and one of the correction."""
    lessons = bank.visible(scope=scope)
    dropped: Counter[str] = Counter()
    examples: dict[tuple[str, str], Example] = {}
    with _episodes(pipeline, out, {"bank": bank.uid, "scope": scope}) as episodes:
        for lesson in lessons:
            if not (lesson.verbatim and lesson.question):  # A critic's weights would keep a private conversation.
                dropped["no_example"] += 1
            elif lesson.tools or any(turn.role == "tool" for turn in lesson.history):
                dropped["tool_use"] += 1
            elif not lesson.critique:
                dropped["no_critique"] += 1
            else:
                talk = [
                    *convert_to_messages((t.role, t.content) for t in lesson.history),
                    HumanMessage(lesson.question),
                ]
                advice = f"Analysis: {lesson.critique.strip()}\n\n"
                for verdict, answer, text in [
                    ("Incorrect", lesson.mistake, advice),
                    ("Correct", lesson.correction, _APPROVAL),
                ]:
                    if answer:
                        prompt = critic_call(pipeline, Turn(talk), answer, episodes.failure(talk, answer)).messages
                        example = _example(prompt, f"{text}Overall judgment: {verdict}")
                        examples[verdict, example.model_dump_json()] = example
    Example.write(out, examples.values())
    verdicts = Counter(verdict for verdict, _ in examples)
    return DataReport(correct=verdicts["Correct"], incorrect=verdicts["Incorrect"], dropped=dict(dropped))


@contextmanager
def _episodes(pipeline: Pipeline, out: Path, record: dict[str, Any]) -> Iterator[Episodes]:
    claim(out, {"command": "data", **record, **asking(pipeline)}, ["*.jsonl"])
    with closing(CallCache(out / "calls.sqlite", by_url=False)) as cache:
        cache.forget()
        yield Episodes(pipeline, cache)


def _solve(episodes: Episodes, question: Question, sample: int) -> Solution | str:
    reply = episodes.draft(question, sample)
    if not episodes.complete(reply):
        return "unfinished_solution"
    if (passed := episodes.grade(question.question, question.expected, reply.text)) is None:
        return "ungraded"
    failure = episodes.failure([HumanMessage(question.question)], reply.text)
    return Solution(
        question=question.question, expected=question.expected, answer=reply.text, failure=failure, passed=passed
    )


def _critique(episodes: Episodes, solution: Solution, *, passing: bool) -> Example | str:
    pipeline = episodes.pipeline
    prompt = critic_prompt(pipeline, solution)
    reply = episodes.reply(Call("labeller", pipeline.models["labeller"], with_hint(prompt, pipeline.task, solution)))
    text, flaw = read_critique(reply, prompt, passed=solution.passed)
    if flaw:
        return flaw
    if passing and not (passes := episodes.revision_passes(solution, text)):
        return "ungraded" if passes is None else "revision_failed"
    return _example(prompt, text)


def _example(prompt: Sequence[BaseMessage], critique: str) -> Example:
    return Example(prompt=as_sent(prompt), critique=defuse(critique))


def _in_turn(solutions: Sequence[Solution]) -> list[Solution]:
    """Failing and passing ones in turn, for as long as there are both."""
    sides = ([solution for solution in solutions if solution.passed == passed] for passed in (False, True))
    return [solution for _, solution in sorted((at for side in sides for at in enumerate(side)), key=lambda at: at[0])]
