"""How much a link carries, judged by how long each frame takes to arrive. The caller brings the time.

TCP would fill every buffer on the way. This keeps them nearly empty: it raises its estimate of the link's
rate until a queue begins to stand, and then falls to a little under what was arriving.
"""

import math
import re
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass

from upsight_common.errors import InputError

LEAST_WINDOW = 2
"""Frames that may always be on their way. One would idle the link."""
MOST_WINDOW = 512
FIRST_RATE, LEAST_RATE, MOST_RATE = 1e6, 1e4, 1e10
"""In bits a second, as all rates here."""

BACK_OFF = 0.85
GROWTH, MOST_GROWTH = 0.065, 0.7
"""A second. It quickens as the rate leaves behind the one at which the link was last full."""
REPAY_SECONDS = 2.0
"""Within about this time, the frames that follow a large one make up for it."""
FRAME_SECONDS = 0.25
"""The longest that one frame may hold the link."""
CEILING_SECONDS = 1.0
"""How far ahead of its ceiling a stream may be."""

_BASE_SECONDS, _STANDING_SECONDS, _BUSY_SECONDS = 30.0, 0.3, 0.5
_CONFIRM_SECONDS, _NEW_PATH_SECONDS = 0.1, 1.0
_CREDIT_SECONDS, _STALL_SECONDS = 0.3, 0.35
_THIN_RATE = 3e5
_IPC_BITS = 1e8
_STILL_GAIN, _CALM_SECONDS = 1.3, 1.0
"""Stills cannot grow with the estimate, so it learns from sending more of them while no queue forms."""


def read_bitrate(value: object) -> float:
    """Bits a second, from a number or from text such as 300k, 2M or 1.5 Mbit/s."""
    found = re.fullmatch(
        r"\s*(\d+(?:\.\d*)?(?:e\+?\d+)?)\s*([kKmMgG]?)(?:bit/s|bits?|b/s|bps|b)?\s*", str(value)
    )
    bitrate = float(found[1]) * 1000 ** " kmg".index(found[2].lower() or " ") if found else math.nan
    if not LEAST_RATE <= bitrate <= MOST_RATE:
        raise InputError(
            f"bitrate must be from 10k to 10G bits a second, as in 300000, 300k or 2M, not {value!r:.40}"
        )
    return float(bitrate)


class LeakyBucket:
    """How many bits were sent ahead of a rate. Time that was left unused earns a little credit."""

    def __init__(self) -> None:
        self.bits, self._since = 0.0, math.inf

    def level(self, rate: float, now: float) -> float:
        self.bits = max(self.bits - rate * max(0.0, now - self._since), -rate * _CREDIT_SECONDS)
        self._since = max(now, self._since) if self._since < math.inf else math.inf
        return self.bits

    def add(self, bits: float, rate: float, now: float, most: float = math.inf) -> None:
        self.bits, self._since = min(self.level(rate, now) + bits, most), now

    def spare_rate(self, rate: float, now: float) -> float:
        return max(rate - self.level(rate, now) / REPAY_SECONDS, rate / 3)


@dataclass(frozen=True)
class _Arrival:
    at: float
    """By the peer's clock."""
    delay: float
    """From our clock to the peer's, so only differences mean anything."""
    bits: float
    busy: float
    """Seconds that the link spent on this frame alone."""


@dataclass
class _Congestion:
    began: float
    """By the peer's clock."""
    noticed: float
    estimate: float
    """As it was before."""
    check: tuple[float, float, float] | None = None
    """The arrival of a frame that was sent after slowing down, and the queue and the estimate then."""


