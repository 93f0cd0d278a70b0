"""The nodes' port: who owns which stream's name, which frames are let in, and which streams are online."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from upsight_common.errors import MalformedError
from upsight_common.frames import Frame
from upsight_common.limits import MAX_STREAMS
from upsight_common.logs import RateLimitedLog
from upsight_common.transport import wire
from upsight_common.transport.drops import Gate
from upsight_sink.ingest.authenticator import Authenticator
from upsight_sink.ingest.port import Peer, Port
from upsight_sink.loop import Loop
from upsight_sink.outputs.output import Output
from upsight_sink.pipeline.scheduler import Scheduler
from upsight_sink.statistics import Statistics, Stream

log = logging.getLogger(__name__)

TAKEOVER_SECONDS = 1.5
"""A node that lost its power never hangs up. After this much silence, its name is free."""
OFFLINE_SECONDS, OFFLINE_PERIODS = 2.0, 5


@dataclass(eq=False)
class _Feed:
    stream: Stream
    gate: Gate
    node: Peer | None = None
    period: float = 0.0


class NodeServer:
    def __init__(
        self,
        loop: Loop,
        authenticator: Authenticator,
        statistics: Statistics,
        scheduler: Scheduler,
        outputs: Sequence[Output],
        endpoint: str,
    ) -> None:
        self.port = Port(loop, authenticator, "node", endpoint, self)
        self._statistics, self._scheduler, self._outputs = statistics, scheduler, outputs
        self._feeds: dict[str, _Feed] = {}
        self._warnings = RateLimitedLog(log)

    def objection(self, peer: Peer) -> str | None:
        if len(peer.hello.streams) != 1 or peer.hello.run is None:
            return "a node's hello names one stream and a run"
        (name,) = peer.hello.streams
        if name not in self._feeds:
            full = sum(feed.node is not None for feed in self._feeds.values()) >= MAX_STREAMS
            return f"the sink is at its limit of {MAX_STREAMS} streams" if full else None
        rival = self._feeds[name].node
        if (
            rival
            and rival.hello.run != peer.hello.run
            and time.monotonic() - rival.session.heard < TAKEOVER_SECONDS
            and self.port.send(rival, wire.BEAT)
        ):
            return f"another node, at {rival.origin}, is publishing {name}; give each node its own name"
        return None

    def joined(self, peer: Peer) -> None:
        (name,) = peer.hello.streams
        feed = self._feeds.get(name) or self._create(name)
        if feed.node:
            self.port.dismiss(feed.node, f"a newer connection has taken over {name}")
        feed.node = peer

    def left(self, peer: Peer) -> None:
        feed = self._feeds[peer.hello.streams[0]]
        feed.node = None
        self._set_online(feed.stream, False, "its node has gone")

    def received(self, peer: Peer, message: wire.Message, size: int) -> None:
        if not isinstance(message, Frame):
            return
        if (message.stream, message.run) != (peer.hello.streams[0], peer.hello.run):
            raise MalformedError("a frame names another stream or run than its node's hello")
        if "enhanced" in message.pictures:
            raise MalformedError("a node sent an image in the role enhanced")
        feed, session = self._feeds[message.stream], peer.session
        stream = feed.stream
        stream.received_bytes += size
        frame = feed.gate.admit(
            replace(message, treatment=None) if message.treatment else message, session.is_late
        )
        if frame is None:
            return
        feed.period = session.heard - stream.last_arrival if stream.received else 0.0
        stream.received, stream.last_arrival = stream.received + 1, session.heard
        if session.clock.offset is not None:
            stream.clock_offset, stream.round_trip = session.wall_offset, session.clock.round_trip
        if abs(stream.clock_offset) > 1:
            skew = (
                f"{stream.name}: the node's clock is {stream.clock_offset:+.1f} s off; the sink allows for it"
            )
            self._warnings.warn(stream, skew)
        self._set_online(stream, True, f"from {peer.origin}")
        for output in self._outputs:
            output.arrived(frame)
        self._scheduler.add(stream, frame, session.heard)

    def tick(self, now: float) -> None:
        self.port.tick(now)
        for feed in self._feeds.values():
            if now - feed.stream.last_arrival > max(OFFLINE_SECONDS, OFFLINE_PERIODS * feed.period):
                self._set_online(feed.stream, False, "no frames come")

    def _create(self, name: str) -> _Feed:
        if len(self._feeds) >= MAX_STREAMS:
            abandoned = (feed.stream for feed in self._feeds.values() if feed.node is None)
            oldest = min(abandoned, key=lambda stream: stream.last_arrival).name
            del self._feeds[oldest], self._statistics.streams[oldest]
            self._scheduler.forget(oldest)
        stream = self._statistics.streams[name] = Stream(name)
        self._feeds[name] = _Feed(stream, Gate(stream.dropped))
        return self._feeds[name]

    def _set_online(self, stream: Stream, online: bool, detail: str) -> None:
        if stream.online != online:
            stream.online = online
            log.info("%s is %s (%s)", stream.name, "online" if online else "offline", detail)
            self._scheduler.changed(stream.name, online)
            for output in self._outputs:
                output.changed(stream.name, online)
