"""A camera's response, measured against a reference: one image cannot tell its lens from its scene.

It finds the filter that best turns the frame into the reference as the assumed camera would have seen it.
Noise in the frame, a poor match and detail that the reference lacks all make the camera look sharper than
it is, which is the harmless error. So a measurement counts only where it says that the camera is softer.
"""

from dataclasses import replace

import cv2
import numpy as np

from upsight_common.degradation import Degradation
from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.method import Observation
from upsight_sink.sr.neural.degradation.sharpening import (
    GRID,
    TERMS,
    basis,
    gaussian_coordinates,
    with_sharpness,
)
from upsight_sink.sr.neural.planes import interior

_BLOCK, _BLOCKS_ACROSS = 16, 9
_DCT = cv2.dct(np.eye(_BLOCK, dtype=np.float32), flags=cv2.DCT_ROWS).T
_RADII = np.hypot(*np.indices((_BLOCK, _BLOCK))).ravel() / (2 * _BLOCK)
# Below it is the light, and above it mostly noise and alias. In cycles per LR pixel.
_BAND = (_RADII > 0.04) & (_RADII < 0.42)
# Below this correlation, the two are mostly noise to each other, and the equations say nothing.
_LEAST_LIKENESS = 0.6
_RIDGE = np.diag([0, 1e-4, 3e-3, 2e-2])
_MEMORY = 0.9
_STEP = 0.0125


class Measurement:
    def __init__(self) -> None:
        self.response: Array | None = None
        """None until a reference has matched well enough."""

    def observe(self, luma: Planes, degraded: Planes, observation: Observation, noise: float) -> None:
        """`luma` was unsharpened as `observation` says; `degraded` is the reference under its Gaussian."""
        if (excess := _excess(luma, degraded, noise)) is not None:
            response = response_of(observation) + excess
            earlier = response if self.response is None else self.response
            self.response = response + _MEMORY * (earlier - response)

    def applied_to(self, observation: Observation) -> Observation:
        if self.response is None or self.response[0] >= response_of(observation)[0]:
            return observation
        response, scale = np.round(self.response / _STEP) * _STEP, observation.degradation.scale
        degradation = Degradation(
            scale, max(observation.degradation.blur, with_sharpness(response[0], scale).blur)
        )
        sharpening = response - gaussian_coordinates(degradation)
        sharpening[0] = max(sharpening[0], 0)  # Softer than the networks have seen is left soft.
        return replace(observation, degradation=degradation, sharpening=tuple(sharpening.tolist()))


def response_of(observation: Observation) -> Array:
    return np.asarray(gaussian_coordinates(observation.degradation) + (observation.sharpening or 0.0))


def _excess(luma: Planes, degraded: Planes, noise: float) -> Array | None:
    """The coordinates of the response that `luma` has beyond that of `degraded`."""
    if min(interior(luma).shape[1:]) < _BLOCK:
        return None
    # Weighting by frequency makes them steps between pixels, where all of the band counts alike.
    own, other = (_spectra(interior(planes)[0]) * (2 * np.pi * _RADII[_BAND]) for planes in (luma, degraded))
    shared, energy = (own * other).mean(1), (other * other).mean(1) + 1e-6
    missed = (own * own).mean(1) - np.maximum(shared, 0) ** 2 / energy
    weights = 1 / (missed + 4 + 2 * noise**2) ** 2
    cross, power, others = weights @ (own * other), weights @ (own * own), weights @ (other * other)
    if cross.sum() <= _LEAST_LIKENESS * np.sqrt(power.sum() * others.sum()):
        return None
    shapes = basis()[:, :: GRID // _BLOCK, :: GRID // _BLOCK].reshape(TERMS, -1)[:, _BAND]
    terms, shares = np.vstack([np.ones_like(cross), shapes]), np.maximum(cross, 0)
    ratios = np.log((power + 1e-12) / np.maximum(cross, 0.1 * power + 1e-12))
    weighted = terms * shares / shares.sum()
    return np.linalg.solve(weighted @ terms.T + _RIDGE, weighted @ ratios)[1:]


def _spectra(plane: Array) -> Array:
    """Of blocks spread over it: (blocks, frequencies in the band)."""
    down, across = (max((side - _BLOCK) // _BLOCKS_ACROSS + 1, _BLOCK // 2) for side in plane.shape)
    blocks = np.lib.stride_tricks.sliding_window_view(plane, (_BLOCK, _BLOCK))[::down, ::across]
    return np.asarray((_DCT @ blocks @ _DCT.T).reshape(-1, _BLOCK**2)[:, _BAND])
