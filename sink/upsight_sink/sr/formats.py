"""What the methods need to know of a frame's pixel format."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from upsight_common.errors import InputError
from upsight_common.images import Image, check_image, grey_level, quantize
from upsight_common.media.frame import Layout, VideoFrame


class Range(NamedTuple):
    """A plane holds `zero + span * value`, for a value at full range."""

    zero: float
    span: float


_PACKED = (Range(0.0, 1.0),)
_FULL = Range(0.0, 1.0), Range(128.0, 1.0), Range(128.0, 1.0)
_LIMITED = Range(16.0, 219 / 255), Range(128.0, 224 / 255), Range(128.0, 224 / 255)


def ranges(layout: Layout) -> tuple[Range, ...]:
    """One for each plane."""
    return _PACKED if layout.format != "yuv420p" else _FULL if layout.colour.full_range else _LIMITED


def has_colour(frame: VideoFrame) -> bool:
    return frame.layout.format == "yuv420p" or frame.layout.channels == 3


def as_frame(image: object, role: str) -> VideoFrame:
    """`role` names it in the error."""
    if not isinstance(image, VideoFrame):
        return VideoFrame.of(check_image(image, role, ("uint8", "uint16")))
    if image.layout.format == "gray32f":
        raise InputError(f"{role} must have 8 or 16 bits, not floats")
    return image


def main_plane(image: Image | VideoFrame) -> Image:
    """Grey or BGR as it is, and of YUV the luma at full range."""
    if not isinstance(image, VideoFrame):
        return image
    plane, (zero, span) = image.planes[0], ranges(image.layout)[0]
    return cv2.addWeighted(plane, 1 / span, plane, 0, -zero / span) if zero else plane


def rows_of(plane: Image) -> Image:
    """(height, width x channels), contiguous and read-only, so that one compiled form serves every frame."""
    rows = np.ascontiguousarray(plane).reshape(len(plane), -1)
    rows.flags.writeable = False
    return rows


def crop(frame: VideoFrame, top: int, left: int, height: int, width: int) -> VideoFrame:
    """A view, which ends where the frame does. `top` and `left` are even."""
    first, *chroma = frame.planes
    first = first[top : top + height, left : left + width]
    halves = (p[top // 2 : (top + height + 1) // 2, left // 2 : (left + width + 1) // 2] for p in chroma)
    return VideoFrame((first, *halves), frame.layout).with_layout(width=first.shape[1], height=len(first))


def like_output(image: VideoFrame, low: VideoFrame, scale: int) -> VideoFrame:
    """`image` shows what `low` does, at any size and aspect: bring it to the size and kind of the output."""
    wanted, kind = low.layout, low.planes[0].dtype
    if (image.layout.format, image.layout.colour) != (wanted.format, wanted.colour):
        pixels = image.to_image()
        if has_colour(image) != has_colour(low):
            pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY if has_colour(image) else cv2.COLOR_GRAY2BGR)
        if pixels.dtype != kind:
            pixels = quantize(pixels * np.float32(grey_level(low.planes[0]) / grey_level(pixels)), kind)
        image = VideoFrame.of(pixels)
        image = image.to_planar(wanted.colour) if wanted.format == "yuv420p" else image
    size = wanted.width * scale, wanted.height * scale
    if all(0 <= own - other < scale for own, other in zip(image.layout.size, size, strict=True)):
        return image.fitted(size)  # Shrinking dropped the pixels that fill no whole block.
    return image.resized(size, cv2.INTER_AREA if image.layout.width > size[0] else cv2.INTER_CUBIC)


def framed_like(image: VideoFrame, low: VideoFrame) -> VideoFrame:
    """The part of `image` that `low` shows. Cameras squeeze or crop their view into a substream's aspect."""
    (width, height), aspect = image.layout.size, low.layout.width / low.layout.height
    kept = min(height, round(width / aspect)), min(width, round(height * aspect))
    if min(kept) < 2 or height - kept[0] + width - kept[1] < 4:
        return image
    middle, wanted = (
        crop(image, (height - kept[0]) // 4 * 2, (width - kept[1]) // 4 * 2, *kept),
        _outline(low),
    )
    return max(
        image, middle, key=lambda view: cv2.matchTemplate(_outline(view), wanted, cv2.TM_CCOEFF_NORMED)[0, 0]
    )


def _outline(frame: VideoFrame) -> Image:
    small = cv2.resize(frame.planes[0], (64, 48), interpolation=cv2.INTER_AREA)
    return np.asarray(np.atleast_3d(small).mean(2), np.float32)


def enlarged(low: VideoFrame, scale: int, planes: list[Image]) -> VideoFrame:
    """A frame of `low`'s kind from its `planes` at `scale` times their size. Chroma is cut to fit."""
    layout, (first, *chroma) = _enlarged_layout(low.layout, scale), planes
    half = np.s_[: (layout.height + 1) // 2, : (layout.width + 1) // 2]
    return VideoFrame((first[: layout.height, : layout.width], *(plane[half] for plane in chroma)), layout)


@lru_cache(256)
def _enlarged_layout(low: Layout, scale: int) -> Layout:
    return replace(low, width=low.width * scale, height=low.height * scale, shrunk_from=None)
