"""Finding the lessons that make answers wrong."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from critgraph.evaluation.statistics import compare
from critgraph.learning.tuning.trials import Candidate, Trials
from critgraph.questions import Question

_FEWEST_BROKEN = 3
_MOST_ASKED = 8


def harmful(
    trials: Trials,
    usual: Candidate,
    plain: Candidate,
    shown: Mapping[Question, Sequence[str]],
    own: Collection[str],
    calls: float,
) -> frozenset[str]:
    """Those of the lessons in `own` that break at least three answers, and half of those tried, and fix none.

    A lesson is tried by taking it away from `usual`. Since another bad one may remain, it is also shown alone
    where the plain answer was right.
    """
    end, answered = trials.used + calls, trials.answered([usual, plain], list(shown))
    right = dict(zip(answered, trials.right(usual, answered), strict=True))
    spoilt = {
        item for item, plainly in zip(answered, trials.right(plain, answered), strict=True) if plainly > right[item]
    }
    blame = Counter(id_ for item in answered if not right[item] for id_ in shown[item] if id_ in own)
    blame.update(id_ for item in answered if item in spoilt for id_ in shown[item] if id_ in own)
    blame.subtract(id_ for item in answered if right[item] for id_ in shown[item])
    found = set()
    for id_, _ in (+blame).most_common():
        questions = sorted((item for item in shown if id_ in shown[item]), key=lambda item: right.get(item, 0.5))
        pairs = [(replace(usual, without=frozenset([id_])), usual)]
        if spoilt.intersection(questions):
            pairs.append((plain, plain.changed(pinned=(id_,), showing=usual.tuning.showing | {"k": 0})))
        enough = len(questions) >= _FEWEST_BROKEN
        if enough and any(trials.used < end and _breaks(trials, *pair, questions[:_MOST_ASKED]) for pair in pairs):
            found.add(id_)
    return frozenset(found)


def _breaks(trials: Trials, without: Candidate, shown: Candidate, questions: Sequence[Question]) -> bool:
    """The first few questions say whether the rest are worth their calls."""
    for asked, fewest in [(questions[:2], 1), (questions, max(_FEWEST_BROKEN, len(questions) / 2))]:
        done = trials.run(None, [without, shown], asked)
        change = compare(trials.right(without, done), trials.right(shown, done)) if done else None
        if not change or change.fixed or change.broken < fewest:
            return False
    return True
