"""Doing the same work on many items at once, with progress."""

from collections.abc import Callable, Iterator, Sequence
from multiprocessing.pool import ThreadPool
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

from critgraph.errors import BankError, CacheError, SandboxError, StageError
from critgraph.steps import waited_for

Item = TypeVar("Item")
T = TypeVar("T")
_FAILURES_IN_A_ROW = 10


def each(
    title: str,
    work: Callable[[Item], T],
    items: Sequence[Item],
    *,
    concurrency: int,
    progress: bool,
    outage: Callable[[StageError], bool] = lambda error: error.server_fault,
    all_may_fail: bool = False,
) -> Iterator[tuple[Item, T | None, Exception | None]]:
    """Each item as it is done, with its result or its error.

    It raises if the bank, the cache or the sandbox fails, after a long run of outages, or if every item fails.
    Items that fail by their own fault end late and together, so the run must be longer than those in flight.
    """

    def attempt(item: Item) -> tuple[Item, T | None, Exception | None]:
        try:
            return item, work(item), None
        except Exception as error:
            return item, None, error
        except BaseException as error:  # It would end the thread, and the pool would wait for ever.
            return item, None, RuntimeError(f"The work was ended by {error!r}.")

    failed = in_a_row = 0
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=Console(stderr=True), disable=not progress, redirect_stdout=False)
    # Unlike an executor's, these threads do not keep an interrupted process waiting for replies.
    with ThreadPool(max(1, min(concurrency, len(items)))) as pool, waited_for(attempt) as job, bar:
        for item, result, error in bar.track(pool.imap_unordered(job, items), len(items), description=escape(title)):
            if isinstance(error, BankError | CacheError | SandboxError):
                raise error
            failed += error is not None
            in_a_row = in_a_row + 1 if isinstance(error, StageError) and outage(error) else 0
            if error and (
                in_a_row >= concurrency + _FAILURES_IN_A_ROW
                or (failed == len(items) and (in_a_row or not all_may_fail))
            ):
                if in_a_row:
                    raise StageError(f"{error} Run it again to resume.") from error
                raise error
            yield item, result, error
