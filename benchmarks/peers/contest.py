"""What the three contests share: their arguments, running an arm once, and the table."""

import argparse
import json
import re
import subprocess
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from meter import Meter

from critgraph import build_bank, create_graph, endpoint, tune
from critgraph.evaluation import statistics

LARGE, SMALL = "HuggingFaceTB/SmolLM2-1.7B-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"
PEERS = {"dspy": "dspy[numpy]==3.5.1", "its_hub": "its_hub[lm]==1.2.0"}
TUNING_CALLS = 400


class Contest:
    """An arm whose answers are in WORK is not run again."""

    def __init__(self, description, task, max_tokens):
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("data", type=Path)
        parser.add_argument("work", type=Path)
        parser.add_argument("--large", required=True, metavar="URL")
        parser.add_argument("--small", metavar="URL")
        parser.add_argument("--only", nargs="*", metavar="ARM", help="run just these, and show those that are done")
        parser.add_argument("--at-once", type=int, default=64, metavar="N")
        parser.add_argument("--every", type=int, default=1, metavar="N", help="a run apart, on each Nth test question")
        args = parser.parse_args()
        self.data, self.work, self.only, self.at_once = args.data, args.work, args.only, args.at_once
        self.every = args.every
        self.results = self.work / f"every-{self.every}" if self.every > 1 else self.work
        self.results.mkdir(parents=True, exist_ok=True)
        self.task, self.max_tokens = task(args.data), max_tokens
        self.grade = cache(self.task.grade)
        self.meter = Meter({LARGE: args.large, SMALL: args.small}, self.results)
        self.meter.functions.update(grade=self.task.grade, extract=self.task.extract)

    def model(self, arm, name=LARGE, shares=None, **settings):
        settings = {"max_tokens": self.max_tokens, "timeout": 3600} | settings
        return endpoint(name, self.meter.url(arm, shares), **settings)

    def prepare(self, step, work, after=()):
        """Learning from the training questions, which runs on any share of the test have in common."""
        return self.once(step, work, after, self.work)

    def once(self, arm, work, after=(), folder=None):
        """Keep the result of `work(arm)` with its cost. Its time counts only if no reply came from the record."""
        file = (folder or self.results) / f"{arm}.json"
        if not file.exists() and (self.only is None or arm in self.only):
            done = {kept.stem for place in (self.work, self.results) for kept in place.glob("*.json")}
            if missing := [step for step in after if step not in done]:
                raise SystemExit(f"Run {missing[0]} before {arm}.")
            self.started = time.monotonic()
            result, spent = work(arm), self.meter.spent[arm]
            if spent["refused"]:  # A peer may carry on without the reply, and would seem worse than it is.
                raise SystemExit(f"The server refused {spent['refused']} requests of {arm}, so it is not kept.")
            seconds = None if spent["replayed"] else time.monotonic() - self.started
            file.write_text(json.dumps({"result": result, "seconds": seconds, **spent}))
        return json.loads(file.read_text()) if file.exists() else None

    def each(self, answer, rows):
        with ThreadPoolExecutor(self.at_once) as pool:
            return list(pool.map(answer, rows))

    def build(self, arm, bank, rows, attempt="the attempt"):
        """The small model makes one attempt at each question, and the large one critiques it in a sentence."""
        report = build_bank(
            bank,
            rows,
            models=self.model(arm),
            weak=self.model(arm, SMALL),
            task=self.task,
            samples=1,
            prompts={"lesson": f"Say in one short sentence what {attempt} got wrong."},
            concurrency=self.at_once,
            progress=False,
        )
        return f"{report.lessons} lessons from {report.questions} questions."

    def tune(self, arm, bank, rows, shares=None, **settings):
        settings |= {"task": self.task, "calls": TUNING_CALLS, "concurrency": self.at_once, "progress": False}
        return tune(bank, rows, models=self.model(arm, shares=shares), out=self.work / arm, **settings).summary()

    def ours(self, models, rows, **options):
        graph = create_graph(models, **{"task": self.task} | options)

        def answer(row):
            out = graph.invoke({"question": row["question"], "tests": row.get("tests")})
            for warning in out["warnings"]:
                if not re.search("output limit|returned nothing|imitated|none of the bank's modes", warning):
                    raise RuntimeError(f"An answer was not measured: {warning}")
            return out["answer"]

        return self.each(answer, rows)

    def peer(self, package, method, arm, shares=None, **job):
        """Run a peer in an environment of its own. It is given no test answer."""
        folder = self.work.parent / package
        if not (folder / "ready").exists():
            start = time.monotonic()
            venv.create(folder, with_pip=True)
            subprocess.run([folder / "bin/pip", "install", "-q", PEERS[package]], check=True)
            (folder / "ready").touch()
            self.started += time.monotonic() - start  # Installing is no part of the arm's time.
        job |= {"url": self.meter.url(arm, shares), "root": self.meter.root, "model": LARGE, "at_once": self.at_once}
        job |= {"max_tokens": self.max_tokens, "instructions": self.task.instructions}
        file = self.results / f"{arm}.job"
        file.write_text(json.dumps(job))
        subprocess.run([folder / "bin/python", Path(__file__).with_name(f"run_{package}.py"), method, file], check=True)
        return json.loads(file.read_text())

    def table(self, arms, rows, against, among=None):
        """Each arm's accuracy, its paired gain over the arm `against`, and its mean cost on all its questions.

        An arm has answered either all the rows, or just those whose places are `among`.
        """
        among, graded = among or range(len(rows)), {}
        for name, kept in arms.items():
            if kept:
                places = range(len(rows)) if len(kept["result"]) == len(rows) else among
                answers = dict(zip(places, kept["result"], strict=True))
                graded[name] = [bool(self.grade(answers[at], rows[at]["answer"])) for at in among]
        print(
            f"\n| n = {len(among)} | Right | Gain on {against} | Fixed / broken | Calls | In (uncached) / out |", end=""
        )
        print(" Compute | Seconds |")
        for name, right in graded.items():
            found = statistics.share(sum(right), len(right))
            change = statistics.compare(graded.get(against, right), right)
            kept, count = arms[name], len(arms[name]["result"])
            each = {key: kept.get(key, 0) / count for key in ("calls", "input", "uncached", "output", "compute")}
            print(
                f"| {name} | {found.value:.1%} ({100 * found.low:.0f} to {100 * found.high:.0f})",
                f"| {100 * change.gain:.1f} ({100 * change.low:.1f} to {100 * change.high:.1f})",
                f"| {change.fixed} / {change.broken} | {each['calls']:.2f}",
                f"| {each['input']:.0f} ({each['uncached']:.0f}) / {each['output']:.0f} | {each['compute']:.0f}",
                f"| {round(kept['seconds'] or 0) or ''} |",
            )

    def one_off(self, **steps):
        for name, kept in steps.items():
            if kept:
                print(f"\n{name}: {kept.get('calls')} calls, compute {kept.get('compute', 0):,.0f}. {kept['result']}")


def read_rows(file):
    return [json.loads(line) for line in file.read_text().splitlines()]
