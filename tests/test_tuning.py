import json
import math
import re

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage

from critgraph import CritBank, CritMiddleware, Models, create_graph, tune
from critgraph.bank.tuning import Tuning
from critgraph.errors import BankError, InputError, StageError
from critgraph.models.keys import digest
from critgraph.tasks import Math
from critgraph.testing import ScriptedModel

TOPICS = ["apples pears plums", "trains buses trams", "coins notes purses", "goats sheep cows"]


def question(number):
    return f"{TOPICS[number % 4]} double {number}"


QUESTIONS = [(question(number), str(2 * number)) for number in range(1, 31)]


def model(right, name="large", confidence=None):
    """`right` gets the prompt's text and the number that is asked about. Wrong answers all differ."""
    wrong = iter(range(10_000, 10**6))

    def reply(messages):
        text = "\n".join(message.text for message in messages)
        number = int(re.findall(r"double (\d+)", text)[-1])
        good = right(text, number)
        scores = {"logprobs": {"content": [{"logprob": math.log(confidence(good))}]}} if confidence else {}
        return AIMessage(f"\\boxed{{{2 * number if good else next(wrong)}}}", response_metadata=scores)

    return ScriptedModel(reply, model_name=name)


def taught(text, number):
    return "Take it twice" in text


@pytest.fixture
def lessons(empty):
    for number in range(1, 13):
        empty.add(question(number), "0", "A PITFALL.", ["slip"], f"Take it twice: \\boxed{{{2 * number}}}")
    return empty


def tuned(bank, models, questions=QUESTIONS, **settings):
    settings = {"calls": 160, "concurrency": 1} | settings
    return tune(bank, questions, models=models, task=Math(), progress=False, **settings)


def ask(bank, models, number=101, **options):
    return create_graph(models, bank=bank, **{"task": Math()} | options).invoke({"question": question(number)})


def test_it_finds_the_layout_that_helps_and_stores_it_for_that_generator_alone(lessons, words):
    def right(text, number):
        return taught(text, number) and "PITFALL" not in text

    assert ask(lessons, model(right))["value"] != "202"
    report = tuned(lessons, large := model(right))
    assert report.helps and (report.plain.value, report.tuned.value) == (0, 1)
    assert "layout=corrections" in report.summary()
    assert report.calls <= len(large.prompts) <= 160
    assert sum(used["calls"] for used in lessons.spending()["large"].values()) == len(large.prompts)
    reopened = CritBank(lessons.folder, embedder=words())
    assert ask(reopened, model(right))["value"] == "202"
    agent = create_agent(model(right), middleware=[CritMiddleware(reopened, task=Math())])
    assert "202" in agent.invoke({"messages": [question(101)]})["messages"][-1].text
    assert ask(reopened, model(right, "other"))["value"] != "202"
    for options in ({"layout": "critiques"}, {"tuned": False}, {"task": None}):
        assert "202" not in ask(reopened, model(right), **options)["answer"]


def test_no_question_is_shown_its_own_lesson(lessons):
    copier = model(lambda text, number: f"\\boxed{{{2 * number}}}" in text)
    report = tuned(lessons, copier, QUESTIONS[:12])
    assert not report.helps and "Nothing helped" in report.summary()
    asked = [(int(re.findall(r"double (\d+)", text)[-1]), text) for text in copier.texts]
    assert any("Take it twice" in text for _, text in asked)
    assert not any(f"\\boxed{{{2 * number}}}" in text for number, text in asked)


def test_if_nothing_helps_the_answer_is_plain_until_something_new_is_learnt(lessons):
    models = Models(model(lambda *_: True), trial=model(lambda *_: False, "small"))
    assert not tuned(lessons, models).helps
    out = ask(lessons, models)
    assert not out["lessons"] and [(stage, used["calls"]) for stage, used in out["usage"].items()] == [("generator", 1)]
    new = lessons.add(question(97), "0", "Mind this.", created_at="2001-01-01")
    own = lessons.add(question(93), "0", "Mind that.", scope="acme")
    assert [item["id"] for item in ask(lessons, models)["lessons"]] == [new.id]
    assert {item["id"] for item in ask(lessons, models, scope="acme")["lessons"]} == {new.id, own.id}
    changed = lessons.add(question(1), "0", "A PITFALL.", correction="Take it twice, really: \\boxed{2}")
    assert {item["id"] for item in ask(lessons, models)["lessons"]} == {new.id, changed.id}
    assert ask(lessons, ScriptedModel(["", "\\boxed{202}"], model_name="large"))["value"] == "202"


def test_an_option_that_is_set_does_not_hide_what_lessons_gain(lessons):
    report = tuned(lessons, model(taught), k=2, calls=60)
    assert report.helps and report.tuning.showing["k"] == 2
    assert ask(lessons, model(taught))["value"] == "202"


