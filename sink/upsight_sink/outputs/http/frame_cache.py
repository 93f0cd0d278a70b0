"""The newest frame of each stream, between the sink's loop and the HTTP thread."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from upsight_common.errors import UpsightError
from upsight_common.frames import FrameInfo, Role
from upsight_common.media.frame import Layout, Size
from upsight_common.media.packet import Packet
from upsight_sink.outputs.encoders import Encoders
from upsight_sink.outputs.http.views import View, render, roles_of, size_for
from upsight_sink.outputs.output import Output
from upsight_sink.pipeline.handle import FrameHandle
from upsight_sink.statistics import Statistics, Stream

Found = TypeVar("Found")

EXPLAIN_SECONDS = 2.0
WATCH_SECONDS = 2.0
"""After a request for an image. A client that polls less often has the stream woken for each."""
KEPT_FRAMES = 4
"""A console shows one frame while it decodes a second and fetches a third."""


@dataclass(eq=False)
class CachedFrame:
    frame: FrameHandle
    renderings: dict[tuple[View, Size], asyncio.Future[bytes | None]] = field(default_factory=dict)

    @property
    def tag(self) -> str:
        """It differs from frame to frame, even across restarts."""
        return f"{self.frame.run}-{self.frame.sequence}"


class FrameCache(Output):
    """It only keeps frames. A view is encoded when a client asks for it, and once for all clients."""

    def __init__(self, statistics: Statistics, encoders: Encoders, events: asyncio.AbstractEventLoop) -> None:
        self.frames: dict[str, CachedFrame] = {}
        """Of the streams that are online, watched and not failing."""
        self._kept: dict[str, deque[CachedFrame]] = {}
        self.rendered = Counter[View]()
        self._statistics, self._events = statistics, events
        self._waiting: set[asyncio.Event] = set()
        self._encoders = encoders

    def wants(self, stream: str) -> bool:
        return time.monotonic() < self._statistics.streams[stream].images_until

    def unwatched(self, frame: FrameInfo, layouts: Mapping[Role, Layout]) -> None:
        self.frames.pop(frame.stream, None)

    def finished(self, frame: FrameHandle) -> None:
        stream = self._statistics.streams.get(frame.stream)
        if stream and stream.online:
            self.frames[frame.stream] = CachedFrame(frame)
            self._announce()

    def changed(self, stream: Stream) -> None:
        if stream.failure or not stream.online:
            self.frames.pop(stream.name, None)
        self._announce()

    def tick(self, now: float) -> None:
        for name in self._kept.copy():
            if not (stream := self._statistics.streams.get(name)) or now > stream.explain_until:
                del self._kept[name]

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

    def explain(self, name: str) -> None:
        """For a while, the stream's frames will have the view `reference_use`."""
        if stream := self._statistics.streams.get(name):
            stream.explain_until = time.monotonic() + EXPLAIN_SECONDS

    def keep(self, cached: CachedFrame) -> None:
        """A close-up may pause on this frame and ask for its other views. That ends when `explain` does."""
        self._kept.setdefault(cached.frame.stream, deque(maxlen=KEPT_FRAMES)).append(cached)

    def kept(self, name: str, tag: str) -> CachedFrame | None:
        return next((cached for cached in self._kept.get(name, ()) if cached.tag == tag), None)

    def newest(self, name: str, after: str | None = None) -> CachedFrame | None:
        """The stream's newest frame, unless that is the one tagged `after`. Asking is watching."""
        if stream := self._statistics.streams.get(name):
            stream.images_until = time.monotonic() + WATCH_SECONDS
        cached = self.frames.get(name)
        return cached if cached and cached.tag != after else None

    async def jpeg(self, cached: CachedFrame, view: View, width: int | None = None) -> bytes | None:
        """None if the frame lacks the view, or cannot be decoded."""
        frame = cached.frame
        if (role := roles_of(frame.layouts).get(view)) is None:
            return None
        size = size_for(whole := frame.layouts[role].full_size, width)
        if (view, size) not in cached.renderings:
            self.rendered[view] += 1
            if size == whole and view not in ("depth", "reference_use"):
                jpeg = self._encoders.still(frame, role, "jpeg")
            else:
                jpeg = self._encoders.submit(frame, partial(render, view, role, size))
            cached.renderings[view, size] = asyncio.ensure_future(_unless_lost(jpeg))
        # A client that hangs up must not cancel the work that others wait for.
        return await asyncio.shield(cached.renderings[view, size])

    def _announce(self) -> None:
        if self._waiting:
            self._events.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        for news in self._waiting:
            news.set()


async def _unless_lost(jpeg: Future[Packet]) -> bytes | None:
    try:
        return (await asyncio.wrap_future(jpeg)).data
    except UpsightError:
        return None
