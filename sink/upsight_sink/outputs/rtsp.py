"""Pushing each stream to an RTSP server, such as MediaMTX or go2rtc."""

import logging
import pickle
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO
from urllib.parse import SplitResult

from upsight_common.frames import FrameInfo, Role
from upsight_common.logs import RateLimitedLog
from upsight_common.media.frame import Layout
from upsight_sink.outputs import rtsp_sender
from upsight_sink.outputs.broadcast import Broadcasts
from upsight_sink.outputs.output import Output
from upsight_sink.outputs.player import Player
from upsight_sink.pipeline.handle import FrameHandle
from upsight_sink.settings import SinkSettings
from upsight_sink.statistics import Statistics

log = logging.getLogger(__name__)

RTSP_PORT = 554
RETRY_SECONDS, MOST_RETRY_SECONDS = 1.0, 30.0
"""The wait grows only while the server refuses the stream, since each such attempt costs a process."""


def without_secrets(address: SplitResult) -> str:
    return address._replace(netloc=address.netloc.rpartition("@")[2], query="").geturl()


class RtspPush(Output):
    """A stream's push begins with its first frame, and lasts for as long as the sink knows the stream."""

    def __init__(self, settings: SinkSettings, statistics: Statistics, broadcasts: Broadcasts) -> None:
        self._settings, self._streams, self._broadcasts = settings, statistics.streams, broadcasts
        self._pushes: dict[str, _Push | None] = {}

    def finished(self, frame: FrameHandle) -> None:
        self._begin(frame.stream)

    def unwatched(self, frame: FrameInfo, layouts: Mapping[Role, Layout]) -> None:
        self._begin(frame.stream)

    def tick(self, now: float) -> None:
        for name in self._pushes.keys() - self._streams.keys():
            if push := self._pushes.pop(name):
                push.stop()

    def close(self) -> None:
        for push in filter(None, self._pushes.values()):
            push.stop()

    def _begin(self, name: str) -> None:
        if name not in self._pushes:
            address = self._settings.push_address(name)
            self._pushes[name] = _Push(name, address, self._broadcasts) if address else None


class _Push:
    def __init__(self, stream: str, address: SplitResult, broadcasts: Broadcasts) -> None:
        self._stream, self._address, self._broadcasts = stream, address, broadcasts
        self._stopping, self._news = threading.Event(), threading.Event()
        self._warnings, self._wait = RateLimitedLog(log), RETRY_SECONDS
        threading.Thread(target=self._run, name="upsight-rtsp", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self._news.set()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                # Nothing is encoded for a server that is not there.
                place = self._address.hostname, self._address.port or RTSP_PORT
                socket.create_connection(place, rtsp_sender.TIMEOUT_SECONDS).close()
                self._wait = min(2 * self._wait, MOST_RETRY_SECONDS)
                cause = self._push()
            except (OSError, UnicodeError) as error:
                cause, self._wait = getattr(error, "strerror", None) or str(error), RETRY_SECONDS
            if not self._stopping.is_set():
                trouble = f"{self._stream}: cannot push to {without_secrets(self._address)}: {cause}"
                self._warnings.warn(cause, f"{trouble}. Trying again")
            self._stopping.wait(self._wait)

    def _push(self) -> str:
        """Why it ended. The address goes through the pipe, since anyone can read a command line."""
        command = sys.executable, "-m", rtsp_sender.__name__
        # Python imports from the folder that it is started in.
        folder, pipe = Path(__file__).parents[2], subprocess.PIPE
        cause = b""
        with (
            suppress(BrokenPipeError),
            subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=folder, start_new_session=True) as sender,
        ):
            assert sender.stdin is not None
            assert sender.stdout is not None
            try:
                cause = self._feed(sender.stdin, sender.stdout)
            except BrokenPipeError:
                cause = sender.stdout.readline()
        return cause.decode(errors="replace").strip() or "the process that sends it has ended"

    def _feed(self, packets: IO[bytes], answers: IO[bytes]) -> bytes:
        pickle.dump(self._address.geturl(), packets)
        is_accepted = False
        with self._broadcasts.playing(player := Player(self._stream, self._news.set)):
            while not self._stopping.is_set():
                self._news.wait()
                self._news.clear()
                while packet := player.take():
                    pickle.dump(packet, packets)
                    packets.flush()
                    if not is_accepted:
                        if (answer := answers.readline()) != b"\n":
                            return answer
                        is_accepted, self._wait = True, RETRY_SECONDS
                        self._warnings.forget()
                        log.info("%s: pushing to %s", self._stream, without_secrets(self._address))
        return b""
