"""Where the camera contradicts what another image leads it to expect.

A network weighs the odds, and a digit that is nearly right is mostly right. This is the bound on it: the
frame's own typical mismatch says what noise, codec and alignment can explain, and the rest is a change.
"""

import cv2
import numpy as np

from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.neural.planes import interior

_SAMPLES_ACROSS = 48
_TEXTURED = 0.7


def texture_of(frame: Planes) -> Array:
    return _energy(frame[0], 7)


def trust(frame: Planes, expected: Planes, texture: Array, slack: float) -> Array:
    """A plane: 1 where the mismatch is under twice the usual, and 0 from four times.

    `slack`, in squared grey levels, counts as usual too.
    """
    mismatch = _energy(frame[0] - expected[0], 5)
    step = max(interior(texture).shape) // _SAMPLES_ACROSS + 1
    missed, textures = (interior(each)[::step, ::step].ravel() for each in (mismatch, texture))
    textured = np.argsort(textures)[int(_TEXTURED * len(textures)) :]
    usual = texture * _median(missed[textured] / (textures[textured] + 1)) + (_median(missed) + slack)
    return np.asarray(np.clip(2 - 0.5 * mismatch / usual, 0, 1))


def _energy(plane: Array, window: int) -> Array:
    """Of what differs from its surroundings, so that a change of light does not count."""
    fine = plane - cv2.blur(plane, (7, 7))
    return cv2.GaussianBlur(fine * fine, (window, window), 0)


def _median(values: Array) -> float:
    return float(np.sort(values)[len(values) // 2])
