"""Taps that read between pixels."""

import numpy as np
from numpy.polynomial import polynomial

from upsight_sink.sr.arrays import Array
from upsight_sink.sr.runtime.jit import inline
from upsight_sink.sr.runtime.vectors import Vector, floats


def lanczos(fractions: Array, count: int, lobes: float) -> Array:
    """For each fraction, `count` taps. The first lies `count / 2 - 1` pixels before the whole one."""
    distances = fractions[:, None] - np.arange(1 - count // 2, 1 + count // 2)
    weights = np.sinc(distances) * np.sinc(distances / lobes)
    return np.asarray(weights / weights.sum(1, keepdims=True))


def tap_polynomials(count: int, lobes: float, degree: int) -> Array:
    """The same taps for `tap_at`, as polynomials in the fraction. They are exact at 0 and 1."""
    fractions = np.linspace(0, 1, degree + 1)
    return np.asarray(polynomial.polyfit(fractions, lanczos(fractions, count, lobes), degree), np.float32)


@inline
def tap_at(polynomials: Array, tap: int, fraction: Vector) -> Vector:
    value = floats(polynomials[-1, tap])
    for power in range(len(polynomials) - 2, -1, -1):
        value = value * fraction + polynomials[power, tap]
    return value
