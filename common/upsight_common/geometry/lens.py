"""Lens distortion, on coordinates that are divided by the focal length."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from upsight_common.errors import InputError
from upsight_common.images import Image


@dataclass(frozen=True)
class Lens:
    """OpenCV's two models, with its order of coefficients. Missing ones are zero.

    `radtan` is k1, k2, p1, p2, k3 to k6, s1 to s4. `fisheye` is the equidistant model, k1 to k4.
    """

    model: Literal["radtan", "fisheye"] = "radtan"
    coefficients: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.model not in ("radtan", "fisheye"):
            raise InputError(f"the lens model must be radtan or fisheye, not {self.model!r}")
        if self.model == "fisheye" and any(self.coefficients[4:]):
            raise InputError(f"a fisheye lens has 4 coefficients, not {len(self.coefficients)}")
        if any(self.coefficients[12:]):
            raise InputError("tilted sensors (distortion coefficients 13 and 14) are not supported")

    @property
    def is_ideal(self) -> bool:
        return self.model == "radtan" and not any(self.coefficients)

    def distort(self, x: Image, y: Image) -> tuple[Image, Image]:
        """Where the lens shows the ray (x, y, 1). NaN for rays beyond the model's reach."""
        if self.is_ideal:
            return x, y
        squared = x * x + y * y
        # Far outside the calibrated field the polynomial turns back, and would land in the image again.
        squared[squared > float(self._profile[0][-1]) ** 2] = np.nan
        gain = self._gain(squared)
        shift_x, shift_y = self._shift(x, y, squared)
        return x * gain + shift_x, y * gain + shift_y

    def undistort(self, x: Image, y: Image) -> tuple[Image, Image]:
        """The ray that the lens shows at (x, y). NaN where there is none."""
        if self.is_ideal:
            return x, y
        radii, shown = self._profile
        shift_x: Image | float = 0.0
        shift_y: Image | float = 0.0
        # The radial part is inverted by table. The rest is small, so that a few rounds settle it.
        for _ in range(5 if any(self._decentring) else 1):
            ray_x, ray_y = x - shift_x, y - shift_y
            radius = np.maximum(np.hypot(ray_x, ray_y), 1e-9)
            gain = np.interp(radius, shown, radii, right=np.nan) / radius
            ray_x, ray_y = ray_x * gain, ray_y * gain
            shift_x, shift_y = self._shift(ray_x, ray_y, ray_x * ray_x + ray_y * ray_y)
        return ray_x, ray_y

    @cached_property
    def _padded(self) -> tuple[float, ...]:
        return (*self.coefficients, *[0.0] * 12)[:12]

    @property
    def _decentring(self) -> tuple[float, ...]:
        return self._padded[2:4] + self._padded[8:] if self.model == "radtan" else ()

    @cached_property
    def _profile(self) -> tuple[Image, Image]:
        """Radii of rays and the radii at which they are shown, for as long as the second grows."""
        radii = np.tan(np.linspace(0, np.radians(89), 8192))
        shown = radii * self._gain(radii**2)
        end = np.argmin(np.append(np.diff(shown) > 0, False)) + 1
        return radii[:end], shown[:end]

    def _gain(self, squared: Image) -> Image:
        k = self._padded
        gain: Image
        if self.model == "fisheye":
            radius = np.sqrt(squared + 1e-18)
            angle = np.arctan(radius)
            gain = angle / radius * _series(angle * angle, k[:4])
        else:
            gain = _series(squared, (k[0], k[1], k[4]))
            if any(k[5:8]):
                gain /= _series(squared, k[5:8])
        return gain

    def _shift(self, x: Image, y: Image, squared: Image) -> tuple[Image | float, Image | float]:
        if not any(self._decentring):
            return 0.0, 0.0
        p1, p2, s1, s2, s3, s4 = self._decentring
        common = 2 * p2 * x + 2 * p1 * y
        return (
            common * x + squared * (p2 + s1 + (s2 * squared if s2 else 0.0)),
            common * y + squared * (p1 + s3 + (s4 * squared if s4 else 0.0)),
        )


def _series(value: Image, factors: tuple[float, ...]) -> Image:
    """1 + factors[0] value + factors[1] value² + ..., in the precision of `value`."""
    total: Image = factors[-1] * value
    for factor in factors[-2::-1]:
        total += factor
        total *= value
    total += 1
    return total
