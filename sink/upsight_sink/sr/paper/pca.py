"""Yue eq. 13: the leading eigenvectors of each group's P P^T.

Lanczos steps reduce P P^T, which is never formed, to a small tridiagonal matrix, and shifted QL sweeps
diagonalise that. With as many steps as a patch has pixels the result is the full decomposition; the
directions that fewer steps leave out are those whose eigenvalues are too small to pass the filter.
"""

import math

from upsight_sink.sr.paper.lanes import Batch, add_row, batch, dot, get, put
from upsight_sink.sr.runtime.jit import inline, kernel
from upsight_sink.sr.runtime.vectors import Vector, floats, magnitude, maximum, square_root, total, where

_DIAGONAL, _BESIDE = 0, 1
_MOST_SWEEPS = 30


@kernel
def principal_components(patches: Batch, basis: Batch, tolerance: float) -> Batch:
    """Fill the rows of `basis` with eigenvectors of patches.T @ patches, in no particular order.

    Returns their eigenvalues, right to within `tolerance`, in row 0.
    """
    tridiagonal = batch(2, len(basis))
    _lanczos(patches, basis, tridiagonal)
    _diagonalise(tridiagonal, basis, tolerance)
    return tridiagonal


@kernel
def _lanczos(patches: Batch, basis: Batch, tridiagonal: Batch) -> None:
    size = basis.shape[1]
    direction = batch(1, size)
    for row in range(len(patches)):
        # Any blend of the patches will do as a start, if it has no pattern.
        add_row(direction, 0, floats(math.sin(row * row + 1.0)), patches, row)
    least = floats(1e-20)
    for step in range(len(basis)):
        energy = dot(direction, 0, direction, 0)
        inverse = where(least < energy, 1.0 / square_root(energy), 0.0)
        if step:
            put(tridiagonal, _BESIDE, step - 1, energy * inverse)
        for column in range(size):
            put(basis, step, column, get(direction, 0, column) * inverse)
        _apply_scatter_matrix(patches, basis, step, direction)
        put(tridiagonal, _DIAGONAL, step, dot(direction, 0, basis, step))
        # The three-term recurrence, then once more against everything, because float32 drifts at once.
        # If that second pass takes most of it, the group has no direction left, and the rest stay zero.
        for first in (max(step - 1, 0), 0):
            least = 0.01 * dot(direction, 0, direction, 0) + 1e-20
            for earlier in range(first, step + 1):
                add_row(direction, 0, 0.0 - dot(direction, 0, basis, earlier), basis, earlier)


@inline
def _apply_scatter_matrix(patches: Batch, basis: Batch, step: int, out: Batch) -> None:
    """out = patches.T @ patches @ basis[step], for a number of patches that four divides."""
    size = basis.shape[1]
    out.fill(0)
    for row in range(0, len(patches), 4):
        a = b = c = d = floats(0.0)
        for k in range(size):
            value = get(basis, step, k)
            a, b = a + value * get(patches, row, k), b + value * get(patches, row + 1, k)
            c, d = c + value * get(patches, row + 2, k), d + value * get(patches, row + 3, k)
        for k in range(size):
            value = get(out, 0, k) + a * get(patches, row, k) + b * get(patches, row + 1, k)
            put(out, 0, k, value + c * get(patches, row + 2, k) + d * get(patches, row + 3, k))


@kernel
def _diagonalise(tridiagonal: Batch, basis: Batch, tolerance: float) -> None:
    """All lanes sweep until the slowest has converged. Shifts are explicit, so none needs to split."""
    size = len(basis)
    shifted = floats(0.0)
    for top in range(size):
        for _ in range(_MOST_SWEEPS):
            beside = get(tridiagonal, _BESIDE, top)
            if top == size - 1 or total(where(floats(tolerance) < magnitude(beside), 1.0, 0.0)) == 0:
                break
            corner = get(tridiagonal, _DIAGONAL, top)
            half_gap = 0.5 * (get(tridiagonal, _DIAGONAL, top + 1) - corner)
            radius = square_root(half_gap * half_gap + beside * beside + 1e-20)
            shift = corner - beside * beside / (half_gap + _with_sign(radius, half_gap))
            _sweep(tridiagonal, basis, top, shift)
            shifted += shift
        put(tridiagonal, _DIAGONAL, top, get(tridiagonal, _DIAGONAL, top) + shifted)


@inline
def _sweep(tridiagonal: Batch, basis: Batch, top: int, shift: Vector) -> None:
    last = len(basis) - 1
    pivot = get(tridiagonal, _DIAGONAL, last) - shift
    cosine, sine = floats(1.0), floats(0.0)
    for row in range(last - 1, top - 1, -1):
        diagonal, beside = get(tridiagonal, _DIAGONAL, row) - shift, get(tridiagonal, _BESIDE, row)
        beside = _with_sign(maximum(magnitude(beside), 1e-9), beside)
        turned_beside, turned_pivot = cosine * beside, cosine * pivot
        radius = square_root(pivot * pivot + beside * beside)
        put(tridiagonal, _BESIDE, row + 1, sine * radius)
        cosine, sine = pivot / radius, beside / radius
        pivot = cosine * diagonal - sine * turned_beside
        put(tridiagonal, _DIAGONAL, row + 1, turned_pivot + sine * (cosine * turned_beside + sine * diagonal))
        for column in range(basis.shape[1]):
            upper, lower = get(basis, row, column), get(basis, row + 1, column)
            put(basis, row, column, cosine * upper - sine * lower)
            put(basis, row + 1, column, sine * upper + cosine * lower)
    put(tridiagonal, _BESIDE, top, sine * pivot)
    put(tridiagonal, _DIAGONAL, top, cosine * pivot)


@inline
def _with_sign(size: Vector, signed: Vector) -> Vector:
    return where(signed < 0.0, 0.0 - size, size)
