"""Carrying the last frame along the motion, to where the new frame shows it."""

import math
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from upsight_sink.sr.arrays import Flow, Planes
from upsight_sink.sr.neural.flow.kernels import NO_AFFINE, SearchImage, with_border
from upsight_sink.sr.neural.flow.pyramid import Level, neighbours
from upsight_sink.sr.neural.lanczos import tap_at, tap_polynomials
from upsight_sink.sr.neural.planes import (
    MARGIN,
    Scratch,
    at,
    clip,
    extend,
    interior,
    over_rows,
    put,
    size_of,
    width_of,
)
from upsight_sink.sr.runtime.jit import kernel
from upsight_sink.sr.runtime.vectors import (
    LANES,
    floats,
    gather,
    ints,
    lane_numbers,
    magnitude,
    maximum,
    minimum,
    total,
    truncate,
    where,
)
from upsight_sink.sr.runtime.workers import Workers

_COARSEST = 1500
_FIRST_STEPS = np.array([(2, 0), (-2, 0), (0, 2), (0, -2)])
# In a fixed camera, motion of fewer pixels than this is more likely noise, and resampling would only blur.
_STILL = 0.85
_FAR = 16.0
# Among enough proposals, one always fits the noise a little better than standing still does.
_FAVOUR = 0.9
# The image is resampled frame after frame, so what short taps lose of its finest band adds up.
_TAPS = 8
_POLYNOMIALS = tap_polynomials(_TAPS, lobes=4, degree=5)


def predict(state: Planes, luma: Planes, noise: float, scratch: Scratch, workers: Workers) -> Planes:
    """The planes `state` (luma, any chroma, variance) moved onto the new frame's `luma`, then how far."""
    last = SearchImage(with_border(cv2.convertScaleAbs(interior(state)[0])), 1.0, 1.0)
    level = Level(luma, last, noise, scratch, workers)
    flow = _coarse_flow(level)
    if not (is_fixed := _is_fixed(flow)):
        flow = level.smooth("motion", level.refine("refined", flow, 2))
    for name, down in (("halfway", False), ("predicted", True)):
        moved = scratch.planes(name, len(state) + down, level.size)
        shift = partial(_shift_rows, state, flow, down, float(_STILL * is_fixed), moved)
        over_rows(workers, flow, 1 if is_fixed else 4, shift)
        state = moved
    return state


def _is_fixed(flow: Flow) -> bool:
    stride = max(size_of(flow)) // 24 + 1
    sparse = np.sort(interior(flow)[:, ::stride, ::stride].reshape(2, -1))
    lower, middle, upper = sparse[:, np.array([1, 2, 3]) * sparse.shape[1] // 4].T
    spread = (upper - lower).max()
    # A small frame holds few windows, so noise alone can carry their median this far: three standard errors.
    chance = 40 * spread / math.sqrt(math.prod(size_of(flow)))
    return bool(abs(middle).max() < max(0.04, chance) and spread < 0.3)


def _coarse_flow(finest: Level) -> Flow:
    """From the new frame to the last, found at half size, where the noise is far less."""
    _, *smaller = finest.pyramid(_COARSEST)
    flow = None
    for level in reversed(smaller):
        still = replace(neighbours(level.planes("still")), favour=_FAVOUR)
        if flow is None:
            flow = level.refine(
                "motion", level.polish("motion", [still, level.sweep(NO_AFFINE, _FIRST_STEPS)], 3, 3), 3
            )
        else:
            as_before, enlarged = (
                neighbours(level.planes("motion")),
                neighbours(level.enlarge("enlarged", flow)),
            )
            flow = level.polish("motion", [still, as_before, enlarged], 3, 3)
    return finest.planes("still") if flow is None else finest.enlarge("motion", flow)


@kernel
def _shift_rows(
    state: Planes, flow: Flow, down: bool, still: float, out: Planes, start: int, stop: int
) -> None:
    """Move the planes across or `down`: one axis after the other reads 16 pixels, both at once would read 64.

    Luma gets all the taps, chroma two and the variance one. The move down adds a plane of distances.
    """
    (count, height, pitch), width = state.shape, width_of(state)
    area = height * pitch
    last, stride = (height - 1, pitch) if down else (width - 1, 1)
    for y in range(start, stop):
        for x in range(0, width, LANES):
            distance = minimum(magnitude(at(flow, 0, y, x)) + magnitude(at(flow, 1, y, x)), _FAR)
            moving = where(distance < still, 0.0, 1.0)
            if down:
                put(out, count, y, x, distance * moving)
            if total(moving) == 0:
                for plane in range(count):
                    put(out, plane, y, x, at(state, plane, y, x))
                continue
            columns = lane_numbers() + x
            here, origin = (ints(y), columns + MARGIN) if down else (columns, ints(y * pitch + MARGIN))
            place = clip(at(flow, int(down), y, x) * moving + here, 0, last)
            whole = truncate(place)
            fraction, luma = place - whole, floats(0)
            for tap in range(_TAPS):
                offset = minimum(maximum(whole + (tap + 1 - _TAPS // 2), 0), last) * stride
                luma += gather(state, origin + offset, 0) * tap_at(_POLYNOMIALS, tap, fraction)
            put(out, 0, y, x, luma)
            earlier, later = origin + whole * stride, origin + minimum(whole + 1, last) * stride
            for plane in range(1, count - 1):
                before, after = gather(state, earlier, plane * area), gather(state, later, plane * area)
                put(out, plane, y, x, before + fraction * (after - before))
            nearest = origin + truncate(place + 0.5) * stride
            put(out, count - 1, y, x, gather(state, nearest, (count - 1) * area))
        extend(out, y)
