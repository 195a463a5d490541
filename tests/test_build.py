import asyncio
import re
import threading

import pytest
from langchain_core.messages import AIMessage

from critgraph import CritBank, Models, build_bank, endpoint
from critgraph.errors import BankError, InputError, StageError
from critgraph.tasks import Math, Text
from critgraph.testing import ScriptedModel

WORKED = "Half of 8 is 8/2=<<8/2=4>>4 pears.\n#### 4"
ROWS = [(f"Question {number}?", WORKED) for number in range(6)]


def teacher(solve="No idea.", critique="It doubled instead of halving."):
    def reply(messages):
        last = messages[-1].text
        if "Which of the listed modes" in last:
            return "Wrong operation, logic_jump and vibes"
        return critique if "critique the attempt" in last else solve(last) if callable(solve) else solve

    return ScriptedModel(reply, model_name="teacher")


def build(bank, rows, weak, labeller=None, **options):
    options = {"task": Math(), "samples": 1, "progress": False} | options
    return build_bank(bank, rows, models=Models(labeller or teacher()), weak=weak, **options)


def test_only_real_mistakes_are_banked(empty):
    cut_off = AIMessage("So far 16", response_metadata={"finish_reason": "length"})
    replies = [r"<think>musing</think>\boxed{16}", r"\boxed{4}", cut_off, "I cannot help.", r"\boxed{16}"]
    labeller = teacher(critique="<think>musing</think>It doubled.")
    report = build(empty, ROWS[:1], ScriptedModel(replies, model_name="small"), labeller, samples=5)

    assert (report.answers, report.right, report.truncated, report.non_attempts) == (5, 1, 1, 1)
    assert (report.wrong, report.lessons, report.duplicates) == (2, 1, 1)
    assert {stage: used["calls"] for stage, used in report.usage.items()} == {"trial": 5, "labeller": 2}
    [lesson] = empty
    assert (lesson.mistake, lesson.critique) == (r"\boxed{16}", "It doubled.")
    assert lesson.modes == ["wrong_operation", "logic_jump"] == sorted(empty.modes(), reverse=True)
    assert (lesson.source_model, lesson.labelled_by) == ("small", "teacher")
    assert "8/2=4 pears" in lesson.correction and lesson.correction in labeller.texts[1]
    assert labeller.prompts[1][-2].text == "wrong_operation, logic_jump"


def test_the_weak_model_never_sees_the_gold_answer(empty):
    weak = ScriptedModel(r"\boxed{16}")
    build(empty, ROWS[:1], weak, system_prompt="Be exact.")
    assert weak.texts == [f"Be exact.\n\n{Math.instructions}\n\nQuestion 0?"]


def test_what_cannot_be_graded_is_not_a_mistake(empty):
    contradictory = {"problem": "q", "answer": "5", "solution": r"So \boxed{6}."}
    assert build(empty, [contradictory], ScriptedModel(r"\boxed{6}")).ungraded == 1
    assert build(empty, [("q", "a")], ScriptedModel("b"), task=Text(lambda text, gold: None)).ungraded == 1
    assert len(empty) == 0


def test_several_weak_models_and_a_scope(empty):
    weak = [ScriptedModel(rf"\boxed{{{number}}}", model_name=f"m{number}") for number in (1, 2)]
    build(empty, ROWS, weak, samples=2, scope="acme", limit=3)
    assert [len(model.prompts) for model in weak] == [6, 6]
    assert (empty.stats()["source_models"], empty.stats()["scopes"]) == ({"m1": 3, "m2": 3}, {"acme": 6})


RIGHT, WRONG = r"Half of 8 pears is 8 / 2 = 4 pears. \boxed{4}", r"Twice 8 pears is 8 * 2 = 16 pears. \boxed{16}"


@pytest.mark.parametrize(
    ("solve", "second_sample", "correction"),
    [
        (RIGHT, WRONG, RIGHT),
        (WRONG, RIGHT, RIGHT),
        (lambda prompt: RIGHT if "<reference>" in prompt else WRONG, WRONG, RIGHT),
        (r"Half of 8 pears is 8 / 4 = 4 pears. \boxed{4}", WRONG, None),
        (WRONG, WRONG, None),
    ],
)
def test_a_bare_answer_gets_a_solution_that_grades_right(empty, solve, second_sample, correction):
    report = build(empty, [("Half of 8?", "4")], ScriptedModel([WRONG, second_sample]), teacher(solve), samples=2)
    assert [lesson.correction for lesson in empty] == [correction]
    assert report.without_correction == (correction is None)


def test_a_paraphrase_is_not_banked(empty):
    judgments = {"It is Paris": "right", "Lyon": "Wrong.", "Pass": "unanswered", "Lutetia": "That is not wrong"}
    labeller = teacher(lambda prompt: judgments[re.search("<attempt>\n(.*)", prompt)[1]])
    weak = ScriptedModel(["paris.", *judgments])
    report = build(empty, [("Capital?", "Paris")], weak, labeller, task=Text(), samples=5, modes=["logic_jump"])
    assert (report.right, report.wrong, report.non_attempts, report.ungraded) == (2, 1, 1, 1)
    assert [(lesson.mistake, lesson.modes, lesson.correction) for lesson in empty] == [
        ("Lyon", ["logic_jump"], "Paris")
    ]


