"""Writing video in a form that browsers play."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
from av.container import OutputContainer

from upsight_common.errors import InputError
from upsight_common.files import replacing
from upsight_common.images import Image
from upsight_sink.offline.sound import Sound
from upsight_sink.offline.video import ACCURATE, BT709, TICK, VideoFile

log = logging.getLogger(__name__)

LIMITED_RANGE = 1


@dataclass(frozen=True)
class Codecs:
    video: str
    options: dict[str, str]
    sound: tuple[str, ...]
    """Sound in one of these is copied; any other is converted to the first."""


H264 = Codecs("libx264", {"crf": "17", "preset": "veryfast"}, ("aac", "mp3"))
VP9 = Codecs("libvpx-vp9", {"crf": "20", "b": "0", "cpu-used": "4", "row-mt": "1"}, ("opus", "vorbis"))
CONTAINERS = {".mp4": H264, ".m4v": H264, ".mov": H264, ".mkv": H264, ".webm": VP9}


class VideoWriter:
    """Frames in BT.709 4:2:0 at their own times, with the sound of the video that they came from."""

    def __init__(
        self,
        output: OutputContainer,
        codecs: Codecs,
        rate: Fraction,
        source: VideoFile | None,
        stack: ExitStack,
    ) -> None:
        self._output, self._shape = output, tuple[int, ...]()
        self._stream: Any = output.add_stream(codecs.video, rate, dict(codecs.options))
        self._needs_even_size, self._rate = codecs is H264, rate
        context: Any = self._stream.codec_context
        context.pix_fmt, context.time_base, context.thread_type = "yuv420p", TICK, "AUTO"
        context.colorspace, context.color_range = BT709, LIMITED_RANGE
        self._sounds = []
        if source:
            context.sample_aspect_ratio = source.pixel_shape
            context.color_primaries, context.color_trc = source.primaries, source.curve
            self._sounds = [
                Sound(stack.enter_context(source.open()), track, source.start, output, codecs.sound)
                for track in range(source.sound_tracks)
            ]

    def write(self, image: Image, time: Fraction) -> None:
        height, width = image.shape[:2]
        below, right = (height % 2, width % 2) if self._needs_even_size else (0, 0)
        if not self._shape:
            self._shape = height, width
            self._stream.height, self._stream.width = height + below, width + right
            if below or right:
                log.warning("H.264 needs even sizes: the %dx%d frames repeat their last line", width, height)
        elif self._shape != (height, width):
            raise InputError("the frames differ in size, which one video cannot hold: write to a folder")
        if below or right:
            image = cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_REPLICATE)
        if image.ndim == 2:
            image = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
        frame = av.VideoFrame.from_ndarray(image, "bgr24").reformat(
            format="yuv420p", dst_colorspace="itu709", dst_color_range=LIMITED_RANGE, interpolation=ACCURATE
        )
        frame.pts, frame.time_base = round(time / TICK), TICK
        self._encode(frame)
        for sound in self._sounds:
            sound.carry(until=time)

    def finish(self) -> None:
        self._encode(None)
        for sound in self._sounds:
            sound.carry(until=None)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            # MP4 takes the last frame's length from here, and hides a frame that has none.
            packet.duration = packet.duration or round(1 / self._rate / packet.time_base)
            self._output.mux(packet)


@contextmanager
def writing_video(path: Path, rate: Fraction, source: VideoFile | None) -> Iterator[VideoWriter]:
    with replacing(path) as draft, ExitStack() as stack:
        options = {"movflags": "+faststart"} if path.suffix.lower() in (".mp4", ".m4v", ".mov") else {}
        try:
            with av.open(str(draft.absolute()), "w", container_options=options) as output:
                writer = VideoWriter(output, CONTAINERS[path.suffix.lower()], rate, source, stack)
                yield writer
                writer.finish()
        except av.FFmpegError as error:
            raise InputError(f"{path}: cannot be written: {error.strerror}") from error
