"""The connections of one ZeroMQ socket, each at a bounded cost.

A socket that libzmq binds takes every connection, allocates whatever size a stranger announces, collects
parts without end, and cannot hang up. So the sink accepts connections itself, has the socket dial each one
privately, and relays the bytes, still encrypted, for as long as they stay within the limits.
"""

import errno
import logging
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from selectors import EVENT_READ
from uuid import uuid4

import zmq

from upsight_common.errors import InputError, MalformedError
from upsight_common.limits import MAX_HELD_BYTES
from upsight_common.logs import RateLimitedLog
from upsight_common.transport.address import Address, cause_of, origin_of
from upsight_common.transport.parts import send_parts
from upsight_sink.ingest.arrival import ask_for_times, receive_timed
from upsight_sink.ingest.pending import STRANGER_BYTES, Pending, most_pending
from upsight_sink.ingest.relay import Relay
from upsight_sink.ingest.zmtp import PartMeter
from upsight_sink.loop import Loop

log = logging.getLogger(__name__)

CHUNK_BYTES = 256 << 10
READ_AHEAD_BYTES = 8 << 10
"""Past the current part. It keeps a peer that sends tiny messages from holding up the loop for long."""
TRIFLE_BYTES = 64 << 10
"""Less than this is not weighed against what the key's other connections hold."""
FAREWELL_SECONDS = 0.1

_identities = (b"%d" % number for number in count())


@dataclass(eq=False)
class Connection:
    socket: socket.socket
    origin: str
    is_private: bool = False
    """Whether it came by an address that only the sink's own processes can reach."""
    identity: bytes = field(default_factory=_identities.__next__)
    """Its routing id, whatever the peer has chosen."""
    key: str | None = None
    """None until the handshake. Then the public key, or empty on a port without keys."""
    allowance: int = STRANGER_BYTES
    meter: PartMeter = field(default_factory=PartMeter)
    unsent: int = 0
    arrived: float = 0.0
    """When its latest bytes reached this machine."""
    relay: Relay | None = None
    resources: ExitStack = field(default_factory=ExitStack)

    @property
    def held(self) -> int:
        return self.meter.announced + self.unsent


