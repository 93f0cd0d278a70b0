"""A frame as the outputs get it. Its pixels may be on another machine, or not decoded yet."""

import threading
import time
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeAlias, TypeVar

from upsight_common.errors import MalformedError
from upsight_common.frames import CodedFrame, Frame, FrameInfo, Role
from upsight_common.media import stills
from upsight_common.media.codecs import FrameEncoder
from upsight_common.media.frame import Layout, VideoFrame
from upsight_common.media.history import LazyDecoder
from upsight_common.media.packet import Codec, Packet
from upsight_sink.statistics import Stream

Made = TypeVar("Made")

IDLE_SECONDS = 10.0


class VideoEncoders:
    """One stream's. They have state, so they live where its pixels are."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._encoders: dict[int, tuple[FrameEncoder, float]] = {}
        self._stills: dict[tuple[Role, Codec], tuple[VideoFrame, Packet, float]] = {}

    def still(self, role: Role, track: VideoFrame, codec: Codec) -> Packet:
        """While nothing moves, a method repeats its result exactly, and the last packet will do."""
        with self._lock:
            last, packet, _ = self._stills.pop((role, codec), (None, None, 0))
        is_same = last is not None and last.equals(track)
        del last  # Its memory goes before encoding takes more.
        packet = packet if packet and is_same else stills.encode(track.unshrunk(), codec)
        with self._lock:
            self._stills[role, codec] = track, packet, time.monotonic()
        return packet

    def get(self, rendition: int, codec: Codec) -> FrameEncoder:
        with self._lock:
            encoder = self._encoders[rendition][0] if rendition in self._encoders else FrameEncoder(codec)
            self._encoders[rendition] = encoder, time.monotonic()
            return encoder

    def expire(self) -> None:
        with self._lock:
            for rendition, (encoder, used) in list(self._encoders.items()):
                if time.monotonic() - used > IDLE_SECONDS:
                    del self._encoders[rendition]
                    encoder.close()
            now = time.monotonic()
            self._stills = {key: kept for key, kept in self._stills.items() if now - kept[2] < IDLE_SECONDS}


Work: TypeAlias = Callable[[Frame, VideoEncoders], Made]


class Apply(Protocol):
    def __call__(self, work: Work[Made], /) -> Made:
        """Run `work`, which must be picklable, where the pixels are. It blocks, so never on the loop."""


@dataclass(frozen=True, eq=False)
class FrameHandle(FrameInfo):
    layouts: Mapping[Role, Layout]
    """Of the tracks that `apply` will find."""
    packets: Mapping[Role, Packet]
    """Of those tracks, the ones that a node sent, as it sent them."""
    apply: Apply
    stills: dict[Hashable, Future[Any]] = field(default_factory=dict)
    """What has been made of it, for all outputs to share."""

    def as_sent(self) -> CodedFrame:
        return CodedFrame(**self.info(), packets=self.packets)


def layouts_of(frame: Frame) -> dict[Role, Layout]:
    return {role: track.layout for role, track in frame.tracks.items()}


class RawFrames:
    """Handles of one stream's frames as they arrive. They are decoded only if an output needs the pixels."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._decoder, self._encoders = stream, LazyDecoder(stream.history), VideoEncoders()

    def handle(self, frame: CodedFrame) -> FrameHandle:
        self._encoders.expire()
        layouts = {role: packet.layout for role, packet in frame.packets.items()}
        apply: Apply = partial(self._apply, frame)
        return FrameHandle(**frame.info(), layouts=layouts, packets=frame.packets, apply=apply)

    def _apply(self, frame: CodedFrame, work: Work[Made]) -> Made:
        try:
            return work(self._decoder.decode(frame), self._encoders)
        except MalformedError:
            self._stream.request_key()
            raise
