from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from tests.scenes import BARREL, FISHEYE, blotches, camera, photograph, room
from upsight_common.degradation import Degradation
from upsight_common.geometry.depth import Depth
from upsight_common.geometry.pair import CameraPair
from upsight_common.images import quantize
from upsight_sink.sr.reference import Reference

SHAPE = (180, 240)
RIGS = {
    "parallel": CameraPair(camera("a"), camera("b", (0.2, 0, 0))),
    "converging": CameraPair(
        camera("a", (-0.2, 0, 0), (0, -0.08, 0), BARREL),
        camera("b", (0.2, 0.05, 0.1), (0.02, 0.1, 0.03), BARREL),
    ),
    "other size": CameraPair(camera("a"), camera("b", (0, 0.2, 0), lens=FISHEYE, size=(640, 400), focal=0.6)),
}


@cache
def views(rig):
    return *photograph(room(), RIGS[rig].low), *photograph(room(), RIGS[rig].reference)


def halved(depth):
    return cv2.resize(depth, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def warp_error(reference, truth):
    """Median grey-level error of the reference warped by its flow, and the share of pixels that have one."""
    x, y = np.nan_to_num(reference.flow(SHAPE, 2), nan=-1e4) + np.indices(SHAPE, "f4")[::-1] * 2 + 0.5
    warped = cv2.remap(reference.image.astype("f4"), x, y, cv2.INTER_LINEAR, borderValue=np.nan)
    error = abs(warped - halved(truth.astype("f4")))
    return np.nanmedian(error), np.isfinite(error).mean()


@pytest.mark.parametrize("rig", RIGS)
@pytest.mark.parametrize("holder", ["low_depth", "depth"])
def test_flow_leads_to_the_same_point_with_either_views_depth(rig, holder):
    truth, own, image, other = views(rig)
    reference = Reference(image, cameras=RIGS[rig], **{holder: own if holder == "low_depth" else other})
    error, covered = warp_error(reference, truth)
    assert reference.has_geometry
    assert error < 2.5
    assert covered > 0.8


def test_every_convention_gives_the_same_flow():
    _, metres, image, other = views("parallel")
    pair, disparity = RIGS["parallel"], 432 * 0.2 / metres
    in_mm = replace(pair, reference=camera("b", (200, 0, 0)), metres=0.001)
    levels = quantize(255 * (1 / metres - 1 / 5) / (1 / 1.5 - 1 / 5))
    expected = Reference(image, disparity).flow(SHAPE, 2)
    for reference in [
        Reference(image, cameras=pair, low_depth=metres),
        Reference(image, cameras=in_mm, low_depth=quantize(1000 * metres, np.uint16)),
        Reference(image, cameras=pair, low_depth=Depth.of(levels, limits=(1.5, 5))),
        Reference(image, cameras=pair, low_depth=metres[2::5, 2::5]),
        Reference(image, low_depth=Depth.of(disparity, "disparity")),
        Reference(image, depth=Depth.of(432 * 0.2 / other, "disparity")),
    ]:
        assert np.nanpercentile(abs(reference.flow(SHAPE, 2) - expected), 98) < 0.15


def test_inverse_depth_may_hold_the_worlds_z():
    truth, own, image, _ = views("converging")
    pair = replace(RIGS["converging"], world_depth=True)
    rays = pair.low.rays(*np.indices(own.shape, float)[::-1])
    world_z = np.einsum("j,jhw->hw", pair.low.rotation[:, 2], rays) * own + pair.low.position[2]
    depth = Depth.of(quantize(255 * (1 / world_z - 1 / 5) / (1 / 1.5 - 1 / 5)), limits=(1.5, 5))
    assert warp_error(Reference(image, cameras=pair, low_depth=depth), truth)[0] < 2.5
    assert warp_error(Reference(image, cameras=RIGS["converging"], low_depth=depth), truth)[0] > 4


def test_holes_are_unknown_until_the_other_view_fills_them():
    _, own, image, other = views("parallel")
    holed = own.copy()
    holed[20:60, 300:340] = 0
    reference = Reference(image, cameras=RIGS["parallel"], low_depth=holed)
    assert np.isnan(reference.flow(SHAPE, 2)[0]).sum() == 400
    filled = replace(reference, depth=other).flow(SHAPE, 2)
    np.testing.assert_allclose(filled, replace(reference, low_depth=own).flow(SHAPE, 2), atol=0.1)


@pytest.mark.parametrize("known", ["low", "reference", "disparity"])
def test_rendered_depth_has_a_hole_where_the_panel_hides_the_wall(known):
    _, metres, image, other = views("parallel")
    given = {
        "low": {"low_depth": metres},
        "reference": {"depth": other},
        "disparity": {"disparity": 86.4 / metres},
    }
    own, rendered = Reference(image, cameras=RIGS["parallel"], **given[known]).depths(SHAPE, 2)
    assert np.nanpercentile(abs(own - halved(86.4 / metres)), 95) < 0.1
    assert np.nanpercentile(abs(own - rendered), 95) < 0.1
    # The panel's left edge is at column 78, and its parallax is 10 columns more than the wall's.
    assert np.isnan(rendered[90, 70:76]).all()
    assert np.isfinite(rendered[90, 20:66]).all()
    assert np.isfinite(rendered[90, 80:238]).all()


def test_metric_depth_without_cameras_is_no_geometry():
    _, own, image, _ = views("parallel")
    assert not Reference(image, low_depth=own).has_geometry
    assert not Reference(image, cameras=RIGS["parallel"]).has_geometry


def test_contradictions_are_named_and_a_right_rig_passes():
    truth, own, image, other = views("converging")
    pair, low = RIGS["converging"], Degradation(2, 1).shoot(truth)
    swapped = CameraPair(pair.reference, pair.low)
    bumped = CameraPair(pair.low, camera("b", (0.2, 0.05, 0.1), (0.1, 0.1, 0.03), BARREL))

    def verdict(image=image, **geometry):
        return Reference(image, **geometry).contradiction(low, 2)

    assert verdict(cameras=pair, low_depth=own) is None
    assert verdict(cameras=pair, depth=other) is None
    assert verdict(quantize(blotches(7, 480))[:360], cameras=pair, low_depth=own) is None
    assert "swapped" in verdict(cameras=swapped)
    assert "swapped" in verdict(cameras=swapped, low_depth=own)
    assert "1000 times too far" in verdict(cameras=pair, low_depth=own * 1000)
    assert "100 times too near" in verdict(cameras=pair, depth=other / 100)
    assert "has moved" in verdict(cameras=bumped, low_depth=own)
    assert "rectified" in verdict(disparity=86.4 / own)


@pytest.mark.parametrize(("factor", "words"), [(-1, "wrong sign"), (0.25, "multiplied by 4")])
def test_wrong_disparity_is_named(factor, words):
    truth, own, image, _ = views("parallel")
    low = Degradation(2, 1).shoot(truth)
    assert Reference(image, 86.4 / own).contradiction(low, 2) is None
    assert words in Reference(image, factor * 86.4 / own).contradiction(low, 2)
