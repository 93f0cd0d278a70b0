"""A reference from another camera, with whatever is known about where its pixels belong."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from upsight_common.errors import InputError
from upsight_common.geometry.consistency import contradiction
from upsight_common.geometry.depth import Depth
from upsight_common.geometry.pair import CameraPair, Views, rectified_pair, views
from upsight_common.images import Image
from upsight_common.media.frame import VideoFrame
from upsight_sink.sr.arrays import Flow
from upsight_sink.sr.formats import as_frame, main_plane


@dataclass(frozen=True)
class Reference:
    """A neighbouring view at output resolution.

    `disparity` belongs to the LR frame, at any resolution, in output pixels: x in the reference is
    x - disparity. A value that is not finite means unknown.

    With calibrated `cameras`, the depth of the LR frame (`low_depth`), of this view (`depth`) or of both
    takes its place. A `Depth` whose unit is disparity needs no cameras.
    """

    image: Image | VideoFrame
    disparity: Image | None = None
    cameras: CameraPair | None = None
    low_depth: Depth | None = None
    depth: Depth | None = None

    def __post_init__(self) -> None:
        as_frame(self.image, "the reference")
        disparity = self.disparity
        if disparity is not None and not (
            isinstance(disparity, np.ndarray)
            and disparity.ndim == 2
            and disparity.size
            and disparity.dtype.kind in "fiu"
        ):
            raise InputError("disparity must be a NumPy array of numbers, shaped (height, width)")
        if not isinstance(self.cameras, CameraPair | None):
            raise InputError("cameras must be a pair from a rig: read_rig(files).pair(low, reference)")
        for name in ("low_depth", "depth"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, Depth.of(getattr(self, name)))
        if disparity is None and self.low_depth and self.low_depth.unit == "disparity":
            object.__setattr__(self, "disparity", self.low_depth.numbers())

    @cached_property
    def pixels(self) -> Image:
        """Grey or BGR. YUV gives its luma, which is all that matching needs."""
        return main_plane(self.image)

    @property
    def has_geometry(self) -> bool:
        """Whether `flow` has an answer; if not, the correspondence must come from the images."""
        return self.disparity is not None or any(self._maps())

    def flow(self, low_shape: tuple[int, int], scale: int) -> Flow:
        """For the centre of each low pixel, the step to the same point in the reference.

        float32 (2, height, width): x, then y, in output pixels. Not finite where unknown.
        """
        if self.disparity is not None:
            flow = np.zeros((2, *low_shape), np.float32)
            disparity = self.disparity.astype(np.float32, copy=False)
            np.negative(
                cv2.resize(disparity, low_shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT), flow[0]
            )
            return flow
        pair, own, other = self._nearness(low_shape, scale)
        if own is None:
            assert other is not None
            own = pair.to_low(other)
        elif other is not None and (holes := np.isnan(own)).any():
            np.copyto(own, pair.to_low(other), where=holes)
        return pair.flow(own)

    def depths(self, low_shape: tuple[int, int], scale: int) -> tuple[Image, Image]:
        """The LR frame's depth, and the reference's depth rendered into the LR frame with a z-buffer.

        Both are float32 (height, width), in output pixels of parallax: focal length x baseline / distance.
        The second is NaN where the reference does not see the scene. A view without depth, and any hole
        in the first, takes the other view's.
        """
        pair, own, other = self._nearness(low_shape, scale)
        if other is None:
            assert own is not None
            other = pair.to_reference(own)
        rendered = pair.to_low(other)
        own = rendered if own is None else np.where(np.isnan(own), rendered, own)
        return own * pair.parallax, rendered * pair.parallax

    def contradiction(self, low: Image | VideoFrame, scale: int) -> str | None:
        """Why the cameras, depth or disparity cannot be right for these images; None if they can.

        It matches features, which takes several frames' time: ask once for a rig, not for every frame.
        """
        low = main_plane(low)
        cameras = self._cameras(low.shape[:2], scale)
        return contradiction(low, scale, self.pixels, cameras, *self._maps()) if cameras else None

    def _cameras(self, low_shape: tuple[int, ...], scale: int) -> CameraPair | None:
        own, other = self._maps()
        known = own or other
        if known is None or known.unit != "disparity":
            return self.cameras
        sample = known.numbers((32, 32))
        side = 1 if (sample > 0).sum() >= (sample < 0).sum() else -1
        return rectified_pair((low_shape[1] * scale, low_shape[0] * scale), self.pixels.shape[1::-1], side)

    def _maps(self) -> tuple[Depth | None, Depth | None]:
        """The maps of the LR frame and of this one that can be used together: disparities or distances."""
        own, other = self.low_depth, self.depth
        if self.disparity is not None:
            own = Depth(self.disparity.astype(np.float32, copy=False), "disparity")
        if self.cameras is None or any(depth and depth.unit == "disparity" for depth in (own, other)):
            own, other = (depth if depth and depth.unit == "disparity" else None for depth in (own, other))
        return own, other

    def _nearness(self, low_shape: tuple[int, int], scale: int) -> tuple[Views, Image | None, Image | None]:
        own, other = self._maps()
        pair = views(self._cameras(low_shape, scale), tuple(low_shape), scale, self.pixels.shape[1::-1])
        return (
            pair,
            pair.nearness(own, pair.outward) if own else None,
            pair.nearness(other, pair.inward) if other else None,
        )
