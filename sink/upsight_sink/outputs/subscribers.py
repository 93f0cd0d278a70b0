"""The subscribers' port: the newest frame of each stream, to each subscriber that has credit for it."""

import time
from dataclasses import dataclass, field
from functools import partial

from upsight_common.frames import Frame
from upsight_common.limits import MAX_SUBSCRIBERS
from upsight_common.transport import wire
from upsight_common.transport.drops import Slot, longest_waiting
from upsight_common.transport.session import WINDOW
from upsight_sink.ingest.authenticator import Authenticator
from upsight_sink.ingest.port import Peer, Port
from upsight_sink.loop import Loop
from upsight_sink.outputs.encoders import Encoders
from upsight_sink.outputs.output import Output
from upsight_sink.statistics import Statistics

WIDEST_WINDOW = 8
RECENT_SECONDS = 0.5
"""A subscriber that joins this soon after a frame still gets it."""


@dataclass(eq=False)
class _Viewer:
    peer: Peer
    slots: dict[str, Slot] = field(default_factory=dict)
    next_up: Frame | None = None
    """It has credit, and waits for its images to be encoded."""

    def follows(self, stream: str) -> bool:
        return stream in self.peer.hello.streams if self.peer.hello.streams else self.peer.may_use(stream)

    @property
    def has_credit(self) -> bool:
        return self.peer.session.in_flight < min(WINDOW * len(self.slots), WIDEST_WINDOW)


class SubscriberServer(Output):
    """An image is encoded when the first subscriber is ready for it, off the loop's thread, and once."""

    def __init__(
        self,
        loop: Loop,
        authenticator: Authenticator,
        statistics: Statistics,
        encoders: Encoders,
        endpoint: str,
    ) -> None:
        self._port = Port(loop, authenticator, "viewer", endpoint, self)
        self._statistics, self._encoders = statistics, encoders
        self._viewers: dict[Peer, _Viewer] = {}
        self._recent: dict[tuple[str, bool], tuple[Frame, float]] = {}

    def open(self) -> None:
        self._port.open()

    def objection(self, peer: Peer) -> str | None:
        full = len(self._viewers) >= MAX_SUBSCRIBERS
        return f"the sink is at its limit of {MAX_SUBSCRIBERS} subscribers" if full else None

    def joined(self, peer: Peer) -> None:
        viewer = self._viewers[peer] = _Viewer(peer)
        self._statistics.subscribers = len(self._viewers)
        for stream in self._statistics.streams.values():
            if stream.online and viewer.follows(stream.name):
                self._port.send(peer, wire.Status(stream=stream.name, online=True))
        for (_, raw), (frame, _) in self._recent.items():
            self._offer(viewer, frame, raw)

    def received(self, peer: Peer, message: wire.Message, size: int) -> None:
        self._serve(self._viewers[peer])

    def left(self, peer: Peer) -> None:
        del self._viewers[peer]
        self._statistics.subscribers = len(self._viewers)

    def arrived(self, frame: Frame) -> None:
        self._broadcast(frame, raw=True)

    def awaits_jpeg(self, stream: str) -> bool:
        return any(
            stream in viewer.slots
            and viewer.has_credit
            and not viewer.peer.hello.raw
            and viewer.peer.hello.codec in (None, "jpeg")
            for viewer in self._viewers.values()
        )

    def finished(self, frame: Frame) -> None:
        self._broadcast(frame.with_only("enhanced") if frame.treatment else frame, raw=False)

    def changed(self, stream: str, online: bool) -> None:
        for viewer in list(self._viewers.values()):
            if viewer.follows(stream):
                self._port.send(viewer.peer, wire.Status(stream=stream, online=online))

    def tick(self, now: float) -> None:
        self._port.tick(now)
        self._recent = {key: kept for key, kept in self._recent.items() if now - kept[1] < RECENT_SECONDS}
        for viewer in self._viewers.values():
            viewer.slots = {
                name: slot for name, slot in viewer.slots.items() if name in self._statistics.streams
            }
            for slot in viewer.slots.values():
                slot.expire("slow_downlink", now)

    def _broadcast(self, frame: Frame, raw: bool) -> None:
        self._recent[frame.stream, raw] = frame, time.monotonic()
        for viewer in list(self._viewers.values()):
            self._offer(viewer, frame, raw)

    def _offer(self, viewer: _Viewer, frame: Frame, raw: bool) -> None:
        stream = self._statistics.streams.get(frame.stream)
        if stream and viewer.peer.hello.raw == raw and viewer.follows(frame.stream):
            if frame.stream not in viewer.slots:
                viewer.slots[frame.stream] = Slot(stream.dropped)
            viewer.slots[frame.stream].put(frame, "slow_downlink", time.monotonic())
            self._serve(viewer)

    def _serve(self, viewer: _Viewer) -> None:
        while (
            viewer.peer in self._viewers
            and not viewer.next_up
            and viewer.has_credit
            and (slot := longest_waiting(viewer.slots.values()))
        ):
            viewer.next_up = slot.take()
            self._send_when_encoded(viewer, viewer.next_up)

    def _send_when_encoded(self, viewer: _Viewer, frame: Frame) -> None:
        wish = viewer.peer.hello.codec
        for picture in frame.pictures.values():
            if not picture.is_encoded(codec := wire.codec_for(picture, wish)):
                self._encoders.encode(picture, codec, partial(self._encoded, viewer, frame))
                return
        viewer.next_up = None
        self._port.send(viewer.peer, frame, wish)

    def _encoded(self, viewer: _Viewer, frame: Frame, is_sound: bool) -> None:
        if viewer.peer not in self._viewers:
            return
        if is_sound:
            self._send_when_encoded(viewer, frame)
        else:
            viewer.next_up = None
            viewer.slots.get(frame.stream, Slot()).ledger.drop(frame, "malformed")
        self._serve(viewer)
