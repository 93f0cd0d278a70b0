"""Whatever breaks, the rest recovers by itself, and says what was lost."""

import itertools
import signal
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest

from harness.images import noise_image
from harness.network import PATIENCE, receive_until, wait_until
from harness.relay import Relay
from tests.sink.methods import FRANK, MOODY
from upsight_common.transport.session import LATE_SECONDS

READER = """
import sys, upsight
for frame in upsight.Subscriber(sys.argv[1], "door"):
    print("frame", frame.sequence, frame.captured_at, *frame.skipped)
"""


def frames_read(reader):
    lines = [line.split() for line in reader.log.splitlines(keepends=True) if line.endswith("\n")]
    return [(int(words[1]), float(words[2]), words[3:]) for words in lines if words[:1] == ["frame"]]


def assert_accounted(earlier, later):
    assert later.sequence - earlier.sequence - 1 == sum(later.skipped.values())


def test_anything_restarts_in_any_order(network):
    cv2.imwrite(str(network.folder / "still.png"), noise_image())
    starters = {
        "sink": network.sink,
        "node": lambda: network.node("door", network.folder / "still.png", "--loop").wait_for("ready:"),
        "reader": lambda: network.script(READER, network.publish),
    }
    running = {}
    singles = [(name,) for name in starters]
    for victims in [("reader", "node", "sink"), *singles, ("sink", "node"), ("node", "sink")]:
        for name in victims:
            if name in running:
                running[name].stop()
        for name in victims:
            running[name] = starters[name]()
        restarted = time.time()
        wait_until(lambda since=restarted: any(at > since for _, at, _ in frames_read(running["reader"])))
    times = [at for _, at, _ in frames_read(running["reader"])]
    assert times == sorted(times)


def test_an_outage_leaves_no_backlog(network):
    sink, camera, frames = network.sink(), network.camera(), network.subscriber("door")
    before = frames.receive(PATIENCE)
    sink.stop()
    wait_until(lambda: frames.problem and camera.dropped["node_offline"] > 10)
    assert not frames.online
    newest = camera.captured - 1
    network.sink()
    after = frames.receive(PATIENCE)
    assert after.sequence >= newest
    assert after.run == before.run
    assert frames.dropped.total() >= after.sequence - before.sequence - 1


def test_a_partition_of_both_hops_heals(network):
    sink = network.sink()
    uplink, downlink = network.keep(Relay(network.listen)), network.keep(Relay(network.publish))
    camera = network.camera(address=uplink.address)
    far, near = network.subscriber("door", address=downlink.address), network.subscriber("door")
    far.receive(PATIENCE)
    uplink.passing.clear()
    downlink.passing.clear()
    wait_until(lambda: camera.problem and far.problem and not near.online, "everyone to notice")
    before = near.receive(PATIENCE)
    newest = camera.captured - 1
    uplink.passing.set()
    downlink.passing.set()
    after = near.receive(PATIENCE)
    assert after.sequence >= newest
    assert_accounted(before, after)
    assert far.receive(PATIENCE).sequence >= newest
    assert "door is offline" in sink.log


def test_a_frozen_subscriber_holds_nobody_up_and_wakes_to_fresh_frames(network):
    network.sink()
    network.camera()
    frozen, other = network.script(READER, network.publish), network.subscriber("door")
    wait_until(lambda: frames_read(frozen))
    frozen.popen.send_signal(signal.SIGSTOP)
    stopped = time.time()
    thaw = receive_until(other, lambda frame: frame.captured_at > stopped + 1.5 * LATE_SECONDS)
    seen = len(frames_read(frozen))
    frozen.popen.send_signal(signal.SIGCONT)
    wait_until(lambda: len(frames_read(frozen)) > seen + 3)
    # One frame may have been in the reader's own hands when it froze, and one more in its slot.
    assert all(number >= thaw.sequence for number, _, _ in frames_read(frozen)[seen + 2 :])
    assert {"slow_downlink", "disconnected"} & {
        why for *_, whys in frames_read(frozen)[seen:] for why in whys
    }


