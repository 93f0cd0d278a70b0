"""Between our frames and PyAV's, without copying a plane that need not be copied."""

import logging
from fractions import Fraction
from functools import lru_cache
from typing import Any

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer

from upsight_common.images import Image
from upsight_common.media.frame import Colour, Layout, Matrix, VideoFrame

# As ITU-T H.273 and FFmpeg number them.
MATRIX_CODES: dict[Matrix, int] = {"bt709": 1, "bt601": 6, "bt2020": 9}
LIMITED_RANGE, FULL_RANGE = 1, 2

EXPORT_QP = {"export_side_data": "venc_params"}
"""The option of a decoder that `qp_of` needs."""

_QP_SAMPLES = 23
_MATRICES: dict[int, Matrix] = {code: name for name, code in MATRIX_CODES.items()} | {5: "bt601"}


def colour_of(tagged: Any) -> Colour:
    """Of a PyAV frame or codec context. As players do, it takes untagged HD video for BT.709."""
    is_jpeg = tagged.format is not None and tagged.format.name.startswith("yuvj")
    is_hd = tagged.width >= 1280 or tagged.height >= 720
    matrix = _MATRICES.get(tagged.colorspace, "bt709" if is_hd else "bt601")
    return Colour(matrix, is_jpeg or tagged.color_range == FULL_RANGE)


def planes_of(frame: av.VideoFrame) -> tuple[Image, ...]:
    """Of a planar 8-bit frame. The arrays keep its memory alive."""
    return tuple(
        np.ndarray((plane.height, plane.width), np.uint8, plane, strides=(plane.line_size, 1))  # type: ignore[arg-type]
        for plane in frame.planes
    )


def qp_of(frame: av.VideoFrame) -> float | None:
    """The mean over some of its macroblocks. FFmpeg gives it for H.264, but not for H.265."""
    # `frame.side_data` would tie the frame into a cycle, and keep its pixels until the next collection.
    found: Any = SideDataContainer(frame).get("VIDEO_ENC_PARAMS")  # type: ignore[call-arg]
    if found is None or found.codec_type.name != "H264":
        return None
    # An AVVideoBlockParams has its place and size, and then the difference of its QP.
    differences = np.ndarray(found.nb_blocks, np.int32, found, found.blocks_offset + 16, (found.block_size,))
    return float(found.qp + sum(differences[_sampled(found.nb_blocks)].tolist()) / _QP_SAMPLES)


@lru_cache(64)
def _sampled(blocks: int) -> Image:
    return np.linspace(0, blocks - 1, _QP_SAMPLES).astype(int)


def from_av(frame: av.VideoFrame, aspect: Fraction = Fraction(1)) -> VideoFrame:
    """`frame` is 8-bit YUV 4:2:0, grey or BGR."""
    if frame.format.name in ("gray", "bgr24"):
        return VideoFrame.of(np.ascontiguousarray(frame.to_ndarray()), aspect)
    return VideoFrame(
        planes_of(frame), Layout(frame.width, frame.height, "yuv420p", colour_of(frame), aspect), qp_of(frame)
    )


def coded_colour(layout: Layout) -> Colour:
    """Grey is coded as full-range luma beside neutral chroma, which every decoder plays."""
    return layout.colour if layout.format == "yuv420p" else Colour(full_range=True)


def to_av(frame: VideoFrame) -> av.VideoFrame:
    """`frame` is YUV or 8-bit grey."""
    result = av.VideoFrame(*frame.layout.size, "yuv420p")
    for target, source in zip(planes_of(result), (*frame.planes, 128, 128), strict=False):
        target[...] = source
    tag_colour(result, coded_colour(frame.layout))
    return result


def tag_colour(target: Any, colour: Colour) -> None:
    """`target` is a PyAV frame or codec context."""
    target.colorspace = MATRIX_CODES[colour.matrix]
    target.color_range = FULL_RANGE if colour.full_range else LIMITED_RANGE


def captured_log() -> av.logging.Capture:
    """Collects the warnings and errors that FFmpeg logs on this thread, as (level, component, text)."""
    if av.logging.get_level() is None:
        # What is logged outside a capture stays as silent as it was.
        logging.getLogger("libav").setLevel(logging.CRITICAL + 1)
        av.logging.set_skip_repeated(False)
        av.logging.set_level(av.logging.WARNING)
    return av.logging.Capture()
