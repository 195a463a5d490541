from fractions import Fraction

import pytest
from starter_answers import ANSWERS

from critgraph import CritBank
from critgraph.ready import ready_modes
from critgraph.tasks import Math


@pytest.fixture(scope="module")
def starter():
    return CritBank.starter("math")


def test_it_has_100_lessons_over_the_ready_modes(starter):
    assert len(starter) >= 100
    assert starter.modes() == ready_modes("math")
    assert {lesson.labelled_by for lesson in starter} == {"model-labelled"}


def test_corrections_are_right_and_mistakes_wrong(starter):
    for lesson in starter:
        [expected] = [str(Fraction(value)) for part, value in ANSWERS.items() if part in lesson.question]
        assert Math().grade(lesson.correction, expected) is True, lesson.question
        assert Math().check(lesson.question, lesson.correction) is None, lesson.question
        assert Math().grade(lesson.mistake, expected) is False, lesson.question


def test_only_maths_questions_get_lessons(starter):
    assert len(starter.search("A jacket is reduced by 30% to $56. What was its price before?")) == 3
    assert starter.search("Who wrote Pride and Prejudice?") == []


@pytest.mark.parametrize("name", ["math", "code", "sql", "tools", "general"])
def test_ready_lists_of_modes(name):
    assert len(ready_modes(name)) == 20 and all(ready_modes(name).values())
