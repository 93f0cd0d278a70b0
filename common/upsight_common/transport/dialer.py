"""The dialling end of a link: it stays connected to a sink through anything, on a thread of its own."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from uuid import uuid4

import zmq
from zmq.utils.monitor import recv_monitor_message

from upsight_common.errors import MalformedError
from upsight_common.limits import MAX_PART_BYTES
from upsight_common.logs import RateLimitedLog
from upsight_common.transport import wire
from upsight_common.transport.keys import add_command
from upsight_common.transport.parts import receive_parts, send_parts
from upsight_common.transport.session import Padding, Session
from upsight_common.transport.target import Target
from upsight_common.transport.waker import Waker

log = logging.getLogger(__name__)

PATIENCE, MOST_PATIENCE = 2.0, 32.0
"""Seconds of silence after which a connection counts as dead."""
LONG_PATIENCE = 15.0
"""A stall is sat out by a recorder, whose frames go with its connection, and where no link could be dead."""
PAUSE = 0.25


class Client:
    """What a link is for. Override what you need; every call comes on the dialer's thread."""

    def connected(self, session: Session) -> None:
        """The sink has said welcome."""

    def disconnected(self) -> None:
        """A connection, or an attempt at one, is over."""

    def received(self, message: wire.Message, session: Session) -> None:
        """Anything that the sink says after its welcome."""

    def next_message(self, session: Session) -> wire.Message | Padding | None:
        """Asked at every turn of the link, until there is none."""
        return None

    def next_turn(self, session: Session) -> float:
        """When to ask again, even if nothing happens."""
        return math.inf


class _HangUpError(Exception):
    """This connection is over."""


@contextmanager
def _events_of(socket: zmq.Socket[bytes]) -> Iterator[zmq.Socket[bytes]]:
    # The default address is named after a file descriptor, which the next socket takes over.
    with socket.get_monitor_socket(addr=f"inproc://events-{uuid4()}") as events:
        try:
            yield events
        finally:
            socket.disable_monitor()  # libzmq would wait for good to report an event to a closed reader.


