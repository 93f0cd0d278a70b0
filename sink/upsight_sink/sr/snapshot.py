"""A camera's own full-size frame, and the LR frame that vouches for it."""

from dataclasses import dataclass

from upsight_common.media.frame import VideoFrame


@dataclass(frozen=True)
class Snapshot:
    """It counts only where later frames still agree with `baseline`."""

    frame: VideoFrame
    baseline: VideoFrame
    """The LR frame of its instant, or else one from before. A later one would vouch for what has changed."""
    is_same_instant: bool = True
