import time
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from critgraph.tasks.math import Math

MATH = Math()
seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (r"So $\boxed{\frac{1}{2^{3}}}$.", r"\frac{1}{2^{3}}"),
        (r"\boxed{3} Wait, that is wrong. Final: \boxed{5}", "5"),
        (r"\boxed{3}. On reflection, the answer is 5.", "5"),
        (r"The answer is 3. No: \boxed{5}", "5"),
        (r"<think>maybe \boxed{3}</think> The answer is 5", "5"),
        (r"It comes to \boxed{5", "5"),
        (r"It comes to $\boxed 5$.", "5"),
        (r"\boxed{\boxed{7}}", "7"),
        (r"\boxed{7}. I put the final answer in \boxed{}.", "7"),
        (r"The answer is 7. \boxed{\text{your answer here}}", "7"),
        (r"\boxed{7}. The answer is correct.", "7"),
        (r"\boxed{7}, so the answer is not 3.", "7"),
        (r"\boxed{7}. The answer is an integer.", "7"),
        (r"The roots are $\boxed{2}$ and $\boxed{-3}$.", "2, -3"),
        (r"\boxed{30^\circ, 150^\circ}", "30, 150"),
        (r"\boxed{\$1{,}250.50}", "1250.5"),
        (r"\boxed{12 \text{ cm}^2}", "12"),
        (r"\boxed{25\%}", "25%"),
        (r"\boxed{\textbf{(C)}}", "(C)"),
        ("3 * 6 = 18\n#### 18", "18"),
        ("#### 1. Count the hens\nThere are 4 hens.\n#### 2. Count the legs\nThey have 8 legs.", "8"),
        ("The answer is $18.00 per day.", "18"),
        ("The answer is 18, because 2 * 9 = 18.", "18"),
        ("The answer is 18 (9 from each shop).", "18"),
        ("The answer is approximately 3.5 hours.", "3.5"),
        ("The final answer is: $18$. I hope it is correct.", "18"),
        ("**Answer:** 18 apples", "18"),
        ("### Final Answer\n\\[\n2\\sqrt{3}\n\\]", r"2\sqrt{3}"),
        ("Final answer: She keeps 18 shells.", "18"),
        ("Answer: First take 3 boxes.\nEach holds 6.\nSo she has 18 pens.", "18"),
        ("The answer is east.", "east"),
        ('{"reasoning": "the answer is 3, or is it", "answer": "18"}', "18"),
        ('{"answer": 18}', "18"),
        (r'{"answer": "\frac{1}{2}"}', r"\frac{1}{2}"),
        (r'{"answer": "\\frac{1}{2}"}', r"\frac{1}{2}"),
        ("She makes 18 dollars after 3 days.", "18"),
        ("After 3 days, she has made $18.", "18"),
        ("The 3 friends pay **$18** for 2 pies.", "18"),
        ("There are 2 rows.\nSo she has 2 * 9 = 18 plants. Hope this helps!", "18"),
        ("So 20 - 2 = 18 lamps are not broken.", "18"),
        ("We need 35 / 2 = 17.5 buses, which rounds up to 18.", "18"),
        (r"Therefore the area is $4\pi$.", r"4\pi"),
        ("Hence x = -4.", "-4"),
        (r"\boxed{\text{Ann earns 18 dollars}}", "18"),
        (r"\boxed{18 \text{ dollars in 3 days}}", "18"),
        (r"\boxed{x = 5}", "5"),
        ("The answer is 2 + 3 = 5.", "5"),
        ("#### 18 dollars\n\nThanks", "18"),
        ("eighteen", "18"),
        ("42", "42"),
    ],
)
def test_extract_reads_the_last_final_answer(text, answer):
    assert MATH.extract(text) == answer


