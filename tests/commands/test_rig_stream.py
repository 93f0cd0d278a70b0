"""A rig in the sink's settings against the same rig on the command line."""

import cv2
import numpy as np

import upsight
from harness.network import PATIENCE, wait_until
from tests.scenes import BARREL, camera, photograph, room
from upsight_common.calibration import native
from upsight_common.degradation import Degradation
from upsight_common.geometry.rig import Rig
from upsight_common.images import quantize

PLACES = {"left": -0.2, "sharp": 0, "right": 0.2}
SETTINGS = "pair_wait = 2\npair_tolerance = 1\n" + "".join(
    f'[streams.{name}]\nreferences = "sharp"\ncalibration = "rig.yaml"\ncameras = ["{name}", "sharp"]\n'
    for name in ("left", "right")
)


def test_one_sharp_view_serves_two_nodes_with_depth_exactly_as_enhance_does(network, tmp_path):
    cameras = [camera(name, (x, 0, 0), (0, x / 3, 0), BARREL) for name, x in PLACES.items()]
    native.write(Rig(tuple(cameras), "m"), tmp_path / "rig.yaml")
    scene = {view.name: photograph(room(), view) for view in cameras}
    cv2.imwrite(str(tmp_path / "sharp.png"), scene["sharp"][0])
    upsight.Enhancer().warm_up()  # So that the sink finds its kernels compiled, however slow the machine.
    network.sink(settings=SETTINGS, method="live")
    sharp = network.publisher("sharp", codec="lossless")
    network.pump(lambda: sharp.send(None, scene["sharp"][0]), rate=10)
    network.subscriber("sharp").receive(PATIENCE)

    for name in ("left", "right"):
        truth, depth = scene[name]
        low = Degradation(2, 1).shoot(truth)
        cv2.imwrite(str(tmp_path / "low.png"), low)
        cv2.imwrite(str(tmp_path / "depth.png"), quantize(1000 * depth[::2, ::2], np.uint16))
        subscriber = network.subscriber(name, codec="lossless")
        wait_until(lambda subscriber=subscriber: subscriber.problem is None)
        flags = "--depth", tmp_path / "depth.png", "--codec", "lossless", "--loop", "--rate", 0.001
        network.node(name, tmp_path / "low.png", *flags)
        frame = subscriber.receive(PATIENCE)

        flags = f"--reference sharp.png --calibration rig.yaml --cameras {name},sharp --depth depth.png"
        assert (
            network.command("enhance", "low.png", "-o", "out.png", *flags.split(), cwd=tmp_path).popen.wait()
            == 0
        )
        assert frame.treatment.guidance == "depth"
        np.testing.assert_array_equal(
            frame.image, cv2.imread(str(tmp_path / "out.png"), cv2.IMREAD_UNCHANGED)
        )
