"""Rates, and two minutes of their history, for /api/streams and the console's plots."""

import time
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any

from upsight_common.frames import Reason
from upsight_common.media.frame import Size
from upsight_sink.outputs.http.views import View, roles_of
from upsight_sink.outputs.output import Output
from upsight_sink.pipeline.handle import FrameHandle
from upsight_sink.statistics import Statistics, Stream

SAMPLE_SECONDS = 1.0
HISTORY = 120
WEIGHT_SECONDS = 5.0
"""For how long the size of one enhanced JPEG stands for those that follow."""


@dataclass(frozen=True)
class _Counts:
    at: float
    received: int = 0
    received_bytes: int = 0
    published: int = 0
    dropped: Counter[Reason] = field(default_factory=Counter)


@dataclass(eq=False)
class Gauge:
    stream: Stream
    counts: _Counts
    samples: deque[dict[str, Any]] = field(default_factory=lambda: deque(maxlen=HISTORY))
    sizes: dict[View, Size] = field(default_factory=dict)
    latencies: list[float] = field(default_factory=list)
    weight: int = 0
    """Bytes of an enhanced frame as a JPEG: what the camera would have to send without us."""
    weighed: float = -WEIGHT_SECONDS

    def sample(self, now: float) -> None:
        stream, then = self.stream, self.counts
        self.counts = _Counts(
            now, stream.received, stream.received_bytes, stream.published, stream.dropped.copy()
        )
        seconds, latencies, self.latencies = now - then.at, self.latencies, []
        received, sent = stream.received - then.received, stream.received_bytes - then.received_bytes
        treatment = stream.treatment if stream.online else None
        is_weighed = treatment and now - self.weighed < WEIGHT_SECONDS
        self.samples.append(
            {
                "online": stream.online,
                "fps": round((stream.published - then.published) / seconds, 1),
                "received_fps": round(received / seconds, 1),
                "latency_ms": round(1000 * sum(latencies) / len(latencies), 1) if latencies else None,
                "bytes_per_second": round(sent / seconds),
                "saved_bytes_per_second": (
                    round((received * self.weight - sent) / seconds) if is_weighed else None
                ),
                "drops": dict(stream.dropped - then.dropped),
                "noise": treatment and round(treatment.noise, 2),
                "blur": treatment and round(treatment.blur, 2),
            }
        )

    def describe(self) -> dict[str, Any]:
        stream, treatment = self.stream, self.stream.treatment
        size = self.sizes.get("enhanced")
        return self.samples[-1] | {
            "name": stream.name,
            "online": stream.online,
            "silent_seconds": round(time.monotonic() - stream.last_arrival, 1) if stream.received else None,
            "width": size and size[0],
            "height": size and size[1],
            "views": self.sizes,
            "codec": stream.sent and stream.sent[0],
            "sent_size": stream.sent and stream.sent[1].size,
            "problem": stream.problem,
            "method": treatment and treatment.method,
            "scale": treatment and treatment.scale,
            "guidance": treatment and treatment.guidance,
            "references": treatment.references if treatment else (),
            "received": stream.received,
            "received_bytes": stream.received_bytes,
            "published": stream.published,
            "dropped": dict(stream.dropped),
            "clock_offset_seconds": round(stream.clock_offset, 4),
        }


class Gauges(Output):
    def __init__(self, statistics: Statistics) -> None:
        self._statistics = statistics
        self.streams: dict[str, Gauge] = {}
        self.ticked = time.monotonic()

    def finished(self, frame: FrameHandle) -> None:
        if stream := self._statistics.streams.get(frame.stream):
            gauge = self._gauge(stream, time.monotonic())
            gauge.latencies.append(frame.age)
            gauge.sizes = {view: frame.layouts[role].full_size for view, role in roles_of(frame).items()}

    def tick(self, now: float) -> None:
        self.ticked = now
        self.streams = {name: self._gauge(stream, now) for name, stream in self._statistics.streams.items()}
        for gauge in self.streams.values():
            if now - gauge.counts.at >= SAMPLE_SECONDS:
                gauge.sample(now)

    def _gauge(self, stream: Stream, now: float) -> Gauge:
        gauge = self.streams.get(stream.name)
        if gauge is None or gauge.stream is not stream:
            gauge = Gauge(stream, _Counts(now - SAMPLE_SECONDS))
            gauge.sample(now)
            self.streams[stream.name] = gauge
        return gauge
