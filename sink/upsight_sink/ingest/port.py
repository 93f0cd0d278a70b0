"""The listening end of a link: one socket, and a session with each peer that has said hello."""

import logging
import time
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import zmq

from upsight_common.errors import MalformedError
from upsight_common.limits import MAX_HEADER_BYTES, MAX_HELD_BYTES, MAX_PART_BYTES, MAX_STREAMS
from upsight_common.logs import RateLimitedLog
from upsight_common.transport import wire
from upsight_common.transport.address import Address
from upsight_common.transport.keys import Grant
from upsight_common.transport.parts import receive_parts
from upsight_common.transport.session import Session
from upsight_sink.ingest.authenticator import Authenticator, Handshake
from upsight_sink.ingest.listener import Connection, Listener
from upsight_sink.loop import Loop

log = logging.getLogger(__name__)

FORGET_SECONDS = 60.0
"""Long, because a peer is silent for as long as one of its frames is crawling over a slow link."""
ALLOWANCE = {"node": MAX_HELD_BYTES, "viewer": 8 * MAX_HEADER_BYTES}
"""Bytes that one connection may have on their way to the sink. A viewer sends only a hello and beats."""


@dataclass(eq=False)
class Peer:
    connection: Connection
    session: Session
    hello: wire.Hello
    grant: Grant | None
    """None on a port that needs no keys."""

    @property
    def origin(self) -> str:
        return self.connection.origin

    def __str__(self) -> str:
        return f"a {self.hello.role} at {self.origin}"

    def may_use(self, stream: str) -> bool:
        return self.grant is None or self.grant.allows(stream)


class Host(Protocol):
    """What a port is for."""

    def objection(self, peer: Peer) -> str | None:
        """Why `peer` cannot join."""

    def joined(self, peer: Peer) -> None: ...

    def received(self, peer: Peer, message: wire.Message, size: int) -> None: ...

    def left(self, peer: Peer) -> None: ...


