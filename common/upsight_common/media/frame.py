"""A frame: pixels, and what they mean."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, lru_cache
from typing import Literal, TypeAlias

import cv2
import numpy as np

from upsight_common.geometry.depth import Depth, DepthUnit
from upsight_common.images import Image

PixelFormat: TypeAlias = Literal["gray8", "bgr8", "gray16", "bgr16", "gray32f", "yuv420p"]
Matrix: TypeAlias = Literal["bt601", "bt709", "bt2020"]
Size: TypeAlias = tuple[int, int]
"""Width, then height."""

_PACKED: dict[PixelFormat, tuple["np.dtype[np.generic]", int]] = {
    "gray8": (np.dtype("u1"), 1),
    "bgr8": (np.dtype("u1"), 3),
    "gray16": (np.dtype("<u2"), 1),
    "bgr16": (np.dtype("<u2"), 3),
    "gray32f": (np.dtype("<f4"), 1),
}
_BAND_ROWS = 128
"""Work in bands stays in the cache, and takes no whole frame of memory."""
_RED_AND_BLUE: dict[Matrix, tuple[float, float]] = {
    "bt601": (0.299, 0.114),
    "bt709": (0.2126, 0.0722),
    "bt2020": (0.2627, 0.0593),
}


@dataclass(frozen=True)
class Colour:
    """How YUV stands for RGB. Grey and BGR always have the full range, whatever this says."""

    matrix: Matrix = "bt601"
    full_range: bool = False


@dataclass(frozen=True)
class DepthScale:
    """What the numbers of a depth map mean; see `Depth`."""

    unit: DepthUnit
    step: float = 1.0
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class Layout:
    """All about a frame but its pixels. A packet has the layout of the frame that it decodes to."""

    width: int
    height: int
    format: PixelFormat
    colour: Colour = Colour()
    aspect: Fraction = Fraction(1)
    """A pixel's width over its height."""
    depth: DepthScale | None = None
    """Only of a depth map."""
    shrunk_from: Size | None = None
    """The camera's own size, while its node sends less to fit the link."""

    @property
    def size(self) -> Size:
        return self.width, self.height

    @property
    def full_size(self) -> Size:
        return self.shrunk_from or self.size

    @property
    def shrink(self) -> int:
        return max(-(-full // sent) for full, sent in zip(self.full_size, self.size, strict=True))

    @property
    def dtype(self) -> "np.dtype[np.generic]":
        """This and the next three are for the formats that have one plane."""
        return _PACKED[self.format][0]

    @property
    def channels(self) -> int:
        return _PACKED[self.format][1]

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.height, self.width) if self.channels == 1 else (self.height, self.width, self.channels)

    @property
    def nbytes(self) -> int:
        return self.width * self.height * self.channels * self.dtype.itemsize


@dataclass(frozen=True, eq=False)
class VideoFrame:
    """Nobody changes a frame's planes, so frames and threads share them freely. Rows may be padded.

    `yuv420p` has three planes; its chroma is half as large each way, rounded up. The others have one.
    """

    planes: tuple[Image, ...]
    layout: Layout
    qp: float | None = None
    """The mean quantiser, if it has just left an H.264 decoder."""

    @classmethod
    def of(cls, image: Image, aspect: Fraction = Fraction(1)) -> "VideoFrame":
        """From a grey or BGR array, which is not copied."""
        return cls((image,), _layout_of(image.shape, image.dtype, aspect))

    @classmethod
    def of_depth(cls, depth: Depth) -> "VideoFrame":
        near, far = depth.limits or (0, 0)
        limits = (float(near), float(far)) if depth.unit == "inverse" else None
        frame = cls.of(depth.values.copy())
        return frame.with_layout(depth=DepthScale(depth.unit, float(depth.step), limits))

    def with_layout(self, **changes: object) -> "VideoFrame":
        if changes.items() <= vars(self.layout).items():
            return self
        return VideoFrame(self.planes, replace(self.layout, **changes), self.qp)  # type: ignore[arg-type]

    def equals(self, other: "VideoFrame") -> bool:
        """It goes by bands, and so tells most other frames apart at once."""
        return self.layout == other.layout and all(
            np.array_equal(own[top : top + _BAND_ROWS], theirs[top : top + _BAND_ROWS])
            for own, theirs in zip(self.planes, other.planes, strict=True)
            for top in range(0, len(own), _BAND_ROWS)
        )

    def to_depth(self) -> Depth:
        scale = self.layout.depth
        assert scale is not None
        return Depth(self.planes[0], scale.unit, scale.step, scale.limits)

    def to_image(self) -> Image:
        """Grey or BGR. Only YUV takes any work, or gives a new array."""
        if self.layout.format != "yuv420p":
            return self.planes[0]
        luma, *chroma = self.planes
        # OpenCV's own conversion knows only BT.601 and repeats each chroma sample; swscale's accurate one
        # takes four times as long as this.
        (height, width), matrix = luma.shape, _to_bgr(self.layout.colour)
        image = np.empty((height, width, 3), np.uint8)
        for top in range(0, height, _BAND_ROWS):
            rows, first = slice(top, top + _BAND_ROWS), max(top // 2 - 1, 0)
            wide = (cv2.resize(each[first : rows.stop // 2 + 1], None, fx=2, fy=2) for each in chroma)
            cut = (each[top - 2 * first :, :width][: len(luma[rows])] for each in wide)
            cv2.transform(cv2.merge([luma[rows], *cut]), matrix, image[rows])
        return image

    def to_packed(self) -> "VideoFrame":
        """With one plane, as the still codecs take it."""
        if self.layout.format != "yuv420p":
            return self
        return VideoFrame((self.to_image(),), replace(self.layout, format="bgr8", colour=Colour()))

    def to_planar(self, colour: Colour = Colour()) -> "VideoFrame":
        """8-bit BGR as YUV 4:2:0 in `colour`. Grey and YUV stay as they are."""
        if self.layout.format != "bgr8":
            return self
        luma, *chroma = cv2.split(cv2.transform(self.planes[0], _to_yuv(colour)))
        layout = replace(self.layout, format="yuv420p", colour=colour)
        half = _plane_sizes(layout, layout.size)[1]
        even = (_fitted(plane, (2 * half[0], 2 * half[1])) for plane in chroma)
        return VideoFrame(
            (luma, *(cv2.resize(plane, half, interpolation=cv2.INTER_AREA) for plane in even)), layout
        )

    def resized(self, size: Size, interpolation: int = cv2.INTER_CUBIC) -> "VideoFrame":
        if size == self.layout.size:
            return self
        sized = zip(self.planes, _plane_sizes(self.layout, size), strict=False)
        planes = tuple(cv2.resize(plane, each, interpolation=interpolation) for plane, each in sized)
        return VideoFrame(planes, replace(self.layout, width=size[0], height=size[1]))

    def with_square_pixels(self) -> "VideoFrame":
        """Stretched along one side, as a player shows it."""
        (width, height), aspect = self.layout.size, float(self.layout.aspect)
        size = round(width * max(aspect, 1)), round(height / min(aspect, 1))
        return self.resized(size).with_layout(aspect=Fraction(1))

    def enlarged_to(self, size: Size, blocks: Size) -> "VideoFrame":
        """Resized to `blocks`, and then cut to `size`, of which shrinking has made whole blocks."""
        return self.resized(blocks).fitted(size).with_layout(shrunk_from=None)

    def unshrunk(self) -> "VideoFrame":
        """At the camera's size, by interpolation."""
        layout = self.layout
        if layout.shrunk_from is None:
            return self
        return self.enlarged_to(
            layout.shrunk_from, (layout.width * layout.shrink, layout.height * layout.shrink)
        )

    def fitted(self, size: Size) -> "VideoFrame":
        """Cropped at the right and the bottom, or extended there by its last pixels."""
        if size == self.layout.size:
            return self
        planes = tuple(map(_fitted, self.planes, _plane_sizes(self.layout, size)))
        return VideoFrame(planes, replace(self.layout, width=size[0], height=size[1]))


def _plane_sizes(layout: Layout, size: Size) -> tuple[Size, ...]:
    half = (size[0] + 1) // 2, (size[1] + 1) // 2
    return (size, half, half) if layout.format == "yuv420p" else (size,)


def _fitted(plane: Image, size: Size) -> Image:
    plane = plane[: size[1], : size[0]]
    below, right = size[1] - len(plane), size[0] - plane.shape[1]
    return cv2.copyMakeBorder(plane, 0, below, 0, right, cv2.BORDER_REPLICATE) if below or right else plane


@lru_cache(1024)
def _layout_of(shape: tuple[int, ...], dtype: "np.dtype[np.generic]", aspect: Fraction) -> Layout:
    kind = dtype, 1 if len(shape) == 2 else shape[2]
    (name,) = (name for name, known in _PACKED.items() if known == kind)
    return Layout(shape[1], shape[0], name, aspect=aspect)


@cache
def _to_yuv(colour: Colour) -> Image:
    """An affine map, 3 x 4, from B, G, R."""
    red, blue = _RED_AND_BLUE[colour.matrix]
    luma = np.array([blue, 1 - red - blue, red])
    black, luma_span, chroma_span = (0, 1, 1) if colour.full_range else (16, 219 / 255, 224 / 255)
    blue_difference = (np.array([1, 0, 0]) - luma) * chroma_span / (2 - 2 * blue)
    red_difference = (np.array([0, 0, 1]) - luma) * chroma_span / (2 - 2 * red)
    return np.column_stack([[luma * luma_span, blue_difference, red_difference], [black, 128, 128]])


@cache
def _to_bgr(colour: Colour) -> Image:
    return np.linalg.inv(np.vstack([_to_yuv(colour), [0, 0, 0, 1]]))[:3]
