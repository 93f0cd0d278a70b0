"""Carrying an audio track over into another file, in step with its video."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise
from typing import Any, cast

import av

from upsight_common.media.filters import FilterChain
from upsight_common.media.reader import VideoReader

ENCODERS = {"aac": "aac", "opus": "libopus"}
RATE, BITS_PER_CHANNEL = 48_000, 80_000
JITTER_SECONDS = 0.1
"""Sound whose stamps stray further is padded with silence, or trimmed."""
LONGEST_SILENCE = 60
"""The resampler makes a gap's silence all at once, so a longer gap is left to the player."""


class AudioTrack:
    """Copied if it is unbroken and in one of `codecs`, and converted to the first of them if not."""

    def __init__(self, source: VideoReader, index: int, output: Any, codecs: tuple[str, ...]) -> None:
        """`source` is this track's alone, and is read from its start."""
        self._stream: Any
        self._source, self._output, self._reached = source, output, Fraction(-1)
        self._track = cast(Any, source.container.streams[index])
        if self._track.codec_context.codec.canonical_name in codecs and self._is_unbroken():
            self._stream = output.add_stream_from_template(self._track)
            self._packets = self._copied()
        else:
            channels = 1 if self._track.layout.nb_channels == 1 else 2
            self._stream = output.add_stream(
                ENCODERS[codecs[0]], RATE, layout=("mono", "stereo")[channels - 1]
            )
            self._stream.bit_rate = BITS_PER_CHANNEL * channels
            self._packets = self._converted()
        self._stream.disposition = self._track.disposition.value
        tags = self._track.metadata
        self._stream.metadata.update({key: tags[key] for key in ("language", "title") if key in tags})

    def carry(self, until: Fraction | None) -> None:
        """Write the sound up to a time, or to its end. Players want it beside its frames."""
        while (until is None or self._reached <= until) and (packet := next(self._packets, None)) is not None:
            self._reached = (packet.pts or 0) * packet.time_base
            self._output.mux(packet)

    def _is_unbroken(self) -> bool:
        """Many players close the gaps in a track, which would pull the rest of it forward."""
        if self._source.container.format.name == "avi":
            return False
        with VideoReader(self._source.container.name) as trial:
            jitter = JITTER_SECONDS / self._track.time_base
            return all(
                None not in (last.dts, packet.dts)
                and 0 < packet.dts - last.dts < (last.duration or 0) + jitter
                and not (last.is_corrupt or packet.is_corrupt)
                for last, packet in pairwise(trial.packets(trial.container.streams[self._track.index]))
            )

    def _copied(self) -> Iterator[Any]:
        offset = round(self._source.start / self._track.time_base)
        for packet in self._source.packets(self._track):
            if None not in (packet.pts, packet.dts):
                packet.pts, packet.dts, packet.stream = packet.pts - offset, packet.dts - offset, self._stream
                yield packet

    def _converted(self) -> Iterator[Any]:
        for frame in self._resampled():
            yield from self._stream.encode(frame)
        yield from self._stream.encode(None)

    def _resampled(self) -> Iterator[av.AudioFrame]:
        timeline, chain, known = self._source.new_timeline(), None, None
        for frame in self._decoded():
            reached, stamp = timeline.end, None if frame.pts is None else frame.pts * frame.time_base
            time = timeline.place(stamp, Fraction(frame.samples, frame.sample_rate))
            frame.pts, frame.time_base = round(time * frame.sample_rate), Fraction(1, frame.sample_rate)
            kind, has_jumped = (
                (frame.format.name, frame.layout.name, frame.sample_rate),
                time > reached + LONGEST_SILENCE,
            )
            if chain is None or kind != known or has_jumped:
                yield from chain.push(None) if chain else ()
                first = round((time if has_jumped else reached) * frame.sample_rate)
                filters = [
                    f"aresample=async=1:min_hard_comp={JITTER_SECONDS}:first_pts={first}:osr={frame.sample_rate}",
                    f"aresample={RATE}",
                    f"aformat={self._stream.format.name}:{RATE}:{self._stream.layout.name}",
                ]
                chain, known = FilterChain(frame, filters), kind
            yield from chain.push(frame)
        yield from chain.push(None) if chain else ()

    def _decoded(self) -> Iterator[Any]:
        reached = None
        for packet in self._source.packets(self._track):
            try:
                frames = packet.decode()
            except av.FFmpegError:
                # A recording of a stream begins in the middle of a frame of sound.
                if reached is not None:
                    self._source.damage.add(reached, "sound cannot be decoded")
                continue
            reached = (packet.pts or 0) * packet.time_base - self._source.start
            yield from frames
