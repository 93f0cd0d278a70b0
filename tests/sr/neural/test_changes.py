"""The kernels that judge change, against their plain twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from tests.sr.neural import plain
from upsight_sink.sr.formats import rows_of
from upsight_sink.sr.neural.changes import add_energy, cell_levels, choose_cells, copy_cells
from upsight_sink.sr.neural.region import any_in_blocks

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
    block, rows_of_both = (side, side * shape[2]), map(rows_of, (first, second))
    add_energy(
        *rows_of_both, block, down, right * shape[2], energy := np.ones((rows, 2 * columns), np.float32)
    )
    assert_allclose(energy, 1 + squares.reshape(rows, side, -1, side).mean((1, 3)), rtol=1e-5)


def test_cell_levels(shape, side):
    rows, columns = cells_in(shape, side)
    energy = np.random.default_rng(0).random((rows, 2 * columns), np.float32)
    spread = np.pad(plain.separable(energy, [0.15, 1, 0.15], [1]), ((0, 0), (1, 1)))
    cells = [spread[:, 2 * x : 2 * x + 4] @ [0.15, 1, 1, 0.15] / 2 for x in range(columns)]
    assert_allclose(cell_levels(energy), np.sqrt(cells).T, rtol=1e-5)


def test_choosing_cells(shape, side):
    rng, (rows, columns) = np.random.default_rng(0), cells_in(shape, side)
    energy, owed = (
        3 * rng.random((rows, 2 * columns), np.float32) ** 3,
        rng.random((rows, columns), np.float32),
    )
    levels = cell_levels(energy) + owed
    crowd = ndimage.uniform_filter((levels > 1.2).astype(float), (5, 3), mode="nearest")
    expected = levels > 1.2 * np.clip(2.2 - 1.5 * crowd, 1, 2)
    left = (owed + cell_levels(energy * expected.repeat(2, 1))) * ~expected
    assert_array_equal(choose_cells(energy, owed, 1.2), expected)
    assert_allclose(owed, left, rtol=1e-5)


def test_any_in_blocks(shape, side):
    flags = np.random.default_rng(0).random(shape[:2]) < 0.1
    tops, lefts = range(0, shape[0], side), range(0, shape[1], 3)
    expected = [[flags[y : y + side, x : x + 3].any() for x in lefts] for y in tops]
    assert_array_equal(any_in_blocks(flags, side, 3), expected)


def test_copying_cells(shape, side):
    rng = np.random.default_rng(0)
    source, target = rng.integers(256, size=(2, *shape), dtype=np.uint8)
    chosen = rng.random(cells_in(shape, side)) < 0.7
    pixels = chosen.repeat(side, 0).repeat(2 * side, 1)[: shape[0], : shape[1], None]
    expected = np.where(pixels, source, target)
    copy_cells(rows_of(source), chosen, (side, side * shape[2]), target.reshape(len(target), -1))
    assert_array_equal(target, expected)
