"""Snapshots, and the promise that neither they nor references invent anything."""

import cv2
import numpy as np
import pytest

import upsight
from tests.sr.photographs import h264, photograph, stereo
from upsight_common.degradation import Degradation
from upsight_common.images import psnr, quantize
from upsight_common.media.frame import Colour, VideoFrame
from upsight_sink.sr.neural.snapshot.tracking import Tracker


def substream(truths, scale, crf=22):
    codec = h264(crf)
    shrunk = (
        cv2.resize(truth, None, fx=1 / scale, fy=1 / scale, interpolation=cv2.INTER_AREA) for truth in truths
    )
    return [codec(VideoFrame.of(low)) for low in shrunk]


def last_of(lows, scale, snapshot=None):
    enhancer = upsight.Enhancer(scale)
    return [
        enhancer.restore(low, snapshot=None if n else snapshot, explain=True) for n, low in enumerate(lows)
    ][-1]


def gain_from(snapshot, lows, truth, place=np.s_[:]):
    helped, alone = (last_of(lows, len(truth) // lows[0].layout.height, given) for given in (snapshot, None))
    return psnr(helped.frame.to_image()[place], truth[place]) - psnr(
        alone.frame.to_image()[place], truth[place]
    )


@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("kind", ["grey", "bgr", "yuv"])
@pytest.mark.parametrize(("step", "least"), [(0, 4), (3, 2)], ids=["fixed", "panning"])
def test_later_frames_draw_on_the_snapshot(scale, kind, step, least):
    truths = [stereo(kind != "grey")[0][:180, step * n :][:, :252].copy() for n in range(6)]
    lows = [low.to_packed() if kind == "bgr" else low for low in substream(truths, scale)]
    assert gain_from(truths[0], lows, truths[-1], np.s_[:, :230]) > least


KINDS = {
    "larger and squeezed": lambda image: cv2.resize(image, (500, 330), interpolation=cv2.INTER_LANCZOS4),
    "another matrix": lambda image: VideoFrame.of(image).to_planar(Colour("bt709", True)),
    "16 bits": lambda image: image.astype(np.uint16) * 257,
    "darker": lambda image: cv2.convertScaleAbs(image, alpha=0.85),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_snapshot_of_another_kind_helps(kind):
    truth = photograph(True)
    assert gain_from(KINDS[kind](truth), substream([truth] * 2, 4), truth) > 3


def test_a_snapshot_of_something_else_does_no_harm():
    truth = photograph(True)
    assert gain_from(truth[::-1].copy(), substream([truth] * 2, 2), truth) > -0.1


def test_a_visitor_leaves_no_ghost_and_is_not_covered():
    empty, visited = photograph(True), photograph(True).copy()
    visited[60:120, 60:120] = stereo(True)[0][:60, :60]
    for then, now in (empty, visited), (visited, empty):
        lows = substream([then, then, now, now], 4)
        assert gain_from(then, lows, now, np.s_[60:120, 60:120]) > -0.1
        result = last_of(lows, 4, then)
        assert result.report.guidance == "snapshot"
        assert result.reference_use[18:27, 18:27].mean() < 25 < 200 < result.reference_use[40:].mean()


def with_visitor(scene, left):
    visited = scene.copy()
    visited[60:160, left : left + 60] = stereo(scene.ndim == 3)[0][:100, :60]
    return visited


def shown(truths, snapshots, scale=4, kind=VideoFrame.to_planar):
    """The frames that come out, if those whose numbers are in `snapshots` bring one."""
    enhancer, lows = upsight.Enhancer(scale), map(kind, substream(truths, scale))
    return [
        enhancer.restore(low, snapshot=truths[n] if n in snapshots else None).frame.to_image()
        for n, low in enumerate(lows)
    ]


@pytest.mark.parametrize(("step", "light"), [(0, 1), (0, 0.93), (2, 1)], ids=["fixed", "dusk", "panning"])
def test_what_a_visitor_uncovers_is_sharp_though_the_last_snapshots_hid_it(step, light):
    views = (stereo(True)[0][:240, 100 + step * n :][:, :360] for n in range(6))
    truths = [cv2.convertScaleAbs(view, alpha=light**n) for n, view in enumerate(views)]
    truths[3:5] = with_visitor(truths[3], 90), with_visitor(truths[4], 100)
    remembered, forgotten = (
        psnr(shown(truths, numbers)[-1][64:156, 104:146], truths[-1][64:156, 104:146])
        for numbers in (range(5), [4])
    )
    assert remembered > forgotten + 2


def test_what_moves_does_not_flash_sharp_at_a_snapshot():
    truths = [with_visitor(photograph(True), 30 + 21 * n) for n in range(7)]
    visitor = [
        psnr(high[64:156, 34 + 21 * n :][:, :52], truth[64:156, 34 + 21 * n :][:, :52])
        for n, (high, truth) in enumerate(zip(shown(truths, [0, 5]), truths, strict=True))
    ]
    assert visitor[5] < max(visitor[4], visitor[6]) + 2 < visitor[0]


def test_what_stays_becomes_the_background():
    empty, parked = photograph(True), with_visitor(photograph(True), 100)
    covered = parked.copy()
    covered[60:160, 100:160] = 90
    last = shown([empty] * 10 + [parked] * 10 + [covered, parked], range(21))[-1]
    assert psnr(last[64:156, 104:156], parked[64:156, 104:156]) > 30


def test_print_that_only_a_snapshot_shows_does_not_go_stale():
    """Both patterns give the same LR frame."""
    across, down = photograph().copy(), photograph().copy()
    across[80:120, 108:148] = np.tile([[90], [160]], (20, 40))
    down[80:120, 108:148] = across[80:120, 108:148].T
    for truths in [across, across, down, down], [across, across, down, with_visitor(down, 100), down]:
        last = shown(truths, range(len(truths) - 1), kind=lambda low: low)[-1].astype(float)[84:116, 112:144]
        assert abs(np.diff(last, axis=0)).mean() < 3 < 30 < abs(np.diff(last, axis=1)).mean()


def test_successive_snapshots_average_their_noise():
    truth, rng, enhancer, scores = photograph(), np.random.default_rng(0), upsight.Enhancer(4), []
    for low in substream([truth] * 4, 4):
        noisy = quantize(truth + rng.normal(0, 5, truth.shape))
        scores.append(psnr(enhancer.restore(low, snapshot=noisy).frame.to_image(), truth))
    assert scores[-1] > scores[0] + 1


def test_what_moves_rigidly_before_a_fixed_camera_is_followed():
    truths = [stereo(True)[0][:240, :360].copy() for _ in range(8)]
    for n, truth in enumerate(truths):
        truth[:120] = stereo(True)[0][:120, 5 * n :][:, :360]
    helped, alone = (
        psnr(shown(truths, given)[-1][:110, :300], truths[-1][:110, :300]) for given in ([0], [])
    )
    assert helped > alone + 0.8


def test_a_fixed_camera_is_not_tracked_and_keeps_what_has_not_changed(monkeypatch):
    monkeypatch.delattr(Tracker, "track")
    *_, before, after = shown([with_visitor(photograph(True), left) for left in (0, 8, 16, 24)], [0, 1], 2)
    assert (before[:, 200:] == after[:, 200:]).mean() > 0.9


@pytest.mark.parametrize("size", [(1, 1), (3, 41), (37, 23)], ids=str)
def test_snapshots_of_odd_and_tiny_frames(size):
    enhancer = upsight.Enhancer(3)
    for n in range(3):
        truth = stereo(True)[0][: 3 * size[0], n:][:, : 3 * size[1]].copy()
        low = VideoFrame.of(cv2.resize(truth, size[::-1], interpolation=cv2.INTER_AREA)).to_planar()
        assert psnr(enhancer.restore(low, snapshot=truth).frame.to_image(), truth) > 20


@pytest.mark.parametrize("kind", [VideoFrame.to_packed, VideoFrame.to_planar], ids=["bgr", "yuv"])
def test_colour_comes_from_a_reference_too(kind):
    truth, other, _ = stereo(True)
    low = kind(VideoFrame.of(Degradation(4, 2.0).shoot(truth)))

    def colour_score(reference):
        high = upsight.Enhancer(4, blur=2.0, noise=0).restore(low, [upsight.Reference(reference)]).frame
        return psnr(*(cv2.cvtColor(each, cv2.COLOR_BGR2YCrCb)[..., 1:] for each in (high.to_image(), truth)))

    grey = cv2.cvtColor(other, cv2.COLOR_BGR2GRAY)
    without = colour_score(grey)
    assert colour_score(kind(VideoFrame.of(other))) > without + 0.5
    # A camera in its infrared mode still sends three channels.
    assert colour_score(cv2.merge([grey] * 3)) > without - 0.3


def test_a_lamp_that_changes_only_its_colour_is_the_cameras():
    red, green = photograph(True).copy(), photograph(True).copy()
    red[80:112, 80:112], green[80:112, 80:112] = (40, 40, 230), (40, 137, 40)
    shown = last_of(substream([red, green, green], 4), 4, red).frame.to_image()
    np.testing.assert_allclose(shown[90:102, 90:102].mean((0, 1)), (40, 137, 40), atol=12)


def test_a_snapshot_ends_with_its_scene():
    enhancer, (low,), (other,) = (
        upsight.Enhancer(2),
        *(substream([i], 2) for i in (photograph(), 255 - photograph())),
    )
    enhancer.restore(low, snapshot=photograph())
    assert enhancer.restore(other).report.guidance == "single"
    assert enhancer.restore(low).report.guidance == "single"


def glyph(digit):
    tile = np.full((120, 88), 210, np.uint8)
    cv2.putText(tile, str(digit), (10, 100), cv2.FONT_HERSHEY_COMPLEX, 3, 20, 7, cv2.LINE_AA)
    return cv2.resize(tile, (22, 30), interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize("scale", [2, 3])
@pytest.mark.parametrize(
    ("method", "by"), [("live", "snapshot"), ("live", "reference"), ("best", "reference")]
)
def test_a_clock_shows_no_stale_digit(scale, method, by):
    glyphs, scenes = np.array([glyph(digit) for digit in range(10)]), []
    for digits in "0635198", "0885199":
        scenes.append(photograph().copy())
        scenes[-1][100:130, 60:214] = np.hstack(glyphs[list(map(int, digits))])
    first, *_, last = substream([scenes[0], scenes[1], scenes[1]], scale)
    enhancer = upsight.Enhancer(scale, method)
    enhancer.restore(first, snapshot=scenes[0] if by == "snapshot" else None)
    helped = enhancer.restore(last, [upsight.Reference(scenes[0])] * (by == "reference"))
    tiles = np.split(helped.frame.to_image()[100:130, 60:214].astype(float), 7, 1)
    assert helped.report.guidance != "single"
    # So small a digit may be misread, as it may without any help, but never as the old one.
    for tile, old, new in zip(tiles, "0635198", "0885199", strict=True):
        assert (np.square(glyphs - tile).sum((1, 2)).argmin() == int(old)) == (old == new)
