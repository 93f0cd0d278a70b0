"""How far another machine's clock is from ours."""

import math

DRIFT = 1e-4
"""Seconds a second by which two cheap crystals may part."""


class PeerClock:
    """Keeps the most trustworthy of the round trips seen so far.

    A round trip pins the offset down to half its length. That bound loosens as the clocks drift, so a
    clean sample outlives minutes of a congested link, yet gives way to any that contradicts it.
    """

    def __init__(self) -> None:
        self.offset: float | None = None
        """The peer's clock minus ours."""
        self.round_trip = math.inf
        self._sampled = 0.0

    def sample(self, asked: float, held: float, answered: float, now: float) -> None:
        """We spoke at `asked`; the peer waited `held`, and spoke at `answered` by its own clock."""
        round_trip = max(0.0, now - asked - held)
        offset = answered + round_trip / 2 - now
        doubt = self.round_trip / 2 + DRIFT * (now - self._sampled)
        if (
            self.offset is None
            or round_trip / 2 <= doubt
            or abs(offset - self.offset) > doubt + round_trip / 2
        ):
            self.offset, self.round_trip, self._sampled = offset, round_trip, now
