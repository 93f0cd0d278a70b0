"""The linear operators on planes: U, which deconvolves and enlarges, and the camera's S."""

import math
from functools import lru_cache, partial

import numpy as np

from upsight_common.degradation import Degradation
from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.neural.planes import MARGIN, at, clip, extend, over_rows, put, size_of, width_of
from upsight_sink.sr.neural.region import Region, is_near, next_run
from upsight_sink.sr.runtime.jit import inline, kernel
from upsight_sink.sr.runtime.vectors import LANES, Vector, floats, magnitude
from upsight_sink.sr.runtime.workers import Workers

RADIUS = 3

# Images are modelled as a random walk that moves by this variance per output pixel.
_ROUGHNESS = 100.0
# Rounding to 8 bits, and a blur that is never exactly the stated one.
_LEAST_NOISE = 0.8
_CORRECTION_PER_CONTRAST = 0.5
# In LR pixels. For so sharp a camera, U is about as keen as bicubic.
_INTERPOLATING_BLUR = 0.33


@lru_cache(256)
def upscaler_taps(degradation: Degradation, noise: float) -> Array:
    """U along one axis, (scale, 2 RADIUS + 1): the least-squares estimate of each phase, by kriging."""
    count, taps = 2 * RADIUS + 1, degradation.taps.astype(float)
    blocks = np.arange(-RADIUS, RADIUS + 1)[:, None] * degradation.scale
    positions = blocks + degradation.first_tap + np.arange(len(taps))

    def covariance(with_positions: Array) -> Array:
        distances = abs(with_positions[..., None, None] - positions)
        return np.asarray(-0.5 * _ROUGHNESS * distances @ taps)

    # The last row and column make the taps add up to one.
    system = np.ones((count + 1, count + 1))
    system[-1, -1] = 0
    system[:-1, :-1] = taps @ covariance(positions) + max(noise, _LEAST_NOISE) ** 2 * np.eye(count)
    wanted = np.vstack([covariance(np.arange(degradation.scale)).T, np.ones(degradation.scale)])
    return np.ascontiguousarray(np.linalg.solve(system, wanted)[:-1].T, np.float32)


def add_upscaled(
    phases: Planes, low: Planes, taps: Array, region: Region, corrected: Region, start: int, stop: int
) -> None:
    """Within `region`, put U of each plane of `low` into its phases. Where they are `corrected`, they hold a
    network's corrections, which are added.

    A correction may not exceed a multiple of the contrast around it. That leaves an even area exactly
    even, which 8-bit arithmetic alone does not.
    """
    _add_upscaled_rows(phases, low, taps, region.distances, corrected.distances, 1.0, 0.0, start, stop)


def subtract_upscaled(
    phases: Planes, low: Planes, taps: Array, workers: Workers, region: Region | None = None
) -> None:
    distances = (region or Region.whole(size_of(low))).distances
    rows = partial(_add_upscaled_rows, phases, low, taps, distances, distances, -1.0, math.inf)
    over_rows(workers, low, len(phases) / 4, rows)


def soften(phases: Planes, low: Planes, scale: int, kept: float, region: Region, workers: Workers) -> None:
    """Keep that share of `phases`, and take the rest from a plain interpolation of `low`."""
    taps, distances = upscaler_taps(Degradation(scale, _INTERPOLATING_BLUR * scale), 0), region.distances
    phases *= kept
    rows = partial(_add_upscaled_rows, phases, low, taps, distances, distances, 1 - kept, math.inf)
    over_rows(workers, low, len(phases) / 4, rows)


def sample(phases: Planes, degradation: Degradation, low: Planes, workers: Workers) -> None:
    """Write S of `phases` into the plane `low`. Beyond the border, the last block repeats."""
    places = np.divmod(degradation.first_tap + np.arange(len(degradation.taps)), degradation.scale)
    over_rows(
        workers,
        low,
        len(phases) / 4,
        partial(_sample_rows, phases, degradation.scale, degradation.taps, *places, low),
    )


