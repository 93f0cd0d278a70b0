"""Writing recordings, so that whatever ends the program, all but the last moment can be read."""

import json
import logging
import math
import os
import secrets
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from datetime import datetime, timezone
from itertools import count
from pathlib import Path
from typing import BinaryIO

from mcap.writer import Writer
from mcap_protobuf.schema import register_schema

from upsight_common.errors import InputError
from upsight_common.files import naming
from upsight_common.frames import CodedFrame
from upsight_common.recording import NO_LIMITS, SUFFIX, Limits, index, messages
from upsight_common.recording.retention import Archive, Claim, label

log = logging.getLogger(__name__)

SYNC_SECONDS = 0.5
CHUNK_BYTES = 1 << 20
IDLE_SECONDS = 300.0
"""A full file waits no longer than this for the next frame of its video."""
KEY_FRAMES = 900
"""The most frames between key frames, and so the most that must be decoded to reach any one."""
OVERDUE = 1.25
"""A file this full asks for key frames. Until then a camera's own may come, which costs no encoding."""
FILES_TO_A_LIMIT, LONGEST_SPAN = 10, 3600.0
"""Whole files are deleted, so each holds only a small part of what a limit allows."""

# Upper bounds on what MCAP adds: to a message, with its share of a chunk's head and indexes; to a file for
# each channel, with its schema and their copies in the summary; and to the summary for each chunk.
_MESSAGE_BYTES, _CHANNEL_BYTES, _CHUNK_INDEX_BYTES, _CHUNK_INDEX_CHANNEL_BYTES = 256, 3072, 100, 10


