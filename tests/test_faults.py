"""A faulty server at each stage ends in a flagged answer, or in an error that names the stage and the cause."""

import asyncio
import logging
import socket
import time
import traceback
from base64 import b64decode

import openai
import pytest
from agents import APPLES, asks, thread
from embedder import Words
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from critgraph import Budget, CritBank, CritMiddleware, Models, build_bank, create_graph, endpoint, evaluate
from critgraph.errors import StageError
from critgraph.tasks import Math
from critgraph.testing import ScriptedModel

WRONG, RIGHT = r"\boxed{4}", r"\boxed{3}"
KEY = "sk-" + "not-for-your-eyes"
OVERFLOW = (400, "This model's maximum context length is 4096 tokens.")
FAILED_CALLS = {
    "refused": (None, "could not be reached"),
    "hung": (None, "timed out"),
    "cut": ({"content": RIGHT, "ending": "cut"}, "broke off its reply"),
    "aborted": ({"content": RIGHT, "finish_reason": "abort"}, "with the reason 'abort'"),
    "401": ((401, "Who are you?"), "Set api_key"),
    "404": ((404, "No such model"), "Check the model's name"),
    "429": ((429, "Slow down", {"Retry-After": "3600"}), "Send fewer requests"),
    "500": ((500, "Engine dead"), "Engine dead"),
    "overflow": (OVERFLOW, "longer context"),
}
USELESS_REPLIES = {
    "empty": ({"content": None}, "returned nothing"),
    "thinking": ({"content": None, "reasoning": "Hm", "finish_reason": "length"}, "while still reasoning"),
}
FAULTS = FAILED_CALLS | USELESS_REPLIES


def in_a_graph(generator, stages, **options):
    return create_graph(Models(generator, **stages), **options)


def in_an_agent(generator, stages, checkpointer=None, **options):
    ours = CritMiddleware(models=Models(**stages), **options)
    return create_agent(generator, middleware=[ours], checkpointer=checkpointer)


hosts = pytest.mark.parametrize("host", [in_a_graph, in_an_agent])


def summary(out):
    return out.get("critgraph", out)


def is_right(question, answer):
    return answer == RIGHT


def helpers():
    scripts = {"trial": WRONG, "predictor": "wrong_operation", "critic": "Subtract.", "refiner": RIGHT}
    return {stage: ScriptedModel(script) for stage, script in scripts.items()}


@pytest.fixture(scope="module")
def lessons(tmp_path_factory):
    bank = CritBank(tmp_path_factory.mktemp("bank"), embedder=Words())
    bank.add(APPLES, "Add them: 9", "Eating removes apples.", ["wrong_operation"], "5-2 is 3")
    yield bank
    bank.close()


@pytest.fixture
def faulty(server):
    def start(fault):
        fake = server(FAULTS[fault][0])
        if fault == "hung":
            fake.script = fake.hang
        if fault == "refused":
            fake.stop()
        return fake, endpoint("m", fake.url, max_retries=0, timeout=0.05 if fault == "hung" else 60)

    return start


@hosts
@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_helper_costs_a_warning_and_not_the_answer(host, fault, caller, faulty, lessons):
    fake, model = faulty(fault)
    for stage in helpers():
        graph = host(ScriptedModel(WRONG), helpers() | {stage: model.model_copy()}, bank=lessons, check=is_right)
        fake.bodies.clear()
        out = caller.invoke(graph, asks())
        warning = summary(out)["warnings"][0]
        assert warning.startswith(f"The {stage} (m at {fake.url})") and FAULTS[fault][1] in warning
        expected = (WRONG, "rejected") if stage == "refiner" else (RIGHT, "checked")
        assert (out["messages"][-1].text, summary(out)["outcome"]) == expected
        if fault == "overflow":
            assert len(set(map(str, fake.bodies))) == len(fake.bodies)


@hosts
@pytest.mark.parametrize("fault", FAILED_CALLS)
def test_a_failed_generator_is_an_error_with_stage_and_cause(host, fault, caller, faulty, lessons):
    fake, model = faulty(fault)
    # In an agent the client's own error is kept, for outer middleware that retries by type.
    kind = openai.APIError if host is in_an_agent and fault != "aborted" else StageError
    with pytest.raises(kind, match=rf"The generator \(m at {fake.url}\).*{FAULTS[fault][1]}"):
        caller.invoke(host(model, {}, bank=lessons), asks())
    assert len(set(map(str, fake.bodies))) == len(fake.bodies)
    assert fault != "overflow" or ["Eating" in str(body) for body in fake.bodies[:2]] == [True, False]


