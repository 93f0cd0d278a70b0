"""Kernels that test and improve a flow: for each pixel of a source, the step to its match in a target.

The source is a plane and the target a `SearchImage`. A flow is two planes, x and y, in source pixels. An
`affine` correction is float32 (2, 3), and acts on (x, y, 1).
"""

from typing import NamedTuple

import cv2
import numpy as np

from upsight_common.images import Image
from upsight_sink.sr.arrays import Array, Flow, Planes
from upsight_sink.sr.neural.planes import MARGIN, at, clip, extend, put, width_of
from upsight_sink.sr.runtime.jit import inline, kernel
from upsight_sink.sr.runtime.vectors import (
    LANES,
    Vector,
    floats,
    gather,
    lane_numbers,
    magnitude,
    maximum,
    minimum,
    truncate,
    where,
)

BORDER = 16
NO_AFFINE = np.zeros((2, 3), np.float32)

# Brightness differs between cameras more than gradients do, so it counts for less.
_BRIGHTNESS_WEIGHT = 0.4


class SearchImage(NamedTuple):
    pixels: Image
    """uint8 with a `BORDER` on every side, which lets a gather run past the last pixel."""
    ratio: float
    """Its pixels per pixel of the source."""
    gain: float
    """The factor that gives it the source's exposure."""


def with_border(image: Image) -> Image:
    return cv2.copyMakeBorder(image, BORDER, BORDER, BORDER, BORDER, cv2.BORDER_REPLICATE)


@inline
def locate(
    target: SearchImage, position: Vector, offset: float, axis: int, taps: int
) -> tuple[Vector, Vector]:
    """(whole, fraction) of a source position in the target, held where `taps` pixels can be read."""
    place = clip(position * target.ratio + (BORDER + offset), 0, target.pixels.shape[axis] - taps - 1)
    whole = truncate(place)
    return whole, place - whole


@inline
def sample_at(target: SearchImage, x: int, y: int, step_x: Vector, step_y: Vector) -> Vector:
    centre = (target.ratio - 1) / 2
    column, right = locate(target, step_x + (lane_numbers() + x), centre, 1, 4)
    row, down = locate(target, step_y + y, centre, 0, 2)
    offset = row * target.pixels.shape[1] + column
    above, below = gather(target.pixels, offset, 0), gather(target.pixels, offset, target.pixels.shape[1])
    upper = (above & 255) + right * ((above >> 8 & 255) - (above & 255))
    lower = (below & 255) + right * ((below >> 8 & 255) - (below & 255))
    return (upper + down * (lower - upper)) * target.gain


@inline
def corrected_step(
    flow: Flow, affine: Array, y: int, x: int, shift_y: int, shift_x: int
) -> tuple[Vector, Vector]:
    column = floats(lane_numbers() + x)
    return (
        at(flow, 0, y + shift_y, x + shift_x) + (column * affine[0, 0] + (affine[0, 1] * y + affine[0, 2])),
        at(flow, 1, y + shift_y, x + shift_x) + (column * affine[1, 0] + (affine[1, 1] * y + affine[1, 2])),
    )


@inline
def gradient(source: Planes, y: int, x: int) -> tuple[Vector, Vector]:
    across = at(source, 0, y, x + 1) - at(source, 0, y, x - 1)
    return across * 0.5, (at(source, 0, y + 1, x) - at(source, 0, y - 1, x)) * 0.5


@kernel
def add_affine(flow: Flow, affine: Array, out: Planes) -> None:
    for y in range(flow.shape[1]):
        for x in range(0, width_of(flow), LANES):
            step_x, step_y = corrected_step(flow, affine, y, x, 0, 0)
            put(out, 0, y, x, step_x)
            put(out, 1, y, x, step_y)
        extend(out, y)