@kernel
def _add_upscaled_rows(
    phases: Planes,
    low: Planes,
    taps: Array,
    distances: Array,
    corrected: Array,
    sign: float,
    slack: float,
    start: int,
    stop: int,
) -> None:
    scale, width = len(taps), width_of(low)
    lines = np.zeros((scale + 1, 1, width + 2 * MARGIN), np.float32)
    for y in range(start, stop):
        if next_run(distances, y, 0, width)[0] == width:
            continue
        for plane in range(len(low)):
            for x in range(0, width, LANES):
                if is_near(distances, y, x, 1):
                    window = _window(low, plane, y, x, 1, 0)
                    for row in range(scale):
                        put(lines, row, 0, x, _filter(window, taps, row) * sign)
                    if is_near(corrected, y, x, 1):
                        put(lines, scale, 0, x, _contrast(window))
            extend(lines, 0)
            for x in range(0, width, LANES):
                if not is_near(distances, y, x):
                    continue
                limit, is_corrected = floats(0), is_near(corrected, y, x)
                if is_corrected:
                    contrast = _contrast(_window(low, plane, y, x, 0, 1)) + at(lines, scale, 0, x)
                    contrast += at(lines, scale, 0, x - 1) + at(lines, scale, 0, x + 1)
                    limit = contrast * _CORRECTION_PER_CONTRAST + slack
                for row in range(scale):
                    window = _window(lines, row, 0, x, 0, 1)
                    for column in range(scale):
                        phase = (plane * scale + row) * scale + column
                        value = _filter(window, taps, column)
                        if is_corrected:
                            value += clip(at(phases, phase, y, x), 0 - limit, limit)
                        put(phases, phase, y, x, value)


@inline
def _contrast(window: tuple[Vector, ...]) -> Vector:
    before = magnitude(window[1] - window[3]) + magnitude(window[2] - window[3])
    return before + magnitude(window[4] - window[3]) + magnitude(window[5] - window[3])


@inline
def _window(planes: Planes, plane: int, y: int, x: int, down: int, right: int) -> tuple[Vector, ...]:
    """The 2 RADIUS + 1 neighbours along one axis, held in registers for all the phases."""
    return (
        at(planes, plane, y - 3 * down, x - 3 * right),
        at(planes, plane, y - 2 * down, x - 2 * right),
        at(planes, plane, y - down, x - right),
        at(planes, plane, y, x),
        at(planes, plane, y + down, x + right),
        at(planes, plane, y + 2 * down, x + 2 * right),
        at(planes, plane, y + 3 * down, x + 3 * right),
    )


@inline
def _filter(window: tuple[Vector, ...], taps: Array, phase: int) -> Vector:
    before = window[0] * taps[phase, 0] + window[1] * taps[phase, 1] + window[2] * taps[phase, 2]
    after = window[4] * taps[phase, 4] + window[5] * taps[phase, 5] + window[6] * taps[phase, 6]
    return before + after + window[3] * taps[phase, 3]


@kernel
def _sample_rows(
    phases: Planes, scale: int, taps: Array, blocks: Array, within: Array, low: Planes, start: int, stop: int
) -> None:
    width = width_of(low)
    lines = np.zeros((scale, 1, width + 2 * MARGIN), np.float32)
    for y in range(start, stop):
        for column in range(scale):
            for x in range(0, width, LANES):
                value = floats(0)
                for tap in range(len(taps)):
                    value += at(phases, within[tap] * scale + column, y + blocks[tap], x) * taps[tap]
                put(lines, column, 0, x, value)
        extend(lines, 0)
        for x in range(0, width, LANES):
            value = floats(0)
            for tap in range(len(taps)):
                value += at(lines, within[tap], 0, x + blocks[tap]) * taps[tap]
            put(low, 0, y, x, value)
        extend(low, y)
