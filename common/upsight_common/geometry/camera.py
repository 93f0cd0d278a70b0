"""A calibrated camera. As in OpenCV: x right, y down, z forward, and the first pixel's centre at (0, 0)."""

import math
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from upsight_common.degradation import SCALES
from upsight_common.errors import InputError
from upsight_common.geometry.lens import Lens
from upsight_common.images import Image

Size: TypeAlias = tuple[int, int]
"""(width, height)"""

# How a stream's size usually relates to the size that it was calibrated at.
USUAL_RATIOS = (1 / 8, 1 / 6, 1 / 4, 1 / 3, 1 / 2, 2 / 3, 1, 3 / 2, 2, 3, 4, 6, 8)


@dataclass(frozen=True, eq=False)
class Camera:
    """A point X of the world is `rotation` X + `translation` in the camera's coordinates."""

    name: str
    matrix: Image
    lens: Lens = field(default_factory=Lens)
    rotation: Image = field(default_factory=lambda: np.eye(3))
    translation: Image = field(default_factory=lambda: np.zeros(3))
    size: Size | None = None
    """Of the images that `matrix` describes, where it is known."""

    def __post_init__(self) -> None:
        for part, shape in (("matrix", (3, 3)), ("rotation", (3, 3)), ("translation", (3,))):
            values = np.array(getattr(self, part), np.float64)
            if values.shape != shape or not np.isfinite(values).all():
                raise InputError(f"camera {self.name}: the {part} must be finite and shaped {shape}")
            object.__setattr__(self, part, values)
        if not self.matrix.any():
            raise InputError(f"camera {self.name} is not calibrated: its matrix is zero")
        if min(self.fx, self.fy) <= 0 or self.matrix[1, 0] or not np.allclose(self.matrix[2], (0, 0, 1)):
            raise InputError(f"camera {self.name}: the matrix must be [fx s cx; 0 fy cy; 0 0 1], fx, fy > 0")
        if not np.allclose(self.rotation @ self.rotation.T, np.eye(3), atol=1e-2):
            raise InputError(f"camera {self.name}: its rotation is not a rotation matrix")
        if self.size is not None and min(self.size) < 1:
            raise InputError(f"camera {self.name}: its image size {self.size} must be positive")

    @property
    def fx(self) -> float:
        return float(self.matrix[0, 0])

    @property
    def fy(self) -> float:
        return float(self.matrix[1, 1])

    @property
    def cx(self) -> float:
        return float(self.matrix[0, 2])

    @property
    def cy(self) -> float:
        return float(self.matrix[1, 2])

    @property
    def position(self) -> Image:
        return np.linalg.solve(self.rotation, -self.translation)

    def resized(self, size: Size) -> "Camera":
        """The same camera, for images of `size` that show the same field of view."""
        across, down = self._ratios(size)
        zoom = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])
        return replace(self, matrix=zoom @ self.matrix, size=size)

    def rays(self, x: Image, y: Image) -> Image:
        """The directions (x, y, 1) in which the camera looks at pixels, stacked on the first axis."""
        down = (y - self.cy) / self.fy
        across = (x - self.cx - self.matrix[0, 1] * down) / self.fx
        return np.stack([*self.lens.undistort(across, down), np.ones_like(across)])

    def pixels(self, across: Image, down: Image) -> tuple[Image, Image]:
        """Where the camera shows the directions (`across`, `down`, 1)."""
        across, down = self.lens.distort(across, down)
        x = across * self.fx + self.cx
        if skew := float(self.matrix[0, 1]):
            x += skew * down
        return x, down * self.fy + self.cy

    def _ratios(self, size: Size) -> tuple[float, float]:
        if self.size is None:
            # The principal point lies near the centre, which is enough to choose among the usual ratios.
            rough = math.hypot(*size) / math.hypot(2 * self.cx + 1, 2 * self.cy + 1)
            ratio = min(USUAL_RATIOS, key=lambda usual: abs(math.log(usual / rough)))
            return ratio, ratio
        for ratio in USUAL_RATIOS:
            # An LR frame loses the rows and columns that fill no whole block: that is a crop, not a zoom.
            if all(0 <= old * ratio - new < max(SCALES) for old, new in zip(self.size, size, strict=True)):
                return ratio, ratio
        across, down = size[0] / self.size[0], size[1] / self.size[1]
        if abs(across / down - 1) > 0.02:
            raise InputError(
                f"camera {self.name} was calibrated at {self.size[0]}x{self.size[1]}, which has another "
                f"shape than its {size[0]}x{size[1]} images: calibrate it in the mode that it runs in"
            )
        return across, down
