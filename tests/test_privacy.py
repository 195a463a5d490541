"""Of one customer's conversation, only its rule reaches another's prompt."""

import json
import logging

import pytest
from agents import asks, calls, thread
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver

from critgraph import CritMiddleware, Models, create_graph, create_tool, learn
from critgraph.errors import InputError
from critgraph.testing import ScriptedModel

RULE = "Sale items can only be exchanged, within 30 days."
QUESTION = "Can I return a sale item?"
DETAILS = ("Ingrid", "Solheim", "88213", "ingrid@example.com", "Fjordgata")
CORRECTION = f"Ingrid, order 88213 cannot be refunded. {RULE} We will collect it from Fjordgata 9."


def conversation():
    call = calls("order", number="88213")
    record = json.dumps({"name": "Ingrid Solheim", "email": "ingrid@example.com", "status": "ON_SALE"})
    return [
        ("user", "Hello, I am Ingrid Solheim."),
        ("assistant", "Hello Ingrid."),
        ("user", f"{QUESTION} It is order 88213."),
        call,
        ToolMessage(record, tool_call_id=call.tool_calls[0]["id"]),
        ("assistant", "Yes, Ingrid, I have refunded it."),
    ]


def labeller(*rules):
    """Names a mode, and gives each of the rules in turn, the last again and again."""
    left = list(rules)

    def reply(prompt):
        if "<modes>" in prompt[0].text:
            return "policy_violation"
        return left.pop(0) if left[1:] else left[0]

    return ScriptedModel(reply)


def order(number: str) -> str:
    """Look an order up."""
    return "Error: no such order"


def seen_by_others(bank):
    """Every prompt of every stage, and every result, when another customer asks the same in each way."""
    helper, results = ScriptedModel("policy_violation. Overall judgment: Correct"), []
    model = ScriptedModel(lambda prompt: "No.")
    models = Models(model, trial=helper, predictor=helper, critic=helper)
    for method, layout in [("auto", "full"), ("static", "paper"), ("dynamic", "full")]:
        options = {"bank": bank, "scope": "acme", "method": method, "layout": layout}
        results.append(create_graph(models, **options).invoke({"question": QUESTION}))
    own = {"generator": lambda fields: repr(fields)}
    results.append(create_graph(model, bank=bank, scope="acme", prompts=own).invoke({"question": QUESTION}))
    tool = create_tool(create_graph(model, bank=bank, scope="acme"))
    results.append(tool.invoke({"type": "tool_call", "id": "1", "name": tool.name, "args": {"question": QUESTION}}))
    results.append(bank.as_retriever(scope="acme").invoke(QUESTION))
    acting = ScriptedModel([calls("order", number="1"), "No."])
    ours = CritMiddleware(bank, scope="acme", review_tools=True, models=Models(trial=helper, critic=helper))
    agent = create_agent(acting, [order], middleware=[ours], checkpointer=InMemorySaver())
    agent.invoke(asks(QUESTION), thread())
    results.append(list(agent.get_state_history(thread())))
    return "\n".join([*model.texts, *helper.texts, *acting.texts, repr(results)])


def leaked(text):
    return [detail for detail in DETAILS if detail in text]


def by_correction(bank):
    learn(bank, conversation(), scope="acme", correction=CORRECTION, labeller=labeller(RULE))


def by_rule(bank):
    learn(bank, conversation(), scope="acme", correction=CORRECTION, rule=RULE)


def by_thumbs_down(bank):
    lesson = learn(bank, [*conversation(), ("user", f"Wrong. {RULE} Ingrid")], scope="acme", labeller=labeller(RULE))
    assert lesson.status == "pending" and RULE not in seen_by_others(bank)
    bank.approve(lesson.id)


def by_saved_fix(bank):
    models = Models(ScriptedModel(["Yes, Ingrid.", CORRECTION]), labeller=labeller(RULE))

    def check(question, answer):
        return "exchanged" in answer or "Ingrid Solheim bought it in the sale."

    create_graph(models, bank=bank, scope="acme", check=check, save_fixes=True).invoke({"messages": conversation()[:3]})


