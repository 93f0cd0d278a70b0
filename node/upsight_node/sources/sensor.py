"""How fast to run a camera's sensor. The node picks its frames from those that come."""

import math

DEFAULT_RATE = 30.0
SLOWEST_RATE = 10.0
"""Exposure and white balance settle over a number of frames, which libcamera discards at the start."""


def sensor_rate(rate: float | None) -> float:
    """A whole multiple of `rate`, so that the frames which the node picks are evenly spaced."""
    return rate * math.ceil(SLOWEST_RATE / rate) if rate else DEFAULT_RATE
