"""Plain x264: the rival on a thin link, and the encoder in an IP camera."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path
from statistics import mean

import av
import cv2

from benchmarks.thin_link.clip import Clip, Size, luma, resized
from upsight_common.images import Image

SIZES = 1, 3 / 4, 1 / 2, 1 / 3
"""Of the camera's width and height."""


@dataclass(frozen=True)
class Result:
    size: str
    psnr: float
    rate: float


@cache
def at_each_size(clip: Clip, rate: float, scored: range) -> list[Result]:
    """Full size first. It has all of `rate`, a second's buffer, one key frame and no headers to pay for."""
    width, height = clip.size
    return [code(clip, (round(width * s / 2) * 2, round(height * s / 2) * 2), rate, scored) for s in SIZES]


def code(clip: Clip, size: Size, rate: float, scored: range) -> Result:
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.width, encoder.height, encoder.pix_fmt = *size, "yuv420p"
    encoder.time_base, encoder.framerate = Fraction(1, clip.fps), Fraction(clip.fps)
    encoder.bit_rate, encoder.gop_size, encoder.thread_count = round(rate), scored.stop, 1
    limits = dict.fromkeys(("maxrate", "bufsize"), str(round(rate)))
    encoder.options = {"preset": "veryfast", "tune": "zerolatency,psnr", "sc_threshold": "0", **limits}
    bits, scores = 0, []
    for sequence, frame in enumerate(_frames(clip, size, scored.stop)):
        (packet,) = encoder.encode(frame)
        (decoded,) = decoder.decode(packet)
        bits += 8 * packet.size * (sequence >= scored.start)
        if sequence in scored:
            scores.append(clip.psnr(luma(_bgr(decoded)), sequence))
    return Result(f"{size[0]}x{size[1]}", mean(scores), bits * clip.fps / (scored.stop - scored.start))


def record(clip: Clip, size: Size, count: int, file: Path) -> None:
    """As an IP camera's substream: no B-frames, and a key frame every two seconds."""
    options = {"preset": "veryfast", "tune": "zerolatency", "crf": "23", "sc_threshold": "0"}
    with av.open(str(file), "w") as container:
        stream = container.add_stream("libx264", clip.fps, options | {"g": str(2 * clip.fps), "threads": "1"})
        stream.width, stream.height = size
        for frame in [*_frames(clip, size, count), None]:
            container.mux(stream.encode(frame))


def play(file: Path) -> list[tuple[Image, int]]:
    """Each frame, and its bytes."""
    with av.open(str(file)) as container:
        return [
            (_bgr(frame), packet.size) for packet in container.demux(video=0) for frame in packet.decode()
        ]


def _frames(clip: Clip, size: Size, count: int) -> Iterable[av.VideoFrame]:
    planes = [cv2.cvtColor(resized(image, size), cv2.COLOR_BGR2YUV_I420) for image in clip.frames]
    for sequence in range(count):
        frame = av.VideoFrame.from_ndarray(planes[clip.index(sequence)], format="yuv420p")
        frame.pts = sequence
        yield frame


def _bgr(frame: av.VideoFrame) -> Image:
    return cv2.cvtColor(frame.to_ndarray(), cv2.COLOR_YUV2BGR_I420)
