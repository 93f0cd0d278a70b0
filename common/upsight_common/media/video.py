"""H.264 and H.265 through FFmpeg, with no delay: a frame in, its packet out, and the reverse."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av

from upsight_common.errors import MalformedError, UpsightError
from upsight_common.limits import MAX_PIXELS
from upsight_common.media.ffmpeg import coded_colour, planes_of, tag_colour, to_av
from upsight_common.media.frame import Layout, VideoFrame
from upsight_common.media.packet import Packet, VideoCodec

PRESETS = ("ultrafast", "superfast", "veryfast", "faster", "medium")
BUFFER_SECONDS = 0.4
"""Of the bitrate, the most that a frame may take: what a key frame adds to the delay on a full link."""
LEAST_BUFFER_FRAMES = 1.5

_DECODERS: dict[VideoCodec, str] = {"h264": "h264", "h265": "hevc"}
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
    """For software encoders: a place in `PRESETS`."""
    threads: int = 1


class VideoEncoder(ABC):
    """One run of an encoder. Its first packet is a key frame, and it makes no other unless it is asked."""

    @abstractmethod
    def encode(self, frame: VideoFrame, key: bool) -> bytes:
        """This very frame, as Annex B. A key frame has its parameter sets."""

    def set_bitrate(self, bitrate: float) -> bool:
        """False if that takes a new encoder."""
        return False

    def close(self) -> None:  # noqa: B027
        """Release the hardware."""


class FfmpegEncoder(VideoEncoder):
    def __init__(self, settings: EncoderSettings, name: str, options: Mapping[str, str]) -> None:
        if name not in av.codecs_available:
            raise UpsightError(f"this build of PyAV has no {name}: install one that has, or use codec jpeg")
        context: Any = av.CodecContext.create(name, "w")
        context.width, context.height, context.pix_fmt = *settings.layout.size, "yuv420p"
        context.framerate = Fraction(settings.frame_rate).limit_denominator(1001)
        context.time_base, context.sample_aspect_ratio = 1 / context.framerate, settings.layout.aspect
        context.bit_rate, context.max_b_frames = round(settings.bitrate), 0
        context.thread_count, context.options = settings.threads, dict(options)
        tag_colour(context, coded_colour(settings.layout))
        context.open()
        self.settings, self.context, self._frames = settings, context, 0

    def encode(self, frame: VideoFrame, key: bool) -> bytes:
        return b"".join(map(bytes, self.submit(frame, key)))

    def submit(self, frame: VideoFrame, key: bool) -> list[Any]:
        """The packets that are ready once the encoder has `frame`."""
        source = to_av(frame)
        source.pts, self._frames = self._frames, self._frames + 1
        if key:
            source.pict_type = _I_FRAME
        packets: list[Any] = self.context.encode(source)
        return packets


class X264(FfmpegEncoder):
    """Tuned for fidelity: its psychovisual modes put in grain of their own, which the sink would enlarge."""

    def __init__(self, settings: EncoderSettings) -> None:
        options = _rate_options(settings) | {
            "tune": "zerolatency,psnr",
            "x264-params": f"keyint=infinite:scenecut=0:qpmin={settings.finest_qp}:qpstep=8",
        }
        super().__init__(settings, "libx264", options)

    def set_bitrate(self, bitrate: float) -> bool:
        self.context.bit_rate = round(bitrate)
        return True


class X265(FfmpegEncoder):
    def __init__(self, settings: EncoderSettings) -> None:
        options = _rate_options(settings) | {
            "tune": "zerolatency",
            "x265-params": f"keyint=-1:scenecut=0:qpmin={settings.finest_qp}:aq-mode=0:psy-rd=0:info=0:"
            f"open-gop=0:pools={settings.threads}:log-level=error",
        }
        super().__init__(settings, "libx265", options)


def _rate_options(settings: EncoderSettings) -> dict[str, str]:
    buffer = settings.bitrate * max(BUFFER_SECONDS, LEAST_BUFFER_FRAMES / settings.frame_rate)
    return {
        "preset": PRESETS[settings.effort],
        "maxrate": f"{settings.bitrate:.0f}",
        "bufsize": f"{buffer:.0f}",
        "forced-idr": "1",
    }


class VideoDecoder:
    """It returns a whole frame or raises: where a player would hide damage, this waits for a key frame."""

    def __init__(self, codec: VideoCodec) -> None:
        self._name = _DECODERS[codec]
        self._context: Any = None
        self._last: Packet | None = None

    def decode(self, packet: Packet) -> VideoFrame:
        """`packet` has passed `bitstream.check`."""
        last, self._last = self._last, None
        if not packet.key and not (last and (packet.number, packet.layout) == (last.number + 1, last.layout)):
            raise MalformedError(f"an {packet.codec} frame depends on one that is missing")
        if not last or last.layout != packet.layout:
            self._open()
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
        coded_layout = Layout(frames[0].width, frames[0].height, layout.format)
        return VideoFrame(VideoFrame(planes, coded_layout).fitted(layout.size).planes, layout)

    def _open(self) -> None:
        self._context = av.CodecContext.create(self._name, "r")
        self._context.thread_count = 1
        self._context.options = {"err_detect": "explode", "max_pixels": str(2 * MAX_PIXELS)}
