"""The sink's counts, for Prometheus."""

from collections.abc import Callable, Iterator, Mapping
from typing import get_args

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from upsight_common.frames import FrameInfo, Reason, Role
from upsight_common.media.frame import Layout
from upsight_sink.outputs.http.frame_cache import FrameCache
from upsight_sink.outputs.http.views import VIEWS
from upsight_sink.outputs.output import Output
from upsight_sink.pipeline.handle import FrameHandle
from upsight_sink.statistics import Statistics, Stream

BUCKETS = (0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 10)

# A name that ends in _total is a counter.
_OF_EACH_STREAM: dict[str, tuple[str, Callable[[Stream], float | None]]] = {
    "stream_online": ("1 while the stream delivers frames.", lambda stream: stream.online),
    "stream_healthy": (
        "1 while it is online and has no problem; /api/streams says which it has.",
        lambda stream: stream.online and not stream.problem,
    ),
    "stream_failing": ("1 while its frames come, and none is restored.", lambda stream: bool(stream.failure)),
    "stream_watched": (
        "1 while an output wants its frames. Otherwise they are not restored.",
        lambda stream: stream.online and stream.is_watched,
    ),
    "stream_degraded": ("1 while its quality has given way to overload.", lambda stream: stream.is_degraded),
    "frames_degraded_total": (
        "Frames that got a cheaper method, for overload.",
        lambda stream: stream.degraded,
    ),
    "frames_unpaired_total": (
        "Frames that lacked a reference, once for each.",
        lambda stream: stream.unpaired.total(),
    ),
    "frames_received_total": ("Frames let in from the node.", lambda stream: stream.received),
    "frames_published_total": ("Frames offered to the outputs.", lambda stream: stream.published),
    "received_bytes_total": ("Bytes of frames from the node.", lambda stream: stream.received_bytes),
    "clock_offset_seconds": ("The node's clock minus the sink's.", lambda stream: stream.clock_offset),
    "round_trip_seconds": ("Of the link to the node.", lambda stream: stream.round_trip),
    "noise_levels": (
        "The last frame's noise, as a standard deviation in 8-bit grey levels.",
        lambda stream: stream.treatment.noise if stream.treatment else None,
    ),
    "blur_pixels": (
        "The last frame's blur, as a standard deviation in output pixels.",
        lambda stream: stream.treatment.blur if stream.treatment else None,
    ),
}


class Metrics(Output):
    def __init__(self, statistics: Statistics, cache: FrameCache) -> None:
        self._statistics, self._cache = statistics, cache
        self._timed: dict[str, tuple[prometheus.Histogram, prometheus.Histogram]] = {}
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = prometheus.CollectorRegistry()
        self._latency, self._work = (
            prometheus.Histogram(name, meaning, ["stream"], "upsight", registry=registry, buckets=BUCKETS)
            for name, meaning in (
                ("latency_seconds", "From a frame's capture until it was ready."),
                ("enhance_seconds", "A worker's time for one frame."),
            )
        )
        prometheus.ProcessCollector(registry=registry)
        registry.register(self)

    def finished(self, frame: FrameHandle) -> None:
        self._observe(frame)

    def unwatched(self, frame: FrameInfo, layouts: Mapping[Role, Layout]) -> None:
        self._observe(frame)

    def tick(self, now: float) -> None:
        """Labels stay bounded: they go when the sink forgets their stream."""
        for name in self._timed.keys() - self._statistics.streams.keys():
            del self._timed[name]
            self._latency.remove(name)
            self._work.remove(name)

    def collect(self) -> Iterator[Metric]:
        statistics = self._statistics
        streams = list(statistics.streams.values())
        for name, (meaning, read) in _OF_EACH_STREAM.items():
            yield _family(name, meaning, ["stream"], {(stream.name,): read(stream) for stream in streams})
        yield _family(
            "frames_dropped_total",
            "Frames dropped at the node, on the way or in the sink.",
            ["stream", "reason"],
            {(stream.name, why): stream.dropped[why] for stream in streams for why in get_args(Reason)},
        )
        yield _family(
            "rejected_total",
            "Handshakes and messages that were turned away.",
            ["cause"],
            {(cause,): statistics.rejected[cause] for cause in ("key", "refused", "malformed")},
        )
        yield _family(
            "http_pictures_total",
            "Images prepared for HTTP clients, each once however many took it.",
            ["view"],
            {(view,): self._cache.rendered[view] for view in VIEWS},
        )
        yield _family("subscribers", "Connected to the subscribers' port.", [], {(): statistics.subscribers})

    def _observe(self, frame: FrameInfo) -> None:
        if (name := frame.stream) not in self._timed:
            self._timed[name] = self._latency.labels(name), self._work.labels(name)
        latency, work = self._timed[name]
        latency.observe(frame.age)
        if frame.treatment:
            work.observe(frame.treatment.seconds)


def _family(
    name: str, meaning: str, labels: list[str], values: dict[tuple[str, ...], float | None]
) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"upsight_{name}", meaning, labels=labels)
    for label_values, value in values.items():
        if value is not None:
            family.add_metric(label_values, float(value))
    return family
