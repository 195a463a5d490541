"""GSM8K: tuned `auto` against few-shot self-consistency. DATA has train.jsonl and test.jsonl."""

from random import Random

from contest import Contest, read_rows

from critgraph import CritBank
from critgraph.tasks import Math

contest = Contest(__doc__, lambda _: Math(), max_tokens=320)
bank = CritBank(contest.work / "bank")
train, test = (
    read_rows(contest.data / "train.jsonl")[:200],
    read_rows(contest.data / "test.jsonl")[: 200 : contest.every],
)
shots = [(row["question"], contest.task.solution(row["answer"])) for row in Random(0).sample(train, 4)]


def voting(method, threshold=None):
    """All read the same five samples."""
    job = {"examples": shots, "questions": [row["question"] for row in test], "threshold": threshold}
    return lambda arm: contest.peer("its_hub", method, arm, "self-consistency", **job)


built = contest.prepare("build", lambda arm: contest.build(arm, bank, train[:40]))
# The target is half of self-consistency's compute, which is about this many plain answers.
tuned = contest.prepare("tune", lambda arm: contest.tune(arm, bank, train, max_cost=1.3), ["build"])
contest.one_off(build=built, tune=tuned)
arms = {
    "auto": lambda arm: contest.ours(contest.model(arm), test, bank=bank),
    "self-consistency": voting("whole"),
    "adaptive": voting("adaptive", 0.75),
    "beta": voting("beta", 0.68),
}
contest.table(
    {name: contest.once(name, work, ["tune"] * (name == "auto")) for name, work in arms.items()},
    test,
    "self-consistency",
)
