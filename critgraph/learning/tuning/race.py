"""Choosing among candidates on as few questions as it takes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from critgraph.evaluation.statistics import compare
from critgraph.learning.tuning.trials import Candidate, Trials
from critgraph.questions import Question

DOUBLING = 0.02
"""What twice the cost must gain, as a share of the questions."""
_TIE = 0.002
_FEWEST_IN_A_WAVE = 8


@dataclass(frozen=True)
class Race:
    """`max_cost` is a multiple of the cost of `plain`, which has answered the first of `questions`."""

    trials: Trials
    questions: Sequence[Question]
    plain: Candidate
    max_cost: float

    def winner(self, title: str, candidates: Sequence[Candidate], calls: float) -> Candidate:
        """The best for its cost, or the earliest of equals. One that falls clearly behind gets no more questions."""
        trials, running = self.trials, list(dict.fromkeys(candidates))
        end, asked, each = trials.used + min(calls, trials.left), 0, float(len(running))
        done: list[Question] = []
        while len(running) > 1 and asked < len(self.questions):
            # A small wave takes as long as a large one, since its slowest question sets the pace.
            if (affordable := int((end - trials.used) / each)) < min(_FEWEST_IN_A_WAVE, len(done)):
                break
            size = affordable * 3 // 4 if done else affordable // 2
            wave = self.questions[asked : asked + max(size, min(affordable, _FEWEST_IN_A_WAVE), 1)]
            start, known = trials.used, len(trials.answered(running[1:], wave))
            if not (answered := trials.run(title, running, wave)):
                break
            done, asked = done + answered, asked + len(wave)
            ahead = self._ahead(running, done)
            each = max(1.0, (trials.used - start) / max(1, len(wave) - known) * len(ahead) / len(running))
            running = ahead
        return self._best(running, done) if done else running[0]

    def relative_cost(self, candidate: Candidate, questions: Sequence[Question]) -> float:
        """The plain answer is priced on those of the questions that it has answered, or else on its others."""
        both = self.trials.answered([self.plain], questions)
        usual = self.trials.cost(self.plain, both or self.trials.answered([self.plain], self.questions))
        return self.trials.cost(candidate, questions) / usual

    def lead(self, first: Candidate, second: Candidate, questions: Sequence[Question]) -> float:
        """How far `first` is ahead for its cost, in standard errors."""
        change = compare(self.trials.right(second, questions), self.trials.right(first, questions))
        ahead = self._score(first, questions) - self._score(second, questions)
        return ahead * len(questions) / math.sqrt(change.fixed + change.broken + 1)

    def _score(self, candidate: Candidate, questions: Sequence[Question]) -> float:
        accuracy = sum(self.trials.right(candidate, questions)) / len(questions)
        return accuracy - DOUBLING * math.log2(self.trials.cost(candidate, questions))

    def _allowed(self, candidates: Sequence[Candidate], questions: Sequence[Question]) -> list[Candidate]:
        """Those within the cap, or else the cheapest."""
        costs = {candidate: self.relative_cost(candidate, questions) for candidate in candidates}
        return [candidate for candidate in costs if costs[candidate] <= max(self.max_cost, min(costs.values()))]

    def _best(self, candidates: Sequence[Candidate], questions: Sequence[Question]) -> Candidate:
        scores = {candidate: self._score(candidate, questions) for candidate in self._allowed(candidates, questions)}
        return next(candidate for candidate in scores if scores[candidate] >= max(scores.values()) - _TIE)

    def _ahead(self, candidates: Sequence[Candidate], questions: Sequence[Question]) -> list[Candidate]:
        best = self._best(candidates, questions)
        return [other for other in self._allowed(candidates, questions) if self.lead(best, other, questions) <= 1]