def test_a_tuned_gate_on_confidence_leaves_an_agent_at_one_call(empty):
    empty.store_tuning(Tuning(generator="large", task="Math", reviewing={"min_confidence": 1}))
    assert len(ask(empty, model(lambda *_: True))["attempts"]) == 2
    agent = create_agent(large := model(lambda *_: True), middleware=[CritMiddleware(empty, task=Math())])
    agent.invoke({"messages": [question(1)]})
    assert len(large.prompts) == 1


@pytest.mark.parametrize("poisons", [1, 2])
def test_harmful_lessons_are_retired_and_the_others_kept(empty, poisons):
    empty.add(question(400), "0", "Fine.", correction="Take it twice: \\boxed{800}")
    bad = [empty.add(question(401), str(n), "Fine.", correction="POISON \\boxed{1}") for n in range(poisons)]
    large = model(lambda text, number: "POISON" not in text and (number % 4 or taught(text, number)))
    report = tuned(empty, large, calls=300)
    assert report.retired == sorted(lesson.id for lesson in bad)
    assert {lesson.id for lesson in empty if lesson.status == "retired"} == set(report.retired)
    assert report.helps and [ask(empty, large, number)["value"] for number in (100, 101)] == ["200", "202"]


def test_a_scope_does_not_retire_or_retune_what_is_shared(empty):
    shared = empty.add(question(401), "0", "Fine.", correction="POISON \\boxed{1}")
    large = model(lambda text, number: "POISON" not in text)
    assert tuned(empty, large, scope="acme").retired == []
    assert not ask(empty, large, scope="acme")["lessons"]
    assert [item["id"] for item in ask(empty, large)["lessons"]] == [shared.id]


def test_pinned_lessons_open_every_prompt_alike(lessons):
    large = model(lambda text, number: len({topic for topic in TOPICS if topic in text}) > 1)
    assert tuned(lessons, large).tuning.pinned
    for number in (101, 102):
        assert ask(lessons, large, number)["value"] == str(2 * number)
    assert large.prompts[-1][:8] == large.prompts[-2][:8]


def flaky():
    """Its first answer is wrong, and unsure, for one question in five."""
    seen = set()
    return model(
        lambda text, n: bool(n % 5 or text in seen or seen.add(text)), confidence=lambda good: 0.5 + 0.4 * good
    )


def test_it_spends_on_witnesses_only_where_the_draft_is_unsure(empty):
    report = tuned(empty, flaky())
    assert 0.5 < report.tuning.reviewing["min_confidence"] <= 0.9
    assert report.tuned.value == 1 and 1 < report.cost < 2
    sure, unsure = (ask(empty, flaky(), number) for number in (101, 105))
    assert (len(sure["attempts"]), len(unsure["attempts"]), unsure["value"]) == (1, 2, "210")


def test_the_cap_on_cost_holds(lessons):
    costs = [tuned(lessons, model(lambda text, n: text.count("twice") > n % 3), max_cost=cap) for cap in (None, 3.5, 1)]
    assert costs[0].cost > 3.5 >= costs[1].cost > costs[2].cost == 1
    assert costs[0].tuned.value > costs[1].tuned.value > costs[2].tuned.value


def test_few_calls_go_to_lessons_that_the_cap_rules_out(lessons):
    def with_default_lessons(**settings):
        tuned(lessons, large := model(lambda *_: False), calls=400, **settings)
        return sum(text.count("PITFALL") == 3 for text in large.texts)

    assert with_default_lessons(max_cost=1.3) <= 8 < with_default_lessons()


def test_a_check_or_critic_that_was_not_measured_is_not_switched_off(lessons):
    large = model(lambda *_: True)
    assert tuned(lessons, large, max_cost=1, calls=40).tuning.reviewing == {"rounds": 0}
    assert len(ask(lessons, large, check=lambda *_: False)["attempts"]) == 3
    critic = ScriptedModel("Overall judgment: Correct")
    assert ask(lessons, Models(large, critic=critic))["outcome"] == "approved"
    tuned(lessons, large, check=lambda *_: True, calls=40)
    assert len(ask(lessons, large, check=lambda *_: False)["attempts"]) == 3


@pytest.mark.parametrize("calls", [20, 57])
def test_the_budget_counts_every_model(lessons, calls):
    large, small = model(taught), model(lambda *_: False, "small")
    tuned(lessons, Models(large, trial=small), calls=calls, concurrency=4)
    assert 0 < len(large.prompts) + len(small.prompts) <= calls


@pytest.mark.parametrize(("place", "settings"), [(0, {}), (4, {"calls": 80, "max_cost": 2})])
def test_one_question_that_fails_is_left_out(empty, place, settings):
    odd = sorted((text for text, _ in QUESTIONS), key=digest)[place]

    def right(text, number):
        if question(number) == odd:
            raise ValueError("odd question")
        return True

    report = tuned(empty, model(right), **settings)
    assert report.plain.value == 1 and "odd question" in report.errors[0]


