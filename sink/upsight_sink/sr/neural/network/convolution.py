"""A stack of 3x3 convolutions on 8-bit values, fused over rows.

Four channels share an int32 (a *group*) and pixels lie along the lanes, so one `accumulate` does four
multiplications for each pixel of a vector. A block of four outputs is summed for two vectors at once, which
share the loads of the weights. Each layer keeps only its three newest rows, so the whole network works
inside the core's own cache whatever the image's size.
"""

import numpy as np

from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.neural.network.arrangement import BLOCK, Arrangement
from upsight_sink.sr.neural.planes import aligned_zeros, at, pack, put, width_of
from upsight_sink.sr.runtime.jit import inline, kernel
from upsight_sink.sr.runtime.vectors import (
    INSTRUCTIONS,
    LANES,
    Vector,
    accumulate,
    begin_run,
    end_run,
    load,
    load_repeated,
    store,
)

Four = tuple[Vector, Vector, Vector, Vector]

# How the rings hold a group of zeros. An exclusive or with it lowers any group by the values' offset.
_ZERO = np.uint32(0x01010101 * INSTRUCTIONS.value_offset).view(np.int32)
# The inputs are signed, with 128 for zero; the rectified values after them are not.
_ZERO_INPUT = np.uint32(0x80808080).view(np.int32) ^ _ZERO


