"""One exposure, at any point on its way from a camera to a subscriber."""

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator, ConfigDict, Field, StrictFloat, StrictInt, StrictStr

from upsight_common.geometry.depth import Depth, DepthUnit
from upsight_common.images import Image
from upsight_common.limits import check_name, check_size
from upsight_common.media import codecs
from upsight_common.media.codecs import HIGH_JPEG, Codec, Jpeg, Layout

# What `wire` demands of such values when they come from the network.
Name: TypeAlias = Annotated[str, AfterValidator(check_name)]
Word: TypeAlias = Annotated[StrictStr, Field(pattern=r"^[0-9A-Za-z_-]{1,64}$")]
Seconds: TypeAlias = Annotated[StrictFloat, Field(ge=-1e18, le=1e18)]
Count: TypeAlias = Annotated[StrictInt, Field(ge=0, lt=1 << 53)]
FROM_A_MAP = ConfigDict(strict=False, allow_inf_nan=False)
"""For a dataclass within a header: in strict mode, only an instance would pass."""

Role: TypeAlias = Literal["low", "high", "low_depth", "high_depth", "enhanced"]

Reason: TypeAlias = Literal[
    "node_offline",
    "slow_uplink",
    "late",
    "disconnected",
    "malformed",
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
class DepthScale:
    """What the numbers of a depth map mean; see `Depth`."""

    unit: DepthUnit
    step: float = 1.0
    limits: tuple[float, float] | None = None


class Picture:
    """Pixels or their encodings: it starts with one, and makes each of the others once, when asked."""

    def __init__(self, layout: Layout, codec: Codec, scale: DepthScale | None = None) -> None:
        check_size(layout.width, layout.height)
        self.layout, self.scale = layout, scale
        self.codec = codec
        """How it travels, unless someone asks for another way."""
        self._jpeg = HIGH_JPEG
        self._pixels: Image | None = None
        self._luma: Image | None = None
        self._encodings: dict[Codec, bytes] = {}
        self._locks = {"decode": threading.Lock()}

    @classmethod
    def of(cls, pixels: Image, codec: Codec = "jpeg", jpeg: Jpeg = HIGH_JPEG) -> "Picture":
        """The image keeps `pixels`, so nobody may change them afterwards."""
        picture = cls(Layout.of(pixels), codec)
        picture._pixels, picture._jpeg = pixels, jpeg
        return picture

    @classmethod
    def of_depth(cls, depth: Depth) -> "Picture":
        picture = cls.of(depth.values.copy(), "lossless")
        near, far = depth.limits or (0, 0)
        limits = (float(near), float(far)) if depth.unit == "inverse" else None
        picture.scale = DepthScale(depth.unit, float(depth.step), limits)
        return picture

    @classmethod
    def received(
        cls, data: bytes, codec: Codec, layout: Layout, scale: DepthScale | None = None
    ) -> "Picture":
        picture = cls(layout, codec, scale)
        codecs.check(data, codec, layout)
        picture._encodings[codec] = data
        return picture

    def pixels(self) -> Image:
        with self._locks["decode"]:
            if self._pixels is None:
                self._pixels = codecs.decode(self._encodings[self.codec], self.codec, self.layout)
            return self._pixels

    def luma_or_pixels(self) -> Image:
        """For those who need no colour: a JPEG's luma alone takes a third less time to decode."""
        if self.codec != "jpeg":
            return self.pixels()
        data = self.encoded()
        with self._locks["decode"]:
            if self._luma is None:
                self._luma = codecs.decode(data, "jpeg", self.layout, luma_only=True)
            return self._luma

    def depth(self) -> Depth:
        assert self.scale is not None
        return Depth(self.pixels(), self.scale.unit, self.scale.step, self.scale.limits)

    def encoded(self, codec: Codec | None = None) -> bytes:
        codec = codec or self.codec
        if codec not in self._encodings:
            with self._locks.setdefault(codec, threading.Lock()):
                if codec not in self._encodings:
                    self._encodings[codec] = codecs.encode(self.pixels(), codec, self._jpeg)
        return self._encodings[codec]

    def is_encoded(self, codec: Codec | None = None) -> bool:
        return (codec or self.codec) in self._encodings


@dataclass(frozen=True)
class Treatment:
    """What the sink did to a frame."""

    __pydantic_config__ = FROM_A_MAP

    method: Word
    scale: Count
    guidance: Word
    """`single`: no reference; `matched`: one placed from the images; `depth`: one placed by depth."""
    blur: StrictFloat
    noise: StrictFloat
    references: tuple[Annotated[StrictStr, AfterValidator(check_name)], ...] = ()
    """The streams that they came from."""
    seconds: Seconds = 0.0


@dataclass(frozen=True, eq=False)
class Frame:
    """Images are decoded when they are first read."""

    stream: str
    run: str
    """Random, and new whenever the node starts."""
    sequence: int
    """Counts the frames of a run from zero."""
    captured_at: float
    """Unix seconds, as the node's clock had it."""
    moment: float
    """The same instant on this machine's `time.monotonic`, whatever the node's clock says."""
    pictures: Mapping[Role, Picture]
    blur: float | None = None
    """Of the LR frame, if the node declares it: in pixels of an image `scale` times as large."""
    scale: int | None = None
    treatment: Treatment | None = None
    skipped: Mapping[Reason, int] = field(default_factory=dict)
    """How many frames were dropped just before this one, and why."""
    explain: bool = False
    """Within the sink: someone is watching where this stream's reference is used."""
    reference_use: Image | None = None
    """The answer, from 0 to 255 for each pixel of the LR frame. It does not travel."""

    @property
    def main_role(self) -> Role:
        return "enhanced" if "enhanced" in self.pictures else "low" if "low" in self.pictures else "high"

    @property
    def image(self) -> Image:
        """The enhanced image; in a frame without one, the LR frame, or else the reference."""
        return self.pictures[self.main_role].pixels()

    @property
    def reference(self) -> Image | None:
        return self.pictures["high"].pixels() if "high" in self.pictures else None

    @property
    def depth(self) -> Depth | None:
        """That of the LR frame, or else that of the reference."""
        picture = self.pictures.get("low_depth") or self.pictures.get("high_depth")
        return picture.depth() if picture else None

    @property
    def age(self) -> float:
        """Seconds since the capture."""
        return time.monotonic() - self.moment

    def with_only(self, role: Role) -> "Frame":
        return replace(self, pictures={role: self.pictures[role]})
