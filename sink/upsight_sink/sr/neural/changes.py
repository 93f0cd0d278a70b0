"""Where restoring is worth its cost: what has changed since it was last restored, and what is not smooth.

Both are judged in cells of two square blocks. The blocks around a cell count too, as far as they bear on its
output.
"""

import math

import cv2
import numpy as np

from upsight_common.images import Image
from upsight_sink.sr.arrays import Array
from upsight_sink.sr.method import Observation
from upsight_sink.sr.neural.region import Region
from upsight_sink.sr.runtime.jit import kernel

BLOCK = 4
_CELL = BLOCK, 2 * BLOCK
_AROUND = np.float32(0.15)

# In grey levels, for each unit of `Noise.coding_error`. Without a codec, any change at all counts.
_TOLERANCE, _MOST_TOLERANCE = 3.0, 1.5
_LONE_TOLERANCE = 2.0
# The steps between the pixels of a smooth cell are smaller than this, in grey levels.
_SMOOTH = 4.5


class Changes:
    """Of one camera's frames."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """The next frame is restored whole."""
        self._restored: list[Image] = []
        """Each cell as it was when it was last restored, so that no slow drift can pass unnoticed."""
        self._camera: Array | None = None
        self._owed: Array | float = 0.0
        """What has changed around each cell since then, and is no longer told by `_restored`."""

    def since_restored(self, observation: Observation, is_coded: bool) -> Region:
        """The caller restores this much of the frame."""
        low, camera = observation.low, _camera(observation)
        size, planes = low.layout.size[::-1], list(map(_with_channels, low.planes))
        if self._camera is None or abs(camera - self._camera).max() > 1:
            self._restored, self._camera, self._owed = [plane.copy() for plane in planes], camera, 0.0
            return Region.whole(size)
        pairs = list(zip(planes, self._restored, (BLOCK, BLOCK // 2, BLOCK // 2), strict=False))
        energy = _no_energy(size)
        for plane, restored, side in pairs:
            add_energy(plane, restored, side, 0, 0, energy)
        tolerance = min(_TOLERANCE * observation.noise.coding_error, _MOST_TOLERANCE) * is_coded
        is_changed = _worth_restoring(self._owed + cell_levels(energy), tolerance * observation.level)
        for plane, restored, side in pairs:
            copy_cells(plane, is_changed, side, restored)
        energy *= is_changed.repeat(2, 1)
        self._owed = (self._owed + cell_levels(energy)) * ~is_changed
        return Region.of_cells(is_changed, _CELL, size)


def textured(observation: Observation) -> Region:
    """Elsewhere a network would add next to nothing."""
    plane, size = observation.low.planes[0], observation.low.layout.size[::-1]
    plane = _with_channels(cv2.cvtColor(plane, cv2.COLOR_BGR2GRAY) if plane.ndim == 3 else plane)
    energy = _no_energy(size)
    for step in (0, 1), (1, 0):
        add_energy(plane, plane, BLOCK, *step, energy)
    return Region.of_cells(cell_levels(energy) > _SMOOTH * observation.level, _CELL, size)


def _worth_restoring(levels: Array, tolerance: float) -> Array:
    """A network reads so far around a cell that a lone one costs ten times its share."""
    crowd = cv2.blur((levels > tolerance).astype(np.float32), (3, 5))
    return np.asarray(levels > tolerance * np.clip(2.2 - 1.5 * crowd, 1, _LONE_TOLERANCE))


def _camera(observation: Observation) -> Array:
    """In steps that would show as a seam between what was restored before and after."""
    degradation, noise = observation.degradation, observation.noise
    sharpness = observation.sharpening[0] if observation.sharpening else 0.0
    optics = degradation.blur / degradation.scale / 0.08, sharpness / 0.08
    return np.array([*optics, math.log1p(noise.luma) / 0.5, noise.coding_error / 0.25, (noise.qp or 0) / 5])


def _with_channels(plane: Image) -> Image:
    """Contiguous and writable, so that one compiled form serves every frame of a bit depth."""
    return np.require(plane.reshape(*plane.shape[:2], -1), requirements=("C", "W"))


def _no_energy(size: tuple[int, int]) -> Array:
    """For the blocks of whole cells."""
    return np.zeros((-(-size[0] // _CELL[0]), -(-size[1] // _CELL[1]) * 2), np.float32)


@kernel
def add_energy(first: Image, second: Image, side: int, down: int, right: int, energy: Array) -> None:
    """Add each block's mean square of `first` less `second`, which is read so far `down` and `right`."""
    height, width, channels = first.shape
    own, other = first.reshape(height, -1), second.reshape(height, -1)
    span, length = side * channels, (width - right) * channels
    columns = np.zeros((energy.shape[1], span), np.float32)
    sums = columns.reshape(-1)
    for block_row in range(len(energy)):
        sums[:] = 0
        for y in range(block_row * side, min((block_row + 1) * side, height - down)):
            row, other_row = own[y], other[y + down, right * channels :]
            for x in range(length):
                difference = np.float32(row[x]) - np.float32(other_row[x])
                sums[x] += difference * difference
        for block in range(len(columns)):
            total = np.float32(0)
            for x in range(0, span, 2):
                total += columns[block, x] + columns[block, x + 1]
            energy[block_row, block] += total / np.float32(side * span)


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
def copy_cells(source: Image, chosen: Array, side: int, target: Image) -> None:
    own, other = source.reshape(len(source), -1), target.reshape(len(target), -1)
    span, count = 2 * side * source.shape[2], chosen.shape[1]
    for cell_row in range(len(chosen)):
        first = 0
        for end in range(count + 1):
            if end < count and chosen[cell_row, end]:
                continue
            if first < end:
                for y in range(cell_row * side, min((cell_row + 1) * side, len(own))):
                    run, out = own[y, first * span : end * span], other[y, first * span :]
                    for x in range(len(run)):
                        out[x] = run[x]
            first = end + 1
