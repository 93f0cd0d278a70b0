"""From admitted frames to finished ones: pairing, a fair share of the pool, and the outputs."""

import logging
import math
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter

from upsight_common.errors import MalformedError, NoKeyFrameError, UpsightError
from upsight_common.frames import CodedFrame
from upsight_common.logs import RateLimitedLog
from upsight_common.media.history import Cursor
from upsight_common.media.packet import Packet
from upsight_common.transport.drops import Ledger, reason_for
from upsight_sink.loop import Loop
from upsight_sink.outputs.output import Output
from upsight_sink.pipeline.handle import FrameHandle
from upsight_sink.pipeline.overload import Overload
from upsight_sink.pipeline.pairing import Paired, Pairer, RecentFrames
from upsight_sink.pipeline.pool import Pool, Restored
from upsight_sink.pipeline.worker import Job
from upsight_sink.settings import SinkSettings
from upsight_sink.statistics import Statistics, Stream

log = logging.getLogger(__name__)

REVIEW_SECONDS = 3.0
OVERLOAD_SHARE = 0.2
QUICK_SECONDS = 0.04
FAILING_SECONDS = 1.0
"""A stream is failing once a frame is lost and none has been restored for this long."""
STUCK_SECONDS = 600.0


@dataclass(eq=False)
class _Lane:
    """A stream has one frame in the pool at a time, which keeps its frames in order."""

    stream: Stream
    pairer: Pairer
    inputs: list[tuple[Stream, Cursor]]
    """Its own packets and then each reference's, with how far its worker has decoded them."""
    late: Ledger
    failures: Ledger
    restored: float
    """When a frame last came out, or the lane was opened."""
    started: float | None = None
    """When the frame that is in the pool went there."""
    spent: float = 0.0
    """Seconds of the pool's time. The stream that has had least goes next."""
    overload: Overload = field(default_factory=Overload)
    is_quick: bool = False
    """It can catch up with the burst that follows a lost packet, and need not skip to its last frame."""
    snapshots: dict[float, Packet | None] = field(default_factory=dict)
    """News of them, for the next job."""


