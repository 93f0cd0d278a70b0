"""The HTTP port's connections, each at a bounded cost. Those that have been let in are counted apart."""

import asyncio
import asyncio.sslproto
import math
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from upsight_common.transport.address import origin_of
from upsight_sink.ingest.pending import STRANGER_BYTES, Pending, most_pending
from upsight_sink.outputs.http.access import OPEN_PATH

MOST_CONNECTIONS = 384
"""That have been let in."""
MOST_STRANGERS = 128
REQUEST_BYTES = 256 << 10
"""All that may follow the head of a request that was let in, until the next is."""
READ_BYTES = 4 << 10
"""So little that a request is let in before its body has used up a stranger's allowance."""
UNSENT_BYTES = 16 << 10
"""Left to itself the kernel would queue megabytes of stale frames for a slow client."""


class _Connection(socket.socket):
    """It counts below TLS and the parser, either of which would buffer far more."""

    def __init__(
        self,
        accepted: socket.socket,
        spoke: Callable[["_Connection"], None],
        closed: Callable[["_Connection"], None],
    ) -> None:
        super().__init__(fileno=accepted.detach())
        self.allowance = STRANGER_BYTES
        self._report_bytes, self._report_close = spoke, closed

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        chunk = super().recv(min(size, READ_BYTES), flags)
        self._spend(len(chunk))
        return chunk

    def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        size = super().recv_into(buffer, min(nbytes or len(buffer), READ_BYTES), flags)
        self._spend(size)
        return size

    def hang_up(self) -> None:
        """Its transport notices, and closes it."""
        self.allowance = 0
        with suppress(OSError):
            self.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._report_close(self)
        super().close()

    def _spend(self, size: int) -> None:
        self.allowance -= size
        if self.allowance < 0:
            raise ConnectionAbortedError
        if size:
            self._report_bytes(self)


class HttpListener(socket.socket):
    def __init__(self, bound: socket.socket) -> None:
        super().__init__(fileno=bound.detach())
        if hasattr(socket, "TCP_NOTSENT_LOWAT"):
            self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, UNSENT_BYTES)
        self._connections: dict[int, _Connection] = {}
        self._silent: dict[_Connection, str] = {}
        self._strangers = Pending(min(MOST_STRANGERS, 4 * most_pending()), _Connection.hang_up)
        self._idle = Pending(MOST_CONNECTIONS, _Connection.hang_up)
        self._busy = 0

    async def serve(self, runner: web.AppRunner, **options: Any) -> None:
        # asyncio would set 256 KiB aside for each TLS connection, though none reads so much at a time.
        asyncio.sslproto.SSLProtocol.max_size = READ_BYTES
        # It accepts as many at a time as the backlog, and would evict them before reading any.
        await web.SockSite(runner, self, backlog=1, **options).start()
        self.listen(socket.SOMAXCONN)
        self._expire()

    def accept(self) -> tuple[socket.socket, object]:
        accepted, address = super().accept()
        connection = _Connection(accepted, self._heard, self._forget)
        self._connections[connection.fileno()] = connection
        self._silent[connection] = origin = origin_of(address)
        self._strangers.add(connection, ("silent", origin))
        return connection, address

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """For requests that have passed the check of access."""
        if request.path == OPEN_PATH:
            response = await handler(request)
            response.force_close()  # It stays a stranger's connection, which may be cut at any time.
            return response
        end = request.get_extra_info("socket")
        connection = self._connections.get(end.fileno()) if end else None
        if connection is None or self._busy >= MOST_CONNECTIONS:
            raise web.HTTPServiceUnavailable(
                text=f"The sink is at its limit of {MOST_CONNECTIONS} requests at once: close some.\n"
            )
        self._strangers.discard(connection)
        self._idle.discard(connection)
        connection.allowance = REQUEST_BYTES
        self._busy += 1
        if self._busy + len(self._idle) > MOST_CONNECTIONS:
            self._idle.make_room()
        try:
            return await handler(request)
        finally:
            self._busy -= 1
            if connection.fileno() >= 0:
                self._idle.add(connection, None, math.inf)

    def _heard(self, connection: _Connection) -> None:
        if origin := self._silent.pop(connection, None):
            self._strangers.add(connection, ("speaking", origin))

    def _forget(self, connection: _Connection) -> None:
        self._connections.pop(connection.fileno(), None)
        self._silent.pop(connection, None)
        self._strangers.discard(connection)
        self._idle.discard(connection)

    def _expire(self) -> None:
        self._strangers.expire(time.monotonic())
        asyncio.get_running_loop().call_later(1, self._expire)
