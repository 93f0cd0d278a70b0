"""The sink's one thread of control. All sockets and all state belong to it."""

import queue
import selectors
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from typing import Protocol, TypeVar, cast

import zmq

from upsight_common.transport.waker import Waker

Result = TypeVar("Result")

_EVENTS, _POLLIN = int(zmq.EVENTS), int(zmq.POLLIN)


class Selectable(Protocol):
    def fileno(self) -> int: ...


def _destroy(context: zmq.Context[zmq.Socket[bytes]], sockets: list[zmq.Socket[bytes]]) -> None:
    for socket in sockets:
        socket.close()
    context.term()


class Loop:
    def __init__(self) -> None:
        self._context = zmq.Context()
        self._context.linger = 0
        self._sockets: list[zmq.Socket[bytes]] = []
        # Collected together with its sockets, a context would wait for good for them to be closed.
        self._destroy = weakref.finalize(self, _destroy, self._context, self._sockets)
        self._waker = Waker()
        self.resources = ExitStack()
        """They are released with the loop."""
        self._selector = selectors.DefaultSelector()
        self._handlers: dict[object, Callable[[int], object]] = {}
        self._readers: dict[zmq.Socket[bytes], Callable[[], None]] = {}
        self.select(self._waker, selectors.EVENT_READ, lambda events: self._run_errands())
        self._errands = queue.SimpleQueue[Callable[[], object]]()

    def socket(self, kind: int) -> zmq.Socket[bytes]:
        """It is closed with the loop."""
        socket: zmq.Socket[bytes] = self._context.socket(kind)
        self._sockets.append(socket)
        return socket

    def watch(self, socket: zmq.Socket[bytes], read: Callable[[], None]) -> None:
        """Have `read` take each message that comes."""
        self._readers[socket] = read
        self.select(socket, selectors.EVENT_READ, lambda events: self.drain(socket))

    def drain(self, socket: zmq.Socket[bytes]) -> bool:
        """Read all the messages that a watched socket has. False if it had none."""
        had_some = False
        while cast(int, socket.get(_EVENTS)) & _POLLIN:
            self._readers[socket]()
            had_some = True
        return had_some

    def select(self, source: Selectable, events: int, handle: Callable[[int], object]) -> None:
        """Have `handle` called with those of `events` that happen. Before closing `source`, select none."""
        if events:
            (self._selector.modify if source in self._handlers else self._selector.register)(source, events)
            self._handlers[source] = handle
        elif self._handlers.pop(source, None):
            self._selector.unregister(source)

    def call_soon(self, errand: Callable[[], object]) -> None:
        """The way in from other threads and from signal handlers."""
        self._errands.put(errand)
        self._waker.wake()

    def when_done(self, future: Future[Result], then: Callable[[Future[Result]], object]) -> None:
        # A future keeps its callbacks. If `then` held its frame, only the garbage collector could free that.
        pending = [then]
        future.add_done_callback(lambda done: self.call_soon(partial(pending.pop(), done)))

    def step(self, timeout: float) -> None:
        """Wait for something to happen, and handle it."""
        # A ZeroMQ socket's descriptor signals only once, and any send may have taken that signal.
        is_busy = any(map(self.drain, self._readers))
        for key, events in self._selector.select(0 if is_busy else timeout):
            if handle := self._handlers.get(key.fileobj):
                handle(events)

    def close(self) -> None:
        self.resources.close()
        self._selector.close()
        self._destroy()
        self._waker.close()

    def _run_errands(self) -> None:
        self._waker.drain()
        for _ in range(self._errands.qsize()):
            self._errands.get()()
