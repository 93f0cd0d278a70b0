"""One stream's frames through an `Enhancer`: its scale, its lifecycle, and the check of its rig.

The sink, its Ray actors and `upsight enhance` all restore with this.
"""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from upsight_common.calibration import read_rig
from upsight_common.degradation import SCALES
from upsight_common.frames import REFERENCE_ROLES, Frame, Role
from upsight_common.geometry.depth import Depth
from upsight_common.geometry.pair import CameraPair
from upsight_common.logs import RateLimitedLog
from upsight_common.media.frame import Layout, VideoFrame
from upsight_sink.pipeline.disparity import disparity_from
from upsight_sink.pipeline.scale import ScaleChooser
from upsight_sink.settings import StreamSettings
from upsight_sink.sr.enhancer import Enhancer
from upsight_sink.sr.method import most_blur
from upsight_sink.sr.reference import Reference
from upsight_sink.sr.runtime.workers import Workers
from upsight_sink.sr.snapshot import Snapshot

log = logging.getLogger(__name__)

GAP_SECONDS = 0.5
"""After frames have been missing for this long, the earlier ones say nothing about the next."""
DISTRUST_SECONDS = 60.0


@dataclass
class _RigCheck:
    """A reference's place in the rig, and whether the images bear it out."""

    cameras: CameraPair | None
    trusted: bool = False
    next_check: float = -math.inf


