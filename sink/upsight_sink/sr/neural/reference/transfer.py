"""Detail transfer: what a reference has that the upscaler would miss.

With V the reference warped into the LR frame, the detail V - U(S V) is exactly what U loses of V,
aliasing included. Where S V agrees with the frame, it is also what U loses of the truth. A
*candidate* is that detail under one flow, and the network gives each candidate a weight per pixel.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from upsight_common.degradation import Degradation
from upsight_sink.sr.arrays import Array, Flow, Planes
from upsight_sink.sr.neural.flow.kernels import SearchImage, locate
from upsight_sink.sr.neural.lanczos import lanczos, tap_at, tap_polynomials
from upsight_sink.sr.neural.linear import sample, subtract_upscaled
from upsight_sink.sr.neural.network.features import FRAME_GROUPS, laplacian, pack_signed
from upsight_sink.sr.neural.planes import (
    MARGIN,
    Scratch,
    at,
    extend,
    over_rows,
    parts,
    put,
    size_of,
    width_of,
)
from upsight_sink.sr.runtime.jit import inline, kernel
from upsight_sink.sr.runtime.vectors import (
    LANES,
    Vector,
    dot4,
    floats,
    gather,
    gather_pair,
    ints,
    lane_numbers,
    load,
    square_root,
    store,
    truncate,
)
from upsight_sink.sr.runtime.workers import Workers

CANDIDATES = 2
WEIGHT_UNIT = 0.25
"""A candidate's weight is this times the network's output."""

# Bicubic would dull the very band that is wanted.
_TAPS, _LOBES = 6, 3.5
_WINDOW = np.array([1, 3, 4, 3, 1], np.float32) / 12


# Across, the taps are bytes that add up to 64, looked up for each 64th of a pixel.
_ACROSS = np.zeros((65, 8), np.int8)
_ACROSS[:, :_TAPS] = np.diff(np.rint(64 * lanczos(np.arange(65) / 64, _TAPS, _LOBES).cumsum(1)), prepend=0)
# Down, each tap is a cubic in the fraction.
_DOWN = tap_polynomials(_TAPS, _LOBES, degree=3)


@dataclass(frozen=True)
class Candidate:
    detail: Planes
    """Phases."""
    degraded: Planes
    """S V: the reference as the low camera would have seen it."""


def groups_per_candidate(scale: int) -> int:
    return 1 + -(-(scale**2) // 4)


def warp(reference: SearchImage, flow: Flow, phases: Planes, workers: Workers) -> None:
    over_rows(
        workers, flow, len(phases), partial(_warp_rows, reference, flow, (0,) * int(reference.ratio), phases)
    )


def create_candidate(
    name: str,
    reference: SearchImage,
    flow: Flow,
    degradation: Degradation,
    taps: Array,
    scratch: Scratch,
    workers: Workers,
) -> Candidate:
    size = size_of(flow)
    detail, degraded = (
        scratch.planes(f"{name} detail", degradation.scale**2, size),
        scratch.planes(f"{name} degraded", 1, size),
    )
    warp(reference, flow, detail, workers)
    sample(detail, degradation, degraded, workers)
    subtract_upscaled(detail, degraded, taps, workers)
    return Candidate(detail, degraded)


@kernel
def agreement(frame: Planes, degraded: Planes, noise: float) -> float:
    """The share of the frame's texture that a candidate's `degraded` explains; 0 if there is no texture."""
    height, width = frame.shape[1], width_of(frame)
    run, textured, explained = max(min(12, width - 1), 1), 0, 0
    for y in range(height // 48, height, height // 24 + 1):
        own, other = frame[0, y, MARGIN:], degraded[0, y, MARGIN:]
        for first in range(0, width - run, run):
            texture = missed = -2 * noise**2
            for x in range(first, first + run):
                step = own[x + 1] - own[x]
                texture += step**2 / run
                missed += (step - other[x + 1] + other[x]) ** 2 / run
            if texture > 8 + 3 * noise**2:
                textured += 1
                explained += missed < 0.15 * texture
    return explained / max(textured, 1)


def blend(frame: Planes, candidates: Sequence[Candidate]) -> Candidate:
    """Several references' candidates, merged into the first: each counts most where it agrees best."""
    first, *others = candidates
    if others:
        misses = [cv2.Laplacian(frame[0] - candidate.degraded[0], -1) ** 2 for candidate in candidates]
        weights = np.array([(cv2.GaussianBlur(miss, (7, 7), 1.5) + 4) ** -2 for miss in misses])
        weights /= weights.sum(0)
        for weight, other in zip(weights[1:] / weights.cumsum(0)[1:], others, strict=True):
            first.detail[:] += weight * (other.detail - first.detail)
            first.degraded[:] += weight * (other.degraded - first.degraded)
    return first


def with_candidates(
    groups: Planes, frame: Planes, candidates: Sequence[Candidate], workers: Workers
) -> Planes:
    """The frame's groups, then each candidate's: how well it agrees in the highest band, and its detail."""
    if not candidates:
        return groups[:FRAME_GROUPS]
    shares = zip(candidates, parts(groups[FRAME_GROUPS:], len(candidates)), strict=True)
    over_rows(
        workers, frame, 3, *(partial(_describe_rows, frame, c.degraded, c.detail, own) for c, own in shares)
    )
    return groups


