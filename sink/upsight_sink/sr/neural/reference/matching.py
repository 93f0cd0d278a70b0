"""Where a reference's pixels belong in the LR frame: from depth, or from the images."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from upsight_common.degradation import Degradation
from upsight_common.images import Image
from upsight_sink.sr.arrays import Array, Flow, Planes
from upsight_sink.sr.neural.flow.affine import fit_affine
from upsight_sink.sr.neural.flow.kernels import NO_AFFINE, SearchImage, fill_holes
from upsight_sink.sr.neural.flow.pyramid import Level, neighbours
from upsight_sink.sr.neural.planes import Scratch, interior, size_of
from upsight_sink.sr.runtime.workers import Workers

# The search covers this share of the width sideways, and up or down, on an image of this few pixels.
_REACH = 0.27
_COARSEST = 480


@dataclass(frozen=True)
class Match:
    reference: SearchImage
    """Sharp, with the gain that gives it the LR frame's exposure."""
    steady: Flow
    """A flow that is seldom far off."""
    fitted: Flow
    """A flow that follows the images closely, at the risk of following a false likeness."""


class Matcher:
    """One LR frame against one reference. `thorough` spends several times the work."""

    def __init__(self, workers: Workers, thorough: bool) -> None:
        self._workers, self._thorough, self._scratch = workers, thorough, Scratch()
        self.reset()

    def reset(self) -> None:
        self._affine = NO_AFFINE
        self._earlier: dict[tuple[int, int], Flow] = {}

    def from_geometry(
        self, luma: Planes, reference: Image, flow: Flow, degradation: Degradation, noise: float
    ) -> Match | None:
        """Correct `flow`, as `Reference.flow` gives it. None if it is unknown everywhere."""
        level = self._level(luma, reference, degradation, noise)
        if not fill_holes(flow, 1 / degradation.scale, given := level.planes("given")):
            return None
        # No calibration is exact. Its error changes slowly, so the last frame's is the place to start.
        self._affine, level = fit_affine(
            level, given, self._affine, rounds=12 if self._affine is NO_AFFINE else 1
        )
        steady = level.corrected("steady", given, self._affine)
        return self._finish(level, reference, steady)

    def from_images(self, luma: Planes, reference: Image, degradation: Degradation, noise: float) -> Match:
        self._affine = NO_AFFINE
        finest, *smaller = self._level(luma, reference, degradation, noise).pyramid(_COARSEST)
        level = smaller.pop() if smaller else finest
        flow = level.smooth("flow", level.choose("chosen", [level.sweep(NO_AFFINE, _plus(level.size))], 2))
        swept, has_earlier = False, bool(self._earlier)
        while smaller:
            level = smaller.pop()
            flow = level.enlarge("enlarged", flow)
            proposals = [neighbours(flow, 2, 6) if smaller or self._thorough else neighbours(flow, 4)]
            if level.size in self._earlier:
                proposals.append(neighbours(self._earlier[level.size]))
            if not swept and (not smaller or math.prod(level.size) > (9000 if self._thorough else 2500)):
                # Small things in front vanish from the smaller levels: seek them along the baseline.
                proposals.append(level.sweep(*_baseline(flow)))
                swept = True
            flow = self._earlier[level.size] = level.polish("flow", proposals, 2, 2)
        if level is not finest:
            flow = finest.enlarge("enlarged", flow)
        _, finest = fit_affine(finest, flow)
        # After earlier frames' flows, a second round would add only about 0.04 dB.
        for distances in ((2, 6), (4, 8)) if self._thorough else ((5,),) if has_earlier else ((3,), (7,)):
            flow = finest.polish("steady", [neighbours(flow, *distances)], 2, 2)
        return self._finish(finest, reference, flow)

    def _finish(self, level: Level, reference: Image, steady: Flow) -> Match:
        fitted = steady
        for distances in ((3, 8), (1, 5), (2,)) if self._thorough else ((3,),):
            fitted = level.polish("fitted", [neighbours(fitted, *distances)], 1, 1)
        return Match(level.target._replace(pixels=reference), steady, fitted)

    def _level(self, luma: Planes, reference: Image, degradation: Degradation, noise: float) -> Level:
        blurred = blurred_for(
            degradation, reference, self._scratch.array("blurred", reference.shape, np.uint8)
        )
        gain = (interior(luma)[0, ::9].mean() + 1) / (cv2.mean(reference[::19])[0] + 1)
        target = SearchImage(blurred, float(degradation.scale), float(gain))
        return Level(luma, target, noise, self._scratch, self._workers)


def blurred_for(degradation: Degradation, reference: Image, out: Image | None = None) -> Image:
    """Ready to be sampled as the LR camera would. Bilinear sampling adds a little blur of its own."""
    width = math.sqrt(max(degradation.width**2 - 1 / 6, 0.01))
    return cv2.GaussianBlur(reference, (2 * math.ceil(2 * width) + 1,) * 2, width, out)


@lru_cache(64)
def _plus(size: tuple[int, int]) -> Array:
    """Steps that reach far sideways or far up and down, but not both, nearest first."""
    reach_y, reach_x = (math.ceil(_REACH * side) for side in size)
    steps = np.mgrid[-reach_x : reach_x + 1, -reach_y : reach_y + 1].reshape(2, -1).T
    steps = steps[abs(steps).min(1) <= 1]
    return np.asarray(steps[np.argsort(abs(steps).sum(1), kind="stable")])


def _baseline(flow: Flow) -> tuple[Array, Array]:
    """An affine flow and the steps from it that cover every depth, for cameras side by side or stacked."""
    stride = max(size_of(flow)) // 16 + 1
    values = interior(flow)[:, ::stride, ::stride]
    rows, columns = np.indices(values.shape[1:]).reshape(2, -1) * stride
    places, values = np.column_stack([columns, rows, np.ones_like(rows)]), values.reshape(2, -1)
    typical = _median(values)
    misses = values - typical[:, None]
    for _ in range(2):
        weighted = places.T / (0.05 + misses[:, None] ** 2)
        affine = np.linalg.solve(weighted @ places + 1e-6 * np.eye(3), weighted @ values[..., None])[..., 0]
        misses = values - affine @ places.T
    spread_x, spread_y = _median(abs(misses)) + 0.2 * abs(typical)
    axis = int(spread_y > 1.5 * spread_x)
    side = size_of(flow)[1 - axis]
    # Parallax has one sign, so the sweep runs from a little short of none to the full reach.
    sign = 1 if typical[axis] > 0 else -1
    steps = np.zeros((math.ceil((_REACH + 0.03) * side), 2))
    steps[:, axis] = sign * (np.arange(len(steps)) - round(0.03 * side))
    affine[axis] = 0
    return affine, steps


def _median(rows: Array) -> Array:
    return np.sort(rows)[:, rows.shape[1] // 2]
