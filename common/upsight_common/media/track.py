"""One video track, from the packets that a demuxer gives to the frames that a player shows."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av

from upsight_common.limits import MAX_PIXELS
from upsight_common.media.ffmpeg import EXPORT_QP, captured_log
from upsight_common.media.filters import DisplayFilter
from upsight_common.media.frame import VideoFrame
from upsight_common.media.packet import Packet
from upsight_common.media.passthrough import Passthrough

_I_FRAME = av.video.frame.PictureType.I
_LOGGED_DAMAGE = {"hevc": ("",), "mjpeg": ("overread", "error y=")}
"""These decoders flag no frame, and tell of damage only in their log: in errors that begin so."""


@dataclass(frozen=True, eq=False)
class TimedFrame:
    frame: VideoFrame | Packet
    time: Fraction
    """Seconds since the start."""


class TrackDecoder:
    """It decodes, except while the track's own packets can pass.

    Nothing comes out before the first key frame. After damage, a file goes on with what the decoder makes
    of it, as in a player, and a live stream waits for the next key frame.
    """

    def __init__(
        self,
        context: Any,
        place: Callable[[Any], Fraction],
        report_damage: Callable[[str], None],
        *,
        live: bool,
        passthrough: Passthrough | None = None,
        aspect: Fraction | None = None,
    ) -> None:
        """`place` gives the time of a PyAV frame or packet. `aspect` overrides the one in the packets."""
        # Frame threads add delay, and slice threads turn off H.264's error concealment.
        context.thread_count, context.options = 1, {"max_pixels": str(2 * MAX_PIXELS), **EXPORT_QP}
        self._context, self._place, self._report_damage = context, place, report_damage
        self._live, self._passthrough, self._aspect = live, passthrough, aspect
        self._display = DisplayFilter()
        self._has_key = False
        self._passed_pts: int | None = None

    def take(self, coded: Any) -> Iterator[TimedFrame | None]:
        """None stands for a frame that is lost in the wait for a key frame."""
        if coded.is_corrupt:
            self._damaged("data is missing")
            if self._live:
                yield None
                return
        if self._passthrough and (packet := self._passthrough.take(coded)):
            self._passed_pts = coded.pts
            yield TimedFrame(packet, self._place(coded))
            return
        self._catch_up()
        if coded.is_keyframe:
            if not self._has_key and self._context.is_open:
                # Afresh, the decoder passes over the B-frames that refer to what came before.
                self._context.flush_buffers()
            self._has_key, self._passed_pts = True, None
        frames = self._decode(coded)
        shown = list(self._show(frames))
        if self._passthrough and len(shown) == 1 and self._is_plain(frames[0]):
            packet = self._passthrough.start(coded, shown[0].frame.layout)
            shown = [TimedFrame(packet, shown[0].time)] if packet else shown
        yield from shown if self._has_key else [None]

    def flush(self) -> Iterator[TimedFrame]:
        yield from self._show(self._decode(None))
        yield from (TimedFrame(*each) for each in self._display.flush())

    def _damaged(self, cause: str) -> None:
        if self._has_key:
            self._report_damage(cause)
        if self._live:
            if self._passthrough:
                self._passthrough.stop()
            self._has_key = False

    def _catch_up(self) -> None:
        passed = self._passthrough.stop() if self._passthrough else []
        self._has_key &= passed is not None
        for coded in passed or ():
            with suppress(av.FFmpegError):
                self._context.decode(coded)

    def _decode(self, coded: Any) -> list[av.VideoFrame]:
        try:
            with captured_log() as log:
                frames: list[av.VideoFrame] = self._context.decode(coded)
        except av.FFmpegError:
            self._damaged("a frame cannot be decoded")
            return []
        self._has_key |= any(frame.pict_type == _I_FRAME for frame in frames)
        is_logged = any(
            level <= av.logging.ERROR and text.startswith(_LOGGED_DAMAGE.get(name, ()))
            for level, name, text in log
        )
        if is_logged or any(frame.is_corrupt for frame in frames):
            self._damaged("a frame is corrupt")
        return frames if self._has_key else []

    def _show(self, frames: list[av.VideoFrame]) -> Iterator[TimedFrame]:
        aspect = self._aspect or self._context.sample_aspect_ratio or Fraction(1)
        for frame in frames:
            if None in (frame.pts, self._passed_pts) or frame.pts > self._passed_pts:  # type: ignore[operator]
                self._passed_pts = None
                for shown, time in self._display.push(frame, aspect, self._place(frame)):
                    yield TimedFrame(shown, time)

    def _is_plain(self, frame: av.VideoFrame) -> bool:
        return not (self._display.changes_view or self._context.has_b_frames or frame.is_corrupt)
