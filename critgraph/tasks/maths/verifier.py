"""Asking math-verify in a worker process, where a runaway comparison can be killed."""

import logging
from pathlib import Path

from critgraph.tasks.workers import Worker

CPU_SECONDS = 3.0
"""The processor time that one comparison may use, so that a busy machine gives the same verdict."""

logger = logging.getLogger(__name__)


class Verifier(Worker):
    def __init__(self) -> None:
        super().__init__(Path(__file__).with_name("worker.py"))

    def __call__(self, gold: str, answer: str) -> bool | None:
        """Whether two pieces of LaTeX are equal, or `None` if that was not decided in time."""
        try:
            verdict: bool | None = self.ask(gold, answer, CPU_SECONDS)
        except OSError as error:
            logger.warning("Could not compare answers with math-verify: %s", error)
            return None
        return verdict


verify = Verifier()
