"""The interface of every source."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

from upsight_common.errors import InputError, UpsightError
from upsight_common.geometry.depth import Depth, DepthUnit
from upsight_common.images import Image
from upsight_common.media.frame import VideoFrame
from upsight_common.media.packet import Codec, Packet


class SourceError(UpsightError):
    """A camera cannot be opened or has stopped."""


@dataclass(frozen=True, eq=False)
class Capture:
    """What a camera recorded at one instant. The source never changes it afterwards."""

    frame: VideoFrame | Packet
    """8-bit grey, BGR or YUV; or the camera's own packet, if `SourceOptions.passthrough` allows its codec."""
    captured_at: float
    """Unix seconds."""
    low: VideoFrame | None = None
    """The same view made smaller by the camera's own hardware."""
    depth: Depth | None = None
    interval: float | None = None
    """Seconds since the frame before, in a file whose frames have times of their own."""

    @property
    def image(self) -> Image:
        """Grey or BGR, from a source that passes no packets through."""
        assert isinstance(self.frame, VideoFrame)
        return self.frame.to_image()


Captures: TypeAlias = Generator[Capture | None, None, None]
"""Opens a file or device when started, and releases it when closed.

A camera yields None for a frame that came but cannot be shown, such as one before its first key frame.
"""


@dataclass(frozen=True)
class SourceOptions:
    """What to ask of a source. Sizes are (width, height)."""

    size: tuple[int, int] | None = None
    low_size: tuple[int, int] | None = None
    rate: float | None = None
    loop: bool = False
    """Start a file or folder again at its end."""
    depth: Path | None = None
    """One depth map for all images of a file or folder, or a folder with a map for each."""
    depth_unit: DepthUnit | None = None
    depth_step: float = 1.0
    depth_range: tuple[float, float] | None = None
    certificate: Path | None = None
    """What an https or rtsps camera is trusted by, in place of the system's authorities."""
    passthrough: frozenset[Codec] = frozenset()
    """The codecs whose packets the node takes as they are. A source that yields packets yields all of
    them, from a key frame on, and decodes by itself whatever a player would have to change."""


class Source(ABC):
    """A stream of captures, and a context manager that closes it."""

    live: bool
    """A camera keeps its own pace; a recording waits for its reader."""
    rate: float | None = None
    """A recording's own frames per second, where it states them."""
    dropped = 0
    """A camera's frames that were not read in time, or were lost in the wait for a key frame."""
    reopened = 0
    attempts = 0
    """At opening a camera, whether or not they worked."""
    problem: str | None = None
    """Why a camera that is being waited for gives nothing."""

    @abstractmethod
    def read(self, timeout: float | None = None) -> Capture:
        """The next capture. Raises TimeoutError if a camera has none yet, EOFError after a recording."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Playback(Source):
    """A recording: it delivers every frame, in order."""

    live = False

    def __init__(self, play: Callable[[], Captures], rate: float | None = None, loop: bool = False) -> None:
        self.rate, self._play, self._loop = rate, play, loop
        self._captures = play()

    def read(self, timeout: float | None = None) -> Capture:
        capture = next(self._captures, None)
        if capture is None and self._loop:
            self._captures = self._play()
            capture = next(self._captures, None)
        if capture is None:
            raise EOFError("the recording has ended")
        return capture

    def close(self) -> None:
        self._captures.close()


def camera_number(kind: str, address: str) -> int:
    if address and not address.isdecimal():
        raise InputError(f"'{kind}:' must be followed by a camera number, not {address!r}")
    return int(address or 0)


def load_library(name: str, install: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise SourceError(f"this camera needs {name} ({error}): {install}") from error
    except ValueError as error:
        # This is how a library that was built against apt's NumPy fails under a newer one from pip.
        raise SourceError(f"{name} does not fit this NumPy ({error}): pip uninstall numpy") from error
