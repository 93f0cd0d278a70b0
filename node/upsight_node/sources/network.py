"""An RTSP or HTTP camera.

FFmpeg hands over an H.264 or H.265 frame when the next one begins, which delays it by one frame period.
"""

import re
from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

import av

from upsight_common.errors import InputError
from upsight_common.logs import redact
from upsight_common.media.reader import VideoReader, read_jpegs
from upsight_node.sources.clock import StreamClock, unix_time
from upsight_node.sources.diagnosis import diagnose
from upsight_node.sources.endpoint import Endpoint
from upsight_node.sources.live import STALL_SECONDS, LiveCamera
from upsight_node.sources.mjpeg import fetching_jpegs
from upsight_node.sources.source import Capture, Captures, Source, SourceError, SourceOptions

RTSP_OPTIONS = {
    "rtsp_transport": "tcp",
    "allowed_media_types": "video",
    "probesize": "32",
    # Only with a queue does FFmpeg notice the packets that a camera leaves out. It delays no others.
    "reorder_queue_size": "2",
}


def open_source(address: str, options: SourceOptions) -> Source:
    return LiveCamera(redact(address), connector(address, options), patient=True)


def connector(address: str, options: SourceOptions) -> Callable[[], Captures]:
    """It checks the address now. Each call of the result is a new connection."""
    # FFmpeg would end the host at that character, and look up a piece of the password as a name.
    if re.match(r"\w+://[^/?#.\[]*:[^/?#]*[/?#].*@", address):
        raise InputError(
            "the camera's address is ambiguous: in a password, "
            "write @ as %40, / as %2F, ? as %3F and # as %23"
        )
    try:
        endpoint = Endpoint(urlsplit(address), options.certificate)
    except InputError:
        raise
    except ValueError:
        raise InputError(
            f"{redact(address)} is no address: it needs a host, and a number as its port"
        ) from None
    return lambda: _capture(address, endpoint, options)


def _capture(address: str, endpoint: Endpoint, options: SourceOptions) -> Captures:
    try:
        endpoint.check()
        if address.startswith("rtsp"):
            yield from _stream(address, RTSP_OPTIONS | endpoint.ffmpeg_options, options)
            return
        with fetching_jpegs(endpoint) as jpegs:
            if jpegs:
                for timed in read_jpegs(jpegs, options.passthrough):
                    yield Capture(timed.frame, unix_time(float(timed.time))) if timed else None
                return
        yield from _stream(address, endpoint.ffmpeg_options, options)
    except (av.FFmpegError, OSError, InputError) as error:
        raise SourceError(f"{redact(address)} gives no video: {diagnose(error, endpoint)}") from error


def _stream(address: str, settings: Mapping[str, str], options: SourceOptions) -> Captures:
    clock = StreamClock()
    with VideoReader(address, options=settings, live=True, timeout=STALL_SECONDS) as reader:
        for timed in reader.read(options.passthrough):
            taken = reader.arrived
            if timed and reader.has_times:
                taken = clock.place(float(timed.time), taken)
            yield Capture(timed.frame, unix_time(taken)) if timed else None
