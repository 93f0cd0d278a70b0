"""Yue eq. 9 to 14, the M-step: filter each group of similar patches in its own principal components."""

from typing import NamedTuple

import cv2
import numpy as np

from upsight_common.images import Image
from upsight_sink.sr.arrays import Array
from upsight_sink.sr.paper.gaussian_process import Prior
from upsight_sink.sr.paper.groups import GROUP, PATCH, ROTATED, Search, find_groups, margin, plan_search
from upsight_sink.sr.paper.lanes import (
    Batch,
    Indices,
    add_row,
    batch,
    centre_columns,
    get,
    inner_products,
    multiply,
    put,
    read_patch,
)
from upsight_sink.sr.paper.pca import principal_components
from upsight_sink.sr.paper.planes import padded
from upsight_sink.sr.runtime.jit import kernel
from upsight_sink.sr.runtime.vectors import LANES, floats, maximum
from upsight_sink.sr.runtime.workers import Workers

_HALF = PATCH // 2
_BAND = 8
"""Rows of groups in one piece of work. It is fixed, so that sums do not depend on the number of workers."""


class Grouping(NamedTuple):
    """Which patches get a group, and where their members come from: see `plan_search`."""

    stride: int
    reach: int
    rotation_penalty: float | None
    distance_penalty: float


class Shrinkage(NamedTuple):
    alpha: float
    """The noise to remove, in grey levels."""
    components: int
    steepness: float = 1.0
    """The factor on the energy that exceeds the noise. Above 1, it spares what barely does."""
    prior_share: float = 0.0
    """The Gaussian process's share in the energy; the group's eigenvalues have the rest."""
    sparsity: float = 0.0
    """How much less a group counts, where patches overlap, for each component that it keeps."""


