"""How a camera turns a sharp image into a small one: the operator S of both papers."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from upsight_common.images import Image, grey_level, quantize

SCALES = (2, 3, 4)


def implied_scale(low_width: int, reference_width: int) -> int:
    """The scale that brings an LR frame nearest to the size of its reference."""
    return min(SCALES, key=lambda scale: abs(scale - reference_width / low_width))


@dataclass(frozen=True)
class Degradation:
    """A Gaussian blur, then one sample at the centre of each `scale` x `scale` block.

    `blur` is the standard deviation in high-resolution pixels. Borders are mirrored.
    """

    scale: int
    blur: float

    @cached_property
    def taps(self) -> NDArray[np.float32]:
        """The blur along one axis, out to 2 `blur` + 0.5. An even scale has an even number of taps."""
        nearest = 0.0 if self.scale % 2 else 0.5
        reach = nearest + int(2 * self.blur + 0.5 - nearest)
        offsets = np.arange(-reach, reach + 0.5)
        weights = np.exp(-0.5 * (offsets**2 - nearest**2) / max(self.blur, 1e-3) ** 2)
        return np.asarray(weights / weights.sum(), np.float32)

    @cached_property
    def width(self) -> float:
        """The standard deviation that the cut-off taps really have."""
        return float(np.sqrt(self.taps @ (np.arange(len(self.taps)) - (len(self.taps) - 1) / 2) ** 2))

    @property
    def first_tap(self) -> int:
        """Where a block's first tap lies, counted from the block's first pixel."""
        return (self.scale - len(self.taps)) // 2

    def halved(self) -> "Degradation":
        """The same camera between the means of 2x2 blocks at both sizes, as in 4:2:0 chroma."""
        return Degradation(self.scale, (self.blur**2 + (self.scale**2 - 1) / 4) ** 0.5 / 2)

    def crop(self, high: Image) -> Image:
        """Drop the rows and columns that fill no whole block."""
        height, width = (size - size % self.scale for size in high.shape[:2])
        return high[:height, :width]

    def sample(self, high: Image) -> Image:
        """Apply S. The result is float32."""
        high, scale = self.crop(high), self.scale
        low = np.empty((len(high) // scale, high.shape[1] // scale, *high.shape[2:]), np.float32)
        centres, margin = slice(scale // 2, None, scale), len(self.taps) // (2 * scale) + 1
        # In bands, since the whole image in floats would be most of a node's memory.
        rows = 64 * margin
        for start in range(0, len(low), rows):
            top = max(0, start - margin)
            band = high[top * scale : (start + rows + margin) * scale]
            blurred = cv2.sepFilter2D(band, cv2.CV_32F, self.taps, self.taps, borderType=cv2.BORDER_REFLECT)
            low[start : start + rows] = blurred[centres, centres][start - top :][:rows]
        return low

    def spread(self, low: Image) -> Image:
        """Apply the transpose of S. The result is float32."""
        tall = self._spread_rows(low.astype(np.float32, copy=False))
        return np.ascontiguousarray(self._spread_rows(tall.swapaxes(0, 1)).swapaxes(0, 1))

    def shoot(self, high: Image, noise: float = 0.0, rng: np.random.Generator | None = None) -> Image:
        """What this camera records of `high`, with white noise of `noise` 8-bit grey levels."""
        low = self.sample(high)
        if noise:
            low += (
                noise * grey_level(high) * np.random.default_rng(rng).standard_normal(low.shape, np.float32)
            )
        return quantize(low, np.uint16 if high.dtype == np.uint16 else np.uint8)

    def _spread_rows(self, low: Image) -> Image:
        rows, margin = len(low) * self.scale, len(self.taps)
        padded = np.zeros((rows + 2 * margin, *low.shape[1:]), np.float32)
        for start, tap in enumerate(self.taps, margin + self.first_tap):
            padded[start : start + rows : self.scale] += tap * low
        high = padded[margin:-margin]
        mirrored = np.pad(np.arange(rows), margin, "symmetric")
        for outside in (*range(margin), *range(-margin, 0)):
            high[mirrored[outside]] += padded[outside]
        return high