@hosts
@pytest.mark.parametrize("fault", USELESS_REPLIES)
def test_a_useless_draft_is_rejected(host, fault, caller, faulty):
    out = summary(caller.invoke(host(faulty(fault)[1], {}), asks()))
    assert out["outcome"] == "rejected"
    assert out["warnings"][0].startswith("The generator") and FAULTS[fault][1] in out["warnings"][0]


@hosts
@pytest.mark.parametrize(
    ("ending", "cause"),
    [("cut", "broke off"), ("early", "broke off"), ("stall", "timed out"), ("Engine dead", "Engine dead")],
)
def test_half_a_stream_is_no_answer(host, ending, cause, caller, server):
    url, timeout = server({"content": "The first half", "ending": ending}).url, 0.1 if ending == "stall" else 60
    settings = {"base_url": url, "api_key": "k", "timeout": timeout, "max_retries": 0}
    for model in (endpoint("m", **settings), ChatOpenAI(model="m", **settings)):
        with pytest.raises(Exception, match=f"The generator .*{cause}"):
            caller.stream(host(model, {}), asks(), stream_mode="messages")


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b'{"choices": []}', b'{"choices": null}'])
def test_a_reply_that_is_no_completion_is_a_failed_call(server, body):
    with pytest.raises(StageError, match=r"The generator .* failed with"):
        create_graph(endpoint("m", server(body).url, max_retries=0)).invoke(asks())


def test_retry_after_is_waited_for(server, caller):
    times = []
    fake = server(
        lambda _: times.append(time.monotonic()) or ("hi" if times[1:] else (429, "", {"Retry-After": "0.6"}))
    )
    out = caller.invoke(create_graph(endpoint("m", fake.url)), asks())
    assert (out["answer"], out["warnings"]) == ("hi", []) and times[1] - times[0] >= 0.6


@pytest.mark.parametrize("options", [{"votes": 5}, {"budget": Budget(tokens=700)}])
def test_no_vote_and_no_budget_sends_an_overflowing_request_twice(server, options):
    fake = server(OVERFLOW)
    out = create_graph(Models(ScriptedModel("ok"), critic=endpoint("m", fake.url)), **options).invoke(asks())
    assert len(out["warnings"]) == 1 and len({body["max_tokens"] for body in fake.bodies}) == len(fake.bodies) > 1


def test_a_revision_that_overflows_is_asked_for_without_lessons(server, bank):
    fake = server(lambda body: OVERFLOW if "Worked example" in str(body) else "Three.")
    models = Models(ScriptedModel("Two."), refiner=endpoint("m", fake.url))
    out = create_graph(models, bank=bank, check=lambda _, text: "Three" in text).invoke(
        {"question": "How many apples are left?"}
    )
    assert (out["answer"], len(out["lessons"]), len(out["warnings"])) == ("Three.", 2, 1)


@pytest.fixture
def picky(server):
    """A model that is always wrong, and fails on some questions."""
    faults = {"slow": {"content": "", "ending": "cut"}, "long": OVERFLOW, "odd": (500, "Engine dead")}
    fake = server(lambda body: next((faults[name] for name in faults if f"{name} one" in str(body)), WRONG))
    return endpoint("m", fake.url, max_retries=0)


ROWS = [(f"What is the {kind} one?", "3") for kind in ("first", "slow", "long", "second", "odd", "third")]


def test_one_bad_row_does_not_sink_a_batch(picky):
    graph, asked = create_graph(picky), [{"question": question} for question, _ in ROWS] + [{"question": " "}]
    for results in (
        graph.batch(asked, return_exceptions=True),
        asyncio.run(graph.abatch(asked, return_exceptions=True)),
    ):
        assert [at for at, result in enumerate(results) if not isinstance(result, Exception)] == [0, 3, 5]


