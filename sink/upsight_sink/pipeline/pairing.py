"""Finding, for each low frame, the high frames of other nodes that were captured with it."""

import math
from collections import Counter, deque
from collections.abc import Sequence
from itertools import pairwise

from upsight_common.frames import Frame, Reason
from upsight_common.transport.drops import Ledger

KEPT_VIEWS = 16
QUEUE = 8


class RecentViews:
    """The last high frames of a stream that serves as a reference."""

    def __init__(self) -> None:
        self.online = False
        self._frames = deque[Frame](maxlen=KEPT_VIEWS)
        self._next_due = -math.inf

    def add(self, frame: Frame) -> None:
        self.online = True
        self._frames.append(frame)
        periods = (later.moment - earlier.moment for earlier, later in pairwise(self._frames))
        self._next_due = frame.moment + max(0.0, min(periods, default=0.0))

    def nearest(self, moment: float, tolerance: float) -> Frame | None:
        frame = min(self._frames, key=lambda frame: abs(frame.moment - moment), default=None)
        return frame if frame and abs(frame.moment - moment) <= tolerance else None

    def may_improve(self, moment: float, tolerance: float) -> bool:
        """Whether a frame that is yet to come can be nearer to `moment` than any that is here."""
        best = self.nearest(moment, tolerance)
        return self.online and self._next_due - moment < (abs(best.moment - moment) if best else tolerance)


class Pairer:
    """Holds a stream's low frames until their references have come, or are not worth more waiting."""

    def __init__(
        self, references: Sequence[RecentViews], tolerance: float, wait: float, dropped: Counter[Reason]
    ) -> None:
        self._references, self._tolerance, self._wait = references, tolerance, wait
        self._ledger = Ledger(dropped)
        self._waiting = deque[tuple[Frame, float]]()

    @property
    def deadline(self) -> float:
        """When the oldest frame goes on, with whatever references it has."""
        return self._waiting[0][1] if self._waiting else math.inf

    def add(self, frame: Frame, now: float) -> None:
        if len(self._waiting) == QUEUE:
            self._ledger.drop(self._waiting.popleft()[0], "overload")
        self._waiting.append((frame, now + self._wait))

    def take(self, now: float) -> tuple[Frame, tuple[Frame | None, ...]] | None:
        """The newest frame that has nothing to wait for, and its references. Older frames are dropped."""
        chosen = None
        while self._waiting and (len(self._waiting) == QUEUE or self._is_settled(*self._waiting[0], now)):
            if chosen:
                self._ledger.drop(chosen, "overload")
            chosen = self._waiting.popleft()[0]
        if chosen is None:
            return None
        references = tuple(views.nearest(chosen.moment, self._tolerance) for views in self._references)
        return self._ledger.pass_on(chosen), references

    def _is_settled(self, frame: Frame, deadline: float, now: float) -> bool:
        return now >= deadline or not any(
            views.may_improve(frame.moment, self._tolerance) for views in self._references
        )
