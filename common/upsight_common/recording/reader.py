"""Reading recordings, whole or cut short."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import suppress
from itertools import islice, pairwise
from operator import itemgetter
from pathlib import Path
from statistics import median

from mcap.records import Channel, Chunk, McapRecord, Message
from mcap.stream_reader import StreamReader
from mcap.writer import MCAP0_MAGIC
from natsort import natsorted

from upsight_common.errors import InputError, MalformedError
from upsight_common.files import naming
from upsight_common.frames import CodedFrame
from upsight_common.limits import check_name
from upsight_common.logs import RateLimitedLog
from upsight_common.recording import MOST_AGE, list_recordings, messages
from upsight_common.recording.index import DAMAGE, MOST_RECORD_BYTES, FileIndex, unpack

log = logging.getLogger(__name__)

LONGEST_PAUSE = 10.0
"""Seconds. A longer break in a recording, such as a night between two files, is shortened to this."""
_FILE_GAP_NANOSECONDS = 30_000_000


class _NotMcapError(InputError):
    """Such as a file that a power cut has left full of zeros."""


class Recording:
    """One file, or the files of a folder in the order in which they were written."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = natsorted(list_recordings(path), lambda file: file.stem) if path.is_dir() else [path]
        self.counts = Counter[str]()
        """Frames of each stream."""
        self.roles = defaultdict[str, set[str]](set)
        self.indexes: dict[Path, FileIndex] = {}
        self._warnings = RateLimitedLog(log)
        places: dict[Path, dict[Hashable, int]] = {}
        for file in self.files:
            try:
                with naming(file):
                    places[file] = self._survey(file)
            except _NotMcapError as error:
                if len(self.files) == 1:
                    raise
                log.warning("passing over %s", error)
            except InputError:
                if file.exists() or file == path:  # A recorder's limit may just have deleted it.
                    raise
        self.files = _in_order(places)
        if not path.is_dir() and (sequel := path.with_stem(f"{path.stem}-2")).exists():
            log.warning(
                "%s goes on in %s: to read all its files, give a folder that holds them", path, sequel.name
            )
        if not self.counts:
            raise InputError(f"{path} holds no frames of upsight's: make a recording with `upsight record`")

    def choose(self, wanted: str | None, among: Collection[str], flag: str) -> str:
        """The stream that is named, or the only one that there is."""
        if wanted in among or (wanted is None and len(among) == 1):
            return wanted or next(iter(among))
        problem = f"has no such stream as {wanted}" if wanted else "has several streams"
        raise InputError(f"{self.path} {problem}: give {flag} one of {', '.join(sorted(among))}")

    def rate(self, stream: str) -> float:
        return rate_of(self.frames([stream]))

    def frames(self, streams: Collection[str]) -> Iterator[CodedFrame]:
        """In the order of their arrival. A frame's `moment` is in seconds since the first."""
        timeline = _Timeline()
        for file in self.files:
            timeline.begin_file()
            yield from self.assemble(file, self._messages(file), streams, timeline.place)

    def assemble(
        self,
        file: Path,
        found: Iterable[tuple[Channel, Message]],
        streams: Collection[str],
        place: Callable[[str, int], float],
    ) -> Iterator[CodedFrame]:
        """The frames among some of a file's messages. `place` makes a stream's `log_time` its `moment`."""
        tracks = defaultdict[tuple[str, int], dict[str, bytes]](dict)
        assemblers = {stream: messages.Assembler(stream) for stream in streams}
        for channel, message in found:
            stream, role = split_topic(channel.topic)
            if stream not in streams:
                continue
            if (stream, message.sequence) not in tracks:  # A frame's messages follow one another.
                tracks.clear()
            if role != messages.DESCRIPTION:
                tracks[stream, message.sequence][role] = message.data
                continue
            try:
                parts = tracks.pop((stream, message.sequence), {})
                if frame := assemblers[stream].assemble(message, parts, place(stream, message.log_time)):
                    yield frame
            except MalformedError as error:
                self._warnings.warn((file, "frame"), f"{file}: passing over a frame: {error}")

    def _survey(self, file: Path) -> dict[Hashable, int]:
        """Returns the file's place in each series that it is part of: its recorder's files, and its runs."""
        with file.open("rb") as stream:
            if not MCAP0_MAGIC.startswith(stream.read(len(MCAP0_MAGIC))):
                raise _NotMcapError(f"{file}: not an MCAP file: make a recording with `upsight record`")
        index = self.indexes[file] = FileIndex(file)
        channels, counts = index.channels, index.counts
        places: dict[Hashable, int] = {}
        for channel in channels.values():
            if (version := channel.metadata.get("upsight")) is None:
                continue
            if version not in map(str, range(1, messages.VERSION + 1)):
                raise InputError(f"its format, {version!r:.20}, is newer than this release: update upsight")
            self.counts += Counter({check_name(split_topic(channel.topic)[0]): counts.get(channel.id, 0)})
            with suppress(KeyError, ValueError):
                places[channel.metadata["recorder"]] = int(channel.metadata["file"])
        for name, role in (split_topic(channel.topic) for channel in channels.values()):
            self.roles[name].add(role)
        first = islice(self._messages(file), 24)
        for message in (each for channel, each in first if "upsight" in channel.metadata):
            with suppress(ValueError, KeyError, TypeError, RecursionError):
                places.setdefault(itemgetter("stream", "run")(json.loads(message.data)), message.sequence)
        return places

    def _messages(self, file: Path) -> Iterator[tuple[Channel, Message]]:
        channels = {}
        for record in self._records(file):
            if isinstance(record, Channel):
                channels[record.id] = record
            elif isinstance(record, Message) and record.channel_id in channels:
                yield channels[record.channel_id], record

    def _records(self, file: Path) -> Iterator[McapRecord]:
        """From the front, since a file that was cut short has no index."""
        with naming(file), file.open("rb") as stream:
            reader = StreamReader(stream, emit_chunks=True, record_size_limit=MOST_RECORD_BYTES)
            try:
                for record in reader.records:
                    if not isinstance(record, Chunk):
                        yield record
                    elif (inner := unpack(record)) is not None:
                        yield from inner
                    elif stream.peek(1):
                        self._warnings.warn((file, "chunk"), f"{file}: passing over a damaged stretch")
            except DAMAGE:
                share = f"{stream.tell() / max(1, file.stat().st_size):.0%}"
                news = f"is damaged from {share} on" if stream.peek(1) else "was cut short"
                self._warnings.warn((file, "end"), f"{file} {news}; reading what comes before that")


