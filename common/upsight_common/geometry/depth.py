"""A depth map together with what its numbers mean."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import cv2
import numpy as np

from upsight_common.errors import InputError
from upsight_common.images import Image

DepthUnit: TypeAlias = Literal["mm", "m", "disparity", "inverse"]


@dataclass(frozen=True, eq=False)
class Depth:
    """A map that covers the whole of its view, at any resolution.

    - `mm`, `m`: distance along the optical axis.
    - `disparity`: in output pixels, so that x in the reference = x in the LR frame - disparity.
    - `inverse`: levels that are linear in 1/distance. The highest level lies at `limits[0]` and zero at
      `limits[1]`, in the calibration's unit of length. Such a map has no holes.

    Holes are values that are not finite, distances that are not positive, and 0 and 65535 in integer maps.
    """

    values: Image
    """uint8, uint16 or float32, shaped (height, width)."""
    unit: DepthUnit
    step: float = 1.0
    """How much of `unit` a value of one stands for."""
    limits: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        values = self.values
        if not isinstance(values, np.ndarray) or values.ndim != 2 or not values.size:
            raise InputError("a depth map must be a NumPy array shaped (height, width)")
        if values.dtype not in ("uint8", "uint16", "float32"):
            raise InputError(f"a depth map must be uint8, uint16 or float32, not {values.dtype}")
        if self.unit not in get_args(DepthUnit):
            raise InputError(f"the depth unit must be mm, m, disparity or inverse, not {self.unit!r}")
        if not 0 < self.step < math.inf:
            raise InputError(f"the depth step must be a positive number, not {self.step}")
        if self.unit == "inverse":
            if values.dtype.kind == "f":
                raise InputError("inverse depth must have 8 or 16 bits; this map holds floats")
            if self.limits is None:
                raise InputError("inverse depth, which an 8-bit map is taken for, needs its range: NEAR,FAR")
            if len(self.limits) != 2 or not 0 < self.limits[0] < self.limits[1]:
                raise InputError(f"the depth range must be NEAR,FAR with 0 < NEAR < FAR, not {self.limits}")

    @classmethod
    def of(
        cls, values: "Image | Depth", unit: DepthUnit | None = None, limits: tuple[float, float] | None = None
    ) -> "Depth":
        """With no `unit`, 8 bits or `limits` mean inverse depth, other integers mm, and floats metres."""
        if isinstance(values, Depth):
            return values
        if not isinstance(values, np.ndarray) or values.dtype.kind not in "fiu":
            raise InputError("a depth map must be a NumPy array of numbers")
        if unit is None:
            is_inverse = limits is not None or values.dtype == np.uint8
            unit = "inverse" if is_inverse else "m" if values.dtype.kind == "f" else "mm"
        if values.dtype not in ("uint8", "uint16"):
            values = values.astype(np.float32, copy=False)
        return cls(values, unit, limits=limits)

    def numbers(self, shape: tuple[int, int] | None = None) -> Image:
        """The map as float32 with NaN in its holes: metres, pixels, or lengths in the unit of `limits`.

        Resampling to `shape` picks values and never blends them: a blend of two surfaces lies on neither.
        """
        values = self.values
        if shape is not None and shape != values.shape:
            values = cv2.resize(values, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        if self.unit == "inverse":
            assert self.limits is not None
            near, far = self.limits
            per_level = (1 / near - 1 / far) / np.iinfo(values.dtype).max
            with np.errstate(divide="ignore"):
                return 1 / (values.astype(np.float32) * per_level + 1 / far)
        numbers = np.multiply(values, self.step / (1000 if self.unit == "mm" else 1), dtype=np.float32)
        if values.dtype.kind == "u":
            numbers[(values == 0) | (values == np.uint16(65535))] = np.nan
        elif self.unit == "disparity":
            numbers[np.isinf(values)] = np.nan
        else:
            numbers[np.isinf(values) | (values <= 0)] = np.nan
        return numbers