@pytest.mark.parametrize(
    "text",
    [
        "",
        "I cannot solve this with only 2 facts.",
        "Tom has 5 pears. How many are left if he eats 2?",
        "Find the sum of the first 10 primes.",
        "The answer is not 5.",
        "The answer isn't 5.",
        "The answer is unknown.",
        "Let me try 3, no wait, maybe 5",
        "Ann has 3 cats and Bo has 5 dogs.",
        "Step 3: multiply both sides by",
        "So the total is 12 +",
        "So 2x + 3 = 11",
        r"Put the final answer in \boxed{}.",
        r"It comes to \boxed{\frac{1}{",
        r"<think>It must be \boxed{5}",
        '{"answer": "___"}',
    ],
)
def test_a_reply_that_states_no_result_is_wrong(text):
    assert MATH.extract(text) is None
    assert MATH.grade(text, "5") is False


@pytest.mark.parametrize(
    ("gold", "answer"),
    [
        ("27.0", "27"),
        ("025", "25"),
        ("# 18", "18"),
        ("Each of 2 nets holds 9, so 2*9=<<2*9=18>>18.\n#### 18", "18"),
        (r"Halving gives $x = \boxed{\dfrac12}$.", "0.5"),
        ("1234", r"1\,234"),
        ("1,234", "1234"),
        ("1000", "1e3"),
        ("1500", r"1.5 \times 10^3"),
        ("-3", "\N{MINUS SIGN}3"),
        ("1500000", r"1.5 \text{ million}"),
        ("121", "one hundred and twenty-one"),
        ("2.5", r"2\frac{1}{2}"),
        ("0.3333333333333333", "1/3"),
        ("1/3", r"0.\overline{3}"),
        ("25", r"25\%"),
        ("0.25", r"25\%"),
        (r"5\text{ cm}", "5"),
        (r"5\text{ cm}", "5 centimetres"),
        (r"90^\circ", "90"),
        ("52_8", "52_{8}"),
        (r"\text{East}", "east"),
        (r"\text{(C)}", "C"),
        (r"\text{4:30 p.m.}", "4:30 PM"),
        ("2 hours 30 minutes", "2 hours and 30 minutes"),
        ("7", "7:00 am"),
        ("5", "x = 5"),
        ("7", "3 + 4 = 7"),
        (r"2\sqrt{2}", r"\sqrt8"),
        (r"2\sqrt{2}", r"2*sqrt(2) \text{ feet}"),
        (r"\frac{3\pi}{2}", "1.5π"),
        ("x^2+2x+1", "(x+1)^2"),
        ("y = 2x + 3", "y = 3 + 2x"),
        ("1331 and 1728", "1728, 1331"),
        ("-3, 2", r"x = 2 \text{ or } x = -3"),
        (r"1 \pm \sqrt{2}", r"1 - \sqrt2, 1 + \sqrt2"),
        (r"\left(1, \frac{1}{2}\right)", "(1, 0.5)"),
        (r"(-\infty, 3]", r"x \le 3"),
        ("3 - 2i", "-2i + 3"),
        (r"\begin{pmatrix} 1/2 \\ 3 \end{pmatrix}", r"\begin{bmatrix}0.5\\3\end{bmatrix}"),
    ],
)
def test_equal_answers(gold, answer):
    assert MATH.grade(rf"So \boxed{{{answer}}}.", gold) is True
    assert MATH.same(gold, answer) is MATH.same(answer, gold) is True


@pytest.mark.parametrize(
    ("gold", "answer"),
    [
        ("5", "2+2=5"),
        ("5", "-5"),
        ("5", "5x"),
        ("5", "5!"),
        ("5", "4 or 5"),
        ("5", "no solution"),
        ("5", "not 5"),
        ("1.5", r"1.5 \text{ million}"),
        ("east", "seat"),
        ("4:30", "2:15"),
        ("4:30 pm", "4:30 am"),
        ("52_8", "52_9"),
        (r"5\text{ cm}", r"5\text{ m}"),
        ("0.0000001", "0.0000002"),
        (r"\frac{1}{2^{99}}", r"\frac{1}{2^{98}}"),
        (r"(1, \frac{1}{2^{99}})", r"(1, \frac{1}{2^{98}})"),
        ("1/3", "0.333333"),
        (r"\sqrt{2}", "1.414214"),
        ("2^{200}", "2^{200} + 1"),
        ("3*x-1*y+13=0", "3x + 4y + 14=0"),
        ("1331 and 1728", "1728"),
        ("4", r"4\sqrt(2)"),
        (r"3\pi", "3"),
        ("(1, 2)", "(2, 1)"),
        ("[1, 2)", "[1, 2]"),
        ("x = 5", "y = 5"),
    ],
)
def test_unequal_answers(gold, answer):
    assert MATH.grade(rf"So \boxed{{{answer}}}.", gold) is False
    assert MATH.same(gold, answer) is MATH.same(answer, gold) is False


