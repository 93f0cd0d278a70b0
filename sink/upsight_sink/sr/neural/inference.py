"""A frame's luma at output resolution: what the networks are given, and their self-ensemble."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from upsight_common.degradation import Degradation
from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.method import Observation
from upsight_sink.sr.neural.degradation.sharpening import RADIUS, Coordinates, unsharpen
from upsight_sink.sr.neural.linear import upscaler_taps
from upsight_sink.sr.neural.network import features
from upsight_sink.sr.neural.network.tuning import tuned_network
from upsight_sink.sr.neural.network.weights import Conditioning, arranged_layers, conditioning_for
from upsight_sink.sr.neural.planes import Scratch, interior, over_rows, size_of
from upsight_sink.sr.neural.preset import Axes, Model
from upsight_sink.sr.neural.reconstruction import Reconstruction, reconstruct
from upsight_sink.sr.neural.reference.transfer import (
    CANDIDATES,
    WEIGHT_UNIT,
    Candidate,
    groups_per_candidate,
    with_candidates,
)
from upsight_sink.sr.neural.region import Region
from upsight_sink.sr.noise import Noise
from upsight_sink.sr.runtime.workers import Workers

# The mixed network counts in full where its candidates' weights, averaged over this window, reach a half.
_USE_WINDOW, _USE_GAIN = np.full(5, 0.2), 2.0
_SHARPENING_UNITS = 4.0, 10.0, 20.0


@dataclass(frozen=True)
class NetworkInput:
    """A frame as the networks meet it, merged with those before it."""

    planes: Planes
    noise_map: Planes
    noise: Noise
    groups: Planes
    """With room for the candidates', if the frame has references."""
    region: Region
    """What is to be restored. Beyond its reach, the planes and groups are those of earlier frames."""
    taps: Array
    conditioning: Conditioning
    """It goes on with the rest of the estimate, for the networks that have learned how that errs."""
    mixed_conditioning: Conditioning
    """A reference can replace what a codec has lost, so its network is told of all the error."""

    @property
    def luma(self) -> Planes:
        return self.planes[:1]


def network_input(
    planes: Planes,
    noise_map: Planes,
    noise: Noise,
    observation: Observation,
    scratch: Scratch,
    workers: Workers,
    region: Region | None = None,
) -> NetworkInput:
    """From what the temporal denoiser gives."""
    degradation, region = observation.degradation, region or Region.whole(size_of(planes))
    if observation.sharpening:
        planes, noise_map, noise = unsharpen(
            planes, noise_map, noise, observation.sharpening, scratch, workers, region
        )
    room = CANDIDATES * groups_per_candidate(degradation.scale) if observation.references else 0
    groups = features.describe(planes, noise_map, scratch, workers, room, region)
    tuning = _tuning(degradation, noise, observation.sharpening, observation.uncertainty)
    return NetworkInput(planes, noise_map, noise, groups, region, *tuning)


@lru_cache(256)
def _tuning(
    degradation: Degradation, noise: Noise, sharpening: Coordinates, uncertainty: Coordinates
) -> tuple[Array, Conditioning, Conditioning]:
    # The luma networks have only ever seen grey cameras.
    grey = replace(noise, chroma=0.0, chroma_grain=0.0, qp=None)
    coded = replace(grey, compression=max(grey.compression, grey.coding_error))
    estimate = (
        *np.multiply(sharpening or 0.0, _SHARPENING_UNITS).tolist(),
        2 * noise.coding_error,
        *np.multiply(uncertainty or 0.0, _SHARPENING_UNITS).tolist(),
        *((0.0, 0.0) if noise.qp is None else (1.0, min(max((noise.qp - 27) / 7, -2.0), 2.5))),
    )
    single, mixed = ((*conditioning_for(degradation, each), *estimate) for each in (grey, coded))
    return upscaler_taps(degradation, noise.as_white), single, mixed


def reach_of(network: str, scale: int) -> int:
    """How far a pixel's output looks: through the layers, the features and the correction of sharpening."""
    return len(arranged_layers(network, scale).channels) + RADIUS


class Inference:
    def __init__(self, scale: int, workers: Workers, device: str) -> None:
        self._scale, self._workers, self._device = scale, workers, device
        self._scratches: dict[Axes, Scratch] = defaultdict(Scratch)

    def infer(
        self,
        model: Model,
        inputs: NetworkInput,
        candidates: Sequence[Candidate],
        corrected: Region | None = None,
    ) -> Planes:
        """The outputs of the luma's `Reconstruction`."""
        scale, workers = self._scale, self._workers
        conditioning = inputs.mixed_conditioning if candidates else inputs.conditioning
        network = tuned_network(model.network, scale, conditioning, self._device)

        def infer_flipped(axes: Axes) -> Planes:
            scratch = self._scratches[axes]
            own, details = self._flipped(inputs, candidates, axes) if axes else (inputs, candidates)
            groups = with_candidates(own.groups, own.luma, details, workers)[features.LUMA]
            regions = own.region, corrected.flipped(axes) if corrected else own.region
            reconstruction = Reconstruction(
                network, groups, own.luma, inputs.taps, details, scratch, *regions
            )
            return reconstruct(reconstruction, workers)

        total, *flipped = workers.map(infer_flipped, ((), *model.flips))

        def average(start: int, stop: int) -> None:
            rows = _blocks(total, scale)[..., start:stop, :]
            for axes, outputs in zip(model.flips, flipped, strict=True):
                rows += _mirror(outputs, axes, scale)[..., start:stop, :]
            rows /= 1 + len(flipped)

        if flipped:
            over_rows(workers, total, len(total), average)
        return total

    def fall_back(self, outputs: Planes, alone: Planes) -> None:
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
        self, inputs: NetworkInput, candidates: Sequence[Candidate], axes: Axes
    ) -> tuple[NetworkInput, list[Candidate]]:
        def flip(planes: Planes, scale: int = 1) -> Planes:
            return np.ascontiguousarray(_mirror(planes, axes, scale)).reshape(planes.shape)

        luma, room = flip(inputs.luma), len(inputs.groups) - features.FRAME_GROUPS
        groups = features.describe(luma, flip(inputs.noise_map), self._scratches[axes], self._workers, room)
        details = [Candidate(flip(each.detail, self._scale), flip(each.degraded)) for each in candidates]
        return replace(inputs, planes=luma, groups=groups, region=inputs.region.flipped(axes)), details


def use_of(outputs: Planes) -> Array:
    """The weight that a mixed network gave its candidates together, at each low pixel."""
    phases = len(outputs) // (1 + CANDIDATES)
    use: Array = outputs[phases:].sum(0)
    use *= WEIGHT_UNIT / phases
    return interior(use)


def _blocks(phases: Planes, scale: int) -> Array:
    return phases.reshape(-1, scale, scale, *phases.shape[1:])


def _mirror(phases: Planes, axes: Axes, scale: int) -> Array:
    """A view of their blocks, flipped as the image that they make would be."""
    return np.flip(_blocks(phases, scale), tuple(side + axis for axis in axes for side in (1, 3)))
