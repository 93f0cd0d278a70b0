"""The convolution against its plain twin, to the bit."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from tests.sr.neural import plain
from upsight_sink.sr.neural.network.arrangement import BLOCK, arrange_weights
from upsight_sink.sr.neural.network.tuning import KernelNetwork
from upsight_sink.sr.neural.network.weights import read_weights
from upsight_sink.sr.neural.planes import Scratch, interior
from upsight_sink.sr.runtime.vectors import INSTRUCTIONS, LANES
from upsight_sink.sr.runtime.workers import Workers

WORKERS = Workers(3)
UNTOUCHED = 0.3


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def random_layers(rng, largest=64):
    # Powers of two keep the float arithmetic exact.
    return [
        (
            rng.integers(-largest, largest + 1, (outputs, inputs, 3, 3), np.int8),
            2.0 ** rng.integers(-4, -2, outputs) / largest,
            rng.integers(90, size=outputs),
        )
        for inputs, outputs in pairwise([12, 16, 8, 20, 16])
    ]


def convolved(values, layers, count, distances=None):
    channels = np.array([len(values), *(len(layer[0]) for layer in layers)])
    affine = np.array(
        [[np.resize(part, channels.max()) for part in layer[1:]] for layer in layers], np.float32
    )
    network = KernelNetwork(channels, arrange_weights([layer[0] for layer in layers]), affine)
    size = values.shape[1:]
    groups, outputs = (
        Scratch().planes("", len(values) // 4, size, np.int32),
        Scratch().planes("", count, size),
    )
    words = values.astype(np.uint8).reshape(-1, 4, *size).transpose(0, 2, 3, 1).copy().view(np.int32)
    interior(groups)[:], outputs[:] = words[..., 0], UNTOUCHED
    WORKERS.bands(partial(network.fill, groups, outputs, distances=distances), size[0])
    return interior(outputs)


@pytest.mark.parametrize("largest", [1, 16, 64])
@pytest.mark.parametrize("size", [(1, 1), (3, LANES), (3, 2 * LANES), (50, 4 * LANES + 1)], ids=str)
def test_convolution(rng, size, largest):
    layers, values = random_layers(rng, largest), rng.integers(256, size=(12, *size))
    assert_array_equal(convolved(values, layers, 13), plain.convolve(values, layers)[:13])


@pytest.mark.parametrize("density", [0, 0.05, 0.7])
def test_pruned_taps_are_left_out(rng, density):
    layers, values, count = random_layers(rng), rng.integers(256, size=(12, 9, 2 * LANES + 1)), 0
    for weights, *_ in layers:
        kept = rng.random((len(weights) // BLOCK, weights.shape[1] // 4, 3, 3)) < density
        weights *= kept.repeat(BLOCK, 0).repeat(4, 1)
        count += kept.sum((1, 2, 3)).clip(1).sum()
    assert len(arrange_weights([layer[0] for layer in layers]).taps) == count
    assert_array_equal(convolved(values, layers, 13), plain.convolve(values, layers)[:13])


@pytest.mark.parametrize(("lowest", "highest"), [(64, 64), (-64, -64), (-64, 64), (-20, 20), (0, 9), (0, 0)])
def test_no_image_overflows_a_sum(rng, lowest, highest):
    weights = rng.integers(lowest, highest + 1, (8, 32, 3, 3), np.int8)
    # Side by side, the patches that give each output its greatest sum and its least.
    values = 255 * np.concatenate([*(weights > 0), *(weights < 0)], axis=2)
    layers = [(weights, np.ones(8), np.zeros(8))]
    assert_array_equal(convolved(values, layers, 8), plain.convolve(values, layers))


@pytest.mark.parametrize("share", [0, 0.002, 0.02])
def test_only_what_is_wanted_is_written(rng, share):
    vectors, size = 9, (50, 9 * LANES - 3)
    layers, values = random_layers(rng), rng.integers(256, size=(12, *size))
    wanted = rng.random(size) < share * 8 / LANES
    wanted[0, 0] = wanted[-1, -1] = share > 0
    apart = ndimage.distance_transform_cdt(~wanted, "chessboard") if share else np.full(size, 255)
    distances = np.pad(apart, ((0, 0), (0, 3)), "edge").reshape(-1, vectors, LANES).min(2).clip(0, 255)

    outputs = convolved(values, layers, 13, distances.astype(np.uint8))
    assert_array_equal(outputs[:, wanted], plain.convolve(values, layers)[:13, wanted])
    assert (outputs[:, distances.repeat(LANES, 1)[:, :-3] > 0] == np.float32(UNTOUCHED)).all()


def test_distances_of_another_shape_are_refused(rng):
    with pytest.raises(ValueError, match=r"shape \(3, 2\), not \(3, 1\)"):
        convolved(np.zeros((12, 3, LANES + 1)), random_layers(rng), 13, np.zeros((3, 1), np.uint8))


def test_the_runs_are_nearly_the_fewest_possible():
    layer = read_weights("best-luma")["trunk.0.weights"]
    loads = abs(layer).reshape(len(layer) // BLOCK, BLOCK, -1, 2, 18).sum((2, 4)).max((1, 2))
    fewest = np.ceil(loads / 257).sum() if INSTRUCTIONS.short_sums else len(loads)
    assert fewest <= arrange_weights([layer]).first_runs[-1] <= 1.1 * fewest
