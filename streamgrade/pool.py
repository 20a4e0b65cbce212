"""Worker processes, for work that repays the time to start them."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from typing import TypeVar

from streamgrade.errors import StreamgradeError
from streamgrade.garbage import collect_garbage_rarely

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


class Pool:
    def __init__(self, executor: Executor | None, workers: int) -> None:
        self._executor = executor
        self._workers = workers

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[tuple[T, R]]:
        """Yield each item with its result, in order, with only a few under way at a time."""
        if self._executor is None:
            yield from ((item, function(item)) for item in items)
            return
        under_way: deque[tuple[T, Future[R]]] = deque()
        for item in items:
            under_way.append((item, self._executor.submit(function, item)))
            if len(under_way) > 2 * self._workers:
                oldest, future = under_way.popleft()
                yield oldest, future.result()
        yield from ((item, future.result()) for item, future in under_way)


@contextmanager
def worker_pool(workers: int, niceness: int = 0) -> Iterator[Pool]:
    """With one worker, the work is done in this process."""
    if workers <= 1:
        yield Pool(None, 1)
        return
    executor = process_executor(workers, niceness)
    try:
        yield Pool(executor, workers)
    except BrokenExecutor:
        raise StreamgradeError(
            "A worker process died. Check the machine's memory, then run the command again."
        ) from None
    finally:
        executor.shutdown(cancel_futures=True)


def process_executor(workers: int, niceness: int = 0) -> Executor:
    """Its processes start when they are first needed."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    return ProcessPoolExecutor(workers, get_context("spawn"), _start_worker, (niceness,))


def _start_worker(niceness: int) -> None:
    """Leave Ctrl-C to the parent, and don't outlive it if it is killed."""
    from multiprocessing import parent_process

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(niceness)
    collect_garbage_rarely()

    def exit_with_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
