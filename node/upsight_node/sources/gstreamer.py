"""Any GStreamer pipeline. It runs in gst-launch-1.0, so that a failing driver cannot end the node.

The frames come over a socket as uncompressed Matroska, which brings their size, colour and times along.

Other users can see the pipeline in the process list, so it is no place for a password.
"""

import re
import shlex
import shutil
import socket
import subprocess
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fractions import Fraction
from os import environ

import av
import numpy as np

from upsight_common.errors import InputError
from upsight_common.media.ffmpeg import colour_of
from upsight_common.media.frame import Layout
from upsight_common.media.i420 import from_gstreamer
from upsight_node.sources.clock import StreamClock, unix_time
from upsight_node.sources.live import STALL_SECONDS, LiveCamera
from upsight_node.sources.source import Capture, Captures, Source, SourceError, SourceOptions

LAUNCHER = "gst-launch-1.0"
INSTALL = "sudo apt install gstreamer1.0-tools gstreamer1.0-plugins-base gstreamer1.0-plugins-good"
ENDING = "! videoconvert ! video/x-raw,format=I420 ! matroskamux streamable=true ! fdsink sync=false"
KEPT_LINES = 200
# NVIDIA's elements print their reasons, after a place in their source, and post no error.
COMPLAINT = re.compile(r"(?:^ERROR:|^WARNING: erroneous pipeline:|Error generated\. [^:]*: ?\d+) *(.+)", re.M)


class PipelineError(SourceError):
    def __init__(self, name: str, output: str) -> None:
        reasons = "; ".join(list(dict.fromkeys(COMPLAINT.findall(output)))[:2])
        cure = f"; `gst-inspect-1.0` lists the elements, and the usual ones come with {INSTALL}"
        super().__init__(f"{name}: {reasons}{cure if 'no element' in reasons else ''}")
        self.output = output


def open_source(address: str, options: SourceOptions) -> Source:
    name = "the GStreamer pipeline"
    require_launcher(name)
    try:
        # Pipelines that were written for OpenCV end in an appsink, whose place ours takes.
        words = shlex.split(re.sub(r"!\s*appsink\b[^!]*$", "", address))
    except ValueError as error:
        raise InputError(f"{name}: {error}") from error
    if not words:
        raise InputError("a pipeline must follow, as in 'gstreamer:videotestsrc is-live=true'")
    return LiveCamera(name, lambda: capture(name, words))


def require_launcher(name: str) -> None:
    if not shutil.which(LAUNCHER):
        raise SourceError(f"{name} needs GStreamer: {INSTALL}")


def capture(name: str, words: list[str]) -> Captures:
    ours, theirs = socket.socketpair()
    with ours, ThreadPoolExecutor(1) as reader:
        with theirs:
            launcher = subprocess.Popen(
                [LAUNCHER, "--no-fault", *words, *ENDING.split(), f"fd={theirs.fileno()}"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                pass_fds=[theirs.fileno()],
                env={**environ, "LC_ALL": "C.UTF-8", "LANGUAGE": "en"},
                start_new_session=True,
            )
        lines = reader.submit(lambda: "".join(deque(launcher.stdout or (), KEPT_LINES)))
        try:
            # A stream that ends or stalls says nothing of the cause. The launcher does.
            with suppress(av.FFmpegError, TimeoutError):
                yield from _read(ours)
        finally:
            # A failed write makes the launcher shut its pipeline down, which frees a Jetson's camera.
            ours.close()
            try:
                launcher.wait(STALL_SECONDS / 2)
            except subprocess.TimeoutExpired:
                launcher.kill()
                launcher.wait()
    if COMPLAINT.search(output := lines.result()):
        raise PipelineError(name, output)


def _read(connection: socket.socket) -> Captures:
    # The first launch on a machine scans all plugins.
    connection.settimeout(6 * STALL_SECONDS)
    at_once = {"probesize": "32", "fpsprobesize": "0"}
    with (
        connection.makefile("rb", buffering=0) as file,
        av.open(file, "r", "matroska", container_options=at_once, buffer_size=1 << 18) as container,
    ):
        connection.settimeout(STALL_SECONDS)
        clock, stream = StreamClock(), container.streams.video[0]
        aspect = stream.sample_aspect_ratio or Fraction(1)
        layout = Layout(stream.width, stream.height, "yuv420p", colour_of(stream.codec_context), aspect)
        # FFmpeg's decoder of raw video does not know of GStreamer's padding.
        for packet in container.demux(stream):
            if packet.size and packet.pts is not None:
                taken = clock.place(float(packet.pts * packet.time_base), time.monotonic())
                samples = np.frombuffer(packet, np.uint8)  # type: ignore[call-overload]
                yield Capture(from_gstreamer(samples, layout), unix_time(taken))
