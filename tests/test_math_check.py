import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from critgraph.tasks.math import Math

MATH = Math()


@pytest.mark.parametrize(
    ("text", "statement", "value"),
    [
        ("She buys 12 * 4 = 46 eggs.", "12 * 4 = 46", "48"),
        ("She buys 12 x 4 = 46 eggs and 2 + 2 = 5 pies.", "12 * 4 = 46", "48"),
        (r"\[ 12 \times 4 = \boxed{46} \]", "12 * 4 = 46", "48"),
        (r"So \(12 \text{ boxes} \cdot 4 = 46 \text{ eggs}\).", "12 * 4 = 46", "48"),
        ("- Total: $1,200 + $350 = $1,450", "1200 + 350 = 1450", "1550"),
        ("Cost = 3 * (2 + 5) = 3 * 7 = 24", "3 * 7 = 24", "21"),
        ("Cost = 3 * 4 + 5 = 14 + 5 = 19", "3 * 4 + 5 = 14 + 5", "17"),
        (r"Each gets $\frac{84}{4} = 22$.", "84/4 = 22", "21"),
        (r"$\frac{1}{2} + \frac{1}{3} = \frac{2}{5}$", "(1/2) + (1/3) = 2/5", "about 0.833333"),
        ("Then 2^5 = 64.", "2^5 = 64", "32"),
        ("The tip is 20% * 50 = 12.", "20% * 50 = 12", "10"),
        ("It costs 2.5 * 3 = 6.5 dollars.", "2.5 * 3 = 6.5", "7.5"),
        ("So 12 * 4 = 46.\nThe 3 others cost 5 each instead.", "12 * 4 = 46", "48"),
    ],
)
def test_the_first_false_statement_is_named(text, statement, value):
    left = statement.partition(" = ")[0]
    assert MATH.check("How many?", text) == f"The step {statement} is false: {left} is {value}."


@pytest.mark.parametrize(
    "text",
    [
        "12 * 4 = 48 and 48 - 50 = -2.",
        "10 / 3 = 3.33",
        "We need 50 / 8 = 7 vans.",
        "0.33 * 300 = 100",
        "17 / 5 = 3 remainder 2",
        "12 / 48 = 25%",
        "12 / 48 * 100 = 25%",
        "80 - 25% = 60",
        "20% of 50 + 3 = 13",
        "Half of 4 + 6 = 5",
        "2 * 1.5 = 180 minutes",
        "1 hour + 30 minutes = 90 minutes",
        "3 * 25 cents = $0.75",
        "3 * 500,000 = 1.5 million",
        "1 1/2 + 2 = 3 1/2",
        r"$1\frac{1}{2} \times 4 = 6$",
        "6 / 1/2 = 12",
        "x + 3 * 4 = 20",
        "2x - 3 + 1 = 8",
        "3 * 4 = 2y",
        r"$\sqrt{9} + 2 + 2 = 7$",
        r"$\sin 30 + 1 = 1.5$",
        "3! + 1 + 1 = 8",
        "1 + 2 + ... + 9 + 10 = 55",
        "3 + 4 = 7 * 2 = 14 - 1 = 13",
        "2 * 3 + 4 = 6 + 4 = 10",
        "10 *\n2 * 3 = 60",
        "In base 8, 7 + 1 = 10.",
        r"$5 + 4 = 2 \pmod 7$",
        "She ends at 9 + 5 = 2 pm.",
        "9:30 + 2 = 11:30",
        "12 * 4 = 46. Wait, that is wrong: 12 * 4 = 48.",
        "A common mistake is to write:\n12 * 4 = 46",
        "This gives 1 + 1 = 3, a contradiction.",
        "Is 12 * 4 = 46?",
        "<think>12 * 4 = 46</think>12 * 4 = 48",
        "9^9^9^9 = 1 and 1 / 0 = 0",
    ],
)
def test_no_false_alarm(text):
    assert MATH.check("How many?", text) is None


@pytest.mark.parametrize("question", ["Why did Sam write 3 * 4 = 10?", "Let a * b = 2a + b. Find 3 * 4."])
def test_the_question_may_set_its_own_rules(question):
    assert MATH.check(question, "We have 3 * 4 = 10.") is None


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(1, 10**6), st.integers(1, 10**6), st.sampled_from("+-*"), st.integers(1, 99))
def test_whole_number_arithmetic_is_exact(a, b, operator, slip):
    result = {"+": a + b, "-": a - b, "*": a * b}[operator]
    assert MATH.check("", f"That makes {a:,} {operator} {b:,} = {result:,} beads.") is None
    assert MATH.check("", f"That makes {a:,} {operator} {b:,} = {result + slip:,} beads.").endswith(f" {result}.")
