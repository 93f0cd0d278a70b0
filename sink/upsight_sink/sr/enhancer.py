"""The one door to every method: it checks the input, settles blur and noise, and notices cuts."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real

import cv2
import numpy as np

from upsight_common.degradation import SCALES, Degradation
from upsight_common.errors import InputError
from upsight_common.frames import Treatment
from upsight_common.images import Image, check_image, grey_level
from upsight_common.media.frame import Layout, VideoFrame
from upsight_sink.sr.arrays import Flow
from upsight_sink.sr.cuts import CutDetector
from upsight_sink.sr.formats import as_frame, framed_like, has_colour, like_output, ranges
from upsight_sink.sr.method import METHODS, Observation, create_method, most_blur
from upsight_sink.sr.noise import MOST_NOISE, Noise
from upsight_sink.sr.reference import Reference
from upsight_sink.sr.runtime.device import CPU, check_device
from upsight_sink.sr.runtime.workers import Workers, shared_workers
from upsight_sink.sr.snapshot import Snapshot
from upsight_sink.sr.tiles import Tiling, needs_tiles


@dataclass(frozen=True)
class Result:
    frame: VideoFrame
    report: Treatment
    """Blur and noise are the given or the estimated ones. `references` and `seconds` are the caller's."""
    reference_use: Image | None = None
    """If it was asked for and is known: how much each LR pixel took from a reference, 0 to 255."""


