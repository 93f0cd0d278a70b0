"""Zhou's depth-image-based rendering: the reference as the low camera would have seen it."""

from typing import NamedTuple

import cv2
import numpy as np

from upsight_common.degradation import Degradation
from upsight_common.errors import InputError
from upsight_common.images import Image, quantize
from upsight_sink.sr.arrays import Array, Flow
from upsight_sink.sr.paper.planes import enlarge, smooth
from upsight_sink.sr.reference import Reference

REFINEMENTS = 2
_SMALLEST_FOR_FLOW = 64
_MOST_GAIN = 8.0
_LONGEST_SIDE = 32766  # Of cv2.remap.


class VirtualView(NamedTuple):
    image: Image
    """V^v, at output resolution. Where the reference shows nothing, it holds the interpolated view."""
    visibility: Image
    """For each low pixel, the share of it that the reference shows."""
    depth_gap: Image
    """For each low pixel, |D - D^v| in output pixels of parallax; zero if there is no depth."""


def render(
    low: Image, interpolated: Image, degradation: Degradation, view: Reference, plane: Image, refinements: int
) -> VirtualView:
    """Warp `plane`, the luma of `view`, onto the LR frame and give it the LR frame's exposure."""
    height, width = interpolated.shape
    if max(height, width, *plane.shape) > _LONGEST_SIDE:
        raise InputError(f"with a reference, the paper method takes sides of up to {_LONGEST_SIDE} pixels")
    if view.has_geometry:
        with np.errstate(invalid="ignore", over="ignore"):
            flow = view.flow(low.shape, degradation.scale)
            own, rendered = view.depths(low.shape, degradation.scale)
            depth_gap = np.abs(own - rendered)
    else:
        plane = cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA)
        flow, depth_gap = _match(low, plane, degradation), np.zeros_like(low)
    x, y = places = np.stack([_enlarge_flow(step, degradation.scale) for step in flow])
    x += np.arange(width, dtype=np.float32)
    y += np.arange(height, dtype=np.float32)[:, None]

    unoccluded = np.isfinite(depth_gap)
    depth_gap[~unoccluded] = 0
    visible = (x > -1) & (x < plane.shape[1]) & (y > -1) & (y < plane.shape[0])
    visible &= unoccluded.repeat(degradation.scale, 0).repeat(degradation.scale, 1)
    hidden = ~visible
    np.copyto(places, 0, where=hidden)
    visibility = cv2.resize(visible.astype(np.float32), low.shape[::-1], interpolation=cv2.INTER_AREA)

    def warp(interpolation: int) -> Image:
        image = cv2.remap(plane, x, y, interpolation, borderMode=cv2.BORDER_REPLICATE)
        np.copyto(image, interpolated, where=hidden)
        error = low - degradation.sample(image)
        trust = visibility * _inliers(error, 10)
        image += enlarge(smooth(error * trust, 3.5) / (smooth(trust, 3.5) + 1e-3), degradation.scale)
        np.copyto(image, interpolated, where=hidden)
        return image

    plane = _expose(plane, degradation.sample(cv2.remap(plane, x, y, cv2.INTER_LINEAR)), low, visibility)
    for _ in range(refinements):
        steps = _misalignment(degradation.sample(warp(cv2.INTER_LINEAR)), low, visibility)
        for coordinate, step in zip(places, steps, strict=True):
            coordinate += enlarge(step * degradation.scale, degradation.scale)
    return VirtualView(warp(cv2.INTER_CUBIC), visibility, depth_gap)


def _enlarge_flow(step: Image, scale: int) -> Flow:
    """Smooth within a surface, but never a blend of two surfaces, or of one and a hole."""
    blended, nearest = enlarge(step, scale), step.repeat(scale, 0).repeat(scale, 1)
    np.copyto(nearest, blended, where=cv2.absdiff(blended, nearest) < scale / 2)
    return nearest


def _match(low: Image, plane: Image, degradation: Degradation) -> Image:
    """Without depth, dense optical flow between the two views at low resolution takes its place."""
    height, width = low.shape
    rim = 0, max(0, _SMALLEST_FOR_FLOW - height), 0, max(0, _SMALLEST_FOR_FLOW - width)
    small = degradation.sample(plane)
    pair = low, _expose(small, small, low, np.ones_like(low))
    first, second = (cv2.copyMakeBorder(quantize(view), *rim, cv2.BORDER_REPLICATE) for view in pair)
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    matcher.setFinestScale(0)
    matcher.setVariationalRefinementIterations(0)
    flow = matcher.calc(first, second, None)  # type: ignore[call-overload]
    steps: Image = np.moveaxis(flow[:height, :width] * degradation.scale, 2, 0)
    return steps


def _expose(plane: Image, sampled: Image, low: Image, visibility: Image) -> Image:
    """`plane` under the gain and offset that give `sampled` the mean and contrast of `low`."""
    whole = cv2.erode((visibility > 0.99).astype(np.uint8), np.ones((3, 3), np.uint8))
    (own_mean, own_spread), (mean, spread) = (
        (figure.item() for figure in cv2.meanStdDev(view, mask=whole)) for view in (low, sampled)
    )
    gain = min((own_spread + 1) / (spread + 1), _MOST_GAIN)
    exposed: Image = gain * plane + (own_mean - gain * mean)
    return exposed


def _misalignment(sampled: Image, low: Image, visibility: Image) -> tuple[Image, Image]:
    """One damped Lucas-Kanade step, in low pixels: neither calibration nor depth is exact to a pixel."""
    error, both = low - sampled, low + sampled
    across, down = (cv2.Sobel(both, -1, *axes, ksize=1, scale=0.25) for axes in ((1, 0), (0, 1)))
    trust = visibility * _inliers(error, 4.5)
    xx, xy, yy, xe, ye = (
        smooth(trust * first * second, 5)
        for first, second in ((across, across), (across, down), (down, down), (across, error), (down, error))
    )
    xx, yy = xx + 2, yy + 2
    determinant = xx * yy - xy * xy
    return np.clip((yy * xe - xy * ye) / determinant, -1, 1), np.clip(
        (xx * ye - xy * xe) / determinant, -1, 1
    )


def _inliers(error: Image, tolerance: float) -> Image:
    weights: Array = tolerance**2 / (tolerance**2 + error * error)
    return weights
