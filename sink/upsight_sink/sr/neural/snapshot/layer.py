"""A sharp image of the scene, with the LR frame that vouches for it."""

from typing import NamedTuple

import cv2
import numpy as np

from upsight_common.media.frame import VideoFrame
from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.neural.colour import halve, split
from upsight_sink.sr.neural.planes import (
    Scratch,
    at,
    extend,
    interior,
    parts,
    put,
    size_of,
    to_planes,
    width_of,
)
from upsight_sink.sr.neural.snapshot.likeness import shows_the_same, texture_of
from upsight_sink.sr.runtime.jit import kernel
from upsight_sink.sr.runtime.vectors import LANES
from upsight_sink.sr.snapshot import Snapshot

# Squared grey levels by which a codec may miss the truth.
_CODING_SLACK = 30.0
# Grey levels of chroma, beyond its local contrast, that neither a codec nor a scaler explains.
_PLAIN_CHANGE = 6
_SAMPLES_ACROSS = 64


class Layer(NamedTuple):
    luma: Planes
    """Phases."""
    baseline: Planes
    """The LR frame of its instant. Having been through the same codec, that shows change most keenly."""
    chroma: Planes
    """The phases of both chromas, which for 4:2:0 are of half the size. A grey camera has none."""
    chroma_baseline: Planes

    @property
    def scale(self) -> int:
        return round(float(np.sqrt(len(self.luma))))

    def for_chroma(self, planes: Planes, name: str, scratch: Scratch) -> Planes:
        """`planes`, which are of the luma's size, at that of the chroma."""
        return planes if size_of(self.chroma) == size_of(planes) else halve(planes, name, scratch)

    def take(self, other: "Layer", share: Array) -> None:
        """Become `other` by `share`, which is a plane."""
        weight = share.astype(np.float32)[None]
        weights = weight, self.for_chroma(weight, "", Scratch())
        for index, (own, others) in enumerate(zip(self, other, strict=True)):
            mix(own, others, weights[index // 2])


def layer_of(snapshot: Snapshot, level: float, noise: float) -> Layer:
    scale = snapshot.frame.layout.width // snapshot.baseline.layout.width
    (luma, chroma), lows = _luma_and_chroma(snapshot.frame, level), _luma_and_chroma(snapshot.baseline, level)
    baseline, chroma_baseline = map(to_planes, lows)
    layer = Layer(
        _phases(luma, scale, size_of(baseline)),
        baseline,
        _phases(chroma, scale, size_of(chroma_baseline)),
        chroma_baseline,
    )
    _match_to_baseline(layer, noise)
    return layer


def _match_to_baseline(layer: Layer, noise: float) -> None:
    """A camera's two streams seldom have quite the same exposure and white balance, or even the same instant.

    Where the snapshot shows something else, such as a passer-by, it becomes its own baseline.
    """
    area = layer.luma.mean(0)
    expected = _as_filmed(layer, area)[None]
    is_same = shows_the_same(layer.baseline, expected, texture_of(area), noise, _CODING_SLACK)
    is_changed = cv2.dilate((~is_same).astype(np.float32), np.ones((3, 3)))[None]
    mix(layer.baseline, expected, is_changed)
    layer.luma[:] *= (layer.baseline.mean() + 1) / (area.mean() + 1)
    is_changed = layer.for_chroma(is_changed, "", Scratch())
    for phases, baseline in zip(parts(layer.chroma, 2), layer.chroma_baseline, strict=False):
        area = phases.mean(0)
        phases += (offset := np.median((baseline - area)[::7, ::7]))
        area += offset
        usual = cv2.blur(abs(area - cv2.blur(area, (5, 5))), (5, 5)) * 2 + _PLAIN_CHANGE
        is_other = cv2.dilate(
            (cv2.blur(abs(baseline - area), (3, 3)) > usual).astype(np.float32), np.ones((3, 3))
        )
        mix(baseline[None], area[None], np.maximum(is_changed, is_other))


def _as_filmed(layer: Layer, area: Array) -> Array:
    """The snapshot under the scaler, sharpening and tones that best explain its baseline."""
    scale = layer.scale
    middle = slice((scale - 1) // 2, scale // 2 + 1)
    centres = layer.luma.reshape(scale, scale, *area.shape)[middle, middle].mean((0, 1))
    blurred = [cv2.GaussianBlur(area, (0, 0), width) for width in (0.7, 1.5)]
    terms = np.array([area, centres, *blurred, blurred[1] ** 2 / 128, np.full_like(area, 128)])
    step = max(size_of(terms)) // _SAMPLES_ACROSS | 1
    known, wanted = (
        interior(each)[:, ::step, ::step].reshape(len(each), -1).astype(float)
        for each in (terms, layer.baseline)
    )
    factors = plain = np.eye(len(terms))[0]
    for _ in range(3):
        weighted = known / (9 + (wanted - factors @ known) ** 2)
        factors = np.linalg.solve(weighted @ known.T + np.eye(len(terms)), weighted @ wanted[0] + plain)
    return np.asarray(np.tensordot(factors.astype(np.float32), terms, 1))


def _luma_and_chroma(frame: VideoFrame, level: float) -> tuple[Array, Array]:
    planes, step = interior(split(frame, Scratch(), level)), 2 if frame.layout.format == "yuv420p" else 1
    return planes[:1], planes[1:, ::step, ::step]


def _phases(images: Array, scale: int, size: tuple[int, int]) -> Planes:
    """The 4:2:0 chroma of an odd frame does not fill its last blocks."""
    if any(missing := np.multiply(size, scale) - images.shape[1:]):
        images = np.pad(images, [(0, 0), *((0, count) for count in missing)], "edge")
    phases = Scratch().planes("", len(images) * scale**2, size)
    for index, (plane, row, column) in enumerate(np.ndindex(len(images), scale, scale)):
        to_planes(images[plane : plane + 1, row::scale, column::scale], phases[index : index + 1])
    return phases


@kernel
def mix(own: Planes, other: Planes, share: Planes) -> None:
    for y in range(own.shape[1]):
        for plane in range(len(own)):
            for x in range(0, width_of(own), LANES):
                value = at(own, plane, y, x)
                put(own, plane, y, x, value + at(share, 0, y, x) * (at(other, plane, y, x) - value))
        extend(own, y)