class Scheduler:
    def __init__(
        self,
        loop: Loop,
        pool: Pool,
        settings: SinkSettings,
        statistics: Statistics,
        outputs: Sequence[Output],
    ) -> None:
        self._loop, self._pool, self._settings, self._outputs = loop, pool, settings, outputs
        self._streams = statistics.streams
        self._recent = {name: RecentFrames() for own in settings.streams.values() for name in own.references}
        self._lanes: dict[str, _Lane] = {}
        self._waiting: dict[str, _Lane] = {}
        """Those that hold a frame and have none in the pool, so that no turn of the loop visits them all."""
        self._running = 0
        self._least_spent = 0.0
        self._offered = self._started = 0
        self._reviewed = time.monotonic()
        self._warnings = RateLimitedLog(log)

    def add(self, stream: Stream, raw: FrameHandle, is_late: bool, now: float) -> None:
        frame = raw.as_sent()
        if "high" in frame.packets and stream.name in self._recent:
            self._recent[stream.name].add(frame)
        if "low" not in frame.packets:
            self._publish(stream, raw)
            return
        lane = self._lanes.get(stream.name) or self._open_lane(stream, now)
        # Rather a key frame now, than none to begin with when the worker gets round to this stream.
        for source, cursor in lane.inputs:
            if source.online and cursor.endangered:
                source.request_key()
        if timely := lane.late.admit(frame, is_late):
            # Idleness earns no credit, or a stream that comes back would starve the others.
            lane.spent = max(lane.spent, self._least_spent)
            lane.pairer.add(timely, now)
            self._line_up(stream.name)
            # Until its first frame is out, a stream may await a new worker, which is no overload.
            self._offered += stream.published > 0

    def add_snapshot(self, stream: str, captured_at: float, snapshot: Packet | None) -> None:
        """`snapshot` is None while more of it is to come."""
        if lane := self._lanes.get(stream):
            lane.snapshots = dict([*lane.snapshots.items()][-1:]) | {captured_at: snapshot}

    def dispatch(self, now: float) -> float:
        """Start all that can start, and return when to look again if nothing else happens."""
        if self._running >= self._pool.capacity:
            return math.inf
        next_deadline = math.inf
        for lane in sorted(self._waiting.values(), key=attrgetter("spent")):
            if self._running >= self._pool.capacity:
                return math.inf
            is_catching_up = lane.is_quick and len(self._waiting) == 1
            if paired := (lane.pairer.take_oldest if is_catching_up else lane.pairer.take_newest)(now):
                self._start(lane, paired, now)
            else:
                next_deadline = min(next_deadline, lane.pairer.deadline)
        return next_deadline

    def is_stuck(self, now: float) -> bool:
        """Whether a worker has held one frame for so long that only a restart will free it."""
        return any(now - (lane.started or now) > STUCK_SECONDS for lane in self._lanes.values())

    def changed(self, stream: Stream) -> None:
        if not stream.online and stream.name in self._recent:
            self._recent[stream.name].online = False

    def forget(self, stream: str) -> bool:
        """Let go of all that the stream holds. False while a worker still has one of its frames."""
        if stream in self._lanes and self._lanes[stream].started is not None:
            return False
        self._lanes.pop(stream, None)
        self._waiting.pop(stream, None)
        self._pool.forget(stream)
        if stream in self._recent:
            self._recent[stream].clear()
        return True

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

    def _open_lane(self, stream: Stream, now: float) -> _Lane:
        settings, dropped = self._settings, stream.dropped
        names = settings.for_stream(stream.name).references
        pairer = Pairer(
            [self._recent[name] for name in names], settings.pair_tolerance, settings.pair_wait, dropped
        )
        inputs = [
            (source, Cursor(source.history)) for source in (stream, *map(self._streams.__getitem__, names))
        ]
        self._lanes[stream.name] = _Lane(stream, pairer, inputs, Ledger(dropped), Ledger(dropped), now)
        return self._lanes[stream.name]

    def _start(self, lane: _Lane, paired: Paired, now: float) -> None:
        del self._waiting[lane.stream.name]
        lane.started, self._least_spent = now, max(self._least_spent, lane.spent)
        self._running, self._started = self._running + 1, self._started + 1
        (frame, views), ((_, own), *others) = paired, lane.inputs
        references = [
            cursor.advance(view) if view else None for view, (_, cursor) in zip(views, others, strict=True)
        ]
        explain, is_overloaded = now < lane.stream.explain_until, lane.overload.is_on(now)
        job = Job(
            own.advance(frame),
            references,
            explain,
            is_overloaded,
            lane.stream.is_depth_wanted,
            lane.snapshots,
        )
        lane.snapshots = {}
        self._loop.when_done(self._pool.submit(job), partial(self._finish, lane, frame, now))

    def _finish(self, lane: _Lane, frame: CodedFrame, started: float, result: Future[Restored]) -> None:
        now, stream = time.monotonic(), lane.stream
        lane.started, self._running = None, self._running - 1
        self._line_up(frame.stream)
        lane.spent += now - started
        lane.is_quick = now - started < min(lane.pairer.period / 2, QUICK_SECONDS)
        lane.overload.finished(frame.stream in self._waiting and not lane.is_quick, now)
        if error := result.exception():
            self._fail(lane, frame, error, now)
            return
        restored, notes = result.result().frame, result.result().notes
        assert restored.treatment is not None
        lane.restored, stream.failure, stream.remark = now, None, notes.remark
        for reference, _ in lane.inputs[1:]:
            stream.unpaired[reference.name] += reference.name not in restored.treatment.references
            if reference.name in notes.undecoded:
                reference.request_key()
        self._publish(stream, lane.failures.pass_on(restored))

    def _fail(self, lane: _Lane, frame: CodedFrame, error: BaseException, now: float) -> None:
        lane.failures.drop(frame, reason := reason_for(error))
        if isinstance(error, MalformedError):
            lane.stream.request_key()
        for _, cursor in lane.inputs if reason == "no_worker" else ():
            cursor.rewind()
        unexpected = None if isinstance(error, UpsightError) else error
        if now - lane.restored > FAILING_SECONDS:
            cause = f"{type(error).__name__}; the sink's log has the details" if unexpected else error
            lane.stream.failure = f"Failing: {cause}"[:500]
        if not isinstance(error, NoKeyFrameError) or lane.stream.failure:
            trouble = frame.stream, reason, type(error).__name__
            self._warnings.warn(trouble, f"{frame.stream}: dropped a frame: {error}", unexpected)

    def _publish(self, stream: Stream, frame: FrameHandle) -> None:
        stream.published, stream.treatment = stream.published + 1, frame.treatment
        for output in self._outputs:
            output.finished(frame)