def test_a_camera_that_hangs_goes_offline_and_its_password_stays_secret(network):
    running = threading.Event()
    jpeg = cv2.imencode(".jpg", noise_image())[1].tobytes()

    class Camera(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (
                len(jpeg),
                jpeg,
            )
            while running.wait(PATIENCE):
                self.wfile.write(part)
                time.sleep(0.02)

    with ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        running.set()
        sink = network.sink()
        node = network.node(
            "door", f"http://admin:hunter2@127.0.0.1:{server.server_port}/video?token=hunter2"
        )
        frames = network.subscriber("door")
        before = frames.receive(PATIENCE)
        running.clear()
        wait_until(lambda: not frames.online, "the stream to go offline")
        node.wait_for("WARNING")
        resumed = time.time()
        running.set()
        assert receive_until(frames, lambda frame: frame.captured_at > resumed).run == before.run
        assert "hunter2" not in node.log + sink.log
        node.stop()
        server.shutdown()


def test_a_camera_changes_its_resolution_and_a_restart_forgets_the_past(network):
    network.sink(**MOODY)
    frames = network.subscriber("door", codec="lossless")
    wait_until(lambda: not frames.problem)

    def seen_with(camera, shape):
        wait_until(lambda: not camera.problem)
        camera.send(noise_image(0, shape))
        frame = frames.receive(PATIENCE)
        assert frame.image.shape[:2] == (2 * shape[0], 2 * shape[1])
        return frame.image.flat[0]

    with network.publisher(codec="raw") as camera:
        assert [seen_with(camera, shape) for shape in [(8, 8), (8, 8), (9, 5, 3), (9, 5, 3)]] == [1, 2, 1, 2]
    assert seen_with(network.publisher(codec="raw"), (9, 5, 3)) == 1


def test_the_second_node_with_a_name_waits_for_the_first_to_go(network):
    sink, frames = network.sink(), network.subscriber("door")
    first = network.publisher()
    stop_first = network.pump(lambda: first.send(noise_image()))
    run = frames.receive(PATIENCE).run
    second = network.camera(image=noise_image(0, (10, 10)))
    wait_until(lambda: "another node" in (second.problem or ""))
    assert all(frames.receive(PATIENCE).run == run for _ in range(10))
    assert sink.log.count("another node") == 1
    stop_first()
    first.close()
    receive_until(frames, lambda frame: frame.image.shape == (20, 20))


def test_a_node_that_lost_power_gives_up_its_name(network):
    network.sink()
    frames, link = network.subscriber("door"), network.keep(Relay(network.listen))
    network.camera(address=link.address)
    run = frames.receive(PATIENCE).run
    link.passing.clear()
    network.camera()
    receive_until(frames, lambda frame: frame.run != run)


def test_a_frame_that_raises_is_dropped_alone_and_one_that_hangs_blocks_no_exit(network):
    sink = network.sink(**MOODY)
    camera, frames, raw = network.publisher(), network.subscriber("door"), network.subscriber(raw=True)
    wait_until(lambda: not (camera.problem or frames.problem or raw.problem))
    camera.send(np.full((8, 8), 255, np.uint8))
    sink.wait_for("RuntimeError: too bright")
    camera.send(noise_image())
    frame = frames.receive(PATIENCE)
    assert (frame.sequence, frame.skipped) == (1, {"failed": 1})

    camera.send(np.zeros((8, 8), np.uint8))
    receive_until(raw, lambda frame: frame.sequence == 2)
    assert sink.stop(signal.SIGTERM) == 0


def test_a_stream_goes_on_alone_when_its_reference_vanishes(network):
    network.sink(settings="[streams.left]\nreferences = 'right'", **FRANK)
    network.node("left", "simulated:left")
    right, frames = network.node("right", "simulated:right", "--view", "high"), network.subscriber("left")
    receive_until(frames, lambda frame: frame.treatment.guidance == "depth")
    right.stop()
    killed = time.time()
    frame = receive_until(frames, lambda frame: frame.captured_at > killed + 0.1)
    assert (frame.treatment.guidance, frame.treatment.references) == ("single", ())
    network.node("right", "simulated:right", "--view", "high")
    receive_until(frames, lambda frame: frame.treatment.guidance == "depth")


WRONG_CLOCK = """
import signal, sys, time, numpy
true_time, true_monotonic, error = time.time, time.monotonic, [3 * 3600.0]
time.time, time.monotonic = lambda: true_time() + error[0], lambda: true_monotonic() + 12345
signal.signal(signal.SIGUSR1, lambda *_: error.__setitem__(0, -5 * 3600.0))
import upsight
camera = upsight.Publisher(sys.argv[1], "left")
while True:
    camera.send(numpy.zeros((24, 32), numpy.uint8))
    time.sleep(1 / 30)
"""


def test_a_clock_that_is_hours_off_and_jumps_harms_neither_pairing_nor_latency(network):
    sink = network.sink(settings="pair_tolerance = 0.5\n[streams.left]\nreferences = 'right'", **FRANK)
    right, frames = network.publisher("right"), network.subscriber("left")
    network.pump(lambda: right.send(None, noise_image(0, (48, 64))))
    left = network.script(WRONG_CLOCK, network.listen)
    for hours in 3, -5:
        receive_until(
            frames, lambda frame, error=3600 * hours: abs(frame.captured_at - time.time() - error) < 60
        )
        frame = receive_until(frames, lambda frame: frame.treatment.guidance == "matched")
        assert frame.age == pytest.approx(time.time() + 3600 * hours - frame.captured_at, abs=0.5)
        left.popen.send_signal(signal.SIGUSR1)
    assert "clock is +10800" in sink.log


def test_too_many_streams_share_the_workers_and_the_log_says_so_once(network):
    sink = network.sink("--workers", 1, **MOODY)
    cameras = [network.publisher(name) for name in "abcd"]
    network.pump(lambda: [camera.send(noise_image()) for camera in cameras])
    network.pump(lambda: cameras[0].send(noise_image()), rate=100)  # A greedy one gains nothing.
    frames, last, served = network.subscriber(), {}, Counter()
    wait_until(lambda: len(frames.online) == 4)
    sink.wait_for("overloaded")
    start = time.time()
    for frame in itertools.takewhile(lambda _: served.total() < 120, frames):
        if frame.stream in last:
            assert_accounted(last[frame.stream], frame)
        last[frame.stream] = frame
        served[frame.stream] += 1
    assert min(served.values()) > 0.6 * max(served.values())
    assert all(frame.captured_at > (start + time.time()) / 2 for frame in last.values())
    assert frames.dropped["overload"] > 100
    assert sink.log.count("overloaded") == 1