def rate_of(frames: Iterable[CodedFrame]) -> float:
    """Frames a second, judged by the first few."""
    periods = [b.moment - a.moment for a, b in pairwise(islice(frames, 16))]
    return 1 / min(max(median(periods or [1]), 0.001), LONGEST_PAUSE)


class _Timeline:
    """Streams differ in latency, so time may step back a little. Further back, the clock was set."""

    def __init__(self) -> None:
        self._latest: int | None = None
        self._seconds = 0.0
        self._last_of: dict[str, int] = {}
        self._is_new_file = False

    def begin_file(self) -> None:
        """Each file reads the clock anew."""
        self._is_new_file = True

    def place(self, stream: str, nanoseconds: int) -> float:
        if self._is_new_file and self._latest and (back := self._last_of.get(stream, 0) - nanoseconds) > 0:
            self._latest -= back + _FILE_GAP_NANOSECONDS
        self._last_of[stream], self._is_new_file = nanoseconds, False
        step = 0.0 if self._latest is None else (nanoseconds - self._latest) / 1e9
        if -MOST_AGE <= step < 0:
            return self._seconds + step
        self._latest = nanoseconds
        self._seconds += min(max(step, 0), LONGEST_PAUSE)
        return self._seconds


def _in_order(places: dict[Path, dict[Hashable, int]]) -> list[Path]:
    """Names follow a clock that may have been set back, so the files of each series trade places."""
    files, members = list(places), defaultdict[Hashable, list[Path]](list)
    for file, own in places.items():
        for series in own:
            members[series].append(file)
    positions = {file: position for position, file in enumerate(files)}
    # A recorder's own count is the most trustworthy, so it comes last.
    for series in sorted(members, key=lambda series: isinstance(series, str)):
        ordered = sorted((places[file][series], positions[file], file) for file in members[series])
        free = sorted(positions[file] for file in members[series])
        positions |= {file: position for (*_, file), position in zip(ordered, free, strict=True)}
    return sorted(files, key=positions.__getitem__)


def split_topic(topic: str) -> tuple[str, str]:
    stream, _, role = topic.removeprefix("/").rpartition("/")
    return stream, role
