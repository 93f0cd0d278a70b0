"""A low camera and its reference, and what depth says about the two views."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from upsight_common.geometry.camera import Camera, Size
from upsight_common.geometry.depth import Depth
from upsight_common.geometry.transfer import Transfer
from upsight_common.images import Image


@dataclass(frozen=True, eq=False)
class CameraPair:
    """Two cameras in one world, calibrated at any resolution. Keep the object: its rays are cached."""

    low: Camera
    reference: Camera
    metres: float = 1.0
    """The calibration's unit of length."""
    world_depth: bool = False
    """Whether inverse depth maps hold the world's z, as MSR's do, and not each camera's own."""

    @property
    def baseline(self) -> float:
        return float(np.linalg.norm(self.low.position - self.reference.position))


class Views:
    """A pair at one set of sizes: an LR frame of `shape` cells, each `scale` output pixels wide."""

    def __init__(self, pair: CameraPair, shape: tuple[int, int], scale: int, reference_size: Size) -> None:
        self._pair, self._scale = pair, scale
        low = pair.low.resized((shape[1] * scale, shape[0] * scale))
        self.outward = Transfer(low, pair.reference.resized(reference_size), shape)
        self.parallax = low.fx * pair.baseline
        """Output pixels of parallax at a nearness of one."""

    @cached_property
    def inward(self) -> Transfer:
        low, reference = self.outward.source, self.outward.target
        assert reference.size is not None
        # Cells that span the same angle as the LR frame's leave no gaps there.
        cell = self._scale * reference.fx / low.fx
        rows, columns = (
            max(1, min(round(pixels / cell), 2 * cells))
            for pixels, cells in zip(reference.size[::-1], self.outward.shape, strict=True)
        )
        return Transfer(reference, low, (rows, columns))

    def nearness(self, depth: Depth, transfer: Transfer) -> Image:
        """1 / distance, in the calibration's unit, on the grid from which `transfer` starts."""
        numbers = depth.numbers(transfer.shape)
        if depth.unit == "disparity":
            return np.multiply(numbers, float(self._pair.reference.position[0]), numbers)
        if depth.unit == "inverse" and self._pair.world_depth:
            return transfer.nearness_at_world_z(numbers)
        return np.divide(1.0 if depth.unit == "inverse" else self._pair.metres, numbers, numbers)

    def to_low(self, nearness: Image) -> Image:
        """The reference's nearness, rendered into the LR frame."""
        return self.inward.render(nearness, self.outward.shape, self._jump)

    def to_reference(self, nearness: Image) -> Image:
        """The LR frame's nearness, rendered into the reference."""
        return self.outward.render(nearness, self.inward.shape, self._jump)

    def flow(self, nearness: Image) -> Image:
        """(2, rows, columns): the step from each low cell's centre to the same point in the reference."""
        places, _ = self.outward.land(nearness)
        places -= self.outward.centres
        return places

    @property
    def _jump(self) -> float:
        """Surfaces count as apart once they differ by a cell of parallax."""
        return self._scale / max(self.parallax, 1e-9)


views = lru_cache(maxsize=32)(Views)


@lru_cache(maxsize=32)
def rectified_pair(size: Size, reference_size: Size, side: int) -> CameraPair:
    """The cameras that disparity implies, with the reference on the right (`side` 1) or on the left (-1).

    Focal length and baseline are one, so that nearness is the disparity times `side`.
    """
    reference = Camera("reference", np.eye(3), translation=np.array([-side, 0, 0]), size=reference_size)
    return CameraPair(Camera("low", np.eye(3), size=size), reference)
