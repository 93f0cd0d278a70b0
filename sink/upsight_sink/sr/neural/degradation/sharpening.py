"""What a camera does besides a Gaussian blur, and the filter that undoes it.

Scalers have negative lobes, and cameras sharpen what they deliver. Within the band that the LR frame
holds, such a camera is very nearly a Gaussian one followed by a small filter. Taking that filter off
leaves a frame of the kind that the networks know (after Abu Hussein, Tirer and Giryes, CVPR 2020).

A frequency response is described by the coordinates of its logarithm in a basis of `TERMS` smooth
functions. The first coordinate is overall sharpness; the others tell halos from fine detail.
"""

from dataclasses import replace
from functools import cache, lru_cache, partial

import numpy as np

from upsight_common.degradation import Degradation
from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.neural.planes import Scratch, at, extend, over_rows, put, size_of, width_of
from upsight_sink.sr.neural.region import REACH, Region, is_near, next_run
from upsight_sink.sr.noise import Noise
from upsight_sink.sr.runtime.jit import inline, kernel
from upsight_sink.sr.runtime.vectors import LANES, Vector
from upsight_sink.sr.runtime.workers import Workers

TERMS = 3
GRID = 64
FREQUENCIES = np.arange(GRID) / (2 * GRID)
"""In cycles per LR pixel: those of a DCT of `GRID` pixels."""
RADIUS = 5

Coordinates = tuple[float, ...]

# Images hold little energy at high frequencies, and nothing can be told of a response that is near zero.
_WEIGHTS = np.exp(-((np.hypot(*np.meshgrid(FREQUENCIES, FREQUENCIES)) / 0.3) ** 2))
_WEIGHTS /= _WEIGHTS.sum()
_LEAST_RESPONSE = 0.02


def gaussian_response(radius: float) -> Array:
    """On the grid of `FREQUENCIES`, for a standard deviation in LR pixels."""
    along = np.exp(-2 * (np.pi * radius * FREQUENCIES) ** 2)
    return np.outer(along, along)


def taps_response(taps: Array, scale: int) -> Array:
    """Of symmetric taps at output resolution, applied along both axes."""
    along = (
        np.cos(2 * np.pi * np.outer(FREQUENCIES, np.arange(len(taps)) - (len(taps) - 1) / 2) / scale) @ taps
    )
    return np.outer(along, along)


@cache
def basis() -> Array:
    """(TERMS, GRID, GRID), orthonormal under the weights, and zero at zero frequency."""
    bend = np.sin(np.pi * FREQUENCIES) ** 2
    shapes = np.reshape(
        [bend + bend[:, None], 1 - gaussian_response(1), 1 - gaussian_response(2)], (TERMS, -1)
    )
    gram = shapes * _WEIGHTS.ravel() @ shapes.T
    return np.linalg.solve(np.linalg.cholesky(gram), shapes).reshape(TERMS, GRID, GRID)


def coordinates_of(response: Array) -> Array:
    return np.asarray((basis() * _WEIGHTS * np.log(np.maximum(response, _LEAST_RESPONSE))).sum((1, 2)))


@lru_cache(512)
def gaussian_coordinates(degradation: Degradation) -> Array:
    return coordinates_of(taps_response(degradation.taps, degradation.scale))


def nearest_gaussian(degradation: Degradation, sharpening: Coordinates) -> Degradation:
    """The one that is as sharp as these two together."""
    if not sharpening:
        return degradation
    return with_sharpness(gaussian_coordinates(degradation)[0] + sharpening[0], degradation.scale)


def with_sharpness(sharpness: float, scale: int) -> Degradation:
    gaussians, _, sharpnesses = _gaussians(scale)
    return gaussians[np.argmin(abs(sharpnesses - sharpness))]


def blur_of(width: float, scale: int) -> float:
    """The inverse of `Degradation.width`, in steps, and held within what the networks were trained on."""
    gaussians, widths, _ = _gaussians(scale)
    return gaussians[np.argmin(abs(widths - width))].blur


@cache
def _gaussians(scale: int) -> tuple[list[Degradation], Array, Array]:
    """Each step of blur, its width and its sharpness."""
    gaussians = [Degradation(scale, step * scale / 100) for step in range(15, 86)]
    widths, sharpnesses = np.transpose([(each.width, gaussian_coordinates(each)[0]) for each in gaussians])
    return gaussians, widths, sharpnesses


