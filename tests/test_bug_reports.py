"""What users of our dependencies have reported, each with its address. Servers' replies are scripted after them."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from agents import APPLES, asks, thread
from embedder import Words
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from test_faults import RIGHT, WRONG, hosts, in_a_graph, in_an_agent, is_right, summary

from critgraph import CritBank, CritMiddleware, Models, build_bank, create_graph, endpoint
from critgraph.tasks import Json, Math
from critgraph.testing import ScriptedModel


def test_a_reasoning_field_is_kept_apart_from_the_answer(server):
    """https://github.com/langchain-ai/langchain/issues/35059"""
    out = create_graph(endpoint("m", server({"content": "3", "reasoning": "5 less 2"}).url)).invoke(asks())
    assert (out["answer"], out["attempts"][0]["reasoning"]) == ("3", "5 less 2")


def test_thoughts_that_come_as_cut_off_content_are_not_graded_or_banked(server, empty):
    """https://github.com/vllm-project/vllm/pull/35296"""
    model = endpoint("m", server({"content": "Okay, the answer is 4", "finish_reason": "length"}).url, max_tokens=5)
    out = create_graph(model, task=Math(), rounds=0).invoke(asks())
    assert (out["value"], out["outcome"]) == (None, "rejected") and "output limit" in out["warnings"][0]
    report = build_bank(empty, [(APPLES, "3")], models=ScriptedModel([]), weak=model, task=Math(), progress=False)
    assert report.truncated == report.answers > 0 and len(empty) == 0


@hosts
def test_one_system_message_is_sent_and_it_comes_first(host, server, bank):
    """https://github.com/vllm-project/vllm/issues/41114 and https://github.com/bytedance/deer-flow/issues/3707"""
    fake = server(WRONG)
    model = endpoint("m", fake.url)
    graph = host(model, {"trial": model, "critic": model}, bank=bank, task=Math(), check=is_right)
    graph.invoke({"messages": [("system", "Be brief."), ("user", "Hi"), ("assistant", "Hello"), ("user", APPLES)]})
    roles = [[message["role"] for message in body["messages"]] for body in fake.bodies]
    assert len(roles) >= 5 and ["system", "user"] in [each[:2] for each in roles]
    assert not any("system" in each[1:] for each in roles)


def test_an_answer_that_comes_as_reasoning_is_flagged_with_its_cause(server):
    """https://github.com/vllm-project/vllm/issues/17349"""
    out = create_graph(endpoint("m", server({"content": None, "reasoning_content": "3"}).url)).invoke(asks())
    assert (out["answer"], out["outcome"]) == ("", "rejected") and "reasoning parser" in out["warnings"][0]


def test_constrained_output_that_is_all_whitespace_has_a_limit_and_a_fallback(server, bank):
    """https://github.com/vllm-project/vllm/issues/38696"""
    fake = server({"content": " \n" * 200, "finish_reason": "length"})
    models = Models(ScriptedModel("ok"), predictor=endpoint("m", fake.url))
    out = create_graph(models, bank=bank, method="dynamic").invoke(asks("465564867"))
    assert [("structured_outputs" in body, body["max_tokens"]) for body in fake.bodies] == [(True, 2048)]
    assert out["answer"] == "ok" and out["lessons"] and "output limit" in out["warnings"][0]


def test_cut_off_json_keeps_its_text_and_its_usage(server):
    """https://github.com/langchain-ai/langchain/issues/29700"""
    model = endpoint("m", server({"content": '{"left": [1,', "finish_reason": "length"}).url)
    out = create_graph(model, task=Json({"type": "object"}), rounds=0).invoke(asks())
    assert (out["answer"], out["outcome"]) == ('{"left": [1,', "rejected")
    assert out["usage"]["generator"]["output_tokens"] == 7


def test_an_output_limit_as_large_as_the_window_is_lowered(server):
    """https://github.com/ogx-ai/ogx/issues/4534"""
    refusal = (400, "This model's maximum context length is 6048 tokens. However, you requested 6616 tokens.")
    fake = server(lambda body: refusal if 568 + body["max_tokens"] > 6048 else "3")
    assert create_graph(endpoint("m", fake.url, max_tokens=6048)).invoke(asks())["answer"] == "3"
    assert [body["max_tokens"] for body in fake.bodies] == [6048, 3024]


