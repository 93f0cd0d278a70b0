import pickle

import numpy as np
import pytest

from harness.frames import still
from tests.scenes import blotches, camera
from upsight_common.geometry.pair import CameraPair
from upsight_common.images import quantize

pytest.importorskip("upsight_sink.cluster", reason="needs the extra ray", exc_type=ValueError)
from upsight_sink.cluster.serialization import pack, unpack

SMOOTH = quantize(blotches(0, 128) / 8)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_pixels_travel_smaller_and_unchanged(dtype):
    colour = np.dstack([SMOOTH, SMOOTH.T, SMOOTH]).astype(dtype)[:, ::-1]
    if dtype == np.float32:
        colour[3, 4] = np.nan, np.inf, -0.0
    payload = pack({"pixels": colour})
    assert len(payload) < len(pickle.dumps(colour)) / 2
    np.testing.assert_array_equal(unpack(payload)["pixels"], colour, strict=True)


def test_a_jpeg_travels_as_it_is_and_raw_pixels_do_not():
    jpeg, raw = still(SMOOTH), still(SMOOTH, "raw")
    assert jpeg.data in pack(jpeg)
    assert len(pack(raw)) < SMOOTH.size / 2
    assert unpack(pack(raw)).data == raw.data


def test_cameras_arrive_as_one_object_for_all_frames():
    pair = CameraPair(camera("low"), camera("high", (0.1, 0, 0)))
    assert unpack(pack([1, pair]))[1] is unpack(pack([2, pair]))[1]
