"""From admitted frames to finished ones: who wants them, pairing, a fair share of the pool, the outputs."""

import logging
import math
import time
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from operator import attrgetter

from upsight_common.errors import MalformedError, NoKeyFrameError, UpsightError
from upsight_common.frames import CodedFrame
from upsight_common.logs import RateLimitedLog
from upsight_common.media.packet import Packet
from upsight_common.transport.drops import reason_for
from upsight_sink.loop import Loop
from upsight_sink.outputs.output import Output
from upsight_sink.pipeline.handle import FrameHandle
from upsight_sink.pipeline.lane import Lane
from upsight_sink.pipeline.overload import CHEAP_METHOD, Overload, Quality
from upsight_sink.pipeline.pairing import RecentFrames
from upsight_sink.pipeline.pool import Pool, Restored
from upsight_sink.pipeline.unwatched import DOUBTED_FRAMES
from upsight_sink.settings import SinkSettings
from upsight_sink.statistics import Statistics, Stream

log = logging.getLogger(__name__)

REVIEW_SECONDS = 3.0
OVERLOAD_SHARE = 0.2
PATIENCE = 0.35
"""Seconds for which a frame keeps its turn though a newer has come, unless its stream is always behind."""
FAILING_SECONDS = 1.0
"""A stream is failing once a frame is lost and none has been restored for this long."""
STUCK_SECONDS = 600.0
DEGRADED = (
    f"Reduced quality: the sink is overloaded, and uses the method {CHEAP_METHOD} to keep the frame rate"
)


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
        self._lanes: dict[str, Lane] = {}
        self._waiting: dict[str, Lane] = {}
        """Those that have work and none in the pool, so that no turn of the loop visits them all."""
        self._overload = Overload(pool.capacity) if pool.is_shared else None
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
            stream.published, stream.is_watched = stream.published + 1, self._is_watched(stream)
            self._publish(stream, raw)
            return
        lane = self._lanes.get(stream.name) or self._open_lane(stream, now)
        lane.pace.note(now)
        if timely := lane.late.admit(frame, is_late):
            (self._offer if self._is_wanted(lane, now) else self._hold)(lane, timely, now)

    def add_snapshot(self, stream: str, captured_at: float, snapshot: Packet | None) -> None:
        """`snapshot` is None while more of it is to come."""
        if lane := self._lanes.get(stream):
            lane.add_snapshot(captured_at, snapshot)

    def dispatch(self, now: float) -> float:
        """Start all that can start, and return when to look again if nothing else happens."""
        if self._running >= self._pool.capacity:
            return math.inf
        next_deadline = math.inf
        for lane in sorted(self._waiting.values(), key=attrgetter("spent")):
            if self._running >= self._pool.capacity:
                return math.inf
            backlog = lane.pairer.backlog(now)
            if paired := lane.pairer.take(now, 0 if lane.load.is_behind else PATIENCE):
                quality = lane.overload.quality(lane.load, backlog, now)
                restored = self._pool.submit(lane.job(paired, quality, now))
                self._loop.when_done(restored, partial(self._finish, lane, paired[0], quality))
                self._started += 1
            elif lane.pairer.deadline == math.inf and lane.standby.frame:
                checked = self._pool.check(lane.check(lane.standby.frame, now))
                self._loop.when_done(checked, partial(self._finish_check, lane))
            else:
                next_deadline = min(next_deadline, lane.pairer.deadline)
                continue
            del self._waiting[lane.stream.name]
            lane.started, self._least_spent = now, max(self._least_spent, lane.spent)
            self._running += 1
        return next_deadline

    def is_stuck(self, now: float) -> bool:
        """Whether a worker has held one frame for so long that only a restart will free it."""
        return any(now - (lane.started or now) > STUCK_SECONDS for lane in self._lanes.values())

    def changed(self, stream: Stream) -> None:
        if not stream.online and stream.name in self._recent:
            self._recent[stream.name].online = False
        if not stream.online and (lane := self._lanes.get(stream.name)):
            lane.overload.leave(lane.load, time.monotonic())
            stream.is_degraded = False

    def forget(self, stream: str) -> bool:
        """Let go of all that the stream holds. False while a worker still has one of its frames."""
        if lane := self._lanes.get(stream):
            if lane.started is not None:
                return False
            lane.overload.leave(lane.load, time.monotonic())
        self._lanes.pop(stream, None)
        self._waiting.pop(stream, None)
        self._pool.forget(stream)
        if stream in self._recent:
            self._recent[stream].clear()
        return True

    def tick(self, now: float) -> None:
        for lane in self._lanes.values():
            # A first watcher need not wait for a slow camera's next frame.
            if (frame := lane.standby.frame) and lane.stream.online and self._is_wanted(lane, now):
                lane.counted = frame.run, frame.sequence
                self._offer(lane, frame, now)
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

    def _open_lane(self, stream: Stream, now: float) -> Lane:
        names = self._settings.for_stream(stream.name).references
        references = [(self._streams[name], self._recent[name]) for name in names]
        self._lanes[stream.name] = Lane(
            stream, references, self._settings, self._overload or Overload(1), now
        )
        return self._lanes[stream.name]

    def _is_watched(self, stream: Stream) -> bool:
        return any(output.wants(stream.name) for output in self._outputs)

    def _is_wanted(self, lane: Lane, now: float) -> bool:
        stream, standby = lane.stream, lane.standby
        stream.is_watched = self._is_watched(stream)
        return (stream.is_watched or standby.doubts > 0) and not standby.awaits_key(lane.own, now)

    def _offer(self, lane: Lane, frame: CodedFrame, now: float) -> None:
        # Rather a key frame now, than none to begin with when the worker gets round to this stream.
        for each in lane.inputs:
            if each.stream.online and (each.cursor.endangered or each.needs_key):
                each.stream.request_key()
        lane.standby.resume(now)
        lane.is_check_due = False
        lane.pairer.add(frame, now)
        self._line_up(lane)
        # Until its first frame is out, a stream may await a new worker, which is no overload.
        self._offered += lane.stream.treatment is not None

    def _hold(self, lane: Lane, frame: CodedFrame, now: float) -> None:
        layouts = lane.hold(frame, now)
        lane.overload.leave(lane.load, now)
        # Or the next watcher might begin with a frame that was left over from the last.
        lane.sound, lane.stream.published = now, lane.stream.published + 1 + lane.pairer.clear()
        if not lane.is_check_due:
            self._waiting.pop(lane.stream.name, None)
        self._line_up(lane)
        for output in self._outputs:
            output.unwatched(frame, layouts)

    def _line_up(self, lane: Lane) -> None:
        if lane.started is None and (lane.pairer.deadline < math.inf or lane.is_check_due):
            # Idleness earns no credit, or a stream that comes back would starve the others.
            lane.spent = max(lane.spent, self._least_spent)
            self._waiting[lane.stream.name] = lane

    def _release(self, lane: Lane) -> float:
        """Its job is back from the pool. Returns the time."""
        now = time.monotonic()
        assert lane.started is not None
        lane.spent, lane.started, self._running = lane.spent + now - lane.started, None, self._running - 1
        self._line_up(lane)
        return now

    def _finish_check(self, lane: Lane, result: Future[None]) -> None:
        self._release(lane)
        if error := result.exception():
            self._recover(lane, error)

    def _finish(self, lane: Lane, frame: CodedFrame, quality: Quality, result: Future[Restored]) -> None:
        now, stream = self._release(lane), lane.stream
        if error := result.exception():
            self._fail(lane, frame, error, now)
            return
        restored, notes = result.result().frame, result.result().notes
        assert restored.treatment is not None
        full = None if notes.full_seconds is None else notes.full_seconds / lane.pace.period
        cheap = 0.0 if quality == "full" else restored.treatment.seconds / lane.pace.period
        lane.overload.finished(lane.load, full, cheap, lane.has_lost_frames(), now)
        lane.sound, lane.standby.doubts = now, max(0, lane.standby.doubts - 1)
        stream.failure, stream.is_degraded = None, quality != "full"
        stream.remark = DEGRADED if stream.is_degraded else notes.remark
        stream.published += (frame.run, frame.sequence) != lane.counted
        stream.degraded += stream.is_degraded
        for reference in (each.stream for each in lane.references):
            stream.unpaired[reference.name] += reference.name not in restored.treatment.references
            if reference.name in notes.undecoded:
                reference.request_key()
        self._publish(stream, lane.failures.pass_on(restored))

    def _recover(self, lane: Lane, error: BaseException) -> None:
        lane.standby.doubts = DOUBTED_FRAMES
        if isinstance(error, MalformedError):
            lane.stream.request_key()
        for each in lane.inputs if reason_for(error) == "no_worker" else ():
            each.cursor.rewind()

    def _fail(self, lane: Lane, frame: CodedFrame, error: BaseException, now: float) -> None:
        lane.failures.drop(frame, reason := reason_for(error))
        self._recover(lane, error)
        unexpected = None if isinstance(error, UpsightError) else error
        if now - lane.sound > FAILING_SECONDS:
            cause = f"{type(error).__name__}; the sink's log has the details" if unexpected else error
            lane.stream.failure = f"Failing: {cause}"[:500]
        if not isinstance(error, NoKeyFrameError) or lane.stream.failure:
            trouble = frame.stream, reason, type(error).__name__
            self._warnings.warn(trouble, f"{frame.stream}: dropped a frame: {error}", unexpected)

    def _publish(self, stream: Stream, frame: FrameHandle) -> None:
        treatment = stream.treatment = frame.treatment
        stream.method, stream.scale = (treatment.method, treatment.scale) if treatment else (None, None)
        for output in self._outputs:
            output.finished(frame)