class Restorer:
    def __init__(
        self, settings: StreamSettings, cameras: Sequence[CameraPair | None], workers: Workers
    ) -> None:
        """`cameras` come from `camera_pairs`, which may have run on another machine."""
        self._settings, self._workers = settings, workers
        self._rig = [_RigCheck(pair) for pair in cameras]
        self._enhancer: Enhancer | None = None
        self._camera: object = None
        self._last = -1, -math.inf
        self._scale = ScaleChooser(settings.scale)
        self._warnings = RateLimitedLog(log)

    def warm_up(self) -> None:
        Enhancer(method=self._settings.method, device=self._settings.device, workers=self._workers).warm_up()

    def scale_for(self, frame: Frame, references: Sequence[Frame | None]) -> int:
        view = next(filter(None, _views(frame, references)), None)
        return self._scale.choose(
            frame, frame.tracks["low"].layout, view.tracks["high"].layout if view else None
        )

    def pass_over(self, frame: Frame) -> None:
        """Another has restored this frame, so the next one follows no gap."""
        self._last = frame.sequence, frame.moment

    def release(self) -> None:
        """Let go of the memory that restoring takes."""
        self._enhancer = None

    def restore(
        self,
        frame: Frame,
        references: Sequence[Frame | None],
        scale: int | None = None,
        explain: bool = False,
        low_depths: Sequence[Depth | None] = (),
        find_disparity: bool = False,
        snapshot: Snapshot | None = None,
    ) -> Frame:
        """The frame with its `enhanced` track, and with the first reference that went into that.

        `references` has a place for each stream that the settings name; with none, `frame` is its own.
        `low_depths`, one for each reference, take the place of the frame's own depth. With
        `find_disparity`, a frame that has no depth of its own gets what matching found.
        """
        started, low = time.perf_counter(), frame.tracks["low"]
        scale, shrink = scale or self.scale_for(frame, references), low.layout.shrink
        enhancer = self._enhancer_for(frame, scale)
        # Geometry is in output pixels, which the networks reach only up to their largest scale.
        has_geometry = enhancer.scale == shrink * scale
        used = [
            (view, self._reference(frame, view, index, enhancer.scale, has_geometry, low_depths))
            for index, view in enumerate(_views(frame, references))
            if view
        ]
        result = enhancer.restore(
            low.with_layout(shrunk_from=None), [each for _, each in used], snapshot=snapshot, explain=explain
        )
        tracks: dict[Role, VideoFrame] = dict(frame.tracks)
        tracks["enhanced"] = _at_scale(result.frame, low.layout, scale)
        for view, _ in used[:1]:
            tracks |= {role: view.tracks[role] for role in REFERENCE_ROLES if role in view.tracks}
        if result.reference_use is not None:
            tracks["reference_use"] = VideoFrame.of(result.reference_use)
        if find_disparity and "low_depth" not in tracks and (flow := enhancer.reference_flow()) is not None:
            tracks["low_depth"] = VideoFrame.of_depth(disparity_from(flow, shrink * scale))
        treatment = replace(
            result.report,
            scale=scale,
            blur=result.report.blur * shrink * scale / enhancer.scale,
            references=tuple(view.stream for view, _ in used),
            seconds=time.perf_counter() - started,
        )
        return replace(frame, tracks=tracks, treatment=treatment)

    def _enhancer_for(self, frame: Frame, scale: int) -> Enhancer:
        settings, layout = self._settings, frame.tracks["low"].layout
        (sequence, moment), self._last = self._last, (frame.sequence, frame.moment)
        is_gap = frame.sequence > sequence + 1 and frame.moment - moment > GAP_SECONDS
        camera = frame.run, frame.blur, layout, scale
        if self._enhancer is None or camera != self._camera:
            self._enhancer = None  # Its memory goes before the next one takes any.
            # What was declared of the camera does not hold for frames that its node has shrunk.
            blur, noise = (None, None) if layout.shrunk_from else (self._blur(frame, scale), settings.noise)
            self._enhancer = Enhancer(
                min(layout.shrink * scale, max(SCALES)),
                settings.method,
                blur,
                noise,
                device=settings.device,
                workers=self._workers,
            )
            self._camera, self._rig = camera, [_RigCheck(check.cameras) for check in self._rig]
        # A first frame is the slowest, so starting afresh after a slow frame would keep every frame slow.
        elif is_gap and "overload" not in frame.skipped:
            self._enhancer.reset()
        return self._enhancer

    def _blur(self, frame: Frame, scale: int) -> float | None:
        declared = None if frame.blur is None else frame.blur * scale / (frame.scale or scale)
        blur = declared if self._settings.blur is None else self._settings.blur
        if blur and blur > (most := most_blur(self._settings.method, scale)):
            excess = f"{frame.stream}: a blur of {blur:g} is too wide for scale {scale}"
            self._warnings.warn("blur", f"{excess}; it is restored as if it were {most:g}")
            return most
        return blur

    def _reference(
        self,
        frame: Frame,
        view: Frame,
        index: int,
        scale: int,
        has_geometry: bool,
        low_depths: Sequence[Depth | None],
    ) -> Reference:
        check, image = self._rig[index], view.tracks["high"].unshrunk()
        if not has_geometry:
            return Reference(image)
        low_depth = _depth(frame, "low_depth")
        if index and low_depth and low_depth.unit == "disparity":
            low_depth = None  # A disparity leads to one other view only: the first.
        low_depth = low_depths[index] if low_depths else low_depth
        reference = Reference(image, None, check.cameras, low_depth, _depth(view, "high_depth"))
        if not reference.has_geometry:
            if reference.low_depth or reference.depth:
                cure = f"set calibration under [streams.{frame.stream}]"
                self._warnings.warn("depth", f"{frame.stream}: its depth is unused without a rig; {cure}")
            return reference
        if frame.moment > check.next_check:
            reason = reference.contradiction(frame.tracks["low"].planes[0], scale)
            check.trusted = reason is None
            check.next_check = math.inf if check.trusted else frame.moment + DISTRUST_SECONDS
            if reason:
                instead = f"{view.stream} is matched from the images instead"
                self._warnings.warn(("rig", index), f"{frame.stream}: {reason}. {instead}")
        return reference if check.trusted else Reference(image)


def _views(frame: Frame, references: Sequence[Frame | None]) -> Sequence[Frame | None]:
    return references or [frame if "high" in frame.tracks else None]


def _at_scale(restored: VideoFrame, low: Layout, scale: int) -> VideoFrame:
    """The camera's size times `scale`, whatever its node sent."""
    (width, height), block = low.full_size, low.shrink * scale
    if not low.shrunk_from and restored.layout.size == (width * scale, height * scale):
        return restored
    return restored.enlarged_to((width * scale, height * scale), (low.width * block, low.height * block))


def _depth(frame: Frame, role: Role) -> Depth | None:
    return frame.tracks[role].to_depth() if role in frame.tracks else None


def camera_pairs(settings: StreamSettings) -> Sequence[CameraPair | None]:
    """For each reference, its place in the rig. This reads the calibration files."""
    low, *others = settings.cameras or map(str, range(settings.camera_count))
    if not settings.calibration:
        return [None] * len(others)
    rig = read_rig(settings.calibration, settings.calibration_unit)
    return [rig.pair(low, other) for other in others]
