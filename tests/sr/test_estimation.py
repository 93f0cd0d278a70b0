"""What `Enhancer` finds out about a camera of which nothing is declared."""

import cv2
import numpy as np
import pytest
from PIL import Image as Pillow

import upsight
from tests.sr.photographs import HALF, THIRD, both_kinds, gain, jpeg, learned, photograph, shoot, stereo
from upsight_common.degradation import Degradation
from upsight_common.images import psnr, quantize


@pytest.mark.parametrize("method", ["live", "paper"])
@both_kinds
@pytest.mark.parametrize(("noise", "quality", "tolerance"), [(5, None, 0.3), (20, None, 0.2), (12, 85, 0.35)])
def test_noise_is_estimated(method, colour, noise, quality, tolerance):
    low, enhancer = shoot(HALF, photograph(colour), noise), upsight.Enhancer(2, method)
    enhancer.enhance(jpeg(low, quality) if quality else low)
    assert enhancer.report.noise == pytest.approx(noise, rel=tolerance)


@pytest.mark.parametrize(("before", "after"), [(0, 15), (15, 2)], ids=["dusk", "dawn"])
def test_a_sudden_change_of_noise_is_followed_at_once(before, after):
    enhancer = upsight.Enhancer(3)
    for seed, noise in enumerate([before] * 5 + [after]):
        enhancer.enhance(shoot(THIRD, photograph(True), noise, seed))
    assert enhancer.report.noise == pytest.approx(after, rel=0.2, abs=1.5)


def test_the_estimates_follow_the_camera():
    enhancer, reports = upsight.Enhancer(3), []
    for blur, noise in ((1.0, 2), (2.2, 12)):
        for seed in range(90):
            enhancer.enhance(shoot(Degradation(3, blur), stereo()[0][:192, :192], noise, seed))
        reports.append(enhancer.report)
    assert reports[0].blur < 1.5 < reports[1].blur
    assert reports[0].noise < 4
    assert reports[1].noise == pytest.approx(12, rel=0.2)


@pytest.mark.parametrize("blur", [1.0, 1.4])
def test_a_reference_tells_the_blur(blur):
    truth, reference, _ = stereo()
    low, enhancer = shoot(Degradation(2, blur), truth), upsight.Enhancer(2)
    declared = upsight.Enhancer(2, blur=blur).enhance(low, reference)
    assert psnr(enhancer.enhance(low, reference), truth) > psnr(declared, truth) - 0.6
    assert enhancer.report.blur == pytest.approx(blur, rel=0.1)


@pytest.mark.parametrize("fault", ["soft", "noisy", "wrong"])
def test_a_poor_reference_does_not_mislead_about_the_blur(fault):
    truth, sharp, _ = stereo()
    noise = np.random.default_rng(0).normal(0, 10, sharp.shape)
    reference = {
        "soft": cv2.GaussianBlur(sharp, (0, 0), 1.2),
        "noisy": quantize(sharp + noise),
        "wrong": sharp[::-1],
    }[fault]
    helped, alone = upsight.Enhancer(2), upsight.Enhancer(2)
    helped.enhance(shoot(HALF, truth), reference)
    alone.enhance(shoot(HALF, truth))
    assert alone.report.blur <= helped.report.blur < 1.08


def page():
    paper = np.full((240, 288), 245, np.uint8)
    for line in range(8):
        cv2.putText(paper, "Gate 4, bay 17: KL-0392", (4, 26 + 28 * line), 0, 0.6, 20, 1, cv2.LINE_AA)
    return paper


HARD = {
    "clean": lambda: (photograph(True), HALF, None),
    "sharp": lambda: (photograph(True), Degradation(2, 0.5), None),
    "dark": lambda: (photograph(True) // 12, HALF, None),
    "saturated": lambda: (cv2.convertScaleAbs(photograph(True), alpha=3), HALF, None),
    "compressed": lambda: (photograph(True), HALF, 15),
    "text": lambda: (page(), Degradation(2, 0.4), None),
}


@learned
@pytest.mark.parametrize("kind", HARD)
def test_the_defaults_never_lose_to_bicubic(method, kind):
    truth, degradation, quality = HARD[kind]()
    low = jpeg(shoot(degradation, truth), quality) if quality else shoot(degradation, truth)
    assert gain(upsight.Enhancer(method=method).enhance(low), low, truth) > 0


@learned
@pytest.mark.parametrize(
    "scaler", [Pillow.BICUBIC, Pillow.LANCZOS, Pillow.BOX], ids=["bicubic", "lanczos", "area"]
)
@pytest.mark.parametrize(("amount", "least"), [(0, 0.7), (1, 2)], ids=["plain", "sharpened"])
def test_real_scalers_gain_and_halos_are_undone(method, scaler, amount, least):
    truth = photograph(True)
    low = np.array(Pillow.fromarray(truth).resize((144, 120), scaler), np.float32)
    low = quantize(low + amount * (low - cv2.GaussianBlur(low, (0, 0), 1.3)))
    assert gain(upsight.Enhancer(method=method).enhance(low), low, truth) > least