def test_modes_are_discovered_and_merged(empty):
    def reply(messages):
        last = messages[-1].text
        if "<names>" in last:
            return "\n".join(f"{n}. **Family {chr(97 + n)}**: What it means." for n in range(20))
        if "one line per kind" in last:
            return f"slip_{re.search('Question (.*)[?]', last)[1]}: A small slip."
        return "family_c"

    weak, labeller = ScriptedModel(r"\boxed{1}"), ScriptedModel(reply)
    rows = [(f"Question {number}?", WORKED) for number in range(25)]
    build(empty, rows, weak, labeller, modes="discover")
    assert empty.modes() == {"family_c": "What it means."}
    assert "slip_24 (1)" in labeller.texts[25] and labeller.texts[-1].count("What it means.") == 20
    build(empty, rows, weak, labeller, modes="discover")
    assert (len(weak.prompts), len(labeller.prompts)) == (25, 25 + 1 + 50)


def test_a_build_resumes_without_repeating_a_call(empty):
    weak, working = ScriptedModel(r"\boxed{16}"), teacher()

    def flaky(messages):
        if len(messages) > 1 and "Question 2" in messages[0].text:
            return ConnectionError()
        return working.invoke(messages)

    first = build(empty, ROWS, weak, ScriptedModel(flaky, model_name="teacher"))
    assert (first.lessons, first.failed) == (5, 1) and "labeller" in first.errors[0]
    removed = next(iter(empty))
    empty.remove(removed.id)
    second = build(empty, ROWS, weak, working)
    assert (second.lessons, second.failed, second.usage["labeller"]["calls"]) == (6, 0, 1)
    assert (len(weak.prompts), len(working.prompts), len(empty)) == (6, 12, 5)
    assert b"boxed" not in (empty.folder / "build.sqlite").read_bytes()
    assert build(empty, ROWS, weak, working, samples=2).usage["trial"]["calls"] == 6


def test_a_dead_server_ends_the_build_early(empty):
    weak = ScriptedModel(ConnectionError())
    with pytest.raises(StageError, match=r"trial .* could not be reached.*resume"):
        build(empty, [(f"q{number}", "1") for number in range(2000)], weak, concurrency=2)
    assert len(weak.prompts) < 1000


def test_calls_run_side_by_side_up_to_the_limit(empty):
    together, threads = threading.Barrier(3, timeout=30), set()

    def reply(messages):
        threads.add(threading.get_ident())
        together.wait()
        return r"\boxed{4}"

    async def in_a_notebook():
        return build(empty, ROWS, ScriptedModel(reply), concurrency=3)

    assert (asyncio.run(in_a_notebook()).right, len(threads)) == (6, 3)


def test_misuse_costs_no_call(empty):
    weak = ScriptedModel("unused")
    with pytest.raises(InputError, match="set the trial model"):
        build(empty, ROWS, None)
    with pytest.raises(InputError, match="not among the ready modes"):
        build(empty, ROWS, weak, modes="maths")
    with pytest.raises(BankError, match="read-only"):
        build(CritBank.starter("math"), ROWS, weak)
    assert weak.prompts == []


def test_a_later_build_offers_every_mode_that_was_discovered(empty):
    def reply(messages):
        return (
            "first_slip: One way to fail.\nsecond_slip: Another." if "per kind" in messages[-1].text else "first_slip"
        )

    labeller, task = ScriptedModel(reply), Text(lambda text, gold: False)
    for question in ("one", "two"):
        build(empty, [(question, "gold")], ScriptedModel("wrong"), labeller, task=task)
    assert list(empty.modes()) == ["first_slip"]
    assert len(labeller.prompts) == 5 and "second_slip: Another." in labeller.texts[-1]


def test_a_mistake_whose_critique_was_cut_off_waits_for_a_better_labeller(empty):
    weak, cut_off = ScriptedModel(r"\boxed{16}"), AIMessage("Well", response_metadata={"finish_reason": "length"})
    stumbling = ScriptedModel(cut_off)
    assert [build(empty, ROWS[:1], weak, stumbling).without_critique for _ in range(2)] == [1, 1]
    assert (build(empty, ROWS[:1], weak).lessons, len(empty), len(weak.prompts), len(stumbling.prompts)) == (1, 1, 1, 2)


def test_more_samples_do_not_bring_back_a_removed_lesson(empty):
    weak = ScriptedModel(r"\boxed{16}")
    build(empty, ROWS[:1], weak)
    empty.remove(next(iter(empty)).id)
    assert (build(empty, ROWS[:1], weak, samples=2).duplicates, len(empty)) == (1, 0)


def test_refused_rows_do_not_hold_up_the_rest(empty, server):
    fake = server(lambda body: (400, "filtered") if "bad" in str(body) else r"\boxed{16}")
    rows = [(f"bad {number}", "1") for number in range(12)] + ROWS
    report = build(empty, rows, endpoint("m", fake.url), concurrency=1)
    assert (report.failed, report.lessons) == (12, 6)


def test_declining_is_not_a_mistake_under_your_own_grader(empty):
    weak = ScriptedModel(["I'm sorry, I can't help with that.", "I don't know.", "I can't refund sale items."])
    report = build(empty, [("q", "a")], weak, task=Text(lambda text, gold: False), modes=["m"], samples=3)
    assert (report.non_attempts, [lesson.mistake for lesson in empty]) == (2, ["I can't refund sale items."])
