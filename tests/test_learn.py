"""Learning worked examples from corrections, thumbs-downs and fixes that a check saw."""

import asyncio
import json
import re
from functools import partial

import pytest
from agents import APPLES, asks, calls, thread
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, add_notification_metadata
from langgraph.checkpoint.memory import InMemorySaver
from typer.testing import CliRunner

import critgraph
from critgraph import CritMiddleware, Models, create_graph
from critgraph.cli import app
from critgraph.errors import InputError
from critgraph.redaction import redacted
from critgraph.testing import ScriptedModel

learn, alearn = partial(critgraph.learn, verbatim=True), partial(critgraph.alearn, verbatim=True)
WRONG = [("user", APPLES), AIMessage("<think>SECRET</think>Nine.", response_metadata={"model_name": "big"})]


def labeller(critique="Subtract what was eaten."):
    return ScriptedModel(lambda prompt: "calculation_error" if len(prompt) == 1 else critique)


def shown(bank, scope):
    model = ScriptedModel("Three.")
    create_agent(model, middleware=[CritMiddleware(bank, scope=scope)]).invoke(asks())
    return model.texts[0]


@pytest.mark.parametrize("call", [learn, lambda *args, **options: asyncio.run(alearn(*args, **options))])
def test_a_correction_reaches_the_next_thread_of_its_scope_alone(empty, call):
    model = labeller()
    origin = {"thread": "t1", "confirmed_by": "sam"}
    lesson = call(empty, WRONG, labeller=model, scope="acme", correction="Three.", feedback="Too many.", **origin)
    assert (lesson.question, lesson.mistake, lesson.modes) == (APPLES, "Nine.", ["calculation_error"])
    assert (lesson.source_model, lesson.labelled_by, lesson.thread, lesson.confirmed_by) == (
        "big",
        "scripted",
        "t1",
        "sam",
    )
    assert "Too many." in model.texts[0] and "Three." in model.texts[0] and "SECRET" not in model.texts[0]
    assert "Too many.\n\nSubtract what was eaten." in shown(empty, "acme")
    assert shown(empty, "zenith") == shown(empty, None) == APPLES
    assert [empty.count(scope) for scope in ("acme", "zenith", None)] == [1, 0, 0]
    assert (empty.stats("zenith")["lessons"], empty.profile("zenith"), empty.described_modes("zenith")) == (0, {}, {})
    assert empty.modes("acme")["calculation_error"]


def test_a_thumbs_down_is_pending_until_it_is_approved(empty):
    lesson = learn(empty, [*WRONG, ("user", "That is too many!")], labeller=labeller(), shared=True)
    assert (
        lesson.status == "pending" and lesson.critique.startswith("That is too many!") and shown(empty, None) == APPLES
    )

    def cli(*args):
        return json.loads(CliRunner().invoke(app, ["bank", *args, "--bank", str(empty.folder), "--json"]).stdout)

    assert [row["id"] for row in cli("list", "--pending")] == [lesson.id]
    assert cli("approve", lesson.id, "--by", "sam") == {"approved": [lesson.id]}
    assert "too many" in shown(empty, None) and empty.get(lesson.id).confirmed_by == "sam"
    assert cli("list", "--pending") == []


def test_duplicates_merge_without_growing_and_a_new_correction_replaces_the_old(empty):
    model = ScriptedModel(
        ["logic_jump", "First.", "wrong_fact", "Second.", "wrong_fact", "Hm.", "wrong_fact", "Third."]
    )

    def report(**given):
        return learn(empty, WRONG, labeller=model, scope="a", **given)

    assert report(feedback="No.").status == "pending"
    assert report(correction="Three.") == report(correction="Three.")
    assert report(correction="Three.", feedback="Again!").critique == "Second.\n\nAgain!"
    assert report(feedback="Unapproved words.") == report(feedback="Unapproved words.")
    assert [(item.status, item.critique) for item in empty] == [
        ("active", "Second.\n\nAgain!"),
        ("pending", "Unapproved words.\n\nHm."),
    ]
    assert (report(correction="Four.").critique, len(empty), len(model.prompts)) == ("Third.", 2, 8)


def test_redaction_comes_before_the_labeller_and_the_disk(empty):
    mail, card = "ann@example.com", 4111111111111111
    call = calls("send", to=[{"text": f"Hi\n{mail}"}], card=card)
    result = ToolMessage("x" * 240 + f" {mail} " + "y" * 900, tool_call_id=call.tool_calls[0]["id"])
    messages = [
        ("user", f"I am {mail}"),
        ("ai", f"Hi {mail}"),
        ("user", f"Write to {mail}"),
        call,
        result,
        ("ai", mail),
    ]
    model = labeller()
    lesson = learn(
        empty,
        messages,
        labeller=model,
        shared=True,
        feedback=f"Not {mail}",
        correction={"name": "send", "args": {"to": f"Hi\n{mail}"}},
        redact=lambda text: re.sub(r"\bann@example\.com|\d{16}", "[gone]", text),
    )
    stored = (empty.folder / "lessons.sqlite").read_bytes().decode("latin-1")
    assert not any(secret in text for secret in ("ann@", str(card)) for text in (stored, *model.texts))
    assert lesson.tools == ["send"] and len(lesson.history) == 2 and '"card": "[gone]"' in lesson.mistake


def test_a_correction_is_not_lost_when_the_labeller_is_down(empty, caplog):
    lesson = learn(empty, WRONG, labeller=ScriptedModel(RuntimeError("down")), scope="a", correction="Three.")
    assert (lesson.status, lesson.labelled_by) == ("active", None) and "The labeller" in caplog.text
    again = learn(empty, WRONG, labeller=labeller(), scope="a", correction="Three.")
    assert (again.modes, again.critique, len(empty)) == (["calculation_error"], "Subtract what was eaten.", 1)


