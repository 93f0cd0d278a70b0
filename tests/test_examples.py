import shutil
import sys
from contextlib import closing

import cv2
import numpy as np
import pytest

from harness.http_sink import HttpSink
from harness.images import noise_image
from harness.network import PATIENCE, ROOT, Network
from upsight.demo.network import free_addresses

EXAMPLES = ROOT / "examples"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Network(tmp_path_factory.mktemp("examples"))) as network:
        (plain,) = free_addresses(1)
        cameras = "cam0=[50 0 15.5; 0 50 11.5; 0 0 1]\ncam1=[50 0 15.5; 0 50 11.5; 0 0 1]"
        (network.folder / "calib.txt").write_text(f"{cameras}\nbaseline=100\nwidth=32\nheight=24")
        site = HttpSink(network, "--plain", plain, settings='streams.left.calibration = "calib.txt"')
        site.plain = plain
        for name in "door", "yard":
            network.start(sys.executable, EXAMPLES / "publish.py", network.listen, name)
        site.await_frames("door", "yard")
        yield site


@pytest.fixture
def run(network, tmp_path):
    def run(name, *arguments, program=(sys.executable, "-u"), ends=True):
        process = network.start(*program, EXAMPLES / name, *arguments, cwd=tmp_path)
        assert not ends or process.popen.wait(PATIENCE) == 0, process.log
        return process

    return run


def test_every_example_is_listed_and_run():
    for example in EXAMPLES.glob("*.[pr][yb]"):
        assert f"[{example.name}]" in (EXAMPLES / "README.md").read_text()
        assert f'"{example.name}"' in (ROOT / "tests/test_examples.py").read_text()


def test_subscribe(site, run, tmp_path):
    run("subscribe.py", site.network.publish)
    assert cv2.imread(str(tmp_path / "door.png")).shape == (240, 320, 3)


def test_subscribe_async(site, run):
    run("subscribe_async.py", site.network.publish, ends=False).wait_for("door", 2).wait_for("yard", 2)


def test_perception(site, run, network):
    camera = network.publisher("left", site.network.listen, depth_unit="disparity")
    disparity = np.full((24, 32), 5, np.float32)
    network.pump(lambda: camera.send(noise_image(), np.zeros((48, 64, 3), np.uint8), disparity))
    example = run("perception.py", site.network.publish, 0.1, ends=False)
    example.wait_for("x 0.01 y 0.01 z 2.00, with a reference of (48, 64, 3)")


def test_plain_subscriber(site, run):
    assert "yard" not in run("plain_subscriber.py", site.plain, ends=False).wait_for("door", 3).log


@pytest.mark.skipif(not shutil.which("ruby"), reason="needs ruby, ruby-ffi-rzmq and ruby-msgpack")
def test_plain_subscriber_in_ruby(site, run, tmp_path):
    assert "320x240" in run("plain_subscriber.rb", site.plain, program=["ruby"]).log
    assert cv2.imread(str(tmp_path / "door.jpg"))[0, 0].tolist() == [40, 40, 40]


def test_mjpeg_opencv(site, run):
    assert run("mjpeg_opencv.py", f"{site.url}/streams/door.mjpg").log.count("(240, 320, 3)") == 10


def test_enhance_image(run, tmp_path):
    cv2.imwrite(str(tmp_path / "in.png"), noise_image())
    run("enhance_image.py", "in.png", "out.png", "bicubic")
    assert cv2.imread(str(tmp_path / "out.png")).shape == (48, 64, 3)


def test_read_recording(run):
    log = run("read_recording.py", ROOT / "tests/recording/version-1.mcap").log
    assert (
        log.count("/left/low foxglove.CompressedImage") == log.count("/left/low_depth foxglove.RawImage") == 3
    )
