"""Senders on a simulated bottleneck with a deep queue, in made-up time."""

import heapq
import itertools
import math
import random

import numpy as np
import pytest

from upsight_common.errors import InputError
from upsight_common.transport.congestion import CongestionControl, read_bitrate


class Link:
    """`rate` and `round_trip` are functions of time. A lost packet holds up all behind it, as in TCP."""

    def __init__(self, rate, round_trip=lambda now: 0.15, loss=0.0):
        self.rate, self.round_trip, self.loss = rate, round_trip, loss
        self.dice, self.now, self.free = random.Random(0), 0.0, 0.0
        self._events, self._order = [], itertools.count()

    def at(self, moment, action):
        heapq.heappush(self._events, (moment, next(self._order), action))

    def carry(self, bits):
        """When they arrive."""
        is_lost, self.free = (
            self.dice.random() > (1 - self.loss) ** math.ceil(bits / 11600),
            max(self.free, self.now),
        )
        while bits > 0:
            step = min(bits, 5000)
            bits, self.free = bits - step, self.free + step / self.rate(self.free)
        return self.free + self.round_trip(self.now) * (0.5 + 1.5 * is_lost) + self.dice.expovariate(300)

    def run(self, seconds):
        while self._events[0][0] < seconds:
            self.now, _, action = heapq.heappop(self._events)
            action()


class Camera:
    """Its frames take what they are given, roughly; or else a fixed number of bits, as stills do."""

    def __init__(self, link, start=0.0, fps=15, ceiling=None, still_bits=None):
        self._link, self._period, self._still_bits = link, 1 / fps, still_bits
        self._control, self._waiting, self._arrived, self._log = CongestionControl(ceiling), None, 0.0, []
        self._control.echoed(start, start + link.round_trip(0) / 2, link.round_trip(0), start)
        link.at(start, self._capture)

    def between(self, start, end):
        """Frames a second, bits a second, and the delay that 90% stay within."""
        _, delays, bits = np.array([row for row in self._log if start <= row[0] < end]).T
        return len(bits) / (end - start), bits.sum() / (end - start), np.percentile(delays, 90)

    def _capture(self):
        self._waiting = self._link.now
        self._send()
        self._link.at(self._link.now + self._period * self._link.dice.uniform(0.98, 1.02), self._capture)

    def _send(self):
        link, control, now = self._link, self._control, self._link.now
        if self._waiting is None or control.wait(now, not self._still_bits) > 0:
            return
        bits = self._still_bits or min(control.spare_rate(now), 6e6) * self._period * link.dice.uniform(
            0.7, 1.3
        )
        control.sent(bits, now)
        arrived = self._arrived = max(link.carry(bits), self._arrived + 1e-4)
        self._log.append((arrived, arrived - self._waiting, bits))
        self._waiting, back = None, arrived + link.round_trip(now) / 2
        link.at(back, lambda: self._acknowledge(now, arrived))
        link.at(back + 0.002, self._send)

    def _acknowledge(self, sent, arrived):
        self._control.echoed(sent, arrived, self._link.now - sent, self._link.now)
        self._control.acknowledged(1, arrived, self._link.now)


@pytest.mark.parametrize("loss", [0, 0.01])
def test_a_thin_link_is_filled_and_keeps_no_queue(loss):
    camera = Camera(link := Link(lambda now: 3e5, loss=loss))
    link.run(120)
    fps, bitrate, delay = camera.between(10, 120)
    assert (fps > 14.5, 2.4e5 < bitrate < 3e5, delay < 0.33) == (True,) * 3


def test_a_link_that_drops_to_a_tenth_and_returns_is_followed():
    camera = Camera(link := Link(lambda now: 2e5 if 20 < now < 40 else 2e6))
    link.run(60)
    assert camera.between(23, 26)[2] < 0.4
    assert camera.between(48, 60)[1] > 0.85 * camera.between(5, 20)[1] > 1.1e6


@pytest.mark.parametrize("rate", [4e5, 1.2e6, 3e6])
def test_four_cameras_share_a_link_about_equally_for_as_long_as_they_run(rate):
    link = Link(lambda now: rate)
    cameras = [Camera(link, start=3.01 * number) for number in range(4)]
    link.run(300)
    for span in (30, 90), (240, 300):
        fps, rates, delays = np.transpose([camera.between(*span) for camera in cameras])
        assert rates.min() > 0.65 * rates.max()
        assert (rates.sum() > 0.8 * rate, fps.min() > 14, delays.max() < 0.4) == (True,) * 3


@pytest.mark.parametrize("still_bits", [None, 8e5])
def test_the_window_follows_the_round_trip(still_bits):
    camera = Camera(link := Link(lambda now: 1e8, lambda now: 0.3), fps=30, still_bits=still_bits)
    link.run(20)
    assert camera.between(3, 19)[0] > 29.5


def test_stills_that_do_not_fit_build_up_no_delay():
    camera = Camera(link := Link(lambda now: 4e6, lambda now: 0.3), fps=30, still_bits=24e4)
    link.run(600)
    fps, _, delay = camera.between(540, 600)
    assert (fps > 12, delay < 0.4) == (True, True)


def test_a_longer_path_is_not_taken_for_a_queue_for_long():
    camera = Camera(link := Link(lambda now: 1e6, lambda now: 0.02 if now < 20 else 0.4))
    link.run(60)
    fps, bitrate, _ = camera.between(40, 60)
    assert (fps > 14, bitrate > 6e5) == (True, True)


@pytest.mark.parametrize("still_bits", [None, 1e5])
def test_the_ceiling_holds(still_bits):
    camera = Camera(link := Link(lambda now: 1e8), ceiling=3e5, still_bits=still_bits)
    link.run(60)
    assert 2.8e5 < camera.between(0, 60)[1] < 3e5 * 61.5 / 60


def test_bitrates_are_read_as_people_write_them():
    written = 300_000, 3e5, "300k", "300K", "0.3M", "300 kbit/s", "300kbps", "300000", np.int64(300_000)
    assert set(map(read_bitrate, written)) == {3e5}
    for wrong in 300, "fast", "300kB", "1,5M", -1e6, math.inf, True, None:
        with pytest.raises(InputError, match="300k or 2M"):
            read_bitrate(wrong)


def test_a_stall_on_a_fast_link_is_not_taken_for_a_thin_one():
    camera = Camera(link := Link(lambda now: 1e8, lambda now: 0.002))
    link.at(10, lambda: setattr(link, "free", 11.5))
    link.run(14)
    assert camera.between(12, 14)[1] > 0.9 * camera.between(8, 10)[1]