@kernel
def propose_rows(
    source: Planes,
    target: SearchImage,
    flow: Flow,
    shifts: Array,
    affines: Array,
    radius: int,
    best: Flow,
    start: int,
    stop: int,
) -> None:
    """Try, for each n, the flow of the pixel `shifts[n]` (x, y) away plus `affines[n]`.

    `best` holds a flow and its cost, and takes each proposal wherever that costs less. The cost is the
    mismatch of gradients and brightness, summed over a square of `radius`.
    """
    width, span = width_of(source), 2 * radius + 1
    errors = np.zeros((2, 1, source.shape[2]), np.float32)
    costs = np.zeros((span, 1, source.shape[2]), np.float32)
    sums = np.zeros((1, 1, source.shape[2]), np.float32)
    for index in range(len(shifts)):
        shift_x, shift_y, affine = shifts[index, 0], shifts[index, 1], affines[index]
        for newest in range(start - radius - 1, stop + radius):
            y, now, slot = min(max(newest, 0), source.shape[1] - 1), newest & 1, newest % span
            for x in range(0, width, LANES):
                step_x, step_y = corrected_step(flow, affine, y, x, shift_y, shift_x)
                put(errors, now, 0, x, at(source, 0, y, x) - sample_at(target, x, y, step_x, step_y))
            errors[now, 0, MARGIN - 1] = errors[now, 0, MARGIN]
            for x in range(0, width, LANES):
                error = at(errors, now, 0, x)
                slopes = magnitude(error - at(errors, now, 0, x - 1)) + magnitude(
                    error - at(errors, 1 - now, 0, x)
                )
                put(costs, slot, 0, x, slopes + magnitude(error) * _BRIGHTNESS_WEIGHT)
            y = newest - radius
            if y < start:
                continue
            for x in range(0, width, LANES):
                cost = floats(0)
                for row in range(span):
                    cost += at(costs, row, 0, x)
                put(sums, 0, 0, x, cost)
            extend(sums, 0)
            for x in range(0, width, LANES):
                cost = floats(0)
                for column in range(-radius, radius + 1):
                    cost += at(sums, 0, 0, x + column)
                better = cost < at(best, 2, y, x)
                step_x, step_y = corrected_step(flow, affine, y, x, shift_y, shift_x)
                put(best, 0, y, x, where(better, step_x, at(best, 0, y, x)))
                put(best, 1, y, x, where(better, step_y, at(best, 1, y, x)))
                put(best, 2, y, x, minimum(cost, at(best, 2, y, x)))
    for y in range(start, stop):
        extend(best, y)


@kernel
def descend_rows(
    source: Planes,
    target: SearchImage,
    flow: Flow,
    radius: int,
    damping: float,
    out: Planes,
    start: int,
    stop: int,
) -> None:
    """One Lucas-Kanade step in a square of `radius`, blind to an offset in brightness."""
    width, span = width_of(source), 2 * radius + 1
    share = np.float32(1 / span**2)
    terms, sums = (
        np.zeros((3, span, source.shape[2]), np.float32),
        np.zeros((8, 1, source.shape[2]), np.float32),
    )
    for newest in range(start - radius, stop + radius):
        y, slot = min(max(newest, 0), source.shape[1] - 1), newest % span
        for x in range(0, width, LANES):
            across, down = gradient(source, y, x)
            warped = sample_at(target, x, y, at(flow, 0, y, x), at(flow, 1, y, x))
            for plane, value in enumerate((across, down, at(source, 0, y, x) - warped)):
                put(terms, plane, slot, x, value)
        y = newest - radius
        if y < start:
            continue
        for x in range(0, width, LANES):
            gx = gy = e = xx = xy = yy = xe = ye = floats(0)
            for row in range(span):
                across, down, error = at(terms, 0, row, x), at(terms, 1, row, x), at(terms, 2, row, x)
                gx, gy, e = gx + across, gy + down, e + error
                xx, xy, yy = xx + across * across, xy + across * down, yy + down * down
                xe, ye = xe + across * error, ye + down * error
            for plane, value in enumerate((gx, gy, e, xx, xy, yy, xe, ye)):
                put(sums, plane, 0, x, value)
        extend(sums, 0)
        for x in range(0, width, LANES):
            gx = gy = e = xx = xy = yy = xe = ye = floats(0)
            for column in range(x - radius, x + radius + 1):
                gx, gy, e = (
                    gx + at(sums, 0, 0, column),
                    gy + at(sums, 1, 0, column),
                    e + at(sums, 2, 0, column),
                )
                xx, xy, yy = (
                    xx + at(sums, 3, 0, column),
                    xy + at(sums, 4, 0, column),
                    yy + at(sums, 5, 0, column),
                )
                xe, ye = xe + at(sums, 6, 0, column), ye + at(sums, 7, 0, column)
            xx, yy = xx - gx * gx * share + damping, yy - gy * gy * share + damping
            xy, xe, ye = xy - gx * gy * share, xe - gx * e * share, ye - gy * e * share
            # Central differences read fine texture too gently, so a full step would overshoot.
            inverse = 0.65 / (xx * yy - xy * xy)
            put(out, 0, y, x, at(flow, 0, y, x) + clip((yy * xe - xy * ye) * inverse, -1, 1))
            put(out, 1, y, x, at(flow, 1, y, x) + clip((xx * ye - xy * xe) * inverse, -1, 1))
        extend(out, y)


