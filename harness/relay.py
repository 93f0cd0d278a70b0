"""A link on loopback, for tests that need no root: it can be thin, long or cut."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Queue

SEGMENT = 1448
"""Bytes that a link of limited rate carries at a time, as Ethernet does."""
CATCH_UP = 0.01
"""Seconds of idleness that a link may make up for, so that a thread's late waking costs no rate."""


@dataclass
class _Direction:
    """One bottleneck, which all connections share."""

    bytes: int = 0
    busy_until: float = 0.0
    lock: threading.Lock = field(default_factory=threading.Lock)


class Relay:
    """A TCP link to `address`, on loopback or ipc. Connect to `relay.address` instead.

    `rate`, in bits a second each way, and `round_trip`, in seconds, may be assigned at any time. What the
    link cannot carry yet waits in the kernel's buffers, as in a deep queue; nothing is lost. Clearing
    `passing` cuts the link without either end being told, as a partition does.
    """

    def __init__(self, address: str, rate: float | None = None, round_trip: float = 0.0) -> None:
        self.rate, self.round_trip = rate, round_trip
        self.passing = threading.Event()
        self.passing.set()
        self._target = address
        self._up, self._down = _Direction(), _Direction()
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self.address = f"tcp://127.0.0.1:{self._sockets[0].getsockname()[1]}"
        _start(self._accept)

    @property
    def bytes_up(self) -> int:
        """What the link has carried towards `address`."""
        return self._up.bytes

    @property
    def bytes_down(self) -> int:
        return self._down.bytes

    def close(self) -> None:
        self.rate, self.round_trip = None, 0.0
        self.passing.set()
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                near = self._sockets[0].accept()[0]
                try:
                    far = _connect(self._target)
                except OSError:
                    near.close()
                    continue
                near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets += [near, far]
                for source, target, direction in (near, far, self._up), (far, near, self._down):
                    in_flight = Queue[tuple[float, bytes]](maxsize=1024)
                    _start(self._transmit, source, direction, in_flight)
                    _start(self._deliver, in_flight, target)

    def _transmit(
        self, source: socket.socket, direction: _Direction, in_flight: Queue[tuple[float, bytes]]
    ) -> None:
        with suppress(OSError):
            while (data := source.recv(1 << 16)) and self.passing.wait():
                while data:
                    rate = self.rate
                    piece, data = (data[:SEGMENT], data[SEGMENT:]) if rate else (data, b"")
                    with direction.lock:
                        start = max(direction.busy_until, time.monotonic() - CATCH_UP)
                        end = direction.busy_until = start + (8 * len(piece) / rate if rate else 0)
                        direction.bytes += len(piece)
                    _sleep_until(end)
                    in_flight.put((time.monotonic() + self.round_trip / 2, piece))
        in_flight.put((0.0, b""))

    def _deliver(self, in_flight: Queue[tuple[float, bytes]], target: socket.socket) -> None:
        while True:
            due, data = in_flight.get()
            _sleep_until(due)
            self.passing.wait()
            with suppress(OSError):
                if data:
                    target.sendall(data)
                else:
                    target.shutdown(socket.SHUT_RDWR)
            if not data:
                return


def _connect(address: str) -> socket.socket:
    if address.startswith("ipc://"):
        far = socket.socket(socket.AF_UNIX)
        far.connect(address.removeprefix("ipc://"))
    else:
        far = socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])))
        far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return far


def _start(job: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=job, args=arguments, daemon=True).start()


def _sleep_until(moment: float) -> None:
    if (left := moment - time.monotonic()) > 0:
        time.sleep(left)
