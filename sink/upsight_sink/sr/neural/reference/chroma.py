"""Colour from a reference: its chroma's detail, along the flow that its luma found.

With V the warped chroma and H the restored one, D = V - H is what the reference would change, and S D what
the camera would have seen of that. Only the rest, D - U S D, is added, so the colours stay the camera's.
"""

from functools import partial

import cv2
import numpy as np

from upsight_common.degradation import Degradation
from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.neural.colour import halve
from upsight_sink.sr.neural.linear import sample, subtract_upscaled, upscaler_taps
from upsight_sink.sr.neural.planes import Scratch, at, over_rows, parts, put, size_of, to_planes, width_of
from upsight_sink.sr.neural.reference.aligner import AlignedReference
from upsight_sink.sr.neural.reference.transfer import warp
from upsight_sink.sr.runtime.jit import kernel
from upsight_sink.sr.runtime.vectors import LANES
from upsight_sink.sr.runtime.workers import Workers

# The reference's colour has noise of its own, which averaging with the restored one lessens.
_MOST_WEIGHT = 0.85
# The disagreement, in squared grey levels, that halves the weight.
_TOLERANCE = 15.0


def transfer_chroma(
    aligned: AlignedReference,
    use: Array,
    degradation: Degradation,
    restored: Planes,
    scratch: Scratch,
    workers: Workers,
) -> bool:
    """Change `restored`, the phases of both chromas, if the reference has colour, and say whether it has.

    `use` is the weight that the luma gave references.
    """
    size, flow, weight = size_of(restored), aligned.match.steady, to_planes(use[None])
    if not (images := aligned.chroma(is_halved := size != size_of(flow))):
        return False
    if is_halved:
        flow, weight = halve(flow, "half flow", scratch), halve(weight, "half use", scratch)
        flow /= 2
        degradation = degradation.halved()
    changes, seen = scratch.planes("changes", len(restored), size), scratch.planes("seen", 2, size)
    for image, own, change, low in zip(
        images, *(parts(p, 2) for p in (restored, changes, seen)), strict=True
    ):
        warp(image, flow, change, workers)
        change -= own
        sample(change, degradation, low, workers)
    subtract_upscaled(changes, seen, upscaler_taps(degradation, 0.0), workers)
    # Two cameras differ in white balance, which is no disagreement.
    blue, red = (plane - cv2.blur(plane, (5, 5)) for plane in seen)
    disagreement = cv2.blur(blue * blue + red * red, (3, 3))
    weight[0] = (
        np.clip(cv2.blur(weight[0], (3, 3)) * 2, 0, 1)
        * (_MOST_WEIGHT * _TOLERANCE)
        / (disagreement + _TOLERANCE)
    )
    over_rows(workers, restored, len(restored) / 8, partial(_add_rows, changes, weight, restored))
    return True


@kernel
def _add_rows(changes: Planes, weight: Planes, restored: Planes, start: int, stop: int) -> None:
    for y in range(start, stop):
        for phase in range(len(restored)):
            for x in range(0, width_of(restored), LANES):
                put(
                    restored,
                    phase,
                    y,
                    x,
                    at(restored, phase, y, x) + at(weight, 0, y, x) * at(changes, phase, y, x),
                )
