"""What an MCAP file holds and where, learnt without reading its frames."""

import os
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, pairwise
from pathlib import Path
from typing import BinaryIO

import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import (
    Channel,
    Chunk,
    ChunkIndex,
    Footer,
    McapRecord,
    Message,
    Metadata,
    Statistics,
    SummaryOffset,
)
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC

from upsight_common.limits import MAX_PART_BYTES

MOST_RECORD_BYTES = 2 * MAX_PART_BYTES
LABEL = "upsight"

# What the library raises on bytes that it does not expect.
DAMAGE = (McapError, struct.error, ValueError, OverflowError, MemoryError, RuntimeError, zstandard.ZstdError)

_RECORD_HEAD, _CHUNK_HEAD, _MESSAGE_INDEX_HEAD = (
    struct.Struct("<BQ"),
    struct.Struct("<QQ"),
    struct.Struct("<HI"),
)
_FOOTER_BYTES, _INDEX_ENTRY_BYTES, _MOST_LABEL_BYTES = 29, 16, 4096


@dataclass(frozen=True)
class ChunkPlace:
    offset: int
    start: int
    """Nanoseconds of Unix time, as `end`."""
    end: int
    counts: Counter[int] = field(default_factory=Counter)
    """By channel. A summary tells only which channels there are."""


class FileIndex:
    """From the summary of a finished file; of any other, by stepping from each chunk's head to the next."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.channels: dict[int, Channel] = {}
        self.counts = Counter[int]()
        self.start = self.end = 0
        self._walked: list[ChunkPlace] | None = None
        with path.open("rb") as file:
            with suppress(OSError, *DAMAGE):
                self._read_summary(file)
            if not (self.channels and self.counts):
                self._walk(file)

    def chunks(self) -> list[ChunkPlace]:
        if self._walked is not None:
            return self._walked
        places = []
        with self.path.open("rb") as file, suppress(*DAMAGE):
            for stream in _summary_group(file, Opcode.CHUNK_INDEX):
                index = ChunkIndex.read(stream)
                times = index.message_start_time, index.message_end_time
                places.append(
                    ChunkPlace(index.chunk_start_offset, *times, Counter(set(index.message_index_offsets)))
                )
        return places

    def _read_summary(self, file: BinaryIO) -> None:
        channels = [Channel.read(stream) for stream in _summary_group(file, Opcode.CHANNEL)]
        self.channels = {channel.id: channel for channel in channels}
        for statistics in map(Statistics.read, _summary_group(file, Opcode.STATISTICS)):
            self.counts = Counter(statistics.channel_message_counts)
            self.start, self.end = statistics.message_start_time, statistics.message_end_time

    def _walk(self, file: BinaryIO) -> None:
        places: list[ChunkPlace] = []
        with suppress(*DAMAGE):
            for opcode, offset in _heads(file, len(MCAP0_MAGIC), file.seek(0, os.SEEK_END)):
                if opcode == Opcode.CHUNK:
                    places.append(ChunkPlace(offset, *_CHUNK_HEAD.unpack(file.read(_CHUNK_HEAD.size))))
                elif opcode == Opcode.MESSAGE_INDEX and places:
                    channel, size = _MESSAGE_INDEX_HEAD.unpack(file.read(_MESSAGE_INDEX_HEAD.size))
                    places[-1].counts[channel] = size // _INDEX_ENTRY_BYTES
        for place in places[-1:]:  # Its message indexes may be cut off.
            records = read_chunk(file, place) or ()
            place.counts.clear()
            place.counts.update(each.channel_id for each in records if isinstance(each, Message))
        self.channels, self.counts, self._walked = {}, Counter(), places
        for before, place in pairwise([*places[:1], *places]):
            if place.counts.keys() - self.counts.keys():  # A channel is declared just before its first use.
                records = [*(read_chunk(file, before) or ()), *(read_chunk(file, place) or ())]
                self.channels |= {each.id: each for each in records if isinstance(each, Channel)}
            self.counts.update(place.counts)
        self.start = min((place.start for place in places), default=0)
        self.end = max((place.end for place in places), default=0)


def read_label(path: Path) -> dict[str, str] | None:
    """The metadata that follows the header of a recorder's file."""
    with suppress(OSError, *DAMAGE), path.open("rb") as file:
        for record in islice(
            StreamReader(file, emit_chunks=True, record_size_limit=_MOST_LABEL_BYTES).records, 2
        ):
            if isinstance(record, Metadata) and record.name == LABEL:
                return record.metadata
    return None


def read_chunk(file: BinaryIO, place: ChunkPlace) -> list[McapRecord] | None:
    """None if it is damaged."""
    with suppress(*DAMAGE):
        for _ in _heads(file, place.offset, os.fstat(file.fileno()).st_size):
            return unpack(Chunk.read(ReadDataStream(file)))
    return None


def unpack(chunk: Chunk) -> list[McapRecord] | None:
    with suppress(*DAMAGE):
        claimed = zstandard.frame_content_size(chunk.data) if chunk.compression == "zstd" else 0
        if max(claimed, chunk.uncompressed_size) <= MOST_RECORD_BYTES:
            return breakup_chunk(chunk, validate_crc=True)
    return None


def _heads(file: BinaryIO, offset: int, end: int) -> Iterator[tuple[int, int]]:
    """The opcode and offset of each whole record, with the file at its body."""
    while offset + _RECORD_HEAD.size <= end:
        file.seek(offset)
        opcode, length = _RECORD_HEAD.unpack(file.read(_RECORD_HEAD.size))
        following = offset + _RECORD_HEAD.size + length
        if not opcode or following > end or length > MOST_RECORD_BYTES:
            return
        yield opcode, offset
        offset = following


def _summary_group(file: BinaryIO, opcode: Opcode) -> Iterator[ReadDataStream]:
    """The library reads a summary only whole, and a day's chunk indexes take it seconds."""
    end = file.seek(-len(MCAP0_MAGIC), os.SEEK_END) - _FOOTER_BYTES
    if file.read() != MCAP0_MAGIC:
        return
    file.seek(end + _RECORD_HEAD.size)
    stream = ReadDataStream(file)
    first = Footer.read(stream).summary_offset_start
    for group in [SummaryOffset.read(stream) for _ in _heads(file, first or end, end)]:
        if group.group_opcode == opcode:
            last = min(group.group_start + group.group_length, end)
            yield from (stream for _ in _heads(file, group.group_start, last))
