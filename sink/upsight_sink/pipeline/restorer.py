"""One stream's work on a worker: decode its frames and references, and put them through an `Enhancer`."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from upsight_common.calibration import read_rig
from upsight_common.degradation import implied_scale
from upsight_common.errors import MalformedError
from upsight_common.frames import Frame, Picture, Role, Treatment
from upsight_common.geometry.depth import Depth
from upsight_common.geometry.pair import CameraPair
from upsight_common.images import Image
from upsight_common.limits import check_size
from upsight_common.logs import RateLimitedLog
from upsight_sink.settings import StreamSettings
from upsight_sink.sr.enhancer import Enhancer
from upsight_sink.sr.method import most_blur
from upsight_sink.sr.reference import Reference
from upsight_sink.sr.runtime.workers import Workers

log = logging.getLogger(__name__)

GAP_SECONDS = 0.5
"""After frames have been missing for this long, the earlier ones say nothing about the next."""
DISTRUST_SECONDS = 60.0
REFERENCE_ROLES = "high", "high_depth"


@dataclass
class _Guide:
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
        self._guides = [_Guide(pair) for pair in cameras]
        self._enhancer: Enhancer | None = None
        self._camera: object = None
        self._last: Frame | None = None
        self._implied_scale = 2
        self._warnings = RateLimitedLog(log)

    def warm_up(self) -> None:
        Enhancer(method=self._settings.method, device=self._settings.device, workers=self._workers).warm_up()

    def restore(self, frame: Frame, references: Sequence[Frame | None]) -> Frame:
        """`references` has a place for each stream that the settings name; with none, `frame` is its own."""
        started = time.perf_counter()
        views = references or [frame if "high" in frame.pictures else None]
        low = frame.pictures["low"]
        scale = self._settings.scale or frame.scale or self._scale_from(low, views)
        check_size(low.layout.width * scale, low.layout.height * scale)
        enhancer = self._enhancer_for(frame, scale)
        if sharp := [view.pictures["high"].luma_or_pixels for view in views if view]:
            self._workers.map(_decode_ahead, [*sharp, low.pixels])
        guidance = [
            (view, reference)
            for index, view in enumerate(views)
            if view and (reference := self._reference(frame, view, index, scale))
        ]
        high = enhancer.enhance(low.pixels(), [reference for _, reference in guidance] or None)
        report = enhancer.report
        assert report is not None
        treatment = Treatment(
            report.method,
            scale,
            report.guidance,
            float(report.blur),
            float(report.noise),
            tuple(view.stream for view, _ in guidance),
            time.perf_counter() - started,
        )
        use = enhancer.reference_use() if frame.explain else None
        return with_result(frame, references, Picture.of(high), treatment, use)

    def _scale_from(self, low: Picture, views: Sequence[Frame | None]) -> int:
        """It outlasts the reference that implied it, so that a stream keeps its size."""
        if view := next(filter(None, views), None):
            self._implied_scale = implied_scale(low.layout.width, view.pictures["high"].layout.width)
        return self._implied_scale

    def _enhancer_for(self, frame: Frame, scale: int) -> Enhancer:
        settings, last, self._last = self._settings, self._last, frame
        camera = frame.run, frame.blur, frame.pictures["low"].layout, scale
        if self._enhancer is None or last is None or camera != self._camera:
            declared = None if frame.blur is None else frame.blur * scale / (frame.scale or scale)
            blur = declared if settings.blur is None else settings.blur
            if blur and blur > (most := most_blur(settings.method, scale)):
                excess = f"{frame.stream}: a blur of {blur:g} is too wide for scale {scale}"
                blur = most
                self._warnings.warn("blur", f"{excess}; it is restored as if it were {blur:g}")
            self._enhancer = Enhancer(
                scale, settings.method, blur, settings.noise, device=settings.device, workers=self._workers
            )
            self._camera, self._guides = camera, [_Guide(guide.cameras) for guide in self._guides]
        elif frame.sequence > last.sequence + 1 and frame.moment - last.moment > GAP_SECONDS:
            self._enhancer.reset()
        return self._enhancer

    def _reference(self, frame: Frame, view: Frame, index: int, scale: int) -> Reference | None:
        guide = self._guides[index]
        try:
            low_depth = _depth(frame, "low_depth")
            if index and low_depth and low_depth.unit == "disparity":
                low_depth = None  # A disparity leads to one other view only: the first.
            image = view.pictures["high"].luma_or_pixels()  # No method takes colour from a reference.
            reference = Reference(image, None, guide.cameras, low_depth, _depth(view, "high_depth"))
        except MalformedError as error:
            self._warnings.warn(index, f"{frame.stream}: a frame goes without its reference: {error}")
            return None
        if not reference.has_geometry:
            if reference.low_depth or reference.depth:
                cure = f"set calibration under [streams.{frame.stream}]"
                self._warnings.warn("depth", f"{frame.stream}: its depth is unused without a rig; {cure}")
            return reference
        if time.monotonic() > guide.next_check:
            reason = reference.contradiction(frame.pictures["low"].pixels(), scale)
            guide.trusted = reason is None
            guide.next_check = math.inf if guide.trusted else time.monotonic() + DISTRUST_SECONDS
            if reason:
                instead = f"{view.stream} is matched from the images instead"
                self._warnings.warn(("rig", index), f"{frame.stream}: {reason}. {instead}")
        return reference if guide.trusted else Reference(image)


def with_result(
    frame: Frame,
    references: Sequence[Frame | None],
    enhanced: Picture,
    treatment: Treatment,
    reference_use: Image | None,
) -> Frame:
    """The finished frame. It also shows the first reference that went into it."""
    pictures: dict[Role, Picture] = {**frame.pictures, "enhanced": enhanced}
    if view := next((view for view in references if view and view.stream in treatment.references), None):
        pictures |= {role: picture for role, picture in view.pictures.items() if role in REFERENCE_ROLES}
    return replace(frame, pictures=pictures, treatment=treatment, reference_use=reference_use)


def _decode_ahead(decode: Callable[[], Image]) -> None:
    with suppress(MalformedError):  # It is raised again where the image is used.
        decode()


def _depth(frame: Frame, role: Role) -> Depth | None:
    return frame.pictures[role].depth() if role in frame.pictures else None


def camera_pairs(settings: StreamSettings) -> Sequence[CameraPair | None]:
    """For each reference, its place in the rig. This reads the calibration files."""
    low, *others = settings.cameras or map(str, range(settings.camera_count))
    if not settings.calibration:
        return [None] * len(others)
    rig = read_rig(settings.calibration, settings.calibration_unit)
    return [rig.pair(low, other) for other in others]
