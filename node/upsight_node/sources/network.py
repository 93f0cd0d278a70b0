"""An RTSP or HTTP camera."""

import re
import time

import av

from upsight_common.errors import InputError
from upsight_common.logs import redact
from upsight_common.media.reader import VideoReader
from upsight_node.sources.clock import StreamClock, unix_time
from upsight_node.sources.live import STALL_SECONDS, LiveCamera
from upsight_node.sources.source import Capture, Captures, Source, SourceError, SourceOptions

RTSP_OPTIONS = {
    "rtsp_transport": "tcp",
    "allowed_media_types": "video",
    "probesize": "32",
    # Only with a queue does FFmpeg notice the packets that a camera leaves out. It delays no others.
    "reorder_queue_size": "2",
}


def open_source(address: str, options: SourceOptions) -> Source:
    # FFmpeg would end the host at that character, and look up a piece of the password as a name.
    if re.match(r"\w+://[^/?#.\[]*:[^/?#]*[/?#].*@", address):
        raise InputError(
            "the camera's address is ambiguous: in a password, "
            "write @ as %40, / as %2F, ? as %3F and # as %23"
        )
    return LiveCamera(redact(address), lambda: capture(address, options), patient=True)


def capture(address: str, options: SourceOptions) -> Captures:
    is_rtsp, clock = address.startswith("rtsp"), StreamClock()
    settings = RTSP_OPTIONS if is_rtsp else {}
    try:
        with VideoReader(address, options=settings, live=True, timeout=STALL_SECONDS) as reader:
            for timed in reader.read(options.passthrough):
                taken = time.monotonic()
                # MJPEG over HTTP carries no times: FFmpeg makes them up, at 25 frames a second.
                if timed and is_rtsp:
                    taken = clock.place(float(timed.time), taken)
                yield Capture(timed.frame, unix_time(taken)) if timed else None
    except av.FFmpegError as error:
        raise SourceError(
            f"{redact(address)} gives no video ({error.strerror}): check the address, user and password"
        ) from error
