"""A helper's server that is down costs one question its timeout, and not those that follow."""

import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from agents import asks
from langchain.agents import create_agent
from test_faults import RIGHT, WRONG, helpers, hosts, in_a_graph, is_right, summary

from critgraph import Models, endpoint, evaluate, judge
from critgraph.errors import StageError
from critgraph.models import breaker
from critgraph.tasks import Math
from critgraph.testing import ScriptedModel

APPROVAL, DOWN = "Overall judgment: Correct", (503, "No healthy upstream")
ROWS = [(f"What is {number} + 0?", str(number)) for number in range(4)]


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(breaker, "monotonic", lambda: now[0])
    return now


def reviewed_by(critic):
    return in_a_graph(ScriptedModel("ok"), {"critic": critic})


def skipped(out):
    return "will be tried again later" in "".join(summary(out)["warnings"])


@hosts
def test_a_hung_helper_is_asked_once_and_every_answer_says_so(host, caller, bank):
    for stage in helpers():
        hung = ScriptedModel(TimeoutError())
        graph = host(ScriptedModel(WRONG), helpers() | {stage: hung}, bank=bank, check=is_right)
        outs = [caller.invoke(graph, asks()) for _ in range(3)]
        assert len(hung.prompts) == 1 and list(map(skipped, outs)) == [False, True, True]
        assert all(f"The {stage} (scripted) timed out" in summary(out)["warnings"][0] for out in outs)


@pytest.mark.parametrize(("status", "requests"), [(429, 1), (502, 1), (503, 1), (400, 2), (401, 2), (500, 2)])
def test_a_quick_refusal_starts_no_pause(server, status, requests):
    fake = server((status, "No"))
    graph = reviewed_by(endpoint("m", fake.url, max_retries=0))
    graph.invoke(asks()), graph.invoke(asks())
    assert len(fake.bodies) == requests


def test_after_the_pause_one_question_probes_while_the_others_go_on(server, clock):
    fake, arrived, released = server(DOWN), threading.Event(), threading.Event()
    graph = reviewed_by(endpoint("m", fake.url, max_retries=0))
    graph.invoke(asks())
    clock[0] += breaker.SHORTEST_PAUSE
    assert [skipped(graph.invoke(asks())) for _ in range(2)] == [False, True]

    clock[0] += breaker.SHORTEST_PAUSE
    fake.script = lambda body: arrived.set() or (released.wait(60) and APPROVAL)
    with ThreadPoolExecutor(1) as pool:
        probe = pool.submit(graph.invoke, asks())
        assert arrived.wait(60)
        others = graph.batch([asks()] * 4) + asyncio.run(graph.abatch([asks()] * 4))
        released.set()
    assert all(map(skipped, others)) and len(fake.bodies) == 3
    assert [out["outcome"] for out in (probe.result(), graph.invoke(asks()))] == ["approved"] * 2


@pytest.mark.parametrize(("lost", "pause"), [(1, 30), (60, 240), (900, 600)])
def test_the_pause_grows_with_the_time_that_was_lost(clock, lost, pause):
    def hang(messages):
        clock[0] += lost
        return TimeoutError()

    graph = reviewed_by(ScriptedModel(hang))
    graph.invoke(asks())
    clock[0] += pause - 1
    assert skipped(graph.invoke(asks()))
    clock[0] += 1
    assert not skipped(graph.invoke(asks()))


def test_a_cancelled_probe_makes_way_for_another(server, clock):
    fake, arrived = server(DOWN), threading.Event()
    graph = reviewed_by(endpoint("m", fake.url, max_retries=0))
    graph.invoke(asks())
    clock[0] += breaker.SHORTEST_PAUSE
    fake.script = lambda body: arrived.set() or fake.hang()

    async def cancel():
        probe = asyncio.create_task(graph.ainvoke(asks()))
        assert await asyncio.to_thread(arrived.wait, 60)
        probe.cancel()

    asyncio.run(cancel())
    fake.script = APPROVAL
    assert graph.invoke(asks())["outcome"] == "approved"


