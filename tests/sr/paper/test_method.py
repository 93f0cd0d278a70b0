"""The `paper` method through the Enhancer, and the worth of its parts."""

from contextlib import closing

import cv2
import numpy as np
import pytest
from skimage import data

from tests.scenes import BARREL, camera, photograph, room
from upsight import Enhancer, InputError, Reference
from upsight_common.degradation import Degradation
from upsight_common.geometry.pair import CameraPair
from upsight_common.images import psnr, quantize
from upsight_sink.sr.bicubic import bicubic
from upsight_sink.sr.paper import jpisr, zhou
from upsight_sink.sr.paper.rendering import VirtualView
from upsight_sink.sr.paper.synthesis import DEPTH_WEIGHT, similarity_mask
from upsight_sink.sr.runtime.workers import Workers, shared_workers

COLOUR = np.ascontiguousarray(data.astronaut()[60:204, 150:294, ::-1])
GREY = cv2.cvtColor(COLOUR, cv2.COLOR_BGR2GRAY)
HALF = Degradation(2, 1.0)
SHIFT = 6
SHIFTED = Reference(np.roll(GREY, -SHIFT, 1), np.full(GREY.shape, SHIFT, np.float32))


def gain(truth, degradation=HALF, noise=0.0, reference=None):
    low = degradation.shoot(truth, noise, np.random.default_rng(0))
    high = Enhancer(degradation.scale, "paper", degradation.blur, noise).enhance(low, reference)
    assert (high.shape, high.dtype) == (truth.shape, truth.dtype)
    return psnr(high, truth, degradation.scale) - psnr(
        bicubic(low, degradation.scale), truth, degradation.scale
    )


@pytest.fixture(scope="module")
def converging():
    """The truth, and a reference with both depths, from turned cameras of which one has a barrel lens."""
    size = 240, 180
    own, other = camera("low", size=size), camera("sharp", (0.3, 0.02, 0), (0, 0.1, 0.02), BARREL, size)
    (truth, low_depth), (image, depth) = (photograph(room(), view) for view in (own, other))
    return truth, Reference(image, None, CameraPair(own, other), low_depth, depth)


@pytest.mark.parametrize(
    ("degradation", "noise", "least"),
    [
        (HALF, 0, 4.5),
        (Degradation(2, 0.0), 0, 2),
        (Degradation(3, 1.6), 10, 1.4),
        (Degradation(4, 2.4), 20, 1.2),
        (Degradation(2, 4), 0, 5),
    ],
    ids=str,
)
def test_jpisr_beats_bicubic(degradation, noise, least):
    assert gain(GREY, degradation, noise) > least


@pytest.mark.parametrize("scale", [3, 4])
def test_a_camera_that_aliases_does_no_worse_than_bicubic(scale):
    assert gain(GREY, Degradation(scale, 0.0)) > 0


def test_a_side_too_long_to_warp_is_refused():
    with pytest.raises(InputError, match="32766"):
        gain(np.zeros((2, 32768), np.uint8), reference=Reference(GREY))


def test_colour_noise_goes_too():
    assert gain(COLOUR, noise=15) > 3.2


@pytest.mark.parametrize("factor", [257, 16])
def test_sixteen_bits_do_as_well_as_eight_however_few_are_used(factor):
    assert gain(COLOUR.astype(np.uint16) * factor) > gain(COLOUR) - 0.1


@pytest.mark.parametrize("part", ["gaussian_process", "rotations", "exact_e_step", "low_m_step"])
def test_every_part_of_jpisr_is_in_use(part):
    low = HALF.shoot(GREY[:72, :72], 10, np.random.default_rng(0)).astype(np.float32)
    whole, without = (
        jpisr.jpisr(low, HALF, 10.0, shared_workers(), parts)
        for parts in (jpisr.Parts(), jpisr.Parts(**{part: False}))
    )
    assert np.abs(whole - without).mean() > 0.05


@pytest.mark.parametrize("part", ["second_stage", "refinement", "deconvolution"])
def test_every_part_of_zhou_helps(part):
    askew = cv2.warpAffine(
        SHIFTED.image, np.array([[1, 0, 0], [0, 1, 0.6]]), (144, 144), flags=cv2.INTER_LANCZOS4
    )
    askew[40:90, 40:90] = 128
    askew = askew + np.random.default_rng(0).normal(0, 3, askew.shape)
    low, views = HALF.shoot(GREY).astype(np.float32), [(SHIFTED, askew.astype(np.float32))]
    whole, without = (
        psnr(zhou.zhou(low, HALF, 0.0, views, shared_workers(), parts), GREY, 2)
        for parts in (zhou.Parts(), zhou.Parts(**{part: False}))
    )
    assert whole > without


