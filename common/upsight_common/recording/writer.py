"""Writing recordings, so that whatever ends the program, all but the last moment can be read."""

import json
import logging
import os
import secrets
import time
from contextlib import ExitStack, closing
from datetime import datetime, timezone
from itertools import count
from pathlib import Path

from mcap.writer import Writer
from mcap_protobuf.schema import register_schema

from upsight_common.errors import InputError
from upsight_common.files import naming
from upsight_common.frames import CodedFrame
from upsight_common.recording import SUFFIX, messages

log = logging.getLogger(__name__)

SYNC_SECONDS = 0.5
IDLE_SECONDS = 15.0
"""A full file waits no longer than this for the next frame of its video."""


class RecordingWriter:
    """`place` is a folder, whose files are named by their start, or the name of the first file."""

    def __init__(self, place: Path, rotate_bytes: float) -> None:
        self._place, self._rotate_bytes = place, rotate_bytes
        self._is_folder = place.is_dir() or place.suffix.lower() != SUFFIX
        self._folder = place if self._is_folder else place.parent
        if os.path.lexists(place) and not place.is_dir():
            raise InputError(f"{place} exists, and is left alone: give another name, or a folder")
        if place.suffix.lower() in (".avi", ".mkv", ".mov", ".mp4", ".webm") and not place.is_dir():
            recording = place.with_suffix(SUFFIX)
            raise InputError(
                f"a recording is no video: record to {recording}, "
                f"then run `upsight enhance {recording} -o {place}`"
            )
        with naming(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
        if not os.access(self._folder, os.W_OK):
            raise InputError(f"{self._folder} cannot be written to: give another folder")
        self.paths: list[Path] = []
        self.frames = 0
        self.keys_wanted: set[str] = set()
        """The streams that cannot begin in the newest file before their next key frame."""
        self._files: list[_File] = []
        """The one that is written, and before it one that is full but has video that cannot move on yet."""
        self._recorder = secrets.token_hex(8)

    def write(self, frame: CodedFrame) -> bool:
        """False for video that lacks its key frame. After an OSError, only `close` may be called."""
        stream, files = frame.stream, self._files
        if frame.is_key and not (files and files[-1].size < self._rotate_bytes):
            self._begin_file()
        if frame.is_key:
            self.keys_wanted.discard(stream)
        file = files[-1] if frame.is_key else next((each for each in files if stream in each.videos), None)
        if file is None or (not frame.is_key and file.size >= self._rotate_bytes):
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
        for file in self._files:
            file.sync()

    def close(self, finish: bool = True) -> None:
        """After a failed write, an index would point at what is not there: pass `finish=False`."""
        files, self._files = self._files, []
        with ExitStack() as stack:
            for file in files:
                stack.callback(file.close)
            for file in files if finish else ():
                file.finish()

    def _begin_file(self) -> None:
        self.paths.append(self._free_name())
        place = {"recorder": self._recorder, "file": str(len(self.paths))}
        self._files.append(_File(self.paths[-1], place))
        log.info("recording to %s", self.paths[-1])

    def _finish_full(self) -> None:
        for file in self._files.copy():
            is_left = not file.videos or time.monotonic() - file.written > IDLE_SECONDS
            if is_left and file.size >= self._rotate_bytes:
                self._files.remove(file)
                with closing(file):
                    file.finish()

    def _free_name(self) -> Path:
        stem = f"{datetime.now(timezone.utc):%Y-%m-%dT%H-%M-%SZ}" if self._is_folder else self._place.stem
        suffix = SUFFIX if self._is_folder else self._place.suffix
        names = (self._folder / f"{stem}{f'-{number}' * (number > 1)}{suffix}" for number in count(1))
        return next(name for name in names if not os.path.lexists(name))


class _File:
    """Each file stands alone: it has its own schemas and channels, and its video begins with key frames."""

    def __init__(self, path: Path, place: dict[str, str]) -> None:
        self.videos: set[str] = set()
        """The streams whose last frame is here, and may be needed for their next."""
        self.written = time.monotonic()
        self._metadata = {"upsight": str(messages.VERSION), **place}
        self._file = path.open("xb")
        self._writer = Writer(self._file)
        self._writer.start()
        self._schemas: dict[type, int] = {}
        self._channels: dict[tuple[str, type], int] = {}
        self._description_schema = self._writer.register_schema(
            messages.DESCRIPTION_SCHEMA, "jsonschema", json.dumps(messages.JSON_SCHEMA).encode()
        )
        # One clock for all streams, whatever their nodes' clocks say, and no jump within a file.
        self._epoch = time.time() - time.monotonic()
        self._unsynced_since: float | None = None

    @property
    def size(self) -> int:
        return self._file.tell()

    def write(self, frame: CodedFrame) -> None:
        logged, published = _nanoseconds(self._epoch + frame.moment), _nanoseconds(frame.captured_at)
        # All is converted before anything is written, so a damaged frame leaves no trace.
        frame, entries = messages.as_stored(frame), []
        for role, packet in frame.packets.items():
            message = messages.track_message(frame.stream, packet, logged)
            entries.append(
                (self._track_channel(f"/{frame.stream}/{role}", type(message)), message.SerializeToString())
            )
        entries.append((self._description_channel(frame.stream), messages.describe(frame)))
        for channel, data in entries:
            self._writer.add_message(channel, logged, data, published, frame.sequence % (1 << 32))
        self.written = time.monotonic()
        self._unsynced_since = self._unsynced_since or self.written

    def sync(self) -> None:
        if self._unsynced_since and time.monotonic() - self._unsynced_since >= SYNC_SECONDS:
            self._writer.flush()  # type: ignore[no-untyped-call]
            os.fsync(self._file.fileno())
            self._unsynced_since = None

    def finish(self) -> None:
        self._writer.finish()  # type: ignore[no-untyped-call]
        self._file.flush()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()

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
