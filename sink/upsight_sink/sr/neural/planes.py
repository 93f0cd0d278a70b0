"""The layout that every kernel here works on.

A stack of planes is a C-contiguous array (count, height, MARGIN + width + MARGIN). The margins
repeat each row's end values, so a kernel walks along a row a vector at a time and reads its
neighbours with no special case at the borders.

An image at output resolution is a stack of scale x scale planes, its *phases*: plane
`row * scale + column` holds that pixel of every block.
"""

import math
import mmap
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.runtime.jit import inline, kernel
from upsight_sink.sr.runtime.vectors import LANES, Vector, load, maximum, minimum, pack_bytes, store, truncate
from upsight_sink.sr.runtime.workers import Workers

REACH = max(8, LANES // 2)
"""How far sideways a kernel may read. It also puts a row's first pixel at the start of a cache line."""
MARGIN = LANES + REACH

# The nanoseconds until another thread has woken and begun.
_WAKING = 50_000
# A band also computes some rows above and below itself, so a thinner one would be mostly overlap.
_LEAST_ROWS = 16
_LEAST_MAPPED = 1 << 17


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array that starts on a cache line: a vector that straddles two takes twice as long to move."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)


def _mapped_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Pages of its own, which go back to the system with the array. The heap would keep them."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _LEAST_MAPPED:
        return aligned_zeros(shape, dtype)
    return np.ndarray(shape, dtype, mmap.mmap(-1, size, access=mmap.ACCESS_COPY))


class Scratch:
    """Arrays that are kept from frame to frame: fresh memory would cost as much as filling it."""

    def __init__(self) -> None:
        self._arrays: dict[str, Array] = {}

    def array(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        array = self._arrays.get(name)
        if array is None or array.shape != shape:
            array = self._arrays[name] = _mapped_zeros(shape, dtype)
        return array

    def planes(self, name: str, count: int, size: tuple[int, int], dtype: DTypeLike = np.float32) -> Planes:
        return self.array(name, (count, size[0], size[1] + 2 * MARGIN), dtype)


def interior(planes: Planes) -> Planes:
    """A view without the margins."""
    return planes[..., MARGIN:-MARGIN]


def parts(planes: Planes, count: int) -> list[Planes]:
    """Views of so many equal runs of them."""
    each = len(planes) // count
    return [planes[index * each : (index + 1) * each] for index in range(count)]


def size_of(planes: Planes) -> tuple[int, int]:
    return planes.shape[1], planes.shape[2] - 2 * MARGIN


def over_rows(workers: Workers, planes: Planes, cost: float, *steps: Callable[[int, int], object]) -> None:
    """Call `steps(start, stop)` on bands of `planes`. `cost` is roughly their nanoseconds a pixel."""

    def work(start: int, stop: int) -> None:
        for step in steps:
            step(start, stop)

    meanwhile = int(_WAKING / (cost * planes.shape[2]))
    workers.bands(work, planes.shape[1], max(meanwhile, _LEAST_ROWS), meanwhile)


def signed_bytes(groups: Planes) -> Array:
    """The int8 channels (4 x count, height, width) that planes of packed groups hold."""
    values = np.ascontiguousarray(interior(groups))[..., None].view(np.int8) ^ np.int8(-128)
    channels: Array = values.transpose(0, 3, 1, 2).reshape(-1, *values.shape[1:3])
    return channels


def to_planes(values: Array, out: Planes | None = None) -> Planes:
    """Lay out an array (count, height, width) as planes."""
    if out is None:
        out = np.zeros((*values.shape[:2], values.shape[2] + 2 * MARGIN), np.float32)
    interior(out)[...] = values
    _extend_all(out)
    return out


@kernel
def _extend_all(planes: Planes) -> None:
    for y in range(planes.shape[1]):
        extend(planes, y)


@inline
def width_of(planes: Planes) -> int:
    return int(planes.shape[2] - 2 * MARGIN)


@inline
def at(planes: Planes, plane: int, y: int, x: int) -> Vector:
    """The vector that starts at pixel (y, x). A row beyond the top or bottom reads as the nearest one."""
    return load(planes, (plane, min(max(y, 0), planes.shape[1] - 1), x + MARGIN))


@inline
def put(planes: Planes, plane: int, y: int, x: int, value: Vector) -> None:
    store(planes, (plane, y, x + MARGIN), value)


@inline
def extend(planes: Planes, y: int) -> None:
    """Fill the margins of row `y` in every plane."""
    end = planes.shape[2] - MARGIN
    for plane in range(planes.shape[0]):
        store(planes, (plane, y, 0), planes[plane, y, MARGIN])
        store(planes, (plane, y, REACH), planes[plane, y, MARGIN])
        store(planes, (plane, y, end), planes[plane, y, end - 1])
        store(planes, (plane, y, end + REACH), planes[plane, y, end - 1])


@inline
def clip(value: Vector, lowest: float, highest: float) -> Vector:
    return minimum(maximum(value, lowest), highest)


@inline
def pack(first: Vector, second: Vector, third: Vector, fourth: Vector) -> Vector:
    """Four float vectors as the four bytes of one int vector, rounded down and saturated."""
    return pack_bytes(truncate(first), truncate(second), truncate(third), truncate(fourth))