def test_a_model_serves_a_second_event_loop(server):
    """https://github.com/langchain-ai/langchain/issues/35783"""
    model = endpoint("m", server("hi").url, max_retries=0)
    assert [asyncio.run(model.ainvoke("hello")).text for _ in range(2)] == ["hi", "hi"]


def test_the_middlewares_own_calls_are_not_streamed(server, caller):
    """https://github.com/langchain-ai/langchain/issues/34382"""
    replies = {"generator": WRONG, "critic": "Subtract.", "refiner": RIGHT}
    fake = server(lambda body: replies[body["model"]])
    generator, critic, refiner = (endpoint(stage, fake.url) for stage in replies)
    agent = in_an_agent(generator, {"critic": critic, "refiner": refiner}, check=is_right)
    assert [chunk.text for chunk, _ in caller.stream(agent, asks(), stream_mode="messages")] == [RIGHT]
    assert [body["model"] for body in fake.bodies] == list(replies)


def test_a_malformed_tool_call_is_no_answer(server):
    """https://github.com/langchain-ai/langchain/issues/33504"""

    def count(fruit: str) -> str:
        """Count fruit."""
        return "3"

    call = {"id": "1", "type": "function", "function": {"name": "count", "arguments": '{"fruit": apples}'}}
    model = endpoint("m", server({"content": None, "tool_calls": [call], "finish_reason": "tool_calls"}).url)
    out = summary(create_agent(model, [count], middleware=[CritMiddleware(check=lambda *_: True)]).invoke(asks()))
    assert out["outcome"] == "rejected" and "not valid JSON" in out["warnings"][0]


def test_numpy_values_stay_out_of_the_checkpointed_state(tmp_path):
    """https://github.com/langchain-ai/langgraph/issues/8705"""

    class Arrays(Words):
        def embed_query(self, text):
            return np.array(super().embed_query(text), np.float64)

    bank = CritBank(tmp_path, embedder=Arrays())
    bank.add(APPLES, "9", "Subtract.", ["wrong_operation"], "3")
    scored = AIMessage("3", response_metadata={"logprobs": {"content": [{"logprob": np.float64(-1)}]}})
    graph = in_a_graph(ScriptedModel(scored), {}, bank=bank, check=lambda *_: np.True_, checkpointer=InMemorySaver())
    out = graph.invoke(asks(), thread())
    bank.close()
    state = {key: value for key, value in graph.get_state(thread()).values.items() if key != "messages"}
    assert out["outcome"] == "checked" and out["lessons"] and type(out["attempts"][0]["confidence"]) is float
    assert repr(json.loads(json.dumps(state))) == repr(state)


def test_grading_gives_the_same_verdict_in_any_thread():
    """https://github.com/huggingface/Math-Verify/issues/55"""

    def verdicts():
        return [Math().grade(r"\boxed{\sqrt{8}}", gold) for gold in (r"2\sqrt{2}", r"3\sqrt{2}")]

    with ThreadPoolExecutor(1) as pool:
        assert verdicts() == pool.submit(verdicts).result() == [True, False]


@pytest.mark.parametrize(
    ("url", "gold", "wrong", "right"),
    [
        ("https://github.com/huggingface/Math-Verify/issues/60", "3*x-1*y+13=0", "3x + 4y + 14=0", "3x - y + 13 = 0"),
        ("https://github.com/huggingface/Math-Verify/issues/47", "1331 and 1728", "1728", "1728, 1331"),
        ("https://github.com/huggingface/Math-Verify/issues/41", "$4$", r"4\sqrt(2)", r"\sqrt{16}"),
    ],
)
def test_a_part_of_an_answer_does_not_pass_for_the_whole(url, gold, wrong, right):
    assert [Math().grade(rf"\boxed{{{answer}}}", gold) for answer in (wrong, right)] == [False, True], url
