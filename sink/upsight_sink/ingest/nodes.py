"""The nodes' port: who owns which stream's name, which frames are let in, and how each stream is doing."""

import logging
import math
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import median_low

from upsight_common.errors import MalformedError
from upsight_common.frames import CodedFrame, main_role
from upsight_common.limits import MAX_STREAMS
from upsight_common.logs import RateLimitedLog
from upsight_common.transport import wire
from upsight_common.transport.drops import Gate, Ledger
from upsight_sink.health import Health
from upsight_sink.ingest.authenticator import Authenticator
from upsight_sink.ingest.port import Peer, Port
from upsight_sink.ingest.snapshots import SnapshotAssembler
from upsight_sink.loop import Loop
from upsight_sink.memory import release_memory
from upsight_sink.outputs.output import Output
from upsight_sink.pipeline.handle import RawFrames
from upsight_sink.pipeline.scheduler import Scheduler
from upsight_sink.settings import SinkSettings
from upsight_sink.statistics import Statistics, Stream

log = logging.getLogger(__name__)

TAKEOVER_SECONDS = 1.5
"""A node that lost its power never hangs up. After this much silence, its name is free."""
OFFLINE_SECONDS, OFFLINE_PERIODS = 2.0, 5
FORGET_SECONDS = 15.0
"""After so long offline, a stream gives its memory back."""
KEY_SECONDS = 1.0
"""Between requests for a key frame, each of which costs the link as much as several other frames."""


class _Feed:
    def __init__(self, stream: Stream) -> None:
        self.stream, self.health = stream, Health(stream)
        self.gate, self.late = Gate(stream.dropped), Ledger(stream.dropped)
        self.node: Peer | None = None
        self.run: str | None = None
        self.raw: RawFrames | None = None
        """None while it is forgotten."""
        self.snapshots = SnapshotAssembler()
        self.periods = deque[float](maxlen=5)
        self.offline_since = 0.0
        self.cause: str | None = None
        """Why it is offline, where its camera is the site's own."""
        self.is_key_wanted, self.key_asked = False, -math.inf


