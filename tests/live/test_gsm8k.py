"""The main job against real vLLM: build from GSM8K's training split, then answer test questions."""

import asyncio
import json
import math
from collections import Counter

import pytest

from critgraph import CritBank, Models, build_bank, create_graph, endpoint
from critgraph.learning.questions import read_questions
from critgraph.models.usage import add_usage
from critgraph.tasks import Math

PATIENCE = 3600  # seconds: a CPU server takes many minutes over a full batch
QUESTIONS = 50
STAGES = {
    "static": {"generator"},
    "dynamic": {"trial", "predictor", "generator"},
    "ctrl": {"generator", "critic", "refiner"},
    "auto": {"trial", "predictor", "generator", "refiner"},
}


def model(server, **settings):
    return endpoint(server.model, server.url, **({"max_tokens": 320, "timeout": PATIENCE} | settings))


@pytest.fixture(scope="module")
def built(small, gsm8k, work):
    labeller = model(small, max_tokens=160, temperature=0.7, stop=["\n\n"])
    models, bank = Models(labeller, trial=model(small)), CritBank(work / "bank")
    report = build_bank(bank, gsm8k / "train.jsonl", models=models, task=Math(), limit=200, samples=1, concurrency=96)
    print(f"\n{report}\n{bank.profile()}")
    return bank, report


@pytest.fixture(scope="module")
def questions(gsm8k):
    return read_questions(gsm8k / "test.jsonl")[:QUESTIONS]


@pytest.fixture(scope="module")
def answered(built, questions, small, large, work):
    """Each method's results, and the tokens of this run by our count and by the servers'."""
    models = Models(model(large), trial=model(small))
    graphs = {name: create_graph(models, bank=built[0], task=Math(), method=name, rounds=1, k=2) for name in STAGES}
    usage = {}

    async def answer(method, number, slots):
        file = work / f"{method}-{number}.json"
        if not file.exists():
            async with slots:
                out = await graphs[method].ainvoke({"question": questions[number].question})
            add_usage(usage, out["usage"])
            file.write_text(json.dumps(out | {"messages": None}))
        return json.loads(file.read_text())

    async def answer_all():
        slots = asyncio.Semaphore(36)
        jobs = (asyncio.gather(*(answer(method, number, slots) for number in range(QUESTIONS))) for method in STAGES)
        return dict(zip(STAGES, await asyncio.gather(*jobs), strict=True))

    before = small.tokens() + large.tokens()
    results = asyncio.run(answer_all())
    served = [after - start for start, after in zip(before, small.tokens() + large.tokens(), strict=True)]
    counted = [
        sum(usage[stage][kind] for stage in stages if stage in usage)
        for stages in (["trial", "predictor"], ["generator", "critic", "refiner"])
        for kind in ("input_tokens", "output_tokens")
    ]
    return results, counted, served


def wilson(right, n, z=1.96):
    spread = z * math.sqrt(right * (n - right) / n + z * z / 4)
    return [round(100 * (right + z * z / 2 + sign * spread) / (n + z * z)) for sign in (-1, 1)]


def test_build(built, questions):
    bank, report = built
    assert (report.questions, report.failed) == (200, 0)
    assert len(bank) == report.lessons > 0
    assert not {lesson.question for lesson in bank} & {row.question for row in questions}
    for lesson in bank:
        assert lesson.modes and set(lesson.modes) <= set(Math().modes())
        assert Math().grade(lesson.mistake, lesson.correction) is False


@pytest.mark.parametrize("method", STAGES)
def test_method(method, answered, questions):
    results, usage = answered[0][method], {}
    right = drafts_right = 0
    for out, row in zip(results, questions, strict=True):
        draft = next(attempt for attempt in out["attempts"] if attempt["stage"] == "generator")
        right += bool(out["value"] and Math().grade(out["answer"], row.expected))
        drafts_right += bool(draft["value"] and Math().grade(draft["answer"], row.expected))
        add_usage(usage, out["usage"])
    print(f"\n{method}: {right}/{QUESTIONS} right, 95% interval {wilson(right, QUESTIONS)}; drafts {drafts_right}")
    print(Counter(out["outcome"] for out in results), Counter(w for out in results for w in out["warnings"]), usage)

    assert all(out["answer"] for out in results)
    assert STAGES[method] - {"refiner"} <= set(usage) <= STAGES[method]
    assert any(out["lessons"] for out in results) == (method != "ctrl")
    assert all(out["modes"] for out in results) == (method != "ctrl")
    assert right >= QUESTIONS // 10


def test_usage_equals_the_servers(answered):
    _, counted, served = answered
    if not any(served):
        pytest.skip("every answer came from an earlier run")
    print(f"\ncounted {counted}, served {served}")
    assert counted == served
