"""What the networks see: differences between neighbours, as signed bytes in groups of four.

Differences spend the eight bits on edges rather than on brightness, and come at two gains so that
faint texture and strong edges both survive. The groups of a frame lie in this order, so that each
network reads a run of them:

    chroma | luma gradients | luma context | each candidate's groups (see `transfer`)
"""

from functools import lru_cache, partial

import numpy as np

from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.neural.planes import MARGIN, Scratch, at, over_rows, pack, put, size_of, width_of
from upsight_sink.sr.neural.region import REACH, Region, is_near
from upsight_sink.sr.runtime.jit import inline, kernel
from upsight_sink.sr.runtime.vectors import LANES, Vector
from upsight_sink.sr.runtime.workers import Workers

FRAME_GROUPS = 3
COLOUR, LUMA = slice(0, FRAME_GROUPS), slice(1, None)


def describe(
    frame: Planes,
    noise_map: Planes,
    scratch: Scratch,
    workers: Workers,
    room: int = 0,
    region: Region | None = None,
) -> Planes:
    """The frame's own groups, followed by `room` more that are left unfilled, within reach of `region`.

    `noise_map` has two planes: the noise that is left in each pixel's luma, and how far the newest frame
    lay from it.
    """
    groups = scratch.planes(f"groups and {room}", FRAME_GROUPS + room, size_of(frame), np.int32)
    distances = (region or Region.whole(size_of(frame))).distances
    over_rows(workers, frame, 1, partial(_describe_rows, frame, noise_map, distances, groups))
    return groups


@lru_cache(256)
def even_noise_map(noise: float, width: int) -> Planes:
    """That of a frame with no history. Its one row stands for all, as `at` reads it. It is shared."""
    return np.full((2, 1, width + 2 * MARGIN), [[[noise]], [[0]]], np.float32)


@inline
def pack_signed(first: Vector, second: Vector, third: Vector, fourth: Vector) -> Vector:
    return pack(first + 128.5, second + 128.5, third + 128.5, fourth + 128.5)


@inline
def laplacian(planes: Planes, plane: int, y: int, x: int) -> Vector:
    across = at(planes, plane, y, x - 1) + at(planes, plane, y, x + 1)
    return at(planes, plane, y, x) * 4 - across - at(planes, plane, y - 1, x) - at(planes, plane, y + 1, x)


@inline
def _steps(planes: Planes, plane: int, y: int, x: int) -> tuple[Vector, Vector]:
    centre = at(planes, plane, y, x)
    return at(planes, plane, y, x + 1) - centre, at(planes, plane, y + 1, x) - centre


@kernel
def _describe_rows(
    frame: Planes, noise_map: Planes, distances: Array, groups: Planes, start: int, stop: int
) -> None:
    for y in range(start, stop):
        for x in range(0, width_of(frame), LANES):
            if not is_near(distances, y, x, REACH):
                continue
            if len(frame) == 3:
                (blue_x, blue_y), (red_x, red_y) = _steps(frame, 1, y, x), _steps(frame, 2, y, x)
                put(groups, 0, y, x, pack_signed(blue_x * 2, blue_y * 2, red_x * 2, red_y * 2))
            else:
                zero = at(frame, 0, y, x) * 0
                put(groups, 0, y, x, pack_signed(zero, zero, zero, zero))
            right, down = _steps(frame, 0, y, x)
            put(groups, 1, y, x, pack_signed(right * 0.6, down * 0.6, right * 3, down * 3))
            brightness, noise, innovation = (
                at(frame, 0, y, x) - 128,
                at(noise_map, 0, y, x),
                at(noise_map, 1, y, x),
            )
            put(
                groups,
                2,
                y,
                x,
                pack_signed(laplacian(frame, 0, y, x), brightness * 0.25, noise * 3, innovation * 2),
            )