class Enhancer:
    """Restores the successive frames of one camera.

    `scale` is 2, 3 or 4; 1 only cleans noise. `method` is "live" (real time), "best" (highest
    quality), "paper" (the two published methods) or "bicubic".

    `blur` is the standard deviation of the camera's Gaussian blur in output pixels, up to 0.9 times
    the scale ("paper": up to 100). `noise` is that of its noise in 8-bit grey levels per channel, up
    to 40. Leave either out to have it estimated, and followed as the light changes.

    Threads that share an enhancer take turns. It spreads each frame over `workers`, by default all cores.
    With `device="cuda"`, the networks run on a GPU, through PyTorch.

    >>> Enhancer(scale=3).enhance(np.zeros((120, 160, 3), np.uint8)).shape
    (360, 480, 3)
    """

    def __init__(
        self,
        scale: int = 2,
        method: str = "live",
        blur: float | None = None,
        noise: float | None = None,
        *,
        device: str = CPU,
        workers: Workers | None = None,
    ) -> None:
        if scale not in (1, *SCALES):
            raise InputError(f"scale must be 1, 2, 3 or 4, not {scale!r}")
        if method not in METHODS:
            raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
        self.scale, self.method = int(scale), method
        self.blur = _within(blur, f"blur at scale {scale}", most_blur(method, self.scale))
        self.noise = _within(noise, "noise", MOST_NOISE)
        self.device = check_device(device)
        self._workers = workers or shared_workers()
        self._lock = threading.RLock()
        self.reset()

    def reset(self) -> None:
        """Forget the earlier frames."""
        with self._lock:
            self._method = create_method(self.method, self.scale, self._workers, self.device)
            self._cuts, self._white = CutDetector(), 0
            self._reference_use: Callable[[], Image | None] = self._method.reference_use
            self._layout: Layout | None = None
            self.report: Treatment | None = None

    def enhance(
        self,
        low: Image,
        reference: Image | Reference | Sequence[Reference] | None = None,
        disparity: Image | None = None,
        *,
        snapshot: Image | None = None,
    ) -> Image:
        """Return the next frame, `scale` times as large and of the same kind: uint8 or uint16, grey or BGR.

        `reference` is a reference from a neighbouring camera. `disparity` belongs to the LR frame, at
        any resolution, in output pixels: x in the reference is x - disparity, and a value that is not
        finite means unknown. Without it the views are matched from the images. For a calibrated rig,
        or for several references, pass `Reference` objects.

        `snapshot` is this camera's own full-size frame of this instant. Later frames draw on it, wherever
        they still agree with it. So does this one, unless that would make it stand out from its neighbours.
        """
        frame = VideoFrame.of(check_image(low, "the image", ("uint8", "uint16")))
        high = self.restore(frame, _references(reference, disparity), snapshot=snapshot).frame.to_image()
        return low.copy() if high is low else high

    def restore(
        self,
        low: VideoFrame,
        references: Sequence[Reference] = (),
        *,
        snapshot: Snapshot | VideoFrame | Image | None = None,
        explain: bool = False,
    ) -> Result:
        """`enhance` for frames: the result has the format, colour and pixel aspect of `low`.

        `explain` asks for `reference_use`.
        """
        low = as_frame(low, "the frame")
        with self._lock:
            observation = self._observe(low, tuple(references))
            if snapshot is not None and self.scale > 1:
                observation = replace(observation, snapshot=_snapshot_for(low, snapshot, self.scale))
            high, observation = self._restore(observation)
            unit = observation.level / grey_level(low.planes[0])
            noise = round(float(observation.noise.per_channel(has_colour(low)) * unit), 3)
            blur = float(observation.degradation.blur)
            self.report = Treatment(self.method, self.scale, self._method.guidance, blur, noise)
            return Result(high, self.report, self.reference_use() if explain else None)

    def reference_use(self) -> Image | None:
        """How much each low pixel of the last frame took from a reference, 0 to 255; None if unknown."""
        with self._lock:
            return self._reference_use()

    def reference_flow(self) -> Flow | None:
        """From each LR pixel of the last frame to the first reference: (2, height, width), in LR pixels."""
        with self._lock:
            return self._method.reference_flow()

    def warm_up(self) -> None:
        """Compile or load this method's kernels for 8-bit frames of every scale, so that no frame waits."""
        scene = cv2.resize(
            np.random.default_rng(0).integers(256, size=(36, 48, 3), dtype=np.uint8), (144, 108)
        )
        create = partial(Enhancer, method=self.method, device=self.device, workers=self._workers)
        for scale in SCALES:
            low = Degradation(scale, scale / 2).shoot(scene)
            create(scale).enhance(low, scene, np.zeros(low.shape[:2]))
            camera = create(scale)
            for moved, snapshot in (low, scene), (low, scene), (np.roll(low, 1, 1), None):
                camera.restore(VideoFrame.of(moved).to_planar(), snapshot=snapshot)
        create(1, noise=10).enhance(scene)
        reusing = create(2, blur=1, noise=0)
        for frame in scene, cv2.circle(scene.copy(), (9, 9), 2, (0, 0, 0)):
            reusing.enhance(frame)
        noisy = create(2, noise=5)
        for reference in (None, scene):
            noisy.enhance(Degradation(2, 1).shoot(scene), reference)

    def _observe(self, low: VideoFrame, references: tuple[Reference, ...]) -> Observation:
        if self._cuts.is_cut(low.planes[0]) or low.layout != self._layout:
            self._method.reset()
            self._white, self._layout = 0, low.layout
        level, noise = self._level(low), None
        if self.noise is not None:
            noise = Noise.white(self.noise * grey_level(low.planes[0]) / level, has_colour(low))
        if self.blur is None:
            found = self._method.estimate(low, level)
            camera = Degradation(self.scale, found.blur), noise or found.noise
            return Observation(low, level, *camera, references, found.sharpening, found.uncertainty)
        noise = noise or self._method.estimate(low, level).noise
        return Observation(low, level, Degradation(self.scale, self.blur), noise, references)

    def _restore(self, observation: Observation) -> tuple[VideoFrame, Observation]:
        """The frame, and `observation` with the blur that counted."""
        tiling = Tiling(observation) if needs_tiles(observation.low, self.scale) else None
        seen = tiling.middle() if tiling and self.blur is None else observation
        if self.blur is None and (refined := self._method.refine(seen)) is not seen:
            observation = replace(observation, degradation=refined.degradation, sharpening=refined.sharpening)
        if tiling is None:
            self._reference_use = self._method.reference_use
            return self._method.restore(observation), observation
        high, use = tiling.restore(self._method, observation)
        self._reference_use = lambda: use
        return high, observation

    def _level(self, low: VideoFrame) -> float:
        """Dark images, and 10 or 12 bits kept in 16, are restored as if they filled the range."""
        plane, (zero, span) = low.planes[0], ranges(low.layout)[0]
        if self._white == (full := int(255 * grey_level(plane))):
            return full / 255
        peak = int((int(plane.max()) - zero) / span)
        # Sharpening overshoots, so 8 bits get room above. In 16, 2^n - 1 may be the sensor's limit.
        peak = max(peak * 3 // 2, 31) if full == 255 else max(peak, 255)
        peak = max(peak, int((self.noise or 0) / MOST_NOISE * full))
        if (white := min(2 ** peak.bit_length() - 1, full)) > self._white:
            self._method.reset()
            self._white = white
        return self._white / 255


def _snapshot_for(low: VideoFrame, snapshot: Snapshot | VideoFrame | Image, scale: int) -> Snapshot | None:
    if not isinstance(snapshot, Snapshot):
        snapshot = Snapshot(as_frame(snapshot, "the snapshot"), low)
    if snapshot.baseline.layout != low.layout:
        return None
    return replace(snapshot, frame=like_output(framed_like(snapshot.frame, snapshot.baseline), low, scale))


def _within(value: float | None, name: str, most: float) -> float | None:
    if value is None:
        return None
    if not (isinstance(value, Real) and 0 <= float(value) <= most):
        raise InputError(
            f"{name} must be a number from 0 to {most:g}, not {value!r}; leave it out to have it estimated"
        )
    return float(value)


def _references(
    reference: Image | Reference | Sequence[Reference] | None, disparity: Image | None
) -> tuple[Reference, ...]:
    if isinstance(reference, np.ndarray):
        return (Reference(reference, disparity),)
    if disparity is not None:
        raise InputError("disparity needs an image as the reference; a Reference carries its own")
    if reference is None:
        return ()
    views = tuple(reference) if isinstance(reference, Sequence) else (reference,)
    if not all(isinstance(view, Reference) for view in views):
        raise InputError("the reference must be a NumPy array, a Reference or a list of References")
    return views
