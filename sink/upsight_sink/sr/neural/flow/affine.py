"""Affine correction: what a flow lacks as a whole, as after a poor calibration, fitted to sparse patches."""

from functools import lru_cache

import cv2
import numpy as np

from upsight_sink.sr.arrays import Array, Flow, Planes
from upsight_sink.sr.neural.flow.kernels import NO_AFFINE, SearchImage, corrected_step, gradient, sample_at
from upsight_sink.sr.neural.flow.pyramid import Level
from upsight_sink.sr.neural.planes import MARGIN, at, put, width_of
from upsight_sink.sr.runtime.jit import kernel
from upsight_sink.sr.runtime.vectors import LANES, floats, lane_numbers, total, where

PATCH_WIDTH, PATCH_HEIGHT = 32, 4
_PATCHES = 120


def fit_affine(level: Level, flow: Flow, affine: Array = NO_AFFINE, rounds: int = 1) -> tuple[Array, Level]:
    """The affine correction that `flow` lacks, and `level` with the right gain: robust Gauss-Newton."""
    corners, places = _patches(level.size)
    for _ in range(rounds):
        moments = patch_moments(level.source, level.target, flow, affine, corners)
        system, gains = normal_equations(moments, places, 2.0 + level.noise**2)
        gain = np.sort(gains)[len(gains) // 2]
        level = level.with_gain(min(max(level.target.gain * gain, 1 / 256), 16))
        step = cv2.solve(system[:, :6], system[:, 6:])[1].reshape(2, 3)
        affine = (affine + step @ _centring(level.size)).astype(np.float32)
        if abs(step).max() < 0.02 and abs(gain - 1) < 0.02:
            break
    return affine, level


@lru_cache(64)
def _centring(size: tuple[int, int]) -> Array:
    """From (x, y, 1) in pixels to the same from -1 to 1."""
    return np.array([[2 / size[1], 0, -1], [0, 2 / size[0], -1], [0, 0, 1]])


@lru_cache(64)
def _patches(size: tuple[int, int]) -> tuple[Array, Array]:
    """Corners spread evenly over the image, and each patch's centred place."""
    room = np.maximum((size[1] - PATCH_WIDTH, size[0] - PATCH_HEIGHT), 0)
    order = np.arange(_PATCHES)
    corners = (np.column_stack([order * 0.618034 % 1, (order + 0.5) / _PATCHES]) * room).astype(int)
    places = (
        np.column_stack([np.add(corners, (PATCH_WIDTH / 2, PATCH_HEIGHT / 2)), np.ones(_PATCHES)])
        @ _centring(size).T
    )
    return corners, places


@kernel
def patch_moments(source: Planes, target: SearchImage, flow: Flow, affine: Array, corners: Array) -> Array:
    """For the patch at each corner (x, y): the summed outer product of (gradient x, y, error, source, 1)."""
    moments = np.zeros((len(corners), 5, 5))
    values = np.zeros((5, PATCH_HEIGHT, PATCH_WIDTH + 2 * MARGIN), np.float32)
    for patch in range(len(corners)):
        left, top = corners[patch, 0], corners[patch, 1]
        columns = range(0, min(PATCH_WIDTH, width_of(source) - left), LANES)
        for row in range(PATCH_HEIGHT):
            for column in columns:
                x, y = left + column, min(top + row, source.shape[1] - 1)
                inside = where(lane_numbers() + x < width_of(source), 1.0, 0.0)
                (across, down), own = gradient(source, y, x), at(source, 0, y, x)
                step_x, step_y = corrected_step(flow, affine, y, x, 0, 0)
                for plane, value in enumerate(
                    (across, down, own - sample_at(target, x, y, step_x, step_y), own, inside)
                ):
                    put(values, plane, row, column, value * inside)
        for first in range(5):
            for second in range(first + 1):
                product = floats(0)
                for row in range(PATCH_HEIGHT):
                    for column in columns:
                        product += at(values, first, row, column) * at(values, second, row, column)
                moments[patch, first, second] = moments[patch, second, first] = total(product)
    return moments


@kernel
def normal_equations(moments: Array, places: Array, variance: float) -> tuple[Array, Array]:
    """Those of the correction's step, with their right side as a seventh column, and each patch's gain.

    A patch counts for less the worse it fits, and is blind to an offset in brightness.
    """
    system, gains, centred = np.zeros((6, 7)), np.empty(len(moments)), np.empty((3, 3))
    for row in range(6):
        system[row, row] = 1
    for patch in range(len(moments)):
        own, place = moments[patch], places[patch]
        count = own[4, 4]
        gains[patch] = (own[4, 3] + count) / (own[4, 3] - own[4, 2] + count)
        for first in range(3):
            for second in range(3):
                centred[first, second] = own[first, second] - own[4, first] * own[4, second] / count
        for row in range(6):
            weight = place[row % 3] / (centred[2, 2] + count * variance)
            for column in range(6):
                system[row, column] += weight * centred[row // 3, column // 3] * place[column % 3]
            system[row, 6] += weight * centred[row // 3, 2]
    return system, gains