class Port:
    def __init__(
        self, loop: Loop, authenticator: Authenticator, role: wire.Party, endpoint: str, host: Host
    ) -> None:
        self._authenticator, self._role, self._host = authenticator, role, host
        self._address = Address.parse(endpoint)
        self._key = authenticator.key_for(self._address, role)
        self._connections: dict[bytes, Connection] = {}
        self._peers: dict[Connection, Peer] = {}
        self._warnings = RateLimitedLog(log)
        self._socket = socket = loop.socket(zmq.ROUTER)
        socket.router_mandatory = True
        socket.maxmsgsize, socket.sndhwm = MAX_PART_BYTES, 4 * MAX_STREAMS
        if self._key:
            socket.curve_secretkey = self._key.secret.encode()
        self._listener = Listener(loop, socket, self._receive, self._opening, self._closed)

    def open(self) -> None:
        self._listener.open(self._address)

    def open_private(self, address: Address) -> None:
        self._listener.open(address, is_private=True)

    def send(self, peer: Peer, message: wire.Message) -> bool:
        """False if the peer turns out to be gone."""
        if self._listener.send(peer.connection, peer.session.write(message, time.monotonic())):
            return True
        self._remove(peer)
        return False

    def dismiss(self, peer: Peer, why: str) -> None:
        self._remove(peer)
        self._refuse(peer.connection, peer, why)

    def tick(self, now: float) -> None:
        self._listener.tick(now)
        grants = self._authenticator.keyring.grants() if self._key else {}
        for peer in list(self._peers.values()):
            if peer.grant and grants.get(peer.grant.public) != peer.grant:
                self.dismiss(peer, f"key {peer.grant.name} was revoked")
            elif now - peer.session.heard > FORGET_SECONDS:
                self._remove(peer)
            elif now >= peer.session.next_beat():
                self.send(peer, wire.BEAT)
        for connection in list(self._listener.connections.values()):
            if connection.key and connection.key not in grants:
                self._listener.close_soon(connection)

    def _opening(self, connection: Connection) -> None:
        self._connections[connection.identity] = connection
        self._socket.connect_routing_id = self._socket.zap_domain = connection.identity
        succeeded = partial(self._authenticated, connection)
        self._socket.curve_server = needs_key = self._needs_key(connection)
        handshake = Handshake(self._role, needs_key, connection.origin, succeeded)
        self._authenticator.expect(connection.identity, handshake)

    def _needs_key(self, connection: Connection) -> bool:
        return self._key is not None and not connection.is_private

    def _authenticated(self, connection: Connection, public: str) -> None:
        connection.key, connection.allowance = public, ALLOWANCE[self._role]
        self._await_hello(connection)

    def _await_hello(self, connection: Connection) -> None:
        if connection.identity in self._listener.connections:
            self._listener.pending.add(connection, ("authenticated", connection.key))

    def _closed(self, connection: Connection) -> None:
        del self._connections[connection.identity]
        self._authenticator.conclude(connection.identity)
        if peer := self._peers.get(connection):
            self._remove(peer)

    def _receive(self) -> None:
        connection = self._connections.get(self._socket.recv())
        parts, _ = receive_parts(self._socket)
        if connection:
            connection.meter.reset()
            self._handle(connection, parts)

    def _handle(self, connection: Connection, parts: list[bytes]) -> None:
        now, peer, origin = time.monotonic(), self._peers.get(connection), connection.origin
        session = peer.session if peer else Session(now)
        sender = peer or f"a client at {origin}"
        try:
            message = session.read(parts, now, connection.arrived)
            if isinstance(message, wire.Hello):
                if peer:
                    self._remove(peer)
                    return self._handle(connection, parts)
                grant = self._authenticator.keyring.grants().get(connection.key or "") if self._key else None
                return self._greet(Peer(connection, session, message, grant))
            if peer is None:
                return self._refuse(connection, sender, "this connection has no session; start with a hello")
            if not peer.hello.probe:
                self._host.received(peer, message, sum(map(len, parts)))
        except MalformedError as error:
            self._authenticator.rejected["malformed"] += 1
            self._warnings.warn((origin, "malformed"), f"dropped a message from {sender}: {error}")
            if peer is None:
                self._listener.send(connection, session.write(wire.Refusal(message=str(error)[:1000]), now))
        if peer and now >= session.next_beat():
            self.send(peer, wire.BEAT)
        return None

    def _greet(self, peer: Peer) -> None:
        if why := self._objection(peer):
            self._refuse(peer.connection, peer, why)
        elif self.send(peer, wire.Welcome()):
            self._peers[peer.connection] = peer
            if not peer.hello.probe:  # A probe gets acknowledgements until its time is up, and nothing else.
                self._listener.pending.discard(peer.connection)
                self._host.joined(peer)

    def _objection(self, peer: Peer) -> str | None:
        if peer.hello.role != self._role:
            return f"this port is for {self._role}s; {peer.hello.role}s connect to the sink's other one"
        if self._needs_key(peer.connection) and peer.grant is None:
            return "the key was revoked"
        for stream in peer.hello.streams:
            if peer.grant and not peer.may_use(stream):
                own = ", ".join(peer.grant.streams)
                return f"key {peer.grant.name} is not for stream {stream}, only for {own}"
        return None if peer.hello.probe else self._host.objection(peer)

    def _refuse(self, connection: Connection, sender: Peer | str, why: str) -> None:
        self._authenticator.rejected["refused"] += 1
        self._warnings.warn((str(sender), why), f"refused {sender}: {why}")
        now = time.monotonic()
        self._listener.send(connection, Session(now).write(wire.Refusal(message=why[:1000]), now))

    def _remove(self, peer: Peer) -> None:
        if self._peers.get(peer.connection) is peer:
            del self._peers[peer.connection]
            if not peer.hello.probe:
                self._await_hello(peer.connection)
                self._host.left(peer)
