"""A camera's blur, measured against a reference: one image cannot tell a soft lens from a soft scene.

If the frame is blurred by the variance v more than was assumed, it differs from the reference as the
camera would have seen it by v / 2 times that image's Laplacian. Noise or JPEG in the frame, and
detail that the reference lacks, make the result too small, which is the harmless error.
"""

import cv2
import numpy as np

from upsight_common.degradation import Degradation
from upsight_common.images import Image
from upsight_sink.sr.neural.estimation import blur_of
from upsight_sink.sr.neural.features import laplacian
from upsight_sink.sr.neural.planes import at, width_of
from upsight_sink.sr.runtime.jit import inline, kernel
from upsight_sink.sr.runtime.vectors import LANES, Vector, floats, lane_numbers, load, store, total, where

RUN, STRIPS = 8, 8
# Below this correlation, the views' finest bands are mostly noise, and the equations say nothing.
_LEAST_LIKENESS = 0.6
_MEMORY = 0.9


class Focus:
    def __init__(self) -> None:
        self.blur = 0.0
        """In output pixels; 0 until a reference has matched well enough."""
        self._variance: float | None = None

    def observe(self, luma: Image, seen: Image, degradation: Degradation, noise: float) -> None:
        """`seen` is the reference under `degradation`."""
        products = band_products(luma, seen, 4 + 2 * float(noise) ** 2)
        if products[1, 3] <= _LEAST_LIKENESS * np.sqrt(products[1, 1] * products[3, 3]):
            return
        # The frame's own bands are the instruments, so the reference's noise does not count as sharpness.
        gain, curvature = cv2.solve(products[:2, 2:], products[:2, :1])[1].ravel().tolist()
        if gain <= 0:
            return
        excess = -2 * curvature / gain * degradation.scale**2
        variance = min(max(degradation.width**2 + excess, 0), degradation.scale**2)
        earlier = variance if self._variance is None else self._variance
        self._variance = variance + _MEMORY * (earlier - variance)
        self.blur = blur_of(self._variance**0.5, degradation.scale)


@inline
def _bands(planes: Image, y: int, x: int, down: int) -> tuple[Vector, Vector]:
    """The step to the next pixel, across or `down`, of the plane and of its Laplacian."""
    step = at(planes, 0, y + down, x + 1 - down) - at(planes, 0, y, x)
    return step, laplacian(planes, 0, y + down, x + 1 - down) - laplacian(planes, 0, y, x)


@kernel
def band_products(frame: Image, seen: Image, variance: float) -> Image:
    """Of the two bands of `frame` and of `seen`, summed over runs of rows, by how well each run matches."""
    height, width = frame.shape[1], width_of(frame)
    products, values = np.zeros((4, 4)), np.empty((4, RUN, LANES), np.float32)
    for top in range(1, height - RUN - 1, max(height // STRIPS, RUN)):
        for x in range(0, width, LANES):
            for down in range(2):
                missed = floats(0)
                for row in range(RUN):
                    own, other = _bands(frame, top + row, x, down), _bands(seen, top + row, x, down)
                    missed += (own[0] - other[0]) * (own[0] - other[0])
                    for band, value in enumerate((*own, *other)):
                        store(values, (band, row, 0), value)
                doubt = missed / RUN + variance
                weight = where(lane_numbers() + x < width - 1, 1 / (doubt * doubt), 0.0)
                for first in range(4):
                    for second in range(first + 1):
                        product = floats(0)
                        for row in range(RUN):
                            product += load(values, (first, row, 0)) * load(values, (second, row, 0))
                        products[first, second] += total(product * weight)
                        products[second, first] = products[first, second]
    return products
