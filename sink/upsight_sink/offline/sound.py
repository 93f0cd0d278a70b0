"""Carrying a sound track over into the enhanced video."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from av.container import InputContainer, OutputContainer

ENCODERS = {"aac": "aac", "opus": "libopus"}
RATE, BITS_PER_CHANNEL = 48_000, 80_000


class Sound:
    """One track: copied if it is in one of `codecs`, and converted to the first of them if not."""

    def __init__(
        self,
        source: InputContainer,
        track: int,
        start: Fraction,
        output: OutputContainer,
        codecs: tuple[str, ...],
    ) -> None:
        self._source, self._output, self._start = source, output, start
        self._track = source.streams.audio[track]
        self._reached = Fraction(-1)
        self._stream: Any
        if self._track.codec_context.codec.canonical_name in codecs and source.format.name != "avi":
            self._stream = output.add_stream_from_template(self._track)
            self._packets = self._copied()
        else:
            channels = min(self._track.channels, 2)
            layout = "mono" if channels == 1 else "stereo"
            self._stream = output.add_stream(ENCODERS[codecs[0]], RATE, layout=layout)
            self._stream.bit_rate = BITS_PER_CHANNEL * channels
            self._packets = self._converted()

    def carry(self, until: Fraction | None) -> None:
        """Write the sound up to a time, or to its end. Players want it beside its images."""
        while (until is None or self._reached <= until) and (packet := next(self._packets, None)) is not None:
            self._reached = (packet.pts or 0) * packet.time_base
            self._output.mux(packet)

    def _copied(self) -> Iterator[Any]:
        for packet in self._source.demux(self._track):
            if packet.pts is not None and packet.dts is not None and packet.time_base:
                offset = round(self._start / packet.time_base)
                packet.pts, packet.dts, packet.stream = packet.pts - offset, packet.dts - offset, self._stream
                yield packet

    def _converted(self) -> Iterator[Any]:
        # Counting samples gives the encoder steady times, whatever the source's clock rounds to.
        position = None
        for frame in self._source.decode(self._track):
            if position is None:
                position = max(0, round(((frame.time or 0) - self._start) * frame.sample_rate))
            frame.pts, frame.time_base = position, Fraction(1, frame.sample_rate)
            position += frame.samples
            yield from self._stream.encode(frame)
        yield from self._stream.encode(None)
