"""Unchanged regions are reused and large frames go in windows, and neither shows."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from tests.sr.neural.regions import pixels_of, scattered
from tests.sr.photographs import h264, photograph
from upsight_common.degradation import Degradation
from upsight_common.media.frame import VideoFrame
from upsight_common.media.shrinking import shrunk
from upsight_sink.sr.enhancer import Enhancer
from upsight_sink.sr.method import Observation
from upsight_sink.sr.neural import windows
from upsight_sink.sr.neural.changes import Changes
from upsight_sink.sr.neural.region import REACH
from upsight_sink.sr.noise import Noise
from upsight_sink.sr.runtime.vectors import LANES

SCENE = cv2.resize(photograph(colour=True), (251, 203), interpolation=cv2.INTER_AREA)
KINDS = {
    "grey": lambda image: VideoFrame.of(image[..., 1].copy()),
    "bgr": VideoFrame.of,
    "bgr16": lambda image: VideoFrame.of(image.astype(np.uint16) * 257),
    "yuv": lambda image: VideoFrame.of(image).to_planar(),
}


def with_walker(scene, step):
    scene = scene.copy()
    cv2.circle(scene, (40 + 13 * step, 60 + 7 * step), 14, (20, 200, 240), -1, cv2.LINE_AA)
    return scene


def largest_difference(first, second):
    unit = 257 if first.layout.format == "bgr16" else 1
    return max(cv2.absdiff(*planes).max() for planes in zip(first.planes, second.planes, strict=True)) / unit


def observed(image, coding_error=0.0):
    return Observation(VideoFrame.of(image), 1.0, Degradation(2, 1.0), Noise(coding_error=coding_error))


@pytest.mark.parametrize("size", [(1, 1), (70, 201)])
def test_distances(size):
    region = scattered(size, share=0.01 if size[0] > 1 else 1)
    padded = region.wanted.repeat(LANES, 1)
    nearest = ndimage.distance_transform_cdt(~padded).reshape(size[0], -1, LANES).min(2)
    within = nearest <= REACH
    assert_array_equal(region.distances[within], nearest[within])
    assert (region.distances[~within] >= REACH).all()
    assert (region.distances[nearest > REACH + LANES] > REACH).all()


def test_flipped_and_halved_regions_cover_the_same_pixels():
    region = scattered((37, 203), share=0.1)
    assert (pixels_of(region.flipped((0, 1))) >= pixels_of(region)[::-1, ::-1]).all()
    assert (pixels_of(region.halved).repeat(2, 0).repeat(2, 1)[:37, :203] >= pixels_of(region)).all()


def test_only_what_surrounds_a_change_is_restored():
    changes, changed = Changes(), SCENE.copy()
    changed[100, 100, 0] += 1
    assert changes.since_restored(observed(SCENE), False).is_whole
    assert changes.since_restored(observed(SCENE), False).is_empty
    wanted = pixels_of(changes.since_restored(observed(changed), False))
    assert wanted[97:104, 97:104].all()
    assert wanted.mean() < 0.03


def test_a_slow_fade_is_never_left_behind():
    changes, speckle = Changes(), np.random.default_rng(0).random(SCENE.shape[:2])
    shown, skipped = np.zeros(speckle.shape), 0
    for step in range(200):
        image = (speckle + 50 + step / 20).astype(np.uint8)
        wanted = pixels_of(changes.since_restored(observed(image, 0.8), True))
        shown, skipped = np.where(wanted, image, shown), skipped + (~wanted).mean()
        assert abs(shown - image).max() <= 2
        assert abs(shown - image).mean() < 1.3
    assert skipped > 100


@pytest.mark.parametrize(
    ("kind", "method", "scale"),
    [("grey", "best", 2), ("bgr", "live", 2), ("bgr16", "live", 2), ("yuv", "live", 2), ("yuv", "live", 3)],
)
def test_a_passer_by_leaves_no_trace(kind, method, scale):
    reusing, fresh = (Enhancer(scale, method, blur=scale / 2.5, noise=0) for _ in range(2))
    for step in range(5):
        last = reusing.restore(frame := KINDS[kind](with_walker(SCENE, step))).frame
    assert largest_difference(last, fresh.restore(frame).frame) <= 3


def test_reuse_costs_h264_no_quality(monkeypatch):
    scene = photograph(colour=True)
    truths = [with_walker(scene, step) for step in range(8)]
    codec = h264(26)
    lows = [codec(shrunk(VideoFrame.of(truth).to_planar(), 2)) for truth in truths]

    def quality():
        enhancer = Enhancer(2)
        highs = [enhancer.restore(low).frame.to_image() for low in lows]
        return np.mean([cv2.PSNR(high, truth) for high, truth in zip(highs, truths, strict=True)])

    with_reuse = quality()
    monkeypatch.setattr("upsight_sink.sr.neural.changes._TOLERANCE", 0)
    monkeypatch.setattr("upsight_sink.sr.neural.changes._SMOOTH", -1)
    assert 0 < abs(quality() - with_reuse) < 0.05


@pytest.mark.parametrize(("crf", "least_gain"), [(12, 0), (36, 0.2)])
def test_scale_1_takes_out_codec_damage_and_leaves_fine_video(crf, least_gain):
    codec, enhancer = h264(crf), Enhancer(1)
    for step in range(3):
        truth = VideoFrame.of(with_walker(photograph(colour=True), step)).to_planar()
        cleaned = enhancer.restore(coded := codec(truth)).frame
    assert abs(coded.qp - crf) < 7
    before, after = (cv2.PSNR(each.planes[0], truth.planes[0]) for each in (coded, cleaned))
    assert after >= before + least_gain
    assert_allclose(cleaned.planes[1:], coded.planes[1:], atol=2)


def test_the_caller_may_draw_on_a_result_and_reuse_its_buffer():
    enhancer, buffer = Enhancer(2, blur=1, noise=0), SCENE.copy()
    first = enhancer.enhance(buffer)
    kept, first[:] = first.copy(), 0
    assert_array_equal(enhancer.enhance(buffer), kept)
    buffer[:] = with_walker(SCENE, 0)
    assert cv2.absdiff(enhancer.enhance(buffer), kept).max() > 50


@pytest.mark.parametrize(("kind", "method"), [("yuv", "live"), ("grey", "best")])
def test_windows_leave_no_seam(monkeypatch, kind, method):
    frame = KINDS[kind](np.vstack([SCENE, SCENE[::-1], SCENE])[:, :65].copy())
    at_once = Enhancer(2, method).restore(frame).frame
    monkeypatch.setattr(windows, "_MOST_PIXELS", 1)
    assert largest_difference(Enhancer(2, method).restore(frame).frame, at_once) == 0


def test_each_window_is_denoised_over_time(monkeypatch):
    truth, rng = np.vstack([SCENE, SCENE[::-1]] * 2)[:, :128, 1], np.random.default_rng(0)
    lows = [Degradation(2, 1).shoot(truth, 15, rng) for _ in range(5)]

    def last_quality():
        enhancer = Enhancer(2, blur=1, noise=15)
        return [cv2.PSNR(enhancer.enhance(low), truth) for low in lows][-1]

    at_once = last_quality()
    monkeypatch.setattr(windows, "_MOST_PIXELS", 1)
    assert last_quality() > at_once - 0.1
