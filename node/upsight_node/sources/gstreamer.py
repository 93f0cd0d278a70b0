"""Any GStreamer pipeline. It runs in gst-launch-1.0, because PyPI's OpenCV has no GStreamer.

The pixels come over one socket. Over another comes the launcher's report, which gives the image's size
and each buffer's length and time.
"""

import re
import shlex
import shutil
import socket
import subprocess
import time
from collections import deque
from collections.abc import Iterable
from io import BufferedReader
from os import environ

import numpy as np

from upsight_common.errors import InputError
from upsight_common.media.frame import VideoFrame
from upsight_node.sources.clock import StreamClock, unix_time
from upsight_node.sources.live import STALL_SECONDS, LiveCamera
from upsight_node.sources.source import Capture, Captures, Source, SourceError, SourceOptions

LAUNCHER = "gst-launch-1.0"
INSTALL = "sudo apt install gstreamer1.0-tools gstreamer1.0-plugins-base gstreamer1.0-plugins-good"

SIZE = re.compile(r"upsight\.GstPad:src: caps = (?=.*\bwidth=\(int\)(\d+))(?=.*\bheight=\(int\)(\d+))")
BUFFER = re.compile(r"upsight: last-message = chain .*?\((\d+) bytes, .*?pts: (?:(\d+):(\d+):([\d.]+)|none)")


def open_source(address: str, options: SourceOptions) -> Source:
    return open_pipeline("the GStreamer pipeline", address)


def open_pipeline(name: str, pipeline: str) -> Source:
    if not shutil.which(LAUNCHER):
        raise SourceError(f"{name} needs GStreamer: {INSTALL}")
    try:
        # Pipelines that were written for OpenCV end in an appsink, whose place ours takes.
        words = shlex.split(re.sub(r"!\s*appsink\b[^!]*$", "", pipeline))
    except ValueError as error:
        raise InputError(f"{name}: {error}") from error
    if not words:
        raise InputError("a pipeline must follow, as in 'gstreamer:videotestsrc is-live=true'")
    return LiveCamera(name, lambda: capture(name, words))


def capture(name: str, words: list[str]) -> Captures:
    (pixels, their_pixels), (report, their_report) = socket.socketpair(), socket.socketpair()
    ending = (
        "! videoconvert ! video/x-raw,format=BGR ! identity name=upsight silent=false ! fdsink sync=false"
    )
    with pixels, report:
        with their_pixels, their_report:
            launcher = subprocess.Popen(
                [LAUNCHER, "--verbose", "--no-fault", *words, *ending.split(), f"fd={their_pixels.fileno()}"],
                stdin=subprocess.DEVNULL,
                stdout=their_report.fileno(),
                stderr=subprocess.STDOUT,
                pass_fds=[their_pixels.fileno()],
                env={**environ, "LC_ALL": "C.UTF-8", "LANGUAGE": "en"},
                start_new_session=True,
            )
        try:
            # The first launch on a machine scans all plugins.
            report.settimeout(6 * STALL_SECONDS)
            pixels.settimeout(STALL_SECONDS)
            with pixels.makefile("rb") as frames, report.makefile(errors="replace") as lines:
                for exposure in _exposures(name, lines, frames):
                    report.settimeout(STALL_SECONDS)
                    yield exposure
        finally:
            # A failed write makes the launcher shut its pipeline down, which frees a Jetson's camera.
            pixels.close()
            try:
                launcher.wait(STALL_SECONDS / 2)
            except subprocess.TimeoutExpired:
                launcher.kill()
                launcher.wait()


def _exposures(name: str, lines: Iterable[str], frames: BufferedReader) -> Captures:
    clock, width, height = StreamClock(), 0, 0
    complaints: deque[str] = deque(maxlen=2)
    for line in lines:
        if buffer := BUFFER.search(line):
            length, hours, minutes, seconds = buffer.groups()
            taken = time.monotonic()
            if seconds:
                taken = clock.place(3600 * int(hours) + 60 * int(minutes) + float(seconds), taken)
            rows = np.empty((height, int(length) // height), np.uint8)
            if frames.readinto(rows.data.cast("B")) < rows.size:
                continue
            # Rows are padded to four bytes.
            yield Capture(
                VideoFrame.of(np.ascontiguousarray(rows[:, : 3 * width]).reshape(height, width, 3)),
                unix_time(taken),
            )
        elif size := SIZE.search(line):
            width, height = map(int, size.groups())
        elif line.startswith("New clock"):
            # The pipeline's time starts here, so that the first frames already show their true age.
            clock.place(-1e-9, time.monotonic())
        elif line.startswith(("ERROR", "WARNING: erroneous")):
            complaints.append(line.partition(":")[2].strip())
    if complaints:
        cure = f"; `gst-inspect-1.0` lists the elements, and the usual ones come with {INSTALL}"
        raise SourceError(f"{name}: {complaints[0]}{cure if 'no element' in complaints[0] else ''}")
