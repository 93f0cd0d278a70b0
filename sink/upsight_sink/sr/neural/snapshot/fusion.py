"""The snapshot in place of the restored frame, wherever the camera still agrees with it.

With V the warped snapshot, H the frame as it was restored without it, and r = L - S V what the LR frame
says that V lacks, the result is H + a (V - H + b U r + c smooth(r)). A tiny network gives a, b and c for
each LR pixel. Where a is zero, the result is exactly H.
"""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from upsight_common.degradation import Degradation
from upsight_sink.sr.arrays import Flow, Planes
from upsight_sink.sr.neural.colour import halve
from upsight_sink.sr.neural.inference import NetworkInput
from upsight_sink.sr.neural.linear import sample, subtract_upscaled
from upsight_sink.sr.neural.network.features import laplacian, pack_signed
from upsight_sink.sr.neural.network.tuning import tuned_network
from upsight_sink.sr.neural.planes import (
    Scratch,
    at,
    clip,
    extend,
    over_rows,
    put,
    size_of,
    width_of,
)
from upsight_sink.sr.neural.reference.contradiction import texture_of, trust
from upsight_sink.sr.neural.reference.transfer import agreement, warp
from upsight_sink.sr.neural.snapshot.tracking import TrackedSnapshot
from upsight_sink.sr.runtime.jit import inline, kernel
from upsight_sink.sr.runtime.vectors import LANES, Vector, floats, magnitude, square_root
from upsight_sink.sr.runtime.workers import Workers

GROUPS, WEIGHTS = 3, 3
_SMOOTHING = 2.5
# Squared grey levels by which a codec may change what stands still, and by which it may miss the truth.
_SLACK, _SNAPSHOT_SLACK = 12.0, 40.0
# The network sees luma alone. Between these changes of colour, in grey levels, the snapshot's fades out.
_CHROMA_CHANGE = 3.0, 7.0


@dataclass(frozen=True)
class Comparison:
    flow: Flow
    groups: Planes
    warped: Planes
    """V, as phases."""
    residual: Planes
    """U r, as phases."""
    smooth_residual: Planes
    ceiling: Planes
    """The most that a may be."""
    agreement: float


class Fusion:
    def __init__(self, workers: Workers) -> None:
        self._workers, self._scratch = workers, Scratch()

    def compare(
        self,
        snapshot: TrackedSnapshot,
        frame: Planes,
        inputs: NetworkInput,
        degradation: Degradation,
        restored: Planes,
    ) -> Comparison:
        """`frame` is as it came, and `restored` holds the phases of H."""
        workers, phases = self._workers, degradation.scale**2
        planes = partial(self._scratch.planes, size=size_of(frame))
        flow = snapshot.track(inputs.luma, inputs.noise.luma, self._scratch, workers)
        warp(snapshot.baseline[0], flow, baseline := planes("baseline", 1), workers)
        warp(snapshot.luma, flow, warped := planes("warped", phases), workers)
        sample(warped, degradation, excess := planes("excess", 1), workers)
        excess -= inputs.luma
        residual, smooth = planes("residual", phases), planes("smooth", 1)
        residual[:] = 0
        subtract_upscaled(residual, excess, inputs.taps, workers)
        np.negative(cv2.GaussianBlur(excess[0], (13, 13), _SMOOTHING, smooth[0]), smooth[0])
        groups = planes("groups", GROUPS, dtype=np.int32)
        describe = partial(_describe_rows, frame, baseline, excess, smooth, flow, warped, restored, groups)
        over_rows(workers, frame, 3, describe)
        # The baseline shows what has changed since. The snapshot itself may be of another instant.
        texture, degraded = texture_of(frame), excess + inputs.luma
        bounds = (
            trust(frame, baseline, texture, _SLACK),
            trust(inputs.luma, degraded, texture, _SNAPSHOT_SLACK),
        )
        ceiling = cv2.erode(np.minimum(*bounds), np.ones((3, 3)))[None]
        share = agreement(inputs.luma, degraded, float(inputs.noise.luma))
        return Comparison(flow, groups, warped, residual, smooth, ceiling, share)

    def fuse_luma(self, comparison: Comparison, inputs: NetworkInput, restored: Planes) -> Planes:
        """Change `restored`, and return the plane of the snapshot's weight."""
        network = tuned_network("snapshot", len(inputs.taps), inputs.conditioning)
        weights = self._scratch.planes("weights", WEIGHTS, size_of(restored))
        fuse = partial(
            _fuse_rows,
            comparison.warped,
            comparison.residual,
            comparison.smooth_residual,
            comparison.ceiling,
            weights,
            restored,
        )
        over_rows(self._workers, restored, 10, partial(network.fill, comparison.groups, weights), fuse)
        return weights[:1]

    def fuse_chroma(
        self, snapshot: TrackedSnapshot, frame: Planes, flow: Flow, weight: Planes, restored: Planes
    ) -> None:
        """`restored` holds the phases of both chromas, which for 4:2:0 are of half the size."""
        scratch, workers, chroma = self._scratch, self._workers, frame[1:]
        if size_of(restored) != size_of(frame):
            chroma, weight = halve(chroma, "half chroma", scratch), halve(weight, "half weight", scratch)
            flow = halve(flow, "half flow", scratch)
            flow /= 2
        size, phases = size_of(restored), len(restored) // 2
        baseline, warped = (
            scratch.planes("chroma baseline", 2, size),
            scratch.planes("chroma", 2 * phases, size),
        )
        for index, (then, sharp) in enumerate(zip(snapshot.baseline[1:], snapshot.chroma, strict=True)):
            warp(then, flow, baseline[index : index + 1], workers)
            warp(sharp, flow, warped[index * phases : (index + 1) * phases], workers)
        neutral = 128 * snapshot.chroma[0].gain
        over_rows(
            workers,
            restored,
            2,
            partial(_fuse_chroma_rows, chroma, baseline, warped, neutral, weight, restored),
        )


