"""A stream that nobody watches is only received, and yet is known, and ready for its first watcher."""

import itertools
import re
from contextlib import closing
from dataclasses import replace

import av
import pytest
import zmq

from harness.frames import coded_clip, panning
from harness.http_sink import HttpSink
from harness.images import decoded
from harness.network import PATIENCE, Network, receive_until, wait_until
from harness.peer import RawPeer
from upsight.demo.network import free_addresses
from upsight_common.images import psnr
from upsight_common.transport import wire
from upsight_sink.sr.bicubic import bicubic

FAR = 12
# `upsight`, which says what it decodes, with limits that a test reaches in a moment.
TELLING = f"""
import os
from upsight.__main__ import main
from upsight_common.media.codecs import FrameDecoder
from upsight_sink.outputs.http import frame_cache
from upsight_sink.pipeline import unwatched
from upsight_sink.sr.bicubic import Bicubic

unwatched.FAR_FRAMES, frame_cache.WATCH_SECONDS = {FAR}, 0.4
decode, restore = FrameDecoder.decode, Bicubic.restore

def telling(self, *frames):
    for frame in frames:
        os.write(1, f"decodes {{frame.stream}} {{frame.sequence}}\\n".encode())
    return decode(self, *frames)

def frank(self, observation):
    self.guidance = "snapshot" if observation.snapshot else "single"
    return restore(self, observation)

FrameDecoder.decode, Bicubic.restore = telling, frank
main()
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Network(tmp_path_factory.mktemp("sink"))) as network:
        (plain,) = free_addresses(1)
        settings = "[streams.left]\nreferences = 'right'"
        site = HttpSink(network, "--plain", plain, settings=settings, program=("-c", TELLING))
        site.plain = plain
        yield site
        assert "Traceback" not in site.sink.log


@pytest.fixture
def network(network, site):
    network.listen, network.publish = site.network.listen, site.network.publish
    return network


def decoded_frames(site, name):
    return [int(number) for number in re.findall(rf"decodes {name} (\d+)", site.sink.log)]


def state(site, name):
    return site.streams().get(name, {})


def restored(site, name):
    return site.metric("upsight_enhance_seconds_count", stream=name)


def play(network, site, frames, rate=100):
    """As a camera that cannot be asked for a key frame. It returns once the sink has them all."""
    node, name, remaining = network.keep(RawPeer(network.listen)), frames[0].stream, iter(frames)
    node.send(wire.Hello(role="node", streams=(name,), run="a"))
    stop = network.pump(lambda: (frame := next(remaining, None)) and node.send(frame), rate)
    wait_until(lambda: state(site, name).get("received") == len(frames))
    stop()


def moving(network, name, **options):
    camera = network.publisher(name, **options)
    network.pump(lambda: camera.send(panning(camera.captured)), rate=30)
    return camera


def test_only_a_sample_is_decoded_and_a_still_is_the_newest_frame(network, site):
    raw = network.subscriber("idle", raw=True)
    play(network, site, coded_clip(38, stream="idle", gop=10))
    receive_until(raw, lambda frame: frame.sequence == 37)
    assert len(decoded_frames(site, "idle")) < 10
    assert restored(site, "idle") == 0
    expected = {"width": 128, "height": 96, "method": "bicubic", "scale": 2, "noise": None, "published": 38}
    expected |= {"watched": False, "problem": None, "dropped": {}}
    assert {key: state(site, "idle")[key] for key in expected} == expected

    response = site.get("/streams/idle.jpg")
    assert response.headers["X-Sequence"] == "37"
    assert psnr(decoded(response.body), bicubic(panning(37), 2)) > 30
    assert (restored(site, "idle"), state(site, "idle")["published"]) == (1, 38)


def test_a_long_gop_is_decoded_in_time_to_serve_a_watcher_without_a_key_frame(network, site):
    play(network, site, coded_clip(5 * FAR, stream="long"))
    wait_until(lambda: max(decoded_frames(site, "long")) >= 4 * FAR - 1)
    frame = network.subscriber("long").receive(PATIENCE)
    assert frame.sequence == 5 * FAR - 1
    assert psnr(frame.image, bicubic(panning(frame.sequence), 2)) > 30


def test_a_node_that_encodes_is_asked_for_a_key_frame_instead(network, site):
    camera = moving(network, "own")
    wait_until(lambda: state(site, "own").get("received", 0) > 3 * FAR)
    assert state(site, "own")["received_fps"] > 0 < state(site, "own")["fps"]
    since, dropped = camera.captured - 1, state(site, "own")["dropped"]
    frame = network.subscriber("own").receive(PATIENCE)
    assert frame.sequence >= since
    assert psnr(frame.image, bicubic(panning(frame.sequence), 2)) > 30
    assert len([number for number in decoded_frames(site, "own") if number < since]) < FAR
    assert "no_key_frame" not in state(site, "own")["dropped"].keys() - dropped.keys()


def test_each_output_wakes_a_stream_and_lets_it_rest(network, site):
    def plain():
        socket = context.socket(zmq.SUB)
        socket.rcvtimeo = 1000 * PATIENCE
        socket.subscribe("any/")
        socket.connect(site.plain)
        socket.recv()
        return socket

    def video():
        container = av.open(f"{site.url}/streams/any.ts", options={"probesize": "32", "analyzeduration": "1"})
        first = next(container.decode(video=0)).to_ndarray(format="gray")
        assert first.mean() > 80, "a card came first"
        return container

    def subscriber():
        (frames := network.subscriber("any")).receive(PATIENCE)
        return frames

    def mjpeg():
        (connection := site.connect()).request("GET", "/streams/any.mjpg")
        assert connection.getresponse().read(100)
        return connection

    moving(network, "any")
    site.await_frames("any")
    with zmq.Context() as context:
        for watch in plain, video, subscriber, mjpeg:
            with closing(watch()):
                wait_until(lambda: site.metric("upsight_stream_watched", stream="any"))
            wait_until(lambda: not state(site, "any")["watched"], f"a rest after {watch.__name__}")


def test_frames_that_cannot_be_decoded_come_to_light(network, site):
    def garbled(frame):
        packet = frame.packets["low"]
        return replace(frame, packets={"low": replace(packet, data=packet.data[: len(packet.data) // 2])})

    node, numbers = network.keep(RawPeer(network.listen)), itertools.count()
    frame = garbled(coded_clip(1, stream="broken")[0])
    node.send(wire.Hello(role="node", streams=("broken",), run="a"))
    network.pump(lambda: node.send(replace(frame, sequence=next(numbers))))
    assert "damaged" in wait_until(lambda: state(site, "broken").get("problem"))
    assert state(site, "broken")["dropped"]["malformed"]


def test_a_reference_is_not_decoded_for_nobody_and_serves_the_first_watcher(network, site):
    left, right = network.publisher("left"), network.publisher("right")
    network.pump(lambda: (right.send(None, panning(0, (144, 192, 3))), left.send(panning(0))))
    wait_until(lambda: state(site, "left").get("received", 0) > 2 * FAR and state(site, "left")["scale"] == 3)
    assert decoded_frames(site, "right") == []
    assert state(site, "left")["views"] == {"enhanced": [192, 144], "low": [64, 48], "reference": [192, 144]}
    receive_until(network.subscriber("left"), lambda frame: frame.treatment.references == ("right",))


def test_a_snapshot_that_came_while_nobody_watched_serves_the_first_frame(network, site):
    camera = network.publisher("still")
    wait_until(lambda: not camera.problem)
    camera.send(panning(0))
    camera.send_snapshot(panning(0, (96, 128, 3)))
    network.pump(lambda: camera.send(panning(0)))
    wait_until(lambda: state(site, "still").get("received", 0) > 2 * FAR)
    with closing(RawPeer(network.publish)) as viewer:
        viewer.send(wire.Hello(role="viewer", streams=("still",)))
        assert viewer.receive(wire.CodedFrame).treatment.guidance == "snapshot"