@lru_cache(256)
def correction_taps(sharpening: Coordinates) -> Array:
    """A quarter of the filter that undoes `sharpening`: each tap weighs the four pixels at its distances."""
    wanted = np.exp(-np.tensordot(sharpening, basis(), 1))
    inverse = np.linalg.pinv(2 * np.cos(2 * np.pi * np.outer(FREQUENCIES, np.arange(RADIUS + 1))))
    return np.asarray(inverse @ wanted @ inverse.T, np.float32)


@lru_cache(256)
def noise_gain(sharpening: Coordinates) -> float:
    """What the correction does to the noise in the band that matters."""
    return float(np.exp(-(np.tensordot(sharpening, basis(), 1) * _WEIGHTS).sum()))


def unsharpen(
    planes: Planes,
    noise_map: Planes,
    noise: Noise,
    sharpening: Coordinates,
    scratch: Scratch,
    workers: Workers,
    region: Region | None = None,
) -> tuple[Planes, Planes, Noise]:
    """All three as a Gaussian camera would have given them, within reach of `region`.

    Chroma, which cameras hardly sharpen, stays.
    """
    distances = (region or Region.whole(size_of(planes))).distances
    out, gain = scratch.planes("unsharpened", len(planes), size_of(planes)), noise_gain(sharpening)
    scaled = scratch.planes("unsharpened noise map", len(noise_map), size_of(noise_map))
    np.multiply(noise_map, gain, scaled)
    taps = correction_taps(sharpening)
    over_rows(workers, planes, 2, partial(_filter_rows, planes, taps, 2 * taps.sum(0), distances, out))
    return out, scaled, replace(noise, luma=noise.luma * gain)


@kernel
def _filter_rows(
    planes: Planes, taps: Array, across: Array, distances: Array, out: Planes, start: int, stop: int
) -> None:
    """Filter the first plane by the symmetric `taps`, and copy the others.

    Differences keep an even area exactly even. `taps` weigh those down each column, and `across` the rest.
    """
    width = width_of(planes)
    columns = np.zeros((RADIUS + 1, 1, planes.shape[2]), np.float32)
    for y in range(start, stop):
        if next_run(distances, y, 0, width, REACH)[0] == width:
            continue
        for x in range(0, width, LANES):
            if is_near(distances, y, x, REACH):
                bends = _bends(planes, y, x, 1, 0)
                for column in range(RADIUS + 1):
                    put(columns, column, 0, x, _weighted(bends, taps[:, column]))
        extend(columns, 0)
        for x in range(0, width, LANES):
            if not is_near(distances, y, x, REACH):
                continue
            change = _weighted(_bends(planes, y, x, 0, 1), across)
            for column in range(RADIUS + 1):
                change += at(columns, column, 0, x - column) + at(columns, column, 0, x + column)
            put(out, 0, y, x, at(planes, 0, y, x) + change)
            for plane in range(1, len(planes)):
                put(out, plane, y, x, at(planes, plane, y, x))
        extend(out, y)


@inline
def _bends(planes: Planes, y: int, x: int, down: int, right: int) -> tuple[Vector, ...]:
    """Second differences along one axis, over 1 to RADIUS pixels. They stay in registers."""
    twice = at(planes, 0, y, x) * 2
    return (
        _pair(planes, y, x, down, right) - twice,
        _pair(planes, y, x, 2 * down, 2 * right) - twice,
        _pair(planes, y, x, 3 * down, 3 * right) - twice,
        _pair(planes, y, x, 4 * down, 4 * right) - twice,
        _pair(planes, y, x, 5 * down, 5 * right) - twice,
    )


@inline
def _pair(planes: Planes, y: int, x: int, down: int, right: int) -> Vector:
    return at(planes, 0, y - down, x - right) + at(planes, 0, y + down, x + right)


@inline
def _weighted(bends: tuple[Vector, ...], taps: Array) -> Vector:
    near = bends[0] * taps[1] + bends[1] * taps[2] + bends[2] * taps[3]
    return near + (bends[3] * taps[4] + bends[4] * taps[5])
