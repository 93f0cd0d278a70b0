"""The main job, through real processes and sockets."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import cv2
import numpy as np
import pytest

import upsight
from harness.images import noise_image
from harness.network import PATIENCE, ROOT, receive_until, wait_until
from tests.sink.methods import FRANK
from upsight_common.degradation import Degradation
from upsight_common.geometry.depth import Depth
from upsight_common.images import psnr
from upsight_node.sources.simulated import CAMERAS


def enlarged(image, scale=2):
    return upsight.Enhancer(scale, "bicubic").enhance(image)


def connected(*clients):
    wait_until(lambda: not any(client.problem for client in clients), "a link")
    return clients


@pytest.mark.parametrize("shape", [(1, 1), (240, 320, 3)])
def test_a_frame_comes_back_enhanced_with_its_number_and_time(network, shape):
    network.sink("--scale", 3)
    camera, frames = connected(network.publisher(codec="raw"), network.subscriber("door", codec="lossless"))
    for number in range(3):
        image = noise_image(number, shape)
        expected = enlarged(image, 3)
        assert camera.send(image, captured_at=1000.5 + number) == number
        image[:] = 0  # The caller may reuse its array at once.
        frame = frames.receive(PATIENCE)
        assert (frame.stream, frame.sequence, frame.captured_at) == ("door", number, 1000.5 + number)
        np.testing.assert_array_equal(frame.image, expected)
        assert (frame.treatment.method, frame.treatment.scale, frame.treatment.guidance) == (
            "bicubic",
            3,
            "single",
        )
    assert frames.online == {"door"}
    with pytest.raises(TimeoutError, match="door"):
        frames.receive(0.01)


# `upsight`, which says what it encodes.
TELLING = """
from upsight.__main__ import main
from upsight_common.media import adaptive, stills

def telling(encode):
    return lambda *given: print("made", (packet := encode(*given)).codec, flush=True) or packet

for owner in stills, adaptive.AdaptiveEncoder:
    owner.encode = telling(owner.encode)
main()
"""


@pytest.mark.parametrize("codec", ["jpeg", "png", "h264"])
def test_a_result_is_encoded_once_and_only_as_it_is_wanted(network, codec):
    sink = network.sink("--http", "off", program=("-c", TELLING))
    camera, *readers = connected(
        network.publisher(), *(network.subscriber("door", codec=codec) for _ in "ab")
    )
    for number in range(10):
        camera.send(noise_image(number), copy=False)
        assert [frames.receive(PATIENCE).sequence for frames in readers] == [number] * 2
    assert re.findall(r"made (\w+)", sink.log) == [codec] * 10


def test_each_subscriber_gets_its_streams_in_its_form(network):
    network.sink(**FRANK)
    low, high = CAMERAS["left"].shoot(0), CAMERAS["right"].shoot(0)
    both, sharp = network.publisher("cam1", codec="png"), network.publisher("cam10", codec="lossless")
    network.pump(
        lambda: (both.send(low.image, high.image, low.depth), sharp.send(None, high.image, low.depth))
    )

    enhanced = network.subscriber("cam1")
    for _ in range(5):
        frame = enhanced.receive(PATIENCE)
        assert (frame.stream, frame.treatment.guidance) == ("cam1", "depth")
        assert 30 < psnr(frame.image, enlarged(low.image)) < 60

    raw = network.subscriber("cam1", raw=True).receive(PATIENCE)
    np.testing.assert_array_equal(raw.image, low.image)
    np.testing.assert_array_equal(raw.reference, high.image)
    np.testing.assert_array_equal(raw.depth.numbers(), low.depth.numbers())

    everything = network.subscriber()
    receive_until(everything, lambda frame: frame.stream == "cam1")
    untouched = receive_until(everything, lambda frame: frame.stream == "cam10")
    np.testing.assert_array_equal(untouched.image, high.image)
    assert untouched.treatment is None
    assert set(untouched.tracks) == {"high", "high_depth"}


def test_a_slow_reader_gets_the_newest_frame_and_the_count_of_the_rest(network):
    network.sink()
    camera, slow, quick = connected(
        network.publisher(), network.subscriber("door"), network.subscriber("door")
    )
    for number in range(20):
        camera.send(noise_image())
        assert quick.receive(PATIENCE).sequence == number
    wait_until(lambda: slow.dropped.total() == 19)
    frame = slow.receive(PATIENCE)
    assert frame.sequence == sum(frame.skipped.values()) == 19
    assert set(frame.skipped) <= {"slow_reader", "slow_downlink"}


def test_the_last_frame_of_a_short_lived_publisher_arrives_over_ipc(network):
    network.listen, network.publish = (f"ipc://{network.folder}/{port}" for port in ("in", "out"))
    network.sink()
    camera, frames = connected(network.publisher(), network.subscriber("door"))
    camera.send(noise_image())
    camera.close()
    assert next(iter(frames)).image.shape == (48, 64, 3)
    wait_until(lambda: not frames.online, "news that the stream is offline")
    frames.close()
    assert list(frames) == []


def test_a_script_that_never_closes_its_publisher_delivers_and_exits(network):
    network.sink()
    (frames,) = connected(network.subscriber("door"))
    script = """
