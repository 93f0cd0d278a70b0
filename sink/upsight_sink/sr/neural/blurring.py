"""Small separable filters on planes."""

import numpy as np

from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.neural.planes import at, extend, put, width_of
from upsight_sink.sr.neural.region import is_near
from upsight_sink.sr.runtime.jit import kernel
from upsight_sink.sr.runtime.vectors import LANES, floats

Taps = tuple[np.float32, ...]
"""A tuple's length is known to the compiler, which unrolls the loops."""

BOX_7: Taps = (np.float32(1 / 7),) * 7
BINOMIAL_5: Taps = tuple(np.array([1, 4, 6, 4, 1], np.float32) / 16)
GAUSSIAN_7: Taps = tuple(np.array([2, 7, 14, 18, 14, 7, 2], np.float32) / 64)


@kernel
def blur_rows(
    planes: Planes, taps: Taps, out: Planes, near: Array, reach: int, start: int, stop: int
) -> None:
    """As many of the first `planes` as `out` holds."""
    radius, line = len(taps) // 2, np.zeros((1, 1, out.shape[2]), np.float32)
    for y in range(start, stop):
        for plane in range(len(out)):
            for x in range(0, width_of(out), LANES):
                if is_near(near, y, x, reach + radius):
                    value = floats(0)
                    for tap in range(len(taps)):
                        value += at(planes, plane, y + tap - radius, x) * taps[tap]
                    put(line, 0, 0, x, value)
            extend(line, 0)
            for x in range(0, width_of(out), LANES):
                if is_near(near, y, x, reach):
                    value = floats(0)
                    for tap in range(len(taps)):
                        value += at(line, 0, 0, x + tap - radius) * taps[tap]
                    put(out, plane, y, x, value)
        extend(out, y)
