"""What each kind of review fixes, breaks and costs on programming problems.

Usage: python benchmarks/refinement.py FILE URL WORK [--split validation] [-n 20] [--rounds 1 3] [--arms ...]

FILE is sanitized-mbpp.json, or CodeContests as gzipped JSON Lines with `id`, `problem` and `tests`. The first
test is visible, and all of them grade. Greedy replies are cached in WORK, so all arms start from the same drafts
and a run resumes. Each arm is charged for every call that it needs, cached or not.
"""

import argparse
import asyncio
import gzip
import hashlib
import json
import pickle
import re
from collections import Counter
from pathlib import Path

from figures import compare
from langchain_core.caches import BaseCache

from critgraph import Models, create_graph, endpoint
from critgraph.tasks import Code

# The method, and whether its check gets the visible test.
ARMS = {"auto": ("auto", True), "hinted": ("ctrl", True), "self-critique": ("ctrl", False)}
MBPP_SPLITS = {"test": range(11, 511), "validation": range(511, 601)}

parser = argparse.ArgumentParser()
for name, kind in [("file", Path), ("url", str), ("work", Path)]:
    parser.add_argument(name, type=kind)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
parser.add_argument("--split", default="test", choices=MBPP_SPLITS)
parser.add_argument("-n", type=int, help="the first so many, which of CodeContests are the shortest")
parser.add_argument("--rounds", type=int, nargs="+", default=[1, 3])
parser.add_argument("--arms", nargs="*", default=list(ARMS), choices=ARMS)
args = parser.parse_args()
task = Code(seconds=3)


class Replies(BaseCache):
    """By the prompt alone, since each prompt goes to one model."""

    def file(self, prompt):
        return args.work / "replies" / hashlib.sha256(prompt.encode()).hexdigest()

    def lookup(self, prompt, llm_string):
        return pickle.loads(self.file(prompt).read_bytes()) if self.file(prompt).exists() else None

    def update(self, prompt, llm_string, return_val):
        self.file(prompt).write_bytes(pickle.dumps(return_val))

    def clear(self):
        raise NotImplementedError


def problems():
    """Each with its id, its question, the visible tests and the grading ones."""
    if args.file.suffix == ".gz":
        rows = sorted(
            map(json.loads, gzip.decompress(args.file.read_bytes()).splitlines()), key=lambda row: len(row["problem"])
        )
        found = [(row["id"], row["problem"], [], row["tests"]) for row in rows]
    else:
        rows = [row for row in json.loads(args.file.read_text()) if row["task_id"] in MBPP_SPLITS[args.split]]
        found = [(row["task_id"], row["prompt"], row["test_imports"], row["test_list"]) for row in rows]
    for id_, text, setup, tests in found[: args.n]:
        visible = [*setup, tests[0]]
        yield id_, task.read(text, visible, {})[0], visible, [*setup, *tests]


async def answer(arm, graph, tested, problem, slots):
    id_, question, visible, grading = problem
    file = args.work / arm / f"{id_}.json"
    if not file.exists():
        async with slots:
            out = await graph.ainvoke({"question": question, "tests": visible if tested else None})
            if faults := [
                text for text in out["warnings"] if not re.search("output limit|no verdict|returned nothing", text)
            ]:
                raise RuntimeError(f"Problem {id_} was not measured: {faults[0]}")
            out["right"] = await asyncio.to_thread(task.grade, out["answer"], grading)
        file.write_text(json.dumps({key: out[key] for key in ("right", "outcome", "attempts", "warnings", "usage")}))
    return json.loads(file.read_text())


async def run_arm(arm, method, tested, rounds, drafts=None):
    settings = {"timeout": 3600, "cache": Replies()}
    writer = endpoint(args.model, args.url, max_tokens=384, **settings)
    critic = endpoint(args.model, args.url, max_tokens=192, **settings) if method == "ctrl" else None
    graph = create_graph(Models(writer, critic=critic), task=task, method=method, rounds=rounds)
    (args.work / arm).mkdir(exist_ok=True)
    slots = asyncio.Semaphore(64)
    results = await asyncio.gather(*(answer(arm, graph, tested, problem, slots) for problem in problems()))
    pairs = list(zip(drafts or results, results, strict=True))
    assert all(draft["attempts"][0]["answer"] == result["attempts"][0]["answer"] for draft, result in pairs)
    compare(arm, [(draft["right"], result["right"]) for draft, result in pairs])
    used = [stage for result in results for stage in result["usage"].values()]
    means = {
        key: round(sum(stage[key] for stage in used) / len(results), 1)
        for key in ("calls", "input_tokens", "output_tokens")
    }
    attempts = [attempt for result in results for attempt in result["attempts"]]
    cut = [attempt["truncated"] for attempt in attempts]
    revisions = [attempt["revises"] in attempt["agrees_with"] for attempt in attempts if attempt["revises"] is not None]
    print(f"  a problem: {means}; outcomes {dict(Counter(result['outcome'] for result in results))}")
    verdicts = Counter((result["attempts"][0]["verdict"], draft["right"]) for draft, result in pairs)
    print(f"  revisions {len(revisions)}, of which the same code {sum(revisions)}; cut off {sum(cut)}")
    print(f"  drafts by verdict and grade {dict(verdicts)}", flush=True)
    return results


def main():
    (args.work / "replies").mkdir(parents=True, exist_ok=True)
    drafts = asyncio.run(run_arm("no-review", "auto", True, 0))
    for arm in args.arms:
        for rounds in args.rounds:
            asyncio.run(run_arm(f"{arm}-{rounds}", *ARMS[arm], rounds, drafts))


if __name__ == "__main__":
    main()
