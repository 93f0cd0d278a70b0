"""Live H.264 into MPEG-TS or to an RTSP server, as it is. It imports only PyAV, to load quickly."""

import io
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av

TIME_BASE = Fraction(1, 90_000)


@dataclass(frozen=True)
class TimedPacket:
    data: bytes
    key: bool
    size: tuple[int, int]
    time: float
    """Seconds, from any start. They rise from packet to packet."""


class LiveMuxer:
    """Its first packet must be a key frame, and is given the time zero."""

    def __init__(self, target: Any, container: str, options: dict[str, str]) -> None:
        self._output: Any = av.open(target, "w", container, container_options=options)
        self._stream: Any = None

    def write(self, packet: TimedPacket) -> None:
        if self._stream is None:
            width, height = packet.size
            self._stream = self._output.add_mux_stream("h264", width=width, height=height)
            self._start = packet.time
        coded = av.Packet(packet.data)
        coded.stream, coded.time_base, coded.is_keyframe = self._stream, TIME_BASE, packet.key
        coded.pts = coded.dts = round((packet.time - self._start) / TIME_BASE)
        self._output.mux(coded)

    def close(self) -> None:
        self._output.close()


class TransportStream:
    def __init__(self) -> None:
        self._buffer = io.BytesIO()
        options = {
            "flush_packets": "1",
            # With a length, a demuxer need not wait for the next frame to know that this one is whole.
            "omit_video_pes_length": "0",
            # The clock reference leads the frames by this many microseconds: a player's time to decode.
            "max_delay": "100000",
        }
        self._muxer = LiveMuxer(self._buffer, "mpegts", options)

    def mux(self, packet: TimedPacket) -> bytes:
        self._muxer.write(packet)
        data = self._buffer.getvalue()
        self._buffer.seek(0)
        self._buffer.truncate()
        return data

    def close(self) -> None:
        self._muxer.close()
