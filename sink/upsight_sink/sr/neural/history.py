"""Time as a denoiser: a Kalman filter for each pixel, carried along the motion.

The state is the merged frame and, per pixel, its variance as a share of one frame's. A tiny network
compares the prediction with the new frame and says how much variance the world has added. Where
that is much, the filter lets go of the past, which is what keeps ghosts away.
"""

from functools import cache, partial

import numpy as np

from upsight_common.degradation import Degradation
from upsight_common.images import Image
from upsight_sink.sr.neural.features import laplacian, pack_signed
from upsight_sink.sr.neural.motion import predict
from upsight_sink.sr.neural.network import Conditions, conditions, tuned_network
from upsight_sink.sr.neural.planes import Scratch, at, extend, interior, over_rows, put, size_of, width_of
from upsight_sink.sr.noise import Noise
from upsight_sink.sr.runtime.jit import inline, kernel
from upsight_sink.sr.runtime.vectors import LANES, Vector, floats, magnitude, square_root
from upsight_sink.sr.runtime.workers import Workers

LEAST_NOISE = 1.5
"""Below this many grey levels, merging would blur more than it cleans."""

DRIFT = 0.002
"""The variance that every frame adds, so that the distant past fades even where nothing changes."""


def gate_conditions(noise: Noise) -> Conditions:
    """The gate is the same for all degradation, and is filed under scale 2."""
    return conditions(Degradation(2, 1.0), noise)


class History:
    def __init__(self, workers: Workers) -> None:
        self._workers, self._scratch = workers, Scratch()
        self._state: Image | None = None
        self.has_merged = False
        """Whether the last frame had any history."""

    def merge(self, frame: Image, noise: Noise) -> tuple[Image, Image, Noise]:
        """The merged planes, their doubt (see `features.describe`), and the noise that is typically left."""
        size, scratch = size_of(frame), self._scratch
        doubt, state = scratch.planes("doubt", 2, size), scratch.planes("state", len(frame) + 1, size)
        earlier, self._state = self._state, state if noise.luma >= LEAST_NOISE else None
        self.has_merged = self._state is not None and earlier is state
        if not self.has_merged:
            doubt[0], doubt[1] = noise.luma, 0
            if self._state is not None:
                state[:-1], state[-1] = frame, 1
            return frame, doubt, noise

        predicted, groups = self.compare(frame, noise)
        gate, change = tuned_network("gate", 2, gate_conditions(noise)), scratch.planes("change", 1, size)
        update = partial(_update_rows, frame, predicted, change, float(noise.luma), state, doubt)
        over_rows(self._workers, frame, 8, partial(gate.fill, groups, change), update)
        left = float(interior(doubt)[0, ::7].mean()) / noise.luma
        return state[:-1], doubt, noise.scaled(round(left * 25) / 25)

    def compare(self, frame: Image, noise: Noise) -> tuple[Image, Image]:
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
    history, frame = History(Workers(1)), Scratch().planes("frame", 1, (96, 96))
    for _ in range(2):
        history.merge(frame, Noise(LEAST_NOISE))


@inline
def _surprise(frame: Image, predicted: Image, plane: int, y: int, x: int) -> Vector:
    return at(frame, plane, y, x) - at(predicted, plane, y, x) if plane < len(frame) else floats(0)


@kernel
def _describe_rows(
    frame: Image, predicted: Image, gain: float, chroma_gain: float, groups: Image, start: int, stop: int
) -> None:
    for y in range(start, stop):
        for x in range(0, width_of(frame), LANES):
            luma = _surprise(frame, predicted, 0, y, x) * gain
            blue, red = _surprise(frame, predicted, 1, y, x), _surprise(frame, predicted, 2, y, x)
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
    frame: Image,
    predicted: Image,
    change: Image,
    noise: float,
    state: Image,
    doubt: Image,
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
                    at(frame, plane, y, x) - _surprise(frame, predicted, plane, y, x) * kept,
                )
            put(state, count, y, x, 1 - kept)
            put(doubt, 0, y, x, square_root(1 - kept) * noise)
            put(doubt, 1, y, x, _surprise(frame, predicted, 0, y, x) * kept)
        extend(state, y)