@kernel
def _warp_rows(
    reference: SearchImage, flow: Flow, block: tuple[int, ...], phases: Planes, start: int, stop: int
) -> None:
    """A block moves as one, so its pixels share their taps and nearly all that they read."""
    scale, pitch = len(block), reference.pixels.shape[1]
    span = scale + _TAPS - 1
    words, across = np.zeros((span, 3, LANES), np.int32), np.empty((span, LANES), np.float32)
    taps = np.empty((_TAPS, LANES), np.float32)
    for y in range(start, stop):
        for x in range(0, width_of(flow), LANES):
            left, right = locate(reference, at(flow, 0, y, x) + (lane_numbers() + x), -2, 1, 12)
            top, down = locate(reference, at(flow, 1, y, x) + y, -2, 0, span)
            corner, entry = top * pitch + left, truncate(right * 64 + 0.5) * 8
            for row in range(span):
                for word, value in enumerate(gather_pair(reference.pixels, corner, row * pitch)):
                    store(words, (row, word, 0), value)
                if span > 8:
                    store(words, (row, 2, 0), gather(reference.pixels, corner, row * pitch + 8))
            (first, second), third = gather_pair(_ACROSS, entry, 0), ints(0)
            for tap in range(_TAPS):
                store(taps, (tap, 0), tap_at(_DOWN, tap, down))
            for column in range(scale):
                for row in range(span):
                    sums = dot4(
                        dot4(ints(0), load(words, (row, 0, 0)), first), load(words, (row, 1, 0)), second
                    )
                    store(across, (row, 0), dot4(sums, load(words, (row, 2, 0)), third) if span > 8 else sums)
                for row in range(scale):
                    value = floats(0)
                    for tap in range(_TAPS):
                        value += load(across, (row + tap, 0)) * load(taps, (tap, 0))
                    put(phases, row * scale + column, y, x, value * (reference.gain / 64))
                # The next column's taps lie one byte further along.
                first, second, third = first << 8, second << 8 | first >> 24, third << 8 | second >> 24
        extend(phases, y)


@inline
def _detail(detail: Planes, phase: int, y: int, x: int) -> Vector:
    return at(detail, phase, y, x) * 3 if phase < len(detail) else floats(0)


@kernel
def _describe_rows(
    frame: Planes, degraded: Planes, detail: Planes, groups: Planes, start: int, stop: int
) -> None:
    width = width_of(frame)
    bands = np.zeros((2, 5, frame.shape[2]), np.float32)
    sums = np.zeros((3, 1, frame.shape[2]), np.float32)
    for y in range(start - 4, stop):
        newest = min(max(y + 2, 0), frame.shape[1] - 1)
        for x in range(0, width, LANES):
            put(bands, 0, (y + 2) % 5, x, laplacian(frame, 0, newest, x))
            put(bands, 1, (y + 2) % 5, x, laplacian(degraded, 0, newest, x))
        if y < start:
            continue
        slots = (y - 2) % 5, (y - 1) % 5, y % 5, (y + 1) % 5, (y + 2) % 5
        for x in range(0, width, LANES):
            shared = offered = missed = floats(0)
            for row in range(5):
                own, other = at(bands, 0, slots[row], x), at(bands, 1, slots[row], x)
                shared += own * other * _WINDOW[row]
                offered += other * other * _WINDOW[row]
                missed += (own - other) * (own - other) * _WINDOW[row]
            put(sums, 0, 0, x, shared)
            put(sums, 1, 0, x, offered)
            put(sums, 2, 0, x, missed)
        extend(sums, 0)
        for x in range(0, width, LANES):
            shared = offered = missed = floats(0)
            for column in range(5):
                shared += at(sums, 0, 0, x + column - 2) * _WINDOW[column]
                offered += at(sums, 1, 0, x + column - 2) * _WINDOW[column]
                missed += at(sums, 2, 0, x + column - 2) * _WINDOW[column]
            # Products and ratios, which a small network cannot form for itself.
            inverse, mismatch = 1 / (offered + 4), square_root(missed)
            slope, relative = shared * inverse * 64 - 48, square_root(missed * inverse) * 80 - 32
            difference = at(bands, 0, slots[2], x) - at(bands, 1, slots[2], x)
            put(
                groups, 0, y, x, pack_signed(slope, relative, square_root(mismatch) * 20 - 40, difference * 2)
            )
            for group in range(1, len(groups)):
                phase = 4 * (group - 1)
                first = _detail(detail, phase, y, x), _detail(detail, phase + 1, y, x)
                second = _detail(detail, phase + 2, y, x), _detail(detail, phase + 3, y, x)
                put(groups, group, y, x, pack_signed(*first, *second))


@kernel
def add_details(outputs: Planes, first: Planes, second: Planes, start: int, stop: int) -> None:
    """`outputs` holds the phases, then the weights of the `first` detail, then those of the `second`."""
    count = len(first)
    for phase in range(count):
        for y in range(start, stop):
            for x in range(0, width_of(outputs), LANES):
                weighted = at(outputs, count + phase, y, x) * at(first, phase, y, x)
                weighted += at(outputs, 2 * count + phase, y, x) * at(second, phase, y, x)
                put(outputs, phase, y, x, at(outputs, phase, y, x) + weighted * WEIGHT_UNIT)
