"""/streams/NAME.ts: H.264 in MPEG-TS."""

import asyncio
from contextlib import closing
from functools import partial

from aiohttp import web

from upsight_common.media.mux import TransportStream
from upsight_sink.outputs.broadcast import Broadcasts
from upsight_sink.outputs.http.streaming import STALL_SECONDS, StreamingClients, requested_stream
from upsight_sink.outputs.player import Player
from upsight_sink.statistics import Statistics


class Video:
    def __init__(self, statistics: Statistics, broadcasts: Broadcasts) -> None:
        self._statistics, self._broadcasts = statistics, broadcasts
        self._players = StreamingClients("MPEG-TS", "video/mp2t")

    async def transport_stream(self, request: web.Request) -> web.StreamResponse:
        stream = requested_stream(request, self._statistics)
        return await self._players.serve(request, partial(self._play, stream.name))

    async def _play(self, name: str, response: web.StreamResponse) -> None:
        """Each client has a muxer of its own, so that one who skips packets finds no gap in its counters."""
        news = asyncio.Event()
        player = Player(name, partial(asyncio.get_running_loop().call_soon_threadsafe, news.set))
        with self._broadcasts.playing(player), closing(TransportStream()) as muxer:
            while await news.wait():
                news.clear()
                while packet := player.take():
                    await asyncio.wait_for(response.write(muxer.mux(packet)), STALL_SECONDS)
