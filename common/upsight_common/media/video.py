"""H.264 and H.265 through FFmpeg, with no delay: a frame in, its packet out, and the reverse."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from upsight_common.media.frame import Layout, VideoFrame
from upsight_common.media.packet import VideoCodec


@dataclass(frozen=True)
class EncoderSettings:
    codec: VideoCodec
    layout: Layout
    """YUV or grey, with even sides of 16 pixels or more."""
    frame_rate: float
    bitrate: float
    finest_qp: int
    """The ceiling of quality: bits that would buy more are left unspent."""
    effort: int = 0
    """For software encoders: 0 is the quickest preset."""


class VideoEncoder(ABC):
    """One run of an encoder. Its first packet is a key frame, and it makes no other unless it is asked."""

    @abstractmethod
    def encode(self, frame: VideoFrame, key: bool) -> bytes:
        """This very frame, as Annex B. A key frame has its parameter sets."""

    def set_bitrate(self, bitrate: float) -> bool:
        """False if that takes a new encoder."""
        return False

    def close(self) -> None:  # noqa: B027
        """Release the hardware."""
