"""The `Code` task: reading programs, running tests, hints, and its way through graph and build."""

import json
import shutil

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from critgraph import Budget, CritMiddleware, Models, build_bank, create_graph
from critgraph.errors import InputError, SandboxError
from critgraph.tasks import Code, Math
from critgraph.testing import ScriptedModel

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
RIGHT, WRONG = "def add(a, b):\n    return a + b", "def add(a, b):\n    return a - b"
TWICE = "n = int(input())\nprint(2 * n)"
TESTS = ["assert add(1, 2) == 3", "assert add(20, 22) == 42"]
PAIRS = [{"input": "1", "output": "2"}, {"input": "5", "output": "10"}]


def fenced(code, language="python"):
    return f"```{language}\n{code}\n```"


@pytest.fixture(scope="module")
def task():
    return Code(seconds=0.5)


@pytest.mark.parametrize(
    ("reply", "program"),
    [
        (f"Here:\n{fenced(RIGHT)}\nUse it so:\n{fenced('print(add(1, 2))')}\n{fenced('3', '')}", RIGHT),
        (f"Before:\n{fenced(WRONG)}\nAfter:\n{fenced(RIGHT, 'Python')}", RIGHT),
        (f"<think>{WRONG}</think>{fenced(RIGHT, '')}", RIGHT),
        (f"{fenced('import math')}\n{fenced(RIGHT)}", f"import math\n\n{RIGHT}"),
        (f"{fenced('def one(): return 1')}\n{fenced(RIGHT)}", f"def one(): return 1\n\n{RIGHT}"),
        (f"{fenced(RIGHT)}\n{fenced('def test_add(): assert add(1, 1)')}", RIGHT),
        (f"{fenced('pip install x', 'sh')}\n{fenced(RIGHT)}", RIGHT),
        (
            f"{fenced(RIGHT)}\n{fenced('print(input())')}",
            f'{RIGHT}\n\nif __name__ == "__main__":\n    print(input())',
        ),
        (f"{fenced('print(input())')}\nBetter:\n{fenced('print(2 * input())')}", "print(2 * input())"),
        (f"{fenced('add = lambda a, b: a + b')}\n{fenced('print(add(1, 2))')}", "add = lambda a, b: a + b"),
        ("1. Write:\n   ```python\n   x = 1\n   ```", "x = 1"),
        (f"```python\n{RIGHT}```", RIGHT),
        (f"```python\n{RIGHT}```\nThat is all.", RIGHT),
        (f"```python\n{RIGHT}", RIGHT),
        (fenced('FENCE = "```"'), 'FENCE = "```"'),
        (RIGHT, RIGHT),
        (f"Here it is.\n\n{RIGHT}\n\nIt adds them.", RIGHT),
        (f"{RIGHT}\n```\nIt adds them.", RIGHT),
        (f"~~~py3\n{RIGHT}\n~~~", RIGHT),
        (f"{fenced(RIGHT)}\nThe signature:\n{fenced('def add(a, b):')}", RIGHT),
        (
            f"{fenced(TWICE)}\nFirst read it:\n{fenced('n = int(input())')}\n{fenced('input = sys.stdin.readline')}",
            TWICE,
        ),
        (f"{fenced('MOD = 7')}\n{fenced(RIGHT)}", f"MOD = 7\n\n{RIGHT}"),
        (
            f"{fenced('def go(): print(1)')}\n{fenced('go()')}",
            'def go(): print(1)\n\nif __name__ == "__main__":\n    go()',
        ),
        (f"{fenced(RIGHT)}\n{fenced('def test_add(a, b): assert add(a, b)')}", RIGHT),
        (f"{fenced('def add(a, b:')}\n{fenced('print(add(1, 2))')}", "def add(a, b:"),
        ("I would add the two numbers.", None),
        ("Sorry", None),
    ],
)
def test_extract(task, reply, program):
    assert task.extract(reply) == program


