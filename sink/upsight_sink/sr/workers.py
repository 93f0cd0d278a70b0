"""Threads that run whole frames, and bands of one frame, side by side."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar, cast

Item = TypeVar("Item")
Result = TypeVar("Result")

_rivals = ContextVar("rivals", default=1)
"""How many pieces of work, this one among them, share the threads equally."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """A pool for serial kernels that release the GIL.

    Work is split only among the threads that are spare, and a thread that splits its work takes
    back every share that no other has started. So a frame that is itself running on the pool can
    split its work without any risk of deadlock, and a busy pool costs it nothing.
    """

    def __init__(self, count: int | None = None) -> None:
        self.count = count or usable_cores()
        self._threads = ThreadPoolExecutor(self.count, thread_name_prefix="upsight-worker")
        self._jobs: set[Future[Any]] = set()
        self._helpers: set[Future[Any]] = set()

    def submit(self, job: Callable[[], Result]) -> Future[Result]:
        """Run `job` on a worker thread."""
        return self._start(job, self._jobs)

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Apply `work` to every item, on this thread and any spare ones. Results keep their order.

        Items that split into bands get equal shares of the threads, or the first would take them all.
        """
        listed = list(items)
        rivals = _rivals.get() * len(listed)

        def with_a_share(item: Item) -> Result:
            token = _rivals.set(rivals)
            try:
                return work(item)
            finally:
                _rivals.reset(token)

        return self._share_out(with_a_share, listed)

    def beside(self, job: Callable[[], Result], errand: Callable[[], object]) -> Result:
        """Run both, and return `job`'s result. The errand uses a thread that the job would leave idle."""
        return cast(Result, self._share_out(lambda task: task(), (job, errand))[0])

    def bands(self, work: Callable[[int, int], object], rows: int, least: int = 16) -> None:
        """Call `work(start, stop)` on bands that cover `rows`: one per thread, of `least` rows or more."""
        count = min(self._spare() + 1, math.ceil(self.count / _rivals.get()), rows // least)
        if count <= 1:
            work(0, rows)
        else:
            self._share_out(lambda band: work(rows * band // count, rows * (band + 1) // count), range(count))

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def _share_out(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        remaining = enumerate(items)
        results: dict[int, Result] = {}

        def drain() -> None:
            for index, item in remaining:
                results[index] = work(item)

        helpers = [self._start(drain, self._helpers) for _ in range(min(self._spare(), len(items) - 1))]
        try:
            drain()
        finally:
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
        return [results[index] for index in range(len(items))]

    def _spare(self) -> int:
        # A caller from outside the pool takes a core too.
        return self.count - max(len(self._jobs), 1) - len(self._helpers)

    def _start(self, job: Callable[[], Result], unfinished: set[Future[Any]]) -> Future[Result]:
        future = self._threads.submit(job)
        unfinished.add(future)
        future.add_done_callback(unfinished.discard)
        return future


def shared_workers() -> Workers:
    """The pool of everyone who brings none: one thread for each core that this process may use."""
    return _pool(os.getpid(), usable_cores())


@cache
def _pool(process: int, cores: int) -> Workers:
    # Threads do not survive a fork, hence one pool per process.
    return Workers(cores)
