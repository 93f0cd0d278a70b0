"""Between frames and planes: luma and chroma at full range, in 8-bit grey levels, chroma centred on zero.

YUV keeps its own matrix. BGR is taken apart by that of BT.601.
"""

from functools import partial

import numpy as np

from upsight_common.media.frame import VideoFrame
from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.formats import Range, enlarged, has_colour, ranges, rows_of
from upsight_sink.sr.neural.planes import (
    MARGIN,
    Scratch,
    at,
    clip,
    extend,
    over_rows,
    parts,
    size_of,
    width_of,
)
from upsight_sink.sr.neural.region import REACH, Region, next_run
from upsight_sink.sr.neural.windows import Window
from upsight_sink.sr.runtime.jit import inline, kernel
from upsight_sink.sr.runtime.vectors import LANES, Vector, store, truncate
from upsight_sink.sr.runtime.workers import Workers

_RED, _GREEN, _BLUE = np.float32(0.299), np.float32(0.587), np.float32(0.114)
_BLUE_RANGE, _RED_RANGE = np.float32(1.772), np.float32(1.402)

Mapping = tuple[float, float, float, float]
"""From grey levels to stored values: the lowest and the highest, then a gain and an offset."""


def split(frame: VideoFrame, scratch: Scratch, level: float = 1.0, region: Region | None = None) -> Planes:
    """One plane for a grey frame; else luma, blue and red difference. `level` is one grey level.

    Each sample of 4:2:0 chroma is repeated over its block, so that `halve` gives it back. Only what is
    within reach of `region` is written.
    """
    planes = scratch.planes("frame", 3 if has_colour(frame) else 1, frame.layout.size[::-1])
    region = region or Region.whole(size_of(planes))
    for index, share in enumerate(parts(planes, len(frame.planes))):
        _split_plane(frame, index, level, region, share)
    return planes


def split_yuv(frame: VideoFrame, scratch: Scratch, level: float, region: Region) -> tuple[Planes, Planes]:
    """As `split`, but luma and chroma apart, each at its own size."""
    luma, chroma = (
        scratch.planes("luma", 1, frame.planes[0].shape),
        scratch.planes("chroma", 2, frame.planes[1].shape),
    )
    _split_plane(frame, 0, level, region, luma)
    for index, plane in enumerate(parts(chroma, 2), 1):
        _split_plane(frame, index, level, region.halved, plane)
    return luma, chroma


def _split_plane(frame: VideoFrame, index: int, level: float, region: Region, planes: Planes) -> None:
    rows, (zero, span) = rows_of(frame.planes[index]), ranges(frame.layout)[index]
    repeat = rows.shape[1] < region.width or len(rows) < planes.shape[1]
    _split_rows(rows, repeat, zero, 1 / (level * span), region.distances, planes)