def create_rings(channels: Array, width: int) -> Array:
    """Room for three rows of every layer's input, with a vector before each row and two after it."""
    shape = (len(channels) - 1, 3, int(channels[:-1].max()) // 4, (-(-width // LANES) + 3) * LANES)
    rings = aligned_zeros(shape, np.int32)
    rings[0, ..., LANES - 1], rings[1:, ..., LANES - 1] = _ZERO_INPUT, _ZERO
    return rings


@kernel
def convolve_rows(
    inputs: Planes,
    channels: Array,
    weights: Arrangement,
    affine: Array,
    rings: Array,
    outputs: Planes,
    start: int,
    stop: int,
    distances: Array,
) -> None:
    """Run every layer, with zero padding, and fill rows `start` to `stop` of the float planes `outputs`.

    Layer n maps `channels[n]` to `channels[n + 1]`. Its sums are multiplied by `affine[n, 0]` and
    raised by `affine[n, 1]`; in all layers but the last they are then rounded down into 0 to 255.
    A layer skips the vectors whose `distances` (see `Network.fill`) exceed the number of layers after it.
    """
    depth, height = len(channels) - 1, inputs.shape[1]
    positions, nearest = _tap_positions(weights.taps, rings), np.empty(height, np.uint8)
    for newest in range(start - depth, stop + depth):
        if 0 <= newest < height:
            nearest[newest] = _least(distances, newest)
            if nearest[newest] <= depth:
                _copy_row(inputs, channels[0] // 4, newest, distances, depth, rings)
        else:
            _fill_row(rings, 0, newest % 3, _ZERO_INPUT)

        first_block = 0
        for layer in range(depth):
            y, later = newest - layer - 1, depth - layer - 1
            blocks = channels[layer + 1] // BLOCK
            if y >= start - later:
                if not 0 <= y < height:
                    _fill_row(rings, layer + 1, y % 3, _ZERO)
                elif nearest[y] <= later:
                    _convolve_row(
                        rings, positions, weights, first_block, blocks, affine, layer, y, distances, outputs
                    )
            first_block += blocks


@kernel
def _tap_positions(taps: Array, rings: Array) -> Array:
    """Where each tap reads in its layer's ring, for the first pixel of a row `y`: [y % 3, tap]."""
    groups, pitch = rings.shape[2:]
    positions, by_tap = np.empty((3, len(taps)), np.uint32), np.empty(groups * 9, np.uint32)
    for slot in range(3):
        for tap in range(len(by_tap)):
            group, row, column = tap // 9, tap // 3 % 3 - 1, tap % 3 - 1
            by_tap[tap] = ((slot + row) % 3 * groups + group) * pitch + LANES + column
        for index in range(len(taps)):
            positions[slot, index] = by_tap[taps[index]]
    return positions


@inline
def _least(distances: Array, y: int) -> np.uint8:
    least = np.uint8(255)
    for vector in range(distances.shape[1]):
        least = min(least, distances[y, vector])
    return least


@inline
def _copy_row(inputs: Planes, groups: int, y: int, distances: Array, reach: int, rings: Array) -> None:
    for group in range(groups):
        for vector in range(distances.shape[1]):
            if distances[y, vector] <= reach:
                x = vector * LANES
                store(rings, (0, y % 3, group, LANES + x), at(inputs, group, y, x) ^ _ZERO)
        rings[0, y % 3, group, LANES + width_of(inputs)] = _ZERO_INPUT


@inline
def _fill_row(rings: Array, layer: int, slot: int, value: np.int32) -> None:
    for group in range(rings.shape[2]):
        for x in range(0, rings.shape[3], LANES):
            store(rings, (layer, slot, group, x), value)


@inline
def _convolve_row(
    rings: Array,
    positions: Array,
    weights: Arrangement,
    first_block: int,
    blocks: int,
    affine: Array,
    layer: int,
    y: int,
    distances: Array,
    outputs: Planes,
) -> None:
    later, slot, vectors = len(rings) - layer - 1, y % 3, distances.shape[1]
    ring, one = rings[layer].reshape(-1), _next_needed(distances, y, 0, later)
    while one < vectors:
        other = _next_needed(distances, y, one + 1, later)
        x, other_x = one * LANES, other * LANES
        windows = ring[x:], ring[other_x:]
        for block in range(blocks):
            left, right = _sum_block(windows, positions[slot], weights, np.uint64(first_block + block))
            first = block * BLOCK
            left, right = _rescale(left, affine, layer, first), _rescale(right, affine, layer, first)
            if later:
                store(rings, (layer + 1, slot, block, LANES + x), pack(*left) ^ _ZERO)
                store(rings, (layer + 1, slot, block, LANES + other_x), pack(*right) ^ _ZERO)
            else:
                _put_four(outputs, first, y, x, left)
                if other < vectors:
                    _put_four(outputs, first, y, other_x, right)
        one = _next_needed(distances, y, other + 1, later)
    if later:
        for block in range(blocks):
            rings[layer + 1, slot, block, LANES + width_of(outputs)] = _ZERO


@inline
def _next_needed(distances: Array, y: int, vector: int, reach: int) -> int:
    """From `vector` on. If there is none, it is the spare one after the row."""
    while vector < distances.shape[1] and distances[y, vector] > reach:
        vector += 1
    return vector


@inline
def _sum_block(
    windows: tuple[Array, Array], positions: Array, weights: Arrangement, block: np.uint64
) -> tuple[Four, Four]:
    """Unsigned indices spare Numba's test for negative ones, and loops that are never empty spare LLVM's."""
    one, four = np.uint64(1), np.uint64(BLOCK)
    left = right = load_repeated(weights.corrections, (block * four,))
    run, stop_run = np.uint64(weights.first_runs[block]), weights.first_runs[block + one]
    tap = np.uint64(weights.first_taps[run])
    while True:
        origins = load_repeated(weights.origins, (run * four,))
        left_run, right_run = _begin_runs(left, origins), _begin_runs(right, origins)
        run += one
        stop_tap = weights.first_taps[run]
        while True:
            factors, position = load_repeated(weights.weights, (tap * four,)), np.int64(positions[tap])
            left_run = _accumulate(left_run, load(windows[0], (position,)), factors)
            right_run = _accumulate(right_run, load(windows[1], (position,)), factors)
            tap += one
            if tap == stop_tap:
                break
        left, right = _end_runs(left, left_run), _end_runs(right, right_run)
        if run == stop_run:
            return left, right


@inline
def _begin_runs(sums: Four, origins: Four) -> Four:
    return (
        begin_run(sums[0], origins[0]),
        begin_run(sums[1], origins[1]),
        begin_run(sums[2], origins[2]),
        begin_run(sums[3], origins[3]),
    )


@inline
def _accumulate(partial: Four, values: Vector, weights: Four) -> Four:
    return (
        accumulate(partial[0], values, weights[0]),
        accumulate(partial[1], values, weights[1]),
        accumulate(partial[2], values, weights[2]),
        accumulate(partial[3], values, weights[3]),
    )


@inline
def _end_runs(sums: Four, partial: Four) -> Four:
    return (
        end_run(sums[0], partial[0]),
        end_run(sums[1], partial[1]),
        end_run(sums[2], partial[2]),
        end_run(sums[3], partial[3]),
    )


@inline
def _rescale(sums: Four, affine: Array, layer: int, first: int) -> Four:
    gains, biases = load_repeated(affine, (layer, 0, first)), load_repeated(affine, (layer, 1, first))
    return (
        sums[0] * gains[0] + biases[0],
        sums[1] * gains[1] + biases[1],
        sums[2] * gains[2] + biases[2],
        sums[3] * gains[3] + biases[3],
    )


@inline
def _put_four(outputs: Planes, first: int, y: int, x: int, values: Four) -> None:
    for offset in range(4):
        if first + offset < outputs.shape[0]:
            put(outputs, first + offset, y, x, values[offset])