def filter_groups(
    hidden: Image,
    grouping: Grouping,
    shrinkage: Shrinkage,
    prior: Prior | None,
    workers: Workers,
    turn: int = 0,
) -> Image:
    """Denoise `hidden`. The grid of groups moves with `turn`, so that rounds leave no seams."""
    height, width = hidden.shape
    rim = margin(grouping.reach) + _HALF
    pitch = width + 2 * rim
    search = plan_search(pitch, grouping.reach, grouping.rotation_penalty, grouping.distance_penalty)

    def flattened(plane: Image) -> Image:
        return padded(plane, rim).ravel()

    def starts(size: int, shift: int) -> Indices:
        return np.arange(shift % grouping.stride - _HALF, size + _HALF, grouping.stride) + rim - _HALF

    pixels = flattened(hidden)
    if prior is None:
        prior, shrinkage = Prior(pixels, pixels), shrinkage._replace(prior_share=0.0)
    else:
        prior = Prior(*map(flattened, prior))
    tops, lefts = starts(height, 2 * turn + turn // 3), starts(width, 5 * turn + turn // 6)

    def filter_band(first: int) -> tuple[int, Image]:
        band = tops[first : first + _BAND]
        start, stop = (band[0] - grouping.reach) * pitch, (band[-1] + grouping.reach + PATCH) * pitch
        sums = np.zeros((2, stop - start), np.float32)
        _filter(pixels, np.add.outer(band * pitch, lefts).ravel(), search, shrinkage, prior, sums, start)
        return start, sums

    totals = np.zeros((2, len(pixels)), np.float32)
    for start, sums in workers.map(filter_band, range(0, len(tops), _BAND)):
        totals[:, start : start + sums.shape[1]] += sums
    values, centres = totals.reshape(2, -1, pitch)
    box = np.ones(PATCH, np.float32)
    inside = np.s_[rim:-rim, rim:-rim]
    filtered: Image = values[inside] / cv2.sepFilter2D(centres, -1, box, box)[inside]
    return filtered


@kernel
def _filter(
    pixels: Image,
    corners: Indices,
    search: Search,
    shrinkage: Shrinkage,
    prior: Prior,
    sums: Array,
    start: int,
) -> None:
    """Add the weighted patches to `sums[0]`, and their weights at their centres to `sums[1]`."""
    patches, expected, mean = batch(GROUP, PATCH**2), batch(GROUP, PATCH**2), batch(1, PATCH**2)
    basis, coefficients = batch(shrinkage.components, PATCH**2), batch(GROUP, shrinkage.components)
    energies, weights = batch(1, shrinkage.components), batch(1, 1)
    members = np.empty((LANES, GROUP), np.int64)
    for first in range(0, len(corners), LANES):
        leaders = corners[first : first + LANES]
        if len(leaders) < LANES:
            patches.fill(0)
        find_groups(pixels, leaders, search, patches, members)
        centre_columns(patches, mean)
        eigenvalues = principal_components(patches, basis, 0.02 * GROUP * shrinkage.alpha**2)
        if shrinkage.prior_share:
            _read_prior(prior, search.pitch, leaders, members, expected, weights)
            inner_products(expected, basis, coefficients)
            _prior_energies(coefficients, weights, energies)
        inner_products(patches, basis, coefficients)
        _shrink(coefficients, eigenvalues, energies, shrinkage, weights)
        multiply(coefficients, basis, patches)
        for member in range(GROUP):
            add_row(patches, member, floats(1.0), mean, 0)
        _write_back(patches, members[: len(leaders)], weights, search.pitch, sums, start)


@kernel
def _read_prior(
    prior: Prior, pitch: int, leaders: Indices, members: Indices, expected: Batch, variance: Batch
) -> None:
    """The members' predicted patches, centred, and the leader's predicted variance."""
    for member in range(GROUP):
        for lane, leader in enumerate(leaders):
            corner = leader if members[lane, member] == ROTATED else members[lane, member]
            read_patch(prior.mean, corner, pitch, PATCH, expected, member, lane)
    for lane, leader in enumerate(leaders):
        variance[0, 0, lane] = prior.variance[leader + _HALF * (pitch + 1)]
    centre_columns(expected, batch(1, PATCH**2))


@kernel
def _prior_energies(projected: Batch, variance: Batch, energies: Batch) -> None:
    """The diagonal of G = U^T mu mu^T U + U^T Sigma U in Yue eq. 14, averaged over the group."""
    for component in range(energies.shape[1]):
        energy = floats(0.0)
        for member in range(GROUP):
            energy += get(projected, member, component) * get(projected, member, component)
        put(energies, 0, component, energy / GROUP + get(variance, 0, 0))


@kernel
def _shrink(
    coefficients: Batch, eigenvalues: Batch, energies: Batch, shrinkage: Shrinkage, weights: Batch
) -> None:
    """Yue eq. 14: scale each component by G / (G + alpha^2)."""
    noise, share = shrinkage.alpha**2, shrinkage.prior_share
    kept = floats(0.0)
    for component in range(coefficients.shape[1]):
        energy = (1 - share) / GROUP * get(eigenvalues, 0, component) + share * get(energies, 0, component)
        signal = shrinkage.steepness * maximum(energy - noise, 0.0)
        gain = signal / (signal + noise)
        kept += gain
        for member in range(GROUP):
            put(coefficients, member, component, gain * get(coefficients, member, component))
    spread = 1.0 + shrinkage.sparsity * kept
    put(weights, 0, 0, 1.0 / (spread * spread))


@kernel
def _write_back(
    patches: Batch, members: Indices, weights: Batch, pitch: int, sums: Array, start: int
) -> None:
    for member in range(GROUP):
        for lane in range(len(members)):
            if members[lane, member] == ROTATED:
                continue
            corner, weight = members[lane, member] - start, weights[0, 0, lane]
            sums[1, corner + _HALF * (pitch + 1)] += weight
            for y in range(PATCH):
                for x in range(PATCH):
                    sums[0, np.uintp(corner + y * pitch + x)] += weight * patches[member, y * PATCH + x, lane]
