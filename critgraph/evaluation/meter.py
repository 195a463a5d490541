"""Counting the calls that go into one answer."""

import threading
import time

from critgraph.errors import PromptTooLongError, StageError
from critgraph.evaluation.cache import CallCache
from critgraph.models.calls import Call, Reply
from critgraph.models.faults import model_name
from critgraph.models.usage import Spending, add_spending
from critgraph.steps import Stopped


class Meter:
    """Answers calls from the cache where it can, and charges for each as if it had been made.

    Attributes:
        fault: Why a call failed, unless it was only refused and then sent again in another form.
    """

    def __init__(self, cache: CallCache, stopped: threading.Event) -> None:
        self.cache, self._stopped = cache, stopped
        self.spending: Spending = {}
        self.fault: str | None = None
        self._lock, self._start = threading.Lock(), time.perf_counter()
        self._waited = self._called = 0.0

    def __call__(self, call: Call) -> Reply:
        if self._stopped.is_set():
            raise Stopped
        start = time.perf_counter()
        try:
            reply = self.cache.reply(call)
        except StageError as error:
            if error.server_fault or not (call.extras or isinstance(error, PromptTooLongError)):
                self.fault = str(error)
            raise
        self.charge({model_name(call.model): reply.usage}, reply.usage[call.stage]["seconds"], start)
        return reply

    def charge(self, spending: Spending, seconds: float, start: float) -> None:
        """For work that first took `seconds`, and that has now been waited for since `start`."""
        with self._lock:
            add_spending(self.spending, spending)
            self._called += seconds
            self._waited += time.perf_counter() - start

    def seconds(self) -> float:
        """How long the answer would have taken so far with no cache, and one call after another."""
        return self._called + max(0.0, time.perf_counter() - self._start - self._waited)
