"""Threads that encode images for the outputs, so that the loop never waits for a codec."""

import logging
import queue
import threading
from collections.abc import Callable
from functools import partial

from upsight_common.errors import MalformedError
from upsight_common.frames import Picture
from upsight_common.logs import RateLimitedLog
from upsight_common.media.codecs import Codec
from upsight_sink.loop import Loop
from upsight_sink.sr.runtime.workers import usable_cores

log = logging.getLogger(__name__)


class Encoders:
    """Not the pool's threads: there, a finished frame would queue behind whole frames of other streams.

    Nor an executor, whose futures would be a tenth of the sink's own work on a frame.
    """

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._tasks = queue.SimpleQueue[tuple[Picture, Codec] | None]()
        self._waiting: dict[tuple[Picture, Codec], list[Callable[[bool], object]]] = {}
        self._warnings = RateLimitedLog(log)
        self._threads = [
            threading.Thread(target=self._work, name="upsight-encoder", daemon=True)
            for _ in range(max(2, usable_cores()))
        ]
        for thread in self._threads:
            thread.start()

    def encode(self, picture: Picture, codec: Codec, then: Callable[[bool], object]) -> None:
        """Later, the loop calls `then` with whether it worked. All who ask meanwhile share one task."""
        if (picture, codec) not in self._waiting:
            self._tasks.put((picture, codec))
        self._waiting.setdefault((picture, codec), []).append(then)

    def close(self) -> None:
        for _ in self._threads:
            self._tasks.put(None)
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        while task := self._tasks.get():
            self._loop.call_soon(partial(self._report, task, _failure(*task)))
            del task  # Or an idle thread would keep its last image for good.

    def _report(self, task: tuple[Picture, Codec], error: Exception | None) -> None:
        if error:
            unexpected = None if isinstance(error, MalformedError) else error
            self._warnings.warn(type(error).__name__, f"a frame could not be encoded: {error}", unexpected)
        for then in self._waiting.pop(task):
            then(error is None)


def _failure(picture: Picture, codec: Codec) -> Exception | None:
    try:
        picture.encoded(codec)
    except Exception as error:
        return error
    return None
