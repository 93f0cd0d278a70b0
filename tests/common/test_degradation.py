import cv2
import numpy as np
import pytest

from upsight_common.degradation import Degradation

CAMERAS = [Degradation(scale, share * scale) for scale in (2, 3, 4) for share in (0, 0.25, 0.53, 0.8)]


def test_the_published_blur_has_seven_taps():
    assert len(Degradation(3, 1.6).taps) == 7


@pytest.mark.parametrize("degradation", CAMERAS, ids=str)
def test_samples_sit_at_block_centres(degradation):
    ramp = np.tile(np.arange(20 * degradation.scale, dtype=np.float32), (degradation.scale, 1))
    centres = np.arange(20) * degradation.scale + (degradation.scale - 1) / 2
    np.testing.assert_allclose(degradation.sample(ramp)[0, 3:-3], centres[3:-3], atol=1e-4)


@pytest.mark.parametrize("degradation", [*CAMERAS, Degradation(2, 3.0)], ids=str)
def test_bands_leave_no_seam(degradation):
    high = np.random.default_rng(0).integers(0, 255, (577 * degradation.scale + 1, 25, 3), np.uint8)
    taps, centres = degradation.taps, slice(degradation.scale // 2, None, degradation.scale)
    whole = cv2.sepFilter2D(degradation.crop(high), cv2.CV_32F, taps, taps, borderType=cv2.BORDER_REFLECT)
    np.testing.assert_array_equal(degradation.sample(high), whole[centres, centres])


@pytest.mark.parametrize("shape", [(1, 1), (2, 5), (9, 7, 3)])
@pytest.mark.parametrize("degradation", CAMERAS, ids=str)
def test_spread_is_the_adjoint_of_sample(degradation, shape):
    rng = np.random.default_rng(0)
    low = rng.random(shape, np.float32)
    high = rng.random((shape[0] * degradation.scale, shape[1] * degradation.scale, *shape[2:]), np.float32)
    assert np.vdot(degradation.sample(high), low) == pytest.approx(
        np.vdot(high, degradation.spread(low)), rel=1e-5
    )
