"""GeoQuery: tuned `auto` against nearest few-shot, KNNFewShot and GEPA, and its ablation."""

from contest import SMALL, TUNING_CALLS, Contest, read_rows

from critgraph import CritBank, Models
from critgraph.evaluation.answers import Asked
from critgraph.evaluation.arms import Setup
from critgraph.questions import read_questions
from critgraph.tasks import Sql

contest = Contest(__doc__, lambda data: Sql(data / "geography.sqlite"), max_tokens=192)
train, test = (read_rows(contest.data / f"{split}.jsonl") for split in ("train", "test"))
test = test[:: contest.every]
task, bank = contest.task, CritBank(contest.work / "bank")
contest.meter.functions["embed"] = bank.embedder.embed_documents


def nearest(k):
    """Our own baseline: the same prompt, with the nearest training questions by cosine."""

    def work(arm):
        setup = Setup(Models(contest.model(arm)), task, train=lambda: read_questions(train, task))
        answer = setup.arm(f"nearest-few-shot@{k}")
        return contest.each(lambda row: answer(Asked(row["question"], None, None)).answer, test)

    return work


def dspy(method, **job):
    job |= {"signature": "question -> sql", "examples": [(row["question"], row["answer"]) for row in train]}
    return lambda arm: contest.peer("dspy", method, arm, questions=[row["question"] for row in test], **job)


def ablated(helped=False, **options):
    """A call that `auto` made too gets the same reply, so the difference is the part's alone."""

    def work(arm):
        trial = contest.model(arm, SMALL, "auto") if helped else None
        models = Models(contest.model(arm, shares="auto"), trial=trial)
        # With a trial, the tuned gates would not apply by themselves.
        return contest.ours(models, test[::3], bank=bank, **(bank.tunings()[0].reviewing if helped else options))

    return work


built = contest.prepare("build", lambda arm: contest.build(arm, bank, train, "the attempt's query"))
tuned = contest.prepare("tune", lambda arm: contest.tune(arm, bank, train), ["build"])
learnt = contest.prepare("gepa-learn", dspy("GEPA", calls=TUNING_CALLS))
contest.one_off(build=built, tune=tuned, gepa=learnt)
rivals = {
    "auto": lambda arm: contest.ours(contest.model(arm), test, bank=bank),
    "nearest@6": nearest(6),
    "knn@6": dspy("KNNFewShot", k=6),
    "gepa": dspy("Predict", learnt=learnt and learnt["result"]),
}
needs = {"auto": ["tune"], "gepa": ["gepa-learn"]}
arms = {name: contest.once(name, work, needs.get(name, [])) for name, work in rivals.items()}
contest.table(arms, test, "auto")
seen = {row["template"] for row in train}
for known in (True, False):
    print(f"\nTemplate seen in training: {known}", end="")
    contest.table(arms, test, "auto", [at for at, row in enumerate(test) if (row["template"] in seen) == known])
parts = {
    "all": ablated(),
    "no-check": ablated(task=type("Sql", (Sql,), {"check": lambda *_: None})(task.database)),
    "no-second-opinion": ablated(min_confidence=0.0),
    "draft-only": ablated(rounds=0),
    "no-tuning": ablated(tuned=False),
    "trial-and-modes": ablated(helped=True),
    "no-critiques": ablated(layout="corrections", rounds=0),
    "no-corrections": ablated(layout="paper", rounds=0),
    "no-lessons": ablated(k=0, rounds=0),
}
done = {name: contest.once(name, work, ["auto"]) for name, work in parts.items()}
drafts = {name: done.pop(name) for name in ("no-critiques", "no-corrections", "no-lessons")}
contest.table(done, test[::3], "all")
contest.table({"draft-only": done["draft-only"]} | drafts, test[::3], "draft-only")
