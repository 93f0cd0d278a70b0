"""Zhou section 3, step 2: each patch's nearest neighbours, close by or anywhere in the image.

Images are flattened and `pitch` wide, and a patch is known by the index of its corner. One patch
searches in each SIMD lane.
"""

import numpy as np

from upsight_sink.sr.arrays import Array
from upsight_sink.sr.paper.lanes import Batch, Indices, batch, get, put, read_patch
from upsight_sink.sr.runtime.jit import inline, kernel
from upsight_sink.sr.runtime.vectors import LANES, Vector, floats, maximum, minimum, total, where

SIDE = 4
"""S', in low pixels."""
NEIGHBOURS = 8
"""K."""
REACH = 2
"""How far R_n extends beyond the patch."""


@kernel
def search_nearby(queries: Array, space: Array, pitch: int, corners: Indices) -> Indices:
    """For each patch of `queries`, the corners of its neighbours in `space`, within REACH of it."""
    span = SIDE + 2 * REACH
    patches, windows, best = batch(1, SIDE * SIDE), batch(1, span * span), batch(2, NEIGHBOURS)
    found = np.empty((len(corners), NEIGHBOURS), np.int64)
    for first in range(0, len(corners), LANES):
        chunk = corners[first : first + LANES]
        for lane, corner in enumerate(chunk):
            read_patch(queries, corner, pitch, SIDE, patches, 0, lane)
            read_patch(space, corner - REACH * (pitch + 1), pitch, span, windows, 0, lane)
        _clear(best)
        for down in range(2 * REACH + 1):
            for right in range(2 * REACH + 1):
                distance = floats(0.0)
                for y in range(SIDE):
                    for x in range(SIDE):
                        difference = get(windows, 0, (down + y) * span + right + x) - get(
                            patches, 0, y * SIDE + x
                        )
                        distance += difference * difference
                _offer(best, distance, down * span + right)
        for lane, corner in enumerate(chunk):
            for rank in range(NEIGHBOURS):
                down, right = divmod(int(best[1, rank, lane]), span)
                found[first + lane, rank] = corner + (down - REACH) * pitch + right - REACH
    return found


@kernel
def search_library(queries: Array, library: Array, pitch: int, corners: Indices) -> Indices:
    """For each patch of `queries`, the rows of `library` that are its neighbours."""
    patches, best = batch(1, SIDE * SIDE), batch(2, NEIGHBOURS)
    found = np.empty((len(corners), NEIGHBOURS), np.int64)
    for first in range(0, len(corners), LANES):
        chunk = corners[first : first + LANES]
        for lane, corner in enumerate(chunk):
            read_patch(queries, corner, pitch, SIDE, patches, 0, lane)
        _clear(best)
        for entry in range(len(library)):
            distance = floats(0.0)
            for pixel in range(SIDE * SIDE):
                difference = get(patches, 0, pixel) - library[entry, pixel]
                distance += difference * difference
            _offer(best, distance, entry)
        for lane in range(len(chunk)):
            for rank in range(NEIGHBOURS):
                found[first + lane, rank] = best[1, rank, lane]
    return found


@inline
def _clear(best: Batch) -> None:
    for rank in range(NEIGHBOURS):
        put(best, 0, rank, floats(1e30))
        put(best, 1, rank, floats(0.0))


@inline
def _offer(best: Batch, distance: Vector, candidate: int) -> None:
    """Insert a candidate into `best`, whose two rows hold rising distances and their candidates."""
    if total(where(distance < get(best, 0, NEIGHBOURS - 1), 1.0, 0.0)) == 0:
        return
    number = floats(candidate)
    for rank in range(NEIGHBOURS):
        held_distance, held_number = get(best, 0, rank), get(best, 1, rank)
        closer = distance < held_distance
        put(best, 0, rank, minimum(distance, held_distance))
        put(best, 1, rank, where(closer, number, held_number))
        distance, number = maximum(distance, held_distance), where(closer, held_number, number)
