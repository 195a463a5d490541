"""What critgraph itself costs through each interface, as a ratio to a bare ChatOpenAI in the same run.

Usage: python benchmarks/overhead.py [LESSONS ...]

The server is a fake with a fixed delay, so this measures time and says nothing of accuracy.
"""

import asyncio
import itertools
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI

from critgraph import CritBank, CritMiddleware, Lesson, create_graph, endpoint
from critgraph.tasks import Math
from critgraph.testing import ScriptedModel

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from fake_server import FakeServer

DELAY, BATCH_DELAY, BATCH, REPEATS, TURNS = 0.1, 5.0, 256, 30, 100
BARE_SCRIPT = "from langchain_openai import ChatOpenAI; ChatOpenAI(model='m', base_url={!r}, api_key='k').invoke('hi')"
chance = random.Random(0)
WORDS = " ".join(lesson.question for lesson in CritBank.starter("math")).split()


def question(words=40):
    return " ".join(chance.choices(WORDS, k=words))


def timed(work, *args):
    start = time.perf_counter()
    work(*args)
    return time.perf_counter() - start


def times(work, repeats):
    """Seconds for each of `repeats` calls, after one to warm up."""
    return [timed(work) for _ in range(repeats + 1)][1:]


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
    fields = {"mistake": "m " * 200, "critique": "c " * 50, "correction": "k " * 100, "tools": ["look_up"]}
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
    bank.search(question())  # Takes the index back.
    in_an_agent(bank, slow)


def look_up(item: str) -> str:
    """Look up an item."""
    return "Error: not found" if item == "bad" else "Found."


def in_an_agent(bank, slow):
    """What the middleware adds to a turn, in pairs with the same agent without it, on a model that takes no time."""

    def reply(prompt):
        call = {"name": "look_up", "args": {"item": "bad" if "fail" in prompt[0].text[-10:] else "good"}, "id": "1"}
        return AIMessage("", tool_calls=[call]) if prompt[-1].type == "human" else "Done."

    turns = {
        "40 words": lambda: [("user", question())],
        "200 words": lambda: [("user", question(200))],
        "follow-up": lambda: [("user", question()), ("assistant", question()), ("user", "yes, the second one")],
        "failing tool": lambda: [("user", f"{question()} fail")],
    }
    agents = [create_agent(ScriptedModel(reply), [look_up], middleware=ours) for ours in ([], [CritMiddleware(bank)])]
    with asyncio.Runner() as loop:
        styles = {"invoke": lambda agent, state: agent.invoke(state), "ainvoke": lambda a, s: loop.run(a.ainvoke(s))}
        for (kind, turn), (style, call) in itertools.product(turns.items(), styles.items()):
            pairs = [
                [timed(call, agent, {"messages": messages}) for agent in agents]
                for messages in (turn() for _ in range(TURNS + 1))
            ][1:]
            print(f"  middleware, {kind}, {style}: {added(pairs)}", flush=True)
        batch = [{"messages": [("user", question())]} for _ in range(BATCH)]
        agents = [create_agent(endpoint("m", slow), middleware=ours) for ours in ([], [CritMiddleware(bank)])]
        bare, ours = (timed(loop.run, agent.abatch(batch)) for agent in agents)
        print(f"  middleware, abatch: {ours / bare:.2f}x")


def with_rules(count, folder):
    """What so many rules add to a turn with one tool call, under a system prompt of 300 words."""
    bank = CritBank(folder / "bank")
    bank.add_many(Lesson(rule=f"{question(12)}.") for _ in range(count))
    prompt = " ".join(f"{question(15)}." for _ in range(20))
    call = {"name": "look_up", "args": {"item": "good"}, "id": "1"}
    model = ScriptedModel(lambda sent: AIMessage("", tool_calls=[call]) if sent[-1].type == "human" else "Done.")
    agents = [create_agent(model, [look_up], system_prompt=prompt, middleware=m) for m in ([], [CritMiddleware(bank)])]
    with asyncio.Runner() as loop:
        styles = {"invoke": lambda agent, state: agent.invoke(state), "ainvoke": lambda a, s: loop.run(a.ainvoke(s))}
        for style, run in styles.items():
            states = ({"messages": [("user", question())]} for _ in range(TURNS + 1))
            pairs = [[timed(run, agent, state) for agent in agents] for state in states][1:]
            print(f"  middleware, {count} rules, {style}: {added(pairs)}", flush=True)


def added(pairs):
    """The median and the 95th percentile of what was added to pairs of a bare turn and ours, and their ratio."""
    more = statistics.quantiles([1000 * (ours - bare) for bare, ours in pairs], n=20)
    return f"+{more[9]:.1f} ms, p95 +{more[18]:.1f} ms, {statistics.median(ours / bare for bare, ours in pairs):.1f}x"


def main():
    quick, slow = delayed(DELAY), delayed(BATCH_DELAY)
    command = [sys.executable, "-c", BARE_SCRIPT.format(quick)]
    bare = interfaces(lambda url: ChatOpenAI(model="m", base_url=url, api_key="k"), question, command, quick, slow)
    for size in map(int, sys.argv[1:] or [100, 10_000]):
        with tempfile.TemporaryDirectory() as folder:
            measure(size, Path(folder), quick, slow, bare)
    for count in (10, 40, 2000):
        with tempfile.TemporaryDirectory() as folder:
            with_rules(count, Path(folder))


if __name__ == "__main__":
    main()
