"""Where restoring is worth its cost: what has changed since it was last restored, and what is not smooth.

Both are judged in cells of two square blocks. The blocks around a cell count too, as far as they bear on its
output.
"""

import math
from operator import sub

import cv2
import numpy as np

from upsight_common.images import Image
from upsight_sink.sr.arrays import Array
from upsight_sink.sr.formats import rows_of
from upsight_sink.sr.method import Observation
from upsight_sink.sr.neural.region import Region
from upsight_sink.sr.runtime.jit import kernel

BLOCK = 4
_CELL = BLOCK, 2 * BLOCK
_AROUND = np.float32(0.15)

# In grey levels, for each unit of `Noise.coding_error`. Without a codec, any change at all counts.
_TOLERANCE, _MOST_TOLERANCE = 3.0, 1.5
_LONE_TOLERANCE = np.float32(2)
# The steps between the pixels of a smooth cell are smaller than this, in grey levels.
_SMOOTH = 7.0


class Changes:
    """Of one camera's frames."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """The next frame is restored whole."""
        self._restored: list[Image] = []
        """Each cell as it was when it was last restored, so that no slow drift can pass unnoticed."""
        self._camera: tuple[float, ...] = ()
        self._owed: Array = np.empty(0)
        """What has changed around each cell since then, and is no longer told by `_restored`."""

    def since_restored(self, observation: Observation, is_coded: bool) -> Region:
        """The caller restores this much of the frame."""
        low, camera = observation.low, _camera(observation)
        size, planes = low.layout.size[::-1], list(map(rows_of, low.planes))
        energy = _no_energy(size)
        if not self._camera or max(map(abs, map(sub, camera, self._camera))) > 1:
            self._restored, self._camera = [plane.copy() for plane in planes], camera
            self._owed = energy[:, ::2].copy()
            return Region.whole(size)
        main, half = (BLOCK, BLOCK * planes[0].shape[1] // size[1]), (BLOCK // 2, BLOCK // 2)
        pairs = list(zip(planes, self._restored, (main, half, half), strict=False))
        for plane, restored, block in pairs:
            add_energy(plane, restored, block, 0, 0, energy)
        for side, cell, last_cells in zip(size, _CELL, (energy[-1], energy[:, -2:]), strict=True):
            if side % cell:  # Cells that the border cuts would otherwise seem to change less.
                last_cells[:] *= cell / (side % cell)
        tolerance = min(_TOLERANCE * observation.noise.coding_error, _MOST_TOLERANCE) * is_coded
        is_changed = choose_cells(energy, self._owed, float(tolerance * observation.level))
        for plane, restored, block in pairs:
            copy_cells(plane, is_changed, block, restored)
        return Region.of_cells(is_changed, _CELL, size)


def textured(observation: Observation) -> Region:
    """Elsewhere a network would add next to nothing."""
    plane, size = observation.low.planes[0], observation.low.layout.size[::-1]
    plane = rows_of(cv2.cvtColor(plane, cv2.COLOR_BGR2GRAY) if plane.ndim == 3 else plane)
    energy = _no_energy(size)
    for step in (0, 1), (1, 0):
        add_energy(plane, plane, (BLOCK, BLOCK), *step, energy)
    return Region.of_cells(cell_levels(energy) > _SMOOTH * observation.level, _CELL, size)


def _camera(observation: Observation) -> tuple[float, ...]:
    """In steps that would show as a seam between what was restored before and after."""
    degradation, noise = observation.degradation, observation.noise
    sharpness = observation.sharpening[0] if observation.sharpening else 0.0
    optics = degradation.blur / degradation.scale / 0.08, sharpness / 0.08
    return *optics, math.log1p(noise.luma) / 0.5, noise.coding_error / 0.25, (noise.qp or 0) / 5


def _no_energy(size: tuple[int, int]) -> Array:
    """For the blocks of whole cells."""
    return np.zeros((-(-size[0] // _CELL[0]), -(-size[1] // _CELL[1]) * 2), np.float32)


@kernel
def add_energy(
    first: Image, second: Image, block: tuple[int, int], down: int, right: int, energy: Array
) -> None:
    """Add each block's mean square of `first` less `second`, which is read so far `down` and `right`."""
    (height, width), (side, span) = first.shape, block
    sums = np.zeros(energy.shape[1] * span, np.float32)
    pairs, share = np.empty(len(sums) // 2, np.float32), np.float32(1 / (side * span))
    for block_row in range(len(energy)):
        sums[:] = 0
        for y in range(block_row * side, min((block_row + 1) * side, height - down)):
            row, other_row = first[y], second[y + down, right:]
            for x in range(width - right):
                difference = np.float32(row[x]) - np.float32(other_row[x])
                sums[x] += difference * difference
        for x in range(len(pairs)):
            pairs[x] = (sums[2 * x] + sums[2 * x + 1]) * share
        totals = energy[block_row]
        for offset in range(span // 2):
            own = pairs[offset :: span // 2]
            for x in range(len(totals)):
                totals[x] += own[x]


@kernel
def choose_cells(energy: Array, owed: Array, tolerance: float) -> Array:
    """Those that are worth restoring. To the others, `owed` gains what restoring these hides.

    A network reads so far around a cell that a lone one costs ten times its share.
    """
    levels, (height, width) = cell_levels(energy), owed.shape
    exceeds, crowds = np.empty(owed.shape, np.uint8), np.empty(width + 2, np.uint8)
    chosen, least = np.empty(owed.shape, np.bool_), np.float32(tolerance)
    for y in range(height):
        own, debts, flags = levels[y], owed[y], exceeds[y]
        for x in range(width):
            own[x] += debts[x]
            flags[x] = own[x] > least
    for y in range(height):
        own, flags, blocks, inner = levels[y], chosen[y], energy[y], crowds[1:]
        crowds[:] = 0
        for row in range(y - 2, y + 3):
            near = exceeds[min(max(row, 0), height - 1)]
            for x in range(width):
                inner[x] += near[x]
        crowds[0], crowds[-1] = crowds[1], crowds[-2]
        for x in range(width):
            crowd = np.float32(crowds[x] + crowds[x + 1] + crowds[x + 2])
            factor = np.float32(2.2) - np.float32(0.1) * crowd
            flags[x] = own[x] > least * min(max(factor, np.float32(1)), _LONE_TOLERANCE)
        for x in range(width):
            blocks[2 * x] *= flags[x]
            blocks[2 * x + 1] *= flags[x]
    levels = cell_levels(energy)
    for y in range(height):
        own, debts, flags = levels[y], owed[y], chosen[y]
        for x in range(width):
            debts[x] = np.float32(0) if flags[x] else debts[x] + own[x]
    return chosen


@kernel
def cell_levels(energy: Array) -> Array:
    """The root of the mean energy of each cell's blocks, and of a share of those around it."""
    height, width = energy.shape
    levels, line = np.empty((height, width // 2), np.float32), np.zeros(width + 2, np.float32)
    for y in range(height):
        above, own, below, inner = energy[max(y - 1, 0)], energy[y], energy[min(y + 1, height - 1)], line[1:]
        for x in range(width):
            inner[x] = own[x] + _AROUND * (above[x] + below[x])
        for x in range(width // 2):
            around = _AROUND * (line[2 * x] + line[2 * x + 3])
            levels[y, x] = np.sqrt((line[2 * x + 1] + line[2 * x + 2] + around) * np.float32(0.5))
    return levels


@kernel
def copy_cells(source: Image, chosen: Array, block: tuple[int, int], target: Image) -> None:
    side, span, count = block[0], 2 * block[1], chosen.shape[1]
    for cell_row in range(len(chosen)):
        first = 0
        for end in range(count + 1):
            if end < count and chosen[cell_row, end]:
                continue
            if first < end:
                for y in range(cell_row * side, min((cell_row + 1) * side, len(source))):
                    run, out = source[y, first * span : end * span], target[y, first * span :]
                    for x in range(len(run)):
                        out[x] = run[x]
            first = end + 1
