import time

import pytest

from critgraph import Models, build_bank, create_graph
from critgraph.errors import InputError
from critgraph.tasks.choice import Choice
from critgraph.testing import ScriptedModel

CITIES = {"choices": ["Rome", "Paris", "Oslo"]}


@pytest.mark.parametrize(
    "reply",
    [
        "B",
        "b.",
        "(B)",
        "**B**",
        "B) Paris",
        "B. Paris\n\nA city on the Seine.",
        r"So $\boxed{\text{B}}$.",
        r"\boxed{(B)\ Paris}",
        "Answer: (B)",
        "answer: b",
        "**Final Answer:**\n\nB",
        "The correct option is **B**, not C.",
        "The answer is B because A is wrong.",
        "The answer is B, and C is wrong.",
        "Answer: B) Both A and C",
        "Answer: B. Vitamin A or C",
        "Answer: A\nWait, I misread. The answer is B.",
        "Answer: B\nThe answer is not C.",
        "The answer is C. Actually, B is correct.",
        "Answer: B\nA tempting wrong answer is C.",
        '{"reason": "A is too far", "answer": "B"}',
        "<answer>B</answer>",
        "<think>Answer: C</think>I would choose B.",
        "A) Rome is in Italy.\nB) Paris is in France.\nSo option B is correct.",
        "A capital lies on the Seine, so it must be B.",
        "The capital is **B) Paris**, on the Seine.",
        "I think it through.\nB",
        "Answer: B\n\nSome might think the answer is A, but that is wrong.",
        "Answer: B\n\nAt first the answer is A, but that is wrong.",
        "Look at each option:\nA) Rome is in Italy.\nThe answer is B.",
        "The answer is E. coli (option B).",
        "The answer is T cells, which is option B.",
        "The answer is F = ma, so choice B.",
        "The answer is B due to its river.",
        "Answer: B. mitochondria",
        "Answer: B. Carbon (C)",
        "Answer: I think B",
        "Answer: A\nWait, the answer is B. The answer is B.",
        "I. Rome is in Italy.\nII. Paris is in France.\nAnswer: B",
    ],
)
def test_a_letter_is_read(reply):
    assert Choice().extract(reply) == "B"


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("Answer: A", "A"),
        ("The answer is A because it is.", "A"),
        ("Answer: I", "I"),
        ("A is correct.", "A"),
        ("Answer: A Mitochondria", "A"),
        ("The answer is A given the above.", "A"),
        ("The answer is B cells (C).", "C"),
        ("The answer is O(n log n), option C.", "C"),
    ],
)
def test_letters_are_told_from_words(reply, letter):
    assert Choice().extract(reply) == letter


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "A cat sat down.",
        "The answer is a city.",
        "Answer: A large city",
        "Answer: I don't know",
        "Answer: I'm not sure",
        "Answer: X",
        "Answer: N/A",
        "The answer is not B.",
        "It is not **B**.",
        "B is incorrect.",
        "I don't think the answer is B.",
        "Answer: B\nNo, the answer is not B.",
        "Answer: B or C",
        "Answer: C\nOn reflection the answer is either (A) or (B).",
        "Answer: B/C",
        "The answer is B, but it could be C.",
        "Answer: B) Paris or C) Oslo",
        r"\boxed{B} or \boxed{C}",
        "A) Rome\nB) Paris\nC) Oslo",
        "Is it B?",
        "Oranges have vitamin C.",
        "<think>Answer: B",
        "The answer is T cells.",
        "The answer is E. coli.",
        "The answer is T cells, not option B.",
        "The answer is S. aureus (B).",
        "Answer: A Tale of Two Cities",
        "Answer: B\nIn Italy the answer would be A.",
        "I. Rome is in Italy.\nII. Paris is in France.",
        "(i) Rome is in Italy.\n(ii) Paris is in France.",
    ],
)
def test_no_letter_is_read(reply):
    assert Choice().extract(reply) is None


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("Refund.", "refund"),
        ("Answer: **Partial Refund**", "partial_refund"),
        ("Answer: refund status", "refund status"),
        ('{"label": "billing"}', "billing"),
        ("They mention a refund.\nCategory: billing", "billing"),
        ("This is a billing issue.", "billing"),
        ("It is not a refund, but billing.", "billing"),
        ("Answer: not spam", "not spam"),
        ("Answer: spam", "spam"),
        ("Answer: C++", "C++"),
        ("Answer: No, it is not.", "no"),
        ("This is not a refund.", None),
        ("Answer: refund or billing", None),
        ("It concerns refund and billing.", None),
        ("Answer: nonrefundable", None),
        ("I have no idea.", None),
    ],
)
def test_labels(reply, label):
    task = Choice(["refund", "partial_refund", "refund status", "billing", "spam", "not spam", "C", "C++", "no"])
    assert task.extract(reply) == label


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("Positive. There is little negative here.", "positive"),
        ("Neutral. It mentions a positive aspect.", "neutral"),
        ("Yes. Some would say no.", "yes"),
        ("Answer: positive\n\nThe answer is based on the lack of negative words.", "positive"),
        ("Answer: No it isn't", "no"),
        ("It starts positive. Overall it is negative.", "negative"),
        ("The review is neutral. It mentions a positive aspect.", None),
        ("Positive. Wait, it is negative.", None),
    ],
)
def test_a_mention_is_no_choice(reply, label):
    assert Choice(["positive", "negative", "neutral", "yes", "no"]).extract(reply) == label


