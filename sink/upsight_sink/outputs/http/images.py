"""The requests that return images: snapshots, MJPEG, and the console's batches.

None of them queues. A client is given the newest frame whenever it has taken the last one.
"""

import asyncio
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated

from aiohttp import FormData, web
from pydantic import BaseModel, Field, PositiveInt, ValidationError

from upsight_common.limits import MAX_STREAMS
from upsight_sink.outputs.http.frame_cache import CachedFrame, FrameCache
from upsight_sink.outputs.http.gauges import JPEG_SIZE_SECONDS, Gauges
from upsight_sink.outputs.http.streaming import STALL_SECONDS, StreamingClients, requested_stream
from upsight_sink.outputs.http.views import VIEWS, View, notice, size_for
from upsight_sink.statistics import Statistics, Stream

POLL_SECONDS = 1.0
SNAPSHOT_SECONDS, FIRST_FRAME_SECONDS = 5.0, 60.0
"""The wait for a view, and before that for any frame, which a slow method has yet to restore."""
BOUNDARY = b"--frame\r\n"


class _ImageQuery(BaseModel):
    view: View = "enhanced"
    width: PositiveInt | None = None


class _FrameQuery(BaseModel):
    stream: str
    views: Annotated[tuple[View, ...], Field(max_length=len(VIEWS))] = ("enhanced",)
    width: PositiveInt | None = None
    after: str | None = None
    """The tag of the frame that the console has."""
    close_up: bool = False
    """It may be paused at any frame, which then needs all its views."""
    paused_on: str | None = None
    """The tag of the frame that is wanted. If that is gone, the newest stands in."""


class _Batch(BaseModel):
    queries: Annotated[list[_FrameQuery], Field(max_length=MAX_STREAMS)]


class Images:
    def __init__(self, statistics: Statistics, cache: FrameCache, gauges: Gauges) -> None:
        self._statistics, self._cache, self._gauges = statistics, cache, gauges
        self._players = StreamingClients("MJPEG", "multipart/x-mixed-replace; boundary=frame")

    async def snapshot(self, request: web.Request) -> web.Response:
        stream, query = self._asked(request)

        deadline, tag, jpeg = time.monotonic() + FIRST_FRAME_SECONDS, None, None
        # A frame may lack the view, or await a key frame, while the next one will do.
        while not jpeg:
            if not stream.online:
                raise web.HTTPServiceUnavailable(text=f"{stream.name} is offline: check its node.\n")
            if stream.failure:
                raise web.HTTPServiceUnavailable(text=f"{stream.name}: {stream.failure}.\n")
            if time.monotonic() > deadline:
                raise web.HTTPServiceUnavailable(
                    text=f"{stream.name} has no {query.view} view now; /api/streams lists its views.\n"
                )
            if cached := await self._next(stream.name, query.view, tag, 0.2):
                deadline = min(deadline, time.monotonic() + SNAPSHOT_SECONDS)
                tag, jpeg = cached.tag, await self._cache.jpeg(cached, query.view, query.width)
        assert cached is not None
        headers = {"X-Sequence": str(cached.frame.sequence), "X-Timestamp": str(cached.frame.captured_at)}
        return web.Response(body=jpeg, content_type="image/jpeg", headers=headers)

    async def mjpeg(self, request: web.Request) -> web.StreamResponse:
        stream, query = self._asked(request)
        return await self._players.serve(request, partial(self._play, stream.name, query))

    async def batch(self, request: web.Request) -> web.Response:
        """Every wanted frame that is new, as soon as there is one.

        One request at a time serves a whole console, however many cameras it shows. Unlike a WebSocket
        it needs nothing of a proxy, and every browser sends the password with it.
        """
        with _explaining():
            queries = _Batch.model_validate_json(await request.read()).queries

        def news() -> dict[str, tuple[_FrameQuery, CachedFrame]]:
            return {query.stream: (query, cached) for query in queries if (cached := self._find(query))}

        found = (await self._cache.wait_for(news, POLL_SECONDS)).values()
        form, index = FormData(default_to_multipart=True), list[object]()
        served = await asyncio.gather(*(self._serve(*each) for each in found))
        for (query, cached), jpegs in zip(found, served, strict=True):
            for view, jpeg in jpegs.items():
                form.add_field(f"{len(index)}.{view}", jpeg, content_type="image/jpeg", filename="frame.jpg")
            frame = {"stream": query.stream, "tag": cached.tag, "captured_at": cached.frame.captured_at}
            index.append(frame | {"views": list(jpegs)})
        form.add_field("index", json.dumps(index))
        return web.Response(body=form())

    def _find(self, query: _FrameQuery) -> CachedFrame | None:
        if query.close_up:
            self._cache.explain(query.stream)
        if query.paused_on:
            return self._cache.kept(query.stream, query.paused_on) or self._cache.newest(query.stream)
        return self._cache.newest(query.stream, query.after)

    async def _serve(self, query: _FrameQuery, cached: CachedFrame) -> dict[View, bytes]:
        if query.close_up:
            self._cache.keep(cached)
        gauge, now = self._gauges.streams.get(query.stream), time.monotonic()
        # The console shows the bytes saved, so now and then it needs a frame's full size.
        if gauge and cached.frame.treatment and now - gauge.jpeg_sized_at > JPEG_SIZE_SECONDS / 2:
            gauge.jpeg_size, gauge.jpeg_sized_at = len(await self._cache.jpeg(cached, "enhanced") or b""), now
        jpegs = await asyncio.gather(*(self._cache.jpeg(cached, view, query.width) for view in query.views))
        return {view: jpeg for view, jpeg in zip(query.views, jpegs, strict=True) if jpeg}

    async def _next(self, name: str, view: View, after: str | None, seconds: float) -> CachedFrame | None:
        if view == "reference_use":
            self._cache.explain(name)
        return await self._cache.wait_for(partial(self._cache.newest, name, after), seconds)

    async def _play(self, name: str, query: _ImageQuery, response: web.StreamResponse) -> None:
        await response.write(BOUNDARY)
        tag, shown = None, time.monotonic()
        while True:
            if cached := await self._next(name, query.view, tag, POLL_SECONDS):
                tag = cached.tag
            jpeg = await self._cache.jpeg(cached, query.view, query.width) if cached else None
            stream = self._statistics.streams.get(name)
            if not (stream and stream.online):
                jpeg = await self._notice("offline", name, query)
            elif stream.failure:
                jpeg = await self._notice("failing", name, query)
            elif cached and not jpeg and time.monotonic() - shown > POLL_SECONDS:
                jpeg = await self._notice(f"no {query.view.replace('_', ' ')}", name, query)
            if jpeg:
                # A browser shows a part once it sees the boundary that ends it, so that goes along.
                head = b"Content-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                await asyncio.wait_for(response.write(head + jpeg + b"\r\n" + BOUNDARY), STALL_SECONDS)
                shown = time.monotonic()

    async def _notice(self, text: str, name: str, query: _ImageQuery) -> bytes:
        """As large as the stream's images, since a change of size upsets recorders."""
        gauge = self._gauges.streams.get(name)
        whole = gauge and (gauge.sizes.get(query.view) or gauge.sizes.get("enhanced"))
        size = size_for(whole, query.width) if whole else (640, 480)
        return await asyncio.to_thread(notice, text, *size)

    def _asked(self, request: web.Request) -> tuple[Stream, _ImageQuery]:
        stream = requested_stream(request, self._statistics)
        with _explaining():
            return stream, _ImageQuery.model_validate(dict(request.query))


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        raise web.HTTPBadRequest(text=f"{'.'.join(map(str, first['loc']))}: {first['msg']}\n") from None
