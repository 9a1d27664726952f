"""Runs work in parallel. The threads are daemons, so that Ctrl-C does not have to wait for them."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")

DEFAULT_WORKERS = 16
_SECONDS_TO_FINISH = 1.0


def in_parallel(work: Callable[[Item], Value], items: Sequence[Item], workers: int) -> list[Value]:
    """Returns `work(item)` for each item, in order. An exception stops new work, and is raised."""
    values: dict[int, Value] = {}
    failures: list[BaseException] = []
    pending = iter(list(enumerate(items)))
    finished = threading.Semaphore(0)

    def drain() -> None:
        while not failures and (task := next(pending, None)):
            try:
                values[task[0]] = work(task[1])
            except BaseException as error:
                failures.append(error)
        finished.release()

    running = 0
    try:
        for _ in range(min(workers, len(items))):
            threading.Thread(target=drain, daemon=True).start()
            running += 1
        while running:
            finished.acquire()
            running -= 1
    except BaseException as interruption:
        failures.append(interruption)
        # Wait a moment for the requests in flight, so that their results can be reported.
        deadline = time.monotonic() + _SECONDS_TO_FINISH
        for _ in range(running):
            finished.acquire(timeout=max(deadline - time.monotonic(), 0))
        raise
    if failures:
        raise failures[0]
    return [values[index] for index in range(len(items))]


@contextlib.contextmanager
def in_background(work: Callable[[], None]) -> Iterator[None]:
    """Runs `work` in a thread during the `with` block, then joins it unless the block raised."""
    failures: list[BaseException] = []

    def run() -> None:
        try:
            work()
        except BaseException as error:
            failures.append(error)

    (thread := threading.Thread(target=run, daemon=True)).start()
    yield
    thread.join()
    if failures:
        raise failures[0]


def each_in_parallel(
    work: Callable[[Item], Value],
    items: Sequence[Item],
    workers: int,
    if_cut_short: Callable[[], None] = lambda: None,
) -> Iterator[Value]:
    """Like `in_parallel`, but yields the finished values before it raises an exception.

    This lets an interrupted run report what it wrote. On an exception, `if_cut_short` is called
    before the values are yielded, so it can wait for more work to finish.
    """
    ended: dict[int, Value] = {}

    def keep(index: int) -> None:
        ended[index] = work(items[index])

    try:
        in_parallel(keep, range(len(items)), workers)
    except BaseException:
        if_cut_short()
        raise
    finally:
        yield from [ended[index] for index in range(len(items)) if index in ended]
