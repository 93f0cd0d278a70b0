"""Yue section 4.2: the implicit prior, a Gaussian process from interpolated patches to sharp ones."""

from typing import NamedTuple

import numpy as np

from upsight_common.images import Image
from upsight_sink.sr.arrays import Array
from upsight_sink.sr.paper.groups import PATCH
from upsight_sink.sr.paper.lanes import (
    Batch,
    Indices,
    batch,
    centre_rows,
    dot,
    get,
    inner_products,
    multiply,
    put,
    read_patch,
    solve,
)
from upsight_sink.sr.paper.planes import padded
from upsight_sink.sr.runtime.jit import inline, kernel
from upsight_sink.sr.runtime.vectors import LANES, Vector, floats, maximum
from upsight_sink.sr.runtime.workers import Workers

REGION = 30
OVERLAP = 3
"""On each side. A region learns from all of its area, and predicts what lies inside this rim."""
STARTS = (0, 6, 12, 18, 23)
"""Where a region's patches start along each axis: the fewest that cover it."""
WIDTH = 11.0
"""The covariance is L / (L + squared distance), where L is this times the region's mean patch energy."""
JITTER = 0.06

_INSIDE = REGION - 2 * OVERLAP
_SAMPLES = len(STARTS) ** 2
_COVER = np.bincount(np.add.outer(STARTS, np.arange(PATCH)).ravel())
_SHARES = (1 / np.outer(_COVER, _COVER)).astype(np.float32)


class Prior(NamedTuple):
    """Yue's mu and Sigma, pixel by pixel."""

    mean: Image
    variance: Image


def predict(inputs: Image, targets: Array, queries: Array, workers: Workers) -> Prior:
    """Learn, region by region, how patches of `inputs` give those of `targets`; apply it to `queries`."""
    rows, columns = inputs.shape
    below, right = -rows % _INSIDE, -columns % _INSIDE
    pitch = columns + right + 2 * OVERLAP
    planes = tuple(padded(plane, OVERLAP, below, right).ravel() for plane in (inputs, targets, queries))
    corners = np.add.outer(np.arange(0, rows, _INSIDE) * pitch, np.arange(0, columns, _INSIDE)).ravel()
    out = np.zeros((2, len(planes[0])), np.float32)
    workers.map(
        lambda start: _regress(planes, pitch, corners[start : start + LANES], out),
        range(0, len(corners), LANES),
    )
    return Prior(*out.reshape(2, -1, pitch)[:, OVERLAP : OVERLAP + rows, OVERLAP : OVERLAP + columns])


@kernel
def _regress(planes: tuple[Image, ...], pitch: int, corners: Indices, out: Image) -> None:
    levels = batch(_SAMPLES, 1)
    inputs = _patches(planes[0], pitch, corners, levels)
    queries = _patches(planes[2], pitch, corners, levels)
    targets = _patches(planes[1], pitch, corners, levels)
    length = WIDTH * (_energy(inputs) + PATCH**2)

    # Yue eq. 15: the blocks K(train, train) and K(test, train) of the joint covariance.
    train, cross = _covariance(inputs, inputs, length), _covariance(queries, inputs, length)
    solved, weights = batch(_SAMPLES, _SAMPLES), batch(_SAMPLES, _SAMPLES)
    for row in range(_SAMPLES):
        put(train, row, row, floats(1 + JITTER))
        for column in range(_SAMPLES):
            put(solved, row, column, get(cross, column, row))
    solve(train, solved)

    # Yue eq. 16: the predictive mean and variance.
    variances, signal = batch(_SAMPLES, 1), _energy(targets) / PATCH**2
    for row in range(_SAMPLES):
        for column in range(_SAMPLES):
            put(weights, row, column, get(solved, column, row))
        put(variances, row, 0, signal * maximum(1.0 - dot(weights, row, cross, row), 0.0))
    means = queries
    multiply(weights, targets, means)

    for lane, corner in enumerate(corners):
        for sample in range(_SAMPLES):
            top, left = STARTS[sample // len(STARTS)], STARTS[sample % len(STARTS)]
            level, variance = levels[sample, 0, lane], variances[sample, 0, lane]
            for y in range(max(top, OVERLAP), min(top + PATCH, REGION - OVERLAP)):
                for x in range(max(left, OVERLAP), min(left + PATCH, REGION - OVERLAP)):
                    pixel, share = np.uintp(corner + y * pitch + x), _SHARES[y, x]
                    out[0, pixel] += share * (level + means[sample, (y - top) * PATCH + x - left, lane])
                    out[1, pixel] += share * variance


@kernel
def _patches(pixels: Image, pitch: int, corners: Indices, levels: Batch) -> Batch:
    """Each region's patches without their mean levels, which go to `levels`."""
    patches = batch(_SAMPLES, PATCH**2)
    for sample in range(_SAMPLES):
        offset = STARTS[sample // len(STARTS)] * pitch + STARTS[sample % len(STARTS)]
        for lane, corner in enumerate(corners):
            read_patch(pixels, corner + offset, pitch, PATCH, patches, sample, lane)
    centre_rows(patches, levels)
    return patches


@inline
def _energy(patches: Batch) -> Vector:
    energy = floats(0.0)
    for sample in range(_SAMPLES):
        energy += dot(patches, sample, patches, sample)
    return energy / _SAMPLES


@kernel
def _covariance(left: Batch, right: Batch, length: Vector) -> Batch:
    covariance, energies = batch(_SAMPLES, _SAMPLES), batch(1, _SAMPLES)
    inner_products(left, right, covariance)
    for column in range(_SAMPLES):
        put(energies, 0, column, dot(right, column, right, column))
    for row in range(_SAMPLES):
        energy = dot(left, row, left, row)
        for column in range(_SAMPLES):
            distance = energy + get(energies, 0, column) - 2.0 * get(covariance, row, column)
            put(covariance, row, column, length / (length + distance))
    return covariance
