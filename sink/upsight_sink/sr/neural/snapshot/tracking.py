"""The last snapshot, and where each later frame finds itself in it."""

from dataclasses import replace

import cv2
import numpy as np

from upsight_common.degradation import Degradation
from upsight_common.images import Image, quantize
from upsight_sink.sr.arrays import Flow, Planes
from upsight_sink.sr.formats import like_output
from upsight_sink.sr.neural.colour import split
from upsight_sink.sr.neural.flow.kernels import NO_AFFINE, SearchImage, with_border
from upsight_sink.sr.neural.flow.pyramid import Level, neighbours
from upsight_sink.sr.neural.planes import Scratch, interior
from upsight_sink.sr.neural.reference.matching import blurred_for
from upsight_sink.sr.runtime.workers import Workers
from upsight_sink.sr.snapshot import Snapshot

_COARSEST = 1500
_FIRST_STEPS = np.array([(2, 0), (-2, 0), (0, 2), (0, -2)])
# Resampling costs the snapshot its finest detail, so motion must explain clearly more than standing still.
_FAVOUR = 0.85
# Grey levels, beyond the local contrast, that neither a codec nor a scaler explains.
_PLAIN_CHANGE = 6


class TrackedSnapshot:
    def __init__(self, snapshot: Snapshot, level: float, degradation: Degradation) -> None:
        scale, unit = float(degradation.scale), max(level, 1)
        luma, *chroma = interior(split(snapshot.frame, Scratch(), unit))
        baseline, gain = split(snapshot.baseline, Scratch(), unit), unit / level
        if not snapshot.is_same_instant:
            _correct(baseline, snapshot, unit)
        low_luma, *low_chroma = interior(baseline)
        if snapshot.frame.layout.format == "yuv420p":
            chroma, low_chroma = ([plane[::2, ::2] for plane in planes] for planes in (chroma, low_chroma))
        # A camera's two streams seldom have quite the same exposure and white balance.
        self.luma = SearchImage(_stored(luma), scale, gain * float((low_luma.mean() + 1) / (luma.mean() + 1)))
        self.chroma = [
            SearchImage(_stored(plane + (128 + low.mean() - plane.mean())), scale, gain)
            for plane, low in zip(chroma, low_chroma, strict=True)
        ]
        self.baseline = [
            SearchImage(_stored(plane), 1.0, gain) for plane in (low_luma, *(p + 128 for p in low_chroma))
        ]
        """The LR frame of its instant. Having been through the same codec, that shows change most keenly."""
        self._blurred = self.luma._replace(pixels=blurred_for(degradation, self.luma.pixels))
        self._flows: dict[int, Flow] = {}

    def track(self, luma: Planes, noise: float, scratch: Scratch, workers: Workers) -> Flow:
        """From this frame into the snapshot. Each level also tries its last flow, and so reaches far."""
        flow = None
        for level in reversed(Level(luma, self._blurred, noise, scratch, workers).pyramid(_COARSEST)):
            still = replace(neighbours(level.planes("still")), favour=_FAVOUR)
            if flow is None:
                proposals = [still, level.sweep(NO_AFFINE, _FIRST_STEPS)]
            else:
                proposals = [still, neighbours(level.enlarge("enlarged", flow), *[3] * (level.halvings > 0))]
            if level.halvings in self._flows:
                proposals.append(neighbours(self._flows[level.halvings]))
            flow = self._flows[level.halvings] = level.polish("tracked", proposals, 2, 2)
        assert flow is not None
        flow[:] = level.smooth("smoothed", level.refine("refined", flow, 3))
        return level.choose("final", [still, neighbours(flow)], 3)


def _correct(baseline: Planes, snapshot: Snapshot, unit: float) -> None:
    """Where the snapshot plainly shows something else, such as a passer-by, it is its own baseline."""
    shrunk = split(like_output(snapshot.frame, snapshot.baseline, 1), Scratch(), unit)
    shrunk[0] *= (baseline[0].mean() + 1) / (shrunk[0].mean() + 1)
    shrunk[1:] += (baseline[1:] - shrunk[1:]).mean((1, 2), keepdims=True)
    difference = cv2.blur(np.abs(shrunk - baseline).max(0), (3, 3))
    usual = cv2.blur(np.abs(shrunk[0] - cv2.blur(shrunk[0], (5, 5))), (5, 5)) + _PLAIN_CHANGE
    is_changed = cv2.dilate((difference > usual).astype(np.uint8), np.ones((5, 5)))
    np.copyto(baseline, shrunk, where=is_changed.astype(bool))


def _stored(plane: Image) -> Image:
    return with_border(quantize(plane))