@pytest.mark.parametrize("gold", ["", "  ", "???", "####", r"It is $\boxed{}$.", r"\frac{1}{"])
def test_an_unreadable_gold_answer_cannot_be_graded(gold):
    assert MATH.grade(r"\boxed{5}", gold) is None


def test_a_bare_word_is_graded():
    assert MATH.grade("East.", "east") is True
    assert MATH.grade("West.", "east") is False


@pytest.mark.parametrize(
    "gold",
    ["42", "42 dollars", r"\frac{1}{2}", "#### 42", r"\boxed{42}", "The answer is 42.", "y = 2x + 3", ""],
)
def test_a_bare_answer_is_no_solution(gold):
    assert MATH.solution(gold) is None


def test_solution_follows_the_instructions():
    gold = "Eight crates hold 8*900 = <<8*900=7200>>7,200 limes.\n#### 7,200"
    assert MATH.solution(gold) == "Eight crates hold 8*900 = 7,200 limes.\nThe final answer is $\\boxed{7200}$."
    assert MATH.solution("8*9=<<8*9=72>>72\n#### 72") == "8*9=72\nThe final answer is $\\boxed{72}$."
    boxed = r"Since $2x = 6$, we have $x = \boxed{3}$."
    assert MATH.solution(boxed) == boxed


@seeded
@given(
    st.integers(-(10**12), 10**12),
    st.sampled_from([r"\boxed{%s}", "#### %s", "The answer is %s.", "Answer: %s"]),
)
def test_any_integer_is_read_in_any_layout(number, layout):
    reply = "Some working with 17 in it.\n" + layout % f"{number:,}"
    assert MATH.extract(reply) == str(number)
    assert MATH.grade(reply, f"{number}.0") is True
    assert MATH.grade(reply, str(number + 1)) is False


@seeded
@given(st.fractions(max_denominator=50), st.fractions(max_denominator=50))
def test_fractions_are_compared_exactly(a: Fraction, b: Fraction):
    unreduced = rf"\frac{{{3 * a.numerator}}}{{{3 * a.denominator}}}"
    assert MATH.same(unreduced, str(a)) is True
    assert MATH.same(unreduced, str(b)) is (a == b)


PIECES = [
    *'{}()=+-*/^.,%$_: \n\\"',
    "1",
    "0",
    "25",
    "x",
    " cm",
    "####",
    "Answer: ",
    r"\boxed{",
    r"\frac",
    "one ",
]


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join) | st.text())
def test_no_text_raises(text):
    assert MATH.extract(text) != ""
    assert MATH.solution(text) != ""
    assert MATH.check(text, text) != ""


@pytest.mark.parametrize(
    "piece",
    [" ", "\n", "9", "1,", "1+", "1=", "(", "a ", "$", "\\[", "<<", "_", "answer is ", r"\boxed{", "1+1=2. "],
)
def test_a_long_degenerate_reply_is_read_quickly(piece):
    start = time.process_time()
    for length in (900, 100_000):
        reply = "The answer is " + piece * (length // len(piece)) + "z"
        assert MATH.grade(reply, "east") is False
        assert MATH.check("", reply) is None
        MATH.solution(reply)
    assert time.process_time() - start < 2


@pytest.mark.parametrize(("working", "value"), [("", None), ("So she needs 8 packs.\n\n", "8")])
def test_an_empty_box_is_not_the_answer(working, value):
    assert MATH.extract(working + "Final Answer: \\boxed{}\n\n\\boxed{}") == value
