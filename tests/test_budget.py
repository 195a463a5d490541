"""Capping what is spent beyond the draft."""

import threading

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage

from critgraph import Budget, CritMiddleware, Models, create_graph, endpoint
from critgraph.errors import InputError
from critgraph.testing import ScriptedModel

ASKED = {"question": "How many?"}


def never(question, answer):
    return "No."


def beyond_the_draft(usage):
    return sum(used["input_tokens"] + used["output_tokens"] for stage, used in usage.items() if stage != "generator")


@pytest.fixture
def hang():
    """A call that lasts until the test is over."""
    over = threading.Event()
    yield lambda *_: over.wait(2) or "Late."
    over.set()


@pytest.mark.parametrize("tokens", [0, 100, 300, 500])
def test_tokens_are_capped(tokens, caller):
    numbers = iter(range(999))
    models = Models(
        ScriptedModel(lambda _: f"It is {next(numbers)}."), trial=ScriptedModel("One."), critic=ScriptedModel("Off.")
    )
    out = caller.invoke(create_graph(models, check=never, rounds=50, budget=Budget(tokens=tokens)), ASKED)
    assert (out["answer"], out["outcome"]) == ("It is 0.", "rejected")
    assert bool(tokens) <= beyond_the_draft(out["usage"]) <= tokens and "budget's tokens" in out["warnings"][-1]


def test_the_output_limit_is_lowered_to_what_is_left(server):
    fake = server("Draft.")
    create_graph(endpoint("m", fake.url), check=never, rounds=1, budget=Budget(tokens=200)).invoke(ASKED)
    assert fake.bodies[0]["max_tokens"] == 2048 and 16 <= fake.bodies[1]["max_tokens"] < 150


def test_a_revision_that_the_budget_cut_short_is_counted_and_dropped():
    model = ScriptedModel(["Draft.", AIMessage("Bett", response_metadata={"finish_reason": "length"})])
    out = create_graph(model, check=never, budget=Budget(tokens=200)).invoke(ASKED)
    assert (len(out["attempts"]), out["usage"]["refiner"]["calls"]) == (1, 1)
    assert out["warnings"] == ["The budget's tokens did not suffice for the refiner."]


@pytest.mark.parametrize("slow", ["trial", "critic", "refiner", "check"])
def test_seconds_are_capped(slow, hang, caller):
    models = Models(ScriptedModel("Draft."), **({} if slow == "check" else {slow: ScriptedModel(hang)}))
    graph = create_graph(models, check=hang if slow == "check" else never, budget=Budget(seconds=0.3))
    out = caller.invoke(graph, ASKED)
    assert out["answer"] == "Draft." and out["warnings"][0] == f"The budget's seconds did not suffice for the {slow}."
    assert slow not in out["usage"]
    assert out["outcome"] == ("unverified" if slow == "check" else "rejected")


def test_a_budget_that_suffices_changes_nothing_and_each_turn_has_its_own(server, caller):
    fake = server(lambda body: "Five." if len(body["messages"]) == 1 else "Seven.")
    middleware = CritMiddleware(check=lambda _, text: text == "Seven.", budget=Budget(seconds=1e10, tokens=200))
    agent = create_agent(endpoint("m", fake.url), middleware=[middleware])
    for _ in range(2):
        out = caller.invoke(agent, {"messages": "How many?"})
        assert (out["messages"][-1].text, out["critgraph"]["warnings"]) == ("Seven.", [])


def test_a_call_that_the_budget_leaves_unreviewed_does_not_run():
    ran = []

    def refund(amount: int) -> str:
        """Pay back."""
        return str(ran.append(amount))

    model = ScriptedModel([AIMessage("", tool_calls=[{"name": "refund", "args": {"amount": 9}, "id": "1"}])])
    agent = create_agent(model, [refund], middleware=[CritMiddleware(review_tools=True, budget=Budget(tokens=10))])
    out = agent.invoke({"messages": "Refund me."})
    assert ran == [] and "could not be reviewed" in out["messages"][-1].text


@pytest.mark.parametrize("caps", [{"seconds": -1}, {"seconds": float("nan")}, {"tokens": 1.5}, {"seconds": "5"}])
def test_bad_caps(caps):
    with pytest.raises(InputError, match=next(iter(caps))):
        Budget(**caps)
