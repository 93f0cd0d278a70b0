"""Credit, clocks and the count of drops, with no socket and a made-up time."""

from collections import Counter, deque
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from upsight_common.errors import MalformedError
from upsight_common.frames import Frame, Picture
from upsight_common.transport import wire
from upsight_common.transport.clock import PeerClock
from upsight_common.transport.drops import SHELF_LIFE, Gate, Slot
from upsight_common.transport.session import BEAT_SECONDS, LATE_SECONDS, WINDOW, Session

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
PICTURES = {"low": Picture.of(np.zeros((1, 1), np.uint8), "raw")}


def frame(sequence, moment=0.0, run="a"):
    return Frame("door", run, sequence, 0.0, moment, PICTURES)


class Link:
    """A sender and a receiver whose clocks are `offset` apart, and the messages between them."""

    def __init__(self, offset=0.0):
        self.now, self.offset = 0.0, offset
        self.slot, self.gate = Slot(), Gate()
        self.captured, self.delivered = 0, []
        self.reconnect()

    def reconnect(self):
        self.sender, self.receiver = Session(self.now + self.offset), Session(self.now)
        self.forth, self.back = deque(), deque([self.receiver.write(wire.Welcome(), self.now)])
        self.acknowledge()
        self.forth.append(self.sender.write(wire.Beat(), self.now + self.offset))
        self.deliver()

    def capture(self):
        self.slot.put(frame(self.captured, self.now + self.offset), "slow_uplink", self.now)
        self.captured += 1

    def send(self):
        if self.slot and self.sender.in_flight < WINDOW:
            self.forth.append(self.sender.write(self.slot.take(), self.now + self.offset))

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
        if isinstance(message, Frame) and (admitted := self.gate.admit(message, self.receiver.is_late)):
            self.delivered.append(admitted)
        if self.now >= self.receiver.next_beat():
            self.back.append(self.receiver.write(wire.Beat(), self.now))

    def acknowledge(self):
        if self.back:
            self.sender.read(self.back.popleft(), self.now + self.offset)

    def wait(self):
        self.now += 0.4

    def settle(self):
        for _ in range(len(self.back) + 2 * WINDOW + 2):
            self.send()
            self.deliver()
            self.acknowledge()


actions = ["capture", "send", "deliver", "acknowledge"] * 3 + ["wait", "damage", "reconnect"]


@seeded
@given(st.lists(st.sampled_from(actions), min_size=20, max_size=150), st.floats(-1e6, 1e6))
def test_a_link_is_bounded_never_stuck_and_explains_every_gap(script, offset):
    link = Link(offset)
    link.capture()
    link.settle()
    for action in script:
        getattr(link, action)()
        assert len(link.forth) <= WINDOW
    link.settle()
    link.capture()
    link.settle()
    assert link.delivered[-1].sequence == link.captured - 1
    assert link.delivered[-1].moment == pytest.approx(link.now, abs=1e-6)
    for earlier, later in pairwise(link.delivered):
        assert later.sequence - earlier.sequence - 1 == sum(later.skipped.values())
    if not {"damage", "reconnect"} & set(script):
        assert not any("disconnected" in frame.skipped for frame in link.delivered)


def test_a_peer_cannot_acknowledge_what_was_never_sent():
    session = Session(0)
    session.read(wire.pack(wire.Beat(), wire.Stamp(clock=0, time=0, received=1000)), 0)
    session.write(frame(0), 0)
    assert session.in_flight == 1
    assert session.next_beat() == BEAT_SECONDS


def test_frames_held_up_by_a_stall_are_dropped_but_a_slow_link_still_delivers():
    link = Link()
    for _ in range(WINDOW):
        link.capture()
        link.send()
    link.now += 5 * LATE_SECONDS
    link.settle()
    assert link.delivered == []
    link.capture()
    link.send()
    link.now += 5 * LATE_SECONDS
    link.settle()
    assert [(frame.sequence, frame.skipped) for frame in link.delivered] == [(WINDOW, {"late": WINDOW})]


def test_a_slot_forgets_old_frames_and_the_drops_of_an_earlier_run():
    totals = Counter()
    slot = Slot(totals)
    slot.put(frame(0), "slow_uplink", 0)
    slot.expire("node_offline", SHELF_LIFE + 1)
    assert not slot
    slot.put(frame(0, run="b"), "slow_uplink", 9)
    assert (slot.take().skipped, totals) == ({}, {"node_offline": 1})


def test_a_gate_passes_no_repeat():
    gate = Gate()
    assert [bool(gate.admit(frame(number), False)) for number in (3, 3, 2, 4)] == [True, False, False, True]
    assert gate.admit(frame(0, run="b"), False)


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
