"""Responses that last until the client hangs up."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from aiohttp import web

from upsight_common.limits import MAX_SUBSCRIBERS
from upsight_sink.statistics import Statistics, Stream

STALL_SECONDS = 30.0
"""A client that takes nothing for this long is hung up on."""


def requested_stream(request: web.Request, statistics: Statistics) -> Stream:
    if (stream := statistics.streams.get(request.match_info["name"])) is None:
        raise web.HTTPNotFound(text="No node has sent a stream of that name; /api/streams lists them.\n")
    return stream


class StreamingClients:
    """Of one format."""

    def __init__(self, name: str, content_type: str) -> None:
        self._name, self._content_type, self._count = name, content_type, 0

    async def serve(
        self, request: web.Request, play: Callable[[web.StreamResponse], Awaitable[None]]
    ) -> web.StreamResponse:
        if self._count >= MAX_SUBSCRIBERS:
            raise web.HTTPServiceUnavailable(
                text=f"The sink is at its limit of {MAX_SUBSCRIBERS} {self._name} clients: close some.\n"
            )
        response = web.StreamResponse(headers={"Content-Type": self._content_type})
        self._count += 1
        try:
            await response.prepare(request)
            with suppress(ConnectionError, asyncio.TimeoutError):
                await play(response)
        finally:
            self._count -= 1
            if request.transport:
                request.transport.abort()
        return response