def test_one_bad_row_does_not_sink_an_evaluation_or_a_build(picky, empty):
    settings = {"task": Math(), "progress": False}
    arm = evaluate(ROWS, models=picky, arms=["zero-shot"], **settings).arms[0]
    assert (arm.failed, arm.accuracy.total) == (3, 6)
    report = build_bank(empty, ROWS, models=ScriptedModel("calculation_error"), weak=picky, samples=1, **settings)
    assert (report.failed, report.wrong, len(empty)) == (3, 3, 3)


@hosts
@pytest.mark.parametrize(
    "reply", [(401, f"Bad key {KEY}."), (500, f"Bearer%20{KEY}"), {"content": "", "ending": f"No quota for {KEY}"}]
)
def test_a_key_reaches_no_log_error_warning_or_checkpoint(host, reply, caller, server, caplog):
    caplog.set_level(logging.DEBUG)
    fake, saver = server(reply), InMemorySaver()
    model = endpoint("m", fake.url, api_key=KEY, max_retries=0)
    with pytest.raises(Exception, match=r"\[key\]") as caught:
        caller.stream(host(model, {}, checkpointer=saver), asks(), thread("1"), stream_mode="messages")
    out = caller.invoke(host(ScriptedModel("ok"), {"critic": model}, checkpointer=saver), asks(), thread("2"))
    assert summary(out)["warnings"] and "[key]" in repr(saver.writes) and KEY in str(fake.headers[0])
    seen = [caplog.text, traceback.format_exception(caught.value), out, saver.storage, saver.writes, saver.blobs, model]
    assert KEY not in repr(seen)


@pytest.mark.parametrize("settings", [{"api_key": f"{KEY}\n"}, {"api_key": "k", "default_headers": {"api-key": KEY}}])
def test_nor_does_the_key_of_your_own_model(server, settings):
    model = ChatOpenAI(model="m", base_url=server((401, f"Bad key {KEY}")).url, max_retries=0, **settings)
    with pytest.raises(StageError) as caught:
        create_graph(model).invoke(asks())
    assert KEY not in "".join(traceback.format_exception(caught.value))


def test_nor_does_a_password_in_the_url(server, caller, caplog):
    caplog.set_level(logging.DEBUG)
    fake = server("hi")
    model = endpoint("m", fake.url.replace("//", f"//me:{KEY}%40@"))
    assert caller.invoke(create_graph(model), asks())["answer"] == "hi"
    assert b64decode(fake.headers[0]["Authorization"].removeprefix("Basic ")).decode() == f"me:{KEY}@"
    assert fake.url in caplog.text and KEY not in caplog.text + repr(model)


def test_a_key_reaches_no_file_of_a_build_or_an_evaluation(server, empty, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    fake = server(lambda body: (500, f"Bad key {KEY}") if "odd one" in str(body) else WRONG)
    model = endpoint("m", fake.url, api_key=KEY, max_retries=0)
    settings = {"models": model, "task": Math(), "progress": False}
    reports = [
        build_bank(empty, ROWS[3:], weak=model, **settings),
        evaluate(ROWS[3:], arms=["zero-shot"], out=tmp_path / "run", **settings),
    ]
    assert all("Bad key [key]" in repr(report) for report in reports) and KEY not in repr(reports) + caplog.text
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_nothing_but_the_models_server_is_contacted(server, tmp_path, monkeypatch):
    """It sees what Python opens, and lets nothing else through."""
    fake, asked = server(WRONG), set()

    def watched(function, address):
        def only_our_server(*args, **options):
            asked.add(place := tuple(address(args)[:2]))
            assert place == fake.server_address
            return function(*args, **options)

        return only_our_server

    monkeypatch.setattr(socket, "getaddrinfo", watched(socket.getaddrinfo, lambda args: args))
    monkeypatch.setattr(socket.socket, "connect", watched(socket.socket.connect, lambda args: args[1]))
    model, bank = endpoint("m", fake.url), CritBank(tmp_path / "bank", embedder=Words())
    settings = {"models": model, "task": Math(), "progress": False}
    assert build_bank(bank, ROWS[:1], weak=model, **settings).lessons == 1
    evaluate(ROWS[1:2], bank=bank, out=tmp_path / "run", **settings)
    asyncio.run(in_an_agent(model, {"critic": model}, bank=bank).ainvoke(asks()))
    bank.close()
    assert asked == {fake.server_address}
