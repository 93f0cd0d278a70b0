"""Asking a sink whether it would take a node or a viewer, and measuring the link to it."""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

from upsight_common.errors import UpsightError
from upsight_common.limits import check_name
from upsight_common.transport import wire
from upsight_common.transport.dialer import Client, Dialer
from upsight_common.transport.session import Padding, Session, link_bits
from upsight_common.transport.target import Target, read_key

LEAST_SECONDS, MOST_SECONDS, ROUND_TRIPS = 1.5, 6.0, 12
"""Of a measurement. Its first half lets the window, and TCP's own, open."""
MOST_BITS = 8 * 16e6
LEAST_PADDING, MOST_PADDING, PADDINGS = 1200, 60_000, 16
"""Bytes of one, and how many make a window."""


@dataclass(frozen=True)
class Probe:
    address: str
    encrypted: bool
    round_trip: float
    """Seconds, before the measurement has loaded the link."""
    clock_offset: float
    """The sink's Unix time minus this machine's, in seconds."""
    rate: float | None = None
    """Bits a second that reached the sink, with all their headers. None if it acknowledged too few."""


def probe(
    address: str | None = None,
    key: str | Path | None = None,
    stream: str | None = None,
    role: wire.Party = "node",
    timeout: float = 3.0,
    measure_rate: bool = False,
) -> Probe:
    """Raises an `UpsightError` that says what to mend if the sink does not answer, or refuses.

    A node that is running keeps its stream. `measure_rate` fills the link that it uses for a few seconds.
    """
    target = Target.find(role, address, read_key(key), stream or "NAME")
    caller = _Caller(target, measure_rate)
    hello = wire.Hello(role=role, streams=(check_name(stream),) if stream else (), probe=True)
    dialer = Dialer(target, hello, caller)
    dialer.start()
    caller.answered.wait(timeout)
    if caller.report and measure_rate:
        caller.done.wait(min(LEAST_SECONDS + ROUND_TRIPS * caller.report.round_trip, MOST_SECONDS))
    problem = dialer.problem
    dialer.close()
    if caller.report is None:
        raise UpsightError(problem)
    return replace(caller.report, rate=caller.rate())


class _Caller(Client):
    def __init__(self, target: Target, measure_rate: bool) -> None:
        self._target, self._most_bits = target, MOST_BITS * measure_rate
        self.answered, self.done = threading.Event(), threading.Event()
        self.report: Probe | None = None
        self._sent = self._delivered = 0
        self._in_flight = deque[int]()
        self._progress: list[tuple[float, int]] = []
        """When each acknowledgement came, and the bits that had then been delivered."""

    def connected(self, session: Session) -> None:
        target = self._target
        self.report = Probe(
            str(target.address), bool(target.key), session.clock.round_trip, session.wall_offset
        )
        self.answered.set()

    def disconnected(self) -> None:
        self.answered.set()
        self.done.set()

    def received(self, message: wire.Message, session: Session) -> None:
        if count := max(len(self._in_flight) - session.control.in_flight, 0):
            self._delivered += sum(self._in_flight.popleft() for _ in range(count))
            self._progress.append((session.heard, self._delivered))
            if self._delivered >= self._most_bits:
                self.done.set()

    def next_message(self, session: Session) -> Padding | None:
        if self.report is None or self.done.is_set() or self._sent >= self._most_bits:
            return None
        # Twice what the last round trip delivered: it grows until the link is full, with a short queue.
        window = 2 * (self._delivered - self._before(time.monotonic() - self.report.round_trip - 0.1)[1])
        if len(self._in_flight) >= PADDINGS / 2 and self._sent - self._delivered >= window:
            return None
        size = min(max(window // 8 // PADDINGS, LEAST_PADDING), MOST_PADDING)
        self._in_flight.append(bits := link_bits([size]))
        self._sent += bits
        return Padding(size)

    def rate(self) -> float | None:
        if len(self._progress) < 2:
            return None
        end = self._progress[-1][0]
        start, delivered = self._before((self._progress[0][0] + end) / 2)
        return (self._delivered - delivered) / (end - start) if end > start else None

    def _before(self, moment: float) -> tuple[float, int]:
        return next((each for each in reversed(self._progress) if each[0] <= moment), (-math.inf, 0))
