"""Linear algebra on many small matrices at once, one in each SIMD lane.

A batch of matrices is a float32 array (rows, columns, LANES).
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from upsight_common.images import Image
from upsight_sink.sr.runtime.jit import inline, kernel
from upsight_sink.sr.runtime.vectors import LANES, Vector, floats, load, store

Batch: TypeAlias = NDArray[np.float32]
Indices: TypeAlias = NDArray[np.integer[Any]]


@kernel
def batch(rows: int, columns: int) -> Batch:
    """Zeros that start on a cache line: a vector that straddles two costs twice as much."""
    size = rows * columns * LANES
    spare = np.zeros(size + 16, np.float32)
    skip = -(np.int64(spare.ctypes.data) // 4) % 16
    return spare[skip : skip + size].reshape((rows, columns, LANES))


@inline
def get(matrix: Batch, row: int, column: int) -> Vector:
    return load(matrix, (row, column, 0))


@inline
def put(matrix: Batch, row: int, column: int, value: Vector) -> None:
    store(matrix, (row, column, 0), value)


@inline
def dot(left: Batch, left_row: int, right: Batch, right_row: int) -> Vector:
    total = floats(0.0)
    for column in range(left.shape[1]):
        total += get(left, left_row, column) * get(right, right_row, column)
    return total


@inline
def add_row(target: Batch, target_row: int, factor: Vector, source: Batch, source_row: int) -> None:
    for column in range(target.shape[1]):
        put(
            target,
            target_row,
            column,
            get(target, target_row, column) + factor * get(source, source_row, column),
        )


@kernel
def inner_products(left: Batch, right: Batch, out: Batch) -> None:
    """out = left @ right.T"""
    rows, columns = len(left), len(right)
    for top in range(0, rows, 2):
        bottom = min(top + 1, rows - 1)
        for j0 in range(0, columns, 4):
            j1, j2, j3 = min(j0 + 1, columns - 1), min(j0 + 2, columns - 1), min(j0 + 3, columns - 1)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = floats(0.0)
            for k in range(left.shape[1]):
                a, b = get(left, top, k), get(left, bottom, k)
                r0, r1, r2, r3 = get(right, j0, k), get(right, j1, k), get(right, j2, k), get(right, j3, k)
                a0, a1, a2, a3 = a0 + a * r0, a1 + a * r1, a2 + a * r2, a3 + a * r3
                b0, b1, b2, b3 = b0 + b * r0, b1 + b * r1, b2 + b * r2, b3 + b * r3
            for column, upper, lower in ((j0, a0, b0), (j1, a1, b1), (j2, a2, b2), (j3, a3, b3)):
                put(out, top, column, upper)
                put(out, bottom, column, lower)


@kernel
def multiply(left: Batch, right: Batch, out: Batch) -> None:
    """out = left @ right"""
    columns = right.shape[1]
    for row in range(len(left)):
        for j0 in range(0, columns, 4):
            j1, j2, j3 = min(j0 + 1, columns - 1), min(j0 + 2, columns - 1), min(j0 + 3, columns - 1)
            a0 = a1 = a2 = a3 = floats(0.0)
            for k in range(len(right)):
                a = get(left, row, k)
                a0, a1 = a0 + a * get(right, k, j0), a1 + a * get(right, k, j1)
                a2, a3 = a2 + a * get(right, k, j2), a3 + a * get(right, k, j3)
            put(out, row, j0, a0)
            put(out, row, j1, a1)
            put(out, row, j2, a2)
            put(out, row, j3, a3)


@kernel
def solve(matrix: Batch, sides: Batch) -> None:
    """Replace `sides` by matrix^-1 @ sides. `matrix` must be positive definite, and is overwritten."""
    size = len(matrix)
    for pivot in range(size):
        inverse = -1.0 / get(matrix, pivot, pivot)
        for row in range(pivot + 1, size):
            factor = get(matrix, pivot, row) * inverse
            for column in range(row, size):
                put(matrix, row, column, get(matrix, row, column) + factor * get(matrix, pivot, column))
            add_row(sides, row, factor, sides, pivot)
    for pivot in range(size - 1, -1, -1):
        inverse = 1.0 / get(matrix, pivot, pivot)
        for column in range(sides.shape[1]):
            put(sides, pivot, column, get(sides, pivot, column) * inverse)
        for row in range(pivot):
            add_row(sides, row, 0.0 - get(matrix, row, pivot), sides, pivot)


@kernel
def centre_rows(matrix: Batch, means: Batch) -> None:
    """Take from each row its own mean, and keep that in `means[row, 0]`."""
    rows, columns = matrix.shape[:2]
    for row in range(rows):
        mean = floats(0.0)
        for column in range(columns):
            mean += get(matrix, row, column)
        mean *= 1 / columns
        put(means, row, 0, mean)
        for column in range(columns):
            put(matrix, row, column, get(matrix, row, column) - mean)


@kernel
def centre_columns(matrix: Batch, mean: Batch) -> None:
    """Take the mean row from every row, and keep it in `mean[0]`."""
    share = floats(1 / len(matrix))
    mean.fill(0)
    for row in range(len(matrix)):
        add_row(mean, 0, share, matrix, row)
    for row in range(len(matrix)):
        add_row(matrix, row, floats(-1.0), mean, 0)


@inline
def read_patch(pixels: Image, corner: int, pitch: int, side: int, out: Batch, row: int, lane: int) -> None:
    """Copy a square from the flattened image `pixels`, `pitch` wide, to a row of one lane's matrix."""
    for y in range(side):
        for x in range(side):
            # An unsigned index spares Numba's test for counting from the end.
            out[np.uintp(row), y * side + x, np.uintp(lane)] = pixels[np.uintp(corner + y * pitch + x)]
