"""H.264 and H.265 through FFmpeg, with no delay: a frame in, its packet out, and the reverse."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av

from upsight_common.errors import MalformedError, NoKeyFrameError, UpsightError
from upsight_common.limits import MAX_PIXELS
from upsight_common.media.ffmpeg import EXPORT_QP, coded_colour, planes_of, qp_of, tag_colour
from upsight_common.media.frame import Layout, VideoFrame
from upsight_common.media.packet import Packet, VideoCodec

_DECODERS = {"h264": "h264", "h265": "hevc"}
_I_FRAME = av.video.frame.PictureType.I


@dataclass(frozen=True)
class EncoderSettings:
    codec: VideoCodec
    layout: Layout
    """YUV or grey, with even sides of 16 pixels or more."""
    frame_rate: float
    bitrate: float
    finest_qp: int
    """The ceiling of quality: bits that would buy more are left unspent."""
    effort: int = 0
    """For software encoders: 0 is the quickest preset."""
    threads: int = 1


class VideoEncoder(ABC):
    """One run of an encoder. Its first packet is a key frame, and it makes no other unless it is asked."""

    qp: float | None = None
    """The quantizer that the bitrate calls for, if the encoder can tell."""
    most_frame_bits = math.inf
    """An encoder that can keeps every frame below this."""

    @abstractmethod
    def encode(self, frame: VideoFrame, key: bool) -> bytes:
        """This very frame, as Annex B. A key frame has its parameter sets."""

    def set_bitrate(self, bitrate: float) -> bool:
        """False if that takes a new encoder."""
        return False

    def keeps_detail(self) -> bool:
        """Whether it knows that most of the image is still finer than `qp` says."""
        return False

    def close(self) -> None:  # noqa: B027
        """Release the hardware."""


class FfmpegEncoder:
    """One run of a library, whose `options` set the quality."""

    def __init__(self, settings: EncoderSettings, name: str, options: Mapping[str, str]) -> None:
        if name not in av.codecs_available:
            raise UpsightError(f"this build of PyAV has no {name}: install one that has, or use codec jpeg")
        context: Any = av.CodecContext.create(name, "w")
        context.width, context.height, context.pix_fmt = *settings.layout.size, "yuv420p"
        context.framerate = Fraction(settings.frame_rate).limit_denominator(1001)
        context.time_base, context.sample_aspect_ratio = 1 / context.framerate, settings.layout.aspect
        context.bit_rate = context.max_b_frames = 0
        context.thread_count, context.options = settings.threads, dict(options)
        tag_colour(context, coded_colour(settings.layout))
        context.open()
        self._context, self._frames = context, 0

    def encode(self, source: av.VideoFrame, key: bool) -> bytes:
        source.pts, source.time_base, self._frames = self._frames, self._context.time_base, self._frames + 1
        if key:
            source.pict_type = _I_FRAME
        return b"".join(map(bytes, self._context.encode(source)))


class VideoDecoder:
    """It returns a whole frame or raises: where a player would hide damage, this waits for a key frame."""

    def __init__(self) -> None:
        self._context: Any = None
        self._last: Packet | None = None

    def decode(self, packet: Packet) -> VideoFrame:
        """`packet` has passed `bitstream.check`."""
        last, self._last = self._last, None
        is_alike = last and (last.codec, last.layout) == (packet.codec, packet.layout)
        if not (packet.key or (last and is_alike and packet.number == last.number + 1)):
            raise NoKeyFrameError(f"an {packet.codec} frame depends on one that is missing")
        if not is_alike:
            self._open(_DECODERS[packet.codec])
        coded = av.Packet(packet.data)
        coded.pts = packet.number
        try:
            frames = self._context.decode(coded)
        except av.FFmpegError:
            frames = []
        if [(frame.pts, frame.is_corrupt) for frame in frames] != [(packet.number, False)]:
            raise MalformedError(f"an {packet.codec} frame is damaged, or has B-frames")
        self._last, layout = packet, packet.layout
        planes = planes_of(frames[0])[: 1 if layout.format == "gray8" else 3]
        for plane in planes:
            plane.flags.writeable = False  # The next frames are predicted from this very memory.
        coded_layout = Layout(frames[0].width, frames[0].height, layout.format)
        return VideoFrame(
            VideoFrame(planes, coded_layout).fitted(layout.size).planes, layout, qp_of(frames[0])
        )

    def _open(self, name: str) -> None:
        self._context = av.CodecContext.create(name, "r")
        self._context.thread_count = 1
        self._context.options = {"err_detect": "explode", "max_pixels": str(2 * MAX_PIXELS), **EXPORT_QP}
