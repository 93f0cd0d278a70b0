"""What a video codec does to frames, at a constant quality."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import av

from upsight_common.media.ffmpeg import EXPORT_QP, planes_of, qp_of, to_av
from upsight_common.media.frame import VideoFrame

_FRAME_RATE = 15


class RoundTrip:
    """An encoder of FFmpeg's that has no delay, and its decoder. A new size starts a new stream."""

    def __init__(self, name: str, options: Mapping[str, str]) -> None:
        self._name, self._options = name, options
        self._encoder: Any = None
        self._decoder: Any = None
        self._frames = 0

    def __call__(self, frame: VideoFrame) -> VideoFrame:
        """`frame` has 8 bits. Colour comes back as YUV."""
        frame = frame.to_planar()
        width, height = (side + side % 2 for side in frame.layout.size)
        if self._encoder is None or (self._encoder.width, self._encoder.height) != (width, height):
            self._open(width, height)
        source = to_av(padded := frame.fitted((width, height)))
        source.pts, self._frames = self._frames, self._frames + 1
        (packet,) = self._encoder.encode(source)
        (decoded,) = self._decoder.decode(packet)
        whole = VideoFrame(planes_of(decoded)[: len(frame.planes)], padded.layout)
        return VideoFrame(whole.fitted(frame.layout.size).planes, frame.layout, qp_of(decoded))

    def _open(self, width: int, height: int) -> None:
        self._encoder = av.CodecContext.create(self._name, "w")
        self._decoder = av.CodecContext.create(self._encoder.codec.canonical_name, "r")
        self._encoder.width, self._encoder.height, self._encoder.pix_fmt = width, height, "yuv420p"
        self._encoder.framerate, self._encoder.time_base = Fraction(_FRAME_RATE), Fraction(1, _FRAME_RATE)
        self._encoder.thread_count = self._decoder.thread_count = 1
        self._encoder.options, self._decoder.options = dict(self._options), dict(EXPORT_QP)