class RecordingWriter:
    """`place` is a folder, whose files are named by their start, or the name of the first file."""

    def __init__(self, place: Path, rotate_bytes: float, limits: Limits = NO_LIMITS) -> None:
        self._place, self._limits = place, limits
        self._rotate_bytes = min(rotate_bytes, limits.size / FILES_TO_A_LIMIT)
        self._span = (
            min(limits.seconds / FILES_TO_A_LIMIT, LONGEST_SPAN) if limits.seconds < math.inf else math.inf
        )
        self._is_folder = place.is_dir() or place.suffix.lower() != SUFFIX
        self._folder = place if self._is_folder else place.parent
        if os.path.lexists(place) and not place.is_dir():
            raise InputError(f"{place} exists, and is left alone: give another name, or a folder")
        if place.suffix.lower() in (".avi", ".mkv", ".mov", ".mp4", ".webm") and not place.is_dir():
            recording = place.with_suffix(SUFFIX)
            raise InputError(
                f"a recording is no video: record to {recording}, "
                f"then run `upsight export {recording} -o {place}`"
            )
        with naming(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
        if not os.access(self._folder, os.W_OK):
            raise InputError(f"{self._folder} cannot be written to: give another folder")
        self.path = place
        """Of the newest file, once there is one."""
        self.files = self.frames = 0
        self.keys_wanted: set[str] = set()
        self._since_key = Counter[str]()
        self._open: list[_File] = []
        """The one that is written, and before it any that is full but has video that cannot move on yet."""
        self._run = secrets.token_hex(8)
        with naming(self._folder):
            self._claim = Claim(self._folder, limits.owner) if self._is_folder else None
            self._token = self._claim.token if self._claim else self._run
            self._archive = Archive(self._token)
            if self._claim and min(limits.seconds, limits.size) < math.inf:
                self._archive.adopt(self._folder)

    def write(self, frame: CodedFrame) -> bool:
        """False for video that lacks its key frame. After an OSError, only `close` may be called."""
        # All is converted before anything is written, so a damaged frame leaves no trace.
        frame, stream, files = messages.as_stored(frame), frame.stream, self._open
        self._make_room(_most_bytes(frame) + _CHANNEL_BYTES * (len(frame.packets) + 2))
        if frame.is_key:
            if not files or self._fullness(files[-1]) >= 1:
                self._begin_file()
            self.keys_wanted.discard(stream)
        file = files[-1] if frame.is_key else next((each for each in files if stream in each.videos), None)
        self._since_key[stream] = 0 if frame.is_key else self._since_key[stream] + 1
        is_overdue = file is None or (not frame.is_key and self._fullness(file) >= OVERDUE)
        if is_overdue or self._since_key[stream] >= KEY_FRAMES:
            self.keys_wanted.add(stream)
        if file is None:
            return False
        file.write(frame)
        for each in files:
            (each.videos.add if each is file and frame.is_video else each.videos.discard)(stream)
        self.frames += 1
        self._finish_full()
        return True

    def sync(self) -> None:
        """Call it several times a second, whether or not frames come."""
        self._finish_full()
        self._archive.expire(self._limits.seconds)
        self._make_room(0)
        for file in self._open:
            file.sync()

    def close(self, finish: bool = True) -> None:
        """After a failed write, an index would point at what is not there: pass `finish=False`."""
        files, self._open = self._open, []
        with ExitStack() as stack:
            for each in filter(None, (self._claim, *files)):
                stack.callback(each.close)
            for file in files if finish else ():
                file.finish()

    def _fullness(self, file: "_File") -> float:
        return max(file.size / self._rotate_bytes, (time.monotonic() - file.begun) / self._span)

    def _make_room(self, size: int) -> None:
        """Before each write, so that the limit holds at every instant."""
        if size > self._limits.size:
            raise InputError(f"a frame takes {size} bytes, more than the limit on size allows: raise that")
        while (room := self._limits.size - size - sum(file.most_size for file in self._open)) < 0:
            self._finish(self._open[0])
        self._archive.shrink_to(room)

    def _begin_file(self) -> None:
        self.path, stream = self._create()
        self.files += 1
        try:
            place = {"recorder": self._run, "file": str(self.files)}
            self._open.append(_File(self.path, stream, label(self._token, self.path), place))
        except OSError:
            self.path.unlink()  # Without its label, no limit would ever delete it.
            with closing(stream):
                raise
        log.info("recording to %s", self.path)

    def _create(self) -> tuple[Path, BinaryIO]:
        stem = f"{datetime.now(timezone.utc):%Y-%m-%dT%H-%M-%SZ}" if self._is_folder else self._place.stem
        suffix = SUFFIX if self._is_folder else self._place.suffix
        numbers = count(1 if self._is_folder else self.files + 1)
        while True:
            number = next(numbers)
            path = self._folder / f"{stem}{f'-{number}' * (number > 1)}{suffix}"
            with suppress(FileExistsError):
                return path, path.open("xb")

    def _finish_full(self) -> None:
        for file in self._open.copy():
            is_left = not file.videos or time.monotonic() - file.written > min(
                IDLE_SECONDS, self._limits.seconds
            )
            if is_left and (file is not self._open[-1] or self._fullness(file) >= 1):
                self._finish(file)

    def _finish(self, file: "_File") -> None:
        self._open.remove(file)
        with closing(file):
            file.finish()
            self._archive.add(file.path, file.size, file.written)


class _File:
    """Each file stands alone: it has its own schemas and channels, and its video begins with key frames."""

    def __init__(self, path: Path, file: BinaryIO, label: dict[str, str], place: dict[str, str]) -> None:
        self.path, self._file = path, file
        self.videos: set[str] = set()
        """The streams whose last frame is here, and may be needed for their next."""
        self.begun = self.written = time.monotonic()
        self._metadata = {"upsight": str(messages.VERSION), **place}
        self._writer = Writer(file, chunk_size=index.MOST_RECORD_BYTES)  # Chunks end between frames.
        self._writer.start()
        self._writer.add_metadata(index.LABEL, label)
        file.flush()
        self._schemas: dict[type, int] = {}
        self._channels: dict[tuple[str, type], int] = {}
        self._description_schema = self._writer.register_schema(
            messages.DESCRIPTION_SCHEMA, "jsonschema", json.dumps(messages.JSON_SCHEMA).encode()
        )
        self._describer = messages.Describer()
        # One clock for all streams, whatever their nodes' clocks say, and no jump within a file.
        self._epoch = time.time() - time.monotonic()
        self._unsynced_since: float | None = None
        self._pending = self._index_bytes = 0

    @property
    def size(self) -> int:
        return self._file.tell() + self._pending

    @property
    def most_size(self) -> int:
        """Once it is finished."""
        return self.size + self._index_bytes + _CHANNEL_BYTES * (len(self._channels) + 1)

    def write(self, frame: CodedFrame) -> None:
        logged, published = _nanoseconds(self._epoch + frame.moment), _nanoseconds(frame.captured_at)
        entries = []
        for role, packet in frame.packets.items():
            message = messages.track_message(frame.stream, packet, logged)
            entries.append(
                (self._track_channel(f"/{frame.stream}/{role}", type(message)), message.SerializeToString())
            )
        entries.append((self._description_channel(frame.stream), self._describer.describe(frame)))
        for channel, data in entries:
            self._writer.add_message(channel, logged, data, published, frame.sequence % (1 << 32))
        self._pending += _most_bytes(frame)
        self.written = time.monotonic()
        self._unsynced_since = self._unsynced_since or self.written
        if self._pending > CHUNK_BYTES:
            self._end_chunk()

    def sync(self) -> None:
        if self._unsynced_since and time.monotonic() - self._unsynced_since >= SYNC_SECONDS:
            self._end_chunk()
            os.fsync(self._file.fileno())
            self._unsynced_since = None

    def finish(self) -> None:
        self._writer.finish()  # type: ignore[no-untyped-call]
        self._pending = 0
        self._file.flush()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()

    def _end_chunk(self) -> None:
        self._writer.flush()  # type: ignore[no-untyped-call]
        self._index_bytes += _CHUNK_INDEX_BYTES + _CHUNK_INDEX_CHANNEL_BYTES * len(self._channels)
        self._pending = 0

    def _track_channel(self, topic: str, kind: type) -> int:
        """A track that changes between JPEG and video has a channel for each."""
        if kind not in self._schemas:
            self._schemas[kind] = register_schema(self._writer, kind)
        if (topic, kind) not in self._channels:
            self._channels[topic, kind] = self._writer.register_channel(
                topic, "protobuf", self._schemas[kind]
            )
        return self._channels[topic, kind]

    def _description_channel(self, stream: str) -> int:
        if ((topic := f"/{stream}/{messages.DESCRIPTION}"), dict) not in self._channels:
            self._channels[topic, dict] = self._writer.register_channel(
                topic, "json", self._description_schema, self._metadata
            )
        return self._channels[topic, dict]


def _nanoseconds(seconds: float) -> int:
    return min(max(0, round(seconds * 1e9)), (1 << 63) - 1)


def _most_bytes(frame: CodedFrame) -> int:
    """zstd adds up to a part in 256 to what it cannot shrink."""
    return frame.nbytes * 257 // 256 + _MESSAGE_BYTES * (2 * len(frame.packets) + 2)
