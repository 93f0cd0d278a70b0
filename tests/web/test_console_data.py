"""What the sink tells the console, where no browser is needed to judge it."""

import itertools
import json
import re
import shlex
import socket
from dataclasses import replace

import pytest

from harness.frames import coded_clip
from harness.images import flat
from harness.network import wait_until
from harness.peer import RawPeer
from upsight_common.transport import wire
from upsight_sink.outputs.http.addresses import describe_sink
from upsight_sink.outputs.http.gauges import Gauge
from upsight_sink.settings import SinkSettings
from upsight_sink.statistics import Stream


@pytest.mark.parametrize("fps", [0.1, 0.5, 1, 2.5, 30])
def test_rates_are_steady_however_slow_the_camera_and_fall_when_it_stops(fps):
    stream = Stream("door", lambda: None, online=True)
    gauge = Gauge(stream, 0)
    for now in (1.1 * step for step in range(100)):
        stream.received = 1 + int(min(now, 60) * fps)
        stream.received_bytes, stream.last_arrival = 1000 * stream.received, (stream.received - 1) / fps
        gauge.sample(now)
    steady = itertools.islice(gauge.samples, 12, 54)
    assert {(each["received_fps"], each["bytes_per_second"]) for each in steady} == {(fps, 1000 * fps)}
    assert gauge.samples[-1]["received_fps"] < 0.03


@pytest.mark.parametrize(
    ("browser_host", "host"),
    [("sink.lan", "sink.lan"), ("[fd00::7]:80", "[fd00::7]"), ("localhost:5550", None), ("a;b c", "a;b c")],
)
def test_the_first_node_gets_a_key_and_an_address_that_it_can_dial(browser_host, host, tmp_path):
    host, folder = host or socket.gethostname(), tmp_path / "my keys"
    settings = SinkSettings(listen="tcp://*:7001", publish="tcp://*:7002", keys=folder)
    told = describe_sink(settings, browser_host)
    assert [shlex.split(command) for command in told["first_node"].values()] == [
        ["upsight", "keys", "add", "door", "--address", f"tcp://{host}:7001", "--keys", str(folder)],
        ["upsight", "node", "--key", "door.key", "--source", "0"],
    ]
    assert told["subscribers_need_key"]


def test_frames_from_before_a_node_first_connected_are_counted_but_not_plotted(site, cameras):
    node, (frame,) = cameras.keep(RawPeer(cameras.listen)), coded_clip(1, stream="early")
    node.send(wire.Hello(role="node", streams=("early",), run="a"))
    node.send(replace(frame, sequence=9, skipped={"node_offline": 7, "slow_node": 2}))

    def plotted():
        history = site.streams("?history=early").get("early", {}).get("history", ())
        return [sample["drops"] for sample in history if sample["drops"]]

    assert wait_until(plotted) == [{"slow_node": 2}]
    assert site.streams()["early"]["dropped"] == {"node_offline": 7, "slow_node": 2}


def test_a_close_up_can_pause_on_a_frame_that_is_no_longer_the_newest(site, cameras):
    def tag(**query):
        batch = json.dumps({"queries": [{"stream": "paused", "close_up": True, "views": [], **query}]})
        body = site.get("/api/frames", method="POST", body=batch).body
        return next(iter(re.findall(rb'"tag": "(.*?)"', body)), b"").decode()

    camera = cameras.publisher("paused")
    cameras.pump(lambda: camera.send(flat(90)))
    shown = wait_until(tag)
    assert tag(after=shown) != shown
    assert tag(paused_on=shown) == shown
    assert tag(paused_on="gone") not in ("", "gone", shown)
