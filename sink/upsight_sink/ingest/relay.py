"""Copying between a peer's socket and libzmq's, on the loop, with no queue of its own."""

import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from selectors import EVENT_READ, EVENT_WRITE

from upsight_sink.loop import Loop


class Relay:
    """What one end cannot take yet is kept, and until it has, the other end is not read."""

    def __init__(
        self,
        loop: Loop,
        readers: dict[socket.socket, Callable[[], memoryview]],
        ended: Callable[[socket.socket], None],
    ) -> None:
        """`readers` has the two ends. Each gives its end's next bytes, or none at the end of the stream."""
        first, second = readers
        self._loop, self._readers, self._ended = loop, readers, ended
        self._other = {first: second, second: first}
        self._unsent: dict[socket.socket, bytes] = {}
        self._watch()

    def stop_reading(self, end: socket.socket) -> None:
        self._readers.pop(end, None)
        self._watch()

    def close(self) -> None:
        self._readers, self._unsent = {}, {}
        self._watch()
        for end in self._other:
            end.close()
        self._other = {}

    def _ready(self, end: socket.socket, events: int) -> None:
        if events & EVENT_WRITE and end in self._unsent:
            self._send(end, memoryview(self._unsent.pop(end)))
            self._watch()
        if events & EVENT_READ and self._is_read(end):
            self._copy(end, self._other[end])

    def _copy(self, source: socket.socket, target: socket.socket) -> None:
        try:
            chunk = self._readers[source]()
        except BlockingIOError:
            return
        except OSError:
            chunk = memoryview(b"")
        if chunk:
            self._send(target, chunk)
            return
        self.stop_reading(source)
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)
        self._ended(source)

    def _send(self, target: socket.socket, chunk: memoryview) -> None:
        try:
            sent = target.send(chunk)
        except BlockingIOError:
            sent = 0
        except OSError:
            return  # Reading that end will show that it has gone, after all that it sent before.
        if sent < len(chunk):
            self._unsent[target] = bytes(chunk[sent:])
            self._watch()

    def _is_read(self, end: socket.socket) -> bool:
        return end in self._readers and self._other[end] not in self._unsent

    def _watch(self) -> None:
        for end in self._other:
            events = EVENT_READ * self._is_read(end) | EVENT_WRITE * (end in self._unsent)
            self._loop.select(end, events, partial(self._ready, end))