class CongestionControl:
    def __init__(self, ceiling: float | None = None, is_ipc: bool = False) -> None:
        """`is_ipc`: there is no link, so a delay is a busy peer, and fewer bits would not help it."""
        self.ceiling, self._is_ipc = ceiling or math.inf, is_ipc
        # Whoever sets a ceiling has a link that carries it.
        self._estimate = max(FIRST_RATE, 2 * (ceiling or 0))
        self._full_at: float | None = None
        """The rate at which the link was last full."""
        self._in_flight = deque[tuple[float, float]]()
        self._bits_in_flight = 0.0
        self._arrivals = deque[_Arrival]()
        self._base = _WindowedMinimum(_BASE_SECONDS)
        self._round_trip = _WindowedMinimum(_BASE_SECONDS)
        self._empty_delay: float | None = None
        self._queue, self._delivered = 0.0, self._estimate
        self._congestion: _Congestion | None = None
        self._period, self._last_sent = 0.0, -math.inf
        self._is_probing, self._last_queued = False, -math.inf
        self._pacing, self._allowance = LeakyBucket(), LeakyBucket()

    @property
    def in_flight(self) -> int:
        return len(self._in_flight)

    @property
    def is_measured(self) -> bool:
        """Whether anything has arrived yet."""
        return bool(self._arrivals)

    @property
    def has_been_full(self) -> bool:
        return self._full_at is not None

    @property
    def link_rate(self) -> float:
        """While a queue stands, it is low enough to drain that."""
        if self._congestion is None:
            return self._estimate
        return max(self._backed_off(self._congestion) * max(1 - self._queue, 0.5), LEAST_RATE)

    @property
    def capacity(self) -> float:
        """What the link and the ceiling allow in the long run."""
        return min(self._estimate, self.ceiling)

    @property
    def most_frame_bits(self) -> float:
        """So few that the next frame need not wait for the ceiling."""
        allowance = self.ceiling * CEILING_SECONDS
        room = min(max(allowance - self._allowance.bits, 0.3 * allowance), 0.8 * allowance)
        return min(self.link_rate * FRAME_SECONDS, room)

    def spare_rate(self, now: float) -> float:
        """What the next frames may take, after making up for the last ones."""
        rate = min(self._pacing.spare_rate(self.link_rate, now), self.link_rate)
        return rate if self.ceiling == math.inf else min(rate, self._allowance.spare_rate(self.ceiling, now))

    def over_ceiling(self, now: float, bits: float = 0) -> float:
        """Seconds until the stream is within its ceiling again, if it now sends `bits` more."""
        if self.ceiling == math.inf:
            return 0.0
        return max(0.0, (self._allowance.level(self.ceiling, now) + bits) / self.ceiling - CEILING_SECONDS)

    def wait(self, now: float, is_video: bool, least_window: int = LEAST_WINDOW) -> float:
        """Seconds until the next frame may go; infinite if that takes an acknowledgement."""
        may_queue = self._is_ipc and is_video and self._bits_in_flight < _IPC_BITS
        if self.in_flight < (MOST_WINDOW if may_queue else least_window):
            return self.over_ceiling(now)
        rate, round_trip = self.link_rate, self._round_trip.value or 0.0
        self._is_probing = not is_video and now - self._last_queued > _CALM_SECONDS
        if self._is_probing:
            rate *= _STILL_GAIN
        # All that is on its way must drain if the link slows down, so a fast link gets little slack. On a
        # thin one it is cheap to ride out the stall while TCP repairs a loss.
        window = max(
            rate * (round_trip + min(self._period, 0.1) + 0.03), min(rate * (2 * round_trip + 0.3), 200_000)
        )
        # Video also rides out its own key frames. A still that waited on the way would only be older.
        overdue = 2 * round_trip + _STALL_SECONDS if is_video else 1.25 * round_trip
        if (
            self._bits_in_flight >= window
            or now - self._in_flight[0][0] > overdue
            or self.in_flight >= MOST_WINDOW
        ):
            return math.inf
        ahead = self._pacing.level(rate, now) / rate - (_STALL_SECONDS + _CREDIT_SECONDS)
        return max(ahead, self.over_ceiling(now))

    def sent(self, bits: float, now: float, is_frame: bool = True) -> None:
        self._in_flight.append((now, bits))
        self._bits_in_flight += bits
        self._pacing.add(bits, self.link_rate, now, most=self.link_rate)
        self.spent(bits, now)
        if is_frame:
            # The shortest of late, so that a stall does not pass for a low frame rate.
            self._period, self._last_sent = min(now - self._last_sent, 1.1 * self._period + 0.01, 1.0), now

    def spent(self, bits: float, now: float) -> None:
        """On a message that is not acknowledged."""
        if self.ceiling < math.inf:
            self._allowance.add(bits, self.ceiling, now)

    def echoed(self, sent: float, arrived: float, round_trip: float, now: float) -> None:
        """A message that was sent at `sent` arrived at `arrived`, by the peer's clock."""
        self._round_trip.add(max(round_trip, 0), now)
        if not self._arrivals and not self._in_flight:
            self._empty_delay = min(
                arrived - sent, math.inf if self._empty_delay is None else self._empty_delay
            )

    def acknowledged(self, count: int, arrived: float, now: float) -> None:
        """The next `count` frames have arrived, the last of them at `arrived` by the peer's clock."""
        frames = [self._in_flight.popleft() for _ in range(count)]
        sent, bits = frames[-1][0], sum(bits for _, bits in frames)
        self._bits_in_flight = self._bits_in_flight - bits if self._in_flight else 0.0
        delay, arrivals = arrived - sent, self._arrivals
        if not arrivals and self._empty_delay is not None:
            self._base.add(self._empty_delay + self._threshold(), now)
        self._base.add(delay, now)
        base = self._base.value or 0.0
        self._empty_delay = base if self._empty_delay is None else min(self._empty_delay, base)
        previous = arrivals[-1].at if arrivals else -math.inf
        began = max(previous, frames[0][0] + max(self._empty_delay, base - self._period))
        arrivals.append(arrival := _Arrival(arrived, delay, bits, max(arrived - began, 1e-4)))
        # Two at least: after a loss, a frame's last packet may come early, and the next is charged its time.
        while len(arrivals) > (2 if arrivals[0].at < arrived - _BUSY_SECONDS else MOST_WINDOW):
            arrivals.popleft()
        # After a stall, the frames that it held up come all at once, and show what the link can do.
        self._delivered = max(_rate(arrivals), _rate([*arrivals][1:]))
        # The least delay of late, so that neither jitter nor the repair of a lost packet counts as a queue.
        standing = min(each.delay for each in arrivals if each.at >= arrived - _STANDING_SECONDS)
        # The base may be from frames that were small, and so quicker than those of a well-used link.
        self._queue = standing - max(base, self._empty_delay + self._period / 2)
        if self._queue > self._threshold() / 2:
            self._last_queued = now
        if self._queue > self._threshold() and not self._is_ipc:
            self._slow_down(arrival, sent, now)
        else:
            self._congestion = None
            self._speed_up(arrival, min(max(arrived - previous, 0), _BUSY_SECONDS))

    def _threshold(self) -> float:
        """The faster a stream, the sooner it gives way, which evens out those that share a link.

        Frames differ in size, and so by part of a period in their own time on a busy link.
        """
        rate = self._congestion.estimate if self._congestion else self._estimate
        return min(max(0.04 * math.sqrt(_THIN_RATE / rate), 0.01), 0.12) + 0.6 * self._period

    def _backed_off(self, congestion: _Congestion) -> float:
        if self._delivered > 1.5 * congestion.estimate:
            return congestion.estimate  # A stall or a burst of our own, on a link with room to spare.
        return max(BACK_OFF * min(congestion.estimate, self._delivered), LEAST_RATE)

    def _slow_down(self, arrival: _Arrival, sent: float, now: float) -> None:
        congestion = self._congestion = self._congestion or _Congestion(arrival.at, now, self._estimate)
        # The frames behind a lost packet come all at once, and the first of them looks like a full link.
        is_first = len(self._arrivals) == 1 and self._full_at is None and not self._in_flight
        if is_first or arrival.at - congestion.began >= _CONFIRM_SECONDS:
            self._estimate = self._backed_off(congestion)
            self._full_at = self._estimate / BACK_OFF
        if sent < congestion.noticed:
            return
        checked, queue, estimate = congestion.check = congestion.check or (
            arrival.at,
            self._queue,
            self._estimate,
        )
        if arrival.at - checked > _NEW_PATH_SECONDS:
            congestion.check = None
            # A delay that sending less does not shorten is a longer path, or a queue that others keep.
            if self._queue > 0.8 * queue and self._estimate < 0.6 * estimate:
                self._base.forget_all_but_last()
                self._round_trip.forget_all_but_last()
                self._empty_delay, self._congestion = arrival.delay, None
                self._estimate = self._full_at = estimate

    def _speed_up(self, arrival: _Arrival, seconds: float) -> None:
        estimate = self._estimate
        if self._full_at is None:
            # So far the link's limit is unknown, and one frame's time on it is the best guide.
            estimate = max(estimate, min(0.7 * arrival.bits / max(arrival.busy, 0.003), 3 * estimate))
        span = min(_BUSY_SECONDS, max(arrival.at - self._arrivals[0].at, 0)) + max(self._period, 1e-3)
        if (throughput := sum(each.bits for each in self._arrivals) / span) > estimate / 2:
            beyond = max(0.0, estimate / self._full_at - 1) if self._full_at else math.inf
            growth = GROWTH * (_THIN_RATE / estimate) ** 0.4  # Slow streams catch up with fast ones.
            is_empty = self._queue < self._threshold() / 2
            # A shaper lets a burst through before any queue shows, but frames take longer on it by then.
            has_room = is_empty and estimate < 0.7 * self._delivered
            estimate *= 1 + seconds * min(growth + (2 * beyond if has_room else 0), MOST_GROWTH)
            if self._is_probing and is_empty and span > _STANDING_SECONDS:
                estimate = max(estimate, 0.9 * throughput)
        self._estimate = min(estimate, MOST_RATE)


def _rate(arrivals: Collection[_Arrival]) -> float:
    return sum(each.bits for each in arrivals) / sum(each.busy for each in arrivals) if arrivals else 0.0


class _WindowedMinimum:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._rising = deque[tuple[float, float]](maxlen=MOST_WINDOW)

    @property
    def value(self) -> float | None:
        return self._rising[0][1] if self._rising else None

    def add(self, value: float, now: float) -> None:
        rising = self._rising
        while rising and rising[-1][1] >= value:
            rising.pop()
        rising.append((now, value))
        while rising[0][0] < now - self._seconds:
            rising.popleft()

    def forget_all_but_last(self) -> None:
        while len(self._rising) > 1:
            self._rising.popleft()
