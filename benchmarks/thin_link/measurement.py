"""What was seen at the subscriber and on the wire, and figures for any span of time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf, nan
from typing import NamedTuple

import numpy as np

from harness.bottleneck import Traffic


class Arrival(NamedTuple):
    stream: str
    sequence: int
    captured: float
    received: float
    """Unix seconds, like `captured`: all hosts share this machine's clock."""
    age: float
    """As upsight estimates it."""
    psnr: float

    @property
    def delay(self) -> float:
        return self.received - self.captured


class Sample(NamedTuple):
    """Counters at one time."""

    time: float
    sent: dict[str, Traffic]
    busy_ticks: int
    ticks: int


@dataclass(frozen=True)
class Span:
    """One stream's frames that arrived between two times, and what its sender's link carried."""

    start: float
    end: float
    arrivals: Sequence[Arrival]
    samples: Sequence[Sample]
    sender: str

    def part(self, start: float, end: float = inf) -> "Span":
        """In seconds since this one's start."""
        start, end = self.start + start, min(self.start + end, self.end)
        arrivals = [each for each in self.arrivals if start <= each.received < end]
        return Span(start, end, arrivals, self.samples, self.sender)

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def fps(self) -> float:
        return len(self.arrivals) / self.seconds

    def delay(self, percentile: float = 50) -> float:
        return float(np.percentile([each.delay for each in self.arrivals] or nan, percentile))

    @property
    def psnr(self) -> float:
        return float(np.mean([each.psnr for each in self.arrivals] or nan))

    @property
    def rate(self) -> float:
        """Bits a second, with every header and retransmission."""
        return 8 * self._growth(lambda sample: sample.sent[self.sender].bytes) / self.seconds

    @property
    def payload_rate(self) -> float:
        """Without the headers of TCP, IP and Ethernet."""
        return 8 * self._growth(lambda sample: sample.sent[self.sender].payload) / self.seconds

    @property
    def cpu(self) -> float:
        """The busy share of this machine's cores. Near 1, the figures are the processor's, not the link's."""
        return self._growth(lambda sample: sample.busy_ticks) / self._growth(lambda sample: sample.ticks)

    def until_prompt(self, limit: float) -> float:
        """Seconds after which no frame is later than `limit`, and none is awaited for longer than that."""
        times = [self.start, *(each.received for each in self.arrivals), self.end]
        late = [each.received for each in self.arrivals if each.delay > limit]
        stalls = [after for before, after in pairwise(times) if after - before > limit]
        last = max([self.start, *late, *stalls])
        return last - self.start if last < self.end - 1 else inf

    def _growth(self, counter: Callable[[Sample], float]) -> float:
        times, counts = [each.time for each in self.samples], list(map(counter, self.samples))
        before, after = np.interp([self.start, self.end], times, counts)
        return float(after - before)