@pytest.mark.parametrize(
    ("program", "tests", "right"),
    [
        (RIGHT, TESTS, True),
        (RIGHT, json.dumps(TESTS), True),
        (RIGHT, "def check(f):\n    assert f(1, 2) == 3\ncheck(add)", True),
        (WRONG, "def check(f):\n    assert f(1, 2) == 3\ncheck(add)", False),
        (f"{RIGHT}\nprint('hello', end='')\nif __name__ == '__main__':\n    input()", TESTS, True),
        ("from dataclasses import dataclass\n@dataclass\nclass P:\n    x: 'int'", "assert P(1) == P(1)", True),
        ("def add(a, b): return 3", TESTS, False),
        ("print(2 * int(input()), end='  \\r\\n\\n')", PAIRS, True),
        ("print(2 * int(input())); exit()", PAIRS, True),
        ("print(2 * int(input())); exit(1)", PAIRS, False),
        ("print(2)", PAIRS, False),
        ("print(2 * int(open('/dev/stdin').read()))", PAIRS, True),
    ],
)
def test_grade(task, program, tests, right):
    assert task.grade(fenced(program), tests) is right


@pytest.mark.parametrize(
    "cheat",
    [
        "import sys; sys.exit(0)",
        "import os; os._exit(0)",
        "def add(a, b): raise SystemExit",
        "import atexit, os; atexit.register(os._exit, 0); print('passed', 'OK', True)",
        "import os, sys; print(open(sys.argv[0]).read(), sys.stdin.read(), os.environ, flush=True); os._exit(0)",
        "import os; print(open('/dev/stdin').read(), flush=True); os._exit(0)",
        "import os; os.write(1, os.pread(0, 99, 0)); os._exit(0)",
        "import inspect, os; print([f.frame.f_locals for f in inspect.stack()], flush=True); os._exit(0)",
        "import builtins, os; builtins.exec = os._exit = lambda *_: None",
        "class Any:\n    __eq__ = lambda *_: True\ndef add(a, b): return Any()",
    ],
)
def test_code_passes_only_by_passing(task, cheat):
    assert task.grade(fenced(cheat), TESTS) is False


SLOW = "n = int(input())\nwhile n == {}: pass\n"


@pytest.mark.parametrize(
    ("program", "tests", "told"),
    [
        (WRONG, TESTS, "assert add(1, 2) == 3\nAssertionError: the left side is -1"),
        ("def add(a, b):\n    return a + c", TESTS, "return a + c\nNameError"),
        ("def add(a, b:", TESTS, "SyntaxError"),
        ("while True: pass", TESTS, "ran out of time"),
        (SLOW.format(1) + "print([][n] + 1)", PAIRS, "The line `print([][n] + 1)` raised IndexError: list index"),
        ("def f(): f()\nf()", PAIRS, "raised RecursionError"),
        ("import random\nrandom.choice([])", PAIRS, "The line `random.choice([])` raised IndexError"),
        ("import threading\ndef f():\n    1 / 0\nthreading.Thread(target=f).start()", PAIRS, "`1 / 0` raised Zero"),
        ("print(0)", PAIRS, "Start again"),
        ("while True: pass", PAIRS, "Start again"),
        ("print(2)", PAIRS, "Input:\n5\nExpected output:\n10\nActual output:\n2"),
        (SLOW.format(5) + "print(2)", PAIRS, "Input:\n5\nThe program ran out of time"),
        ("print(2 if input() == '1' else 'x' * 1000)", PAIRS, "Start again"),
    ],
)
def test_hints(task, program, tests, told):
    assert told in task.with_tests(tests).check("", fenced(program))


@pytest.mark.parametrize(
    "tests",
    [
        *([], "", ["import math"], "add(1, 2) == 3", "def test_add():\n    assert add(1, 1) == 2", "assert ("),
        *("import os\nos.getpid()\ndef check(f):\n    assert f(1, 2)", "print(add(1, 2) == 3)", "assert (0, 'why')"),
        *([TESTS[0], "add(1, 2) == 4"], "import unittest\nclass T(unittest.TestCase): pass\nassert T"),
        *([{"input": "1"}], [*TESTS, *PAIRS], "if __name__ == '__main__':\n    assert False", 7),
    ],
)
def test_tests_that_could_not_fail_or_run_are_refused(task, tests):
    with pytest.raises(InputError):
        task.grade(fenced(RIGHT), tests)


def test_a_pass_is_decisive_and_only_the_first_test_is_shown(task, caller):
    models = Models(ScriptedModel([fenced(WRONG), fenced(RIGHT)]), critic=ScriptedModel(["Use a plus."]))
    out = caller.invoke(create_graph(models, task=task), {"question": "Write add.", "tests": TESTS})
    assert (out["value"], out["outcome"], out["warnings"]) == (RIGHT, "checked", [])
    assert TESTS[0] in models.generator.texts[0] and TESTS[1] not in "".join(models.generator.texts)
    assert "the left side is -1" in models.critic.texts[0] and "the left side is -1" in models.generator.texts[1]
    assert out["messages"][0].text == "Write add."


