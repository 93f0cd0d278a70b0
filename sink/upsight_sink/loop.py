"""The sink's one thread of control. All sockets and all state belong to it."""

import math
import queue
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

import zmq

from upsight_common.errors import InputError
from upsight_common.transport.address import Address
from upsight_common.transport.waker import Waker

Result = TypeVar("Result")


class Loop:
    def __init__(self) -> None:
        self._context = zmq.Context()
        self._context.linger = 0
        self._waker = Waker()
        self._poller = zmq.Poller()
        self._poller.register(self._waker.fileno(), int(zmq.POLLIN))
        self._readers: dict[object, Callable[[], None]] = {self._waker.fileno(): self._run_errands}
        self._errands = queue.SimpleQueue[Callable[[], object]]()

    def socket(self, kind: int) -> zmq.Socket[bytes]:
        """It is closed with the loop."""
        socket: zmq.Socket[bytes] = self._context.socket(kind)
        return socket

    def listen(self, socket: zmq.Socket[bytes], address: Address, read: Callable[[], None]) -> None:
        socket.ipv6 = address.is_ipv6
        try:
            socket.bind(address.endpoint)
        except zmq.ZMQError as error:
            in_use = error.errno == zmq.EADDRINUSE
            cure = (
                "is another sink running?" if in_use else "give an IP address of this machine, or * for all"
            )
            raise InputError(
                f"cannot listen at {address}: {zmq.strerror(error.errno or 0)}; {cure}"
            ) from None
        self.watch(socket, read)

    def watch(self, socket: zmq.Socket[bytes], read: Callable[[], None]) -> None:
        self._poller.register(socket, int(zmq.POLLIN))
        self._readers[socket] = read

    def call_soon(self, errand: Callable[[], object]) -> None:
        """The way in from other threads and from signal handlers."""
        self._errands.put(errand)
        self._waker.wake()

    def when_done(self, future: Future[Result], then: Callable[[Future[Result]], object]) -> None:
        future.add_done_callback(lambda done: self.call_soon(lambda: then(done)))

    def step(self, timeout: float) -> None:
        """Wait for something to happen, and handle it."""
        for source, _ in self._poller.poll(math.ceil(1000 * max(0, timeout))):
            self._readers[source]()

    def close(self) -> None:
        self._context.destroy()
        self._waker.close()

    def _run_errands(self) -> None:
        self._waker.drain()
        for _ in range(self._errands.qsize()):
            self._errands.get()()
