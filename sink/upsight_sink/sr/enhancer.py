"""The one door to every method: it checks the input, settles blur and noise, and notices cuts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real

import cv2
import numpy as np

from upsight_common.degradation import SCALES, Degradation
from upsight_common.errors import InputError
from upsight_common.images import Image, check_image, grey_level
from upsight_sink.sr.cuts import CutDetector
from upsight_sink.sr.device import CPU, check_device
from upsight_sink.sr.method import METHODS, Guidance, Shot, create_method, most_blur
from upsight_sink.sr.noise import MOST_NOISE, Noise
from upsight_sink.sr.reference import Reference
from upsight_sink.sr.workers import Workers, shared_workers


@dataclass(frozen=True)
class Report:
    """What was done to a frame. Blur and noise are the given or the estimated ones."""

    method: str
    scale: int
    guidance: Guidance
    blur: float
    noise: float


class Enhancer:
    """Restores the successive frames of one camera.

    `scale` is 2, 3 or 4. `method` is "live" (real time), "best" (highest quality), "paper" (the two
    published methods) or "bicubic".

    `blur` is the standard deviation of the camera's Gaussian blur in output pixels, up to 0.9 times
    the scale ("paper": up to 100). `noise` is that of its noise in 8-bit grey levels per channel, up
    to 40. Leave either out to have it estimated, and followed as the light changes.

    One thread at a time may use an enhancer. It spreads each frame over `workers`, by default all cores.
    With `device="cuda"`, the networks that paint the image run on a GPU, through PyTorch.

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
        if scale not in SCALES:
            raise InputError(f"scale must be 2, 3 or 4, not {scale!r}")
        if method not in METHODS:
            raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
        self.scale, self.method = int(scale), method
        self.blur = _within(blur, f"blur at scale {scale}", most_blur(method, self.scale))
        self.noise = _within(noise, "noise", MOST_NOISE)
        self.device = check_device(device)
        self._workers = workers or shared_workers()
        self.reset()

    def reset(self) -> None:
        """Forget the earlier frames."""
        self._method = create_method(self.method, self.scale, self._workers, self.device)
        self._cuts, self._white = CutDetector(), 0
        self.report: Report | None = None

    def enhance(
        self,
        low: Image,
        reference: Image | Reference | Sequence[Reference] | None = None,
        disparity: Image | None = None,
    ) -> Image:
        """Return the next frame, `scale` times as large and of the same kind: uint8 or uint16, grey or BGR.

        `reference` is a reference from a neighbouring camera. `disparity` belongs to the LR frame, at
        any resolution, in output pixels: x in the reference is x - disparity, and a value that is not
        finite means unknown. Without it the views are matched from the images. For a calibrated rig,
        or for several references, pass `Reference` objects.
        """
        low = np.ascontiguousarray(check_image(low, "the image", ("uint8", "uint16")))
        references = _references(reference, disparity)
        if self._cuts.is_cut(low):
            self._method.forget()
            self._white = 0
        level, colour = self._level(low), low.ndim == 3
        blur, noise = (
            self.blur,
            None if self.noise is None else Noise.white(self.noise * grey_level(low) / level, colour),
        )
        if blur is None or noise is None:
            found_blur, found_noise = self._method.estimate(low, level)
            blur, noise = found_blur if blur is None else blur, noise or found_noise
        if self.blur is None:
            blur = self._method.measure_blur(
                Shot(low, level, Degradation(self.scale, blur), noise, references)
            )
        high = self._method.restore(Shot(low, level, Degradation(self.scale, blur), noise, references))
        per_channel = round(noise.per_channel(colour) * level / grey_level(low), 3)
        self.report = Report(self.method, self.scale, self._method.guidance, blur, per_channel)
        return high

    def reference_use(self) -> Image | None:
        """How much each low pixel of the last frame took from a reference, 0 to 255; None if unknown."""
        return self._method.reference_use()

    def warm_up(self) -> None:
        """Compile or load this method's kernels for 8-bit frames of every scale, so that no frame waits."""
        scene = cv2.resize(
            np.random.default_rng(0).integers(256, size=(36, 48, 3), dtype=np.uint8), (144, 108)
        )
        create = partial(Enhancer, method=self.method, device=self.device, workers=self._workers)
        for scale in SCALES:
            low = Degradation(scale, scale / 2).shoot(scene)
            create(scale).enhance(low, scene, np.zeros(low.shape[:2]))
        noisy = create(2, noise=5)
        for reference in (None, scene):
            noisy.enhance(Degradation(2, 1).shoot(scene), reference)

    def _level(self, low: Image) -> float:
        """Dark images, and 10 or 12 bits kept in 16, are restored as if they filled the range."""
        full = int(255 * grey_level(low))
        # Sharpening overshoots, so 8 bits get room above. In 16, 2^n - 1 may be the sensor's limit.
        peak = max(int(low.max()) * 3 // 2, 31) if full == 255 else max(int(low.max()), 255)
        peak = max(peak, int((self.noise or 0) / MOST_NOISE * full))
        if (white := min(2 ** peak.bit_length() - 1, full)) > self._white:
            self._method.forget()
            self._white = white
        return self._white / 255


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
