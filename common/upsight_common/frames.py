"""One capture of a stream on its way from a camera to a subscriber: as packets, or as pixels."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from pydantic import AfterValidator, ConfigDict, Field, StrictFloat, StrictInt, StrictStr

from upsight_common.geometry.depth import Depth
from upsight_common.images import Image
from upsight_common.limits import check_name
from upsight_common.media.frame import VideoFrame
from upsight_common.media.packet import Packet

# What `wire` demands of such values when they come from the network.
Name: TypeAlias = Annotated[str, AfterValidator(check_name)]
Word: TypeAlias = Annotated[StrictStr, Field(pattern=r"^[0-9A-Za-z_-]{1,64}$")]
Seconds: TypeAlias = Annotated[StrictFloat, Field(ge=-1e18, le=1e18)]
Count: TypeAlias = Annotated[StrictInt, Field(ge=0, lt=1 << 53)]
FROM_A_MAP = ConfigDict(strict=False, allow_inf_nan=False)
"""For a dataclass within a header: in strict mode, only an instance would pass."""

Role: TypeAlias = Literal["low", "high", "low_depth", "high_depth", "enhanced", "reference_use"]
"""A stream's tracks. `high` is a reference. The last, 0 to 255 for each LR pixel, stays within the sink."""
REFERENCE_ROLES: tuple[Role, ...] = "high", "high_depth"

Reason: TypeAlias = Literal[
    "slow_node",
    "node_offline",
    "slow_uplink",
    "late",
    "disconnected",
    "malformed",
    "no_key_frame",
    "overload",
    "failed",
    "deadline",
    "no_worker",
    "slow_downlink",
    "slow_reader",
    "other",
]
"""Why a frame was dropped, roughly in the order of the places where that happens."""


@dataclass(frozen=True)
class Treatment:
    """What was done to a frame. Blur and noise are the given or the estimated ones."""

    __pydantic_config__ = FROM_A_MAP

    method: Word
    scale: Count
    guidance: Word
    """`single`, `snapshot`, or a reference that was placed from the images (`matched`) or by `depth`."""
    blur: StrictFloat
    noise: StrictFloat
    references: tuple[Annotated[StrictStr, AfterValidator(check_name)], ...] = ()
    """The streams that they came from."""
    seconds: Seconds = 0.0


@dataclass(frozen=True, eq=False)
class FrameInfo:
    """What stays with a capture through every encoder and decoder."""

    stream: str
    run: str
    """Random, and new whenever the node starts."""
    sequence: int
    """Counts the frames of a run from zero."""
    captured_at: float
    """Unix seconds, as the node's clock had it."""
    moment: float
    """The same instant on this machine's `time.monotonic`, whatever the node's clock says."""
    blur: float | None = field(default=None, kw_only=True)
    """Of the LR frame, if the node declares it: in pixels of an image `scale` times as large."""
    scale: int | None = field(default=None, kw_only=True)
    treatment: Treatment | None = field(default=None, kw_only=True)
    intrinsics: tuple[float, ...] | None = field(default=None, kw_only=True)
    """The enhanced frame's camera matrix, row by row, for a subscriber that asked."""
    skipped: Mapping[Reason, int] = field(default_factory=dict, kw_only=True)
    """How many frames were dropped just before this one, and why."""

    @property
    def age(self) -> float:
        """Seconds since the capture."""
        return time.monotonic() - self.moment

    @property
    def is_key(self) -> bool:
        """Whether it can do without the frames before it."""
        return True

    @property
    def is_video(self) -> bool:
        """Whether later frames may depend on it."""
        return False

    def info(self) -> dict[str, Any]:
        """The arguments that give another kind of frame the same capture."""
        return {name: getattr(self, name) for name in _INFO}


_INFO = [each.name for each in fields(FrameInfo)]


@dataclass(frozen=True, eq=False)
class CodedFrame(FrameInfo):
    packets: Mapping[Role, Packet]

    @property
    def is_key(self) -> bool:
        return all(packet.key for packet in self.packets.values())

    @property
    def is_video(self) -> bool:
        return any(packet.is_video for packet in self.packets.values())

    @property
    def nbytes(self) -> int:
        return sum(len(packet.data) for packet in self.packets.values())


@dataclass(frozen=True, eq=False)
class Frame(FrameInfo):
    tracks: Mapping[Role, VideoFrame]

    @cached_property
    def image(self) -> Image:
        """Grey or BGR: the enhanced frame; where there is none, the LR frame, or else the reference."""
        return _array(self.tracks[main_role(self.tracks)])

    @cached_property
    def reference(self) -> Image | None:
        return _array(self.tracks["high"]) if "high" in self.tracks else None

    @property
    def depth(self) -> Depth | None:
        """That of the LR frame, or else that of the reference."""
        track = self.tracks.get("low_depth") or self.tracks.get("high_depth")
        return track.to_depth() if track else None

    @property
    def camera_matrix(self) -> Image | None:
        """3 x 3, in pixels of `image`, with the first one's centre at (0, 0) as in OpenCV."""
        return None if self.intrinsics is None else np.reshape(self.intrinsics, (3, 3))


def main_role(tracks: Mapping[Role, object]) -> Role:
    return "enhanced" if "enhanced" in tracks else "low" if "low" in tracks else "high"


def _array(track: VideoFrame) -> Image:
    """The caller's own to change."""
    return np.require(track.unshrunk().to_image(), requirements=("C", "W"))