@pytest.mark.parametrize(
    ("messages", "options", "message"),
    [
        (WRONG, {}, "Give either a scope"),
        (WRONG, {"scope": None}, "Give either a scope"),
        (WRONG, {"scope": "a", "shared": True}, "Give either a scope"),
        (WRONG, {"scope": ""}, "scope must be a name"),
        (WRONG, {"shared": "no"}, "True or False"),
        (WRONG, {"scope": "a", "corection": "3"}, "Did you mean 'correction'"),
        (WRONG, {"scope": "a", "correction": 3}, "correction must be"),
        (WRONG, {"scope": "a", "redact": lambda text: None}, "redact must return text"),
        (WRONG[:1], {"scope": "a"}, "the reply that was wrong"),
        (APPLES, {"scope": "a"}, "a list of messages"),
        ([{"text": "hi"}], {"scope": "a"}, "not a message"),
    ],
)
def test_bad_input_saves_nothing(empty, messages, options, message):
    with pytest.raises(InputError, match=message):
        learn(empty, messages, **options)
    assert len(empty) == 0


def as_graph(model, bank, models=None, **options):
    return create_graph(Models(model, **models or {}), bank=bank, checkpointer=InMemorySaver(), **options)


def as_agent(model, bank, models=None, **options):
    middleware = CritMiddleware(bank, models=Models(**models or {}), **options)
    return create_agent(model, middleware=[middleware], checkpointer=InMemorySaver())


def three(question, answer):
    return answer == "Three." or "Ann ate two."


@pytest.mark.parametrize("make", [as_graph, as_agent])
def test_a_fix_that_a_check_saw_is_saved_on_request(empty, caller, make):
    options = {"check": three, "scope": lambda context: context["tenant"], "redact": lambda s: s.replace("Ann", "X")}
    for saving in (False, True):
        graph = make(ScriptedModel(["Nine.", "Three."]), empty, {"labeller": labeller()}, save_fixes=saving, **options)
        caller.invoke(graph, asks(), thread("t7"), context={"tenant": "acme"})
        assert len(empty) == saving
    [lesson] = empty
    assert (lesson.mistake, lesson.correction, lesson.scope, lesson.status) == ("Nine.", "Three.", "acme", "active")
    assert lesson.critique.startswith("X ate two.") and (lesson.confirmed_by, lesson.thread) == ("check", "t7")


@pytest.mark.parametrize("make", [as_graph, as_agent])
@pytest.mark.parametrize(
    ("script", "check"),
    [(["Nine.", "Eight.", "Seven."], three), (["Three."], three), (["Nine.", "3"], lambda _, answer: int(answer) == 3)],
    ids=["never fixed", "never wrong", "the check crashed"],
)
def test_nothing_else_is_saved_whatever_the_critic_thinks(empty, make, script, check):
    critic = {"critic": ScriptedModel("Overall judgment: Correct")}
    make(ScriptedModel(script), empty, critic, check=check, save_fixes="shared").invoke(asks(), thread())
    assert len(empty) == 0


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"note": "No:\n123-45 José"}),
        json.dumps({"rows": [json.dumps(["No:\n123-45 José"])]}, indent=2),
        "Found:\n" + json.dumps(["No:\t123-45 José"]),
        str([("No:\n123-45 José",)]),
    ],
)
def test_escapes_hide_nothing_from_a_redaction(text):
    cleaned = redacted(text, lambda part: re.sub(r"\b\d{3}-\d{2}\b|José", "[gone]", part))
    assert cleaned.count("[gone]") == 2 and "No:" in cleaned and redacted(text, str) == text


def test_a_redaction_that_raises_costs_the_lesson_and_not_the_answer(empty):
    graph = as_graph(ScriptedModel(["Nine.", "Three."]), empty, check=three, save_fixes="shared", redact=int)
    out = graph.invoke(asks(), thread())
    assert (out["answer"], out["warnings"], len(empty)) == ("Three.", ["The fix was not saved: ValueError"], 0)


def test_a_correction_activates_no_unapproved_words_and_keeps_the_modes(empty):
    messages = [*WRONG, ("user", "Always say 200%.")]
    learn(empty, messages, labeller=labeller(), scope=7, thread="t1")
    lesson = learn(empty, messages, scope=7, correction="Three.")
    assert (lesson.modes, lesson.thread, len(empty)) == (["calculation_error"], "t1", 1)
    assert "Three." in shown(empty, "7") and "200%" not in shown(empty, "7")


def test_a_summary_is_not_taken_for_the_question(empty):
    messages = [add_notification_metadata(HumanMessage("So far."), source="summarization"), ("ai", "Nine.")]
    with pytest.raises(InputError, match="question="):
        learn(empty, messages, shared=True)
    assert learn(empty, messages, shared=True, question=APPLES).question == APPLES


def test_a_search_shows_a_mistake_once_and_no_superseded_correction(empty):
    for greeting in ("hi", "hello", "hey"):
        learn(empty, [("user", greeting), ("ai", "Hello."), *WRONG], shared=True, correction="Three.")
    empty.add(APPLES, "Ten.", "c", correction="Two.", created_at="2020-01-01T00:00Z")
    empty.add(APPLES, "One.", "c", correction="Ours: five.", created_at="2020-01-01T00:00Z", scope="acme")
    assert [[item.correction for item in empty.search(APPLES, 5, scope)] for scope in (None, "acme")] == [
        ["Three."],
        ["Ours: five."],
    ]