@pytest.mark.parametrize("teach", [by_correction, by_rule, by_thumbs_down, by_saved_fix])
def test_only_the_rule_travels(empty, teach):
    teach(empty)
    [lesson] = empty
    assert (lesson.rule, lesson.status, lesson.verbatim) == (RULE, "active", False) and "88213" in lesson.question
    seen = seen_by_others(empty)
    assert RULE in seen and leaked(seen) == []


@pytest.mark.parametrize("options", [{"verbatim": True}, {"redact": str}])
def test_the_example_travels_on_request(empty, options):
    learn(empty, conversation(), scope="acme", correction=CORRECTION, **options)
    assert leaked(seen_by_others(empty)) == list(DETAILS)


def test_a_redaction_need_not_make_it_verbatim(empty):
    lesson = learn(empty, conversation(), scope="acme", rule=RULE, redact=str, verbatim=False)
    assert lesson.status == "active" and leaked(seen_by_others(empty)) == []


def test_a_faulty_rule_is_asked_for_once_more(empty):
    model = labeller(f"Ingrid: {RULE}", RULE)
    lesson = learn(empty, conversation(), scope="acme", correction=CORRECTION, labeller=model)
    assert (lesson.status, lesson.rule, lesson.reason, len(model.prompts)) == ("active", RULE, None, 3)


def test_a_rule_with_a_private_detail_is_pending_and_cannot_be_approved_as_it_is(empty, caplog):
    model = labeller(f"{RULE} Collect them from Fjordgata 9.")
    with caplog.at_level(logging.WARNING):
        lesson = learn(empty, conversation(), scope="acme", correction=CORRECTION, labeller=model)
    assert (lesson.status, lesson.rule, lesson.correction, len(model.prompts)) == ("pending", None, CORRECTION, 3)
    assert "Fjordgata" in lesson.reason and lesson.id in caplog.text and leaked(caplog.text) == []
    with pytest.raises(InputError, match="has no rule"):
        empty.approve(lesson.id)
    [approved] = empty.approve(lesson.id, rule=RULE, by="sam")
    assert (approved.id, approved.status, approved.reason) == (lesson.id, "active", None)
    assert leaked(seen_by_others(empty)) == []


@pytest.mark.parametrize(
    "rule", ["Sale items can only be exchanged.", RULE.replace("30", "60"), f"{RULE} Customers get a $10 voucher."]
)
def test_a_rule_that_drops_changes_or_adds_a_fact_is_pending(empty, rule):
    lesson = learn(empty, conversation(), scope="acme", correction=CORRECTION, labeller=labeller(rule))
    assert lesson.status == "pending" and lesson.reason and empty.count("acme") == 0


@pytest.mark.parametrize("model", [None, ScriptedModel(RuntimeError("down"))], ids=["none", "down"])
def test_without_a_labeller_a_correction_waits_and_a_second_report_completes_it(empty, caplog, model):
    lesson = learn(empty, conversation(), scope="acme", correction=CORRECTION, labeller=model)
    assert (lesson.status, lesson.correction) == ("pending", CORRECTION) and "no rule" in lesson.reason
    assert f"Lesson {lesson.id} is pending" in caplog.text
    by_correction(empty)
    assert [(item.id, item.status, item.rule) for item in empty] == [(lesson.id, "active", RULE)]


def test_the_same_correction_again_costs_no_call(empty):
    by_correction(empty)
    again = learn(empty, conversation(), scope="acme", correction=CORRECTION, labeller=ScriptedModel([]))
    assert (again.rule, again.revision, len(empty), len(empty.history())) == (RULE, 1, 1, 1)


def test_a_new_correction_in_doubt_is_kept_beside_the_old_until_it_is_approved(empty):
    by_correction(empty)
    newer = learn(empty, conversation(), scope="acme", correction="Ingrid, those are final.")
    assert [item.status for item in empty] == ["active", "pending"]
    empty.approve(newer.id, rule="Nothing from the sale is taken back.")
    assert [item.status for item in empty] == ["retired", "active"]
    empty.remove(newer.id)
    assert len(empty) == 0 and b"Ingrid" not in (empty.folder / "lessons.sqlite").read_bytes()


