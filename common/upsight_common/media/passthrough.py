"""Taking a track's own packets as they are, for as long as a sink's decoder would show them rightly."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import av
from av.bitstream import BitStreamFilterContext

from upsight_common.errors import MalformedError
from upsight_common.media import codecs
from upsight_common.media.bitstream import Packetizer, UnsupportedError
from upsight_common.media.frame import Colour, Layout
from upsight_common.media.packet import Codec, Packet, VideoCodec

MOST_KEPT_BYTES = 32 << 20
"""Of the packets since the last key frame, with which a decoder can take over in the middle."""

_VIDEO_CODECS: dict[str, VideoCodec] = {"h264": "h264", "hevc": "h265"}


class JpegPassthrough:
    def __init__(self) -> None:
        self.layout: Layout | None = None
        """None while the track is being decoded."""

    def take(self, coded: Any) -> Packet | None:
        """The next packet of the track, if it passes as the one before did."""
        if self.layout is None or coded.is_corrupt:
            return None
        try:
            codecs.check(Packet(data := bytes(coded), "jpeg", self.layout))
        except MalformedError:
            return None
        return Packet(data, "jpeg", self.layout)

    def start(self, coded: Any, layout: Layout) -> Packet | None:
        """`take` did not pass `coded`, which has since been decoded to a sound frame of `layout`."""
        if layout.format == "yuv420p" and not layout.colour.full_range:
            return None
        self.layout = replace(layout, format="gray8" if layout.format == "gray8" else "bgr8", colour=Colour())
        return self.take(coded)

    def stop(self) -> list[Any] | None:
        """The packets that a decoder needs before it can go on from here; None if they were too many."""
        self.layout = None
        return []


class VideoPassthrough:
    """As `JpegPassthrough`. It starts at an IDR frame, and stops where the parameter sets change."""

    def __init__(self, stream: Any) -> None:
        name, extradata = stream.codec_context.name, stream.codec_context.extradata or b""
        self.layout: Layout | None = None
        self._to_annex_b = BitStreamFilterContext(f"{name}_mp4toannexb", stream)
        # MP4's extradata, which begins with a 1, reaches the key frames through that filter.
        annex_b = extradata if extradata.startswith(b"\0") else b""
        self._packetizer = Packetizer(_VIDEO_CODECS[name], Layout(0, 0, "yuv420p"), annex_b)
        self._is_possible = True
        self._offered: Packet | None = None
        self._kept: list[Any] = []
        self._kept_bytes = 0

    def take(self, coded: Any) -> Packet | None:
        known = dict(self._packetizer.parameter_sets)
        self._offered = packet = self._packet(coded) if self._is_possible else None
        if self.layout is None or packet is None:
            return None
        if packet.key:
            self._kept, self._kept_bytes = [], 0
        # A stream that offers other points of entry may never send another IDR frame.
        self._is_possible = packet.key or not coded.is_keyframe
        if known != self._packetizer.parameter_sets or not self._is_possible:
            return None
        return self._kept_as(coded, packet, self.layout)

    def start(self, coded: Any, layout: Layout) -> Packet | None:
        packet = self._offered
        if not (packet and packet.key and (packet.layout.size, "yuv420p") == (layout.size, layout.format)):
            return None
        self.layout = layout
        return self._kept_as(coded, packet, layout)

    def stop(self) -> list[Any] | None:
        kept = None if self._kept_bytes > MOST_KEPT_BYTES else self._kept
        self._kept, self._kept_bytes, self.layout = [], 0, None
        return kept

    def _packet(self, coded: Any) -> Packet | None:
        # The filter empties the packet that it is given.
        copy = av.Packet(bytes(coded))
        if coded.has_sidedata("new_extradata"):
            copy.set_sidedata(coded.get_sidedata("new_extradata"))
        try:
            packet = self._packetizer.packet(b"".join(map(bytes, self._to_annex_b.filter(copy))))
        except (MalformedError, av.FFmpegError) as error:
            self._is_possible = not isinstance(error, UnsupportedError)
            return None
        return None if coded.is_corrupt or coded.is_discard else packet

    def _kept_as(self, coded: Any, packet: Packet, layout: Layout) -> Packet:
        self._kept.append(coded)
        self._kept_bytes += coded.size + 1024  # A packet's own memory counts, where frames are tiny.
        if self._kept_bytes > MOST_KEPT_BYTES:
            self._kept.clear()
        return replace(packet, layout=layout)


Passthrough = JpegPassthrough | VideoPassthrough


def open_passthrough(stream: Any, allowed: Collection[Codec]) -> Passthrough | None:
    name = stream.codec_context.name
    if name == "mjpeg" and "jpeg" in allowed:
        return JpegPassthrough()
    try:
        return VideoPassthrough(stream) if _VIDEO_CODECS.get(name) in allowed else None
    except (MalformedError, av.FFmpegError):
        return None
