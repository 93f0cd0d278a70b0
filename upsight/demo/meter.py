"""Frame rate and latency, as a subscriber sees them."""

import statistics
import time
from collections import deque
from dataclasses import dataclass, field

from upsight_common.frames import Frame


@dataclass
class Meter:
    """Of one stream. Rate and latency are those of its last 900 frames."""

    frames: int = 0
    _arrivals: deque[float] = field(default_factory=lambda: deque(maxlen=900))
    _latencies: deque[float] = field(default_factory=lambda: deque(maxlen=900))

    def add(self, frame: Frame) -> None:
        self.frames += 1
        self._arrivals.append(time.monotonic())
        self._latencies.append(frame.age)

    @property
    def fps(self) -> float:
        span = self._arrivals[-1] - self._arrivals[0]
        return (len(self._arrivals) - 1) / span if span else 0.0

    @property
    def latency_ms(self) -> float:
        """The median, from capture to the decoded image."""
        return 1000 * statistics.median(self._latencies)