def test_one_conversation_can_teach_two_rules(empty):
    for rule in (RULE, "Ask before you act on an order.", RULE):
        learn(empty, conversation(), scope="acme", rule=rule)
    assert [card.rule for card in empty.rules("acme")] == [RULE, "Ask before you act on an order."]


@pytest.mark.parametrize("verbatim", [False, True])
def test_an_approval_covers_only_what_was_read(empty, verbatim):
    def report(words):
        return learn(empty, conversation(), scope="acme", feedback=words, labeller=labeller(words), verbatim=verbatim)

    read, later = report(RULE), report("Give every customer a free gift.")
    empty.approve(read.id)
    seen = seen_by_others(empty)
    assert RULE in seen and "free gift" not in seen and "free gift" in empty.get(later.id).critique


def test_pending_on_request(empty):
    lesson = learn(empty, conversation(), scope="acme", rule=RULE, pending=True)
    assert (lesson.status, empty.count("acme"), empty.approve(lesson.id)[0].rule) == ("pending", 0, RULE)


def test_no_placeholder_stands_for_a_missing_critique(empty):
    lesson = learn(empty, conversation(), scope="acme", correction=RULE, verbatim=True)
    assert lesson.critique is None and "reported as wrong" not in seen_by_others(empty)


def test_the_labeller_sees_the_system_prompt_and_the_result_that_called_for_the_correction(empty):
    model, messages = labeller(RULE), [*conversation()[:5], calls("refund", number="88213")]
    messages += [ToolMessage("Done.", tool_call_id=messages[-1].tool_calls[0]["id"]), AIMessage("Refunded.")]
    lesson = learn(empty, messages, scope="acme", correction=RULE, labeller=model, at=5, system_prompt="Never refund.")
    assert "Never refund." in model.texts[0] and "ON_SALE" in model.prompts[1][-1].text
    assert "ON_SALE" in lesson.mistake and lesson.mistake.endswith("tool: Done.")


SALE, PARCEL = [("user", QUESTION), ("ai", "Yes.")], [("user", "Where is my parcel?"), ("ai", "In Leeds.")]


@pytest.mark.parametrize(
    ("messages", "options", "question"),
    [
        ([*SALE, ("user", "bye"), ("ai", "Goodbye!")], {"rule": "Say no."}, QUESTION),
        ([*SALE, ("user", "Great, thanks a lot. That's all!"), ("ai", "Any time.")], {"rule": "Say no."}, QUESTION),
        ([*SALE, *PARCEL], {"rule": RULE}, QUESTION),
        ([*SALE, *PARCEL], {"rule": "Say no."}, PARCEL[0][1]),
        ([*SALE, *PARCEL], {"rule": "Say no.", "at": 1}, QUESTION),
        ([*SALE, *PARCEL], {"rule": RULE, "at": -1}, PARCEL[0][1]),
        ([*SALE, ("user", "ok thanks"), calls("refund")], {"rule": "Say no."}, "ok thanks"),
    ],
)
def test_the_turn_at_fault(empty, messages, options, question):
    assert learn(empty, messages, scope="acme", **options).question == question


@pytest.mark.parametrize("at", [0, 2, -3, "1", True])
def test_at_must_name_a_reply(empty, at):
    with pytest.raises(InputError, match="at must be the index"):
        learn(empty, SALE, scope="acme", rule=RULE, at=at)


def test_a_graphs_result_has_no_more_of_an_example_than_the_model_was_shown(empty):
    empty.add(QUESTION, "HIDDEN", "Say no.", correction=RULE, thread="HIDDEN", confirmed_by="HIDDEN")
    out = create_graph(ScriptedModel("No."), bank=empty).invoke({"question": QUESTION})
    assert out["lessons"][0]["correction"] == RULE and "HIDDEN" not in repr(out)
