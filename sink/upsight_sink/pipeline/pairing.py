"""Finding, for each LR frame, the references of other nodes that were captured with it. Live and offline."""

import math
from collections import Counter, deque
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from upsight_common.frames import CodedFrame, Reason
from upsight_common.transport.drops import Ledger

KEPT_REFERENCES = 16
QUEUE = 8
LEAST_TOLERANCE = 0.02
JITTER = 0.08
"""By default, how much later than its capture would suggest a reference may arrive."""

Paired = tuple[CodedFrame, tuple[CodedFrame | None, ...]]


class _Waiting(NamedTuple):
    frame: CodedFrame
    arrived: float
    deadline: float


class RecentFrames:
    """The last frames of a stream that serves as a reference."""

    def __init__(self) -> None:
        self.online = False
        self.period = 0.0
        self._frames = deque[CodedFrame](maxlen=KEPT_REFERENCES)
        self._next_due = -math.inf

    def add(self, frame: CodedFrame) -> None:
        self.online = True
        self._frames.append(frame)
        periods = [max(0.0, later.moment - earlier.moment) for earlier, later in pairwise(self._frames)] or [
            0
        ]
        self.period, self._next_due = median_low(periods), frame.moment + min(periods)

    def clear(self) -> None:
        self._frames.clear()

    def nearest(self, moment: float, tolerance: float) -> CodedFrame | None:
        frame = min(self._frames, key=lambda frame: abs(frame.moment - moment), default=None)
        return frame if frame and abs(frame.moment - moment) <= tolerance else None

    def may_improve(self, moment: float, tolerance: float) -> bool:
        """Whether a frame that is yet to come can be nearer to `moment` than any that is here."""
        best = self.nearest(moment, tolerance)
        return self.online and self._next_due - moment < (abs(best.moment - moment) if best else tolerance)


class Pairer:
    """Holds a stream's LR frames until their references have come, or are not worth more waiting."""

    def __init__(
        self,
        references: Sequence[RecentFrames],
        tolerance: float | None = None,
        wait: float | None = None,
        dropped: Counter[Reason] | None = None,
    ) -> None:
        self._references, self._given_tolerance, self._wait = references, tolerance, wait
        self._ledger = Ledger(dropped)
        self._waiting = deque[_Waiting]()
        self._period, self._last_moment = 0.0, math.inf

    @property
    def deadline(self) -> float:
        """When the oldest frame goes on, with whatever references it has."""
        return self._waiting[0].deadline if self._waiting else math.inf

    def add(self, frame: CodedFrame, now: float) -> None:
        self._period, self._last_moment = frame.moment - self._last_moment, frame.moment
        if len(self._waiting) == QUEUE:
            self._ledger.drop(self._waiting.popleft().frame, "overload")
        usual = JITTER + max(map(self._tolerance, self._references), default=0)
        wait = min(usual, 2) if self._wait is None else self._wait
        self._waiting.append(_Waiting(frame, now, now + wait))

    def clear(self) -> int:
        """Nobody wants the frames that wait, so they are no loss. Returns how many there were."""
        count = len(self._waiting)
        self._waiting.clear()
        return count

    def take_oldest(self, now: float) -> Paired | None:
        """The oldest frame, if it has nothing to wait for, and its references."""
        return self._pair(self._waiting.popleft().frame) if self._is_settled(now) else None

    def take(self, now: float, patience: float = 0.0) -> Paired | None:
        """As `take_oldest`, but a frame that has waited for `patience` gives way to the next, if ready."""
        while self._is_settled(now, 1) and now - self._waiting[0].arrived >= patience:
            self._ledger.drop(self._waiting.popleft().frame, "overload")
        return self.take_oldest(now)

    def backlog(self, now: float) -> float:
        """Seconds for which the oldest frame has waited, if the next is ready too."""
        return now - self._waiting[0].arrived if self._is_settled(now, 1) else 0.0

    def _pair(self, frame: CodedFrame) -> Paired:
        nearest = tuple(recent.nearest(frame.moment, self._tolerance(recent)) for recent in self._references)
        return self._ledger.pass_on(frame), nearest

    def _tolerance(self, recent: RecentFrames) -> float:
        """Free-running cameras are up to half a period apart. A far slower one serves only some frames."""
        return self._given_tolerance or max(
            0.55 * min(recent.period, max(self._period, 0.1)), LEAST_TOLERANCE
        )

    def _is_settled(self, now: float, place: int = 0) -> bool:
        if len(self._waiting) <= place:
            return False
        frame, _, deadline = self._waiting[place]
        may_improve = (
            recent.may_improve(frame.moment, self._tolerance(recent)) for recent in self._references
        )
        return len(self._waiting) - place == QUEUE or now >= deadline or not any(may_improve)
