"""Which module opens which `--source` text."""

from importlib import import_module

from upsight_common.errors import InputError
from upsight_common.files import expand_home, is_image
from upsight_common.logs import redact
from upsight_common.recording import is_recording
from upsight_node.sources.source import Source, SourceOptions

# Each module has `open_source(address, options)`, and is imported only when it is chosen.
DEVICES = {
    "picamera": "picamera",
    "jetson": "jetson",
    "realsense": "realsense",
    "gstreamer": "gstreamer:PIPELINE",
    "simulated": "simulated:NAME",
}
"""The module, which is also what `--source` begins with, and how to write the whole."""
SCHEMES = ("http", "https", "rtsp", "rtsps")


def open_source(text: str, options: SourceOptions | None = None) -> Source:
    options = options or SourceOptions()
    kind, address = choose(text)
    if options.depth and kind not in ("folder", "video"):
        raise InputError(f"depth files go with a video file or images, not with {redact(text)}")
    source: Source = import_module(f"upsight_node.sources.{kind}").open_source(address, options)
    return source


def choose(text: str) -> tuple[str, str]:
    """The module for `text`, and the address to give it."""
    prefix, _, rest = text.partition(":")
    path = expand_home(text)
    if text.isdecimal() or text.startswith(("/dev/video", "/dev/v4l/")):
        return "usb", text
    if prefix.lower() in SCHEMES:
        return "network", f"{prefix.lower()}:{rest}"
    if prefix in DEVICES:
        return prefix, rest
    if text and is_recording(path):
        return "recording", str(path)
    if text and path.is_dir():
        return "folder", str(path)
    if path.is_file():
        return "folder" if is_image(path) else "video", str(path)
    raise InputError(
        f"there is no file or folder {redact(text)!r}. A source can also be a camera index, /dev/videoN, "
        f"rtsp://..., http://..., {', '.join(DEVICES.values())}"
    )
