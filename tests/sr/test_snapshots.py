"""Snapshots, and the promise that neither they nor references invent anything."""

import cv2
import numpy as np
import pytest

import upsight
from tests.sr.photographs import h264, photograph, stereo
from upsight_common.images import psnr
from upsight_common.media.frame import Colour, VideoFrame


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