import sys, time, numpy, upsight
camera = upsight.Publisher(sys.argv[1], "door")
while camera.problem:
    time.sleep(0.01)
camera.send(numpy.zeros((600, 800), numpy.uint8))
"""
    assert network.script(script, network.listen).popen.wait(PATIENCE) == 0
    assert frames.receive(PATIENCE).image.shape == (1200, 1600)


def test_sending_needs_no_sink_and_keeps_one_frame(network):
    camera = network.publisher()
    for _ in range(100):
        camera.send(noise_image())
    assert camera.dropped == {"node_offline": 99}
    with pytest.raises(TimeoutError, match="no sink"):
        network.subscriber("door").receive(0.01)


def test_a_rig_in_the_sink_gives_the_picture_that_enhance_gives(network):
    left, right, folder = CAMERAS["left"].shoot(0), CAMERAS["right"].shoot(0), network.folder
    low, high, disparity = left.image[:120, :160], right.image[:240, :320], left.depth.numbers()[:120, :160]
    millimetres = np.nan_to_num(1000 * 200 / disparity).astype(np.uint16)
    matrix = "[1000 0 160; 0 1000 120; 0 0 1]"
    (folder / "calib.txt").write_text(
        f"cam0={matrix}\ncam1={matrix}\ndoffs=0\nbaseline=200\nwidth=320\nheight=240\n"
    )
    for name, image in {"low": low, "high": high, "depth": millimetres}.items():
        cv2.imwrite(str(folder / f"{name}.png"), image)
    flags = "--method live --blur 1 --noise 0 --reference high.png --calibration calib.txt --depth depth.png"
    offline = network.command("enhance", "low.png", "-o", "out.png", *flags.split(), cwd=folder)
    assert offline.popen.wait(5 * PATIENCE) == 0, offline.log

    settings = """
        pair_wait = 2
        [streams.left]
        references = "right"
        calibration = "calib.txt"
        noise = 0
    """
    network.sink(settings=settings, method="live")
    frames = network.subscriber(codec="lossless")
    cameras = network.publisher("left", codec="raw", blur=1), network.publisher("right", codec="raw")
    connected(frames, *cameras)
    now = time.time()
    cameras[1].send(None, high, captured_at=now)
    assert frames.receive(PATIENCE).stream == "right"
    cameras[0].send(low, depth=millimetres, captured_at=now)
    frame = frames.receive(PATIENCE)
    assert (frame.treatment.guidance, frame.treatment.references) == ("depth", ("right",))
    np.testing.assert_array_equal(frame.image, cv2.imread(str(folder / "out.png")))


def test_references_serve_several_streams_and_a_stream_takes_two(network):
    settings = "[streams.a]\nreferences = ['x', 'y']\n[streams.b]\nreferences = ['y']"
    network.sink(settings=settings, **FRANK)
    cameras = {name: network.publisher(name) for name in "xyab"}

    def expose():
        now = time.time()
        for name, camera in cameras.items():
            camera.send(
                *((noise_image(),) if name in "ab" else (None, noise_image(1, (72, 96, 3)))), captured_at=now
            )

    network.pump(expose)
    for stream, references in ("a", ("x", "y")), ("b", ("y",)):
        frames = network.subscriber(stream)
        frame = receive_until(frames, lambda frame, wanted=references: frame.treatment.references == wanted)
        assert (frame.treatment.guidance, frame.image.shape) == ("matched", (72, 96, 3))


def test_depth_that_contradicts_the_pictures_is_named_and_set_aside(network):
    sink = network.sink(**FRANK)
    left, right = CAMERAS["left"].shoot(0), CAMERAS["right"].shoot(0)
    camera, frames = connected(network.publisher(), network.subscriber("door"))
    camera.send(left.image, right.image, Depth(-left.depth.numbers(), "disparity"))
    assert frames.receive(PATIENCE).treatment.guidance == "matched"
    assert "wrong sign" in sink.log


def test_a_node_makes_the_low_view_and_declares_its_blur(network):
    truth = CAMERAS["right"].truth(0)[:61, :92]
    cv2.imwrite(str(network.folder / "still.png"), truth)
    (network.folder / "node.toml").write_text(
        f'name = "door"\nsource = "still.png"\nsink = "{network.listen}"\nshrink = 3\nblur = 1.2\nloop = true'
    )
    network.sink()
    network.command("node", network.folder / "node.toml", "--codec", "lossless")
    frame = network.subscriber("door", codec="lossless").receive(PATIENCE)
    np.testing.assert_array_equal(frame.image, enlarged(Degradation(3, 1.2).shoot(truth), 3))
    assert frame.treatment.blur == pytest.approx(1.2)
    watch = network.command("watch", "door", "--sink", network.publish, "--every", 0.2).wait_for(
        "door: 90x60"
    )
    assert watch.stop(signal.SIGINT) == 0


def test_a_declared_blur_is_scaled_and_held_to_what_can_be_restored(network):
    sink = network.sink("--scale", 4)
    for name, declared, used in ("door", 1.0, 2.0), ("gate", 5.0, 3.6):
        network.camera(name, blur=declared, scale=2)
        assert network.subscriber(name).receive(PATIENCE).treatment.blur == used
    assert "gate: a blur of 10 is too wide" in sink.log


def test_a_video_is_played_at_its_own_rate_and_then_the_node_ends(network):
    video = cv2.VideoWriter(str(network.folder / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 20, (32, 24))
    for number in range(10):
        video.write(noise_image(number))
    video.release()
    network.sink()
    (frames,) = connected(network.subscriber("door"))
    node = network.node("door", network.folder / "clip.avi")
    first, last = frames.receive(PATIENCE), receive_until(frames, lambda frame: frame.sequence == 9)
    assert last.captured_at - first.captured_at > (last.sequence - first.sequence - 2) / 20
    assert node.popen.wait(PATIENCE) == 0
    assert "10 frames captured" in node.log


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_daemons_tell_systemd_that_they_live_and_stop_cleanly(network, monkeypatch, how):
    def start(launch):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            path = network.folder / f"notify{len(network.processes)}"
            systemd.bind(str(path))
            systemd.settimeout(PATIENCE)
            monkeypatch.setenv("NOTIFY_SOCKET", str(path))
            monkeypatch.setenv("WATCHDOG_USEC", "200000")
            process = launch()
            assert [systemd.recv(100) for _ in range(2)] == [b"READY=1", b"WATCHDOG=1"]
            return process

    sink, node = start(network.sink), start(lambda: network.node("door", "simulated:noisy"))
    network.subscriber("door").receive(PATIENCE)
    for process in sink, node:
        assert process.stop(how) == 0
        assert "Traceback" not in process.log


def test_a_port_in_use_is_named(network):
    network.sink()
    second = network.command("sink", "--listen", network.listen, "--method", "bicubic")
    assert second.popen.wait(PATIENCE) == 1
    assert f"cannot listen at {network.listen}" in second.log


def test_nodes_and_subscribers_load_no_numba():
    script = "import sys, upsight, upsight_node.capture; upsight.Subscriber; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_demo_scores_its_streams_and_leaves_nothing_running(tmp_path):
    command = [sys.executable, "-m", "upsight", "demo", "--seconds", "3", "--json"]
    demo = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, start_new_session=True)
    try:
        results = json.loads(demo.communicate(timeout=4 * PATIENCE)[0])
        with pytest.raises(ProcessLookupError):
            os.killpg(demo.pid, 0)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(demo.pid, signal.SIGKILL)
    assert demo.returncode == 0
    assert [result["stream"] for result in results] == ["door", "left", "noisy"]
    for result in results:
        assert set(result) == {"stream", "frames", "fps", "latency_ms", "psnr", "psnr_bicubic"}
        assert result["frames"] > 0
        assert 18 < result["psnr_bicubic"] < 30
        assert result["psnr"] > result["psnr_bicubic"] + 1  # A busy sink skips frames, and gains less.
    assert cv2.imread(str(tmp_path / "upsight-demo.png")).shape[1] > 3 * 480


def test_the_viewer_in_the_protocol_page_works(network):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/protocol.md").read_text(), re.S)
    network.sink()
    network.camera()
    network.script(example, network.publish).wait_for("bytes of jpeg", times=10)