@inline
def _size(value: Vector, gain: float) -> Vector:
    """Small magnitudes get most of the byte."""
    return square_root(magnitude(value)) * gain - 32


@kernel
def _describe_rows(
    frame: Planes,
    baseline: Planes,
    excess: Planes,
    smooth: Planes,
    flow: Flow,
    warped: Planes,
    restored: Planes,
    groups: Planes,
    start: int,
    stop: int,
) -> None:
    for y in range(start, stop):
        for x in range(0, width_of(frame), LANES):
            change, miss = at(frame, 0, y, x) - at(baseline, 0, y, x), at(excess, 0, y, x)
            put(groups, 0, y, x, pack_signed(change * 5, _size(change, 20), miss * 5, _size(miss, 20)))
            fine_change, fine_miss = (
                laplacian(frame, 0, y, x) - laplacian(baseline, 0, y, x),
                laplacian(excess, 0, y, x),
            )
            # What the codec, and not the scene, had made of the snapshot's own instant.
            old_miss = _size(miss + change, 20)
            put(
                groups,
                1,
                y,
                x,
                pack_signed(
                    _size(fine_change, 12), _size(fine_miss, 12), old_miss, _size(at(smooth, 0, y, x), 28)
                ),
            )
            offered = floats(0)
            for phase in range(len(warped)):
                offered += magnitude(at(warped, phase, y, x) - at(restored, phase, y, x))
            across = magnitude(at(frame, 0, y, x + 1) - at(frame, 0, y, x - 1))
            edge = across + magnitude(at(frame, 0, y + 1, x) - at(frame, 0, y - 1, x))
            moved = magnitude(at(flow, 0, y, x)) + magnitude(at(flow, 1, y, x))
            torn = magnitude(laplacian(flow, 0, y, x)) + magnitude(laplacian(flow, 1, y, x))
            put(
                groups,
                2,
                y,
                x,
                pack_signed(
                    _size(offered / len(warped), 20),
                    _size(edge, 8),
                    _size(clip(moved, 0, 4), 32),
                    _size(torn, 48),
                ),
            )


@kernel
def _fuse_rows(
    warped: Planes,
    residual: Planes,
    smooth: Planes,
    ceiling: Planes,
    weights: Planes,
    restored: Planes,
    start: int,
    stop: int,
) -> None:
    for y in range(start, stop):
        for x in range(0, width_of(restored), LANES):
            weight, fine = clip(at(weights, 0, y, x), 0, at(ceiling, 0, y, x)), at(weights, 1, y, x)
            coarse = at(weights, 2, y, x) * at(smooth, 0, y, x)
            put(weights, 0, y, x, weight)
            for phase in range(len(warped)):
                own = at(restored, phase, y, x)
                offered = at(warped, phase, y, x) + fine * at(residual, phase, y, x) + coarse
                put(restored, phase, y, x, own + weight * (offered - own))
        extend(weights, y)


@kernel
def _fuse_chroma_rows(
    chroma: Planes,
    baseline: Planes,
    warped: Planes,
    neutral: float,
    weight: Planes,
    restored: Planes,
    start: int,
    stop: int,
) -> None:
    least, most = _CHROMA_CHANGE
    for y in range(start, stop):
        for x in range(0, width_of(restored), LANES):
            change = floats(0)
            for plane in range(2):
                change += magnitude(at(chroma, plane, y, x) - at(baseline, plane, y, x) + neutral)
            share = at(weight, 0, y, x) * clip((most - change) / (most - least), 0, 1)
            for phase in range(len(restored)):
                own = at(restored, phase, y, x)
                put(restored, phase, y, x, own + share * (at(warped, phase, y, x) - neutral - own))
