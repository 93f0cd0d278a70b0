"""A stretch of one stream as a video file, as it was recorded."""

import logging
import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import islice
from pathlib import Path

from upsight_common.errors import MalformedError
from upsight_common.files import refuse_overwriting
from upsight_common.frames import CodedFrame, Role
from upsight_common.logs import RateLimitedLog
from upsight_common.media import bitstream
from upsight_common.media.codecs import FrameDecoder
from upsight_common.media.packet import Packet
from upsight_common.media.writer import copying_video, writing_video
from upsight_common.recording.reader import rate_of
from upsight_common.recording.stretch import FrameTimes, Stretch

log = logging.getLogger(__name__)

MOST_HIDDEN_SECONDS = 4.0
"""A copy begins at the key frame before its start, behind an edit list. But Firefox shows those frames."""


class Export:
    """It reads the stretch twice: first to see whether its packets can be copied."""

    def __init__(self, stretch: Stretch, stream: str, role: Role, output: Path) -> None:
        refuse_overwriting([output], stretch.recording.files)
        self._stretch, self._stream, self._role, self._output = stretch, stream, role, output
        self.count = self._lead_in = 0
        self.start = math.inf
        """The first frame's moment."""
        self.why_encoded: str | None = None
        self._parameter_sets: dict[int, bytes] | None = None
        last = None
        for frame in self._frames():
            packet = frame.packets[role]
            self.why_encoded, last = self.why_encoded or self._objection(packet, last), packet
            if self.count or frame.moment >= stretch.start:
                self.start, self.count = min(self.start, frame.moment), self.count + 1
            else:
                self._lead_in += 1
        if not self.count:
            raise stretch.nothing_in(stream)
        self._period = 1 / rate_of(self._frames())
        if self.start - next(self._frames()).moment > MOST_HIDDEN_SECONDS:
            self.why_encoded = self.why_encoded or "it begins long after a key frame"

    def run(self) -> Iterator[None]:
        """Yield after each frame. The output appears when the iteration ends."""
        frames = islice(self._frames(), self._lead_in + self.count)  # The recording may have grown.
        rate = Fraction(1 / self._period).limit_denominator(1001)
        return self._encode(frames, rate) if self.why_encoded else self._copy(frames, rate)

    def _frames(self) -> Iterator[CodedFrame]:
        return (
            each for each in self._stretch.frames([self._stream], [self._role]) if self._role in each.packets
        )

    def _objection(self, packet: Packet, last: Packet | None) -> str | None:
        """Players differ in what they make of anything but one unbroken run of H.264."""
        if last and (packet.codec, packet.layout) != (last.codec, last.layout):
            return "its size or codec changes"
        if packet.codec != "h264":
            return f"not every player takes {packet.codec}"
        if not packet.key:
            return None if last and packet.number == last.number + 1 else "some of its frames are missing"
        unit = bitstream.read_unit(packet.data, "h264")
        if any(sequence.size != packet.layout.size for sequence in unit.sequences):
            return "it was padded for its encoder"
        self._parameter_sets = self._parameter_sets or unit.parameter_sets
        return None if unit.parameter_sets == self._parameter_sets else "its encoder's settings change"

    def _copy(self, frames: Iterable[CodedFrame], rate: Fraction) -> Iterator[None]:
        times = FrameTimes(self._period)
        with copying_video(self._output, rate) as video:
            for number, frame in enumerate(frames, -self._lead_in):
                video.write(
                    frame.packets[self._role], number / rate if number < 0 else times.place(frame.moment)
                )
                if number >= 0:
                    yield

    def _encode(self, frames: Iterable[CodedFrame], rate: Fraction) -> Iterator[None]:
        times, decoder, warnings = FrameTimes(self._period), FrameDecoder([self._role]), RateLimitedLog(log)
        is_empty = True
        with writing_video(self._output, rate) as video:
            for number, frame in enumerate(frames, -self._lead_in):
                try:
                    image = decoder.decode(frame).tracks[self._role]
                except MalformedError as error:
                    warnings.warn(type(error).__name__, f"passing over frames of {self._stream}: {error}")
                    continue
                if number >= 0:
                    video.write(image.unshrunk(), times.place(frame.moment))
                    is_empty = False
                    yield
            if is_empty:
                raise self._stretch.nothing_in(self._stream)
