"""The layers in place of the restored frame, wherever the camera still agrees with them.

With V the chosen layer and H the frame as it was restored without it, the result is
H + a (V - H + b change + c miss + d smooth(miss)). A tiny network gives the four weights for each LR pixel.
Where a is zero, the result is exactly H.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.neural.inference import NetworkInput
from upsight_sink.sr.neural.network.tuning import tuned_network
from upsight_sink.sr.neural.planes import Scratch, at, clip, extend, over_rows, put, size_of, width_of
from upsight_sink.sr.neural.region import Region, is_near
from upsight_sink.sr.neural.snapshot.comparison import (
    BLOCK_REACH,
    CHANGE,
    MISS,
    MOVED,
    ROUGHNESS,
    SHARE,
    TOLERANCE,
    UNLIKE,
    Comparison,
)
from upsight_sink.sr.runtime.jit import inline, kernel
from upsight_sink.sr.runtime.vectors import LANES, Vector, magnitude, maximum, total
from upsight_sink.sr.runtime.workers import Workers

WEIGHTS = 4
# The planes of `use`. The last says whether something large has been at a pixel since the newest snapshot.
WEIGHT, OLDER_SHARE, COVERED = range(3)

Layers = tuple[Planes, Planes]
"""Of the newest layer and of the background."""
Gains = tuple[np.float32, np.float32]


# Between these shares of the pixels around, a change is too solid to be that of small print.
_COVERING = 0.55, 0.75
# An encoder codes anew what moves, and the blocks that it has touched, with other errors than before.
# So the tolerance is wider there.
_RECODED_TOLERANCE = 2.5
# With less weight than this, H is as good without its network.
_NEGLIGIBLE = 0.2
# Between these changes of colour, in grey levels, the snapshot's fades out.
_CHROMA_CHANGE = 6.0, 14.0


def weigh(found: Comparison, inputs: NetworkInput, weights: Planes, use: Planes, workers: Workers) -> Region:
    """Fill `weights` and `use` within the inputs' region. The result is where H still counts."""
    region = inputs.region
    near, counts = region.distances, np.zeros_like(region.wanted)
    network = tuned_network("snapshot", len(inputs.taps), inputs.mixed_conditioning)
    limit = partial(_limit_rows, weights, found.differences, found.light, found.mismatch, use, counts, near)
    over_rows(workers, use, 5, partial(network.fill, found.groups, weights, distances=near), limit)
    return replace(region, wanted=counts)


def weighted_layers(
    found: Comparison, weights: Planes, use: Planes, restored: Planes, region: Region
) -> partial[None]:
    """The step that takes the layers into a band of the phases `restored`."""
    (newest, older), differences = found.layers, (found.differences, found.light)
    layers = newest.luma, older.luma
    return partial(_luma_rows, layers, found.gains, *differences, weights, use, restored, region.distances)


def fuse_chroma(
    found: Comparison,
    frame: Planes,
    use: Planes,
    region: Region,
    restored: Planes,
    scratch: Scratch,
    workers: Workers,
) -> None:
    newest, older = found.layers
    fuse = partial(
        _chroma_rows,
        (newest.chroma, older.chroma),
        (newest.chroma_baseline, older.chroma_baseline),
        found.gains,
        newest.for_chroma(frame[1:], "half chroma", scratch),
        newest.for_chroma(use[:COVERED], "half use", scratch),
        restored,
        (region if size_of(restored) == size_of(frame) else region.halved).distances,
    )
    over_rows(workers, restored, 2, fuse)


