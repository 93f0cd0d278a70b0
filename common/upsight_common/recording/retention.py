"""Which files in a folder are one recorder's own, and deleting the oldest of them.

A recorder is the same from run to run if its site file, its node's name, or its sink, streams and kind are.
Whole files are deleted, so footage outlives `max_age` by up to one file's span.
"""

import fcntl
import hashlib
import logging
import os
import secrets
import time
from collections import deque
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from upsight_common.recording import list_recordings
from upsight_common.recording.index import read_label

log = logging.getLogger(__name__)


class Claim:
    """A recorder's identity in a folder: a random token in a hidden file, which it locks while it runs.

    So its next run finds the same token, while a second recorder at the same time, or one in another
    folder, has another.
    """

    def __init__(self, folder: Path, owner: str) -> None:
        digest = hashlib.sha256(owner.encode()).hexdigest()[:12]
        for number in count(1):
            self._file = (folder / f".recorder-{digest}-{number}").open("a+b", buffering=0)
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if not self._file.tell():
                    self._file.write(secrets.token_hex(8).encode())
                    os.fsync(self._file.fileno())
                self.token = os.pread(self._file.fileno(), 64, 0).decode(errors="replace")
                return
            except OSError as error:
                self.close()
                if not isinstance(error, BlockingIOError):
                    raise

    def close(self) -> None:
        self._file.close()


def label(token: str, path: Path) -> dict[str, str]:
    """What a file says of itself at its front. A copy under another name no longer matches it."""
    return {"owner": token, "name": path.name}


@dataclass(frozen=True)
class _Finished:
    path: Path
    size: int
    written: float


class Archive:
    """One recorder's finished files, oldest first."""

    def __init__(self, token: str) -> None:
        self._token = token
        self._earlier = deque[_Finished]()
        self._current = deque[_Finished]()
        """Those of this run age by `time.monotonic`, since a board's clock is often set only later."""
        self._size = 0

    def adopt(self, folder: Path) -> None:
        """Take in those of its earlier runs."""
        paths = list_recordings(folder)
        own = {path: path.stat() for path in paths if self._owns(path)}
        for path, status in sorted(own.items(), key=lambda each: each[1].st_mtime):
            self._earlier.append(_Finished(path, status.st_size, status.st_mtime))
            self._size += status.st_size
        if others := len(paths) - len(own):
            log.info("%s: the limits leave alone what this recorder did not write (%d files)", folder, others)

    def add(self, path: Path, size: int, written: float) -> None:
        self._current.append(_Finished(path, size, written))
        self._size += size

    def expire(self, seconds: float) -> None:
        for files, now in (self._earlier, time.time()), (self._current, time.monotonic()):
            while files and now - files[0].written > seconds:
                self._delete(files.popleft(), "age")

    def shrink_to(self, size: float) -> None:
        if self._size <= size:
            return
        # Those that were moved away count no longer.
        self._earlier, self._current = (
            deque(file for file in files if file.path.exists()) for files in (self._earlier, self._current)
        )
        self._size = sum(file.size for file in (*self._earlier, *self._current))
        while self._size > size:
            self._delete((self._earlier or self._current).popleft(), "size")

    def _delete(self, file: _Finished, limit: str) -> None:
        self._size -= file.size
        if self._owns(file.path):
            file.path.unlink(missing_ok=True)
            log.info("deleted %s, for the limit on %s", file.path, limit)

    def _owns(self, path: Path) -> bool:
        return not path.is_symlink() and read_label(path) == label(self._token, path)
