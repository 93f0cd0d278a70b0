"""How a node makes a frame smaller for a thin link."""

from upsight_common.media.ffmpeg import planes_of, to_av
from upsight_common.media.frame import VideoFrame


def shrunk(frame: VideoFrame, factor: int) -> VideoFrame:
    """Of YUV or 8-bit grey. Each pixel lies at the centre of a block. The last blocks may reach outside.

    At equal bitrate, Lanczos is restored 0.3 dB better than the blocks' means, whose alias costs bits.
    """
    if factor == 1:
        return frame
    width, height = (-(-side // factor) for side in frame.layout.size)
    whole = to_av(frame.fitted((width * factor, height * factor)))
    planes = planes_of(whole.reformat(width, height, interpolation="LANCZOS", threads=1))[: len(frame.planes)]
    return VideoFrame(planes, frame.layout).with_layout(
        width=width, height=height, shrunk_from=frame.layout.size
    )
