"""The part of a frame that is worked on, in whole vectors of one row."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from upsight_sink.sr.arrays import Array
from upsight_sink.sr.runtime.jit import inline, kernel
from upsight_sink.sr.runtime.vectors import LANES

REACH = 24
"""In LR pixels: no output depends on an input that is further away."""
_FAR = 255


@dataclass(frozen=True, eq=False)
class Region:
    wanted: Array
    """Booleans, (height, vectors in a row)."""
    width: int
    reach: int = REACH
    """How far from it the inputs are needed."""

    @staticmethod
    @lru_cache(32)
    def whole(size: tuple[int, int]) -> "Region":
        return Region(np.ones((size[0], -(-size[1] // LANES)), bool), size[1])

    @staticmethod
    @lru_cache(32)
    def empty(size: tuple[int, int]) -> "Region":
        return Region(~Region.whole(size).wanted, size[1])

    @classmethod
    def of_cells(cls, cells: Array, cell: tuple[int, int], size: tuple[int, int]) -> "Region":
        """All that touches a true one of `cells`, each of which is `cell` pixels high and wide."""
        return cls(any_in_blocks(cells, 1, LANES // cell[1]).repeat(cell[0], 0)[: size[0]], size[1])

    @cached_property
    def distances(self) -> Array:
        """From each vector to the nearest wanted one, in pixels across or down: 0 if it is wanted itself.

        Kernels read this. Beyond `reach`, it is further than any of them looks. But one more vector to each
        side counts as just within reach, since `halved` may cover that much more.
        """
        if self.is_whole:
            return np.zeros(self.wanted.shape, np.uint8)
        if self.is_empty:
            return np.full(self.wanted.shape, _FAR, np.uint8)
        return _distances(np.ascontiguousarray(self.wanted), self.reach)

    @property
    def is_whole(self) -> bool:
        return self.count == self.wanted.size

    @property
    def is_empty(self) -> bool:
        return not self.count

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.wanted))

    @cached_property
    def halved(self) -> "Region":
        """What covers it on the planes of 4:2:0 chroma."""
        return Region(any_in_blocks(self.wanted, 2, 2), (self.width + 1) // 2, self.reach // 2)

    def flipped(self, axes: tuple[int, ...]) -> "Region":
        """What covers it in the flipped frame."""
        if self.is_whole or not axes:
            return self
        pixels = np.flip(self.wanted.repeat(LANES, 1)[:, : self.width], axes)
        return replace(self, wanted=any_in_blocks(np.ascontiguousarray(pixels), 1, LANES))

    def __and__(self, other: "Region") -> "Region":
        return Region(self.wanted & other.wanted, self.width, self.reach)


@kernel
def any_in_blocks(flags: Array, height: int, width: int) -> Array:
    merged = np.zeros((-(-len(flags) // height), -(-flags.shape[1] // width)), np.bool_)
    for y in range(len(flags)):
        row = merged[y // height]
        for first in range(width):
            own = flags[y, first::width]
            for x in range(len(own)):
                row[x] |= own[x]
    return merged


@inline
def is_near(distances: Array, y: int, x: int, reach: int = 0) -> bool:
    """Whether the vector at pixel (y, x) lies within `reach` of the region."""
    return bool(distances[np.uint64(y), np.uint64(x) // np.uint64(LANES)] <= reach)


@inline
def next_run(distances: Array, y: int, x: int, width: int, reach: int = 0) -> tuple[int, int]:
    """The first pixels from `x` on that are near the region, and their end. Both are `width` if none are."""
    while x < width and not is_near(distances, y, x, reach):
        x += LANES
    end = x
    while end < width and is_near(distances, y, end, reach):
        end += LANES
    return min(x, width), min(end, width)


@kernel
def _distances(wanted: Array, reach: int) -> Array:
    """The rows are padded, so that the steps across are taken over all of them in one loop."""
    (height, count), steps = wanted.shape, (reach - 1) // LANES + 2
    down = np.full((height + 2, count + steps), _FAR, np.uint8)
    for y in range(height):
        flags, above, row = wanted[y], down[y], down[y + 1]
        for x in range(count):
            row[x] = np.uint8(0) if flags[x] else np.uint8(min(above[x], np.uint8(_FAR - 1)) + 1)
    for y in range(height, 0, -1):
        below, row = down[y + 1], down[y]
        for x in range(count):
            row[x] = min(row[x], np.uint8(min(below[x], np.uint8(_FAR - 1)) + 1))
    nearest = down.copy()
    own, columns = nearest.reshape(-1)[steps:-steps], down.reshape(-1)
    for step in range(1, steps + 1):
        gap = np.uint8(min(1 + (step - 1) * LANES, reach))
        left, right = columns[steps - step :], columns[steps + step :]
        for x in range(len(own)):
            own[x] = min(own[x], max(min(left[x], right[x]), gap))
    distances, most = np.empty(wanted.shape, np.uint8), np.uint8(reach)
    for y in range(height):
        row, out = nearest[y + 1], distances[y]
        for x in range(count):
            out[x] = row[x] if row[x] <= most else np.uint8(_FAR)
    return distances
