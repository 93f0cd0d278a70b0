"""What is wrong with a video that was read all the same.

It finds what FFmpeg notices, and AVI and MPEG-TS files that end too soon. A format that states no length
looks whole when it is cut between two frames, and wrong bytes within a frame can go unnoticed.
"""

import math
from fractions import Fraction
from typing import Any

import av

_TS_PACKET_BYTES = (188, 192, 204)


class Damage:
    """False while there is none."""

    def __init__(self) -> None:
        self._causes: dict[str, None] = {}
        self._span: tuple[Fraction, Fraction] | None = None

    def add(self, time: Fraction | None, cause: str) -> None:
        self._causes[cause] = None
        if time is not None:
            first, last = self._span or (time, time)
            self._span = min(first, time), max(last, time)

    def __bool__(self) -> bool:
        return bool(self._causes)

    def __str__(self) -> str:
        times = dict.fromkeys(f"{float(time):.1f} s" for time in self._span or ())
        where = ("", " at {}", " between {} and {}")[len(times)].format(*times)
        return f"damaged{where} ({'; '.join(self._causes)})"


def tells_of_loss(log: list[tuple[int, str, str]], container: Any) -> bool:
    """Demuxers skip what is lost or garbled, and tell of it only in their log."""
    return any(
        name == container.format.name and (level <= av.logging.ERROR or "RTP: missed" in text)
        for level, name, text in log
    )


class Tally:
    """A track's packets, to hold against the file. The demuxers of AVI and MPEG-TS miss some losses."""

    def __init__(self) -> None:
        self._count = self._end = self._spacing = 0
        self._position: int | None = None

    def add(self, packet: Any) -> None:
        self._count, self._end = self._count + 1, (packet.dts or 0) + (packet.duration or 1)
        if packet.pos is not None:
            self._position = packet.pos if self._position is None else self._position
            self._spacing = math.gcd(self._spacing, packet.pos - self._position)

    def is_cut_off(self, stream: Any) -> bool:
        container = stream.container
        if container.format.name == "mpegts":
            sizes = [size for size in _TS_PACKET_BYTES if self._spacing % size == 0] or _TS_PACKET_BYTES
            return all((container.size or 0) % size for size in sizes)
        # The last frames of an AVI may have been dropped as it was recorded.
        missing = (stream.frames - self._end) * stream.time_base
        return bool(container.format.name == "avi" and missing > 1 and not self.lacks_packets(stream))

    def lacks_packets(self, stream: Any) -> bool:
        return bool(stream.container.format.name == "avi" and self._count < len(stream.index_entries))
