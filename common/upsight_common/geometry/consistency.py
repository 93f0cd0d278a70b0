"""Whether a calibration and its depth agree with the images, and if not, the likely reason."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from upsight_common.geometry.depth import Depth
from upsight_common.geometry.keypoints import match_keypoints, working_zoom
from upsight_common.geometry.pair import CameraPair, views
from upsight_common.images import Image

FEWEST_MATCHES = 25
TOLERANCE = 0.012
"""Of the image's width. Matching mends smaller errors, which every calibration has."""


@dataclass(frozen=True)
class _Fit:
    share: float
    """Of the matches, those that the cameras can explain at some depth."""
    depth_share: float = 1.0
    """Those that the depth map explains too."""
    factor: float = 1.0
    """Parallax in the images over parallax in the depth map, if one factor reconciles them."""


def contradiction(
    low: Image,
    scale: int,
    reference: Image,
    cameras: CameraPair,
    low_depth: Depth | None = None,
    reference_depth: Depth | None = None,
) -> str | None:
    """A sentence for the user, or None if all agrees or the images share too little to tell."""
    here, there = matches(low, scale, reference)
    if len(here) < FEWEST_MATCHES:
        return None
    depth = low_depth or reference_depth

    def fit(pair: CameraPair) -> _Fit:
        view = views(pair, low.shape[:2], scale, reference.shape[1::-1])
        transfer, start, end = (view.outward, here, there)
        if low_depth is None and reference_depth is not None:
            transfer, start, end = (view.inward, there, here)
        assert transfer.target.size is not None
        tolerance = TOLERANCE * transfer.target.size[0]
        found, miss = transfer.triangulate(start, end)
        found *= view.parallax
        is_disparity = depth is not None and depth.unit == "disparity"
        possible = (miss < tolerance) & (is_disparity | (found > -tolerance / 2))
        stated = transfer.at(view.nearness(depth, transfer), start) * view.parallax if depth else found
        known = possible & np.isfinite(stated) & (stated != 0)
        if known.sum() < FEWEST_MATCHES:
            return _Fit(possible.mean())
        found, stated = found[known], stated[known]
        factor = float(np.median(found / stated))

        def agreeing(times: float) -> float:
            return float(np.mean(abs(found - times * stated) < tolerance / 2 + 0.15 * abs(found)))

        return _Fit(possible.mean(), agreeing(1), factor if agreeing(factor) > 0.7 else math.nan)

    given = fit(cameras)
    if given.share > 0.9 and given.depth_share > 0.5:
        return None
    if depth is not None and depth.unit == "disparity":
        return _about_disparity(given)
    swapped = fit(replace(cameras, low=cameras.reference, reference=cameras.low))
    explains_more = swapped.share > given.share + 0.15 or swapped.depth_share > given.depth_share + 0.4
    if explains_more and swapped.share > max(0.7, given.share - 0.02):
        return (
            f"the cameras look swapped: the low-resolution frame fits camera {cameras.reference.name} "
            f"and the reference fits camera {cameras.low.name}"
        )
    if given.share < 0.4:
        return (
            f"the calibration of cameras {cameras.low.name} and {cameras.reference.name} fits only "
            f"{given.share:.0%} of the points that the images share: check the cameras' order, whether "
            "the images are raw or rectified, and whether a camera has moved"
        )
    return _about_distance(given) if given.depth_share < 0.3 else None


def _about_disparity(fit: _Fit) -> str | None:
    if fit.share < 0.4:
        return "disparity needs rectified images, but the points that these share lie in different rows"
    if fit.depth_share >= 0.3:
        return None
    if fit.factor < 0:
        return (
            "the disparity has the wrong sign, or the views are swapped: x in the reference = x - disparity"
        )
    if fit.factor > 0:
        return (
            f"the disparity's unit looks wrong: it fits if multiplied by {fit.factor:.3g} into output pixels"
        )
    return "the disparity does not fit the images"


def _about_distance(fit: _Fit) -> str:
    if not fit.factor > 0:
        return "the depth does not fit the images: check which view it belongs to, its unit and its range"
    times, way = (fit.factor, "far") if fit.factor > 1 else (1 / fit.factor, "near")
    return (
        f"a unit of length looks wrong: the depth puts the scene {float(f'{times:.2g}'):g} times too {way} "
        "for the calibration. Check the unit of the depth and the unit of the calibration"
    )


def matches(low: Image, scale: int, reference: Image) -> tuple[Image, Image]:
    """Points that both images show and that agree on some rig, as (count, 2) output pixels in each."""
    here, there = match_keypoints(low, scale, reference)
    if len(here) < FEWEST_MATCHES:
        return here[:0], there[:0]
    model, agree = cv2.findFundamentalMat(here, there, cv2.FM_RANSAC, 2 * scale / working_zoom(low), 0.999)
    return (here[:0], there[:0]) if model is None else (here[agree.ravel() > 0], there[agree.ravel() > 0])
