"""Under overload, quality gives way before the frame rate does."""

from collections import Counter
from itertools import groupby

import pytest

from harness.http_sink import HttpSink
from harness.images import flat
from harness.network import receive_until, wait_until
from upsight_common.frames import Frame
from upsight_common.media.frame import VideoFrame
from upsight_sink.pipeline.overload import Load, Overload
from upsight_sink.pipeline.restorer import Restorer
from upsight_sink.pipeline.scheduler import PATIENCE
from upsight_sink.settings import SinkSettings, StreamSettings
from upsight_sink.sr.method import METHODS
from upsight_sink.sr.runtime.workers import shared_workers

PERIOD = 1 / 15


def simulate(costs, seconds, named=(), cheap=0.001):
    """One thread, whose time for a frame of each stream is `costs[name](now)`.

    Returns for each stream the frames that came out, as (when, whether at full quality), and those lost.
    """
    overload, loads = Overload(1), {name: Load(name not in named) for name in costs}
    shown, lost, nexts, now = {name: [] for name in costs}, Counter(), dict.fromkeys(costs, 0.0), 0.0
    while now < seconds:
        name = min(nexts, key=nexts.get)
        now, load, before = max(now, nexts[name]), loads[name], lost[name]
        backlog = now - nexts[name] if now - nexts[name] >= PERIOD else 0
        while now - nexts[name] > max(PERIOD, 0 if load.is_behind else PATIENCE):
            nexts[name], lost[name] = nexts[name] + PERIOD, lost[name] + 1
        quality, cost = overload.quality(load, backlog, now), costs[name](now)
        now += (quality != "cheap") * cost + (quality != "full") * cheap
        nexts[name] += PERIOD
        shares = None if quality == "cheap" else cost / PERIOD, (quality != "full") * cheap / PERIOD
        overload.finished(load, *shares, lost[name] > before, now)
        shown[name].append((now, quality == "full"))
    return shown, lost


def changes(frames):
    return [next(run)[0] for _, run in groupby(frames, lambda frame: frame[1])][1:]


def test_busy_streams_give_way_together_and_return_together_and_a_quiet_one_is_spared():
    costs = dict.fromkeys("abc", lambda now: 0.03 if 5 < now < 100 else 0.015) | {"quiet": lambda now: 0.001}
    shown, lost = simulate(costs, 130)
    assert changes(shown["quiet"]) == []
    for name in "abc":
        down, up = changes(shown[name])
        assert (down, up) == pytest.approx(changes(shown["a"]), abs=0.3)
        assert 6 < down < 9
        assert 100 < up < 112
    assert lost == simulate(costs, 10)[1], "the trials cost frames"


def test_a_sink_returns_though_it_has_no_time_for_both_results():
    shown, _ = simulate(dict.fromkeys("abcd", lambda now: 0.03 if now < 20 else 0.016), 60, cheap=0.004)
    assert [len(changes(frames)) for frames in shown.values()] == [2] * 4


def test_a_slow_start_and_slow_key_frames_are_no_overload():
    shown, _ = simulate({"a": lambda now: 2 if now < 3 else 0.5 if now % 5 < 0.1 else 0.03}, 60)
    assert changes(shown["a"]) == []


def test_a_load_that_comes_and_goes_changes_the_quality_ever_more_rarely():
    shown, _ = simulate({"a": lambda now: 0.1 if now % 16 < 5 else 0.01}, 600)
    assert 4 <= len(changes(shown["a"])) <= 14


def test_a_named_method_stays():
    shown, lost = simulate(dict.fromkeys("ab", lambda now: 0.05), 20, named="a")
    assert (len(changes(shown["a"])), len(changes(shown["b"]))) == (0, 1)
    assert lost["a"] < 30


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"scale": 3}, [True, True]),
        ({"method": "live"}, [False, False]),
        ({"streams": {"a": {"method": "live"}, "b": {"noise": 1}}}, [False, True]),
    ],
)
def test_the_default_method_is_told_from_a_named_one(fields, expected):
    settings = SinkSettings.read(None, {"method": None} | fields)
    assert [settings.for_stream(name).may_degrade for name in "ab"] == expected


# `upsight`, whose `live` is slow on bright frames, and paints in how many frames it has seen.
SLOW = """
import time
from upsight.__main__ import main
from upsight_sink.pipeline import overload
from upsight_sink.sr.bicubic import Bicubic
from upsight_sink.sr.method import METHODS

class Slow(Bicubic):
    seen = 0

    def restore(self, observation):
        time.sleep(0.15 * (observation.low.planes[0].min() == 200))
        self.seen += 1
        high = super().restore(observation)
        high.planes[0][0, 0] = min(self.seen, 255)
        return high

METHODS["live"] = "__main__:Slow"
overload.LOSSES, overload.SETTLE_SECONDS, overload.TRIAL_SECONDS = 3, 0.3, 0.6
overload.FIRST_PAUSE = overload.LONGEST_PAUSE = overload.LOSSY_PAUSE = 0.5
main()
"""


def test_a_real_sink_says_what_each_frame_got_and_keeps_the_enhancer_for_its_return(network):
    site, level = HttpSink(network, method=None, program=("-c", SLOW)), [200]
    camera, frames = network.publisher(codec="raw"), network.subscriber("door", codec="lossless")
    network.pump(lambda: camera.send(flat(level[0])), rate=20)
    seen = int(receive_until(frames, lambda frame: frame.image.flat[0] > 3).image.flat[0])
    cheap = receive_until(frames, lambda frame: frame.treatment.method == "bicubic")
    assert (cheap.image.shape, cheap.image.flat[0]) == ((48, 64, 3), 200)
    wait_until(lambda: site.streams()["door"]["degraded"] and site.streams()["door"]["problem"])
    assert site.metric("upsight_stream_degraded") == 1 <= site.metric("upsight_frames_degraded_total")
    wait_until(lambda: frames.stream_problems.get("door", "").startswith("Reduced quality"))
    level[0] = 201
    assert receive_until(frames, lambda frame: frame.treatment.method == "live").image.flat[0] > seen
    assert site.metric("upsight_stream_degraded") == 0


@pytest.mark.parametrize(("reason", "seen"), [("overload", 2), ("node_offline", 1)])
def test_an_outage_starts_the_enhancer_afresh_but_a_slow_frame_does_not(monkeypatch, reason, seen):
    monkeypatch.setitem(METHODS, "moody", "tests.sink.methods:Moody")
    restorer = Restorer(StreamSettings(method="moody"), [None], shared_workers())
    for sequence, skipped in (0, {}), (30, {reason: 29}):
        frame = Frame(
            "door", "a", sequence, 0, sequence / 15, {"low": VideoFrame.of(flat(90))}, skipped=skipped
        )
        restored = restorer.restore(frame, ())
    assert restored.image.flat[0] == seen
