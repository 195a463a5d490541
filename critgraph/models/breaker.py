"""Leaving a server alone for a while after it has been found down, so that not every question waits for it."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from critgraph.errors import CritGraphError, PausedError

SHORTEST_PAUSE, LONGEST_PAUSE = 30.0, 600.0
_PAUSE_PER_SECOND_LOST = 4


class Breaker:
    """For any thread. When a pause is over, one call finds out whether the server is back."""

    def __init__(self) -> None:
        self._lock, self._probe = threading.Lock(), threading.Lock()
        self._replies = 0
        self._pause: tuple[float, str] | None = None

    def answered(self) -> None:
        """The server is up, which ends a pause."""
        with self._lock:
            self._replies += 1
            self._pause = None

    @contextmanager
    def guarding(self, name: str) -> Iterator[None]:
        """Around a call to what `name` describes. Raises `PausedError` in place of one that is not worth making."""
        with self._lock:
            start, replies, pause = monotonic(), self._replies, self._pause
            if pause and (start < pause[0] or not self._probe.acquire(blocking=False)):
                raise PausedError(f"{name} was skipped, and will be tried again later. Its last failure: {pause[1]}")
        try:
            yield
        except CritGraphError as error:
            if not error.down:
                self.answered()
            with self._lock:
                # A server that has answered others meanwhile is up, and this call alone was too slow.
                if self._replies == replies:
                    seconds = _PAUSE_PER_SECOND_LOST * (monotonic() - start)
                    self._pause = (monotonic() + min(max(seconds, SHORTEST_PAUSE), LONGEST_PAUSE), str(error))
            raise
        else:
            self.answered()
        finally:
            if pause:
                self._probe.release()


_BREAKERS: dict[int, Breaker] = {}


def breaker(client: object) -> Breaker:
    """The one that belongs to this model or bank object, for as long as the object lives."""
    if (found := _BREAKERS.get(id(client))) is None:
        found = _BREAKERS.setdefault(id(client), Breaker())
        weakref.finalize(client, _BREAKERS.pop, id(client), None)
    return found