class Canvas:
    """The output for frames like `low`. It is kept, so that only what has changed need be written."""

    def __init__(self, low: VideoFrame, scale: int) -> None:
        self._scale = scale
        self._planes = [
            np.empty((len(plane) * scale, plane.shape[1] * scale, *plane.shape[2:]), plane.dtype)
            for plane in low.planes
        ]

    def frame(self, low: VideoFrame) -> VideoFrame:
        """A copy, which is the caller's to keep or to draw on."""
        return enlarged(low, self._scale, [plane.copy() for plane in self._planes])

    def write(self, luma: Planes, chroma: Planes | None, window: Window, workers: Workers) -> None:
        """From the phases of luma and of both chromas, which for 4:2:0 are those of its smaller planes."""
        level, nothing = window.observation.level, luma[:0]
        first, *others = ranges(window.observation.low.layout)

        def join(
            index: int, main: Planes, differences: Planes, limits: tuple[float, float], own: Range
        ) -> None:
            region, top = (window.region.halved, window.top // 2) if index else (window.region, window.top)
            image = self._planes[index][top * self._scale :]
            mapping = *limits, level * own.span, own.zero + 0.5
            rows, block = image.reshape(len(image), -1), (0,) * self._scale
            step = partial(_join_rows, main, differences, block, mapping, region.distances, rows)
            over_rows(workers, main, (len(main) + len(differences)) / 6, step)

        join(0, luma, nothing if chroma is None or others else chroma, (0.0, 255.0), first)
        if chroma is not None and others:
            for index, (phases, own) in enumerate(zip(parts(chroma, 2), others, strict=True), 1):
                join(index, phases, nothing, (-128 / level, 127 / level), own)


def halve(planes: Planes, name: str, scratch: Scratch, region: Region | None = None) -> Planes:
    """The mean of each 2x2 block: the planes at the size of 4:2:0 chroma. `region` is of that size."""
    height, width = size_of(planes)
    out = scratch.planes(name, len(planes), size := ((height + 1) // 2, (width + 1) // 2))
    _halve(planes, (region or Region.whole(size)).distances, out)
    return out


@kernel
def _halve(planes: Planes, distances: Array, out: Planes) -> None:
    width = width_of(out)
    for y in range(out.shape[1]):
        below = min(2 * y + 1, planes.shape[1] - 1)
        left, right = next_run(distances, y, 0, width, REACH)
        while left < width:
            for plane in range(len(out)):
                upper, lower = (
                    planes[plane, 2 * y, MARGIN + 2 * left :],
                    planes[plane, below, MARGIN + 2 * left :],
                )
                row = out[plane, y, MARGIN + left :]
                for x in range(right - left):
                    total = upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]
                    row[x] = total * np.float32(0.25)
            left, right = next_run(distances, y, right, width, REACH)
        extend(out, y)


@kernel
def _split_rows(
    rows: Array, repeat: bool, offset: float, gain: float, distances: Array, planes: Planes
) -> None:
    width, zero, unit = width_of(planes), np.float32(offset), np.float32(gain)
    for y in range(planes.shape[1]):
        left, right = next_run(distances, y, 0, width, REACH)
        while left < width:
            first, count = planes[0, y, MARGIN + left :], right - left
            if repeat:
                row = rows[y // 2, left // 2 :]
                for x in range((count + 1) // 2):
                    first[2 * x] = first[2 * x + 1] = (row[x] - zero) * unit
            elif len(planes) == 1:
                row = rows[y, left:]
                for x in range(count):
                    first[x] = (row[x] - zero) * unit
            else:
                row, second, third = (
                    rows[y, 3 * left :],
                    planes[1, y, MARGIN + left :],
                    planes[2, y, MARGIN + left :],
                )
                for x in range(count):
                    blue, green, red = row[3 * x] * unit, row[3 * x + 1] * unit, row[3 * x + 2] * unit
                    grey = _RED * red + _GREEN * green + _BLUE * blue
                    first[x], second[x], third[x] = (
                        grey,
                        (blue - grey) / _BLUE_RANGE,
                        (red - grey) / _RED_RANGE,
                    )
            left, right = next_run(distances, y, right, width, REACH)
            if left == width:
                extend(planes, y)


@kernel
def _join_rows(
    luma: Planes,
    chroma: Planes,
    block: tuple[int, ...],
    mapping: Mapping,
    distances: Array,
    rows: Array,
    start: int,
    stop: int,
) -> None:
    # A tuple's length is known to the compiler, which can then turn the interleaving into shuffles.
    scale, width, colour = len(block), width_of(luma), len(chroma) > 0
    levels = np.empty((3, scale, width + LANES), np.int32)
    channels = np.empty((3, scale * width), rows.dtype)
    for y in range(start, stop):
        left, right = next_run(distances, y, 0, width)
        while left < width:
            count = right - left
            for row in range(scale):
                for column in range(scale):
                    phase = row * scale + column
                    for x in range(0, count, LANES):
                        grey = at(luma, phase, y, left + x)
                        if colour:
                            blue = at(chroma, phase, y, left + x) * _BLUE_RANGE
                            red = at(chroma, scale * scale + phase, y, left + x) * _RED_RANGE
                            green = grey - blue * (_BLUE / _GREEN) - red * (_RED / _GREEN)
                            store(levels, (0, column, x), _level(grey + blue, mapping))
                            store(levels, (1, column, x), _level(green, mapping))
                            store(levels, (2, column, x), _level(grey + red, mapping))
                        else:
                            store(levels, (0, column, x), _level(grey, mapping))
                if colour:
                    for channel in range(3):
                        _interleave(levels[channel], scale, count, channels[channel])
                    _interleave(channels, 3, scale * count, rows[y * scale + row, 3 * scale * left :])
                else:
                    _interleave(levels[0], scale, count, rows[y * scale + row, scale * left :])
            left, right = next_run(distances, y, right, width)


@inline
def _level(value: Vector, mapping: Mapping) -> Vector:
    return truncate(clip(value, mapping[0], mapping[1]) * mapping[2] + mapping[3])


@inline
def _interleave(runs: Array, count: int, length: int, out: Planes) -> None:
    for x in range(length):
        for run in range(count):
            out[count * x + run] = runs[run, x]
