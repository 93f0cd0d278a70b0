"""The codecs in which every frame stands alone."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
import zstandard

from upsight_common.errors import MalformedError
from upsight_common.images import Image
from upsight_common.media.frame import Layout, VideoFrame
from upsight_common.media.packet import Codec, Packet


@dataclass(frozen=True)
class Jpeg:
    quality: int
    full_colour: bool = False
    """Whether colour keeps its resolution (4:4:4), or is halved both ways (4:2:0)."""

    @property
    def options(self) -> tuple[int, ...]:
        """For `cv2.imencode`."""
        sampling = _JPEG_444 if self.full_colour else _JPEG_420
        return cv2.IMWRITE_JPEG_QUALITY, self.quality, _JPEG_SAMPLING, sampling


LOW_JPEG = Jpeg(80, full_colour=True)
"""For LR frames: halving their colour once more smears every coloured edge.

Above this quality, a frame at scale 2 no longer takes half the bytes of an equally good full-size JPEG.
"""
HIGH_JPEG = Jpeg(90)
"""For references and enhanced images."""

# OpenCV 4.6 has no names for these, and passes the option over.
_JPEG_SAMPLING, _JPEG_444, _JPEG_420 = 7, 0x111111, 0x221111


def encode(frame: VideoFrame, codec: Codec, jpeg: Jpeg = HIGH_JPEG) -> Packet:
    packed = frame.to_packed()
    return Packet(_CODECS[codec].encode(packed.planes[0], jpeg), codec, packed.layout)


def check(packet: Packet) -> None:
    """Make sure, without decoding anything, that the packet unpacks to its layout and no more."""
    layout = packet.layout
    try:
        agrees = layout.format != "yuv420p" and _CODECS[packet.codec].agrees(packet.data, layout)
    except (struct.error, zstandard.ZstdError):
        agrees = False
    if not agrees:
        raise MalformedError(
            f"a part is no {packet.codec} image of {layout.width}x{layout.height} {layout.format}"
        )


def decode(packet: Packet) -> VideoFrame:
    """`packet` has passed `check`."""
    layout = packet.layout
    try:
        pixels = _CODECS[packet.codec].decode(packet.data, layout)
    except (cv2.error, zstandard.ZstdError, ValueError):
        pixels = None
    if pixels is None or pixels.shape != layout.shape or pixels.dtype != layout.dtype:
        raise MalformedError(f"a {packet.codec} image is damaged")
    return VideoFrame((pixels,), layout)


def _encode_jpeg(pixels: Image, jpeg: Jpeg) -> bytes:
    return cv2.imencode(".jpg", pixels, jpeg.options)[1].tobytes()


def _jpeg_agrees(data: bytes, layout: Layout) -> bool:
    """Sequential JPEG only: a progressive file can hold enough scans to keep a decoder busy for minutes."""
    if layout.format not in ("gray8", "bgr8") or not data.startswith(b"\xff\xd8"):
        return False
    position = 2
    for _ in range(64):
        marker, length = struct.unpack_from(">HH", data, position)
        if marker in (0xFFC0, 0xFFC1):
            stated = struct.unpack_from(">BHHB", data, position + 4)
            # A decoder paints the missing end of a cut file grey, and calls that a success.
            whole = data.rstrip(b"\0").endswith(b"\xff\xd9")
            return whole and stated == (8, layout.height, layout.width, layout.channels)
        is_table_or_note = marker in (0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE) or 0xFFE0 <= marker <= 0xFFEF
        if not is_table_or_note or length < 2:
            return False
        position += 2 + length
    return False


def _encode_png(pixels: Image, jpeg: Jpeg) -> bytes:
    return cv2.imencode(".png", pixels)[1].tobytes()


def _png_agrees(data: bytes, layout: Layout) -> bool:
    start = b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR"
    colour_type = 0 if layout.channels == 1 else 2
    stated = struct.unpack_from(">IIBB", data, len(start))
    expected = (layout.width, layout.height, 8 * layout.dtype.itemsize, colour_type)
    if not data.startswith(start) or stated != expected:
        return False
    # Animation frames and compressed notes have sizes of their own, which the header does not bound.
    position, kind = 8, b""
    for _ in range(1 << 16):
        length, kind = struct.unpack_from(">I4s", data, position)
        position += length + 12
        if kind not in (b"IHDR", b"IDAT", b"pHYs", b"gAMA", b"cHRM", b"sRGB", b"bKGD", b"tIME", b"tEXt"):
            break
    return kind == b"IEND" and position == len(data)


def _decode_with_opencv(data: bytes, layout: Layout) -> Image | None:
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)


def _encode_lossless(pixels: Image, jpeg: Jpeg) -> bytes:
    """Each row minus the row above, with the sign moved to the lowest bit and the bytes sorted by rank."""
    size = pixels.itemsize
    rows = np.ascontiguousarray(pixels).view(f"<i{size}")
    steps = rows.copy()
    steps[1:] -= rows[:-1]
    folded = (steps << 1) ^ (steps >> (8 * size - 1))
    return zstandard.ZstdCompressor(level=1).compress(folded.view(np.uint8).reshape(-1, size).T.tobytes())


def _lossless_agrees(data: bytes, layout: Layout) -> bool:
    return zstandard.frame_content_size(data) == layout.nbytes


def _decode_lossless(data: bytes, layout: Layout) -> Image:
    size = layout.dtype.itemsize
    planes = np.frombuffer(zstandard.ZstdDecompressor().decompress(data), np.uint8).reshape(size, -1)
    folded = np.stack(list(planes), axis=1).view(f"<u{size}").reshape(layout.height, -1)
    rows: Image = (folded >> 1) ^ -(folded & 1)
    # NumPy's cumsum down the columns takes several times as long.
    for above, row in pairwise(rows):
        row += above
    return rows.view(layout.dtype).reshape(layout.shape)


def _decode_raw(data: bytes, layout: Layout) -> Image:
    return np.frombuffer(data, layout.dtype).reshape(layout.shape).copy()


@dataclass(frozen=True)
class _Codec:
    encode: Callable[[Image, Jpeg], bytes]
    agrees: Callable[[bytes, Layout], bool]
    decode: Callable[[bytes, Layout], Image | None]


_CODECS: dict[Codec, _Codec] = {
    "jpeg": _Codec(_encode_jpeg, _jpeg_agrees, _decode_with_opencv),
    "lossless": _Codec(_encode_lossless, _lossless_agrees, _decode_lossless),
    "png": _Codec(_encode_png, _png_agrees, _decode_with_opencv),
    "raw": _Codec(
        lambda pixels, _: pixels.tobytes(), lambda data, layout: len(data) == layout.nbytes, _decode_raw
    ),
}
