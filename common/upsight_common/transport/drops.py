"""Dropping frames without losing count: each frame that goes on says how many fell before it, and why."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from upsight_common.errors import UpsightError
from upsight_common.frames import Frame, Reason

SHELF_LIFE = 2.0
"""Seconds for which a frame may wait for a link."""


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

    def drop(self, frame: Frame, reason: Reason) -> None:
        self._follow(frame)
        self._untold.update(frame.skipped)
        self._untold[reason] += 1
        self.totals[reason] += 1

    def pass_on(self, frame: Frame) -> Frame:
        self._follow(frame)
        if not self._untold:
            return frame
        skipped, self._untold = self._untold + Counter(frame.skipped), Counter()
        return replace(frame, skipped=dict(skipped))

    def _follow(self, frame: Frame) -> None:
        if frame.run != self._run:
            self._run = frame.run
            self._untold.clear()


class Slot:
    """A queue of one: a newer frame pushes the waiting one out."""

    def __init__(self, totals: Counter[Reason] | None = None) -> None:
        self.ledger = Ledger(totals)
        self._frame: Frame | None = None
        self.filled = 0.0
        """When the waiting frame came."""
        self.waiting_since = 0.0
        """When the slot was last empty."""

    def __bool__(self) -> bool:
        return self._frame is not None

    def put(self, frame: Frame, reason: Reason, now: float) -> None:
        """`reason` is for the frame that this one pushes out."""
        if not self:
            self.waiting_since = now
        self.clear(reason)
        self._frame, self.filled = frame, now

    def take(self) -> Frame:
        assert self._frame is not None
        frame, self._frame = self._frame, None
        return self.ledger.pass_on(frame)

    def clear(self, reason: Reason) -> None:
        if self._frame is not None:
            self.ledger.drop(self._frame, reason)
            self._frame = None

    def expire(self, reason: Reason, now: float) -> None:
        if now - self.filled > SHELF_LIFE:
            self.clear(reason)


def longest_waiting(slots: Iterable[Slot]) -> Slot | None:
    """Whose turn it is, if any has a frame."""
    return min(filter(None, slots), key=lambda slot: slot.waiting_since, default=None)


class Gate:
    """Where a stream comes off a link: it keeps the order, and accounts for what the link lost."""

    def __init__(self, totals: Counter[Reason] | None = None) -> None:
        self._ledger = Ledger(totals)
        self._last: tuple[str, int] | None = None

    def admit(self, frame: Frame, is_late: bool) -> Frame | None:
        """The frame, unless it is a repeat or late."""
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
            self._ledger.totals.update(frame.skipped)
        if is_late:
            self._ledger.drop(frame, "late")
            return None
        return self._ledger.pass_on(frame)
