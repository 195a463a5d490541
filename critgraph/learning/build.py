"""`build_bank`: its arguments and their defaults."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from critgraph.bank import CritBank
from critgraph.bank.files import read_modes
from critgraph.bank.lesson import checked_scope
from critgraph.errors import InputError
from critgraph.learning.mistakes import Teacher
from critgraph.learning.questions import Questions, read_questions
from critgraph.learning.runner import BuildReport, Runner
from critgraph.models.assignment import Model, Models, chat_model
from critgraph.ready import ready_modes
from critgraph.stages.label import Labeller
from critgraph.stages.prompting import Replacement, checked_prompts
from critgraph.tasks import Task
from critgraph.validation import at_least, of_type

Modes = Mapping[str, str] | Sequence[str] | str | os.PathLike[str]


def build_bank(
    bank: CritBank | str | os.PathLike[str],
    questions: Questions,
    *,
    models: Models | Model,
    task: Task,
    weak: Model | Sequence[Model] | None = None,
    samples: int = 3,
    modes: Modes | None = None,
    scope: str | None = None,
    system_prompt: str | None = None,
    prompts: Mapping[str, Replacement] | None = None,
    limit: int | None = None,
    concurrency: int = 32,
    progress: bool = True,
    question_column: str | None = None,
    answer_column: str | None = None,
    solution_column: str | None = None,
) -> BuildReport:
    """Have weak models answer labelled questions, and bank their mistakes as lessons.

    Running it again finishes what is left, and repeats no call that was answered.

    Args:
        bank: A bank or its location.
        questions: A file, or rows: mappings, or pairs of question and answer.
        models: Its labeller (by default the generator) labels and critiques.
        weak: The models that make the mistakes. By default, the trial model.
        samples: Answers per question and weak model. All but the first are sampled.
        modes: Names, names with descriptions, a file of them, a ready list's name, or `"discover"`.
            By default the task's, or else the bank's, or else they are discovered.
        limit: Use only this many questions, from the start.
        concurrency: How many calls may be in flight.
    """
    at_least(1, samples=samples, concurrency=concurrency, limit=1 if limit is None else limit)
    of_type(Task, "a Task, such as Math()", task=task)
    of_type(str | None, "text", system_prompt=system_prompt)
    models = models if isinstance(models, Models) else Models(models)
    weak = models.trial if weak is None else weak
    if not weak:
        raise InputError("A build needs a model to make the mistakes: set the trial model, or give weak models.")
    several = weak if isinstance(weak, Sequence) and not isinstance(weak, str) else [weak]
    teacher = Teacher(
        [chat_model(model, "weak model") for model in several],
        samples,
        Labeller(models["labeller"], checked_prompts(prompts)),
        task,
        checked_scope(scope),
        system_prompt,
    )
    rows = read_questions(
        questions,
        question_column=question_column,
        answer_column=answer_column,
        solution_column=solution_column,
    )[:limit]
    given = task.modes() if modes is None else _given_modes(modes)
    bank = bank if isinstance(bank, CritBank) else CritBank(bank)
    bank.add_many([])  # Before any call is paid for, this refuses a bank that cannot take lessons.
    if modes is None and not given:
        given = dict(sorted((bank.modes(scope) | bank.described_modes(scope)).items()))
    with closing(Runner(bank, teacher, concurrency, progress)) as runner:
        runner.learn(rows, dict(given or sorted(runner.discover(rows).items())))
    return runner.report


def _given_modes(modes: Modes) -> Mapping[str, str]:
    """The modes that an argument names. None at all means that they are to be discovered."""
    if modes == "discover":
        return {}
    if isinstance(modes, str | os.PathLike):
        modes = read_modes(Path(modes)) if Path(modes).suffix else ready_modes(str(modes))
    if not modes or not all(isinstance(name, str) and name.strip() for name in modes):
        raise InputError("modes must hold at least one name, and no blank one.")
    return modes if isinstance(modes, Mapping) else dict.fromkeys(modes, "")
