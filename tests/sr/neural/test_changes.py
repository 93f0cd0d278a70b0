"""The kernels that judge change, against their plain twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.sr.neural import plain
from upsight_sink.sr.neural.changes import add_energy, cell_levels, copy_cells

pytestmark = pytest.mark.parametrize(("shape", "side"), [((1, 1, 1), 4), ((22, 37, 3), 4), ((11, 19, 1), 2)])


def cells_in(shape, side):
    return -(-shape[0] // side), -(-shape[1] // (2 * side))


@pytest.mark.parametrize(("down", "right"), [(0, 0), (0, 1), (1, 0)])
def test_block_energy(shape, side, down, right):
    first, second = np.random.default_rng(0).integers(256, size=(2, *shape), dtype=np.uint8)
    rows, columns = cells_in(shape, side)
    moved = second[down:, right:].astype(float)
    squares = np.zeros((rows * side, 2 * columns * side))
    shared = np.s_[: moved.shape[0], : moved.shape[1]]
    squares[shared] = np.square(first[shared] - moved).mean(2)
    add_energy(first, second, side, down, right, energy := np.ones((rows, 2 * columns), np.float32))
    assert_allclose(energy, 1 + squares.reshape(rows, side, -1, side).mean((1, 3)), rtol=1e-5)


def test_cell_levels(shape, side):
    rows, columns = cells_in(shape, side)
    energy = np.random.default_rng(0).random((rows, 2 * columns), np.float32)
    spread = np.pad(plain.separable(energy, [0.15, 1, 0.15], [1]), ((0, 0), (1, 1)))
    cells = [spread[:, 2 * x : 2 * x + 4] @ [0.15, 1, 1, 0.15] / 2 for x in range(columns)]
    assert_allclose(cell_levels(energy), np.sqrt(cells).T, rtol=1e-5)


def test_copying_cells(shape, side):
    rng = np.random.default_rng(0)
    source, target = rng.integers(256, size=(2, *shape), dtype=np.uint8)
    chosen = rng.random(cells_in(shape, side)) < 0.7
    pixels = chosen.repeat(side, 0).repeat(2 * side, 1)[: shape[0], : shape[1], None]
    expected = np.where(pixels, source, target)
    copy_cells(source, chosen, side, target)
    assert_array_equal(target, expected)
