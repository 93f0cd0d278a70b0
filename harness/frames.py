"""Packets and moving scenes, made on the spot."""

from functools import cache

import cv2
import numpy as np

from upsight_common.frames import CodedFrame, Frame
from upsight_common.geometry.depth import Depth
from upsight_common.images import Image
from upsight_common.media import stills
from upsight_common.media.adaptive import Budget
from upsight_common.media.codecs import FrameEncoder
from upsight_common.media.frame import VideoFrame
from upsight_common.media.packet import Codec, Packet

AMPLE = Budget(1e8, 1e8, 1 / 15)


def still(image: Image, codec: Codec = "jpeg") -> Packet:
    return stills.encode(VideoFrame.of(image), codec)


def depth_packet(depth: Depth) -> Packet:
    return stills.encode(VideoFrame.of_depth(depth), "lossless")


@cache
def _texture(height: int, width: int, seed: int) -> Image:
    dice, total = np.random.default_rng(seed), np.full((height, width, 3), 128, np.float32)
    for grain, channels in (2, 1), (5, 1), (16, 3):
        layer = dice.normal(0, 18, (height // grain + 2, width // grain + 2, channels)).astype(np.float32)
        total += np.atleast_3d(cv2.resize(layer, (width, height), interpolation=cv2.INTER_CUBIC))
    return total.clip(0, 255).astype(np.uint8)


def panning(number: int, shape: tuple[int, ...] = (48, 64, 3), seed: int = 0) -> Image:
    """A frame of a scene that moves by three pixels each time, so that it is far from every other."""
    left = abs(3 * number % 600 - 300)
    window = _texture(shape[0], shape[1] + 300, seed)[:, left : left + shape[1]]
    return np.ascontiguousarray(window if len(shape) == 3 else window[..., 1])


def coded_clip(
    count: int, codec: Codec = "h264", stream: str = "door", gop: int = 1000, start: float = 0.0
) -> list[CodedFrame]:
    """`panning`, at ten frames a second."""
    encoder, frames = FrameEncoder(codec), []
    for number in range(count):
        if number % gop == 0:
            encoder.request_key()
        frame = Frame(
            stream,
            "a",
            number,
            1e9 + number / 10,
            start + number / 10,
            {"low": VideoFrame.of(panning(number))},
        )
        frames.append(encoder.encode(frame, AMPLE))
    return frames
