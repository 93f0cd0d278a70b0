"""Where a reference's pixels belong in the LR frame: from depth, or from the images."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from upsight_common.degradation import Degradation
from upsight_common.images import Image
from upsight_sink.sr.neural.flow import NO_TILT, Target, fill_holes
from upsight_sink.sr.neural.level import Level, neighbours
from upsight_sink.sr.neural.planes import Scratch, interior, size_of
from upsight_sink.sr.neural.tilt import calibrate
from upsight_sink.sr.runtime.workers import Workers

# The search covers this share of the width sideways, and up or down, on an image of this few pixels.
_REACH = 0.27
_COARSEST = 480


@dataclass(frozen=True)
class Match:
    reference: Target
    """Sharp, with the gain that gives it the LR frame's exposure."""
    steady: Image
    """A flow that is seldom far off."""
    fitted: Image
    """A flow that follows the images closely, at the risk of following a false likeness."""


class Matcher:
    """One LR frame against one reference. `thorough` spends several times the work."""

    def __init__(self, workers: Workers, thorough: bool) -> None:
        self._workers, self._thorough, self._scratch = workers, thorough, Scratch()
        self.reset()

    def reset(self) -> None:
        self._tilt = NO_TILT
        self._earlier: dict[tuple[int, int], Image] = {}

    def from_geometry(
        self, luma: Image, sharp: Image, flow: Image, degradation: Degradation, noise: float
    ) -> Match | None:
        """Correct `flow`, as `Reference.flow` gives it. None if it is unknown everywhere."""
        level = self._level(luma, sharp, degradation, noise)
        if not fill_holes(flow, 1 / degradation.scale, given := level.planes("given")):
            return None
        # No calibration is exact. Its error changes slowly, so the last frame's is the place to start.
        self._tilt, level = calibrate(level, given, self._tilt, rounds=12 if self._tilt is NO_TILT else 1)
        steady = level.tilted("steady", given, self._tilt)
        return self._finish(level, sharp, steady)

    def from_pictures(self, luma: Image, sharp: Image, degradation: Degradation, noise: float) -> Match:
        self._tilt = NO_TILT
        finest, *smaller = self._level(luma, sharp, degradation, noise).pyramid(_COARSEST)
        level = smaller.pop() if smaller else finest
        flow = level.smooth("flow", level.choose("chosen", [level.sweep(NO_TILT, _plus(level.size))], 2))
        swept = False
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
        _, finest = calibrate(finest, flow)
        for distances in ((2, 6), (4, 8)) if self._thorough else ((3,), (7,)):
            flow = finest.polish("steady", [neighbours(flow, *distances)], 2, 2)
        return self._finish(finest, sharp, flow)

    def _finish(self, level: Level, sharp: Image, steady: Image) -> Match:
        fitted = steady
        for distances in ((3, 8), (1, 5), (2,)) if self._thorough else ((3,),):
            fitted = level.polish("fitted", [neighbours(fitted, *distances)], 1, 1)
        return Match(level.target._replace(pixels=sharp), steady, fitted)

    def _level(self, luma: Image, sharp: Image, degradation: Degradation, noise: float) -> Level:
        # Bilinear sampling adds a little blur of its own.
        width = math.sqrt(max(degradation.width**2 - 1 / 6, 0.01))
        blurred = self._scratch.array("blurred", sharp.shape, np.uint8)
        cv2.GaussianBlur(sharp, (2 * math.ceil(2 * width) + 1,) * 2, width, blurred)
        gain = (interior(luma)[0, ::9].mean() + 1) / (cv2.mean(sharp[::19])[0] + 1)
        target = Target(blurred, float(degradation.scale), float(gain))
        return Level(luma, target, noise, self._scratch, self._workers)


@lru_cache(64)
def _plus(size: tuple[int, int]) -> Image:
    """Steps that reach far sideways or far up and down, but not both, nearest first."""
    reach_y, reach_x = (math.ceil(_REACH * side) for side in size)
    steps = np.mgrid[-reach_x : reach_x + 1, -reach_y : reach_y + 1].reshape(2, -1).T
    steps = steps[abs(steps).min(1) <= 1]
    return np.asarray(steps[np.argsort(abs(steps).sum(1), kind="stable")])


def _baseline(flow: Image) -> tuple[Image, Image]:
    """A tilt and the steps from it that cover every depth, for cameras side by side or stacked."""
    stride = max(size_of(flow)) // 16 + 1
    values = interior(flow)[:, ::stride, ::stride]
    rows, columns = np.indices(values.shape[1:]).reshape(2, -1) * stride
    places, values = np.column_stack([columns, rows, np.ones_like(rows)]), values.reshape(2, -1)
    typical = _median(values)
    misses = values - typical[:, None]
    for _ in range(2):
        weighted = places.T / (0.05 + misses[:, None] ** 2)
        tilt = np.linalg.solve(weighted @ places + 1e-6 * np.eye(3), weighted @ values[..., None])[..., 0]
        misses = values - tilt @ places.T
    spread_x, spread_y = _median(abs(misses)) + 0.2 * abs(typical)
    axis = int(spread_y > 1.5 * spread_x)
    side = size_of(flow)[1 - axis]
    # Parallax has one sign, so the sweep runs from a little short of none to the full reach.
    sign = 1 if typical[axis] > 0 else -1
    steps = np.zeros((math.ceil((_REACH + 0.03) * side), 2))
    steps[:, axis] = sign * (np.arange(len(steps)) - round(0.03 * side))
    tilt[axis] = 0
    return tilt, steps


def _median(rows: Image) -> Image:
    return np.sort(rows)[:, rows.shape[1] // 2]
