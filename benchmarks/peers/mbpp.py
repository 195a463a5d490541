"""Sanitized MBPP with one visible test: tuned `auto` against BestOfN and Refine. DATA is sanitized-mbpp.json."""

import json

from contest import Contest

from critgraph import CritBank
from critgraph.tasks import Code

contest = Contest(__doc__, lambda _: Code(seconds=3), max_tokens=384)
task, bank, problems = contest.task, CritBank(contest.work / "bank"), json.loads(contest.data.read_text())
train, test = [row for row in problems if row["task_id"] > 510], []
for row in problems:
    if 11 <= row["task_id"] <= 510:
        question, answer = task.read(row["prompt"], row["test_list"], row)
        test.append({"question": question, "answer": answer, "tests": task.shown_tests(answer)})
test = test[:: contest.every]
visible = {row["question"]: task.with_tests(row["tests"]) for row in test}
contest.meter.functions["check"] = lambda question, text: visible[question].check(question, text)


def auto(**options):
    return lambda arm: contest.ours(contest.model(arm, shares="auto"), test, bank=bank, **options)


def dspy(method, tries=4):
    job = {"tries": tries, "signature": "question -> code", "questions": [row["question"] for row in test]}
    return lambda arm: contest.peer("dspy", method, arm, method, **job)


contest.one_off(tune=contest.prepare("tune", lambda arm: contest.tune(arm, bank, train)))
ours = {"auto": auto(), "draft": auto(rounds=0), "auto-4-tries": auto(rounds=3)}
arms = ours | {"best-of-n": dspy("BestOfN"), "dspy-draft": dspy("BestOfN", 1), "refine": dspy("Refine")}
done = {name: contest.once(name, work, ["tune"] * (name in ours)) for name, work in arms.items()}
contest.table(done, test, "auto")
# What each fixes and breaks of the greedy drafts, and DSPy of its own first attempts, which are samples.
for names in (["draft", "auto", "auto-4-tries", "best-of-n", "refine"], ["dspy-draft", "best-of-n"]):
    contest.table({name: done[name] for name in names}, test, names[0])
