"""A node's settings."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, ValidationInfo, model_validator

from upsight_common.frames import Name
from upsight_common.geometry.depth import DepthUnit
from upsight_common.media.packet import Codec
from upsight_common.recording.settings import StorageSettings
from upsight_common.settings import Endpoint, FilePath, Scale, Settings
from upsight_common.transport.congestion import read_bitrate
from upsight_node.sources import SourceOptions
from upsight_node.sources.table import SCHEMES


def _file_beside_the_settings(source: str, info: ValidationInfo) -> str:
    folder = (info.context or {}).get("folder")
    path = os.path.join(folder or "", source)  # noqa: PTH118 (a Path would fold the slashes of an address)
    return path if source and not source.isdecimal() and os.path.lexists(path) else source


def _network_address(address: str) -> str:
    scheme, colon, rest = address.strip().partition(":")
    if scheme.lower() not in SCHEMES:
        raise ValueError("must begin with http://, https://, rtsp:// or rtsps://")
    return scheme.lower() + colon + rest


_AS_IN_A_FLAG = BeforeValidator(lambda pair: re.split("[,xX]", pair) if isinstance(pair, str) else pair)
"""Lets a file say "640x480" for [640, 480]."""


class NodeSettings(Settings):
    name: Name | None = Field(default=None, description="The stream's name. By default the key's.")
    source: Annotated[str, AfterValidator(_file_beside_the_settings)] = Field(
        default="0",
        repr=False,
        description="A [camera or file](cameras.md#sources).",
    )
    sink: Endpoint | None = Field(
        default=None, description="Its address: the key's, or tcp://127.0.0.1:5551."
    )
    key: FilePath | None = Field(
        default=None, description="From `upsight keys add`, for a sink on another machine."
    )
    view: Literal["low", "high", "both"] = Field(
        default="low",
        description="low is enhanced; high is a reference for other streams; both sends the two.",
    )
    shrink: int | None = Field(
        default=None, ge=2, le=4, description="Downscale by this factor before sending."
    )
    blur: float | None = Field(
        default=None,
        ge=0,
        le=100,
        description="The camera's blur in output pixels. With shrink it is applied, by default shrink / 2.",
    )
    rate: float | None = Field(
        default=None, gt=0, le=1000, description="Frames a second. By default the source's."
    )
    size: Annotated[tuple[PositiveInt, PositiveInt], _AS_IN_A_FLAG] | None = Field(
        default=None, description="The [width, height] to ask of a local camera."
    )
    low_size: Annotated[tuple[PositiveInt, PositiveInt], _AS_IN_A_FLAG] | None = Field(
        default=None, description="[width, height] of a small stream that the camera's hardware makes."
    )
    certificate: FilePath | None = Field(
        default=None,
        description="A PEM file to trust an https or rtsps camera by: its own, or its authority's.",
    )
    loop: bool = Field(default=False, description="Start a file or folder again at its end.")
    scale: Scale | None = Field(
        default=None,
        description="The sink delivers the camera's size times this. By default 2, or 1 with shrink.",
    )
    codec: Codec | None = Field(
        default=None,
        description="By default the camera's own H.264, H.265 or MJPEG while it fits, and otherwise h264.",
    )
    bitrate: Annotated[float, BeforeValidator(read_bitrate)] | None = Field(
        default=None, description='A ceiling in bits a second, such as 300000, "300k" or "2M".'
    )
    quality: int | None = Field(
        default=None, ge=1, le=100, description="JPEG quality. Setting it selects JPEG."
    )
    snapshots: float | None = Field(
        default=None,
        ge=0.1,
        le=3600,
        description="Seconds between full-size snapshots, which lend their detail to the small frames.",
    )
    snapshot_source: Annotated[str, AfterValidator(_network_address)] | None = Field(
        default=None,
        repr=False,
        description="A camera's snapshot address or main stream, to fetch them from; by default every 2 s.",
    )
    depth: FilePath | None = Field(
        default=None, description="For a file or folder: a depth map, or a folder of them."
    )
    depth_unit: DepthUnit | None = Field(default=None, description="By default 16 bits are mm and floats m.")
    depth_range: Annotated[tuple[float, float], _AS_IN_A_FLAG] | None = Field(
        default=None, description="[near, far] of inverse depth."
    )
    record: StorageSettings | None = Field(
        default=None, description="With this table, the node also records to its own disk."
    )

    @model_validator(mode="after")
    def _views_fit(self) -> "NodeSettings":
        if self.view == "both" and not (self.shrink or self.low_size):
            raise ValueError("view both needs shrink or low_size, to make the low-resolution frame")
        if self.view == "high" and (self.shrink or self.low_size):
            raise ValueError("shrink and low_size make a low-resolution frame, which view high does not send")
        if self.shrink and self.low_size:
            raise ValueError("shrink and low_size both make the low-resolution frame: give one of them")
        if self.shrink and self.scale and self.shrink * self.scale > 4:
            raise ValueError("shrink times scale can be at most 4")
        if (self.snapshots or self.snapshot_source) and self.view == "high":
            raise ValueError("snapshots sharpen a low-resolution frame, which view high does not send")
        if self.snapshots and not (self.shrink or self.low_size or self.snapshot_source):
            raise ValueError(
                "snapshots must be larger than the frames: give shrink, low_size or snapshot_source"
            )
        return self

    @property
    def passthrough(self) -> frozenset[Codec]:
        """The codecs of a camera's own that no setting asks to change."""
        if self.shrink or self.low_size or self.quality:
            return frozenset()
        own: frozenset[Codec] = frozenset(("jpeg",) if self.rate else ("h264", "h265", "jpeg"))
        return own & {self.codec} if self.codec else own

    @property
    def source_options(self) -> SourceOptions:
        return SourceOptions(
            size=self.size,
            low_size=self.low_size,
            rate=self.rate,
            loop=self.loop,
            certificate=self._certificate_for(self.source),
            passthrough=self.passthrough,
            depth=self.depth,
            depth_unit=self.depth_unit,
            depth_range=self.depth_range,
        )

    @property
    def snapshot_options(self) -> SourceOptions:
        certificate = self._certificate_for(self.snapshot_source or "")
        return SourceOptions(certificate=certificate, passthrough=frozenset({"jpeg"}))

    def _certificate_for(self, address: str) -> Path | None:
        """Often only one of a camera's two addresses is encrypted."""
        encrypted = [
            each for each in (self.source, self.snapshot_source or "") if re.match("(?i)(http|rtsp)s:", each)
        ]
        return self.certificate if address in encrypted or not encrypted else None
