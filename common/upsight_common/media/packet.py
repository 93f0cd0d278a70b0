"""A packet: one coded frame."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from upsight_common.media.frame import Layout

VideoCodec: TypeAlias = Literal["h264", "h265"]
Codec: TypeAlias = Literal["h264", "h265", "jpeg", "lossless", "png", "raw"]
VIDEO_CODECS: tuple[VideoCodec, ...] = get_args(VideoCodec)


@dataclass(frozen=True, eq=False)
class Packet:
    """H.264 and H.265 are Annex B, one frame to a packet, in the order in which they are shown."""

    data: bytes
    codec: Codec
    layout: Layout
    key: bool = True
    """It decodes by itself, as every packet of a still codec does. Video brings its parameter sets along."""
    number: int = 0
    """Any other packet decodes only after the one whose number is one less."""

    @property
    def is_video(self) -> bool:
        return self.codec in VIDEO_CODECS
