"""Yue sections 4.1 and 4.3: the 40 patches most like a given one, upright or rotated.

The image around the patch is copied into a *window* for each pose. The windows lie end to end in one
flat array, so the distances to all candidates are a run of whole vectors, and a candidate is one index.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from upsight_common.images import Image
from upsight_sink.sr.arrays import Array
from upsight_sink.sr.paper.lanes import Batch, Indices, read_patch
from upsight_sink.sr.runtime.jit import inline, kernel
from upsight_sink.sr.runtime.vectors import LANES, floats, load, minimum, store

PATCH = 7
GROUP = 40
ANGLES = (45, 90, 135, 180)
ROTATED = -1
"""In place of a member's position: it lies nowhere in the upright image."""

_ROTATED_REACH = 3
_ROTATED_SIDE = PATCH + 2 * _ROTATED_REACH
_INDEX_BITS = 0xFFF


class Search(NamedTuple):
    """Where to look, in a flattened image `pitch` wide. Offsets count from the patch's corner."""

    pitch: int
    reach: int
    penalty: Array
    """For each window pixel, the factor on the distance of the patch that starts there; infinite if none."""
    offsets: Indices
    """For each pixel of the rotated windows, the first of the 2 x 2 pixels that it blends..."""
    fractions: Image
    """...and how far down and right of that it lies."""


def margin(reach: int) -> int:
    """How far from a patch's centre a search reads."""
    return max(reach + PATCH // 2, int(_ROTATED_SIDE / 2**0.5) + 1)


@lru_cache(maxsize=8)
def plan_search(pitch: int, reach: int, rotation_penalty: float | None, distance_penalty: float) -> Search:
    """Upright patches up to `reach` pixels away, and unless their penalty is None, rotated ones."""

    def penalties(reach: int) -> Array:
        steps = np.arange(-reach, reach + 1)
        fitting = 1 + distance_penalty * np.hypot(steps[:, None], steps)
        return np.pad(fitting, (0, PATCH - 1), constant_values=np.inf)

    windows = [penalties(reach)]
    windows[0][reach, reach] = 0  # A patch is in its own group, whatever ties with it.
    steps = np.arange(_ROTATED_SIDE) - _ROTATED_SIDE // 2
    places = np.empty(0, complex)
    if rotation_penalty is not None:
        windows += [rotation_penalty * penalties(_ROTATED_REACH)] * len(ANGLES)
        places = np.outer(np.exp(1j * np.radians(ANGLES)), steps + 1j * steps[:, None]).ravel()
    whole, fractions = np.divmod(np.stack([places.imag, places.real], 1).round(6) + PATCH // 2, 1)
    penalty = np.concatenate([*(window.ravel() for window in windows), np.full(LANES, np.inf)])
    assert len(penalty) <= _INDEX_BITS
    offsets = (whole @ (pitch, 1)).astype(np.int64)
    return Search(pitch, reach, penalty.astype(np.float32), offsets, fractions.astype(np.float32))


@kernel
def find_groups(pixels: Image, corners: Indices, search: Search, patches: Batch, members: Indices) -> None:
    """For the patch at each of up to LANES `corners`, fill one lane of `patches` with its group.

    `members[lane]` receives the corners of the group's patches, or ROTATED.
    """
    side = PATCH + 2 * search.reach
    windows = np.zeros(len(search.penalty) + LANES, np.float32)
    costs = np.full(len(search.penalty), np.inf, np.float32)
    keys, chosen = np.empty(len(costs), np.int32), np.empty(GROUP + 1, np.int32)
    for lane, corner in enumerate(corners):
        first = corner - search.reach * (search.pitch + 1)
        _fill_windows(pixels, corner, first, side, search, windows)
        _measure(pixels, corner, search, windows, 0, side, costs)
        for start in range(side * side, side * side + len(search.offsets), _ROTATED_SIDE**2):
            _measure(pixels, corner, search, windows, start, _ROTATED_SIDE, costs)
        _choose(costs, keys, chosen)
        for member in range(GROUP):
            index = chosen[member]
            upright = index < side * side
            read_patch(windows, index, side if upright else _ROTATED_SIDE, PATCH, patches, member, lane)
            members[lane, member] = (
                first + index // side * search.pitch + index % side if upright else ROTATED
            )


@inline
def _fill_windows(pixels: Image, corner: int, first: int, side: int, search: Search, windows: Array) -> None:
    for y in range(side):
        source, target = pixels[first + y * search.pitch :], windows[y * side :]
        for x in range(side):
            target[x] = source[x]
    rotated, offsets, fractions = windows[side * side :], search.offsets, search.fractions
    for index in range(len(offsets)):
        above = corner + offsets[index]
        below = above + search.pitch
        down, right = fractions[index, 0], fractions[index, 1]
        top = pixels[np.uintp(above)] + right * (pixels[np.uintp(above + 1)] - pixels[np.uintp(above)])
        bottom = pixels[np.uintp(below)] + right * (pixels[np.uintp(below + 1)] - pixels[np.uintp(below)])
        rotated[index] = top + down * (bottom - top)


@inline
def _measure(
    pixels: Image, corner: int, search: Search, windows: Array, start: int, side: int, costs: Array
) -> None:
    """Penalised squared distances within one window. The next window mends what this one overruns."""
    for index in range(start, start + (side - PATCH) * (side + 1) + 1, LANES):
        distance = floats(1e-3)  # Never zero, so that the penalty breaks ties.
        for y in range(PATCH):
            row = floats(0.0)
            for x in range(PATCH):
                own = pixels[np.uintp(corner + y * search.pitch + x)]
                difference = load(windows, (index + y * side + x,)) - own
                row += difference * difference
            distance += row
        store(costs, (index,), minimum(distance, 1e30) * load(search.penalty, (index,)))


@inline
def _choose(costs: Array, keys: Indices, chosen: Indices) -> None:
    """The indices of the GROUP lowest costs, by bisection: counting vectorises, and sorting does not."""
    # Positive floats are ordered like their bits, and the index in the lowest bits makes each key unique.
    bits = costs.view(np.int32)
    for index in range(len(keys)):
        keys[index] = bits[index] & ~_INDEX_BITS | index
    low, high, count = 0, 0x7F800000, 0
    limit = np.int32(0)
    while count != GROUP:
        limit = np.int32((low + high) // 2)
        below = np.int32(0)
        for index in range(len(keys)):
            below = np.int32(below + (keys[index] < limit))
        count = int(below)
        low, high = (int(limit), high) if count < GROUP else (low, int(limit))
    count = 0
    for index in range(len(keys)):
        chosen[np.uintp(count)] = index
        count += keys[index] < limit
