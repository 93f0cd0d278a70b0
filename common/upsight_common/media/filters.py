"""FFmpeg's filters, and the ones that a player puts between its decoder and the screen."""

import math
import struct
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any

import av

from upsight_common.media.ffmpeg import colour_of, from_av, tag_colour
from upsight_common.media.frame import VideoFrame

# Without these flags, swscale darkens a round trip by two levels.
SCALE = "scale=flags=bicubic+accurate_rnd+full_chroma_int"

# As ITU-T H.273 and FFmpeg number them.
BT709, UNSPECIFIED = 1, 2
_WIDE_PRIMARIES = (9, 11, 12)
_RARE_MATRICES = (4, 7)

# The light that a signal ld(0) stands for, by PQ and by HLG (ITU-R BT.2100), in FFmpeg's expressions.
_HDR_NITS = {
    16: "st(1,pow(ld(0),1/78.84375));1e4*pow(max(ld(1)-0.8359375,0)/(18.8515625-18.6875*ld(1)),1/0.1593018)",
    18: "1e3*pow(if(lt(ld(0),0.5),ld(0)^2/3,(exp((ld(0)-0.5599107)/0.1788328)+0.2846689)/12),1.2)",
}
_WHITE_NITS = 203
"""HDR's reference white (ITU-R BT.2408)."""
_ROLL_OFF = "if(lt(ld(0),0.6),ld(0),1-0.16/(ld(0)-0.2))"
"""Light up to 0.6 of white stays as it is, and the highlights share the rest."""

# By the signs of a display matrix's a, b, c and d (ISO/IEC 14496-12, 6.2.2).
_ORIENTATIONS: dict[tuple[int, ...], list[str]] = {
    (1, 0, 0, 1): [],
    (-1, 0, 0, 1): ["hflip"],
    (1, 0, 0, -1): ["vflip"],
    (-1, 0, 0, -1): ["hflip", "vflip"],
    (0, 1, -1, 0): ["transpose=clock"],
    (0, -1, 1, 0): ["transpose=cclock"],
    (0, 1, 1, 0): ["transpose=cclock_flip"],
    (0, -1, -1, 0): ["transpose=clock_flip"],
}


class FilterChain:
    """Filters as `ffmpeg -vf` or `-af` takes them, for frames that are all like `first`."""

    def __init__(self, first: Any, filters: Sequence[str]) -> None:
        self._graph = graph = av.filter.Graph()
        graph.threads = 1
        if isinstance(first, av.VideoFrame):
            source = (
                f"buffer=video_size={first.width}x{first.height}:pix_fmt={first.format.name}:time_base=1"
                f":colorspace={first.colorspace}:range={first.color_range}"
            )
            chain = [source, *filters, "buffersink"]
        else:
            source = (
                f"abuffer=sample_rate={first.sample_rate}:sample_fmt={first.format.name}"
                f":channel_layout={first.layout.name}:time_base={first.time_base}"
            )
            chain = [source, *filters, "abuffersink"]
        graph.link_nodes(*(graph.add(*text.split("=", 1)) for text in chain)).configure()

    def push(self, frame: Any) -> list[Any]:
        """The frames that are ready. None ends the input, and releases the rest."""
        self._graph.push(frame)
        ready = []
        with suppress(BlockingIOError, EOFError):
            while True:
                ready.append(self._graph.pull())
        return ready


