"""Between images and planes: BT.601 luma and chroma, in 8-bit grey levels, chroma centred on zero."""

from functools import partial

import numpy as np

from upsight_common.images import Image
from upsight_sink.sr.jit import inline, kernel
from upsight_sink.sr.neural.planes import MARGIN, Scratch, at, clip, extend, over_rows, size_of, width_of
from upsight_sink.sr.vectors import LANES, Vector, store, truncate
from upsight_sink.sr.workers import Workers

_RED, _GREEN, _BLUE = np.float32(0.299), np.float32(0.587), np.float32(0.114)
_BLUE_RANGE, _RED_RANGE = np.float32(1.772), np.float32(1.402)


def split(picture: Image, scratch: Scratch, level: float = 1.0) -> Image:
    """One plane for a grey image; luma, blue and red difference for BGR. `level` is one grey level."""
    planes = scratch.planes("frame", 1 if picture.ndim == 2 else 3, picture.shape[:2])
    rows = np.ascontiguousarray(picture).reshape(len(picture), -1)
    # One compiled form serves writable and read-only images.
    rows.flags.writeable = False
    _split_rows(rows, np.float32(1 / level), planes)
    return planes


def join(luma: Image, chroma: Image | None, like: Image, level: float, workers: Workers) -> Image:
    """The image, of the same kind as `like`, from the phases of its luma and of both chromas."""
    scale = round(len(luma) ** 0.5)
    height, width = size_of(luma)
    picture = np.empty((height * scale, width * scale, *like.shape[2:]), like.dtype)
    rows = picture.reshape(len(picture), -1)
    chroma = luma[:0] if chroma is None else chroma
    cost = (len(luma) + len(chroma)) / 6
    over_rows(workers, luma, cost, partial(_join_rows, luma, chroma, (0,) * scale, float(level), rows))
    return picture


@kernel
def _split_rows(rows: Image, unit: np.float32, planes: Image) -> None:
    width = width_of(planes)
    for y in range(len(rows)):
        row, luma = rows[y], planes[0, y, MARGIN:]
        if len(planes) == 1:
            for x in range(width):
                luma[x] = row[x] * unit
        else:
            blue_difference, red_difference = planes[1, y, MARGIN:], planes[2, y, MARGIN:]
            for x in range(width):
                blue, green, red = row[3 * x] * unit, row[3 * x + 1] * unit, row[3 * x + 2] * unit
                grey = _RED * red + _GREEN * green + _BLUE * blue
                luma[x] = grey
                blue_difference[x] = (blue - grey) / _BLUE_RANGE
                red_difference[x] = (red - grey) / _RED_RANGE
        extend(planes, y)


@kernel
def _join_rows(
    luma: Image, chroma: Image, block: tuple[int, ...], unit: float, rows: Image, start: int, stop: int
) -> None:
    # A tuple's length is known to the compiler, which can then turn the interleaving into shuffles.
    scale, width, colour = len(block), width_of(luma), len(chroma) > 0
    levels = np.empty((3, scale, width + LANES), np.int32)
    channels = np.empty((3, scale * width), rows.dtype)
    for y in range(start, stop):
        for row in range(scale):
            for column in range(scale):
                phase = row * scale + column
                for x in range(0, width, LANES):
                    grey = at(luma, phase, y, x)
                    if colour:
                        blue = at(chroma, phase, y, x) * _BLUE_RANGE
                        red = at(chroma, scale * scale + phase, y, x) * _RED_RANGE
                        green = grey - blue * (_BLUE / _GREEN) - red * (_RED / _GREEN)
                        store(levels, (0, column, x), _level(grey + blue, unit))
                        store(levels, (1, column, x), _level(green, unit))
                        store(levels, (2, column, x), _level(grey + red, unit))
                    else:
                        store(levels, (0, column, x), _level(grey, unit))
            if colour:
                for channel in range(3):
                    _interleave(levels[channel], scale, width, channels[channel])
                _interleave(channels, 3, scale * width, rows[y * scale + row])
            else:
                _interleave(levels[0], scale, width, rows[y * scale + row])


@inline
def _level(value: Vector, unit: float) -> Vector:
    return truncate(clip(value, 0, 255) * unit + 0.5)


@inline
def _interleave(runs: Image, count: int, length: int, out: Image) -> None:
    for x in range(length):
        for run in range(count):
            out[count * x + run] = runs[run, x]
