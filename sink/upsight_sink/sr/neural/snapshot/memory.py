"""What a camera's snapshots have shown: the newest, and a mosaic of the background behind it."""

from functools import cache

import cv2
import numpy as np

from upsight_common.degradation import Degradation
from upsight_common.media.frame import VideoFrame
from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.neural.planes import Scratch, at, extend, interior, put, size_of, to_planes, width_of
from upsight_sink.sr.neural.snapshot.layer import Layer, layer_of, mix
from upsight_sink.sr.neural.snapshot.likeness import Likeness, likeness_of, shows_the_same, texture_of
from upsight_sink.sr.neural.snapshot.tracking import Tracker, camera_motion
from upsight_sink.sr.runtime.jit import kernel
from upsight_sink.sr.runtime.vectors import LANES, floats
from upsight_sink.sr.runtime.workers import Workers
from upsight_sink.sr.snapshot import Snapshot

# What stays for seven snapshots, such as a parked car, becomes the background.
_DECAY = 0.9
# In output pixels. Up to here, resampling a snapshot loses as much as following the camera gains.
_LEAST_MOTION = 0.3
_LEAST_MATCHED = 0.25
_MOST_EARLIER_SHARE = 0.4


def is_in_place(likeness: Likeness, scale: int) -> bool:
    return likeness.matched >= _LEAST_MATCHED and likeness.motion * scale < _LEAST_MOTION


class SceneMemory:
    """A layer's *support* counts, at each pixel, the snapshots that showed the same. Old ones count less."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self.layers: list[Layer] = []
        """The newest, then the background if there is one. Both are seen from where the newest was taken."""
        self._supports: list[Array] = []

    def add(self, newest: Layer, degradation: Degradation, noise: float) -> None:
        support = np.zeros_like(newest.baseline[0])
        if self.layers:
            likenesses = [likeness_of(newest.baseline, layer.baseline, noise) for layer in self.layers]
            is_fixed = any(is_in_place(likeness, newest.scale) for likeness in likenesses)
            if not is_fixed:
                self._follow(newest, degradation, noise)
            texture = texture_of(newest.baseline[0])
            for layer, earlier in zip(self.layers, self._supports, strict=True):
                _relight(layer, likeness_of(newest.baseline, layer.baseline, noise))
                earlier *= _DECAY
                support = np.maximum(
                    support, earlier * shows_the_same(newest.baseline, layer.baseline, texture, noise)
                )
            if is_fixed:
                _average(newest, self.layers[0], texture)
            self._fold(noise)
        self.layers.insert(0, newest)
        self._supports.insert(0, support + 1)

    def _fold(self, noise: float) -> None:
        """What no LR frame could tell from the background replaces it, so that no small print goes stale."""
        if len(self.layers) > 1:
            last, support = self.layers.pop(0), self._supports.pop(0)
            (background,), (old_support,) = self.layers, self._supports
            is_taken = shows_the_same(last.baseline, background.baseline, texture_of(last.baseline[0]), noise)
            is_taken |= support > old_support
            background.take(last, is_taken)
            np.maximum(old_support, support, out=old_support)

    def _follow(self, newest: Layer, degradation: Degradation, noise: float) -> None:
        """If the motion explains nothing, something has filled the view, and the layers stay for later."""
        trackers, scratch = [Tracker(layer, degradation, self._workers) for layer in self.layers], Scratch()
        flow = camera_motion(newest.baseline, trackers[0].track(newest.baseline, noise, scratch), scratch)
        moved = [tracker.warped(flow, Scratch()) for tracker in trackers]
        if likeness_of(newest.baseline, moved[0].baseline, noise).matched >= _LEAST_MATCHED:
            columns, rows = interior(flow) + np.indices(size_of(flow), np.float32)[::-1]
            supports = (
                cv2.remap(interior(each), columns, rows, cv2.INTER_NEAREST) for each in self._supports
            )
            self.layers, self._supports = moved, [to_planes(each[None])[0] for each in supports]


@cache
def load_kernels(scale: int) -> None:
    """For later frames and snapshots, which should not wait for the compiler as the first does."""
    memory, degradation = SceneMemory(Workers(1)), Degradation(scale, scale / 2)
    for seed in 0, 0, 1:
        high = np.random.default_rng(seed).integers(256, size=(64 * scale, 64 * scale), dtype=np.uint8)
        snapshot = Snapshot(VideoFrame.of(high), VideoFrame.of(degradation.shoot(high)))
        memory.add(layer_of(snapshot, 1.0, 0.0), degradation, 0.0)


def _relight(layer: Layer, likeness: Likeness) -> None:
    """One exposure for all, or the mosaic would have seams."""
    if likeness.matched >= _LEAST_MATCHED and abs(likeness.gain - 1) > 0.004:
        for planes in layer:
            planes *= likeness.gain


def _average(newest: Layer, last: Layer, texture: Array) -> None:
    """Where they differ by no more than noise and JPEG damage, at full size, that much is averaged away."""
    _squared_difference(newest.luma, last.luma, squares := np.empty_like(newest.baseline))
    mismatch = cv2.blur(squares[0], (3, 3))
    # JPEG damage grows with texture, but only so far.
    allowance = np.sqrt(np.minimum(texture, 100)) + 2
    usual = allowance * np.median(interior(mismatch / allowance)[::7, ::7]) + 0.1
    share = np.clip(2.5 - cv2.dilate(mismatch / usual, np.ones((3, 3))), 0, 1)[None] * _MOST_EARLIER_SHARE
    mix(newest.luma, last.luma, share)


@kernel
def _squared_difference(first: Planes, second: Planes, out: Planes) -> None:
    """Its mean over the phases."""
    for y in range(out.shape[1]):
        for x in range(0, width_of(out), LANES):
            squares = floats(0)
            for phase in range(len(first)):
                difference = at(first, phase, y, x) - at(second, phase, y, x)
                squares += difference * difference
            put(out, 0, y, x, squares / len(first))
        extend(out, y)