class Dialer:
    """Each connection gets a new socket, so nothing queued for one is ever replayed on the next."""

    def __init__(
        self, target: Target, hello: wire.Hello, client: Client, ceiling: float | None = None
    ) -> None:
        self._target, self._hello, self._client, self._ceiling = target, hello, client, ceiling
        self.problem: str | None = f"no sink has answered at {target.address}"
        """Why there is no link, while there is none."""
        self._patience = PATIENCE
        self._warnings = RateLimitedLog(log)
        self._complained = False
        self._waker = Waker()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="upsight-link", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        """The client may have something to send."""
        self._waker.wake()

    def close(self) -> None:
        self._closing.set()
        self._waker.wake()
        self._thread.join()

    def _run(self) -> None:
        with zmq.Context() as context, closing(self._waker):
            context.linger = 0
            while not self._closing.is_set():
                try:
                    with context.socket(zmq.DEALER) as socket, _events_of(socket) as events:
                        self._dial(socket, events)
                        self._converse(socket, events)
                except (_HangUpError, zmq.ZMQError) as reason:
                    self.problem = str(reason)
                    if not self._closing.is_set():
                        self._complain(self.problem)
                except Exception as error:  # If this thread died, its program would run on, mute for good.
                    self.problem = f"the link failed: {error}"
                    self._warnings.warn("failure", self.problem, error)
                self._client.disconnected()
                self._closing.wait(PAUSE)

    def _dial(self, socket: zmq.Socket[bytes], events: zmq.Socket[bytes]) -> None:
        address, key = self._target.address, self._target.key
        socket.ipv6 = address.is_ipv6
        socket.maxmsgsize = MAX_PART_BYTES
        # The system's own retries back off to minutes, and would miss the end of a partition.
        socket.connect_timeout = 1000
        socket.handshake_ivl = 5000
        if key:
            socket.curve_serverkey = key.sink.encode()
            socket.curve_publickey, socket.curve_secretkey = key.public.encode(), key.secret.encode()
        socket.connect(address.endpoint)
        started, poller = time.monotonic(), self._poller(events)
        while True:
            if events not in self._wait(poller, PATIENCE):
                event = None
            elif (event := recv_monitor_message(events)["event"]) == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                return
            if event == zmq.EVENT_HANDSHAKE_FAILED_AUTH and key:
                raise _HangUpError(
                    f"the sink at {address} does not accept key {key.name}: it was revoked, or is for the "
                    f"sink's other port. On the sink, make a new one: {add_command(key.name, key.role)}"
                )
            if event in (zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL, zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL):
                raise _HangUpError(self._about_handshake())
            if time.monotonic() - started > PATIENCE:
                self.problem = f"no sink answers at {address}"
                self._complain(self.problem)

    def _about_handshake(self) -> str:
        address, key = self._target.address, self._target.key
        if key:
            return (
                f"the handshake with {address} failed: key {key.name} was made for another sink, or this one "
                "takes no keys there, or the link broke"
            )
        command = add_command("NAME", self._hello.role)
        return (
            f"the handshake with {address} failed: if the sink there needs a key, make one on it: {command}"
        )

    def _converse(self, socket: zmq.Socket[bytes], events: zmq.Socket[bytes]) -> None:
        started = time.monotonic()
        is_ipc = self._target.address.endpoint.startswith("ipc:")
        session, poller = Session(started, self._ceiling, is_ipc), self._poller(socket, events)
        least_patience = LONG_PATIENCE if is_ipc or self._hello.complete else 0
        welcome = False

        def say(message: wire.Message | Padding) -> None:
            send_parts(socket, session.write(message, time.monotonic()))

        say(self._hello)
        while True:
            deadline = session.heard + max(self._patience, least_patience)
            ready = self._wait(
                poller, min(deadline, session.next_beat(), self._client.next_turn(session)) - time.monotonic()
            )
            if socket in ready:
                message = self._hear(socket, session)
                if isinstance(message, wire.Welcome):
                    welcome = True
                    self._greet(session)
                    say(wire.BEAT)  # The sink's first clock sample, before any frame can delay it.
                elif welcome:
                    self._client.received(message, session)
            elif events in ready and recv_monitor_message(events)["event"] == zmq.EVENT_DISCONNECTED:
                raise _HangUpError(f"the sink at {self._target.address} has gone")
            elif time.monotonic() > deadline:
                # Silence from the start can be one frame on a very slow link: the next try waits longer.
                from_the_start = welcome and session.heard - started < PATIENCE
                self._patience = min(2 * self._patience, MOST_PATIENCE) if from_the_start else PATIENCE
                raise _HangUpError(f"the sink at {self._target.address} has fallen silent")
            # Acknowledgements come in bursts, and only the last of one tells the truth about the link.
            while welcome and not socket.poll(0) and (answer := self._client.next_message(session)):
                say(answer)
            if time.monotonic() >= session.next_beat():
                say(wire.BEAT)

    def _hear(self, socket: zmq.Socket[bytes], session: Session) -> wire.Message:
        try:
            message = session.read(receive_parts(socket)[0], time.monotonic())
        except wire.VersionError as error:
            raise _HangUpError(f"the sink at {self._target.address}: {error}") from None
        except MalformedError as error:
            self._warnings.warn("malformed", f"dropped a message from {self._target.address}: {error}")
            return wire.BEAT
        if isinstance(message, wire.Refusal):
            raise _HangUpError(f"the sink at {self._target.address} refuses: {message.message}")
        return message

    def _greet(self, session: Session) -> None:
        if self._complained or self._hello.role == "node":
            log.info("connected to the sink at %s", self._target.address)
        self.problem, self._complained = None, False
        self._warnings.forget()
        self._client.connected(session)

    def _complain(self, problem: str) -> None:
        self._complained = True
        if not self._hello.probe:
            self._warnings.warn(problem, f"{problem}; trying again")

    def _poller(self, *sockets: zmq.Socket[bytes]) -> zmq.Poller:
        poller = zmq.Poller()
        for source in (*sockets, self._waker.fileno()):
            poller.register(source, int(zmq.POLLIN))
        return poller

    def _wait(self, poller: zmq.Poller, seconds: float) -> dict[object, int]:
        ready = dict(poller.poll(math.ceil(1000 * max(0, seconds))))
        if self._waker.fileno() in ready:
            self._waker.drain()
        if self._closing.is_set():
            raise _HangUpError("the link is closed")
        return ready
