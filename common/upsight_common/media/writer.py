"""Writing video files in a form that browsers play."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from io import BytesIO
from pathlib import Path
from typing import Any

import av

from upsight_common.errors import InputError
from upsight_common.files import replacing
from upsight_common.media.audio import AudioTrack
from upsight_common.media.ffmpeg import coded_colour, tag_colour, to_av
from upsight_common.media.filters import BT709, SCALE, UNSPECIFIED, FilterChain, needs_colour_mapping
from upsight_common.media.frame import Colour, Layout, VideoFrame
from upsight_common.media.packet import Packet
from upsight_common.media.reader import VideoReader

log = logging.getLogger(__name__)

TIME_BASE = Fraction(1, 90_000)
_DATE_TAGS = ("creation_time", "date")


@dataclass(frozen=True)
class Codecs:
    video: str
    options: dict[str, str]
    audio: tuple[str, ...]
    """Sound in one of these is copied; any other is converted to the first."""


H264 = Codecs("libx264", {"crf": "17", "preset": "veryfast"}, ("aac", "mp3"))
VP9 = Codecs("libvpx-vp9", {"crf": "20", "b": "0", "cpu-used": "4", "row-mt": "1"}, ("opus", "vorbis"))
CONTAINERS = {".mp4": H264, ".webm": VP9, ".mkv": H264, ".mov": H264, ".m4v": H264}


class VideoWriter:
    """8-bit frames at their own times. The first settles size and colour matrix; others are fitted to it."""

    def __init__(self, output: Any, codecs: Codecs, rate: Fraction) -> None:
        self._output, self._codecs, self._rate = output, codecs, rate
        self._stream = output.add_stream(codecs.video, rate, dict(codecs.options))
        self._context = context = self._stream.codec_context
        context.pix_fmt, context.time_base, context.thread_type = "yuv420p", TIME_BASE, "AUTO"
        context.color_primaries = context.color_trc = BT709
        self._audio: list[AudioTrack] = []
        self._target: Layout | None = None
        self._given: Layout | None = None
        self._is_resizing = False
        self._conversion: FilterChain | None = None

    def carry_over(self, source: VideoReader, stack: ExitStack) -> None:
        """Take the sound, date and colour tags of the video that the frames come from."""
        container, decoder = source.container, source.stream.codec_context
        if not needs_colour_mapping(decoder) and UNSPECIFIED not in (
            decoder.color_primaries,
            decoder.color_trc,
        ):
            self._context.color_primaries, self._context.color_trc = (
                decoder.color_primaries,
                decoder.color_trc,
            )
        self._output.metadata.update(
            {key: text for key, text in container.metadata.items() if key.lower() in _DATE_TAGS}
        )
        for number, track in enumerate(container.streams.audio, 1):
            if not (track.codec_context and track.sample_rate):
                log.warning("audio track %d is left out: FFmpeg cannot decode it", number)
                continue
            own = stack.enter_context(VideoReader(container.name))
            own.damage = source.damage
            self._audio.append(AudioTrack(own, track.index, self._output, self._codecs.audio))
        if container.streams.subtitles:
            log.warning("the subtitles are left out")

    def write(self, frame: VideoFrame, time: Fraction) -> None:
        # WebM states a pixel aspect in a place that PyAV cannot set.
        frame = (frame.with_square_pixels() if self._codecs is VP9 else frame).to_planar(Colour("bt709"))
        if self._codecs is H264:
            width, height = frame.layout.size
            if (width % 2 or height % 2) and not self._target:
                log.warning("H.264 needs even sizes: the %dx%d frames repeat their last line", width, height)
            frame = frame.fitted((width + width % 2, height + height % 2))
        coded = to_av(frame)
        if frame.layout != self._given:
            self._adapt(frame.layout, coded)
        if self._conversion:
            (coded,) = self._conversion.push(coded)
        coded.pts, coded.time_base = round(time / TIME_BASE), TIME_BASE
        self._encode(coded)
        for track in self._audio:
            track.carry(until=time)

    def finish(self) -> None:
        self._encode(None)
        for track in self._audio:
            track.carry(until=None)

    def _adapt(self, layout: Layout, first: av.VideoFrame) -> None:
        if self._target is None:
            # Some players take every video for one of limited range.
            self._target = replace(layout, format="yuv420p", colour=Colour(coded_colour(layout).matrix))
            self._context.width, self._context.height = layout.size
            self._context.sample_aspect_ratio = layout.aspect
            tag_colour(self._context, self._target.colour)
        target, self._given, self._conversion = self._target, layout, None
        if layout == target:
            return
        if layout.size != target.size and not self._is_resizing:
            self._is_resizing = True
            log.warning("the frames change to %dx%d, and are fitted into %dx%d", *layout.size, *target.size)
        shape = layout.aspect * layout.width / layout.height / target.aspect
        width, height = (
            min(target.width, round(target.height * shape)),
            min(target.height, round(target.width / shape)),
        )
        self._conversion = FilterChain(
            first,
            [
                f"{SCALE}:w={width}:h={height}:out_range=tv:out_color_matrix={target.colour.matrix}",
                *[f"pad={target.width}:{target.height}:-1:-1"] * ((width, height) != target.size),
                "format=yuv420p",
            ],
        )

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            # MP4 takes the last frame's length from here, and hides a frame that has none.
            packet.duration = packet.duration or round(1 / self._rate / packet.time_base)
            self._output.mux(packet)


class PacketWriter:
    """One run of H.264, as it is. What has a time below zero is decoded but not shown."""

    def __init__(self, output: Any, rate: Fraction) -> None:
        self._output, self._rate = output, rate
        self._stream: Any = None

    def write(self, packet: Packet, time: Fraction) -> None:
        if self._stream is None:
            # FFmpeg reads the parameter sets, size and colours from the key frame.
            with av.open(BytesIO(packet.data), "r", format="h264") as first:
                self._stream = self._output.add_stream_from_template(first.streams.video[0], opaque=True)
            self._stream.time_base = TIME_BASE
            self._stream.codec_context.sample_aspect_ratio = packet.layout.aspect
        coded = av.Packet(packet.data)
        coded.stream, coded.time_base, coded.is_keyframe = self._stream, TIME_BASE, packet.key
        coded.pts = coded.dts = round(time / TIME_BASE)
        coded.duration = round(1 / self._rate / TIME_BASE)
        self._output.mux(coded)


@contextmanager
def writing_video(path: Path, rate: Fraction, source: VideoReader | None = None) -> Iterator[VideoWriter]:
    """`path` appears only once it is complete. `source` is open, and learns of damage to its sound."""
    with ExitStack() as stack, _container(path) as output:
        writer = VideoWriter(output, CONTAINERS[path.suffix.lower()], rate)
        if source:
            writer.carry_over(source, stack)
        yield writer
        writer.finish()


@contextmanager
def copying_video(path: Path, rate: Fraction) -> Iterator[PacketWriter]:
    """Likewise, of an MP4."""
    with _container(path) as output:
        yield PacketWriter(output, rate)


@contextmanager
def _container(path: Path) -> Iterator[Any]:
    with replacing(path) as draft:
        options = {"movflags": "+faststart"} if path.suffix.lower() in (".mp4", ".m4v", ".mov") else {}
        try:
            with av.open(str(draft.absolute()), "w", container_options=options) as output:
                yield output
        except av.FFmpegError as error:
            raise InputError(f"{path}: cannot be written: {error.strerror}") from error
