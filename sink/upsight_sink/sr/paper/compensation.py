"""Zhou section 3, the second stage: high-frequency compensation by locally linear embedding (HFCOM)."""

import cv2
import numpy as np

from upsight_common.images import Image
from upsight_sink.sr.arrays import Array
from upsight_sink.sr.paper.lanes import Indices, add_row, batch, get, inner_products, put, read_patch, solve
from upsight_sink.sr.paper.neighbours import NEIGHBOURS, REACH, SIDE, search_library, search_nearby
from upsight_sink.sr.paper.planes import padded
from upsight_sink.sr.runtime.jit import kernel
from upsight_sink.sr.runtime.vectors import LANES, floats, lane_numbers, load, store, where
from upsight_sink.sr.runtime.workers import Workers

MOST_MISSING = 0.45
"""lambda_0."""
LIBRARY = 4096
"""How many patches stand for the whole image."""
RIDGE = 0.35
"""The share by which the Gram matrix's diagonal is raised."""

_RIM = SIDE + REACH
_CHUNK = 32 * LANES


def compensate(
    low: Image, space: Array, detail: Image, mask: Image, mismatch: float, workers: Workers
) -> Image:
    """Rebuild `detail` so that it belongs to `low`, as it now belongs to `space` where `mask` is set.

    `detail` is at output resolution, and the rest at low. Patches that differ by less than `mismatch`
    grey levels count as equally good, which averages the reference's noise out of flat areas.
    """
    (height, width), scale = low.shape, len(detail) // len(low)
    pitch = width + 2 * _RIM
    queries, space = padded(low, _RIM).ravel(), padded(space, _RIM)
    # A patch starts at every pixel, so SIDE x SIDE of them cover each one.
    tops, lefts = (np.arange(1 - SIDE, size) + _RIM for size in low.shape)
    corners = np.add.outer(tops * pitch, lefts).ravel()

    # Zhou eq. 3: a patch that lacks too much of its detail searches the whole image.
    missing_ratio = 1 - cv2.blur(padded(mask, _RIM), (SIDE, SIDE), anchor=(0, 0))
    entries = _library_corners(space, missing_ratio)
    far = (missing_ratio.ravel()[corners] > MOST_MISSING) & (len(entries) >= NEIGHBOURS)
    candidates = space.ravel()
    library = candidates[entries[:, None] + np.add.outer(np.arange(SIDE) * pitch, np.arange(SIDE)).ravel()]

    neighbours = np.empty((len(corners), NEIGHBOURS), np.int64)
    weights = np.empty(neighbours.shape, np.float32)

    def embed(start: int) -> None:
        chunk = slice(start, start + _CHUNK)
        own, found, missing = corners[chunk], neighbours[chunk], far[chunk]
        found[~missing] = search_nearby(queries, candidates, pitch, own[~missing])
        found[missing] = entries[search_library(queries, library, pitch, own[missing])]
        _embed(queries, candidates, pitch, own, found, (SIDE * mismatch) ** 2, weights[chunk])

    workers.map(embed, range(0, len(corners), _CHUNK))

    rim = _RIM * scale
    source = padded(detail, rim, right=LANES)  # A whole vector can start at any pixel.
    sums = np.zeros_like(source)
    workers.bands(lambda *rows: _rebuild(source, scale, corners, neighbours, weights, sums, *rows), len(sums))
    averaged: Image = sums[rim : rim + height * scale, rim : rim + width * scale] / SIDE**2
    return averaged


def _library_corners(space: Array, missing_ratio: Image) -> Indices:
    """Patches that have all their detail, drawn evenly over the image in proportion to their contrast."""
    worth = cv2.blur(np.abs(space), (SIDE, SIDE), anchor=(0, 0)) * (missing_ratio < 0.5 / SIDE**2)
    worth[-SIDE:] = worth[:, -SIDE:] = 0
    running = np.cumsum(np.maximum(worth, 0), dtype=np.float64)
    if running[-1] == 0:
        return np.empty(0, np.int64)
    return np.unique(np.searchsorted(running, (np.arange(LIBRARY) + 0.5) / LIBRARY * running[-1]))


@kernel
def _embed(
    queries: Array,
    space: Array,
    pitch: int,
    corners: Indices,
    neighbours: Indices,
    floor: float,
    weights: Array,
) -> None:
    """Zhou eq. 4 and 5: the weights, summing to one, with which a patch's neighbours best make it up."""
    own, differences = batch(1, SIDE**2), batch(NEIGHBOURS, SIDE**2)
    gram, solution = batch(NEIGHBOURS, NEIGHBOURS), batch(NEIGHBOURS, 1)
    for first in range(0, len(corners), LANES):
        chunk = corners[first : first + LANES]
        for lane, corner in enumerate(chunk):
            read_patch(queries, corner, pitch, SIDE, own, 0, lane)
            for k in range(NEIGHBOURS):
                read_patch(space, neighbours[first + lane, k], pitch, SIDE, differences, k, lane)
        for k in range(NEIGHBOURS):
            add_row(differences, k, floats(-1.0), own, 0)
        inner_products(differences, differences, gram)
        for k in range(NEIGHBOURS):
            put(gram, k, k, get(gram, k, k) * (1 + RIDGE) + floor)
            put(solution, k, 0, floats(1.0))
        solve(gram, solution)
        whole = floats(0.0)
        for k in range(NEIGHBOURS):
            whole += get(solution, k, 0)
        for k in range(NEIGHBOURS):
            put(solution, k, 0, get(solution, k, 0) / whole)
            for lane in range(len(chunk)):
                weights[first + lane, k] = solution[k, 0, lane]


@kernel
def _rebuild(
    detail: Image,
    scale: int,
    corners: Indices,
    neighbours: Indices,
    weights: Array,
    sums: Array,
    start: int,
    stop: int,
) -> None:
    """Zhou eq. 6: add the neighbours' weighted detail to the rows of `sums` from `start` to `stop`."""
    width, size = detail.shape[1], SIDE * scale
    pitch, pixels = (width - LANES) // scale, detail.ravel()
    sources = np.empty(NEIGHBOURS, np.int64)
    for patch, corner in enumerate(corners):
        top, left = corner // pitch * scale, corner % pitch * scale
        if top + size <= start or top >= stop:
            continue
        for k in range(NEIGHBOURS):
            sources[k] = (neighbours[patch, k] // pitch * width + neighbours[patch, k] % pitch) * scale
        for y in range(max(0, start - top), min(size, stop - top)):
            for x in range(0, size, LANES):
                value = floats(0.0)
                for k in range(NEIGHBOURS):
                    value += weights[patch, k] * load(pixels, (sources[k] + y * width + x,))
                place = top + y, left + x
                store(sums, place, load(sums, place) + where(lane_numbers() < size - x, value, 0.0))
