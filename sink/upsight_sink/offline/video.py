"""Reading video files."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from upsight_common.errors import InputError
from upsight_common.files import naming
from upsight_common.images import Image

TICK = Fraction(1, 90_000)
BT709, UNSPECIFIED = 1, 2
# SWS_BICUBIC, SWS_FULL_CHR_H_INT and SWS_ACCURATE_RND. The default darkens a round trip by two levels.
ACCURATE = 0x4 | 0x2000 | 0x40000


class VideoFile:
    """A video's properties and frames, upright as a player shows them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self.open() as container:
            # FFmpeg would draw a text file as a terminal shows it.
            if not container.streams.video or container.format.name == "tty":
                raise InputError("not an image or video")
            stream = container.streams.video[0]
            self.rate = Fraction(stream.guessed_rate or stream.average_rate or 25)
            self.start = Fraction(container.start_time or 0, av.time_base)
            self.count = stream.frames or round((container.duration or 0) * self.rate / av.time_base) or None
            """An estimate, for showing progress."""
            self.pixel_shape = stream.sample_aspect_ratio or Fraction(1)
            self.primaries, self.curve = stream.codec_context.color_primaries, stream.codec_context.color_trc
            self.sound_tracks = len(container.streams.audio)
            first = next(container.decode(stream), None)
            if first is None:
                raise InputError("holds no frames")
            self._turns = round(first.rotation / 90)
            if self._turns % 2:
                self.pixel_shape = 1 / self.pixel_shape

    @contextmanager
    def open(self) -> Iterator[InputContainer]:
        # FFmpeg would read a relative name such as "12:30.mp4" as a protocol.
        with _naming(self.path), av.open(str(self.path.absolute()), metadata_errors="ignore") as container:
            yield container

    def frames(self) -> Iterator[tuple[Image, Fraction]]:
        """Each frame with its time in seconds."""
        with self.open() as container:
            stream = container.streams.video[0]
            stream.thread_type = "AUTO"
            time = -1 / self.rate
            for packet in container.demux(stream):
                if packet.is_corrupt:
                    raise InputError(f"is damaged or cut off after {max(0, float(time)):.1f} s")
                for frame in packet.decode():
                    assert isinstance(frame, av.VideoFrame)
                    # Raw streams have no times, and AVI's can be out of order.
                    stated = time
                    if frame.pts is not None and frame.time_base and container.format.name != "avi":
                        stated = frame.pts * frame.time_base - self.start
                    elif frame.dts is not None and frame.time_base and not stream.codec_context.has_b_frames:
                        stated = frame.dts * frame.time_base - self.start
                    time = stated if stated >= time + TICK else time + 1 / self.rate
                    yield np.ascontiguousarray(np.rot90(_pixels(frame), self._turns)), time


def _pixels(frame: av.VideoFrame) -> Image:
    # Players take HD video that does not state its colours for BT.709. FFmpeg would take it for BT.601.
    if frame.colorspace == UNSPECIFIED and frame.height >= 720:
        frame.colorspace = BT709
    return frame.to_ndarray(format="gray" if frame.format.name == "gray" else "bgr24", interpolation=ACCURATE)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    with naming(path):
        try:
            yield
        except av.FFmpegError as error:
            raise InputError(f"not an image or video, or a damaged one ({error.strerror})") from error
