"""A frame's luma at output resolution: which network paints it, how often, and what stands in for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from upsight_common.images import Image
from upsight_sink.sr.neural import features
from upsight_sink.sr.neural.network import Conditions, tuned_network
from upsight_sink.sr.neural.planes import Scratch, interior, over_rows
from upsight_sink.sr.neural.rendering import Rendering, render
from upsight_sink.sr.neural.transfer import CANDIDATES, WEIGHT_UNIT, Candidate, with_candidates
from upsight_sink.sr.noise import Noise
from upsight_sink.sr.runtime.workers import Workers

Axes = tuple[int, ...]
"""0 is up and down, 1 is sideways."""

# The mixed network counts in full where its candidates' weights, averaged over this window, reach a half.
_USE_WINDOW, _USE_GAIN = np.full(5, 0.2), 2.0


@dataclass(frozen=True)
class View:
    """A frame as the networks meet it, merged with those before it."""

    planes: Image
    doubt: Image
    noise: Noise
    groups: Image
    """With room for the candidates', if the frame has references."""
    taps: Image
    told: Conditions

    @property
    def luma(self) -> Image:
        return self.planes[:1]


@dataclass(frozen=True)
class Brush:
    network: str
    mirrorings: tuple[Axes, ...] = ()
    """The frame is also restored flipped along each of these, and the results are averaged."""


class Painter:
    def __init__(self, scale: int, workers: Workers, device: str) -> None:
        self._scale, self._workers, self._device = scale, workers, device
        self._scratches: dict[Axes, Scratch] = {}

    def paint(self, brush: Brush, view: View, candidates: Sequence[Candidate]) -> Image:
        """The outputs of the luma's `Rendering`."""
        scale, workers = self._scale, self._workers
        network = tuned_network(brush.network, scale, view.told, self._device)

        def paint_flipped(axes: Axes) -> Image:
            scratch = self._scratches.setdefault(axes, Scratch())
            own, offers = self._flipped(view, candidates, axes) if axes else (view, candidates)
            groups = with_candidates(own.groups, own.luma, offers, workers)[features.LUMA]
            rendering = Rendering(network, groups, own.luma, view.taps, offers, scratch)
            return render([rendering], workers)[0]

        total, *flipped = workers.map(paint_flipped, ((), *brush.mirrorings))

        def average(start: int, stop: int) -> None:
            rows = _blocks(total, scale)[..., start:stop, :]
            for axes, outputs in zip(brush.mirrorings, flipped, strict=True):
                rows += _mirror(outputs, axes, scale)[..., start:stop, :]
            rows /= 1 + len(flipped)

        if flipped:
            over_rows(workers, total, len(total), average)
        return total

    def fall_back(self, outputs: Image, alone: Image) -> None:
        """Put the phases `alone` in place of those of `outputs` wherever these used no reference."""
        reach = len(_USE_WINDOW) // 2

        def mix(start: int, stop: int) -> None:
            top = max(start - reach, 0)
            use = cv2.sepFilter2D(use_of(outputs[:, top : stop + reach]), -1, _USE_WINDOW, _USE_WINDOW)
            mixed, single = (interior(planes)[: len(alone), start:stop] for planes in (outputs, alone))
            mixed -= single
            mixed *= np.clip(use[start - top : stop - top] * _USE_GAIN, 0, 1)
            mixed += single

        over_rows(self._workers, outputs, len(alone), mix)

    def _flipped(
        self, view: View, candidates: Sequence[Candidate], axes: Axes
    ) -> tuple[View, list[Candidate]]:
        def flip(planes: Image, scale: int = 1) -> Image:
            return np.ascontiguousarray(_mirror(planes, axes, scale)).reshape(planes.shape)

        luma, room = flip(view.luma), len(view.groups) - features.FRAME_GROUPS
        groups = features.describe(luma, flip(view.doubt), self._scratches[axes], self._workers, room)
        offers = [Candidate(flip(each.detail, self._scale), flip(each.seen)) for each in candidates]
        return replace(view, planes=luma, groups=groups), offers


def use_of(outputs: Image) -> Image:
    """The weight that a mixed rendering gave its candidates together, at each low pixel."""
    phases = len(outputs) // (1 + CANDIDATES)
    return np.asarray(interior(outputs)[phases:].sum(0) * (WEIGHT_UNIT / phases))


def _blocks(phases: Image, scale: int) -> Image:
    return phases.reshape(-1, scale, scale, *phases.shape[1:])


def _mirror(phases: Image, axes: Axes, scale: int) -> Image:
    """A view of their blocks, flipped as the image that they make would be."""
    return np.flip(_blocks(phases, scale), tuple(side + axis for axis in axes for side in (1, 3)))
