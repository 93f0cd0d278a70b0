"""The requests that return images: snapshots, MJPEG, and the console's batches.

None of them queues. A client is given the newest frame whenever it has taken the last one.
"""

import asyncio
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Annotated

from aiohttp import FormData, web
from pydantic import BaseModel, Field, ValidationError

from upsight_common.limits import MAX_STREAMS, MAX_SUBSCRIBERS
from upsight_sink.outputs.http.frame_cache import CachedFrame, FrameCache
from upsight_sink.outputs.http.gauges import WEIGHT_SECONDS, Gauges
from upsight_sink.outputs.http.views import View, notice, size_for
from upsight_sink.statistics import Statistics, Stream

POLL_SECONDS = 1.0
SNAPSHOT_SECONDS = 5.0
STALL_SECONDS = 30.0
"""A client that takes no image for this long is hung up on."""
BOUNDARY = b"--frame\r\n"


class _Look(BaseModel):
    view: View = "enhanced"
    width: Annotated[int, Field(gt=0)] | None = None


class _Wish(_Look):
    stream: str
    after: str | None = None
    """The tag of the frame that the console has."""
    with_low: bool = False


class _Wishes(BaseModel):
    wishes: Annotated[list[_Wish], Field(max_length=MAX_STREAMS)]


class Images:
    def __init__(self, statistics: Statistics, cache: FrameCache, gauges: Gauges) -> None:
        self._statistics, self._cache, self._gauges = statistics, cache, gauges
        self._players = 0

    async def snapshot(self, request: web.Request) -> web.Response:
        stream, look = self._asked(request)

        deadline, tag, jpeg = time.monotonic() + SNAPSHOT_SECONDS, None, None
        # A frame may lack the view, or await a key frame, while the next one will do.
        while not jpeg:
            if not stream.online:
                raise web.HTTPServiceUnavailable(text=f"{stream.name} is offline: check its node.\n")
            if stream.failure:
                raise web.HTTPServiceUnavailable(text=f"{stream.name}: {stream.failure}.\n")
            if time.monotonic() > deadline:
                raise web.HTTPServiceUnavailable(
                    text=f"{stream.name} has no {look.view} view now; /api/streams lists those that it has.\n"
                )
            if cached := await self._cache.wait_for(
                partial(self._cache.newest, stream.name, look.view, tag), 0.2
            ):
                tag, jpeg = cached.tag, await self._cache.jpeg(cached, look.view, look.width)
        assert cached is not None
        headers = {"X-Sequence": str(cached.frame.sequence), "X-Timestamp": str(cached.frame.captured_at)}
        return web.Response(body=jpeg, content_type="image/jpeg", headers=headers)

    async def mjpeg(self, request: web.Request) -> web.StreamResponse:
        stream, look = self._asked(request)
        if self._players >= MAX_SUBSCRIBERS:
            raise web.HTTPServiceUnavailable(
                text=f"The sink is at its limit of {MAX_SUBSCRIBERS} MJPEG clients: close some.\n"
            )
        response = web.StreamResponse(headers={"Content-Type": "multipart/x-mixed-replace; boundary=frame"})
        self._players += 1
        try:
            await response.prepare(request)
            with suppress(ConnectionError, asyncio.TimeoutError):
                await self._play(stream.name, look, response)
        finally:
            self._players -= 1
            if request.transport:
                request.transport.abort()
        return response

    async def batch(self, request: web.Request) -> web.Response:
        """Every wanted frame that is new, as soon as there is one.

        One request at a time serves a whole console, however many cameras it shows. Unlike a WebSocket
        it needs nothing of a proxy, and every browser sends the password with it.
        """
        with _explaining():
            wishes = _Wishes.model_validate_json(await request.read()).wishes

        def news() -> dict[str, tuple[_Wish, CachedFrame]]:
            return {
                wish.stream: (wish, cached)
                for wish in wishes
                if (cached := self._cache.newest(wish.stream, wish.view, wish.after))
            }

        found = (await self._cache.wait_for(news, POLL_SECONDS)).values()
        form, index = FormData(default_to_multipart=True), list[object]()
        served = await asyncio.gather(*(self._serve(*each) for each in found))
        for (wish, cached), jpegs in zip(found, served, strict=True):
            for view, jpeg in jpegs.items():
                form.add_field(f"{len(index)}.{view}", jpeg, content_type="image/jpeg", filename="frame.jpg")
            index.append({"stream": wish.stream, "tag": cached.tag, "views": list(jpegs)})
        form.add_field("index", json.dumps(index))
        return web.Response(body=form())

    async def _serve(self, wish: _Wish, cached: CachedFrame) -> dict[View, bytes]:
        gauge, now = self._gauges.streams.get(wish.stream), time.monotonic()
        # The console shows the bytes saved, so now and then it needs a frame's full size.
        if gauge and cached.frame.treatment and now - gauge.weighed > WEIGHT_SECONDS / 2:
            gauge.weight, gauge.weighed = len(await self._cache.jpeg(cached, "enhanced") or b""), now
        views: list[View] = [wish.view, "low"] if wish.with_low else [wish.view]
        return {view: jpeg for view in views if (jpeg := await self._cache.jpeg(cached, view, wish.width))}

    async def _play(self, name: str, look: _Look, response: web.StreamResponse) -> None:
        await response.write(BOUNDARY)
        tag, shown = None, time.monotonic()
        while True:
            newer = partial(self._cache.newest, name, look.view, tag)
            if cached := await self._cache.wait_for(newer, POLL_SECONDS):
                tag = cached.tag
            jpeg = await self._cache.jpeg(cached, look.view, look.width) if cached else None
            stream = self._statistics.streams.get(name)
            if not (stream and stream.online):
                jpeg = await self._notice("offline", name, look)
            elif stream.failure:
                jpeg = await self._notice("failing", name, look)
            elif cached and not jpeg and time.monotonic() - shown > POLL_SECONDS:
                jpeg = await self._notice(f"no {look.view.replace('_', ' ')}", name, look)
            if jpeg:
                # A browser shows a part once it sees the boundary that ends it, so that goes along.
                head = b"Content-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                await asyncio.wait_for(response.write(head + jpeg + b"\r\n" + BOUNDARY), STALL_SECONDS)
                shown = time.monotonic()

    async def _notice(self, text: str, name: str, look: _Look) -> bytes:
        """As large as the stream's images, since a change of size upsets recorders."""
        gauge = self._gauges.streams.get(name)
        whole = gauge and (gauge.sizes.get(look.view) or gauge.sizes.get("enhanced"))
        size = size_for(whole, look.width) if whole else (640, 480)
        return await asyncio.to_thread(notice, text, *size)

    def _asked(self, request: web.Request) -> tuple[Stream, _Look]:
        stream = self._statistics.streams.get(request.match_info["name"])
        if stream is None:
            raise web.HTTPNotFound(text="No node has sent a stream of that name; /api/streams lists them.\n")
        with _explaining():
            return stream, _Look.model_validate(dict(request.query))


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        raise web.HTTPBadRequest(text=f"{'.'.join(map(str, first['loc']))}: {first['msg']}\n") from None