def test_an_int_is_an_index():
    assert Choice().read("q", 1, {"choices": ["1", "2"]})[1] == "B"


@pytest.mark.parametrize("piece", ["answer: ", r"\boxed{", r"\boxed{A}", "A) ", " ", "_", "(", "**B** ", "so "])
def test_junk_is_quick(piece):
    started = time.process_time()
    Choice().extract("x" + piece * (100_000 // len(piece)) + "x")
    assert time.process_time() - started < 2


def test_grading():
    task = Choice()
    assert [task.grade("Answer: B", gold) for gold in ("b", "C", "Paris")] == [True, False, None]
    assert task.grade("No idea.", "B") is False
    assert [task.same("B", other) for other in ("B", "C", "")] == [True, False, None]
    assert Choice(["A", "B"]).extract("Answer: C") is None
    assert task.extract(task.instructions) is None


@pytest.mark.parametrize("gold", ["B", "b", "(B)", 1, 1.0, "1", "paris"])
@pytest.mark.parametrize(
    "row", [CITIES, {"options": '["Rome", "Paris", "Oslo"]'}, {"options": {"A": "Rome", "B": "Paris", "C": "Oslo"}}]
)
def test_a_row_is_read(gold, row):
    assert Choice().read("Capital?", gold, row) == ("Capital?\n\nA) Rome\nB) Paris\nC) Oslo", "B")


def test_a_row_of_labels():
    assert [Choice(["refund", "billing"]).read("q", gold, {})[1] for gold in ("Billing", 0)] == ["billing", "refund"]
    assert Choice(["1", "2", "3"]).read("Stars?", 2, {}) == ("Stars?", "2")


@pytest.mark.parametrize(
    ("gold", "row", "message"),
    [
        (2, {"choices": ["1", "2"]}, "index from 0"),
        ("1", {"choices": ["1", "2"]}, r"ambiguous. Write it as \(A\) or \(B\)"),
        ("A", {"choices": ["O", "A"]}, "ambiguous"),
        ("D", CITIES, "one of A, B, C"),
        (3, CITIES, "one of A, B, C"),
        (True, CITIES, "one of A, B, C"),
        (1, {}, "a letter"),
        ("A", {"choices": "Rome, Paris"}, "must be a list"),
    ],
)
def test_a_bad_row_is_refused(gold, row, message):
    with pytest.raises(InputError, match=message):
        Choice().read("q", gold, row)


@pytest.mark.parametrize("options", ["AB", [], ["one"], [1, 2], ["a", " "], ["Refund", "refund"], 4])
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match="options must"):
        Choice(options)


def test_only_reasons_are_a_solution():
    assert [Choice().solution(bare) for bare in ("B", "The answer is B.", "B) The city that is on the Seine")] == [
        None
    ] * 3
    assert Choice().solution("Paris is on the Seine, so B.") == "Paris is on the Seine, so B.\nAnswer: B"


def test_the_graph_finds_agreement():
    models = Models(ScriptedModel("Answer: (B)"), trial=ScriptedModel("**B**"))
    out = create_graph(models, task=Choice()).invoke({"question": "Capital?\nA) Rome\nB) Paris"})
    assert (out["value"], out["outcome"]) == ("B", "agreed")


def test_a_build(empty):
    worked = "Paris is the capital of France.\nAnswer: B"
    rows = [{"question": "Capital?", "answer": 1, **CITIES}]
    weak, models = ScriptedModel(["A", "B", "A or B"]), Models(ScriptedModel(worked))
    report = build_bank(empty, rows, models=models, weak=weak, task=Choice(), samples=3, progress=False)
    assert (report.wrong, report.right, report.non_attempts) == (1, 1, 1)
    [lesson] = empty
    assert lesson.question.endswith("C) Oslo") and lesson.correction == worked
