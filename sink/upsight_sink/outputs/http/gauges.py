"""Rates, and two minutes of their history, for /api/streams and the console's plots."""

import math
import time
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from upsight_common.frames import FrameInfo, Reason, Role
from upsight_common.media.frame import Layout, Size
from upsight_sink.outputs.http.views import View, roles_of
from upsight_sink.outputs.output import Output
from upsight_sink.pipeline.handle import FrameHandle
from upsight_sink.statistics import Statistics, Stream

SAMPLE_SECONDS = 1.0
HISTORY = 120
JPEG_SIZE_SECONDS = 5.0
"""For how long the size of one enhanced JPEG stands for those that follow."""


@dataclass(eq=False)
class Rate:
    """Timed from frame to frame, so that it is steady even with less than one frame in a sample."""

    since: float
    """The time of the last frame that has been counted."""
    count: int = 0
    per_second: float = 0.0

    def update(self, count: int, last_frame: float, now: float) -> float:
        if count > self.count:
            # Frames that come in a burst are not a high rate.
            self.per_second = (count - self.count) / max(last_frame - self.since, SAMPLE_SECONDS / 2)
            self.count, self.since = count, last_frame
        else:
            self.per_second = min(self.per_second, 1 / max(now - self.since, SAMPLE_SECONDS))
        return self.per_second


class Gauge:
    def __init__(self, stream: Stream, now: float) -> None:
        self.stream, self.sampled = stream, now - SAMPLE_SECONDS
        self.samples = deque[dict[str, Any]](maxlen=HISTORY)
        self.sizes: dict[View, Size] = {}
        self.jpeg_size, self.jpeg_sized_at = 0, -math.inf
        """Bytes of an enhanced frame as a JPEG, and when that was measured."""
        self._received, self._published = Rate(self.sampled), Rate(self.sampled)
        self._received_bytes, self._frame_bytes = 0, 0.0
        self._dropped = Counter[Reason]()
        self._last_finished, self._latencies = now, list[float]()
        self._latency_ms: float | None = None

    def finished(self, frame: FrameInfo, layouts: Mapping[Role, Layout], now: float) -> None:
        self._last_finished = now
        self._latencies.append(frame.age)
        self.sizes = {view: layouts[role].full_size for view, role in roles_of(layouts).items()}

    def sample(self, now: float) -> None:
        stream = self.stream
        if frames := stream.received - self._received.count:
            self._frame_bytes = (stream.received_bytes - self._received_bytes) / frames
            self._received_bytes = stream.received_bytes
        if self._latencies:
            self._latency_ms = round(1000 * fmean(self._latencies), 1)
        if not stream.online:
            self._received, self._published = Rate(now, stream.received), Rate(now, stream.published)
            self._latency_ms = None
        received_fps = self._received.update(stream.received, stream.last_arrival, now)
        treatment = stream.treatment if stream.online else None
        is_sized = treatment and now - self.jpeg_sized_at < JPEG_SIZE_SECONDS + 1 / (received_fps or 1)
        dropped = stream.dropped - Counter[Reason]({"node_offline": stream.dropped_at_start})
        self.samples.append(
            {
                "online": stream.online,
                "fps": round(self._published.update(stream.published, self._last_finished, now), 2),
                "received_fps": round(received_fps, 2),
                "latency_ms": None if stream.failure else self._latency_ms,
                "bytes_per_second": round(received_fps * self._frame_bytes),
                "saved_bytes_per_second": (
                    round(received_fps * (self.jpeg_size - self._frame_bytes)) if is_sized else None
                ),
                "drops": dict(dropped - self._dropped),
                "noise": treatment and round(treatment.noise, 2),
                "blur": treatment and round(treatment.blur, 2),
            }
        )
        self.sampled, self._dropped, self._latencies = now, dropped, []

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
            "connected": stream.connected,
            "watched": stream.online and stream.is_watched,
            "degraded": stream.is_degraded,
            "failing": stream.failure is not None,
            "problem": stream.problem,
            "unpaired": {name: count for name, count in stream.unpaired.copy().items() if count},
            "method": stream.method,
            "scale": stream.scale,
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
        self._note(frame, frame.layouts)

    def unwatched(self, frame: FrameInfo, layouts: Mapping[Role, Layout]) -> None:
        self._note(frame, layouts)

    def tick(self, now: float) -> None:
        self.ticked = now
        self.streams = {name: self._gauge(stream, now) for name, stream in self._statistics.streams.items()}
        for gauge in self.streams.values():
            if now - gauge.sampled >= SAMPLE_SECONDS:
                gauge.sample(now)

    def _note(self, frame: FrameInfo, layouts: Mapping[Role, Layout]) -> None:
        if stream := self._statistics.streams.get(frame.stream):
            now = time.monotonic()
            self._gauge(stream, now).finished(frame, layouts, now)

    def _gauge(self, stream: Stream, now: float) -> Gauge:
        gauge = self.streams.get(stream.name)
        if gauge is None or gauge.stream is not stream:
            gauge = Gauge(stream, now)
            gauge.sample(now)
            self.streams[stream.name] = gauge
        return gauge
