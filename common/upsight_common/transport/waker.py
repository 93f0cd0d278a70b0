"""Waking a thread that waits on ZeroMQ sockets, which only that thread may touch."""

import socket
from contextlib import suppress


class Waker:
    """Register it with the poller. `wake` is safe from any thread and in a signal handler."""

    def __init__(self) -> None:
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)

    def fileno(self) -> int:
        return self._reader.fileno()

    def wake(self) -> None:
        with suppress(OSError):  # Full means that a wake-up is pending; closed, that nobody sleeps.
            self._writer.send(b"\0")

    def drain(self) -> None:
        with suppress(BlockingIOError):
            self._reader.recv(4096)

    def close(self) -> None:
        self._reader.close()
        self._writer.close()