@inline
def _middle(a: Vector, b: Vector, c: Vector, d: Vector, e: Vector) -> Vector:
    low, high = maximum(minimum(a, b), minimum(c, d)), minimum(maximum(a, b), maximum(c, d))
    return maximum(minimum(low, high), minimum(maximum(low, high), e))


@kernel
def median_rows(flow: Flow, out: Planes, start: int, stop: int) -> None:
    """The median of five rows, then of five columns."""
    line = np.zeros((1, 1, flow.shape[2]), np.float32)
    for y in range(start, stop):
        for plane in range(2):
            for x in range(0, width_of(flow), LANES):
                above = at(flow, plane, y - 2, x), at(flow, plane, y - 1, x)
                below = at(flow, plane, y + 1, x), at(flow, plane, y + 2, x)
                put(line, 0, 0, x, _middle(*above, *below, at(flow, plane, y, x)))
            extend(line, 0)
            for x in range(0, width_of(flow), LANES):
                sides = (
                    at(line, 0, 0, x - 2),
                    at(line, 0, 0, x - 1),
                    at(line, 0, 0, x + 1),
                    at(line, 0, 0, x + 2),
                )
                put(out, plane, y, x, _middle(*sides, at(line, 0, 0, x)))
        extend(out, y)


@kernel
def enlarge(flow: Flow, out: Planes) -> None:
    """The flow of the next finer level. Values are repeated, which keeps the edges of objects."""
    for y in range(out.shape[1]):
        for plane in range(2):
            coarse, fine = flow[plane, y // 2, MARGIN:], out[plane, y, MARGIN:]
            for x in range(width_of(flow)):
                fine[2 * x] = fine[2 * x + 1] = 2 * coarse[x]
        extend(out, y)


@kernel
def fill_holes(given: Array, factor: float, out: Planes) -> bool:
    """Copy the array `given` (2, height, width), times `factor`, into planes; False if it is all unknown.

    Depth is mostly missing behind an edge, so a hole takes the shorter flow of its two ends. An
    empty row takes its neighbour's.
    """
    height, width, first_row = given.shape[1], given.shape[2], -1
    for y in range(height):
        given_x, given_y, out_x, out_y = given[0, y], given[1, y], out[0, y, MARGIN:], out[1, y, MARGIN:]
        holes = 0
        for x in range(width):
            out_x[x], out_y[x] = given_x[x] * factor, given_y[x] * factor
            holes += not abs(given_x[x]) + abs(given_y[x]) < 1e6
        if holes == width:
            for plane in range(2 if y else 0):
                for x in range(out.shape[2]):
                    out[plane, y, x] = out[plane, y - 1, x]
            continue
        first_row, x = y if first_row < 0 else first_row, 0
        while holes:
            end = x
            while end < width and not abs(given_x[end]) + abs(given_y[end]) < 1e6:
                end += 1
            donor = end
            if end > x > 0 and (
                end == width or abs(out_x[x - 1]) + abs(out_y[x - 1]) < abs(out_x[end]) + abs(out_y[end])
            ):
                donor = x - 1
            for hole in range(x, end):
                out_x[hole], out_y[hole] = out_x[donor], out_y[donor]
            holes, x = holes - (end - x), end + 1
        extend(out, y)
    for y in range(first_row):
        for plane in range(2):
            for x in range(out.shape[2]):
                out[plane, y, x] = out[plane, first_row, x]
    return first_row >= 0
