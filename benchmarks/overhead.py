"""What critgraph itself costs through each interface, as a ratio to a bare ChatOpenAI in the same run.

Usage: python benchmarks/overhead.py [LESSONS ...]

The server is a fake with a fixed delay, so this measures time and says nothing of accuracy.
"""

import asyncio
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from langchain_openai import ChatOpenAI

from critgraph import CritBank, Lesson, create_graph, endpoint
from critgraph.tasks import Math

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from fake_server import FakeServer

DELAY, BATCH_DELAY, BATCH, REPEATS = 0.1, 5.0, 256, 30
BARE_SCRIPT = "from langchain_openai import ChatOpenAI; ChatOpenAI(model='m', base_url={!r}, api_key='k').invoke('hi')"
chance = random.Random(0)
WORDS = " ".join(lesson.question for lesson in CritBank.starter("math")).split()


def question():
    return " ".join(chance.choices(WORDS, k=40))


def times(work, repeats):
    """Seconds for each of `repeats` calls, after one to warm up."""
    taken = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        taken.append(time.perf_counter() - start)
    return taken[1:]


def delayed(seconds):
    return FakeServer(lambda body: time.sleep(seconds) or r"\boxed{4}").url


def interfaces(make, ask, command, quick, slow, release=lambda: None):
    """Median seconds through each interface. `release` frees what a new process would find locked."""
    one, many = make(quick), make(slow)
    with asyncio.Runner() as loop:
        works = {
            "invoke": (lambda: one.invoke(ask()), REPEATS),
            "ainvoke": (lambda: loop.run(one.ainvoke(ask())), REPEATS),
            "abatch": (lambda: loop.run(many.abatch([ask() for _ in range(BATCH)])), 1),
            "process": (lambda: release() or subprocess.run(command, check=True, capture_output=True), 3),
        }
        return {name: statistics.median(times(*work)) for name, work in works.items()}


def measure(size, folder, quick, slow, bare):
    bank, modes = CritBank(folder / "bank"), list(Math().modes())
    fields = {"mistake": "m " * 200, "critique": "c " * 50, "correction": "k " * 100}
    bank.add_many(Lesson(question=question(), modes=chance.sample(modes, 2), **fields) for _ in range(size))
    config = folder / "critgraph.toml"
    config.write_text(f'task = "math"\nbank = "bank"\n[models.generator]\nmodel = "m"\nbase_url = "{quick}"')
    for method in ("static", "auto"):
        ours = interfaces(
            lambda url, method=method: create_graph(endpoint("m", url), bank=bank, task=Math(), method=method),
            lambda: {"question": question()},
            [sys.executable, "-m", "critgraph", "ask", question(), "--method", method, "--config", config],
            quick,
            slow,
            bank.close,
        )
        print(f"{size} lessons, {method}:", *(f"{name} {ours[name] / bare[name]:.2f}x" for name in ours), flush=True)


def main():
    quick, slow = delayed(DELAY), delayed(BATCH_DELAY)
    command = [sys.executable, "-c", BARE_SCRIPT.format(quick)]
    bare = interfaces(lambda url: ChatOpenAI(model="m", base_url=url, api_key="k"), question, command, quick, slow)
    for size in map(int, sys.argv[1:] or [100, 10_000]):
        with tempfile.TemporaryDirectory() as folder:
            measure(size, Path(folder), quick, slow, bare)


if __name__ == "__main__":
    main()
