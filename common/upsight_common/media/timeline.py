"""From the stamps in a file or stream to times that only rise."""

from fractions import Fraction

LEAST_STEP = Fraction(1, 1000)
"""What Matroska can still tell apart."""
RESTART_SECONDS = Fraction(1, 4)
"""Stamps that fall back by more than this have started anew; by less, they are merely out of order."""
JUMP_SECONDS = 10
"""In formats that may be joined end to end, FFmpeg takes a longer gap for such a joint."""


class Timeline:
    """Of one track. Gaps are kept, since they hold the tracks together."""

    def __init__(self, start: Fraction = Fraction(0), may_jump: bool = False) -> None:
        self._offset, self._may_jump = -start, may_jump
        self._stamp: Fraction | None = None
        self.last: Fraction | None = None
        self.end = Fraction(0)

    def place(self, stamp: Fraction | None, duration: Fraction) -> Fraction:
        """Seconds since the start, for the next frame. One without a stamp of its own follows the last."""
        time = self.end if stamp is None or stamp == self._stamp else stamp + self._offset
        if self.last is not None:
            if time < self.last - RESTART_SECONDS or (self._may_jump and time > self.end + JUMP_SECONDS):
                self._offset, time = self._offset + self.end - time, self.end
            time = max(time, self.last + LEAST_STEP)
        self._stamp, self.last, self.end = stamp, time, time + duration
        return time
