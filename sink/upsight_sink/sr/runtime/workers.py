"""Threads that run whole frames, and bands of one frame, side by side."""

import math
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from functools import cache, partial
from queue import SimpleQueue
from typing import TypeAlias, TypeVar, cast

_Tasks: TypeAlias = "SimpleQueue[Callable[[], None] | None]"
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

    It is no executor, because a frame is split a dozen times, and a lock for each share is far
    cheaper than a future.
    """

    def __init__(self, count: int | None = None) -> None:
        self.count = count or usable_cores()
        self._tasks: _Tasks = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._spawning = threading.Lock()
        self._jobs: set[object] = set()
        self._helpers: set[object] = set()
        self._dismiss = weakref.finalize(self, self._tasks.put, None)

    def submit(self, job: Callable[[], Result]) -> Future[Result]:
        """Run `job` on a worker thread."""
        future: Future[Result] = Future()

        def run() -> None:
            try:
                finish = partial(future.set_result, job())
            except BaseException as error:
                finish = partial(future.set_exception, error)
            self._jobs.discard(future)
            finish()

        self._jobs.add(future)
        self._start(run)
        return future

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Apply `work` to every item, on this thread and any spare ones. Results keep their order.

        Items that split into bands get equal shares of the threads, or the first would take them all.
        """
        listed = list(items)
        if len(listed) == 1:
            return [work(listed[0])]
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

    def bands(self, work: Callable[[int, int], object], rows: int, least: int = 16, lead: int = 0) -> None:
        """Call `work(start, stop)` on bands that cover `rows`: one per thread, of `least` rows or more.

        The first has `lead` rows more than the others, for the time that their threads take to wake.
        """
        count = min(rows // least, self._spare() + 1, math.ceil(self.count / _rivals.get()))
        if count <= 1:
            work(0, rows)
            return
        edges = [0, *(lead + (rows - lead) * band // count for band in range(1, count + 1))]
        self._share_out(lambda band: work(edges[band], edges[band + 1]), range(count))

    def close(self) -> None:
        """Wait for the jobs that were submitted."""
        self._dismiss()
        for thread in self._threads:
            thread.join()

    def _share_out(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        remaining, errors = enumerate(items), []
        results: dict[int, Result] = {}

        def drain() -> None:
            try:
                for index, item in remaining:
                    results[index] = work(item)
            except BaseException as error:
                errors.append(error)

        def lend_a_hand(ticket: threading.Lock) -> None:
            if ticket.acquire(blocking=False):
                drain()
                self._helpers.discard(ticket)
                ticket.release()

        tickets = [threading.Lock() for _ in range(min(self._spare(), len(items) - 1))]
        for ticket in tickets:
            self._helpers.add(ticket)
            self._start(partial(lend_a_hand, ticket))
        drain()
        try:
            for ticket in tickets:
                ticket.acquire()  # It waits for a helper that has begun, and sends away one that has not.
        finally:
            self._helpers.difference_update(tickets)
        if errors:
            raise errors.pop(0)
        return [results[index] for index in range(len(items))]

    def _spare(self) -> int:
        # A caller from outside the pool takes a core too.
        return self.count - (len(self._jobs) or 1) - len(self._helpers)

    def _start(self, task: Callable[[], None]) -> None:
        self._tasks.put(task)
        if len(self._threads) < self.count:
            with self._spawning:
                if len(self._threads) < min(self.count, len(self._jobs) + len(self._helpers)):
                    thread = threading.Thread(target=_serve, args=[self._tasks], name="upsight-worker")
                    thread.daemon = True
                    thread.start()
                    self._threads.append(thread)


def _serve(tasks: _Tasks) -> None:
    while task := tasks.get():
        task()
        del task  # Or an idle thread would keep its last frame, and its pool, for good.
    tasks.put(None)


def shared_workers() -> Workers:
    """The pool of everyone who brings none: one thread for each core that this process may use."""
    return _pool(os.getpid(), usable_cores())


@cache
def _pool(process: int, cores: int) -> Workers:
    # Threads do not survive a fork, hence one pool per process.
    return Workers(cores)
