"""The listening end of a link: one socket, and a session with each peer that has said hello."""

import logging
import time
from dataclasses import dataclass
from typing import Protocol

import zmq

from upsight_common.errors import MalformedError
from upsight_common.limits import MAX_PART_BYTES, MAX_STREAMS
from upsight_common.logs import RateLimitedLog
from upsight_common.media.codecs import Codec
from upsight_common.transport import wire
from upsight_common.transport.address import Address
from upsight_common.transport.keys import Grant
from upsight_common.transport.parts import receive_parts, send_parts
from upsight_common.transport.session import Session
from upsight_sink.ingest.authenticator import Authenticator
from upsight_sink.loop import Loop

log = logging.getLogger(__name__)

FORGET_SECONDS = 60.0
"""Long, because a peer is silent for as long as one of its frames is crawling over a slow link."""


@dataclass(eq=False)
class Peer:
    identity: bytes
    origin: str
    session: Session
    hello: wire.Hello
    grant: Grant | None
    """None on a port that needs no keys."""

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
        self._loop, self._authenticator, self._role, self._host = loop, authenticator, role, host
        self._address = Address.parse(endpoint)
        self._key = authenticator.key_for(self._address, role)
        self._peers: dict[bytes, Peer] = {}
        self._warnings = RateLimitedLog(log)
        self._socket = socket = loop.socket(zmq.ROUTER)
        socket.router_mandatory = True  # Sending is how we learn that a peer has gone.
        socket.maxmsgsize = MAX_PART_BYTES
        socket.sndhwm, socket.rcvhwm = 4 * MAX_STREAMS, 100
        socket.handshake_ivl = 5000
        socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, int(FORGET_SECONDS)

    def open(self) -> None:
        self._report_failures = self._authenticator.protect(self._socket, self._role, self._key)
        self._loop.listen(self._socket, self._address, self._receive)

    def send(self, peer: Peer, message: wire.Message, codec: Codec | None = None) -> bool:
        """False if the peer turns out to be gone."""
        if self._post(peer.identity, peer.session.write(message, time.monotonic(), codec)):
            return True
        self._remove(peer)
        return False

    def dismiss(self, peer: Peer, why: str) -> None:
        self._remove(peer)
        self._refuse(peer.identity, peer, why)

    def tick(self, now: float) -> None:
        self._report_failures()
        grants = self._authenticator.keyring.grants() if self._key else {}
        for peer in list(self._peers.values()):
            if peer.grant and grants.get(peer.grant.public) != peer.grant:
                self.dismiss(peer, f"key {peer.grant.name} was revoked")
            elif now - peer.session.heard > FORGET_SECONDS:
                self._remove(peer)
            elif now >= peer.session.next_beat():
                self.send(peer, wire.BEAT)

    def _receive(self) -> None:
        try:
            identity = self._socket.recv(zmq.NOBLOCK)
        except zmq.Again:
            return
        parts, header = receive_parts(self._socket)
        self._handle(identity, header, parts)

    def _handle(self, identity: bytes, header: zmq.Frame, parts: list[bytes]) -> None:
        now, peer = time.monotonic(), self._peers.get(identity)
        # A client chooses its own routing id, so only the key says who is speaking.
        public = _property(header, "User-Id") if self._key else ""
        if peer and peer.grant and peer.grant.public != public:
            self._remove(peer)
            peer = None
        session = peer.session if peer else Session(now)
        origin = peer.origin if peer else _property(header, "Peer-Address") or "this machine"
        sender = peer or f"a client at {origin}"
        try:
            message = session.read(parts, now)
            if isinstance(message, wire.Hello):
                if peer:
                    self._remove(peer)
                    return self._handle(identity, header, parts)
                grant = self._authenticator.keyring.grants().get(public) if self._key else None
                return self._greet(Peer(identity, origin, session, message, grant))
            if peer is None:
                return self._refuse(identity, sender, "this connection has no session; start with a hello")
            self._host.received(peer, message, sum(map(len, parts)))
        except MalformedError as error:
            self._authenticator.rejected["malformed"] += 1
            self._warnings.warn((origin, "malformed"), f"dropped a message from {sender}: {error}")
            if peer is None:
                self._post(identity, session.write(wire.Refusal(message=str(error)[:1000]), now))
        if peer and now >= session.next_beat():
            self.send(peer, wire.BEAT)
        return None

    def _greet(self, peer: Peer) -> None:
        if why := self._objection(peer):
            self._refuse(peer.identity, peer, why)
        elif self.send(peer, wire.Welcome()) and not peer.hello.probe:
            self._peers[peer.identity] = peer
            self._host.joined(peer)

    def _objection(self, peer: Peer) -> str | None:
        if peer.hello.role != self._role:
            return f"this port is for {self._role}s; {peer.hello.role}s connect to the sink's other one"
        if self._key and peer.grant is None:
            return "the key was revoked"
        for stream in peer.hello.streams:
            if peer.grant and not peer.may_use(stream):
                own = ", ".join(peer.grant.streams)
                return f"key {peer.grant.name} is not for stream {stream}, only for {own}"
        return None if peer.hello.probe else self._host.objection(peer)

    def _refuse(self, identity: bytes, sender: Peer | str, why: str) -> None:
        self._authenticator.rejected["refused"] += 1
        self._warnings.warn((str(sender), why), f"refused {sender}: {why}")
        now = time.monotonic()
        self._post(identity, Session(now).write(wire.Refusal(message=why[:1000]), now))

    def _post(self, identity: bytes, parts: list[bytes]) -> bool:
        try:
            send_parts(self._socket, [identity, *parts])
        except zmq.ZMQError as error:
            if error.errno not in (zmq.EHOSTUNREACH, zmq.EAGAIN):
                raise
            return False
        return True

    def _remove(self, peer: Peer) -> None:
        if self._peers.get(peer.identity) is peer:
            del self._peers[peer.identity]
            self._host.left(peer)


def _property(part: zmq.Frame, name: str) -> str:
    try:
        return str(part.get(name))
    except zmq.ZMQError:
        return ""
