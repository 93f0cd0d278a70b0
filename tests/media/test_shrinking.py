import cv2
import numpy as np
import pytest
from PIL import Image

from tests.sr.photographs import photograph
from upsight_common.media.frame import VideoFrame
from upsight_common.media.shrinking import shrunk


@pytest.mark.parametrize("factor", [2, 4])
@pytest.mark.parametrize("colour", [False, True])
def test_it_is_lanczos_at_the_centres_of_the_blocks(factor, colour):
    frame = VideoFrame.of(photograph(colour)).to_planar()
    for small, plane in zip(shrunk(frame, factor).planes, frame.planes, strict=True):
        wanted = Image.fromarray(plane).resize(
            np.floor_divide(plane.shape[::-1], factor).tolist(), Image.LANCZOS
        )
        assert cv2.PSNR(small, np.array(wanted)) > 48


def test_an_odd_size_is_rounded_up_and_comes_back():
    frame = VideoFrame.of(photograph(colour=True)[:181, :183].copy()).to_planar()
    small = shrunk(frame, 2)
    assert small.layout.size == (92, 91)
    assert small.unshrunk().layout == frame.layout