def test_one_slow_question_does_not_pause_a_server_that_answers_others():
    def reply(messages):
        if "slow" not in messages[0].text:
            return APPROVAL
        with ThreadPoolExecutor(1) as pool:
            pool.submit(graph.invoke, asks()).result()
        return TimeoutError()

    graph = reviewed_by(ScriptedModel(reply))
    assert [graph.invoke(asks(text))["outcome"] for text in ("A slow one", "Another")] == ["unverified", "approved"]


def test_a_pause_belongs_to_one_model_object_and_ends_with_it(server):
    fake = server(DOWN)
    paused = endpoint("m", fake.url, max_retries=0)
    reviewed_by(paused).invoke(asks())
    assert skipped(reviewed_by(paused).invoke(asks()))
    assert not skipped(reviewed_by(endpoint("m", fake.url, max_retries=0)).invoke(asks()))
    gone = ScriptedModel("")
    breaker.breaker(gone)
    key = id(gone)
    del gone
    gc.collect()
    assert key not in breaker._BREAKERS


@hosts
def test_the_generator_is_never_skipped_and_its_reply_ends_the_pause(host, caller):
    model = ScriptedModel([WRONG, ConnectionError(), ConnectionError(), WRONG, RIGHT])
    graph = host(model, {}, check=is_right)
    assert summary(caller.invoke(graph, asks()))["outcome"] == "rejected"
    with pytest.raises((StageError, ConnectionError), match="could not be reached"):
        caller.invoke(graph, asks())
    assert summary(caller.invoke(graph, asks()))["outcome"] == "checked"


def test_judge_always_asks_its_critic():
    critic = ScriptedModel([ConnectionError(), APPROVAL, APPROVAL])
    reviewed_by(critic).invoke(asks())
    assert judge(critic, "Why?", "Because.", votes=2).scores == [1]


@pytest.mark.parametrize("with_agent", [False, True])
def test_a_skipped_call_counts_as_degraded(with_agent):
    model, critic = ScriptedModel(RIGHT), ScriptedModel(ConnectionError())
    agent = {"agent": lambda added: create_agent(model, middleware=added), "run_tools": True}
    settings = {"task": Math(), "concurrency": 1, "progress": False} | (agent if with_agent else {"arms": ["review"]})
    found = evaluate(ROWS, models=Models(model, critic=critic), **settings)
    assert (found.arms[-1].degraded, len(critic.prompts)) == (4, 1)


def test_a_pause_does_not_hide_kept_replies(server, tmp_path):
    fake = server(lambda body: DOWN if "3 + 0" in str(body) else APPROVAL)
    models = Models(ScriptedModel(RIGHT), critic=endpoint("m", fake.url, max_retries=0))
    settings = {"models": models, "task": Math(), "arms": ["review"], "concurrency": 1, "progress": False}
    assert [evaluate(ROWS, out=tmp_path, **settings).arms[0].degraded for _ in range(2)] == [1, 1]
    assert len(fake.bodies) == 4


@pytest.fixture
def outage(bank, server):
    """Makes each search of the bank wait for a server that never replies, and gives the searches so far."""
    fake, searches = server(""), []
    fake.script = fake.hang

    def nearest(*args):
        searches.append(args)
        httpx2.post(fake.url, json={}, timeout=0.05, trust_env=False)

    bank._store.nearest = nearest
    return searches


@hosts
def test_a_hung_bank_is_paused_too(host, caller, bank, outage, clock):
    graph = host(ScriptedModel("ok"), {}, bank=bank)
    outs = [summary(caller.invoke(graph, asks())) for _ in range(3)]
    assert len(outage) == 1 and list(map(skipped, outs)) == [False, True, True]
    assert all(f"bank at {bank.location}: timed out" in out["warnings"][0] and not out["lessons"] for out in outs)
    del bank._store.nearest
    clock[0] += breaker.SHORTEST_PAUSE
    assert summary(caller.invoke(graph, asks()))["lessons"]


def test_an_answer_without_its_bank_counts_as_degraded(bank, outage):
    found = evaluate(ROWS, models=ScriptedModel(RIGHT), bank=bank, task=Math(), concurrency=1, progress=False)
    assert [arm.degraded for arm in found.arms] == [0, 4] and len(outage) == 1
