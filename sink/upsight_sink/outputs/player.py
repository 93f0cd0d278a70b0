"""The packets on their way to one MPEG-TS client or RTSP server."""

from collections import deque
from collections.abc import Callable

from upsight_common.media.mux import TimedPacket

MOST_BACKLOG = 4.0
"""Seconds of video that may wait. It is generous, since a player may be a recorder."""


class Player:
    """The loop puts packets in, and one other thread takes them. Those that come out always decode."""

    def __init__(self, stream: str, wake: Callable[[], object]) -> None:
        self.stream, self._wake = stream, wake
        self.has_started = self._is_in_step = False
        self._packets = deque[TimedPacket]()

    def put(self, packet: TimedPacket) -> int:
        """How many packets it has to drop, for being slow."""
        dropped = 0
        if (waiting := self._packets.copy()) and packet.time - waiting[0].time > MOST_BACKLOG:
            self._packets.clear()
            dropped, self._is_in_step = len(waiting), False
        if not (self._is_in_step or packet.key):
            return dropped + self.has_started
        self.has_started = self._is_in_step = True
        self._packets.append(packet)
        self._wake()
        return dropped

    def take(self) -> TimedPacket | None:
        try:
            return self._packets.popleft()
        except IndexError:
            return None