class NodeServer:
    def __init__(
        self,
        loop: Loop,
        authenticator: Authenticator,
        statistics: Statistics,
        scheduler: Scheduler,
        outputs: Sequence[Output],
        settings: SinkSettings,
    ) -> None:
        self.port = Port(loop, authenticator, "node", settings.listen, self)
        self._loop, self._statistics, self._scheduler, self._outputs = loop, statistics, scheduler, outputs
        self._feeds: dict[str, _Feed] = {}
        self._warnings = RateLimitedLog(log)
        # They are known from the start, so that one which never connects shows as offline.
        self._named = {each for name, own in settings.streams.items() for each in (name, *own.references)}
        for name in self._named:
            self._create(name)

    def objection(self, peer: Peer) -> str | None:
        if len(peer.hello.streams) != 1 or peer.hello.run is None:
            return "a node's hello names one stream and a run"
        (name,) = peer.hello.streams
        if name not in self._feeds:
            full = len(self._feeds) >= MAX_STREAMS and not self._make_room()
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
        feed.node, feed.stream.connected, feed.stream.has_quick_keys = peer, True, False

    def left(self, peer: Peer) -> None:
        feed = self._feeds[peer.hello.streams[0]]
        feed.node, feed.stream.connected, feed.snapshots = None, False, SnapshotAssembler()
        self._set_online(feed, False, "its node has gone")

    def received(self, peer: Peer, message: wire.Message, size: int) -> None:
        if isinstance(message, wire.SnapshotPiece):
            feed = self._feeds[peer.hello.streams[0]]
            feed.stream.received_bytes += size
            self._scheduler.add_snapshot(feed.stream.name, message.captured_at, feed.snapshots.add(message))
        elif isinstance(message, wire.KeyOffer):
            self._feeds[peer.hello.streams[0]].stream.has_quick_keys = message.quick
        if not isinstance(message, CodedFrame):
            return
        if (message.stream, message.run) != (peer.hello.streams[0], peer.hello.run):
            raise MalformedError("a frame names another stream or run than its node's hello")
        if "enhanced" in message.packets:
            raise MalformedError("a node sent an image in the role enhanced")
        feed, session = self._feeds[message.stream], peer.session
        feed.stream.received_bytes += size
        frame = feed.gate.admit(replace(message, treatment=None) if message.treatment else message)
        # Late video is not restored, but the frames that follow need it.
        is_late = session.is_late and not message.is_video
        if frame and is_late:
            for output in self._outputs:
                output.arrived_late(frame)
        if not (frame := frame and feed.late.admit(frame, is_late)):
            return
        self._count(feed, frame, peer)
        feed.is_key_wanted &= not frame.is_key
        feed.stream.history.add(frame)
        feed.raw = feed.raw or RawFrames(feed.stream)
        raw = feed.raw.handle(frame)
        self._set_online(feed, True, f"from {peer.origin}")
        for output in self._outputs:
            output.arrived(raw)
        self._scheduler.add(feed.stream, raw, session.is_late, session.heard)

    def explain(self, name: str, cause: str | None) -> None:
        feed = self._feeds[name]
        feed.cause = cause and f"Offline: {cause}"[:1000]
        if not feed.stream.online:
            feed.stream.problem = feed.cause
            for output in self._outputs:
                output.changed(feed.stream)

    def tick(self, now: float) -> None:
        self.port.tick(now)
        has_forgotten = False
        for feed in self._feeds.values():
            stream = feed.stream
            if now - stream.last_arrival > max(
                OFFLINE_SECONDS, OFFLINE_PERIODS * median_low(feed.periods or [0])
            ):
                self._set_online(feed, False, "no frames come")
            if stream.online:
                self._review(feed, now)
                self._ask_for_key(feed)
            elif feed.raw and now - feed.offline_since > FORGET_SECONDS:
                has_forgotten |= self._forget(feed)
        if has_forgotten:
            release_memory()

    def _count(self, feed: _Feed, frame: CodedFrame, peer: Peer) -> None:
        stream, session, packet = feed.stream, peer.session, frame.packets[main_role(frame.packets)]
        if stream.received:
            feed.periods.append(session.heard - stream.last_arrival)
        stream.received, stream.last_arrival = stream.received + 1, session.heard
        if frame.run != feed.run:
            feed.run = frame.run
            stream.dropped_at_start += frame.skipped.get("node_offline", 0)
        stream.is_local = peer.connection.is_private
        stream.sent = packet.codec, packet.layout
        if session.clock.offset is not None:
            stream.clock_offset, stream.round_trip = session.wall_offset, session.clock.round_trip
        if abs(stream.clock_offset) > 1:
            skew = f"the node's clock is {stream.clock_offset:+.1f} s off; the sink allows for it"
            self._warnings.warn(stream.name, f"{stream.name}: {skew}")

    def _create(self, name: str) -> _Feed:
        def request_key() -> None:
            if not feed.is_key_wanted:
                feed.is_key_wanted = True
                self._loop.call_soon(partial(self._ask_for_key, feed))

        feed = self._feeds[name] = _Feed(Stream(name, request_key))
        self._statistics.streams[name] = feed.stream
        return feed

    def _ask_for_key(self, feed: _Feed) -> None:
        if feed.is_key_wanted and feed.node and time.monotonic() - feed.key_asked > KEY_SECONDS:
            feed.key_asked = time.monotonic()
            self.port.send(feed.node, wire.KeyRequest(stream=feed.stream.name))

    def _make_room(self) -> bool:
        gone = (feed for name, feed in self._feeds.items() if feed.node is None and name not in self._named)
        for feed in sorted(gone, key=lambda feed: feed.stream.last_arrival):
            if self._forget(feed):
                del self._feeds[feed.stream.name], self._statistics.streams[feed.stream.name]
                return True
        return False

    def _forget(self, feed: _Feed) -> bool:
        if not self._scheduler.forget(feed.stream.name):
            return False
        feed.raw = None
        if feed.node is None:  # Otherwise its next frame may depend on the last.
            feed.stream.history.clear()
        return True

    def _review(self, feed: _Feed, now: float) -> None:
        stream = feed.stream
        if (problem := feed.health.problem(now, self._statistics.streams)) != stream.problem:
            stream.problem = problem
            if problem and not problem.startswith(("Failing", "Dropping")):  # The scheduler logs its own.
                self._warnings.warn((stream.name, problem), f"{stream.name}: {problem}")
            self._announce(feed)

    def _set_online(self, feed: _Feed, online: bool, detail: str) -> None:
        stream = feed.stream
        if stream.online != online:
            stream.online, stream.problem, stream.failure = online, None if online else feed.cause, None
            feed.offline_since = time.monotonic()
            feed.health.restart(feed.offline_since)
            log.info("%s is %s (%s)", stream.name, "online" if online else "offline", detail)
            self._scheduler.changed(stream)
            self._announce(feed)

    def _announce(self, feed: _Feed) -> None:
        stream = feed.stream
        for output in self._outputs:
            output.changed(stream)
        if feed.node:
            self.port.send(
                feed.node, wire.Status(stream=stream.name, online=stream.online, problem=stream.problem)
            )
