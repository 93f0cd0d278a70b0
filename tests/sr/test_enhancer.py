"""The promises of `Enhancer`, through its public name, on real images."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest

import upsight
from tests.sr.photographs import HALF, THIRD, both_kinds, gain, h264, learned, photograph, shoot, stereo
from upsight_common.degradation import SCALES, Degradation
from upsight_common.images import psnr, quantize
from upsight_common.media.frame import Colour, VideoFrame
from upsight_sink.sr import tiles
from upsight_sink.sr.runtime.workers import Workers


def stereo_gain(reference, disparity=None, noise=0, method="live"):
    truth = stereo()[0]
    low, enhancer = shoot(HALF, truth, noise), upsight.Enhancer(2, method, 1.0, noise)
    return gain(enhancer.enhance(low, reference, disparity), low, truth), enhancer.report.guidance


@learned
@both_kinds
@pytest.mark.parametrize("scale", SCALES)
def test_noisy_pictures_gain(method, colour, scale):
    truth = photograph(colour)
    low = shoot(Degradation(scale, scale / 2), truth, 10)
    assert (
        gain(upsight.Enhancer(scale, method, scale / 2, 10).enhance(low), low, truth)
        > {2: 2.5, 3: 1.7, 4: 1.3}[scale]
    )


@learned
def test_a_reference_adds_to_what_one_view_gives(method):
    _, reference, disparity = stereo()
    alone, matched, placed = (
        stereo_gain(*given, method=method) for given in ([None], [reference], [reference, disparity])
    )
    assert (alone[1], matched[1], placed[1]) == ("single", "matched", "depth")
    assert matched[0] > alone[0] + 1.5
    assert placed[0] > alone[0] + 2


def turned(image, degrees, zoom):
    warp = cv2.getRotationMatrix2D((image.shape[1] / 2, image.shape[0] / 2), degrees, zoom)
    return cv2.warpAffine(image, warp, image.shape[::-1], flags=cv2.INTER_LANCZOS4)


FAULTS = {
    "darker": lambda view, disparity: ((view * 0.5).astype(np.uint8), disparity),
    "16 bits and colour": lambda view, disparity: (np.dstack([view.astype(np.uint16) * 4] * 3), disparity),
    "calibration off": lambda view, disparity: (np.roll(view, 2, 0), disparity + 3),
    "holes": lambda view, disparity: (
        view,
        np.where(np.indices(view.shape).sum(0) % 40 < 9, np.nan, disparity),
    ),
    "small depth": lambda view, disparity: (view, disparity[2::4, 2::4]),
    "no depth known": lambda view, disparity: (view, disparity * np.nan),
    "wrong depth": lambda view, disparity: (view, -disparity),
    "rolled": lambda view, _: (turned(view, 4, 1), None),
    "narrower lens": lambda view, _: (turned(view, 0, 1.35), None),
    "larger": lambda view, _: (
        cv2.resize(view, None, fx=1.5, fy=1.5, interpolation=cv2.INTER_LANCZOS4),
        None,
    ),
    "a pixel larger": lambda view, _: (np.pad(view, (0, 1), "edge"), None),
    "far to the side": lambda view, _: (np.roll(view, -60, 1), None),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_an_imperfect_reference_still_helps(fault):
    assert stereo_gain(*FAULTS[fault](*stereo()[1:]))[0] > stereo_gain(None)[0] + 0.4


@pytest.mark.parametrize("noise", [0, 10])
@pytest.mark.parametrize("with_depth", [False, True])
def test_a_wrong_reference_is_left_out(with_depth, noise):
    _, reference, disparity = stereo()
    assert stereo_gain(reference[::-1], disparity if with_depth else None, noise) == stereo_gain(
        None, noise=noise
    )


def test_a_reference_that_covers_little_costs_the_rest_nothing():
    truth, reference, disparity = stereo()
    low, part = shoot(HALF, truth), reference.copy()
    part[100:] = 128
    helped, alone = (
        upsight.Enhancer(2, blur=1, noise=0).enhance(low, *given) for given in ((part, disparity), ())
    )
    assert psnr(helped[:90], truth[:90]) > psnr(alone[:90], truth[:90]) + 0.5
    assert psnr(helped[110:], truth[110:]) > psnr(alone[110:], truth[110:]) - 0.1


def test_two_references_make_up_for_each_other():
    _, reference, disparity = stereo()
    top, bottom = reference.copy(), reference.copy()
    top[144:], bottom[:144] = 128, 128
    views = [upsight.Reference(view, disparity) for view in (top, bottom)]
    assert stereo_gain(views)[0] > max(stereo_gain(view)[0] for view in views) + 0.5


def test_reference_use_shows_where_the_reference_agreed():
    truth, reference, disparity = stereo()
    enhancer, half = upsight.Enhancer(2, blur=1, noise=0), reference.copy()
    half[144:] = half[:143:-1]
    enhancer.enhance(shoot(HALF, truth), half, disparity)
    use = enhancer.reference_use()
    assert use[:70].mean() > 3 * use[74:].mean()
    enhancer.enhance(shoot(HALF, truth))
    assert enhancer.reference_use() is None


def last_of(frames, enhancer):
    return [enhancer.enhance(shoot(THIRD, frame, 10, seed)) for seed, frame in enumerate(frames)][-1]


@both_kinds
@pytest.mark.parametrize(("step", "least"), [(0, 1.2), (2, 0.4)], ids=["fixed", "panning"])
def test_earlier_frames_clean_the_next(colour, step, least):
    frames = [photograph(colour)[:, step * n :][:, :240] for n in range(10)]
    merged, alone = (last_of(clip, upsight.Enhancer(3, blur=1.6, noise=10)) for clip in (frames, frames[-1:]))
    assert psnr(merged, frames[-1]) > psnr(alone, frames[-1]) + least


def test_something_that_leaves_leaves_no_ghost():
    scene, visited = photograph(), photograph().copy()
    visited[60:120, 60:120] = stereo()[0][:60, :60]
    merged, alone = (
        last_of(clip, upsight.Enhancer(3, blur=1.6, noise=10)) for clip in ([visited] * 8 + [scene], [scene])
    )
    place = np.s_[54:126, 54:126]
    assert psnr(merged[place], scene[place]) > psnr(alone[place], scene[place]) - 0.7


@pytest.mark.parametrize("event", ["cut", "reset", "size"])
def test_nothing_is_left_of_another_scene(event):
    enhancer, low = upsight.Enhancer(3), shoot(THIRD, photograph(), 10, 99)
    before = {"cut": stereo()[0][:240, :288], "reset": photograph(), "size": photograph()[:210]}[event]
    last_of([before] * 3, enhancer)
    if event == "reset":
        enhancer.reset()
    np.testing.assert_array_equal(enhancer.enhance(low), upsight.Enhancer(3).enhance(low))


@learned
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("value", [0, 37, 128, 255, (200, 30, 90)], ids=str)
def test_a_flat_picture_stays_flat(method, scale, value):
    low = np.full((40, 50, *np.shape(value)), value, np.uint8)
    assert (upsight.Enhancer(scale, method).enhance(low) == value).all()


@pytest.mark.parametrize("level", [257, 16], ids=["16 bits", "12 bits"])
def test_sixteen_bits_gain_as_eight_do(level):
    truth = photograph(True).astype(np.uint16) * level
    low = shoot(HALF, truth)
    high = upsight.Enhancer(2, blur=1).enhance(low)
    assert high.dtype == np.uint16
    assert gain(high, low, truth) > 3


@learned
@pytest.mark.parametrize("size", [(1, 1), (1, 40), (37, 1), (2, 3), (33, 65)], ids=str)
@pytest.mark.parametrize("wild", [None, np.nan, -np.inf, -1e5, 3e38])
def test_any_size_stride_and_depth(method, size, wild):
    rng, enhancer = np.random.default_rng(0), upsight.Enhancer(3, method, noise=8)
    low = rng.integers(256, size=(2 * size[0], size[1], 4), dtype=np.uint8)[::-2, :, :3]
    disparity = None if wild is None else np.where(rng.random(size) < 0.5, wild, 1.0)
    for reference in (low.repeat(3, 0).repeat(3, 1), low[:1, :1], low[:1, :, 0]):
        high = enhancer.enhance(low, reference, disparity)
        assert (high.shape, high.dtype) == ((3 * size[0], 3 * size[1], 3), np.uint8)


@learned
def test_the_result_does_not_depend_on_the_workers(method):
    truth, reference, disparity = stereo(True)
    results = []
    for count in (1, 3):
        enhancer = upsight.Enhancer(2, method, workers=Workers(count))
        helpers = [(reference, disparity), (reference,), ()]
        results.append(
            [enhancer.enhance(shoot(HALF, truth, 6, n), *given) for n, given in enumerate(helpers)]
        )
    np.testing.assert_array_equal(*results)


def padded(frame):
    """As a decoder hands it over."""
    planes = [np.pad(plane, ((0, 0), (0, 7)))[:, :-7] for plane in frame.planes]
    for plane in planes:
        plane.flags.writeable = False
    return VideoFrame(tuple(planes), frame.layout)


@pytest.mark.parametrize("method", ["live", "bicubic"])
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("colour", [Colour(), Colour("bt709"), Colour("bt601", True)], ids=str)
def test_yuv_is_restored_as_well_as_bgr(method, scale, colour):
    truth = stereo(True)[0][: 57 * scale, : 71 * scale]
    low = VideoFrame.of(shoot(Degradation(scale, scale / 2), truth), Fraction(40, 33)).to_planar(colour)
    create = partial(upsight.Enhancer, scale, method, scale / 2, 0)
    direct = create().restore(padded(low)).frame
    detour = VideoFrame.of(create().enhance(low.to_image())).to_planar(colour)
    wanted = VideoFrame.of(truth, Fraction(40, 33)).to_planar(colour)
    assert direct.layout == wanted.layout
    for ours, theirs, true in zip(direct.planes, detour.planes, wanted.planes, strict=True):
        assert psnr(ours, true) > psnr(theirs, true) - 0.15


def test_a_yuv_reference_helps_and_its_use_is_given_on_request():
    truth, reference, disparity = stereo(True)
    low, wanted = (VideoFrame.of(image).to_planar() for image in (shoot(HALF, truth), truth))
    references = [upsight.Reference(padded(VideoFrame.of(reference).to_planar()), disparity)]
    helped = upsight.Enhancer(2, blur=1).restore(low, references, explain=True)
    alone = upsight.Enhancer(2, blur=1).restore(low)
    assert psnr(helped.frame.planes[0], wanted.planes[0]) > psnr(alone.frame.planes[0], wanted.planes[0]) + 2
    assert (helped.report.guidance, helped.reference_use.shape) == ("depth", low.planes[0].shape)
    assert upsight.Enhancer(2).restore(low, references).reference_use is None


@pytest.mark.parametrize("method", ["live", "paper", "bicubic"])
@pytest.mark.parametrize("crf", [None, 20])
def test_scale_one_passes_a_clean_or_finely_coded_frame_as_it_is(method, crf):
    frame = VideoFrame.of(photograph(True)).to_planar()
    frame = h264(crf)(frame) if crf else frame
    assert upsight.Enhancer(1, method).restore(frame).frame is frame


@pytest.mark.parametrize("planar", [False, True], ids=["bgr", "yuv"])
def test_scale_one_cleans_noise(planar):
    truth = photograph(True)[:151, :201]
    noisy = VideoFrame.of(quantize(truth + np.random.default_rng(0).normal(0, 12, truth.shape)))
    noisy = noisy.to_planar() if planar else noisy
    cleaned = upsight.Enhancer(1).restore(noisy).frame
    assert cleaned.layout == noisy.layout
    assert psnr(cleaned.to_image(), truth) > psnr(noisy.to_image(), truth) + 4


def test_threads_may_share_an_enhancer():
    lows = [shoot(HALF, image) for image in (photograph(), 255 - photograph())] * 10
    enhancer = upsight.Enhancer(2, blur=1, noise=0)
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_array_equal(
            list(pool.map(enhancer.enhance, lows)), [enhancer.enhance(low) for low in lows]
        )


@pytest.mark.parametrize(("method", "scale"), [("live", 2), ("live", 3), ("best", 2), ("bicubic", 3)])
@pytest.mark.parametrize("planar", [False, True], ids=["bgr", "yuv"])
def test_tiles_leave_no_seam(method, scale, planar, monkeypatch):
    low = VideoFrame.of(stereo(True)[0][:171, :45].copy())
    low = low.to_planar() if planar else low
    whole = upsight.Enhancer(scale, method).restore(low)
    monkeypatch.setattr(tiles, "MOST_AT_ONCE", 20_000)
    tiled = upsight.Enhancer(scale, method).restore(low)
    assert (tiled.frame.layout, tiled.report) == (whole.frame.layout, whole.report)
    np.testing.assert_equal(tiled.frame.planes, whole.frame.planes)


@pytest.mark.parametrize("method", ["live", "paper"])
@pytest.mark.parametrize("with_depth", [False, True])
def test_tiles_use_the_reference(method, with_depth, monkeypatch):
    given = stereo()[1 : 2 + with_depth]
    whole = stereo_gain(*given, method=method)
    monkeypatch.setattr(tiles, "MOST_AT_ONCE", 140_000)
    assert stereo_gain(*given, method=method) == (pytest.approx(whole[0], abs=0.4), whole[1])


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def test_a_dropped_enhancer_gives_its_memory_back():
    low, enhancer = cv2.resize(photograph(True), (480, 270)), upsight.Enhancer(4, noise=5)
    enhancer.enhance(low)
    held = resident_megabytes()
    del enhancer
    assert resident_megabytes() < held - 25


LOW = np.zeros((8, 8), np.uint8)


@pytest.mark.parametrize(
    ("settings", "given", "words"),
    [
        ({"scale": 5}, (LOW,), "scale"),
        ({"method": "magic"}, (LOW,), "live"),
        ({"blur": 1.9}, (LOW,), "blur at scale 2 .* 1.8"),
        ({"blur": float("nan")}, (LOW,), "blur"),
        ({"noise": -1}, (LOW,), "noise"),
        ({"noise": "5"}, (LOW,), "noise"),
        ({}, (None,), "NumPy array"),
        ({}, (LOW.astype(float),), "uint8"),
        ({}, (np.zeros((8, 8, 4), np.uint8),), "BGR"),
        ({}, (LOW[:0],), "BGR"),
        ({}, (LOW, None, LOW), "disparity needs"),
        ({}, (LOW, "right.png"), "reference must"),
        ({}, (LOW, LOW, LOW[0]), "disparity must"),
    ],
)
def test_bad_input_is_named(settings, given, words):
    with pytest.raises(upsight.InputError, match=words):
        upsight.Enhancer(**settings).enhance(*given)


def test_cached_kernels_load_without_scipy():
    """Some of NumPy's methods in a kernel would have Numba import it, which takes a sixth of a start."""
    program = (
        "import sys, numpy, upsight; upsight.Enhancer().enhance(numpy.eye(64, dtype='u1'));"
        "print('scipy.linalg' in sys.modules)"
    )
    runs = [subprocess.check_output([sys.executable, "-c", program], text=True) for _ in range(2)]
    assert runs[1] == "False\n"


def test_kernels_are_cached_away_from_the_source_and_need_no_pytorch(tmp_path):
    program = (
        "import sys, numpy; from upsight_sink.sr.neural import planes; import upsight_sink.sr.neural.method;"
        "planes.to_planes(numpy.zeros((1, 2, 2)));"
        "print(len(planes._extend_all.stats.cache_hits), 'torch' in sys.modules)"
    )
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "NUMBA_CACHE_DIR": ""}
    runs = [
        subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) for _ in range(2)
    ]
    assert runs == ["0 False\n", "1 False\n"]
    assert list(tmp_path.glob("upsight/**/*.nbc"))
