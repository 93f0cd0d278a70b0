"""A network's weights in the order that the convolution reads them on this processor.

A *tap* is one group of four input channels at one of the nine positions, and a *block* is four output
channels that are summed at once. Without a dot-product instruction, the quickest sums are 16 bits wide, two
to a lane. So a block's taps are split into *runs* that cannot overflow those whatever the image, and the
sums are widened only after each run. Smaller weights give fewer runs; the results are always exact.
Taps that training has pruned to zero are left out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from upsight_sink.sr.arrays import Array
from upsight_sink.sr.runtime.vectors import INSTRUCTIONS

BLOCK = 4
"""Every layer has a multiple of this many outputs."""

# The most that the magnitudes of the weights in one 16-bit sum may add up to.
_CAPACITY = (2**16 - 1) // 255


class Arrangement(NamedTuple):
    """Blocks, runs and taps are numbered through all the layers."""

    first_runs: Array
    """Of each block, and one more for the end."""
    corrections: Array
    """BLOCK for each block: what its 32-bit sums start at, to undo the origins and the values' offset."""
    first_taps: Array
    """Of each run, and one more for the end."""
    origins: Array
    """BLOCK for each run: what its pairs of 16-bit sums start at, so that they end at -32768 or more."""
    taps: Array
    """What each reads: 9 x group + 3 x row + column."""
    weights: Array
    """BLOCK for each tap, of four bytes each."""


def arrange_weights(layers: Sequence[Array]) -> Arrangement:
    """Each layer is int8 (outputs, inputs, 3, 3), within -64 to 64."""
    run_counts, corrections, tap_counts, origins, taps, weights = map(
        np.concatenate, zip(*map(_arrange_layer, layers), strict=True)
    )
    first_runs, first_taps = (np.append(0, c.cumsum()).astype(np.uint32) for c in (run_counts, tap_counts))
    return Arrangement(first_runs, corrections, first_taps, origins, taps, weights)


def _arrange_layer(layer: Array) -> tuple[Array, ...]:
    blocks, groups = len(layer) // BLOCK, layer.shape[1] // 4
    # Block, tap, output, 16-bit sum, byte.
    weights = (
        layer.reshape(blocks, BLOCK, groups, 4, 9).transpose(0, 2, 4, 1, 3).reshape(blocks, -1, BLOCK, 2, 2)
    )
    if INSTRUCTIONS.short_sums:
        runs = _choose_runs(abs(weights).sum(-1).reshape(blocks, -1, 2 * BLOCK))
    else:
        runs = np.zeros(weights.shape[:2], int)
    is_used = np.asarray(weights.any((2, 3, 4)))
    is_used[:, 0] |= ~is_used.any(1)  # The kernel's loops are never empty.
    order = [taps[used[taps]] for taps, used in zip(runs.argsort(1, kind="stable"), is_used, strict=True)]
    weights = np.concatenate([own[taps] for own, taps in zip(weights, order, strict=True)])
    counts = [np.bincount(own[used]) for own, used in zip(runs, is_used, strict=True)]
    run_counts, tap_counts = np.array(list(map(len, counts))), np.concatenate(counts)

    offset, wide = INSTRUCTIONS.value_offset, weights.astype(int)
    least = _totals(np.minimum(-offset * wide, (255 - offset) * wide).sum(-1), tap_counts)
    origins = -(2**15) - least if INSTRUCTIONS.short_sums else np.zeros_like(least)
    corrections = offset * layer.sum((1, 2, 3)).reshape(blocks, BLOCK) - _totals(origins.sum(-1), run_counts)
    return (
        run_counts,
        corrections.astype(np.int32).ravel(),
        tap_counts,
        origins.astype(np.int16).ravel().view(np.int32),
        np.concatenate(order).astype(np.uint16),
        weights.ravel().view(np.int32),
    )


def _totals(values: Array, counts: Array) -> Array:
    return np.add.reduceat(values, counts.cumsum() - counts)


def _choose_runs(loads: Array) -> Array:
    """Each tap's run, from what it adds to every 16-bit sum: (blocks, taps, sums).

    This is vector bin packing. A run takes, of the taps that fit, the one that best fills its room, with
    more regard for the sums that have the most still to place.
    """
    blocks, loads = np.arange(len(loads)), loads.transpose(0, 2, 1).astype(np.float32, order="C")
    runs, current = np.full(loads[:, 0].shape, -1), np.zeros(len(loads), int)
    room, remaining = np.full(loads.shape[:2], _CAPACITY, np.float32), loads.sum(2)
    for _ in range(loads.shape[2]):
        waiting = runs < 0
        fitting = waiting & (loads <= room[..., None]).all(1)
        full = ~fitting.any(1)
        current[full] += 1
        room[full], fitting[full] = _CAPACITY, waiting[full]
        scores = np.einsum("bs,bst->bt", room * remaining**2, loads)
        chosen = np.where(fitting, scores, -1).argmax(1)
        runs[blocks, chosen] = current
        room -= loads[blocks, :, chosen]
        remaining -= loads[blocks, :, chosen]
    return runs
