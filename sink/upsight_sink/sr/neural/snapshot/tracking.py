"""Where each frame of a moving camera finds itself in a layer, and the layer as it is seen from there."""

from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np

from upsight_common.degradation import Degradation
from upsight_common.images import quantize
from upsight_sink.sr.arrays import Array, Flow, Planes
from upsight_sink.sr.neural.flow.kernels import NO_AFFINE, SearchImage, add_affine, with_border
from upsight_sink.sr.neural.flow.pyramid import Level, neighbours
from upsight_sink.sr.neural.planes import Scratch, interior, parts, size_of
from upsight_sink.sr.neural.reference.matching import blurred_for
from upsight_sink.sr.neural.reference.transfer import warp
from upsight_sink.sr.neural.snapshot.layer import Layer
from upsight_sink.sr.runtime.workers import Workers

_COARSEST = 1500
_FIRST_STEPS = np.array([(2, 0), (-2, 0), (0, 2), (0, -2)])
# Resampling costs the snapshot its finest detail, so motion must explain clearly more than standing still.
_FAVOUR = 0.85
_SAMPLES_ACROSS = 40
_NEUTRAL = 128


class Tracker:
    """Of one layer, which must not change meanwhile. On a fixed camera it holds nothing."""

    def __init__(self, layer: Layer, degradation: Degradation, workers: Workers) -> None:
        self._layer, self._degradation, self._workers = layer, degradation, workers
        self._flows: dict[int, Flow] = {}

    def track(self, luma: Planes, noise: float, scratch: Scratch) -> Flow:
        """From this frame into the layer. Each level also tries its last flow, and so reaches far."""
        gain = float(
            (interior(luma)[0, ::9].mean() + 1) / (interior(self._layer.baseline)[0, ::9].mean() + 1)
        )
        finest, flow = Level(luma, self._blurred, noise, scratch, self._workers).with_gain(gain), None
        for level in reversed(finest.pyramid(_COARSEST)):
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

    def warped(self, flow: Flow, scratch: Scratch) -> Layer:
        layer = self._layer
        moved = Layer(*(scratch.planes(n, len(p), size_of(p)) for n, p in layer._asdict().items()))
        if (chroma_flow := layer.for_chroma(flow, "chroma flow", scratch)) is not flow:
            chroma_flow /= 2
        for index, (images, planes) in enumerate(zip(self._images, moved, strict=True)):
            for image, phases in zip(images, parts(planes, len(images) or 1), strict=False):
                warp(image, chroma_flow if index >= 2 else flow, phases, self._workers)
        moved.chroma[:] -= _NEUTRAL
        moved.chroma_baseline[:] -= _NEUTRAL
        return moved

    @cached_property
    def _images(self) -> list[list[SearchImage]]:
        ratios, offsets = (self._layer.scale, 1) * 2, (0, 0, _NEUTRAL, _NEUTRAL)
        return [_search_images(*each) for each in zip(self._layer, ratios, offsets, strict=True)]

    @cached_property
    def _blurred(self) -> SearchImage:
        (luma,) = self._images[0]
        return luma._replace(pixels=blurred_for(self._degradation, luma.pixels))


def camera_motion(luma: Planes, flow: Flow, scratch: Scratch) -> Flow:
    """The affine flow that most of the frame's edges follow, which leaves out those of passers-by."""
    step, plane = max(size_of(flow)) // _SAMPLES_ACROSS + 1, interior(luma)[0]
    rows, columns = np.mgrid[1 : len(plane) : step, 1 : plane.shape[1] : step].reshape(2, -1)
    here = plane[rows, columns]
    edges = np.minimum(abs(here - plane[rows - 1, columns]), abs(here - plane[rows, columns - 1]))
    rows, columns = (each[np.argsort(edges)[2 * len(edges) // 3 :]] for each in (rows, columns))
    places, affine = np.column_stack([columns, rows]).astype(np.float32), None
    if len(places) >= 3:
        ends = places + interior(flow)[:, rows, columns].T
        affine = cv2.estimateAffine2D(places, ends, ransacReprojThreshold=0.3, maxIters=100)[0]
    still, motion = (scratch.planes(name, 2, size_of(flow)) for name in ("no motion", "camera motion"))
    add_affine(still, NO_AFFINE if affine is None else (affine - np.eye(2, 3)).astype(np.float32), motion)
    return motion


def _search_images(phases: Planes, scale: int, offset: float) -> list[SearchImage]:
    height, width = size_of(phases)
    blocks: Array = quantize(interior(phases) + offset).reshape(-1, scale, scale, height, width)
    images = blocks.transpose(0, 3, 1, 4, 2).reshape(-1, height * scale, width * scale)
    return [SearchImage(with_border(image), float(scale), 1.0) for image in images]
