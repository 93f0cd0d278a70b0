"""YUV 4:2:0 as devices hold it: three planes in one buffer, with padded rows."""

import numpy as np

from upsight_common.images import Image
from upsight_common.media.frame import Layout, Size, VideoFrame


def split_planes(buffer: Image, layout: Layout, luma: Size, chroma: Size) -> VideoFrame:
    """A view of `buffer`, whose planes have the sizes `luma` and `chroma` with their padding."""
    y, u, v, _ = np.split(buffer.ravel(), luma[0] * luma[1] + chroma[0] * chroma[1] * np.arange(3))
    half = np.s_[: (layout.height + 1) // 2, : (layout.width + 1) // 2]
    planes = (plane.reshape(chroma[::-1])[half] for plane in (u, v))
    return VideoFrame((y.reshape(luma[::-1])[: layout.height, : layout.width], *planes), layout)


def from_gstreamer(buffer: Image, layout: Layout) -> VideoFrame:
    return split_planes(buffer, layout, *_gstreamer_sizes(layout))


def to_gstreamer(frame: VideoFrame) -> bytes:
    """`frame` is YUV or 8-bit grey."""
    luma, chroma = _gstreamer_sizes(frame.layout)
    buffer = np.full(luma[0] * luma[1] + 2 * chroma[0] * chroma[1], 128, np.uint8)
    for target, source in zip(from_gstreamer(buffer, frame.layout).planes, frame.planes, strict=False):
        target[...] = source
    return buffer.tobytes()


def _gstreamer_sizes(layout: Layout) -> tuple[Size, Size]:
    """GStreamer pads rows to four bytes, and luma to an even number of rows."""
    width, height = (layout.width + 1) // 2, (layout.height + 1) // 2
    return (layout.width + -layout.width % 4, 2 * height), (width + -width % 4, height)
