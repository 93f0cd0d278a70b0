"""The subscribers' port: who gets which stream, and in which form."""

import time
from dataclasses import replace

from upsight_common.frames import CodedFrame, main_role
from upsight_common.limits import MAX_SUBSCRIBERS
from upsight_common.media.packet import VIDEO_CODECS, Codec
from upsight_common.transport import wire
from upsight_common.transport.address import Address
from upsight_sink.ingest.authenticator import Authenticator
from upsight_sink.ingest.port import Peer, Port
from upsight_sink.loop import Loop
from upsight_sink.outputs.complete import CompleteViewer
from upsight_sink.outputs.encoders import Encoders
from upsight_sink.outputs.intrinsics import Intrinsics
from upsight_sink.outputs.output import Output
from upsight_sink.outputs.rendition import Form, Renditions, VideoRendition
from upsight_sink.outputs.viewer import Viewer
from upsight_sink.pipeline.handle import FrameHandle
from upsight_sink.settings import SinkSettings
from upsight_sink.statistics import Statistics, Stream

RECENT_SECONDS = 0.5
"""A subscriber that joins this soon after a frame still gets it."""
FAST_LINK = 8.0
"""Bits a second for each pixel. Subscribers whose links carry that share an encoder; others get one each."""


class SubscriberServer(Output):
    def __init__(
        self,
        loop: Loop,
        authenticator: Authenticator,
        statistics: Statistics,
        encoders: Encoders,
        renditions: Renditions,
        settings: SinkSettings,
    ) -> None:
        self._port = Port(loop, authenticator, "viewer", settings.publish, self)
        self._intrinsics = Intrinsics(settings)
        self._loop, self._statistics, self._encoders = loop, statistics, encoders
        self._viewers: dict[Peer, Viewer] = {}
        self._recent: dict[tuple[str, bool], tuple[FrameHandle, float]] = {}
        self._renditions = renditions

    def open(self) -> None:
        self._port.open()

    def open_private(self, address: Address) -> None:
        self._port.open_private(address)

    def objection(self, peer: Peer) -> str | None:
        full = len(self._viewers) >= MAX_SUBSCRIBERS
        return f"the sink is at its limit of {MAX_SUBSCRIBERS} subscribers" if full else None

    def joined(self, peer: Peer) -> None:
        kind = CompleteViewer if peer.hello.complete else Viewer
        viewer = kind(peer, self._port, self._loop, self._encoders, self._statistics, self._intrinsics)
        self._viewers[peer] = viewer
        self._statistics.subscribers = len(self._viewers)
        if isinstance(viewer, CompleteViewer):
            viewer.report()
        for stream in self._statistics.streams.values():
            if stream.online and viewer.follows(stream.name):
                self._tell(viewer, stream)
                if recent := self._recent.get((stream.name, peer.hello.raw)):
                    self._offer([viewer], stream, recent[0])
                elif peer.hello.raw and stream.sent and stream.sent[0] in peer.hello.decodes:
                    stream.request_key()

    def received(self, peer: Peer, message: wire.Message, size: int) -> None:
        viewer = self._viewers[peer]
        if isinstance(message, wire.KeyRequest) and viewer.follows(name := message.stream):
            source = viewer.renditions.get(name) or self._statistics.streams.get(name)
            if source:
                source.request_key()
        elif isinstance(message, wire.Finish) and isinstance(viewer, CompleteViewer):
            viewer.finish()
        viewer.serve()

    def left(self, peer: Peer) -> None:
        self._viewers.pop(peer).leave()
        self._statistics.subscribers = len(self._viewers)

    def wants(self, stream: str) -> bool:
        return any(each.follows(stream) and not each.peer.hello.raw for each in self._viewers.values())

    def arrived(self, frame: FrameHandle) -> None:
        if stream := self._statistics.streams.get(frame.stream):
            viewers = self._viewers.values()
            stream.is_depth_wanted = any(
                "low_depth" in each.extras and each.follows(stream.name) for each in viewers
            )
        self._broadcast(frame, raw=True)

    def arrived_late(self, frame: CodedFrame) -> None:
        for viewer in list(self._viewers.values()):
            hello = viewer.peer.hello
            if hello.complete and hello.raw and hello.codec is None and viewer.follows(frame.stream):
                viewer.deliver(frame)

    def finished(self, frame: FrameHandle) -> None:
        self._broadcast(frame, raw=False)

    def changed(self, stream: Stream) -> None:
        for viewer in list(self._viewers.values()):
            if viewer.follows(stream.name):
                self._tell(viewer, stream)

    def tick(self, now: float) -> None:
        self._port.tick(now)
        self._recent = {key: kept for key, kept in self._recent.items() if now - kept[1] < RECENT_SECONDS}
        for viewer in list(self._viewers.values()):
            viewer.tick(now)

    def _tell(self, viewer: Viewer, stream: Stream) -> None:
        self._port.send(
            viewer.peer, wire.Status(stream=stream.name, online=stream.online, problem=stream.problem)
        )

    def _broadcast(self, frame: FrameHandle, raw: bool) -> None:
        self._recent[frame.stream, raw] = frame, time.monotonic()
        if stream := self._statistics.streams.get(frame.stream):
            viewers = self._viewers.values()
            self._offer(
                [each for each in viewers if each.peer.hello.raw == raw and each.follows(stream.name)],
                stream,
                frame,
            )

    def _offer(self, viewers: list[Viewer], stream: Stream, frame: FrameHandle) -> None:
        renditions: set[VideoRendition] = set()
        for viewer in viewers:
            as_sent, codec = viewer.takes_as_sent(frame), viewer.peer.hello.codec
            if codec in VIDEO_CODECS and not as_sent:
                viewer.follow(stream.name, rendition := self._rendition(viewer, stream, frame, codec))
                renditions.add(rendition)
                continue
            viewer.follow(stream.name, None)
            if not viewer.deliver(frame.as_sent() if as_sent else frame) and viewer.is_ready(
                stream.name, time.monotonic()
            ):
                stream.request_key()
        for rendition in renditions:
            rendition.put(frame)

    def _rendition(self, viewer: Viewer, stream: Stream, frame: FrameHandle, codec: Codec) -> VideoRendition:
        shared = Form(stream, codec, viewer.peer.hello.raw, viewer.extras)
        width, height = frame.layouts[main_role(frame.layouts)].full_size
        # Each change costs a key frame, so one who shares goes on sharing down to half the rate.
        is_sharing = self._renditions.serves(shared, viewer)
        is_fast = viewer.peer.session.control.link_rate * (1 + is_sharing) > FAST_LINK * width * height
        return self._renditions.get(shared if is_fast else replace(shared, owner=viewer))
