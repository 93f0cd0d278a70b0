"""A stretch of a recording, found through the files' indexes so that little else is read."""

import heapq
import logging
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import dropwhile, islice
from operator import attrgetter

from mcap.records import Channel, Message

from upsight_common.errors import InputError
from upsight_common.files import naming
from upsight_common.frames import CodedFrame, Role
from upsight_common.media.timeline import Timeline
from upsight_common.recording.index import ChunkPlace, FileIndex, read_chunk
from upsight_common.recording.reader import LONGEST_PAUSE, Recording, split_topic
from upsight_common.recording.times import show_time

log = logging.getLogger(__name__)

LONGEST_GAP = 3600
"""Seconds for which a video may hold one frame. An MP4 cannot do so for a whole night."""


def files_with(recording: Recording, stream: str, roles: Collection[Role]) -> list[FileIndex]:
    topics = {f"/{stream}/{role}" for role in roles}
    indexes = (recording.indexes[file] for file in recording.files)
    return [index for index in indexes if any(each.topic in topics for each in index.channels.values())]


@dataclass(frozen=True)
class Stretch:
    """In Unix seconds by the recorder's clock, as is the `moment` of its frames. `end` is not part of it."""

    recording: Recording
    start: float = -math.inf
    end: float = math.inf

    def frames(
        self, streams: Collection[str], roles: Collection[Role] = ("low", "high")
    ) -> Iterator[CodedFrame]:
        """Video begins earlier, at the key frame that it needs. Only files that have one of `roles` count."""
        return heapq.merge(*(self._frames_of(each, roles) for each in streams), key=attrgetter("moment"))

    def nothing_in(self, stream: str) -> InputError:
        start = f" from {show_time(self.start)}" if self.start > -math.inf else ""
        end = f" to {show_time(self.end)}" if self.end < math.inf else ""
        return InputError(f"{self.recording.path} has no frame of {stream}{start}{end} that can be read")

    def _frames_of(self, stream: str, roles: Collection[Role]) -> Iterator[CodedFrame]:
        lead_in: list[CodedFrame] = []
        latest: dict[str, int] = {}
        has_begun = False
        for index in files_with(self.recording, stream, roles):
            for frame in self._frames_in(index, stream):
                if frame.moment >= self.end or frame.sequence <= latest.get(frame.run, -1):
                    continue  # Two recorders may have had the same frame.
                latest[frame.run] = frame.sequence
                if frame.is_key and not has_begun:
                    lead_in.clear()
                if has_begun := has_begun or frame.moment >= self.start:
                    yield from lead_in
                    lead_in.clear()
                    yield frame
                elif frame.is_key or lead_in:
                    lead_in.append(frame)

    def _frames_in(self, index: FileIndex, stream: str) -> Iterator[CodedFrame]:
        start, end = 1e9 * self.start, 1e9 * self.end
        if index.end < start or index.start >= end:
            return
        own = {each.id for each in index.channels.values() if split_topic(each.topic)[0] == stream}
        with naming(index.path):
            chunks = [each for each in index.chunks() if not own.isdisjoint(each.counts)]
        wanted = [number for number, each in enumerate(chunks) if each.end >= start and each.start < end]
        if not wanted:
            return
        first = max(wanted[0] - 1, 0)
        while first and not any(each.is_key for each in self._read(index, chunks, first, first + 1, stream)):
            first -= 1
        yield from self._read(index, chunks, first, wanted[-1] + 2, stream)

    def _read(
        self, index: FileIndex, chunks: Sequence[ChunkPlace], first: int, end: int, stream: str
    ) -> Iterator[CodedFrame]:
        found = _messages(index, chunks[first:end])
        if first and any(each.metadata.get("upsight") == "1" for each in index.channels.values()):
            # There a frame may lie in two chunks, so the first here may lack its beginning.
            found = islice(dropwhile(lambda each: "upsight" not in each[0].metadata, found), 1, None)
        return self.recording.assemble(index.path, found, [stream], lambda _, logged: logged / 1e9)


class FrameTimes:
    """For a video: from zero, and rising, whatever the recorder's clock did."""

    def __init__(self, period: float) -> None:
        self._period, self._timeline = Fraction(period), Timeline()
        self._origin = 0.0
        self._last: float | None = None

    def place(self, moment: float) -> Fraction:
        if self._last is None:
            self._origin = moment
        elif moment - self._last > LONGEST_GAP:
            log.warning("the break from %s to %s is shortened", show_time(self._last), show_time(moment))
            self._origin += moment - self._last - LONGEST_PAUSE
        self._last = moment
        return self._timeline.place(Fraction(moment - self._origin), self._period)


def _messages(index: FileIndex, chunks: Sequence[ChunkPlace]) -> Iterator[tuple[Channel, Message]]:
    with naming(index.path), index.path.open("rb") as file:
        for place in chunks:
            if (records := read_chunk(file, place)) is None:
                log.warning("%s: passing over a damaged stretch", index.path)
            for record in records or ():
                if isinstance(record, Message) and record.channel_id in index.channels:
                    yield index.channels[record.channel_id], record
