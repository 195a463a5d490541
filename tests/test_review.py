"""Which attempt is returned, on what evidence, and at what cost."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from critgraph import Models, create_graph
from critgraph.errors import InputError
from critgraph.stages.verdicts import read_verdict
from critgraph.tasks import Choice, Math
from critgraph.testing import ScriptedModel

YES, NO = "Overall judgment: Correct", "Off by one. Overall judgment: Incorrect"


def boxed(number):
    return rf"\boxed{{{number}}}" if isinstance(number, int) else number


def answer(attempts, trial=None, critic=None, **options):
    """Run on a generator that gives `attempts` in turn. A call beyond a script shows as a warning."""
    models = Models(
        ScriptedModel([boxed(attempt) for attempt in attempts]),
        trial=None if trial is None else ScriptedModel([boxed(trial)]),
        critic=None if critic is None else ScriptedModel(critic),
    )
    return create_graph(models, task=Math(), **options).invoke({"question": "How many?"}), models


def is_seven(question, text):
    return "7" in text or "Count again."


@pytest.mark.parametrize(
    ("setup", "value", "outcome"),
    [
        ({"attempts": [5]}, "5", "unverified"),
        ({"attempts": [5], "trial": 5, "critic": []}, "5", "agreed"),
        ({"attempts": [5, 5], "trial": 6}, "5", "agreed"),
        ({"attempts": [5, 6], "trial": 6}, "6", "agreed"),
        ({"attempts": [5, 7, 8], "trial": 6}, "5", "unverified"),
        ({"attempts": [5], "trial": "I cannot say."}, "5", "unverified"),
        ({"attempts": [5], "critic": [YES]}, "5", "approved"),
        ({"attempts": [5], "critic": [NO, YES, YES]}, "5", "approved"),
        ({"attempts": [5, 6], "critic": [NO, NO, YES]}, "6", "approved"),
        ({"attempts": [5, 6], "critic": [NO] * 4, "rounds": 1}, "5", "rejected"),
        ({"attempts": [5, 5, 5], "critic": [NO, NO]}, "5", "rejected"),
        ({"attempts": [r"3 * 4 = 13, so \boxed{13}", 12]}, "12", "unverified"),
        ({"attempts": [r"3 * 4 = 13, so \boxed{13}", 13], "rounds": 1}, "13", "unverified"),
        ({"attempts": ["Who knows?", 4]}, "4", "unverified"),
        ({"attempts": [7], "trial": 6, "critic": [], "check": is_seven}, "7", "checked"),
        ({"attempts": [5, 6, 7], "check": is_seven}, "7", "checked"),
        ({"attempts": [5, 6, 8], "check": is_seven}, "5", "rejected"),
        ({"attempts": [5, 6, 8], "trial": 7, "check": is_seven}, "7", "checked"),
        ({"attempts": [5], "trial": 5, "check": is_seven, "rounds": 0}, "5", "rejected"),
        ({"attempts": [5], "check": is_seven, "method": "static"}, "5", "rejected"),
        ({"attempts": [5, 6], "critic": [NO, YES], "method": "ctrl"}, "6", "approved"),
        ({"attempts": [5, 7], "critic": [YES], "check": is_seven, "method": "ctrl"}, "7", "checked"),
        ({"attempts": [5, 6, 8], "critic": [NO] * 3, "method": "ctrl"}, "5", "rejected"),
        ({"attempts": [5], "critic": [NO, YES, YES], "method": "ctrl", "votes": 3}, "5", "approved"),
        ({"attempts": [5, 6], "critic": [YES, NO, NO, YES, YES], "method": "ctrl", "votes": 3}, "6", "approved"),
        ({"attempts": [5, 6], "critic": [YES, NO, YES, YES], "method": "ctrl", "votes": 2}, "6", "approved"),
        ({"attempts": [5, 6], "critic": [YES, NO, NO, YES, YES], "votes": 3}, "6", "approved"),
        ({"attempts": [5], "critic": [YES, NO], "votes": 2}, "5", "unverified"),
    ],
)
def test_outcome_and_cost(setup, value, outcome):
    out, models = answer(**setup)
    assert (out["value"], out["outcome"], out["warnings"]) == (value, outcome, [])
    assert len(models.generator.prompts) == len(setup["attempts"])
    assert len(models.critic.prompts if models.critic else []) == len(setup.get("critic", []))


@pytest.mark.parametrize("critic", [["Hmm."], [RuntimeError("boom")], [NO, "Hmm.", "Hmm."], [NO, YES, "Hmm."]])
def test_a_critic_that_settles_nothing_approves_and_replaces_nothing(critic):
    out, models = answer([5], critic=critic)
    assert (out["value"], out["outcome"], len(models.generator.prompts)) == ("5", "unverified", 1)
    assert "critic" in out["warnings"][0]


def test_a_checks_message_reaches_critic_and_refiner():
    _, models = answer([5, 7], critic=[NO], check=is_seven)
    assert "Count again." in models.critic.texts[0]
    assert "Count again." in models.generator.texts[1] and "Off by one." in models.generator.texts[1]


def test_a_repeated_revision_is_followed_by_a_fresh_sample():
    out, models = answer([5, 5, 7], check=is_seven)
    assert [attempt["revises"] for attempt in out["attempts"]] == [None, 0, None]
    assert models.generator.texts[2] == models.generator.texts[0]


def test_an_async_check_serves_every_caller():
    async def check(question, text):
        await asyncio.sleep(0)
        return text == "yes"

    graph, asked = create_graph(ScriptedModel("yes"), check=check), {"question": "Well?"}

    async def in_a_notebook():
        return [graph.invoke(asked), await graph.ainvoke(asked)]

    assert [out["outcome"] for out in [graph.invoke(asked), *asyncio.run(in_a_notebook())]] == ["checked"] * 3


def test_a_faulty_check_passes_nothing():
    out, _ = answer([5], check=lambda question, text: 1 / 0, rounds=0)
    assert out["outcome"] == "rejected" and "ZeroDivisionError" in out["warnings"][0]
    assert answer([5], check=lambda question, text: "", rounds=0)[0]["outcome"] == "rejected"
    with pytest.raises(InputError, match="returned a tuple"):
        answer([5], check=lambda question, text: (False, "why"))


@given(
    attempts=st.lists(st.sampled_from([1, 2, 3, "", "Who knows?"]), min_size=4, max_size=4),
    trial=st.none() | st.integers(1, 3),
    critic=st.none() | st.lists(st.sampled_from([YES, NO, "Hmm.", RuntimeError()]), min_size=12, max_size=12),
    rounds=st.integers(0, 3),
)
def test_auto_replaces_a_draft_only_on_evidence(attempts, trial, critic, rounds):
    out, models = answer(attempts, trial, critic, rounds=rounds)
    draft = next(attempt for attempt in out["attempts"] if attempt["stage"] == "generator")
    assert len(models.generator.prompts) <= 1 + rounds
    if out["answer"] != draft["answer"]:
        assert draft["check"] == "failed" or out["outcome"] == "agreed" or critic[:3].count(NO) >= 2


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("Fine.\nOverall judgment: Correct", "correct"),
        ("**Overall Judgement:** incorrect.", "incorrect"),
        ("### Overall judgment\n\nCorrect", "correct"),
        ("Verdict: the solution is not correct", "incorrect"),
        ("Overall judgment: Partially correct", "incorrect"),
        ("Overall judgment: Correct\nWait, no.\nOverall judgment: Incorrect", "incorrect"),
        ("The sum is off.\n**Incorrect**", "incorrect"),
        ("Correct.", "correct"),
        ("Overall judgment: Incorrect\nI am confident this judgment is correct.", "incorrect"),
        ("Overall judgment: Incorrect\nAfter the fix, overall judgment: correct.", "incorrect"),
        ("So the trial court's judgment is correct.\nMore follows", "unreadable"),
        ('I cannot say "Overall judgment: Correct".', "unreadable"),
        ("Overall judgment: Correct, no changes are needed.", "correct"),
        ("Overall judgment: Correct (no changes needed)", "correct"),
        ("Overall judgment: The provided solution is correct and efficient.", "correct"),
        ("Overall judgment: The solution is correct and short, but it fails on 0.", "unreadable"),
        ("Overall judgment: __Correct__", "correct"),
        (r"Overall judgment: \boxed{\text{Incorrect}}", "incorrect"),
        ('{"verdict": "correct", "reason": "ok"}', "correct"),
        ("Overall judgment: Correct/Incorrect", "unreadable"),
        ('End with "Overall judgment: Correct" or "Overall judgment: Incorrect".', "unreadable"),
        ("The correct answer is 5.", "unreadable"),
        ("Step 2 is off.\nCorrect the sum", "unreadable"),
        ("Overall judgment: correct the second step first.", "unreadable"),
        ("Overall judgment: Correct answer is 18, not 20.", "unreadable"),
        ("Overall judgment: Correct reasoning, but the final answer is wrong.", "unreadable"),
        ("Overall judgment: Correct, apart from the result.", "unreadable"),
        ("Overall judgment: **Correct**. Well done.", "correct"),
        ("", "unreadable"),
    ],
)
def test_verdicts(text, verdict):
    assert read_verdict(text) == verdict


def test_a_reply_that_imitates_the_lessons_is_no_answer(bank):
    echo, asked = "<lesson>\n<mistake>\nNine.", {"question": "How many apples are left?"}
    out = create_graph(ScriptedModel(echo), bank=bank, method="static").invoke(asked)
    assert out["outcome"] == "rejected" and "imitated" in out["warnings"][0]
    assert (
        create_graph(ScriptedModel([echo, "Three."]), bank=bank, check=lambda *_: True).invoke(asked)["answer"]
        == "Three."
    )


def test_a_critique_that_was_cut_off_approves_only_by_its_marker():
    assert read_verdict("Step 1: 2 + 2 = 4.\nCorrect.", cut_off=True) == "unreadable"
    assert read_verdict(f"{YES}\nOne more th", cut_off=True) == "correct"


def test_an_answer_with_no_result_is_revised_under_any_task_that_extracts_one():
    out = create_graph(ScriptedModel(["I am not sure.", "Answer: B"]), task=Choice()).invoke({"question": "Which?"})
    assert (out["value"], out["outcome"]) == ("B", "unverified")


def test_a_solution_after_the_judgment_does_not_reach_the_refiner():
    critique = "Analysis: off by one.\nOverall judgment: Incorrect"
    out, models = answer([5, 7], critic=[f"{critique}\n\nSolution:\n```\n3 + 4\n```"], check=is_seven)
    assert out["attempts"][0]["critique"] == critique and "3 + 4" not in models.generator.texts[1]
