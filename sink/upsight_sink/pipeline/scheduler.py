"""From admitted frames to finished ones: pairing, a fair share of the pool, and the outputs."""

import logging
import math
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

from upsight_common.errors import MalformedError, UpsightError
from upsight_common.frames import Frame, Reason
from upsight_common.logs import RateLimitedLog
from upsight_common.transport.drops import DroppedError, Ledger
from upsight_sink.loop import Loop
from upsight_sink.outputs.output import Output
from upsight_sink.pipeline.pairing import Pairer, RecentViews
from upsight_sink.pipeline.pool import Pool
from upsight_sink.settings import SinkSettings
from upsight_sink.statistics import Stream

log = logging.getLogger(__name__)

REVIEW_SECONDS = 3.0
OVERLOAD_SHARE = 0.2
STUCK_SECONDS = 600.0


@dataclass(eq=False)
class _Lane:
    """A stream has one frame in the pool at a time, which keeps its frames in order."""

    stream: Stream
    pairer: Pairer
    failures: Ledger
    started: float | None = None
    """When the frame that is in the pool went there."""
    spent: float = 0.0
    """Seconds of the pool's time. The stream that has had least goes next."""


class Scheduler:
    def __init__(self, loop: Loop, pool: Pool, settings: SinkSettings, outputs: Sequence[Output]) -> None:
        self._loop, self._pool, self._settings, self._outputs = loop, pool, settings, outputs
        references = {name for own in settings.streams.values() for name in own.references}
        self._recent_views = {name: RecentViews() for name in references}
        self._lanes: dict[str, _Lane] = {}
        self._waiting: dict[str, _Lane] = {}
        """Those that hold a frame and have none in the pool, so that no turn of the loop visits them all."""
        self._running = 0
        self._is_behind = False
        """Whether frames were waiting when the last one was finished."""
        self._least_spent = 0.0
        self._offered = self._started = 0
        self._reviewed = time.monotonic()
        self._warnings = RateLimitedLog(log)

    def add(self, stream: Stream, frame: Frame, now: float) -> None:
        if "high" in frame.pictures and stream.name in self._recent_views:
            self._recent_views[stream.name].add(frame)
        if "low" not in frame.pictures:
            self._publish(stream, frame)
            return
        lane = self._lanes.get(stream.name) or self._open_lane(stream)
        # Idleness earns no credit, or a stream that comes back would starve the others.
        lane.spent = max(lane.spent, self._least_spent)
        lane.pairer.add(frame, now)
        self._line_up(stream.name)
        # Until its first frame is out, a stream may be waiting for a worker to start, which is no overload.
        self._offered += stream.published > 0

    def dispatch(self, now: float) -> float:
        """Start all that can start, and return when to look again if nothing else happens."""
        if self._running >= self._pool.capacity:
            return math.inf
        next_deadline = math.inf
        for lane in sorted(self._waiting.values(), key=attrgetter("spent")):
            if self._running >= self._pool.capacity:
                return math.inf
            if paired := lane.pairer.take(now):
                del self._waiting[lane.stream.name]
                lane.started, self._least_spent = now, max(self._least_spent, lane.spent)
                self._running, self._started = self._running + 1, self._started + 1
                frame = replace(paired[0], explain=True) if now < lane.stream.explain_until else paired[0]
                # A pool with time to spare encodes the result too, which saves two changes of thread.
                encode = not self._is_behind and any(out.awaits_jpeg(frame.stream) for out in self._outputs)
                result = self._pool.submit(frame, paired[1], encode)
                self._loop.when_done(result, partial(self._finish, lane, frame, now))
            else:
                next_deadline = min(next_deadline, lane.pairer.deadline)
        return next_deadline

    def is_stuck(self, now: float) -> bool:
        """Whether a worker has held one frame for so long that only a restart will free it."""
        return any(now - (lane.started or now) > STUCK_SECONDS for lane in self._lanes.values())

    def changed(self, stream: str, online: bool) -> None:
        if not online and stream in self._recent_views:
            self._recent_views[stream].online = False

    def forget(self, stream: str) -> None:
        self._lanes.pop(stream, None)
        self._waiting.pop(stream, None)
        self._pool.forget(stream)

    def tick(self, now: float) -> None:
        if now - self._reviewed < REVIEW_SECONDS:
            return
        if self._offered - self._started > OVERLOAD_SHARE * self._offered + 2 * len(self._lanes):
            self._warnings.warn(
                "overload",
                f"overloaded: {self._started} of {self._offered} frames were enhanced in the last "
                f"{now - self._reviewed:.0f} s. The streams share the workers evenly and skip the other "
                "frames; lower their rates or sizes, or add cores",
            )
        self._offered = self._started = 0
        self._reviewed = now

    def _line_up(self, stream: str) -> None:
        if (lane := self._lanes.get(stream)) and lane.started is None and lane.pairer.deadline < math.inf:
            self._waiting[stream] = lane

    def _open_lane(self, stream: Stream) -> _Lane:
        settings = self._settings
        references = [self._recent_views[name] for name in settings.for_stream(stream.name).references]
        pairer = Pairer(references, settings.pair_tolerance, settings.pair_wait, stream.dropped)
        self._lanes[stream.name] = _Lane(stream, pairer, Ledger(stream.dropped))
        return self._lanes[stream.name]

    def _finish(self, lane: _Lane, frame: Frame, started: float, result: Future[Frame]) -> None:
        lane.started, self._running = None, self._running - 1
        self._line_up(frame.stream)
        self._is_behind = bool(self._waiting)
        lane.spent += time.monotonic() - started
        if (error := result.exception()) is None:
            self._publish(lane.stream, lane.failures.pass_on(result.result()))
            return
        reason: Reason = "malformed" if isinstance(error, MalformedError) else "failed"
        reason = error.reason if isinstance(error, DroppedError) else reason
        lane.failures.drop(frame, reason)
        unexpected = None if isinstance(error, UpsightError) else error
        self._warnings.warn(
            (frame.stream, reason, type(error).__name__),
            f"{frame.stream}: dropped a frame: {error}",
            unexpected,
        )

    def _publish(self, stream: Stream, frame: Frame) -> None:
        stream.published, stream.treatment = stream.published + 1, frame.treatment
        for output in self._outputs:
            output.finished(frame)
