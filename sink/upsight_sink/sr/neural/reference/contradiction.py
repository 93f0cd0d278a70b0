"""Where the camera contradicts what another image leads it to expect.

A network weighs the odds, and a digit that is nearly right is mostly right. This is the bound on it: the
frame's own typical mismatch says what noise, codec and alignment can explain, and the rest is a change.
"""

from collections.abc import Sequence

import numpy as np

from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.neural.blurring import BINOMIAL_5, BOX_7, GAUSSIAN_7, Taps, blur_rows
from upsight_sink.sr.neural.planes import Scratch, at, clip, interior, put, size_of, width_of
from upsight_sink.sr.neural.reference.transfer import Candidate
from upsight_sink.sr.neural.region import Region
from upsight_sink.sr.runtime.jit import kernel
from upsight_sink.sr.runtime.vectors import LANES

_SAMPLES_ACROSS = 48
_TEXTURED = 0.7


def drop_contradicted(candidates: Sequence[Candidate], frame: Planes, slack: float, scratch: Scratch) -> None:
    """`slack`, in squared grey levels, counts as usual too."""
    size = size_of(frame)
    texture, mismatch, fine = (scratch.planes(name, 1, size) for name in ("texture", "mismatch", "fine"))
    everywhere, step = (Region.whole(size).distances, 0, 0, size[0]), max(size) // _SAMPLES_ACROSS + 1

    def energy(plane: Planes, taps: Taps, out: Planes) -> Array:
        """Of what differs from its surroundings, so that a change of light does not count. Gives samples."""
        blur_rows(plane, BOX_7, fine, *everywhere)
        np.square(np.subtract(fine, plane, out=fine), out=fine)
        blur_rows(fine, taps, out, *everywhere)
        return interior(out)[0, ::step, ::step].ravel()

    textures = energy(frame, GAUSSIAN_7, texture)
    textured = np.argsort(textures)[int(_TEXTURED * len(textures)) :]
    for candidate in candidates:
        missed = energy(np.subtract(frame, candidate.degraded, out=mismatch), BINOMIAL_5, mismatch)
        ratio, floor = _median(missed[textured] / (textures[textured] + 1)), _median(missed) + slack
        fade_detail(candidate.detail, mismatch, texture, ratio, floor)


@kernel
def fade_detail(detail: Planes, mismatch: Planes, texture: Planes, ratio: float, floor: float) -> None:
    """It stays whole where the mismatch is under twice the usual, and is gone from four times."""
    for y in range(detail.shape[1]):
        for x in range(0, width_of(detail), LANES):
            trust = clip(2 - 0.5 * at(mismatch, 0, y, x) / (at(texture, 0, y, x) * ratio + floor), 0, 1)
            for phase in range(len(detail)):
                put(detail, phase, y, x, at(detail, phase, y, x) * trust)


def _median(values: Array) -> float:
    return float(np.sort(values)[len(values) // 2])
