"""A stream that fails, starves or cannot be paired says so, and one that has gone costs nothing."""

import math
from contextlib import closing

import pytest

from harness.frames import coded_clip
from harness.http_sink import HttpSink
from harness.images import flat, noise_image
from harness.network import PATIENCE, Network, receive_until, wait_until
from tests.sink.methods import MOODY
from upsight_common.transport.drops import DroppedError
from upsight_sink.memory import available_memory
from upsight_sink.pipeline import worker
from upsight_sink.settings import StreamSettings
from upsight_sink.sr.runtime.workers import shared_workers

SETTINGS = "[streams.left]\nreferences = 'right'\n[streams.absent]"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Network(tmp_path_factory.mktemp("sink"))) as network:
        yield HttpSink(network, settings=SETTINGS, **MOODY)


@pytest.fixture
def network(network, site):
    network.listen, network.publish = site.network.listen, site.network.publish
    return network


def assert_told(site, camera, frames, words):
    wait_until(lambda: words in (camera.stream_problem or ""), "the node to be told")
    wait_until(lambda: words in frames.stream_problems.get(camera.name, ""), "the subscriber to be told")
    assert words in site.streams()[camera.name]["problem"]
    assert site.metric("upsight_stream_healthy", stream=camera.name) == 0


def test_a_failing_stream_serves_no_old_frame_and_says_why(network, site):
    camera, frames, scene = (
        network.publisher("door", codec="raw"),
        network.subscriber("door"),
        [noise_image()],
    )
    network.pump(lambda: camera.send(scene[0]), rate=10)
    frames.receive(PATIENCE)
    scene[0] = flat(255)
    assert_told(site, camera, frames, "Failing: RuntimeError")
    assert (response := site.get("/streams/door.jpg")).status == 503
    assert b"Failing" in response.body
    with pytest.raises(TimeoutError, match="door: Failing"):
        [frames.receive(0.01) for _ in range(2)]
    scene[0] = noise_image()
    wait_until(lambda: site.get("/streams/door.jpg").status == 200)


def test_starving_and_unpaired_streams_say_so(network, site):
    quick, left, frames = network.publisher("quick"), network.publisher("left"), network.subscriber()
    network.pump(lambda: quick.send(noise_image()), rate=80)
    network.pump(lambda: left.send(noise_image()), rate=5)
    assert_told(site, quick, frames, "the sink is overloaded")
    assert_told(site, left, frames, "its reference right is offline")


def test_a_stream_in_the_settings_is_offline_before_it_has_ever_connected(site):
    assert b'upsight_stream_online{stream="absent"} 0.0' in site.get("/metrics").body
    assert site.get("/streams/absent.jpg").status == 503


def test_one_frame_after_a_pause_does_not_keep_a_stream_online(network):
    camera, frames = network.publisher("pause"), network.subscriber("pause")
    stop = network.pump(lambda: camera.send(noise_image()), rate=10)
    receive_until(frames, lambda frame: frame.sequence > 5)
    stop()
    wait_until(lambda: not frames.online)
    last = camera.send(noise_image())
    receive_until(frames, lambda frame: frame.sequence == last)
    wait_until(lambda: not frames.online, patience=8)  # Five times that pause would be over 10 s.


FORGETFUL = """
import gc
from upsight.__main__ import main
from upsight_sink.ingest import nodes
from upsight_sink.sr.enhancer import Enhancer

nodes.FORGET_SECONDS = 0
count = lambda: print("kept", sum(type(each) is Enhancer for each in gc.get_objects()), flush=True)
nodes.release_memory = lambda release=nodes.release_memory: release() or count()
main()
"""


def test_a_camera_that_has_gone_leaves_no_enhancer_and_one_that_paused_goes_on(tmp_path):
    with closing(Network(tmp_path)) as network:
        sink = network.sink(program=("-c", FORGETFUL))
        camera, frames = network.publisher(), network.subscriber("door")
        wait_until(lambda: not (camera.problem or frames.problem))
        for number in range(2):
            camera.send(noise_image())
            assert frames.receive(PATIENCE).sequence == number
            if number:
                camera.close()
            sink.wait_for("kept 0", number + 1)


def test_a_stream_that_cannot_fit_is_refused_with_the_reason(monkeypatch):
    assert 1e6 < available_memory() <= math.inf
    monkeypatch.setattr(worker, "available_memory", lambda: 1000)
    stream = worker.StreamWorker(StreamSettings(method="bicubic"), [None], shared_workers())
    with pytest.raises(DroppedError, match="too little memory left for 64x48 at scale 2"):
        stream.run(worker.Job(coded_clip(1), ()))


def test_a_publisher_says_that_it_cannot_be_used_after_a_fork(network):
    script = """
import os, sys, numpy, upsight
camera = upsight.Publisher(sys.argv[1], "fork")
if os.fork() == 0:
    print(camera.problem)
    camera.send(numpy.zeros((8, 8), numpy.uint8))
os.wait()
"""
    process = network.script(script, network.listen)
    assert process.popen.wait(PATIENCE) == 0
    assert process.log.count("make a new one after a fork") == 2


def test_frames_that_a_node_never_read_are_numbered_and_counted(network):
    camera, frames = network.publisher("missed"), network.subscriber("missed")
    wait_until(lambda: not (camera.problem or frames.problem))
    camera.count_missed(3)
    camera.send(noise_image())
    frame = frames.receive(PATIENCE)
    assert (frame.sequence, frame.skipped) == (3, {"slow_node": 3})