def test_the_callers_rounds_hold_where_no_lesson_is_worth_showing(lessons):
    def reply(messages):
        text = "\n".join(message.text for message in messages)
        number = int(re.findall(r"double (\d+)", text)[-1])
        if taught(text, number):
            return "\\boxed{0}"
        return f"\\boxed{{{2 * number}}}" if number % 2 or "review" in text else "So 1 + 1 = 3. \\boxed{3}"

    report = tuned(lessons, ScriptedModel(reply), rounds=1)
    assert report.tuning.showing == {"k": 0} and report.tuning.reviewing["rounds"] == 1


def test_a_stage_that_is_down_stores_nothing(lessons):
    with pytest.raises(StageError, match="critic"):
        tuned(lessons, Models(model(taught), critic=ScriptedModel(RuntimeError("down"))))
    assert lessons.tunings() == []


@pytest.mark.parametrize(
    ("settings", "error"),
    [({"calls": 3}, "calls"), ({"max_cost": 0}, "max_cost"), ({"method": "static"}, "Only the method auto")],
)
def test_bad_settings_cost_no_call(lessons, settings, error):
    with pytest.raises(InputError, match=error):
        tuned(lessons, large := model(taught), **settings)
    assert not large.prompts


def test_a_ready_bank_cannot_be_tuned():
    with pytest.raises(BankError, match="read-only"):
        tuned("starter:math", model(taught))


def test_the_command_resumes_and_ask_uses_its_choice(cli, server, tmp_path):
    def reply(body):
        text = "\n".join(message["content"] for message in body["messages"])
        good = taught(text, 0) and "PITFALL" not in text
        return f"\\boxed{{{2 * good * int(re.findall(r'double ([0-9]+)', text)[-1])}}}"

    live = server(reply)
    table = f'[models.generator]\nmodel = "m"\nbase_url = "{live.url}"'
    (tmp_path / "critgraph.toml").write_text(f'task = "math"\nbank = "bank"\n{table}')
    (tmp_path / "d.csv").write_text("question,answer\n" + "".join(f"{q},{a}\n" for q, a in QUESTIONS[:20]))
    for number in range(4):
        CritBank(tmp_path / "bank").add(question(400 + number), "0", "A PITFALL.", correction="Take it twice.")
    status, out, err = cli("bank", "tune", "d.csv", "--calls", "120")
    assert status == 0 and "100% are right against 0%" in out, err
    calls = len(live.bodies)
    assert json.loads(cli("bank", "tune", "d.csv", "--calls", "120", "--json")[1])["calls"] == calls == len(live.bodies)
    assert cli("ask", question(101))[1] == "\\boxed{202}\n"


def test_tuning_leaves_the_review_of_tool_calls_alone(lessons):
    critic = ScriptedModel("Overall judgment: Correct", model_name="critic")
    assert "critic" in tuned(lessons, Models(model(lambda *_: True), critic=critic), calls=60).tuning.dropped
    asked = len(critic.prompts)
    for reviewed, more in [(False, 0), (True, 1)]:
        middleware = CritMiddleware(lessons, models=Models(critic=critic), task=Math(), review_tools=reviewed)
        create_agent(model(lambda *_: True), middleware=[middleware]).invoke({"messages": [question(101)]})
        assert len(critic.prompts) == asked + more


def test_a_second_attempt_gets_other_lessons_and_the_surer_answer_wins(empty):
    def add(text, query):
        return empty.add(text, "0", "Mind it.", correction=f"```sql\n{query}\n```").id

    for name in ("ohio", "iowa", "utah"):
        add(f"count the rivers that flow in {name}", f"SELECT count(*) FROM river WHERE state = '{name}'")
    big = add("list the big towns that lie in maine", "SELECT name FROM town WHERE size > 9 AND state = 'maine'")

    def reply(messages):
        good = "size > 9" in str(messages)
        scores = {"logprobs": {"content": [{"logprob": -0.3 if good else -0.6}]}}
        return AIMessage(f"\\boxed{{{int(good)}}}", response_metadata=scores)

    empty.min_similarity = 0
    options = {"bank": empty, "task": Math(), "k": 2, "rounds": 1, "min_confidence": 0.9}
    asked = {"question": "count the big rivers that flow in ohio"}
    out = create_graph(ScriptedModel(reply), retry="retrieve", **options).invoke(asked)
    draft, other = (attempt["lessons"] for attempt in out["attempts"])
    assert big not in draft and other == [draft[0], big] and out["value"] == "1"
    assert create_graph(ScriptedModel(reply), retry="resample", **options).invoke(asked)["value"] == "0"
