"""Putting the frames of one camera through a step of work, on this machine or on a cluster."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Protocol, TypeVar

from upsight_sink.sr.runtime.workers import Workers, shared_workers

Given = TypeVar("Given")
Made = TypeVar("Made")


class Runner(Protocol):
    def run(
        self,
        create_step: Callable[[Workers], Callable[[Given], Made]],
        frames: Iterable[Given],
        is_cut: Callable[[Given], bool],
    ) -> Generator[Made, None, None]:
        """Yield what a step makes of each frame, in order. A step may remember the frames that it has seen.

        `is_cut` may be shown each frame in turn, and says whether the earlier ones have no bearing on it.
        """


class LocalRunner:
    def run(
        self,
        create_step: Callable[[Workers], Callable[[Given], Made]],
        frames: Iterable[Given],
        is_cut: Callable[[Given], bool],
    ) -> Generator[Made, None, None]:
        step = create_step(shared_workers())
        with closing(ahead(frames, 1)) as decoded:
            yield from map(step, decoded)


def ahead(items: Iterable[Given], count: int) -> Generator[Given, None, None]:
    """The same items, none of which may be None. A thread makes the next `count` while one is in use."""
    remaining, thread = iter(items), ThreadPoolExecutor(1, "upsight-reader")

    def take() -> Given | None:
        return next(remaining, None)

    try:
        coming = deque(thread.submit(take) for _ in range(count))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(take))
            yield item
    finally:
        thread.shutdown(cancel_futures=True)
