"""GSM8K: tuned `auto` against few-shot self-consistency. DATA has train.jsonl and test.jsonl."""

from contextlib import closing
from random import Random
from shutil import copytree

from contest import Contest, read_rows

from critgraph import CritBank
from critgraph.tasks import Math

contest = Contest(__doc__, lambda _: Math(), max_tokens=320)
train, test = (
    read_rows(contest.data / "train.jsonl")[:200],
    read_rows(contest.data / "test.jsonl")[: 200 : contest.every],
)
shots = [(row["question"], contest.task.solution(row["answer"])) for row in Random(0).sample(train, 4)]


def voting(method, threshold=None):
    """All read the same five samples."""
    job = {"examples": shots, "questions": [row["question"] for row in test], "threshold": threshold}
    return lambda arm: contest.peer("its_hub", method, arm, "self-consistency", **job)


def build(arm):
    with closing(CritBank(contest.work / "bank")) as bank:
        return contest.build(arm, bank, train[:40])


def tuning(cap):
    """Each cap on cost is tuned on a copy of the bank."""

    def work(arm):
        bank = copytree(contest.work / "bank", contest.work / f"bank-{cap}", dirs_exist_ok=True)
        return contest.tune(arm, bank, train, shares="tune", max_cost=cap)

    return contest.prepare(f"tune-{cap}", work, ["build"])


def auto(name, cap, shares=None, **options):
    def work(arm):
        bank = CritBank(contest.work / f"bank-{cap}")
        return contest.ours(contest.model(arm, shares=shares), test, bank=bank, **options)

    return contest.once(name, work, [f"tune-{cap}"])


built = contest.prepare("build", build)
# Half of self-consistency's compute, some 1.5 plain answers, lies between the caps.
contest.one_off(build=built, **{f"tune-{cap}": tuning(cap) for cap in (1.3, 1.8)})
arms = {"auto-1.3": auto("auto-1.3", 1.3)}
for tries in (5, 3, 2):  # Until two agree.
    arms[f"agree-{tries}"] = auto(f"agree-{tries}", 1.3, "agree-5", min_confidence=1.0, rounds=tries - 1)
arms["auto-1.8"] = auto("auto-1.8", 1.8, "agree-5")
arms["plain"] = contest.once("plain", lambda arm: contest.ours(contest.model(arm), test, rounds=0))
# At 0.68 the Beta rule stops once two samples agree. At its default, 0.95, it needs four of the five.
peers = {"self-consistency": voting("whole"), "adaptive": voting("adaptive", 0.75), "beta": voting("beta", 0.68)}
arms |= {name: contest.once(name, work) for name, work in peers.items()}
for against in ("self-consistency", "beta", "plain"):
    contest.table(arms, test, against)
