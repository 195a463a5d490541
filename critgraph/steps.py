"""Writing a stage once for sync and async callers.

A stage is a generator. It yields each slow thing that it needs done, and is sent the result
or thrown the error. `run` and `arun` are the only code that knows which kind of caller it has.
"""

import asyncio
import inspect
import math
import threading
import time
from collections.abc import Awaitable, Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar, cast

T = TypeVar("T")
_MOST_THREADS = 64
_DEADLINE = ContextVar("deadline", default=math.inf)
_GIVEN_UP: ContextVar[tuple[threading.Event, ...]] = ContextVar("given_up", default=())


class Effect(Protocol):
    """Something slow that can be done in either style."""

    def run(self) -> Any: ...

    async def arun(self) -> Any: ...


Step = Generator[Effect, Any, T]


class Stopped(BaseException):
    """Ends a worker at its next call, once nobody waits for its result."""


@contextmanager
def waited_for(function: Callable[..., T]) -> Iterator[Callable[..., T]]:
    """The function, for other threads. Once the block is left, as on cancelling, `time_left` stops it."""
    given_up = threading.Event()

    def work(*args: Any) -> T:
        token = _GIVEN_UP.set((*_GIVEN_UP.get(), given_up))
        try:
            return function(*args)
        finally:
            _GIVEN_UP.reset(token)

    try:
        yield work
    finally:
        given_up.set()


def started(function: Callable[..., T], *args: Any) -> Future[T]:
    """Call a function in a thread that, unlike an executor's, does not keep an interrupted process waiting."""
    result: Future[T] = Future()

    def work() -> None:
        try:
            result.set_result(function(*args))
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=copy_context().run, args=[work], daemon=True).start()
    return result


@dataclass(frozen=True)
class _Blocking:
    function: Callable[[], Any]

    def run(self) -> Any:
        result = self.function()
        if not inspect.isawaitable(result):
            return result
        # In a thread of its own, because a notebook's thread already has a running loop.
        return started(asyncio.run, _awaited(result)).result()

    async def arun(self) -> Any:
        with waited_for(self.function) as work:
            result = await asyncio.to_thread(work)
        return await result if inspect.isawaitable(result) else result


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable


def blocking(function: Callable[..., T], *args: Any, **kwargs: Any) -> Step[T]:
    """Call a plain or async function without holding up an event loop."""
    return cast(T, (yield _Blocking(partial(function, *args, **kwargs))))


class Overdue(Exception):
    """A `Deadline` has passed."""


@dataclass(frozen=True)
class Deadline:
    """An effect that is given up after so many seconds. A thread runs on, unless it asks for `time_left`."""

    effect: Effect
    seconds: float

    def run(self) -> Any:
        with self._announced(), waited_for(self.effect.run) as work:
            result = started(work)
            if not wait([result], min(self.seconds, threading.TIMEOUT_MAX)).done:
                raise Overdue
        return result.result()

    async def arun(self) -> Any:
        try:
            async with asyncio.timeout(self.seconds) as limit:
                with self._announced():
                    return await self.effect.arun()
        except TimeoutError:
            if limit.expired():
                raise Overdue from None
            raise

    @contextmanager
    def _announced(self) -> Iterator[None]:
        token = _DEADLINE.set(time.monotonic() + self.seconds)
        try:
            yield
        finally:
            _DEADLINE.reset(token)


def time_left() -> float:
    """Seconds until the work in hand is given up. Work that can stop early asks, and is ended after that."""
    if any(event.is_set() for event in _GIVEN_UP.get()):
        raise Stopped
    if (left := _DEADLINE.get() - time.monotonic()) <= 0:
        raise Overdue
    return left


@dataclass(frozen=True)
class _Together:
    steps: list[Step[Any]]

    def run(self) -> Any:
        slots = threading.Semaphore(_MOST_THREADS)

        def in_a_slot(step: Step[Any]) -> Any:
            try:
                return run(step)
            finally:
                slots.release()

        with waited_for(in_a_slot) as work:
            jobs = [started(work, step) for step in self.steps if slots.acquire()]
            wait(jobs)
        return [job.result() for job in jobs]

    async def arun(self) -> Any:
        return await asyncio.gather(*map(arun, self.steps))


def together(steps: Iterable[Step[T]]) -> Step[list[T]]:
    """Run steps that share nothing at the same time."""
    return cast(list[T], (yield _Together(list(steps))))


def run(step: Step[T], perform: Callable[[Effect], Any] = lambda effect: effect.run()) -> T:
    """Drive a step to its end in this thread."""
    resume: Callable[[], Effect] = step.__next__
    while True:
        try:
            effect = resume()
        except StopIteration as end:
            return cast(T, end.value)
        try:
            resume = partial(step.send, perform(effect))
        except Exception as error:
            resume = partial(step.throw, error)


async def arun(step: Step[T]) -> T:
    """Drive a step to its end on the running loop."""
    resume: Callable[[], Effect] = step.__next__
    while True:
        try:
            effect = resume()
        except StopIteration as end:
            return cast(T, end.value)
        try:
            resume = partial(step.send, await effect.arun())
        except Exception as error:
            resume = partial(step.throw, error)
