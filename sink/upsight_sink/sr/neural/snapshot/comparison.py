"""The frame against the layers: which one to draw on, how far it may count, and what the network sees."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from upsight_common.degradation import Degradation
from upsight_sink.sr.arrays import Array, Flow, Planes
from upsight_sink.sr.neural.blurring import BINOMIAL_5, BOX_7, blur_rows
from upsight_sink.sr.neural.linear import sample, subtract_upscaled
from upsight_sink.sr.neural.network.features import laplacian, pack_signed
from upsight_sink.sr.neural.planes import Scratch, at, clip, extend, over_rows, put, size_of, width_of
from upsight_sink.sr.neural.region import Region, is_near
from upsight_sink.sr.neural.snapshot.layer import Layer
from upsight_sink.sr.neural.snapshot.likeness import SLACK_FLOOR, SLACK_RATIO, Likeness, texture_of
from upsight_sink.sr.runtime.jit import inline, kernel
from upsight_sink.sr.runtime.vectors import LANES, Vector, floats, magnitude, minimum, square_root
from upsight_sink.sr.runtime.workers import Workers

GROUPS = 3
_NETWORK_REACH = 4
BLOCK_REACH = 8
"""Half a macroblock: how far around the region `Comparison.light` is known."""

# The planes of `Placed.summary`.
BASELINE, DEGRADED, TEXTURE, DETAIL, ROUGHNESS = range(5)
# Those of `Comparison.differences`, which also has the detail and the roughness: the frame less the baseline
# and less S V, whether it is unlike the newest layer, the background's share, the usual mismatch, and the
# multiple of that which casts doubt.
CHANGE, MISS, UNLIKE, SHARE, USUAL, TOLERANCE = 0, 1, 2, 5, 6, 7
_UNLIKE_LEVELS = 8.0
MOVED = 0.05
"""The roughness of a layer that was resampled, though its flow is smooth."""

# Capped, so that a passer-by casts doubt no further around it than a faint change does.
_MOST_MISMATCH = 32.0
# A measured mismatch is often exceeded by chance, while the slack is already a bound.
_MEASURED_TOLERANCE, _SLACK_TOLERANCE = 2.5, 0.8
# The background counts from where the newest layer misses this many times as much, plus these grey levels.
_PREFERENCE, _PREFERENCE_LEVELS = 1.5, 2.0

Tones = tuple[np.float32, np.float32, np.float32]
"""A `Likeness` for kernels: gain, floor and ratio."""


@dataclass(frozen=True)
class Placed:
    """A layer as the camera sees it from where it is now."""

    layer: Layer
    summary: Planes


def place(
    layer: Layer, flow: Flow | None, degradation: Degradation, taps: Array, scratch: Scratch, workers: Workers
) -> Placed:
    """`flow` is the one by which it was warped."""
    summary, detail = scratch.planes("summary", 5, size_of(layer.luma)), layer.luma.copy()
    summary[BASELINE], summary[TEXTURE] = layer.baseline[0], texture_of(layer.baseline[0])
    sample(layer.luma, degradation, degraded := summary[DEGRADED:][:1], workers)
    subtract_upscaled(detail, degraded, taps, workers)
    np.abs(detail, out=detail).mean(0, out=summary[DETAIL])
    if flow is None:
        summary[ROUGHNESS] = 0
    else:
        summary[ROUGHNESS] = sum(
            abs(cv2.Laplacian(steps, -1)) + np.minimum(abs(steps), MOVED) for steps in flow
        )
    return Placed(layer, summary)


@dataclass(frozen=True)
class Comparison:
    differences: Planes
    light: Planes
    """The first three differences, smoothed."""
    mismatch: Planes
    """Over what is usual."""
    groups: Planes
    layers: tuple[Layer, Layer]
    """The newest and the background, or the newest twice."""
    gains: tuple[np.float32, np.float32]


def compare(
    frame: Planes,
    cleaned: Planes,
    layers: Sequence[Placed],
    likenesses: Sequence[Likeness],
    region: Region,
    scratch: Scratch,
    workers: Workers,
) -> Comparison:
    """`frame` is as it came, and `cleaned` as the networks meet it."""
    planes = partial(scratch.planes, size=size_of(frame))
    differences, light, pointwise = planes("differences", 8), planes("light", 3), planes("pointwise", 1)
    mismatch, groups = planes("mismatch", 1), planes("groups", GROUPS, dtype=np.int32)
    summaries = layers[0].summary, layers[-1].summary
    tones = _tones(likenesses[0]), _tones(likenesses[-1])
    near, reach = region.distances, _NETWORK_REACH

    def run(*steps: partial[None]) -> None:
        over_rows(workers, frame, 2, *steps)

    run(partial(_difference_rows, frame, cleaned, summaries, tones, differences, near, BLOCK_REACH + 3))
    run(
        partial(blur_rows, differences, BOX_7, light, near, BLOCK_REACH),
        partial(_mismatch_rows, differences, light, pointwise, near, reach + 2),
    )
    run(
        partial(blur_rows, pointwise, BINOMIAL_5, mismatch, near, reach),
        partial(_describe_rows, frame, differences, light, mismatch, groups, near, reach),
    )
    ends, gains = (layers[0].layer, layers[-1].layer), (tones[0][0], tones[1][0])
    return Comparison(differences, light, mismatch, groups, ends, gains)


def _tones(likeness: Likeness) -> Tones:
    return np.float32(likeness.gain), np.float32(likeness.floor), np.float32(likeness.ratio)


@kernel
def _difference_rows(
    frame: Planes,
    cleaned: Planes,
    summaries: tuple[Planes, Planes],
    tones: tuple[Tones, Tones],
    out: Planes,
    near: Array,
    reach: int,
    start: int,
    stop: int,
) -> None:
    (newest, older), ((gain, floor, ratio), (older_gain, older_floor, older_ratio)) = summaries, tones
    for y in range(start, stop):
        for x in range(0, width_of(frame), LANES):
            if not is_near(near, y, x, reach):
                continue
            missed = older_missed = floats(0)
            for row in range(y - 1, y + 2):
                for step in range(-1, 2):
                    own = at(frame, 0, row, x + step)
                    missed += magnitude(own - at(newest, BASELINE, row, x + step) * gain)
                    older_missed += magnitude(own - at(older, BASELINE, row, x + step) * older_gain)
            share = clip((missed - older_missed * _PREFERENCE) * (1 / (9 * _PREFERENCE_LEVELS)) - 0.5, 0, 1)
            first, second = (1 - share) * gain, share * older_gain
            baseline = first * at(newest, BASELINE, y, x) + second * at(older, BASELINE, y, x)
            degraded = first * at(newest, DEGRADED, y, x) + second * at(older, DEGRADED, y, x)
            texture, older_texture = at(newest, TEXTURE, y, x), at(older, TEXTURE, y, x)
            measured = (1 - share) * (texture * ratio + floor)
            measured += share * (older_texture * older_ratio + older_floor)
            slack = (texture + share * (older_texture - texture)) * SLACK_RATIO + SLACK_FLOOR
            tolerance = (measured * _MEASURED_TOLERANCE + slack * _SLACK_TOLERANCE) / (measured + slack)
            put(out, CHANGE, y, x, at(frame, 0, y, x) - baseline)
            put(out, MISS, y, x, at(cleaned, 0, y, x) - degraded)
            newest_change = magnitude(at(frame, 0, y, x) - at(newest, BASELINE, y, x) * gain)
            put(out, UNLIKE, y, x, clip(newest_change - _UNLIKE_LEVELS, 0, 1))
            put(out, USUAL, y, x, measured + slack)
            put(out, TOLERANCE, y, x, tolerance)
            put(out, DETAIL, y, x, first * at(newest, DETAIL, y, x) + second * at(older, DETAIL, y, x))
            put(
                out,
                ROUGHNESS,
                y,
                x,
                first * at(newest, ROUGHNESS, y, x) + second * at(older, ROUGHNESS, y, x),
            )
            put(out, SHARE, y, x, share)
        extend(out, y)


@kernel
def _mismatch_rows(
    differences: Planes, light: Planes, out: Planes, near: Array, reach: int, start: int, stop: int
) -> None:
    """A pixel agrees if it has not changed, or only as all around it have, as under a shadow."""
    for y in range(start, stop):
        for x in range(0, width_of(out), LANES):
            if is_near(near, y, x, reach):
                change = at(differences, CHANGE, y, x)
                least = minimum(magnitude(change), magnitude(change - at(light, CHANGE, y, x)))
                put(out, 0, y, x, minimum(least * least / at(differences, USUAL, y, x), _MOST_MISMATCH))
        extend(out, y)


@inline
def _size(value: Vector, gain: float) -> Vector:
    """Small magnitudes get most of the byte."""
    return square_root(magnitude(value)) * gain - 32


@kernel
def _describe_rows(
    frame: Planes,
    differences: Planes,
    light: Planes,
    mismatch: Planes,
    groups: Planes,
    near: Array,
    reach: int,
    start: int,
    stop: int,
) -> None:
    for y in range(start, stop):
        for x in range(0, width_of(frame), LANES):
            if not is_near(near, y, x, reach):
                continue
            change, miss = at(differences, CHANGE, y, x), at(differences, MISS, y, x)
            lit = at(light, CHANGE, y, x)
            sizes = _size(change, 20), _size(miss, 20), _size(change - lit, 20), _size(lit, 24)
            put(groups, 0, y, x, pack_signed(*sizes))
            fine = (
                _size(laplacian(differences, CHANGE, y, x), 12),
                _size(laplacian(differences, MISS, y, x), 12),
            )
            # The first is what the codec, and not the scene, had made of the snapshot's own instant.
            others = _size(miss - change, 20), _size(at(mismatch, 0, y, x), 40)
            put(groups, 1, y, x, pack_signed(*fine, *others))
            across = magnitude(at(frame, 0, y, x + 1) - at(frame, 0, y, x - 1))
            edge = across + magnitude(at(frame, 0, y + 1, x) - at(frame, 0, y - 1, x))
            layer = _size(at(differences, DETAIL, y, x), 20), _size(at(differences, ROUGHNESS, y, x), 64)
            put(groups, 2, y, x, pack_signed(*layer, _size(edge, 8), _size(at(light, MISS, y, x), 24)))
