"""The critic as a reward model, and a model as the grader of text."""

import asyncio

import pytest

from critgraph import ajudge, build_bank, judge
from critgraph.errors import InputError, StageError
from critgraph.tasks import Text
from critgraph.testing import ScriptedModel

YES, NO = "Overall judgment: Correct", "Overall judgment: Incorrect"


@pytest.mark.parametrize("call", [judge, lambda *args, **settings: asyncio.run(ajudge(*args, **settings))])
def test_each_answer_is_critiqued_apart(call):
    critic = ScriptedModel(lambda messages: YES if "Paris" in messages[0].text else NO)
    result = call(critic, "Capital of France?", "Lyon", "Paris", votes=3)
    assert (result.scores, result.best, result.usage["critic"]["calls"]) == ([0, 1], 1, 6)
    assert not any("Lyon" in text and "Paris" in text for text in critic.texts)
    assert call(critic, "Capital of France?", "Lyon", "Nice").best is None


@pytest.mark.parametrize(
    ("script", "score"),
    [
        ([YES, NO, YES, YES], 0.75),
        ([YES, "Hmm.", YES, "Hmm."], 0.5),
        ([YES, NO, OSError(), OSError()], 0.5),
        (["?"] * 4, None),
    ],
)
def test_scores(script, score):
    result = judge(ScriptedModel(script), "Why?", "Because.", votes=4)
    assert (result.scores, result.best) == ([score], None)


def test_a_dead_critic_or_bad_input_gives_no_score():
    with pytest.raises(StageError, match="critic"):
        judge(ScriptedModel(OSError("down")), "Why?", "Because.")
    for answers, settings in [
        ((), {}),
        ((" ",), {}),
        ((["a", "b"],), {}),
        (("a",), {"votes": 0}),
        (("a",), {"vote": 1}),
    ]:
        with pytest.raises(InputError):
            judge(ScriptedModel(YES), "Why?", *answers, **settings)


@pytest.mark.parametrize(
    ("said", "grade"),
    [
        ("Right.", True),
        ("wrong", False),
        ("It depends", None),
        ("Incorrect", False),
        ("Almost right", None),
        ("It is wrong to call it different.", None),
    ],
)
def test_a_judge_model_grades_text(said, grade):
    assert Text(judge=ScriptedModel([said])).grade("It is in Paris.", "Paris") is grade
    assert Text(judge=ScriptedModel([])).grade("paris.", "Paris") is True


def test_a_build_shows_its_judge_the_question_and_banks_no_paraphrase(empty):
    judging, weak = ScriptedModel(["right"]), ScriptedModel("It is in Paris.")
    rows, task = [("Where is the Louvre?", "Paris")], Text(judge=judging)
    report = build_bank(empty, rows, models=ScriptedModel([]), weak=weak, task=task, samples=1, modes="general")
    assert (report.right, len(empty)) == (1, 0) and "Louvre" in judging.texts[0]


def test_a_grader_may_be_async_but_must_give_a_verdict():
    async def differs(text, expected):
        return False

    assert Text(differs).grade("a", "b") is False
    with pytest.raises(InputError, match="returned 'wrong'"):
        Text(lambda *_: "wrong").grade("a", "b")
