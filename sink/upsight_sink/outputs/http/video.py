"""/streams/NAME.ts: H.264 in MPEG-TS."""

import asyncio
from contextlib import closing, suppress
from functools import partial

from aiohttp import web

from upsight_common.limits import MAX_SUBSCRIBERS
from upsight_common.media.mux import TransportStream
from upsight_sink.outputs.broadcast import Broadcasts
from upsight_sink.outputs.http.images import STALL_SECONDS
from upsight_sink.outputs.player import Player
from upsight_sink.statistics import Statistics


class Video:
    def __init__(self, statistics: Statistics, broadcasts: Broadcasts) -> None:
        self._streams, self._broadcasts = statistics.streams, broadcasts
        self._players = 0

    async def transport_stream(self, request: web.Request) -> web.StreamResponse:
        if (name := request.match_info["name"]) not in self._streams:
            raise web.HTTPNotFound(text="No node has sent a stream of that name; /api/streams lists them.\n")
        if self._players >= MAX_SUBSCRIBERS:
            raise web.HTTPServiceUnavailable(
                text=f"The sink is at its limit of {MAX_SUBSCRIBERS} MPEG-TS clients: close some.\n"
            )
        response = web.StreamResponse(headers={"Content-Type": "video/mp2t"})
        self._players += 1
        try:
            await response.prepare(request)
            with suppress(ConnectionError, asyncio.TimeoutError):
                await self._play(name, response)
        finally:
            self._players -= 1
            if request.transport:
                request.transport.abort()
        return response

    async def _play(self, name: str, response: web.StreamResponse) -> None:
        """Each client has a muxer of its own, so that one who skips packets finds no gap in its counters."""
        news = asyncio.Event()
        player = Player(name, partial(asyncio.get_running_loop().call_soon_threadsafe, news.set))
        with self._broadcasts.playing(player), closing(TransportStream()) as muxer:
            while await news.wait():
                news.clear()
                while packet := player.take():
                    await asyncio.wait_for(response.write(muxer.mux(packet)), STALL_SECONDS)
