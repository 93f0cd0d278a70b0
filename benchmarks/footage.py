"""What the cameras see: images that scikit-image ships, and that no network was trained on."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import cv2
import numpy as np
from skimage import data

from upsight_common.degradation import Degradation
from upsight_common.images import Image

NOISE = 10
PAN = 3
"""Output pixels a frame."""
MOST_FRAMES = 16


@dataclass(frozen=True, eq=False)
class Sample:
    truth: Image
    low: Image
    reference: Image | None = None
    disparity: Image | None = None


@dataclass(frozen=True)
class Case:
    """A camera, by the size of its LR frame."""

    width: int
    height: int
    scale: int
    colour: bool = True
    guidance: Literal["disparity", "matched"] | None = None

    def __str__(self) -> str:
        suffix = {None: "", "disparity": ", reference and disparity", "matched": ", reference"}[self.guidance]
        return f"{self.width}x{self.height} x{self.scale}, {'colour' if self.colour else 'grey'}{suffix}"

    @property
    def pixels(self) -> int:
        return self.width * self.height

    def samples(self, count: int = MOST_FRAMES) -> list[Sample]:
        """A window that pans out and back, so that no frame is like the last and a loop has no cut."""
        width, height = self.width * self.scale, self.height * self.scale
        size = width + PAN * MOST_FRAMES // 2, height
        scene = _stereo_pair(*size, width // 4) if self.guidance else (_mosaic(*size),)
        scene = scene if self.guidance == "disparity" else scene[:2]
        if not self.colour:
            scene = tuple(
                cv2.cvtColor(each, cv2.COLOR_BGR2GRAY) if each.ndim == 3 else each for each in scene
            )
        degradation, samples = Degradation(self.scale, self.scale / 2), []
        for number in range(min(count, MOST_FRAMES)):
            left = PAN * min(number, MOST_FRAMES - number)
            truth, *references = (plane[:, left : left + width] for plane in scene)
            low = degradation.shoot(truth, 0 if self.guidance else NOISE, np.random.default_rng(number))
            samples.append(Sample(truth, low, *(plane.copy() for plane in references)))
        return samples


def _mosaic(width: int, height: int) -> Image:
    """Repeated rather than enlarged, so that every size has as much detail to a pixel."""
    tile = _photographs()
    return np.tile(tile, (height // len(tile) + 1, width // tile.shape[1] + 1, 1))[:height, :width].copy()


@cache
def _photographs() -> Image:
    top = np.hstack([data.astronaut()[:400], data.coffee()])
    bottom = np.hstack([data.chelsea(), data.rocket()[100:400]])
    return np.vstack([top[:, : bottom.shape[1]], bottom])[..., ::-1]


def _stereo_pair(width: int, height: int, reach: int) -> tuple[Image, Image, Image]:
    """Repeated too. The views are then cut apart, until the nearest thing is `reach` pixels out of place."""
    left, right, disparity = _motorcycle()
    shift = max(0, reach - int(np.nanmax(disparity)))

    def repeated(plane: Image) -> Image:
        # Each column of copies begins at another row, so that no match but the true one lies along a row.
        rows, columns = np.arange(height), range((width + shift) // plane.shape[1] + 1)
        return np.hstack([plane[(rows + 100 + 137 * column) % len(plane)] for column in columns])

    return (
        repeated(left)[:, :width],
        repeated(right)[:, shift:][:, :width],
        repeated(disparity)[:, :width] + shift,
    )


@cache
def _motorcycle() -> tuple[Image, Image, Image]:
    left, right, disparity = data.stereo_motorcycle()
    is_in_both = disparity <= np.arange(disparity.shape[1])
    return left[..., ::-1], right[..., ::-1], np.where(is_in_both, disparity, np.nan)
