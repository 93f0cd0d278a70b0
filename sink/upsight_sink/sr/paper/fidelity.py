"""Bringing a sharp image into agreement with the small one that the camera recorded."""

import math

import numpy as np
from scipy.fft import dctn, idctn

from upsight_common.degradation import Degradation
from upsight_common.images import Image
from upsight_sink.sr.bicubic import bicubic
from upsight_sink.sr.paper.planes import smooth

ROUNDING_NOISE = 12**-0.5
"""The least noise that an image is taken to have: that of whole 8-bit levels."""


class Fidelity:
    """Regularised inverses of S for low images of one shape.

    With mirrored borders, S S^T is diagonal in the cosine basis, so every solve is exact.
    """

    def __init__(self, degradation: Degradation, shape: tuple[int, ...]) -> None:
        self.degradation = degradation
        overlaps = np.correlate(degradation.taps, degradation.taps, "full")
        lags = np.arange(len(overlaps)) - len(degradation.taps) + 1
        on_grid = lags % degradation.scale == 0
        down, across = (
            np.cos(np.outer(np.arange(size) * np.pi / size, lags[on_grid] / degradation.scale))
            @ overlaps[on_grid]
            for size in shape
        )
        self._eigenvalues = np.outer(down, across).astype(np.float32)

    def project(self, high: Image, low: Image, stiffness: float) -> Image:
        """The x that minimises |low - S x|^2 + stiffness |x - high|^2."""
        spectrum = dctn(low - self.degradation.sample(high), norm="ortho", overwrite_x=True)
        spectrum /= self._eigenvalues + np.float32(stiffness)
        projected = self.degradation.spread(idctn(spectrum, norm="ortho", overwrite_x=True))
        projected += high
        return projected

    def interpolate(self, low: Image, noise: float) -> Image:
        """Bicubic interpolation that undoes as much of the blur as `noise` allows. Linear in `low`."""
        calm = smooth(low, 0.9 * math.sqrt(noise / (noise + 4)))
        return self.project(bicubic(calm, self.degradation.scale), low, self.stiffness(noise))

    def stiffness(self, noise: float) -> float:
        """What suits `project` for a low image from which `denoise` took noise of this level."""
        return (0.02 + 0.05 * noise**2) / self.degradation.scale**2