class Listener:
    def __init__(
        self,
        loop: Loop,
        server: zmq.Socket[bytes],
        receive: Callable[[], None],
        opening: Callable[[Connection], None] = lambda connection: None,
        closed: Callable[[Connection], None] = lambda connection: None,
    ) -> None:
        """`receive` takes one message from `server`.

        `opening` may set the options of `server` for one connection. `closed` follows every `opening`.
        """
        self._loop, self._server = loop, server
        self._receive, self._opening, self._closed = receive, opening, closed
        self.connections: dict[bytes, Connection] = {}
        self.pending = Pending[Connection](most_pending(), self.close)
        """Discard from it a connection that is to stay."""
        self._listening: dict[socket.socket, Callable[[int], None]] = {}
        self._buffer = memoryview(bytearray(CHUNK_BYTES))
        self._warnings = RateLimitedLog(log)
        # Never, in effect. Told not to reconnect, libzmq would discard a peer's last messages.
        server.reconnect_ivl = 1 << 30
        # The loop takes all that it has relayed. And libzmq aborts if a heartbeat meets a full queue.
        server.rcvhwm = 0

    def open(self, address: Address, is_private: bool = False) -> None:
        try:
            listening = self._loop.resources.enter_context(address.listen())
        except OSError as error:
            in_use = error.errno == errno.EADDRINUSE
            cure = (
                "is another sink running?" if in_use else "give an IP address of this machine, or * for all"
            )
            raise InputError(f"cannot listen at {address}: {cause_of(error)}; {cure}") from None
        listening.setblocking(False)
        ask_for_times(listening)
        if not self._listening:
            self._loop.resources.callback(self._close_all)
            self._loop.watch(self._server, self._receive)
        self._listening[listening] = accept = partial(self._accept, listening, is_private)
        self._loop.select(listening, EVENT_READ, accept)

    def tick(self, now: float) -> None:
        self.pending.expire(now)
        for listening, accept in self._listening.items():
            self._loop.select(listening, EVENT_READ, accept)

    def send(self, connection: Connection, parts: Sequence[bytes]) -> bool:
        """For a ROUTER. False if the peer has gone, or takes nothing."""
        connection.unsent += sum(map(len, parts))
        if connection.held > TRIFLE_BYTES:
            self._limit_key(connection.key)
        if connection.identity not in self.connections:
            return False
        try:
            send_parts(self._server, [connection.identity, *parts])
        except zmq.ZMQError as error:
            if error.errno not in (zmq.EHOSTUNREACH, zmq.EAGAIN):
                raise
            self.close(connection)
            return False
        return True

    def close_soon(self, connection: Connection) -> None:
        """It is heard no more, but what was just sent has time to reach it."""
        connection.key = ""
        if connection.relay and connection.identity in self.connections:
            connection.relay.stop_reading(connection.socket)
            self.pending.add(connection, "leaving", FAREWELL_SECONDS)

    def close(self, connection: Connection) -> None:
        if self.connections.pop(connection.identity, None):
            self.pending.discard(connection)
            connection.resources.close()

    def _accept(self, listening: socket.socket, is_private: bool, events: int) -> None:
        """One at each turn of the loop, so that a flood leaves time for everybody else."""
        try:
            accepted, address = listening.accept()
        except (BlockingIOError, ConnectionError):
            return
        except OSError as error:
            # Until the next tick, or the loop would spin.
            self._loop.select(listening, 0, self._listening[listening])
            self._report_shortage(error)
            return
        connection = Connection(accepted, origin_of(address), is_private)
        self.connections[connection.identity] = connection
        self.pending.add(connection, ("silent", connection.origin))
        self._await(connection, accepted, self._dial)

    def _await(self, connection: Connection, end: socket.socket, then: Callable[..., None]) -> None:
        """Take `end` into the connection's care, and call `then` with both once it is readable."""

        def proceed(events: int) -> None:
            self._loop.select(end, 0, proceed)
            try:
                then(connection, end)
            except OSError as error:
                self.close(connection)
                if error.errno in (errno.EMFILE, errno.ENFILE):
                    self._report_shortage(error)

        connection.resources.enter_context(end).setblocking(False)
        connection.resources.callback(self._loop.select, end, 0, proceed)
        self._loop.select(end, EVENT_READ, proceed)

    def _dial(self, connection: Connection, peer: socket.socket) -> None:
        """Only now that the peer has spoken does it cost more than one descriptor."""
        if not peer.recv(1, socket.MSG_PEEK):
            raise ConnectionAbortedError
        self.pending.add(connection, ("speaking", connection.origin))
        rendezvous, endpoint = _private_address()
        self._await(connection, rendezvous, self._start_relay)
        self._opening(connection)
        self._server.connect(endpoint)
        # At a later turn, since whoever closes a connection may be in the midst of using its peer.
        connection.resources.callback(self._loop.call_soon, partial(self._forget, connection, endpoint))

    def _start_relay(self, connection: Connection, rendezvous: socket.socket) -> None:
        with rendezvous:
            inner = rendezvous.accept()[0]
        inner.setblocking(False)

        def ended(end: socket.socket) -> None:
            """When the peer has ended, libzmq is next, once it has passed on the last message."""
            if end is inner:
                self._loop.drain(self._server)
                self.close(connection)

        readers: dict[socket.socket, Callable[[], memoryview]] = {
            connection.socket: partial(self._read_peer, connection),
            inner: partial(self._read_server, connection, inner),
        }
        connection.relay = Relay(self._loop, readers, ended)
        connection.resources.callback(connection.relay.close)
        for end in readers:
            if end.family != socket.AF_UNIX:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)

    def _read_peer(self, connection: Connection) -> memoryview:
        meter, before = connection.meter, connection.meter.announced
        wanted = min(CHUNK_BYTES, meter.remaining + READ_AHEAD_BYTES)
        size, connection.arrived = receive_timed(connection.socket, self._buffer[:wanted])
        chunk = self._buffer[:size]
        try:
            meter.feed(chunk)
            if meter.announced > connection.allowance:
                raise MalformedError(f"it sent over {connection.allowance:,} bytes at once")
        except MalformedError as error:
            self._hang_up(connection, str(error))
        if meter.announced > before and connection.held > TRIFLE_BYTES:
            self._limit_key(connection.key)
        if connection.identity not in self.connections:
            raise BlockingIOError
        return chunk

    def _read_server(self, connection: Connection, inner: socket.socket) -> memoryview:
        size = inner.recv_into(self._buffer)
        connection.unsent = max(0, connection.unsent - size)
        return self._buffer[:size]

    def _limit_key(self, key: str | None) -> None:
        holders = [connection for connection in self.connections.values() if connection.key == key]
        while sum(holder.held for holder in holders) > MAX_HELD_BYTES:
            holders.remove(largest := max(holders, key=lambda holder: holder.held))
            self._hang_up(largest, f"over {MAX_HELD_BYTES:,} bytes were on their way, and most were its own")

    def _hang_up(self, connection: Connection, why: str) -> None:
        self._warnings.warn(why, f"hung up on a client at {connection.origin}: {why}")
        self.close(connection)

    def _forget(self, connection: Connection, endpoint: str) -> None:
        self._closed(connection)
        with suppress(zmq.ZMQError):
            self._server.disconnect(endpoint)

    def _report_shortage(self, error: OSError) -> None:
        self._warnings.warn("shortage", f"cannot take a connection: {error.strerror}; raise `ulimit -n`")
        self.pending.make_room()

    def _close_all(self) -> None:
        for connection in list(self.connections.values()):
            self.close(connection)


def _private_address() -> tuple[socket.socket, str]:
    """For one connection. Neither kind is a file, which a full disk would refuse or a cleaner remove."""
    if sys.platform == "linux":
        name = f"upsight-{uuid4().hex}"
        return socket.create_server(f"\0{name}", family=socket.AF_UNIX), f"ipc://@{name}"
    rendezvous = socket.create_server(("127.0.0.1", 0))
    return rendezvous, f"tcp://127.0.0.1:{rendezvous.getsockname()[1]}"
