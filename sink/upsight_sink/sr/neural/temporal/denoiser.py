"""Time as a denoiser: a Kalman filter for each pixel, carried along the motion.

The state is the merged frame and, per pixel, its variance as a share of one frame's. A tiny network
compares the prediction with the new frame and says how much variance the world has added. Where
that is much, the filter lets go of the past, which is what keeps ghosts away.
"""

from functools import cache, partial

import numpy as np

from upsight_common.degradation import Degradation
from upsight_sink.sr.arrays import Planes
from upsight_sink.sr.neural.network.features import even_noise_map, laplacian, pack_signed
from upsight_sink.sr.neural.network.tuning import tuned_network
from upsight_sink.sr.neural.network.weights import Conditioning, conditioning_for
from upsight_sink.sr.neural.planes import Scratch, at, extend, interior, over_rows, put, size_of, width_of
from upsight_sink.sr.neural.temporal.motion import predict
from upsight_sink.sr.noise import Noise
from upsight_sink.sr.runtime.jit import inline, kernel
from upsight_sink.sr.runtime.vectors import LANES, Vector, floats, magnitude, square_root
from upsight_sink.sr.runtime.workers import Workers

LEAST_NOISE = 1.5
"""Below this many grey levels, merging would blur more than it cleans."""

DRIFT = 0.002
"""The variance that every frame adds, so that the distant past fades even where nothing changes."""

# Texture inflates an estimate of noise, and a ghost costs more than grain, so the gate is told of less.
_WARINESS = 0.93


def gate_conditioning(noise: Noise) -> Conditioning:
    """The gate is the same for all degradation, and is filed under scale 2."""
    return conditioning_for(Degradation(2, 1.0), noise)


class TemporalDenoiser:
    def __init__(self, workers: Workers, scratch: Scratch | None = None) -> None:
        """Denoisers that take turns may share their `scratch`."""
        self._workers, self._scratch, self._history = workers, scratch or Scratch(), Scratch()
        self._state: Planes | None = None
        self.has_merged = False
        """Whether the last frame had any history."""

    def merge(self, frame: Planes, noise: Noise) -> tuple[Planes, Planes, Noise]:
        """The merged planes, their noise map (see `features.describe`), and the noise typically left."""
        size, scratch = size_of(frame), self._scratch
        state = self._history.planes("state", len(frame) + 1, size)
        earlier, self._state = self._state, state if noise.luma >= LEAST_NOISE else None
        self.has_merged = self._state is not None and earlier is state
        if not self.has_merged:
            if self._state is not None:
                state[:-1], state[-1] = frame, 1
            return frame, even_noise_map(noise.luma, size[1]), noise

        predicted, groups = self.compare(frame, noise.scaled(_WARINESS))
        noise_map = scratch.planes("noise map", 2, size)
        gate, change = tuned_network("gate", 2, gate_conditioning(noise)), scratch.planes("change", 1, size)
        update = partial(_update_rows, frame, predicted, change, float(noise.luma), state, noise_map)
        over_rows(self._workers, frame, 8, partial(gate.fill, groups, change), update)
        left = float(interior(noise_map)[0, ::7].mean()) / noise.luma
        return state[:-1], noise_map, noise.scaled(round(left * 25) / 25)

    def compare(self, frame: Planes, noise: Noise) -> tuple[Planes, Planes]:
        """The state as it is predicted for `frame`, and the groups that the gate reads."""
        assert self._state is not None
        predicted = predict(self._state, frame[:1], noise.as_white, self._scratch, self._workers)
        groups = self._scratch.planes("groups", 2, size_of(frame), np.int32)
        gains = 16 / noise.luma, 16 / max(noise.chroma, 1)
        over_rows(self._workers, frame, 1, partial(_describe_rows, frame, predicted, *gains, groups))
        return predicted, groups


@cache
def load_kernels() -> None:
    """Merging starts with the second frame, which should not wait for the compiler as the first does."""
    denoiser, frame = TemporalDenoiser(Workers(1)), Scratch().planes("frame", 1, (96, 96))
    for _ in range(2):
        denoiser.merge(frame, Noise(LEAST_NOISE))


@inline
def _innovation(frame: Planes, predicted: Planes, plane: int, y: int, x: int) -> Vector:
    return at(frame, plane, y, x) - at(predicted, plane, y, x) if plane < len(frame) else floats(0)


@kernel
def _describe_rows(
    frame: Planes, predicted: Planes, gain: float, chroma_gain: float, groups: Planes, start: int, stop: int
) -> None:
    for y in range(start, stop):
        for x in range(0, width_of(frame), LANES):
            luma = _innovation(frame, predicted, 0, y, x) * gain
            blue, red = _innovation(frame, predicted, 1, y, x), _innovation(frame, predicted, 2, y, x)
            put(
                groups,
                0,
                y,
                x,
                pack_signed(luma, magnitude(luma) - 14, blue * chroma_gain, red * chroma_gain),
            )
            across = magnitude(at(predicted, 0, y, x + 1) - at(predicted, 0, y, x - 1))
            down = magnitude(at(predicted, 0, y + 1, x) - at(predicted, 0, y - 1, x))
            edge, spread = (
                square_root((across + down) * gain) * 4 - 24,
                square_root(at(predicted, len(frame), y, x)),
            )
            moved = square_root(at(predicted, len(frame) + 1, y, x)) * 32 - 16
            # Each pixel's neighbourhood, smoothed, so that the first layer can begin to add up energies.
            around = laplacian(frame, 0, y, x) - laplacian(predicted, 0, y, x)
            smooth = magnitude(luma - around * (gain * 0.2)) * 2.5 - 16
            put(
                groups,
                1,
                y,
                x,
                pack_signed(edge, spread * 96 - 48, smooth, moved),
            )


@kernel
def _update_rows(
    frame: Planes,
    predicted: Planes,
    change: Planes,
    noise: float,
    state: Planes,
    noise_map: Planes,
    start: int,
    stop: int,
) -> None:
    count = len(frame)
    for y in range(start, stop):
        for x in range(0, width_of(frame), LANES):
            added = at(change, 0, y, x) * at(change, 0, y, x)
            kept = 1 / (at(predicted, count, y, x) + added + (1 + DRIFT))
            for plane in range(count):
                put(
                    state,
                    plane,
                    y,
                    x,
                    at(frame, plane, y, x) - _innovation(frame, predicted, plane, y, x) * kept,
                )
            put(state, count, y, x, 1 - kept)
            put(noise_map, 0, y, x, square_root(1 - kept) * noise)
            put(noise_map, 1, y, x, _innovation(frame, predicted, 0, y, x) * kept)
        extend(state, y)
