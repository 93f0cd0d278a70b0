"""A stack of 3x3 convolutions on 8-bit values, fused over rows.

Four channels share an int32 (a *group*) and pixels lie along the lanes, so one `dot4` does four
multiplications for each pixel of a vector. Each layer keeps only its three newest rows, so the
whole network works inside the core's own cache whatever the image's size.
"""

import numpy as np

from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.neural.planes import aligned_zeros, at, pack, put, width_of
from upsight_sink.sr.runtime.jit import inline, kernel
from upsight_sink.sr.runtime.vectors import LANES, Vector, dot4, ints, load, store

BLOCK = 8
"""Output channels that are summed at once; every layer has a multiple of it."""

Four = tuple[Vector, Vector, Vector, Vector]

# The inputs are signed, with 128 for zero; the rectified values after them are not.
_ZERO_INPUT = np.uint32(0x80808080).view(np.int32)


def arrange_weights(weights: Array) -> Array:
    """Reorder one layer's int8 (outputs, inputs, 3, 3) into the int32 run that the kernel reads."""
    outputs, inputs = weights.shape[:2]
    split = weights.reshape(outputs // BLOCK, BLOCK, inputs // 4, 4, 3, 3)
    return np.ascontiguousarray(split.transpose(0, 4, 2, 5, 1, 3)).view(np.int32).ravel()


def create_rings(channels: Array, width: int) -> Array:
    """Room for three rows of every layer's input, with each row on a cache line."""
    shape = (len(channels) - 1, 3, int(channels[:-1].max()) // 4, (-(-width // LANES) + 2) * LANES)
    rings = aligned_zeros(shape, np.int32)
    rings[0] = _ZERO_INPUT
    return rings


@kernel
def convolve_rows(
    inputs: Planes,
    channels: Array,
    weights: Array,
    affine: Array,
    rings: Array,
    outputs: Planes,
    start: int,
    stop: int,
) -> None:
    """Run every layer, with zero padding, and fill rows `start` to `stop` of the float planes `outputs`.

    Layer n maps `channels[n]` to `channels[n + 1]`. Its sums are multiplied by `affine[n, 0]` and
    raised by `affine[n, 1]`; in all layers but the last they are then rounded down into 0 to 255.
    """
    depth, height, width = len(channels) - 1, inputs.shape[1], width_of(inputs)
    for newest in range(start - depth, stop + depth):
        slot = newest % 3
        for group in range(channels[0] // 4):
            for x in range(0, width, LANES):
                values = at(inputs, group, newest, x) if 0 <= newest < height else ints(_ZERO_INPUT)
                store(rings, (0, slot, group, LANES + x), values)
            rings[0, slot, group, LANES + width] = _ZERO_INPUT

        first_weight = 0
        for layer in range(depth):
            y, later = newest - layer - 1, depth - layer - 1
            if y >= start - later:
                if 0 <= y < height:
                    _convolve_row(rings, channels, weights, first_weight, affine, layer, y, outputs)
                else:
                    _clear_row(rings, layer + 1, y % 3)
            first_weight += channels[layer] // 4 * channels[layer + 1] * 9


@inline
def _clear_row(rings: Array, layer: int, slot: int) -> None:
    for group in range(rings.shape[2]):
        for x in range(0, rings.shape[3], LANES):
            store(rings, (layer, slot, group, x), 0)


@inline
def _convolve_row(
    rings: Array,
    channels: Array,
    weights: Array,
    first: int,
    affine: Array,
    layer: int,
    y: int,
    outputs: Planes,
) -> None:
    width, groups, count = width_of(outputs), channels[layer] // 4, channels[layer + 1]
    is_last = layer == len(channels) - 2
    slots = (y - 1) % 3, y % 3, (y + 1) % 3
    for x in range(0, width, LANES):
        # Unsigned, which spares Numba's test for negative indices.
        weight = np.uint64(first)
        for block in range(0, count, BLOCK):
            lower = upper = ints(0), ints(0), ints(0), ints(0)
            needs_upper = not is_last or block + 4 < len(outputs)
            for row in range(3):
                for group in range(groups):
                    for column in range(-1, 2):
                        values = load(rings, (layer, slots[row], group, LANES + x + column))
                        lower = _accumulate(lower, values, weights, weight)
                        if needs_upper:
                            upper = _accumulate(upper, values, weights, weight + np.uint64(4))
                        weight += np.uint64(BLOCK)
            lower_out, upper_out = (
                _rescale(lower, affine, layer, block),
                _rescale(upper, affine, layer, block + 4),
            )
            if is_last:
                _put_four(outputs, block, y, x, lower_out)
                _put_four(outputs, block + 4, y, x, upper_out)
            else:
                store(rings, (layer + 1, slots[1], block // 4, LANES + x), pack(*lower_out))
                store(rings, (layer + 1, slots[1], block // 4 + 1, LANES + x), pack(*upper_out))
    if not is_last:
        for group in range(count // 4):
            rings[layer + 1, slots[1], group, LANES + width] = 0


@inline
def _accumulate(sums: Four, values: Vector, weights: Array, first: np.uint64) -> Four:
    return (
        dot4(sums[0], values, weights[first]),
        dot4(sums[1], values, weights[first + np.uint64(1)]),
        dot4(sums[2], values, weights[first + np.uint64(2)]),
        dot4(sums[3], values, weights[first + np.uint64(3)]),
    )


@inline
def _rescale(sums: Four, affine: Array, layer: int, first: int) -> Four:
    return (
        sums[0] * affine[layer, 0, first] + affine[layer, 1, first],
        sums[1] * affine[layer, 0, first + 1] + affine[layer, 1, first + 1],
        sums[2] * affine[layer, 0, first + 2] + affine[layer, 1, first + 2],
        sums[3] * affine[layer, 0, first + 3] + affine[layer, 1, first + 3],
    )


@inline
def _put_four(outputs: Planes, first: int, y: int, x: int, values: Four) -> None:
    for offset in range(4):
        if first + offset < outputs.shape[0]:
            put(outputs, first + offset, y, x, values[offset])
