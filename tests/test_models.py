import asyncio
import math
import time
import traceback
from dataclasses import replace

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.messages import HumanMessage
from langchain_openai import ChatOpenAI

from critgraph import Models, create_graph, endpoint
from critgraph.errors import InputError, PromptTooLongError, StageError
from critgraph.models.calls import Call, ask
from critgraph.steps import arun, run
from critgraph.tasks import Math
from critgraph.testing import ScriptedModel
from critgraph.thinking import split_thinking

ASKED = {"question": "How many apples are left?"}
OVERFLOW = (400, "This model's maximum context length is 4096 tokens.")


def test_unset_stages_have_stand_ins():
    large, small, critic = (ScriptedModel("") for _ in range(3))
    assert all(Models(large, trial=small)[stage] is large for stage in ("critic", "refiner", "labeller"))
    assert Models(large)["predictor"] is large
    assert Models(large, trial=small)["predictor"] is small
    assert Models(large, trial=small, critic=critic)["predictor"] is critic


def test_a_string_gets_limits_and_a_repository_name_is_not_sent_to_its_vendor(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    model = Models("openai:gpt-4o").generator
    assert (model.request_timeout, model.max_tokens) == (300, 2048)
    with pytest.raises(InputError, match="use endpoint"):
        Models("mistralai/Mistral-7B-Instruct-v0.3")


def test_openai_credentials_stay_at_home(server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private\nAuthorization: Bearer private")
    fake = server("hi")
    endpoint("m", fake.url).invoke("hello")
    asyncio.run(endpoint("m", fake.url, api_key="mine").ainvoke("hello"))
    assert endpoint("m", fake.url).served_models() == ["served-model"]
    assert "private" not in "".join(map(str, fake.headers))
    assert "sk-mine" not in repr(endpoint("m", fake.url, api_key="sk-mine"))
    assert [sent["Authorization"] for sent in fake.headers] == ["Bearer EMPTY", "Bearer mine", "Bearer EMPTY"]


@pytest.mark.parametrize(
    ("url", "key"), [("https://api.openai.com/v1", "private"), ("https://api.openai.com.example/v1", "EMPTY")]
)
def test_only_openai_gets_its_key(url, key, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "private")
    assert endpoint("m", url).openai_api_key.get_secret_value() == key


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"base_url": "localhost:8000"}, "must be a URL"),
        ({"base_url": "http://localhost:80o1"}, "must be a URL"),
        ({"top_k": 5}, "extra_body"),
        ({"api_key_env": "NO_SUCH_KEY"}, "NO_SUCH_KEY is not set"),
        ({"api_key": "two\nlines"}, "line break"),
        ({"timeout": None}, "timeout"),
        ({"max_tokens": None}, "max_tokens"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        endpoint("m", **({"base_url": "http://localhost:8000"} | settings))


def test_each_stage_has_its_own_server_and_settings(server, bank):
    small = server(lambda body: "formula_misuse" if "structured_outputs" in body else r"\boxed{3}")
    large = server(r"\boxed{3}")
    trial = endpoint("small", small.url, api_key="one", temperature=0.3, max_tokens=50, extra_body={"top_k": 4})
    models = Models(endpoint("large", large.url, api_key="two"), trial=trial)
    out = create_graph(models, bank=bank, task=Math()).invoke(ASKED)

    sent = [(b["model"], b["temperature"], b["max_tokens"], b.get("top_k")) for b in small.bodies + large.bodies]
    assert sent == [("small", 0.3, 50, 4), ("small", 0.3, 50, 4), ("large", 0, 2048, None)]
    assert [h["Authorization"] for h in small.headers + large.headers] == ["Bearer one", "Bearer one", "Bearer two"]
    assert "formula_misuse|" in small.bodies[1]["structured_outputs"]["regex"]
    assert list(out["usage"]) == ["trial", "predictor", "generator"]
    for used in out["usage"].values():
        assert used.pop("seconds") > 0
        assert used == {"calls": 1, "input_tokens": 11, "cached_tokens": 4, "output_tokens": 7}


def test_a_server_that_refuses_constraints_is_asked_once(server, bank):
    fake = server(lambda body: (422, "Unexpected fields") if "structured_outputs" in body else "Stopping early.")
    graph = create_graph(Models(ScriptedModel("ok"), predictor=endpoint("m", fake.url)), bank=bank)
    for _ in range(2):
        out = graph.invoke(ASKED)
        assert (out["modes"], out["warnings"]) == (["stopping_early"], [])
    assert ["structured_outputs" in body for body in fake.bodies] == [True, False, False]


@pytest.mark.parametrize("drive", [run, lambda step: asyncio.run(arun(step))], ids=["sync", "async"])
@pytest.mark.parametrize(("logprobs", "confidence"), [([-0.5, -1.5], math.exp(-1)), ([], None), ([-1, None], None)])
def test_a_scored_call_has_a_confidence_where_the_server_gives_one(server, drive, logprobs, confidence):
    fake = server({"content": "hi", "logprobs": logprobs})
    call = Call("generator", endpoint("m", fake.url), [HumanMessage("hello")])
    assert drive(ask(replace(call, scored=True), {})).confidence == confidence
    assert drive(ask(call, {})).confidence is None
    assert fake.bodies[0] == fake.bodies[1] | {"logprobs": True} and "logprobs" not in fake.bodies[1]


def test_a_streamed_reply_has_a_confidence(server):
    fake = server({"content": "hi", "logprobs": [-1.0]})
    call = Call("generator", endpoint("m", fake.url, streaming=True), [HumanMessage("hi")], visible=True, scored=True)
    assert run(ask(call, {})).confidence == math.exp(-1) and fake.bodies[0]["stream"]


@pytest.mark.parametrize("refused", [{"logprobs"}, {"structured_outputs"}, {"logprobs", "structured_outputs"}])
def test_only_what_a_server_refuses_is_dropped_and_it_is_not_asked_again(server, refused):
    fake = server(lambda body: (400, "Unexpected fields") if refused & body.keys() else "hi")
    plain = Call("critic", endpoint("m", fake.url), [HumanMessage("hello")])
    calls = [replace(plain, pattern="hi"), replace(plain, scored=True)]
    for _ in range(2):
        fake.bodies.clear()
        assert [run(ask(call, {})).text for call in calls] == ["hi", "hi"]
    dropped = [call.extras - body.keys() for call, body in zip(calls, fake.bodies, strict=True)]
    assert set.union(*dropped) == refused


def test_a_bad_request_is_not_taken_for_a_refusal_of_scores(server):
    call = Call("critic", endpoint("m", server((400, "odd prompt")).url), [HumanMessage("hello")], scored=True)
    with pytest.raises(StageError, match="odd prompt"):
        run(ask(call, {}))
    assert not call.model.refused


def test_a_forgotten_verdict_is_asked_for_under_a_constraint(server):
    fake = server(lambda body: "Overall judgment: Correct" if "structured_outputs" in body else "Looks plausible.")
    out = create_graph(Models(ScriptedModel("ok"), critic=endpoint("m", fake.url))).invoke(ASKED)
    assert (out["outcome"], out["usage"]["critic"]["calls"]) == ("approved", 2)


@pytest.mark.parametrize("make", [endpoint, lambda name, url: ChatOpenAI(model=name, base_url=url, api_key="k")])
def test_streamed_calls_have_usage_and_a_limit(server, make):
    fake = server("hello")
    events = list(create_graph(make("m", fake.url)).stream(ASKED, stream_mode=["messages", "values"]))
    assert "".join(item[0].text for mode, item in events if mode == "messages") == "hello"
    assert events[-1][1]["usage"]["generator"]["output_tokens"] == 7
    assert 2048 in (fake.bodies[0].get("max_tokens"), fake.bodies[0].get("max_completion_tokens"))


@pytest.mark.parametrize(
    "reply",
    [
        {"content": "Paris", "reasoning": "musing"},
        {"content": "Paris", "reasoning_content": "musing"},
        "<think>musing</think>\n\nParis",
        "musing\n</think>\nParis",
        "Paris <think>musing</think>",
    ],
)
def test_reasoning_is_kept_apart(server, reply):
    model, critic = endpoint("m", server(reply).url), ScriptedModel("Overall judgment: Correct")
    history = [("user", "Hi"), ("assistant", "<think>musing</think>Hello"), ("user", "Capital of France?")]
    reviewed = create_graph(Models(model, critic=critic)).invoke({"messages": history})
    *_, (_, streamed) = create_graph(model).stream(ASKED, stream_mode=["messages", "values"])
    for out in (reviewed, streamed):
        assert (out["answer"], out["attempts"][0]["reasoning"]) == ("Paris", "musing")
    assert "musing" not in critic.texts[0]


@pytest.mark.parametrize(
    "text",
    [
        "Close it with `</think>` again.",
        'Write "<think>", then "</think>".',
        "```\n<think>x</think>\n```",
        "A <think> tag opens it.",
    ],
)
def test_talk_about_the_tags_is_an_answer(text):
    assert split_thinking(text) == ("", text)


def test_reasoning_that_uses_up_the_limit_is_no_answer(server):
    fake = server({"content": "<think>It could be 5", "finish_reason": "length"})
    out = create_graph(endpoint("m", fake.url), task=Math(), method="static").invoke(ASKED)
    assert (out["answer"], out["value"], out["outcome"]) == ("", None, "rejected")
    assert "while still reasoning" in out["warnings"][0]


def test_one_model_serves_one_event_loop_after_another(server):
    graph = create_graph(endpoint("m", server("hi").url, max_retries=0))
    assert [asyncio.run(graph.ainvoke(ASKED))["answer"] for _ in range(3)] == ["hi"] * 3


def test_there_is_one_layer_of_retries(server):
    fake = server((500, "engine dead"))
    with pytest.raises(StageError, match="engine dead"):
        create_graph(endpoint("m", fake.url)).invoke(ASKED)
    assert len(fake.bodies) == 3


def test_a_hung_server_times_out(server):
    fake = server(lambda body: time.sleep(2))
    with pytest.raises(StageError, match=r"generator .* timed out"):
        create_graph(endpoint("m", fake.url, timeout=0.1, max_retries=0)).invoke(ASKED)


def test_a_dead_generator_names_stage_url_and_fix(dead_url):
    graph = create_graph(endpoint("m", dead_url, max_retries=0))
    for call in (graph.invoke, lambda asked: asyncio.run(graph.ainvoke(asked))):
        with pytest.raises(StageError, match=rf"generator \(m at {dead_url}\) could not be reached.*critgraph serve"):
            call(ASKED)


def test_a_quoted_key_stays_out_of_the_error(server):
    key = "sk-" + "secret"
    with pytest.raises(StageError, match="api_key") as caught:
        create_graph(endpoint("m", server((401, f"Bad key {key}.")).url, api_key=key)).invoke(ASKED)
    assert key not in "".join(traceback.format_exception(caught.value))


def test_overflow_drops_lessons_then_output_and_never_repeats(server, bank):
    roomy = server(lambda body: OVERFLOW if body["messages"][0]["content"].count("<lesson>") > 1 else "ok")
    out = create_graph(endpoint("m", roomy.url), bank=bank, method="static").invoke(ASKED)
    assert (out["answer"], len(out["lessons"])) == ("ok", 1)
    assert "dropped" in out["warnings"][0]

    full = server(OVERFLOW)
    with pytest.raises(PromptTooLongError):
        create_graph(endpoint("m", full.url), bank=bank, method="static").invoke(ASKED)
    assert [body["max_tokens"] for body in full.bodies] == [2048] * 4 + [1024, 512, 256, 128]
    assert len(set(map(str, full.bodies))) == len(full.bodies)


def test_fresh_samples_escape_greedy_decoding_seeds_and_caches(server):
    fake = server(lambda body: rf"\boxed{{{body['seed']}}}")
    models = Models(endpoint("m", fake.url, seed=5, cache=InMemoryCache()), trial=ScriptedModel(r"\boxed{1}"))
    graph = create_graph(models, task=Math())
    graph.invoke(ASKED), graph.invoke(ASKED)
    assert [(body["temperature"], body["seed"]) for body in fake.bodies] == [(0, 5), *[(0.7, 6), (0.7, 7)] * 2]


def test_a_stage_that_is_refused_does_not_disable_its_neighbour(server):
    def reply(body):
        return (400, "bad option") if "odd" in body else "right" if len(body["messages"]) > 1 else "wrong"

    url = server(reply).url
    models = Models(endpoint("m", url), critic=endpoint("m", url, extra_body={"odd": 1}))
    out = create_graph(models, check=lambda question, answer: answer == "right").invoke(ASKED)
    assert (out["answer"], len(out["warnings"])) == ("right", 1)


def test_a_model_that_is_its_own_trial_is_sampled_and_sees_no_earlier_reasoning(server):
    fake = server("hi")
    history = [("user", "Hi"), ("assistant", "<think>musing</think>Hello"), ("user", "Again")]
    create_graph(Models(endpoint("m", fake.url), trial=endpoint("m", fake.url))).invoke({"messages": history})
    assert [body["temperature"] for body in fake.bodies] == [0.7, 0]
    assert [body["messages"][1]["content"] for body in fake.bodies] == ["Hello", "Hello"]