@kernel
def _limit_rows(
    weights: Planes,
    differences: Planes,
    light: Planes,
    mismatch: Planes,
    use: Planes,
    counts: Array,
    near: Array,
    start: int,
    stop: int,
) -> None:
    """A network weighs the odds, and a digit that is nearly right is mostly right. This bounds it."""
    least, most = _COVERING
    for y in range(start, stop):
        for x in range(0, width_of(use), LANES):
            if not is_near(near, y, x):
                continue
            unlike = at(light, UNLIKE, y, x)
            for step in -BLOCK_REACH, BLOCK_REACH:
                unlike = maximum(
                    unlike, maximum(at(light, UNLIKE, y + step, x), at(light, UNLIKE, y, x + step))
                )
            covered = clip((unlike - least) * (1 / (most - least)), 0, 1)
            covered = maximum(covered, at(use, COVERED, y, x))
            put(use, COVERED, y, x, covered)
            recoded = maximum(covered, clip(at(differences, ROUGHNESS, y, x) * (1 / MOVED), 0, 1))
            tolerance = at(differences, TOLERANCE, y, x) + recoded * _RECODED_TOLERANCE
            ceiling = clip(2 - at(mismatch, 0, y, x) / tolerance, 0, 1)
            weight = clip(at(weights, 0, y, x), 0, ceiling)
            put(use, WEIGHT, y, x, weight)
            counts[y, x // LANES] = total((1 - weight) * (1 - weight)) > _NEGLIGIBLE**2 * LANES
            put(use, OLDER_SHARE, y, x, at(differences, SHARE, y, x))
        extend(use, y)


@inline
def _slopes(planes: Planes, plane: int, y: int, x: int) -> tuple[Vector, Vector]:
    across = at(planes, plane, y, x + 1) - at(planes, plane, y, x - 1)
    return across, at(planes, plane, y + 1, x) - at(planes, plane, y - 1, x)


@kernel
def _luma_rows(
    layers: Layers,
    gains: Gains,
    differences: Planes,
    light: Planes,
    weights: Planes,
    use: Planes,
    restored: Planes,
    near: Array,
    start: int,
    stop: int,
) -> None:
    """The change and the miss are enlarged by their slopes, which is enough for so small a term."""
    (newest, older), scale = layers, int(np.sqrt(len(layers[0])) + 0.5)
    offsets = ((np.arange(scale) - (scale - 1) / 2) / (2 * scale)).astype(np.float32)
    for y in range(start, stop):
        for x in range(0, width_of(restored), LANES):
            weight = at(use, WEIGHT, y, x)
            if not is_near(near, y, x) or total(weight) == 0:
                continue
            of_change, of_miss, share = at(weights, 1, y, x), at(weights, 2, y, x), at(use, OLDER_SHARE, y, x)
            middle = of_change * at(differences, CHANGE, y, x) + of_miss * at(differences, MISS, y, x)
            middle += at(weights, 3, y, x) * at(light, MISS, y, x)
            change, miss = _slopes(differences, CHANGE, y, x), _slopes(differences, MISS, y, x)
            across, down = (
                of_change * change[0] + of_miss * miss[0],
                of_change * change[1] + of_miss * miss[1],
            )
            first, second, has_older = (1 - share) * gains[0], share * gains[1], total(share) > 0
            for row in range(scale):
                for column in range(scale):
                    phase = row * scale + column
                    offered = middle + down * offsets[row] + across * offsets[column]
                    offered += first * at(newest, phase, y, x)
                    if has_older:
                        offered += second * at(older, phase, y, x)
                    own = at(restored, phase, y, x)
                    put(restored, phase, y, x, own + weight * (offered - own))


@inline
def _change(
    chroma: Planes, baselines: Layers, first: Vector, second: Vector, plane: int, y: int, x: int
) -> Vector:
    return (
        at(chroma, plane, y, x)
        - first * at(baselines[0], plane, y, x)
        - second * at(baselines[1], plane, y, x)
    )


@kernel
def _chroma_rows(
    layers: Layers,
    baselines: Layers,
    gains: Gains,
    chroma: Planes,
    use: Planes,
    restored: Planes,
    near: Array,
    start: int,
    stop: int,
) -> None:
    """The network sees luma alone, so a change of colour is judged here."""
    (newest, older), phases, (least, most) = layers, len(restored) // 2, _CHROMA_CHANGE
    for y in range(start, stop):
        for x in range(0, width_of(restored), LANES):
            weight = at(use, WEIGHT, y, x)
            if not is_near(near, y, x) or total(weight) == 0:
                continue
            share = at(use, OLDER_SHARE, y, x)
            first, second, has_older = (1 - share) * gains[0], share * gains[1], total(share) > 0
            changes = (
                _change(chroma, baselines, first, second, 0, y, x),
                _change(chroma, baselines, first, second, 1, y, x),
            )
            change = magnitude(changes[0]) + magnitude(changes[1])
            weight *= clip((most - change) * (1 / (most - least)), 0, 1)
            for plane in range(2):
                shift = changes[plane] * change * (1 / most)
                for phase in range(plane * phases, (plane + 1) * phases):
                    offered = shift + first * at(newest, phase, y, x)
                    if has_older:
                        offered += second * at(older, phase, y, x)
                    own = at(restored, phase, y, x)
                    put(restored, phase, y, x, own + weight * (offered - own))
