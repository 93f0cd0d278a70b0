"""A subscriber's `include`: the reference, depth or disparity, and the camera matrix."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from harness.frames import panning
from harness.http_sink import HttpSink
from harness.network import PATIENCE, Network, receive_until
from upsight_common.calibration import native
from upsight_common.degradation import Degradation
from upsight_common.errors import InputError
from upsight_common.geometry.camera import Camera
from upsight_common.geometry.rig import Rig
from upsight_common.images import psnr
from upsight_sink.pipeline.disparity import disparity_from

EVERYTHING = "reference", "depth", "camera_matrix"
DISPARITY = 9
SCENE = panning(0, (96, 128 + DISPARITY, 3))
LOW, REFERENCE = Degradation(2, 1).shoot(SCENE[:, :128]), SCENE[:, DISPARITY:]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Network(tmp_path_factory.mktemp("sink"))) as network:
        left = Camera("left", np.array([[100, 0, 31.5], [0, 100, 23.5], [0, 0, 1]]), size=(64, 48))
        right = replace(left, name="right", translation=np.array([-0.1, 0, 0]))
        native.write(Rig((left, right), "m"), network.folder / "rig.yaml")
        settings = """
            streams.left = { method = "live", references = "right", calibration = "rig.yaml" }
            streams.wide.calibration = "rig.yaml"
        """
        yield HttpSink(network, settings=settings)


@pytest.fixture
def network(network, site):
    network.listen, network.publish = site.network.listen, site.network.publish
    return network


def test_the_reference_the_found_disparity_and_the_matrix_come_in_every_codec_to_those_who_ask(site, network):
    left, right = network.publisher("left"), network.publisher("right")
    network.pump(lambda: (right.send(None, REFERENCE), left.send(LOW)), rate=10)
    plain = [network.subscriber("left", codec=codec) for codec in (None, "h264")]
    receive_until(plain[0], lambda frame: frame.treatment.guidance == "matched")
    site.await_frames("left")
    assert "depth" not in site.streams()["left"]["views"]

    for codec in None, "h264", "h265", "jpeg", "lossless", "png", "raw":
        with network.subscriber("left", codec=codec, include=EVERYTHING) as frames:
            for _ in range(2):  # The second frame of video has a short header.
                frame = receive_until(frames, lambda frame: frame.depth)
            assert psnr(frame.reference, REFERENCE) > 28
            np.testing.assert_allclose(frame.camera_matrix, [[200, 0, 63.5], [0, 200, 47.5], [0, 0, 1]])
            assert frame.depth.unit == "disparity"
            assert np.mean(abs(frame.depth.numbers(frame.image.shape[:2]) - DISPARITY) < 0.5) > 0.8
            for other in plain:
                frame = other.receive(PATIENCE)
                assert (list(frame.tracks), frame.camera_matrix) == (["enhanced"], None)


@pytest.mark.parametrize("codec", [None, "h264"])
def test_a_nodes_own_depth_comes_exactly_and_what_is_missing_is_none(network, codec):
    camera, depth = network.publisher(f"alone-{codec}"), np.arange(48 * 64, dtype=np.uint16).reshape(48, 64)
    network.pump(lambda: camera.send(LOW, depth=depth))
    frame = network.subscriber(camera.name, codec=codec, include=EVERYTHING).receive(PATIENCE)
    np.testing.assert_array_equal(frame.depth.values, depth)
    assert (frame.depth.unit, frame.reference, frame.camera_matrix) == ("mm", None, None)


def test_a_calibration_of_another_shape_gives_no_matrix(network):
    network.camera("wide", LOW[:24])
    assert network.subscriber("wide", include="camera_matrix").receive(PATIENCE).camera_matrix is None


def test_a_match_in_another_row_or_outside_the_reference_is_unknown():
    flow = np.array([[[-1, -1, -1, 0.26]], [[0, 0.5, 2, 0]]], np.float32)
    np.testing.assert_array_equal(disparity_from(flow, 3).numbers(), [[np.nan, 3, np.nan, np.nan]])


@pytest.mark.parametrize("options", [{"include": "colour"}, {"include": "depth", "raw": True}])
def test_a_wish_that_cannot_be_met_is_refused(network, options):
    with pytest.raises(InputError, match="include"):
        network.subscriber(**options)
