"""Where restoring is worth its cost: what has changed since it was last restored, and what is not smooth.

Both are judged in cells. A cell also counts the pixels just around it, as far as they bear on its output.
"""

import math
from functools import reduce

import cv2
import numpy as np

from upsight_common.images import Image
from upsight_sink.sr.arrays import Array
from upsight_sink.sr.method import Observation
from upsight_sink.sr.neural.region import Region

_CELL = 4, 8
# For blocks of 2x2 pixels, which is also the grid of 4:2:0 chroma.
_AROUND = 0.02, 0.25
_DOWN, _ACROSS = (np.array([*_AROUND, *[1] * (side // 2), *_AROUND[::-1]]) * 2 / side for side in _CELL)

# In grey levels, for each unit of `Noise.coding_error`. Without a codec, any change at all counts.
_TOLERANCE, _MOST_TOLERANCE = 3.0, 1.5
# The steps between the pixels of a smooth cell are smaller than this, in grey levels.
_SMOOTH = 4.5


class Changes:
    """Of one camera's frames."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """The next frame is restored whole."""
        self._last: list[Image] = []
        self._camera: Array | None = None
        self._owed: Array | float = 0.0

    def since_restored(self, observation: Observation, is_coded: bool) -> Region:
        """The caller restores this much of the frame.

        A cell's changes are added up from frame to frame, so no slow drift can pass unnoticed.
        """
        low, camera = observation.low, _camera(observation)
        size, last, self._last = low.layout.size[::-1], self._last, [plane.copy() for plane in low.planes]
        if self._camera is None or abs(camera - self._camera).max() > 1:
            self._camera, self._owed = camera, 0.0
            return Region.whole(size)
        blocks = _blocks(size)
        energy = reduce(np.add, (_energy(*planes, blocks) for planes in zip(self._last, last, strict=True)))
        owed = self._owed + _cell_levels(energy) / observation.level
        tolerance = min(_TOLERANCE * observation.noise.coding_error, _MOST_TOLERANCE) * is_coded
        is_changed = owed > tolerance
        self._owed = np.where(is_changed, 0, owed)
        return Region.of_cells(is_changed, _CELL, size)


def textured(observation: Observation) -> Region:
    """Elsewhere a network would add next to nothing."""
    plane, size = observation.low.planes[0], observation.low.layout.size[::-1]
    plane = cv2.cvtColor(plane, cv2.COLOR_BGR2GRAY) if plane.ndim == 3 else plane
    padded, blocks = cv2.copyMakeBorder(plane, 0, 1, 0, 1, cv2.BORDER_REPLICATE), _blocks(size)
    energy = _energy(plane, padded[1:, :-1], blocks) + _energy(plane, padded[:-1, 1:], blocks)
    return Region.of_cells(_cell_levels(energy) > _SMOOTH * observation.level, _CELL, size)


def _camera(observation: Observation) -> Array:
    """In steps that would show as a seam between what was restored before and after."""
    degradation, noise = observation.degradation, observation.noise
    sharpness = observation.sharpening[0] if observation.sharpening else 0.0
    optics = degradation.blur / degradation.scale / 0.08, sharpness / 0.08
    return np.array([*optics, math.log1p(noise.luma) / 0.5, noise.coding_error / 0.25, (noise.qp or 0) / 5])


def _blocks(size: tuple[int, int]) -> tuple[int, int]:
    """How many blocks whole cells hold, down and across."""
    down, across = (-(-side // step) * step // 2 for side, step in zip(size, _CELL, strict=True))
    return down, across


def _energy(first: Image, second: Image, blocks: tuple[int, int]) -> Array:
    """The mean square of their difference in each block. They have its size, or twice that."""
    difference = cv2.absdiff(first, second)
    if difference.ndim == 3:
        difference = reduce(cv2.max, cv2.split(difference))
    ratio = 1 if len(difference) <= blocks[0] and difference.shape[1] <= blocks[1] else 2
    below, right = np.multiply(blocks, ratio) - difference.shape
    if below or right:
        difference = cv2.copyMakeBorder(difference, 0, below, 0, right, cv2.BORDER_REPLICATE)
    squares = cv2.multiply(difference, difference, dtype=cv2.CV_32F)
    return cv2.resize(squares, blocks[::-1], interpolation=cv2.INTER_AREA)


def _cell_levels(energy: Array) -> Array:
    spread = cv2.sepFilter2D(energy, -1, _ACROSS, _DOWN, anchor=(2, 2), borderType=cv2.BORDER_REPLICATE)
    return np.asarray(np.sqrt(spread[:: _CELL[0] // 2, :: _CELL[1] // 2]))
