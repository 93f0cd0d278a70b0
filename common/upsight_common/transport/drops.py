"""Dropping frames without losing count: each frame that goes on says how many fell before it, and why."""

from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import replace
from typing import Generic, TypeVar

from upsight_common.errors import MalformedError, NoKeyFrameError, UpsightError
from upsight_common.frames import FrameInfo, Reason

AnyFrame = TypeVar("AnyFrame", bound=FrameInfo)

MOST_WAIT = 2.0
"""Seconds for which a frame may wait for a link."""
MOST_QUEUED = 128
BURST_SECONDS = 0.25
"""Video that has waited no longer than this is not pushed out by a key frame."""
USUAL_PERIOD, SHORTEST_PERIOD, LONGEST_PERIOD = 1 / 15, 1 / 240, 2.0


class DroppedError(UpsightError):
    """A stage gives a frame up, and says under which reason to count it."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Ledger:
    """The drops at one stage of a stream's way. Frames must come to it in order."""

    def __init__(self, totals: Counter[Reason] | None = None) -> None:
        self.totals = Counter[Reason]() if totals is None else totals
        self._run = ""
        self._untold = Counter[Reason]()

    def drop(self, frame: FrameInfo, reason: Reason) -> None:
        self._follow(frame)
        self._untold.update(frame.skipped)
        self._untold[reason] += 1
        self.totals[reason] += 1

    def pass_on(self, frame: AnyFrame) -> AnyFrame:
        self._follow(frame)
        if not self._untold:
            return frame
        skipped, self._untold = self._untold + Counter(frame.skipped), Counter()
        return replace(frame, skipped=dict(skipped))

    def admit(self, frame: AnyFrame, is_late: bool) -> AnyFrame | None:
        if is_late:
            self.drop(frame, "late")
            return None
        return self.pass_on(frame)

    def _follow(self, frame: FrameInfo) -> None:
        if frame.run != self._run:
            self._run = frame.run
            self._untold.clear()


def reason_for(error: BaseException) -> Reason:
    if isinstance(error, DroppedError):
        return error.reason
    if isinstance(error, MalformedError):
        return "no_key_frame" if isinstance(error, NoKeyFrameError) else "malformed"
    return "failed"


class Pace:
    def __init__(self) -> None:
        self.period = USUAL_PERIOD
        """Seconds between the frames that come, of late."""
        self._count, self._last = 0, 0.0

    def note(self, now: float) -> None:
        if self._count:
            # Bounded both ways, so that neither a pause nor a burst passes for a new frame rate.
            step = min(now - self._last, 4 * self.period) - self.period
            period = self.period + step * max(1 / (self._count + 1), 0.1)
            self.period = min(max(period, SHORTEST_PERIOD), LONGEST_PERIOD)
        self._count, self._last = self._count + 1, now


class FrameQueue(Generic[AnyFrame]):
    """A key frame pushes out those that wait, so of pixels and of stills it holds only the newest.

    Video between key frames waits in line. Once any is dropped, so is the rest up to the next key frame.
    """

    def __init__(self, totals: Counter[Reason] | None = None) -> None:
        self.ledger = Ledger(totals)
        self._frames = deque[tuple[AnyFrame, float]]()
        self._broken_by: Reason | None = "no_key_frame"
        self.wants_key = False
        """Whether it is turning frames away for lack of one."""
        self.waiting_since = 0.0
        """When the frame came that is next, or the first of those that it has pushed out."""
        self.pace = Pace()

    @property
    def period(self) -> float:
        return self.pace.period

    def __len__(self) -> int:
        return len(self._frames)

    def put(self, frame: AnyFrame, reason: Reason, now: float) -> None:
        """`reason` is for the frames that have to make way."""
        self.pace.note(now)
        if not self._frames:
            self.waiting_since = now
        may_queue = frame.is_video and self.waited(now) < BURST_SECONDS
        if (frame.is_key and not may_queue) or len(self._frames) == MOST_QUEUED:
            self.clear(reason)
        if frame.is_key:
            self._broken_by = None
        self.wants_key = self._broken_by is not None
        if self._broken_by:
            self.ledger.drop(frame, self._broken_by)
        else:
            self._frames.append((frame, now))

    def append(self, frame: AnyFrame, room: int, reason: Reason, now: float) -> None:
        """For frames that need no other. So many wait in line, and then the oldest makes way."""
        self.pace.note(now)
        while len(self._frames) >= room:
            self.ledger.drop(self._frames.popleft()[0], reason)
        self._frames.append((frame, now))

    def replace_all(self, frame: AnyFrame, reason: Reason, now: float) -> None:
        """For a frame that needs no other, since it will be decoded here."""
        self.clear(reason)
        self._broken_by = None
        self.put(frame, reason, now)

    def keep_newest(self, reason: Reason) -> None:
        while len(self._frames) > 1:
            self.ledger.drop(self._frames.popleft()[0], reason)

    def peek(self) -> AnyFrame:
        return self._frames[0][0]

    def take(self) -> AnyFrame:
        frame = self._frames.popleft()[0]
        self.waiting_since = self._frames[0][1] if self._frames else self.waiting_since
        return self.ledger.pass_on(frame)

    def waited(self, now: float) -> float:
        """Seconds, of the frame that is next."""
        return now - self._frames[0][1] if self._frames else 0.0

    def clear(self, reason: Reason) -> None:
        """Video goes on at the next key frame."""
        while self._frames:
            self.ledger.drop(self._frames.popleft()[0], reason)
        self._broken_by = reason

    def expire(self, reason: Reason, now: float, seconds: float = MOST_WAIT) -> None:
        if self.waited(now) > seconds:
            self.clear(reason)


def longest_waiting(queues: Iterable[FrameQueue[AnyFrame]]) -> FrameQueue[AnyFrame] | None:
    """Whose turn it is, if any has a frame."""
    return min(filter(None, queues), key=lambda queue: queue.waiting_since, default=None)


class Gate:
    """Where a stream comes off a link: it keeps the order, and accounts for what the link lost."""

    def __init__(self, totals: Counter[Reason] | None = None) -> None:
        self._totals = Counter[Reason]() if totals is None else totals
        self._last: tuple[str, int] | None = None

    def admit(self, frame: AnyFrame) -> AnyFrame | None:
        """The frame, unless it is a repeat."""
        if self._last:
            gap = frame.sequence - (self._last[1] + 1 if self._last[0] == frame.run else 0)
            if gap < 0:
                return None
            if (told := sum(frame.skipped.values())) != gap:
                # Reasons for more frames than are missing cannot be told from those already counted.
                skipped = Counter(frame.skipped if told < gap else ())
                frame = replace(
                    frame, skipped=dict(skipped + Counter({"disconnected": gap - skipped.total()}))
                )
        self._last = frame.run, frame.sequence
        if frame.skipped:
            self._totals.update(frame.skipped)
        return frame