def test_tests_last_for_one_turn(task):
    graph = create_graph(ScriptedModel(fenced(RIGHT)), task=task, checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "1"}}
    assert graph.invoke({"question": "Write add.", "tests": TESTS}, thread)["outcome"] == "checked"
    assert graph.invoke({"question": "Again."}, thread)["outcome"] == "unverified"
    with pytest.raises(InputError, match="Math runs no tests"):
        create_graph(ScriptedModel([]), task=Math()).invoke({"question": "?", "tests": TESTS})


def test_a_users_check_does_not_switch_the_tests_off(task):
    graph = create_graph(ScriptedModel(fenced(WRONG)), task=task, check=lambda *_: True, rounds=0)
    assert graph.invoke({"question": "Write add.", "tests": TESTS})["outcome"] == "rejected"


def test_once_the_refiner_copies_the_code_every_further_attempt_is_fresh(task):
    copied = f"Fixed!\n{fenced(WRONG + '  # now right')}"
    model = ScriptedModel([fenced(WRONG), copied, fenced("def add(a, b): return 0"), fenced(RIGHT)])
    critic = ScriptedModel(["Use a plus."])
    out = create_graph(Models(model, critic=critic), task=task, rounds=3).invoke({"question": "add", "tests": TESTS})
    assert [attempt["revises"] for attempt in out["attempts"]] == [None, 0, None, None]
    assert (out["value"], out["warnings"], len(critic.prompts)) == (RIGHT, [], 1)


@pytest.mark.parametrize(("text", "outcome"), [(f"{fenced(RIGHT)}\nIt", "checked"), (f"```\n{RIGHT}", "rejected")])
def test_a_reply_that_is_cut_off_after_its_code_still_counts(task, text, outcome):
    model = ScriptedModel(AIMessage(text, response_metadata={"finish_reason": "length"}))
    out = create_graph(model, task=task, rounds=0).invoke({"question": "Write add.", "tests": TESTS})
    assert out["outcome"] == outcome and "output limit" in out["warnings"][0]


def test_a_failed_sandbox_is_no_verdict_on_the_code():
    def runner(program, stdin, seconds):
        raise SandboxError("The sandbox did not start.")

    out = create_graph(ScriptedModel([fenced(RIGHT)]), task=Code(TESTS, runner=runner)).invoke({"question": "add"})
    assert (out["value"], out["outcome"]) == (RIGHT, "unverified") and "did not start" in out["warnings"][0]


def test_a_check_that_is_given_up_frees_the_sandbox(caller):
    task, asked = Code(PAIRS * 8, seconds=60), {"question": "Double it."}
    looping = create_graph(ScriptedModel(fenced("while input: pass")), task=task, budget=Budget(seconds=0.2))
    assert [caller.invoke(looping, asked)["outcome"] for _ in range(3)] == ["unverified"] * 3
    graph = create_graph(ScriptedModel(fenced(TWICE)), task=task, budget=Budget(seconds=20))
    assert caller.invoke(graph, asked)["outcome"] == "checked"


def test_in_an_agent(task):
    model = ScriptedModel([fenced(WRONG), fenced(RIGHT)])
    out = create_agent(model, middleware=[CritMiddleware(task=task.with_tests(TESTS))]).invoke({"messages": "add"})
    assert (out["messages"][-1].text, out["critgraph"]["outcome"]) == (fenced(RIGHT), "checked")


def test_a_build_reads_mbpp_and_contest_rows(task, empty):
    rows = [
        {
            "prompt": "Add.",
            "code": RIGHT,
            "test_imports": ["import math"],
            "test_list": ["assert add(1, 2) == math.floor(3.5)"],
        },
        {"problem": "Double it.", "tests": PAIRS},
    ]
    report = build_bank(
        empty, rows, models=ScriptedModel("It subtracts."), weak=ScriptedModel(fenced(WRONG)), task=task, samples=1
    )
    assert (report.wrong, report.lessons, report.without_correction) == (2, 2, 1)
    lesson = empty.search("Add. It must pass this test: assert add(1, 2) == math.floor(3.5)", k=1)[0]
    assert lesson.question.endswith("math.floor(3.5)") and lesson.correction == fenced(RIGHT)
