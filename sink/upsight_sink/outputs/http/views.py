"""The ways to look at a finished frame, each as a JPEG."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, TypeAlias, get_args

import cv2
import numpy as np

from upsight_common.frames import Frame, Role, main_role
from upsight_common.geometry.depth import Depth
from upsight_common.images import Image
from upsight_common.media import stills
from upsight_common.media.frame import Layout, Size, VideoFrame
from upsight_common.media.packet import Packet
from upsight_sink.outputs.card import card
from upsight_sink.pipeline.handle import VideoEncoders

View: TypeAlias = Literal["enhanced", "low", "reference", "depth", "reference_use"]
VIEWS: tuple[View, ...] = get_args(View)

MOST_SHRINK = 16

_HOLE = (40, 36, 34)
_USED = np.array((160, 230, 60), np.uint8)


def roles_of(layouts: Mapping[Role, Layout]) -> dict[View, Role]:
    """The track that each view of a frame is drawn from. One that needed no work is its own `enhanced`."""
    roles: dict[View, Role | None] = {
        "enhanced": main_role(layouts),
        "low": "low",
        "reference": "high" if "enhanced" in layouts else None,
        "depth": "low_depth" if "low_depth" in layouts else "high_depth",
        "reference_use": "enhanced" if "reference_use" in layouts else None,
    }
    return {view: role for view, role in roles.items() if role and role in layouts}


def size_for(size: Size, width: int | None) -> Size:
    """Smaller by a whole factor, which is quick and lets clients share the work, but at least `width`."""
    shrink = min(max(1, size[0] // width), MOST_SHRINK) if width else 1
    return size[0] // shrink, max(1, size[1] // shrink)


def render(view: View, role: Role, size: Size, frame: Frame, encoders: VideoEncoders) -> Packet:
    track = frame.tracks[role].unshrunk()
    if view == "depth":
        track = VideoFrame.of(_paint_depth(track.to_depth()))
    elif view == "reference_use":
        track = VideoFrame.of(_paint_use(track.planes[0], frame.tracks["reference_use"].planes[0]))
    return stills.encode(track.resized(size, cv2.INTER_AREA), "jpeg")


@lru_cache(16)
def notice(text: str, width: int, height: int) -> bytes:
    return stills.encode(card(text, width, height), "jpeg").data


def _paint_depth(depth: Depth) -> Image:
    """Near is bright. The colours span this frame's own range, less its outliers."""
    numbers = depth.numbers()
    with np.errstate(all="ignore"):
        nearness = np.abs(numbers) if depth.unit == "disparity" else 1 / numbers
        known = np.isfinite(nearness)
        sample = nearness[known][:: 1 + known.size // 10_000]
        far, near = np.percentile(sample, (1, 99)) if sample.size else (0, 0)
        share = np.nan_to_num((nearness - far) / (near - far), nan=0.5).clip(0, 1)
    colours: Image = cv2.applyColorMap((40 + 215 * share).astype(np.uint8), cv2.COLORMAP_MAGMA)
    colours[~known] = _HOLE
    return colours


def _paint_use(image: Image, use: Image) -> Image:
    """The image in dim grey, tinted where the reference lent it detail."""
    grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    share = cv2.resize(use, grey.shape[::-1]).astype(np.float32) / 255
    plain = cv2.cvtColor(grey // 2, cv2.COLOR_GRAY2BGR)
    tints = np.outer(np.linspace(0.3, 1.1, 256), _USED).clip(0, 255).astype(np.uint8)
    tinted = cv2.applyColorMap(grey, tints[:, None])
    blend: Image = cv2.blendLinear(tinted, plain, share, 1 - share)
    return blend
