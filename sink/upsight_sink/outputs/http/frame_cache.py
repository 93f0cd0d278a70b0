"""The newest frame of each stream, between the sink's loop and the HTTP thread."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from upsight_common.errors import MalformedError
from upsight_common.frames import Frame
from upsight_sink.outputs.http.views import Size, View, pictures_of, render, size_for
from upsight_sink.outputs.output import Output
from upsight_sink.sr.runtime.workers import usable_cores
from upsight_sink.statistics import Statistics

Found = TypeVar("Found")

EXPLAIN_SECONDS = 2.0


@dataclass(eq=False)
class CachedFrame:
    frame: Frame
    renderings: dict[tuple[View, Size], asyncio.Future[bytes | None]] = field(default_factory=dict)

    @property
    def tag(self) -> str:
        """It differs from frame to frame, even across restarts."""
        return f"{self.frame.run}-{self.frame.sequence}"


class FrameCache(Output):
    """It only keeps frames. A view is encoded when a client asks for it, and once for all clients."""

    def __init__(self, statistics: Statistics, events: asyncio.AbstractEventLoop) -> None:
        self.frames: dict[str, CachedFrame] = {}
        """Of the streams that are online."""
        self.rendered = Counter[View]()
        self._statistics, self._events = statistics, events
        self._waiting: set[asyncio.Event] = set()
        self._painters = ThreadPoolExecutor(max(2, usable_cores() // 2), "upsight-painter")

    def finished(self, frame: Frame) -> None:
        stream = self._statistics.streams.get(frame.stream)
        if stream and stream.online:
            self.frames[frame.stream] = CachedFrame(frame)
            self._announce()

    def changed(self, stream: str, online: bool) -> None:
        self.frames.pop(stream, None)
        self._announce()

    def close(self) -> None:
        self._painters.shutdown(cancel_futures=True)

    async def wait_for(self, find: Callable[[], Found], seconds: float) -> Found:
        """Call `find` after each change, until its result is true or the time is up."""
        news, deadline = asyncio.Event(), time.monotonic() + seconds
        self._waiting.add(news)
        try:
            with suppress(asyncio.TimeoutError):
                while not (found := find()):
                    await asyncio.wait_for(news.wait(), deadline - time.monotonic())
                    news.clear()
            return found
        finally:
            self._waiting.remove(news)

    def newest(self, name: str, view: View, after: str | None = None) -> CachedFrame | None:
        """The stream's newest frame, unless that is the one tagged `after`."""
        if view == "reference_use" and (stream := self._statistics.streams.get(name)):
            stream.explain_until = time.monotonic() + EXPLAIN_SECONDS
        cached = self.frames.get(name)
        return cached if cached and cached.tag != after else None

    async def jpeg(self, cached: CachedFrame, view: View, width: int | None = None) -> bytes | None:
        """None if the frame lacks the view."""
        picture = pictures_of(cached.frame)[view]
        if picture is None:
            return None
        size = size_for(picture.layout, width)
        if (view, size) not in cached.renderings:
            self.rendered[view] += 1
            cached.renderings[view, size] = self._events.run_in_executor(
                self._painters, _render_if_sound, cached.frame, view, size
            )
        # A client that hangs up must not cancel the work that others wait for.
        return await asyncio.shield(cached.renderings[view, size])

    def _announce(self) -> None:
        if self._waiting:
            self._events.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        for news in self._waiting:
            news.set()


def _render_if_sound(frame: Frame, view: View, size: Size) -> bytes | None:
    try:
        return render(frame, view, size)
    except MalformedError:
        return None
