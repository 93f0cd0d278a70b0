from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from upsight_common.frames import CodedFrame
from upsight_sink.pipeline.pairing import QUEUE, Pairer, RecentFrames

TOLERANCE, WAIT, PERIOD = 0.02, 0.1, 1 / 30


def frame(sequence, moment):
    return CodedFrame("any", "a", sequence, 0.0, moment, {})


def run(lows, highs, low_delay=0.0, high_delay=0.0, settings=(TOLERANCE, WAIT)):
    """Feed frames captured at these moments, as the sink's loop would. Returns (when, frame, reference)."""
    history, dropped = RecentFrames(), Counter()
    pairer = Pairer([history], *settings, dropped)
    history.add(frame(0, -10.0))
    events = [(moment + high_delay, False, frame(n, moment)) for n, moment in enumerate(highs)]
    events += [(moment + low_delay, True, frame(n, moment)) for n, moment in enumerate(lows)]
    taken = []

    def take(now):
        if paired := pairer.take(now):
            taken.append((now, paired[0], paired[1][0]))

    for now, is_low, each in [*sorted(events, key=lambda event: event[:2]), (1e9, None, None)]:
        while pairer.deadline < now:
            take(pairer.deadline)
        if each:
            pairer.add(each, now) if is_low else history.add(each)
            take(now)
    return taken, dropped


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(
    st.sets(st.integers(0, 400), min_size=1),
    st.sets(st.integers(0, 400)),
    st.floats(0, 0.3),
    st.floats(0, 0.3),
)
def test_frames_leave_in_order_in_time_and_with_no_wrong_reference(lows, highs, low_delay, high_delay):
    lows, highs = ([tick / 200 for tick in sorted(ticks)] for ticks in (lows, highs))
    taken, dropped = run(lows, highs, low_delay, high_delay)
    assert len(taken) + dropped.total() == len(lows)
    assert taken[-1][1].sequence == len(lows) - 1
    for when, low, reference in taken:
        assert when <= low.moment + low_delay + WAIT + 1e-9
        assert reference is None or abs(reference.moment - low.moment) <= TOLERANCE
    for (_, earlier, _), (_, later, _) in pairwise(taken):
        assert later.sequence - earlier.sequence - 1 == sum(later.skipped.values())


@settings(derandomize=True, deadline=None, database=None)
@given(st.floats(0, PERIOD), st.floats(0, 0.3), st.floats(0, WAIT - TOLERANCE))
def test_free_running_cameras_are_paired_with_the_nearest_frame(phase, low_delay, high_delay):
    highs = [number * PERIOD for number in range(40)]
    taken, dropped = run([moment + phase for moment in highs[5:-5]], highs, low_delay, high_delay)
    assert not dropped
    for _, low, reference in taken:
        assert abs(reference.moment - low.moment) == pytest.approx(min(phase, PERIOD - phase), abs=1e-9)


def test_a_frame_does_not_wait_for_a_reference_that_cannot_be_nearer():
    highs = [number * PERIOD for number in range(10)]
    ((when, low, reference),), _ = run([highs[5] + 0.001], highs)
    assert (when, reference.sequence) == (low.moment, 5)
    ((when, low, reference),), _ = run([2.5], [0, 1, 2, 3])
    assert (when, reference) == (low.moment, None)


def test_a_fast_camera_is_not_starved_by_a_silent_reference():
    taken, dropped = run([number / 240 for number in range(10 * QUEUE)], [])
    assert (len(taken), dropped) == (10 * QUEUE, {})


@pytest.mark.parametrize("rate", [2, 10, 30])
@pytest.mark.parametrize("phase", [0.1, 0.5, 0.8])
def test_by_default_the_tolerance_follows_the_frame_rate(rate, phase):
    highs = [number / rate for number in range(30)]
    taken, _ = run(
        [moment + phase / rate for moment in highs[5:-5]], highs, 0.01, 0.05, settings=(None, None)
    )
    assert all(reference for _, _, reference in taken[1:])


def test_frames_that_nobody_wants_any_more_are_let_go_and_are_no_loss():
    pairer = Pairer([], dropped=(dropped := Counter()))
    for number in range(3):
        pairer.add(frame(number, number * PERIOD), 0)
    assert (pairer.clear(), pairer.take(1)) == (3, None)
    pairer.add(frame(9, 1), 1)
    taken, _ = pairer.take(1)
    assert (taken.sequence, taken.skipped, dropped) == (9, {}, {})