class DisplayFilter:
    """Makes decoded frames progressive, upright, and 8-bit with a standard range and gamut."""

    def __init__(self) -> None:
        self._input: tuple[object, ...] = ()
        self._chain: FilterChain | None = None
        self._pending = deque[tuple[Fraction, Fraction]]()
        self._frames, self._is_interlaced, self._is_transposed = 0, False, False
        self.changes_view = False
        """Whether the last frame needed more than another pixel format."""

    def push(
        self, frame: av.VideoFrame, aspect: Fraction, time: Fraction
    ) -> Iterator[tuple[VideoFrame, Fraction]]:
        """The frames that are ready, with their times. Deinterlacing holds one back."""
        self._is_interlaced |= frame.interlaced_frame
        if not _is_rgb(frame) and frame.colorspace not in _RARE_MATRICES:
            tag_colour(frame, colour_of(frame))
        tags = frame.colorspace, frame.color_range, frame.color_primaries, frame.color_trc
        if (kind := (frame.width, frame.height, frame.format.name, self._is_interlaced, tags)) != self._input:
            yield from self.flush()
            self._configure(frame)
            self._input = kind
        self._pending.append((1 / aspect if self._is_transposed else aspect, time))
        frame.pts, self._frames = self._frames, self._frames + 1
        yield from self._finished(self._chain.push(frame) if self._chain else [frame])

    def flush(self) -> Iterator[tuple[VideoFrame, Fraction]]:
        chain, self._chain, self._input = self._chain, None, ()
        yield from self._finished(chain.push(None) if chain else [])

    def _finished(self, frames: list[av.VideoFrame]) -> Iterator[tuple[VideoFrame, Fraction]]:
        for frame in frames:
            aspect, time = self._pending.popleft()
            yield from_av(frame, aspect), time

    def _configure(self, frame: av.VideoFrame) -> None:
        filters = ["bwdif=mode=send_frame:deint=interlaced"] * self._is_interlaced + _orientation(frame)
        self._is_transposed = any(text.startswith("transpose") for text in filters)
        filters += _colour_mapping(frame)
        self.changes_view = bool(filters)
        if filters or frame.format.name not in ("yuv420p", "yuvj420p") or frame.planes[0].line_size < 0:
            # A flipped frame's rows run backwards in memory, until they are copied.
            self._chain = FilterChain(frame, [*filters, SCALE, f"format={_target_format(frame)}", "copy"])


def needs_colour_mapping(tagged: Any) -> bool:
    """Of a PyAV frame or codec context: whether it is HDR, or has a wider gamut than ordinary screens."""
    return tagged.color_trc in _HDR_NITS or tagged.color_primaries in _WIDE_PRIMARIES


def _colour_mapping(frame: av.VideoFrame) -> list[str]:
    if not needs_colour_mapping(frame):
        return [f"{SCALE}:out_color_matrix=bt709"] * (frame.colorspace in _RARE_MATRICES)
    filters = []
    if nits := _HDR_NITS.get(frame.color_trc):
        # PyAV's FFmpeg lacks zscale, and its swscale takes seconds to set up, then clips or darkens.
        curve = f"st(0,val/maxval);st(0,({nits})/{_WHITE_NITS});maxval*pow({_ROLL_OFF},1/2.2)"
        filters = [SCALE, "format=gbrp16", f"lutrgb=r={curve}:g={curve}:b={curve}"]
    primaries = BT709 if frame.color_primaries == UNSPECIFIED else frame.color_primaries
    return [
        *filters,
        f"{SCALE}:out_color_matrix=bt709:out_range=tv",
        "format=yuv444p12",
        f"colorspace=all=bt709:iprimaries={primaries}:itrc=gamma22:trc=gamma22",
    ]


def _is_rgb(frame: av.VideoFrame) -> bool:
    return frame.format.is_rgb or frame.format.has_palette


def _target_format(frame: av.VideoFrame) -> str:
    """Colour that has the full resolution keeps it."""
    if not _is_rgb(frame) and len(frame.format.components) < 3:
        return "gray"
    return "bgr24" if frame.format.chroma_width(16) == 16 else "yuv420p"


def _orientation(frame: av.VideoFrame) -> list[str]:
    stated = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = struct.unpack_from("5i", bytes(stated)) if stated else (1, 0, 0, 0, 1)
    signs = tuple((value > 0) - (value < 0) for value in (a, b, c, d))
    return _ORIENTATIONS.get(signs, [f"rotate={math.atan2(b, a)}"])