def test_what_the_reference_hides_is_found_elsewhere_in_the_picture():
    wall = np.tile(np.random.default_rng(0).integers(60, 200, (12, 12), np.uint8), (10, 10))
    disparity = np.zeros(wall.shape, np.float32)
    disparity[40:80, 40:80] = np.nan
    low, views = HALF.shoot(wall).astype(np.float32), [(Reference(wall, disparity), wall.astype(np.float32))]
    whole, nearby = (
        psnr(zhou.zhou(low, HALF, 0.0, views, shared_workers(), parts), wall, 44)
        for parts in (zhou.Parts(), zhou.Parts(whole_picture_search=False))
    )
    assert whole > nearby + 6


def test_the_depth_term_rejects_a_like_colour_at_another_depth():
    low, gap = np.full((20, 20), 90, np.float32), np.zeros((20, 20), np.float32)
    gap[:, 10:] = 5
    virtual = VirtualView(np.full((40, 40), 90, np.float32), np.ones_like(low), gap)
    mask = similarity_mask(low, HALF, virtual, 0.0, DEPTH_WEIGHT)
    assert mask[:, :9].all()
    assert not mask[:, 11:].any()
    assert similarity_mask(low, HALF, virtual, 0.0, 0.0).all()


@pytest.mark.parametrize("withheld", [(), ("depth",), ("low_depth",), ("depth", "low_depth")], ids=str)
def test_converging_cameras_with_either_depth_or_none(converging, withheld):
    truth, reference = converging
    assert gain(truth, reference=Reference(**vars(reference) | dict.fromkeys(withheld))) > gain(truth) + 3


@pytest.mark.parametrize("degradation", [HALF, Degradation(3, 1.6), Degradation(4, 2.0)], ids=str)
def test_a_reference_of_another_kind_and_exposure(degradation):
    dim = Reference(SHIFTED.image.astype(np.uint16) * 90 + 3000, SHIFTED.disparity)
    assert gain(COLOUR, degradation, reference=dim) > gain(COLOUR, degradation) + 6


def test_two_references_cover_for_each_other():
    halves = [Reference(SHIFTED.image.copy(), SHIFTED.disparity) for _ in range(2)]
    halves[0].image[:40], halves[1].image[-40:] = SHIFTED.image[-40:], SHIFTED.image[:40]
    assert gain(GREY, reference=halves) > max(gain(GREY, reference=half) for half in halves) + 1


@pytest.mark.parametrize(
    "wrong",
    [
        Reference(GREY[::-1], SHIFTED.disparity),
        Reference(GREY[::-1]),
        Reference(np.zeros_like(GREY)),
        Reference(SHIFTED.image, 40 - SHIFTED.disparity),
        Reference(SHIFTED.image, np.full((3, 3), np.nan)),
    ],
    ids=["upside down", "upside down without depth", "black", "wrong disparity", "unknown disparity"],
)
def test_a_wrong_reference_does_no_harm(wrong):
    assert gain(GREY, reference=wrong) > gain(GREY) - 0.1


@pytest.mark.parametrize(
    "reference", [None, SHIFTED, Reference(SHIFTED.image)], ids=["single", "depth", "matched"]
)
def test_the_number_of_workers_changes_nothing(reference):
    low, results = HALF.shoot(COLOUR, 5, np.random.default_rng(0)), []
    for count in (1, 3):
        with closing(Workers(count)) as workers:
            results.append(Enhancer(2, "paper", 1.0, 5.0, workers=workers).enhance(low, reference))
    np.testing.assert_array_equal(*results)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 3, 3), (7, 33), (3, 700)], ids=str)
def test_any_size_stride_and_disparity(shape, scale):
    rng = np.random.default_rng(0)
    size = shape[0] * scale, shape[1] * scale
    truth = quantize(rng.normal(128, 40, size + shape[2:]))
    low = np.asfortranarray(Degradation(scale, 1.0).shoot(truth)[::-1])[::-1]
    wild = np.where(
        rng.random(size) < 0.9, 0, rng.choice([np.nan, np.inf, -np.inf, -1e30, 1e30, -7, 4e4], size)
    )
    enhancer = Enhancer(scale, "paper", 1.0, 2.0)
    for reference in (
        None,
        Reference(truth[::-1][::-1]),
        Reference(truth, wild),
        Reference(truth[:1, :1], wild),
    ):
        high = enhancer.enhance(low, reference)
        assert high.shape == truth.shape
        assert abs(Degradation(scale, 1.0).sample(high).mean() - low.mean()) < 3


@pytest.mark.filterwarnings("error")
def test_wild_depth(converging):
    truth, reference = converging
    rng = np.random.default_rng(0)
    depth = reference.low_depth.values.copy()
    depth[60:80] = rng.choice([np.nan, np.inf, -np.inf, -2, 0, 1e-38, 3e38], depth[60:80].shape)
    assert gain(truth, reference=Reference(reference.image, None, reference.cameras, depth, depth[::-1])) > 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("level", [0, 77, 255])
def test_a_flat_picture_stays_flat(level):
    for reference in (None, np.full((40, 60), level, np.uint8)):
        assert (
            Enhancer(2, "paper", 1.0, 5.0).enhance(np.full((20, 30), level, np.uint8), reference) == level
        ).all()
