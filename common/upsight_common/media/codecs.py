"""The one table of codecs: between frames and packets, for all the tracks of a capture."""

from collections.abc import Iterable
from dataclasses import replace
from typing import get_args

from upsight_common.errors import InputError, MalformedError
from upsight_common.frames import CodedFrame, Frame, Role
from upsight_common.limits import check_size
from upsight_common.media import bitstream, stills
from upsight_common.media.adaptive import AdaptiveEncoder, Budget
from upsight_common.media.frame import VideoFrame
from upsight_common.media.packet import VIDEO_CODECS, Codec, Packet
from upsight_common.media.video import VideoDecoder

FINEST_QP, FINEST_LR_QP = 16, 10
"""The ceilings of quality. Super-resolution amplifies what coding does to the finest detail."""
LEAST_VIDEO_SHARE = 0.25
"""Of the budget, or of the depth maps' bits if they exceed it. Below that, the frame rate gives way."""


def check_codec(codec: Codec) -> Codec:
    if codec not in get_args(Codec):
        raise InputError(f"codec must be one of {', '.join(get_args(Codec))}, not {codec!r}")
    return codec


def check(packet: Packet) -> None:
    """Make sure, without decoding anything, that the packet holds what its layout says, and no more."""
    check_size(*packet.layout.size)
    check_size(*packet.layout.full_size)
    (bitstream if packet.is_video else stills).check(packet)


class FrameEncoder:
    """Of one stream. Depth is always coded without loss."""

    def __init__(self, codec: Codec, quality: int | None = None, may_shrink: bool = False) -> None:
        self._codec, self._quality, self._may_shrink = codec, quality, may_shrink
        self.is_video = codec in VIDEO_CODECS
        self._videos: dict[Role, AdaptiveEncoder] = {}

    def request_key(self) -> None:
        for encoder in self._videos.values():
            encoder.key_wanted = True

    def encode(self, frame: Frame, budget: Budget) -> CodedFrame:
        codec, tracks = self._codec, frame.tracks
        packets = {
            role: stills.encode(track, "lossless") for role, track in tracks.items() if track.layout.depth
        }
        images = {role: track for role, track in tracks.items() if role not in packets}
        if codec != "h264" and codec != "h265":
            packets |= {role: stills.encode(track, codec, self._jpeg(role)) for role, track in images.items()}
            return CodedFrame(**frame.info(), packets=packets)

        depth_share = (
            8 * sum(len(packet.data) for packet in packets.values()) / budget.bitrate / budget.period
        )
        video_share = max(1 - depth_share, LEAST_VIDEO_SHARE * max(1, depth_share))
        # A larger frame needs fewer bits for each pixel.
        weights = {role: (track.layout.width * track.layout.height) ** 0.75 for role, track in images.items()}
        for role, track in images.items():
            if role not in self._videos:
                finest = FINEST_LR_QP if role == "low" and frame.scale != 1 else FINEST_QP
                self._videos[role] = AdaptiveEncoder(codec, finest, self._may_shrink)
            share = budget.share(video_share * weights[role] / sum(weights.values()))
            packets[role] = self._videos[role].encode(track, share)
        coded = CodedFrame(**frame.info(), packets=packets)
        # A decoder may begin here, so a track that is absent must begin again too.
        for role in self._videos.keys() - images.keys() if coded.is_key else ():
            self._videos[role].key_wanted = True
        return coded

    def close(self) -> None:
        """It can be used again, and then begins with a key frame."""
        while self._videos:
            self._videos.popitem()[1].close()

    def _jpeg(self, role: Role) -> stills.Jpeg:
        jpeg = stills.LOW_JPEG if role == "low" else stills.HIGH_JPEG
        return replace(jpeg, quality=self._quality) if self._quality else jpeg


class FrameDecoder:
    """Of one stream, whose packets have passed `check`."""

    def __init__(self, roles: Iterable[Role] = get_args(Role)) -> None:
        """It passes over the tracks that are not among `roles`."""
        self._roles = set(roles)
        self._videos: dict[Role, VideoDecoder] = {}
        self._last: Frame | None = None

    def decode(self, *frames: CodedFrame) -> Frame:
        """The last of `frames`, which may be the last one again. The others lead up to it.

        After a MalformedError, video goes on at the next key frame.
        """
        *earlier, frame = frames
        if self._last and (self._last.run, self._last.sequence) == (frame.run, frame.sequence):
            return Frame(**frame.info(), tracks=self._last.tracks)
        damage = None
        for each in earlier:
            try:
                self._tracks(each, only_video=True)
            except MalformedError as error:
                damage = damage or error
        try:
            self._last = Frame(**frame.info(), tracks=self._tracks(frame))
        except MalformedError as error:
            raise damage or error from None
        return self._last

    def _tracks(self, frame: CodedFrame, only_video: bool = False) -> dict[Role, VideoFrame]:
        return {
            role: self._video(role).decode(packet) if packet.is_video else stills.decode(packet)
            for role, packet in frame.packets.items()
            if role in self._roles and (packet.is_video or not only_video)
        }

    def _video(self, role: Role) -> VideoDecoder:
        return self._videos.get(role) or self._videos.setdefault(role, VideoDecoder())
