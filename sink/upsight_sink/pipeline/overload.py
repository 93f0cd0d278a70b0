"""When a stream's quality gives way, so that its frame rate need not."""

BEHIND_FRAMES = 6
"""A stream is behind once so many frames in a row have found the next one waiting."""
FIRST_PAUSE, LONGEST_PAUSE = 15.0, 600.0


class Overload:
    """Each new try at full quality costs a few frames, so the pauses between tries grow."""

    def __init__(self) -> None:
        self._behind, self._pause, self._until = 0, FIRST_PAUSE, 0.0

    def is_on(self, now: float) -> bool:
        return now < self._until

    def finished(self, is_next_waiting: bool, now: float) -> None:
        if self.is_on(now):
            return
        self._behind = self._behind + 1 if is_next_waiting else 0
        if now - self._until > LONGEST_PAUSE:
            self._pause = FIRST_PAUSE
        if self._behind == BEHIND_FRAMES:
            self._behind, self._until = 0, now + self._pause
            self._pause = min(2 * self._pause, LONGEST_PAUSE)
