"""Windows, clocks and the count of drops, with no socket and a made-up time."""

from collections import Counter, deque
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.frames import coded_clip, still
from upsight_common.errors import MalformedError
from upsight_common.frames import CodedFrame
from upsight_common.transport import wire
from upsight_common.transport.clock import PeerClock
from upsight_common.transport.congestion import LEAST_WINDOW, MOST_WINDOW
from upsight_common.transport.drops import MOST_WAIT, FrameQueue, Gate, Ledger
from upsight_common.transport.session import BEAT_SECONDS, LATE_SECONDS, Session

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
STILL = {"low": still(np.zeros((1, 1), np.uint8), "raw")}
VIDEO = [each.packets["low"] for each in coded_clip(2)]


def frame(sequence, moment=0.0, run="a", packets=STILL):
    return CodedFrame("door", run, sequence, 0.0, moment, packets)


class Link:
    """A sender and a receiver whose clocks are `offset` apart, and the messages between them."""

    def __init__(self, offset=0.0, is_video=False):
        self.now, self.offset, self.is_video = 0.0, offset, is_video
        self.queue, self.gate, self.late = FrameQueue(), Gate(), Ledger()
        self.captured, self.received, self.delivered = 0, [], []
        self.reconnect()

    def reconnect(self):
        if self.is_video:
            self.queue.clear("node_offline")
        self.sender, self.receiver = Session(self.now + self.offset), Session(self.now)
        self.forth, self.back = deque(), deque([self.receiver.write(wire.Welcome(), self.now)])
        self.acknowledge()
        self.forth.append(self.sender.write(wire.Beat(), self.now + self.offset))
        self.deliver()

    def capture(self, key=False):
        key = key or self.queue.wants_key or self.captured % 20 == 0
        packets = {"low": replace(VIDEO[not key], number=self.captured)} if self.is_video else STILL
        self.queue.expire("slow_uplink", self.now)
        self.queue.put(frame(self.captured, self.now + self.offset, packets=packets), "slow_uplink", self.now)
        self.captured += 1

    def send(self):
        if self.queue and self.sender.control.wait(self.now + self.offset, self.is_video) <= 0:
            self.forth.append(self.sender.write(self.queue.take(), self.now + self.offset))

    def damage(self):
        if self.forth:
            self.forth[0][0] = b"junk"

    def deliver(self):
        if not self.forth:
            return
        try:
            message = self.receiver.read(self.forth.popleft(), self.now)
        except MalformedError:
            message = None
        if isinstance(message, CodedFrame) and (admitted := self.gate.admit(message)):
            self.received.append(admitted)
            self.delivered += filter(None, [self.late.admit(admitted, self.receiver.is_late)])
        if self.now >= self.receiver.next_beat():
            self.back.append(self.receiver.write(wire.Beat(), self.now))

    def acknowledge(self):
        if self.back:
            self.sender.read(self.back.popleft(), self.now + self.offset)

    def wait(self):
        self.now += 0.4

    def settle(self):
        for _ in range(len(self.back) + len(self.forth) + len(self.queue) + 3):
            self.send()
            self.deliver()
            self.acknowledge()


actions = ["capture", "send", "deliver", "acknowledge"] * 3 + ["wait", "damage", "reconnect"]


@seeded
@given(st.lists(st.sampled_from(actions), min_size=20, max_size=150), st.floats(-1e6, 1e6), st.booleans())
def test_a_link_is_bounded_never_stuck_and_explains_every_gap(script, offset, is_video):
    link = Link(offset, is_video)
    link.capture()
    link.settle()
    for action in script:
        getattr(link, action)()
        assert len(link.forth) <= MOST_WINDOW
    link.settle()
    link.capture(key=True)
    link.settle()
    assert link.delivered[-1].sequence == link.captured - 1
    assert link.delivered[-1].moment == pytest.approx(link.now, abs=1e-5)
    for earlier, later in pairwise(link.delivered):
        assert later.sequence - earlier.sequence - 1 == sum(later.skipped.values())
    if not {"damage", "reconnect"} & set(script):
        assert not any("disconnected" in frame.skipped for frame in link.delivered)
    if "damage" not in script:
        assert all(
            later.is_key or later.sequence == earlier.sequence + 1
            for earlier, later in pairwise(link.received)
        )


def test_a_peer_cannot_acknowledge_what_was_never_sent():
    session = Session(0)
    session.read(wire.pack(wire.Beat(), wire.Stamp(clock=0, time=0, received=1000)), 0)
    session.write(frame(0), 0)
    assert session.control.in_flight == 1
    assert session.next_beat() == BEAT_SECONDS


def test_frames_held_up_by_a_stall_are_dropped_but_a_slow_link_still_delivers():
    link = Link()
    for _ in range(LEAST_WINDOW):
        link.capture()
        link.send()
    link.now += 5 * LATE_SECONDS
    link.settle()
    assert link.delivered == []
    link.capture()
    link.send()
    link.now += 5 * LATE_SECONDS
    link.settle()
    assert [(frame.sequence, frame.skipped) for frame in link.delivered] == [
        (LEAST_WINDOW, {"late": LEAST_WINDOW})
    ]


def test_a_queue_forgets_old_frames_and_the_drops_of_an_earlier_run():
    totals = Counter()
    queue = FrameQueue(totals)
    queue.put(frame(0), "slow_uplink", 0)
    queue.expire("node_offline", MOST_WAIT + 1)
    assert not queue
    queue.put(frame(0, run="b"), "slow_uplink", 9)
    assert (queue.take().skipped, totals) == ({}, {"node_offline": 1})


def test_a_gate_passes_no_repeat():
    gate = Gate()
    assert [bool(gate.admit(frame(number))) for number in (3, 3, 2, 4)] == [True, False, False, True]
    assert gate.admit(frame(0, run="b"))


def exchange(clock, now, offset, out, back):
    clock.sample(now - back - 0.3 - out, 0.3, now - back + offset, now)


def test_a_clean_clock_sample_outlives_congestion_but_not_a_jump():
    clock = PeerClock()
    exchange(clock, 0, 7200, 0.001, 0.001)
    for second in range(1, 300):
        exchange(clock, second, 7200, 0.001, 0.15)
    assert clock.offset == pytest.approx(7200, abs=1e-6)
    exchange(clock, 300, -50, 0.001, 0.15)
    assert clock.offset == pytest.approx(-50, abs=0.08)


def test_the_clock_follows_drift():
    clock, random = PeerClock(), np.random.default_rng(0)
    for second in range(7200):
        exchange(clock, second, 50e-6 * second, *(0.001 + random.exponential(0.01, 2)))
    assert clock.offset == pytest.approx(50e-6 * 7200, abs=0.005)
