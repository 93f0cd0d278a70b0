"""One subscriber: a queue for each stream, emptied as fast as its link allows."""

import time
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from upsight_common.frames import CodedFrame, Role
from upsight_common.media.adaptive import Budget
from upsight_common.media.packet import Codec, Packet
from upsight_common.transport.congestion import LEAST_WINDOW
from upsight_common.transport.drops import FrameQueue, Ledger, longest_waiting, reason_for
from upsight_sink.ingest.port import Peer, Port
from upsight_sink.loop import Loop
from upsight_sink.outputs.encoders import Encoders
from upsight_sink.outputs.intrinsics import Intrinsics
from upsight_sink.outputs.rendition import VideoRendition, roles_to_send
from upsight_sink.pipeline.handle import FrameHandle
from upsight_sink.statistics import Statistics

WIDEST_LEAST_WINDOW = 8
MOST_BACKLOG = 1.0
"""Seconds for which video may wait. Then it goes on at a key frame."""

_EXTRAS: dict[str, Role] = {"reference": "high", "depth": "low_depth"}


class Viewer:
    """A queue holds packets, or else the newest frame, which is encoded as a still when its turn comes."""

    def __init__(
        self,
        peer: Peer,
        port: Port,
        loop: Loop,
        encoders: Encoders,
        statistics: Statistics,
        intrinsics: Intrinsics,
    ) -> None:
        self.peer, self._port, self._loop, self._encoders = peer, port, loop, encoders
        self._streams = statistics.streams
        include = peer.hello.include
        self.extras = tuple(role for word, role in _EXTRAS.items() if word in include)
        self._intrinsics = intrinsics if "camera_matrix" in include else None
        self.renditions: dict[str, VideoRendition] = {}
        self._queues: dict[str, FrameQueue[CodedFrame | FrameHandle]] = {}
        self._failures: dict[str, Ledger] = {}
        self._is_encoding = self._has_left = False

    def follows(self, stream: str) -> bool:
        return stream in self.peer.hello.streams if self.peer.hello.streams else self.peer.may_use(stream)

    def takes_as_sent(self, frame: FrameHandle) -> bool:
        hello = self.peer.hello
        return not frame.treatment and all(
            packet.layout.depth
            or packet.codec == hello.codec
            or (hello.codec is None and (not packet.is_video or packet.codec in hello.decodes))
            for packet in frame.packets.values()
        )

    def follow(self, stream: str, rendition: VideoRendition | None) -> None:
        if (earlier := self.renditions.get(stream)) is rendition:
            return
        if earlier:
            self.renditions.pop(stream).consumers.remove(self)
        if rendition:
            self.renditions[stream] = rendition
            rendition.join(self)
        self._queue(stream).clear("slow_downlink")

    def is_ready(self, stream: str, now: float) -> bool:
        return not self._queue(stream) and self._may_send(True, now)

    def budget(self, period: float, now: float) -> Budget:
        control = self.peer.session.control
        return Budget(control.spare_rate(now), control.most_frame_bits, period).share(
            1 / max(len(self._queues), 1)
        )

    def deliver(self, frame: CodedFrame | FrameHandle) -> bool:
        queue, now = self._queue(frame.stream), time.monotonic()
        if frame.is_video:
            queue.expire("slow_downlink", now, MOST_BACKLOG)
        queue.put(frame, "slow_downlink", now)
        self._send()
        return not queue.wants_key

    def serve(self) -> None:
        """Call it when the link may have room."""
        self._send()
        for rendition in list(self.renditions.values()):
            rendition.encode_next()

    def tick(self, now: float) -> None:
        for name, queue in list(self._queues.items()):
            queue.expire("slow_downlink", now)
            if name not in self._streams:
                self.follow(name, None)
                del self._queues[name], self._failures[name]
        self.serve()

    def leave(self) -> None:
        self._has_left = True
        for stream in list(self.renditions):
            self.follow(stream, None)

    def _queue(self, stream: str) -> FrameQueue[CodedFrame | FrameHandle]:
        if stream not in self._queues:
            dropped = self._streams[stream].dropped if stream in self._streams else None
            self._queues[stream], self._failures[stream] = FrameQueue(dropped), Ledger(dropped)
        return self._queues[stream]

    def _may_send(self, is_video: bool, now: float) -> bool:
        least = min(LEAST_WINDOW * len(self._queues), WIDEST_LEAST_WINDOW)
        return not self._has_left and self.peer.session.control.wait(now, is_video, least) <= 0

    def _send(self) -> None:
        while (
            not self._is_encoding
            and (queue := longest_waiting(self._queues.values()))
            and self._may_send(queue.peek().is_video, time.monotonic())
        ):
            if isinstance(frame := queue.take(), CodedFrame):
                self._transmit(self._failures[frame.stream].pass_on(frame))
            else:
                self._is_encoding = True
                self._send_when_encoded(frame, self._stills(frame))

    def _stills(self, frame: FrameHandle) -> dict[Role, Future[Packet]]:
        codec = self.peer.hello.codec
        return {
            role: self._encoders.still(frame, role, codec or _usual_codec(frame, role))
            for role in roles_to_send(frame, self.extras)
        }

    def _resume(self, frame: FrameHandle, stills: dict[Role, Future[Packet]], _: object) -> None:
        self._send_when_encoded(frame, stills)
        self._send()

    def _send_when_encoded(self, frame: FrameHandle, stills: dict[Role, Future[Packet]]) -> None:
        if pending := next((still for still in stills.values() if not still.done()), None):
            self._loop.when_done(pending, partial(self._resume, frame, stills))
            return
        self._is_encoding, failures = False, self._failures.get(frame.stream)
        if self._has_left or failures is None:
            return
        if error := next(filter(None, (still.exception() for still in stills.values())), None):
            failures.drop(frame, reason_for(error))
        else:
            packets = {role: still.result() for role, still in stills.items()}
            self._transmit(failures.pass_on(CodedFrame(**frame.info(), packets=packets)))

    def _transmit(self, frame: CodedFrame) -> None:
        if (intrinsics := self._intrinsics.of(frame) if self._intrinsics else None) != frame.intrinsics:
            frame = replace(frame, intrinsics=intrinsics)
        self._port.send(self.peer, frame)


def _usual_codec(frame: FrameHandle, role: Role) -> Codec:
    packet = frame.packets.get(role)
    return packet.codec if packet and not packet.is_video else "jpeg"
