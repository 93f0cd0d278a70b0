"""Examples for the networks that restore undeclared cameras. They learn with the estimator's real errors."""

from dataclasses import replace

import cv2
import numpy as np

from training.cameras import Camera, Encoder
from training.examples import (
    WORKERS,
    Example,
    as_delivered,
    beyond_linear,
    phases_of,
    planes_of,
    with_reference,
)
from training.footage import Footage
from training.stereo import Scenes
from upsight_common.degradation import Degradation
from upsight_common.images import Image
from upsight_common.media.frame import VideoFrame
from upsight_sink.sr.method import Observation
from upsight_sink.sr.neural.colour import split
from upsight_sink.sr.neural.deblocking import deblocking_input
from upsight_sink.sr.neural.degradation.estimator import DegradationEstimator
from upsight_sink.sr.neural.inference import network_input
from upsight_sink.sr.neural.network import features
from upsight_sink.sr.neural.pipeline import Neural
from upsight_sink.sr.neural.planes import Scratch, interior, signed_bytes
from upsight_sink.sr.neural.preset import LIVE
from upsight_sink.sr.neural.temporal.denoiser import LEAST_NOISE, TemporalDenoiser
from upsight_sink.sr.noise import Noise
from upsight_sink.sr.runtime.device import CPU

# Several of the estimator's tiles, within what the photographs hold.
_SIDES = {2: 128, 3: 96, 4: 80}


def still_example(rng: np.random.Generator, footage: Footage, scale: int) -> Example:
    colour = rng.random() < 0.7
    if rng.random() < 0.2:
        camera = Camera.draw(rng, scale, colour, clean=0.2, grainy=0.35, jpeg=0.15)
    else:
        camera = Camera.draw(rng, scale, colour, clean=0.8, grainy=0.5, jpeg=0.12).with_real_optics(rng)
    if rng.random() < 0.06:
        camera = camera.with_encoder(rng)
    return _example(rng, camera, footage.draw(rng, _SIDES[scale] * scale, 1, colour))


def coded_example(rng: np.random.Generator, footage: Footage, scale: int) -> Example:
    """Mostly a substream: a camera's main stream, shrunk and encoded."""
    colour = rng.random() < 0.75
    camera = _coding_camera(rng, scale, colour)
    count = int(rng.choice((1, 3, 5, 8))) if camera.noise.luma < 3 else int(rng.integers(1, 11))
    return _example(rng, camera, footage.draw(rng, _SIDES[scale] * scale, count, colour, soft=0.35, wide=0.5))


def still_or_coded_example(rng: np.random.Generator, footage: Footage, scale: int) -> Example:
    return (coded_example if rng.random() < 0.35 else still_example)(rng, footage, scale)


def coded_pair_example(rng: np.random.Generator, scenes: Scenes, scale: int) -> Example:
    """Both views pan together, and the reference is mostly video too."""
    camera, (truth, reference) = _coding_camera(rng, scale, False), scenes.draw(rng, rng.random() < 0.35)
    step, count = rng.normal(0, 4, 2) * (rng.random() < 0.7), int(rng.choice((1, 3, 4)))

    def panned(view: Image) -> list[Image]:
        return [np.roll(view, np.rint(step * age).astype(int), (0, 1)) for age in reversed(range(count))]

    if rng.random() < 0.8:
        *_, last = Encoder.draw(rng).transcode(panned(reference.pixels))
        reference = replace(reference, image=last)
    frames = camera.film(rng, panned(truth))[0]
    observation = replace(_observation(rng, frames, scale), references=(reference,))
    observation = Neural(LIVE, scale, WORKERS, CPU).refine(observation)
    return with_reference(truth, _merged(frames, observation.noise)[1], observation)


def deblocking_example(rng: np.random.Generator, footage: Footage, scale: int) -> Example:
    colour = rng.random() < 0.75
    camera = Camera(Degradation(1, 0), Noise.white(rng.uniform(0, 3) * (rng.random() < 0.4), colour))
    if rng.random() < 0.1:
        camera = replace(camera, quality=int(rng.integers(15, 90)))
    else:
        camera = replace(camera, encoder=replace(Encoder.draw(rng), crf=rng.triangular(10, 29, 48)))
    truths = footage.draw(rng, _SIDES[scale], int(rng.choice((1, 3, 5, 8))), colour, soft=0.45)
    frames = camera.film(rng, truths)[0]
    frame, noise = frames[-1], _observation(rng, frames, scale).noise
    inputs = deblocking_input(Observation(frame, 1.0, camera.degradation, noise), Scratch(), WORKERS)
    error = _luma(truths[-1], frame) - interior(inputs.luma)
    return Example(signed_bytes(inputs.groups[features.LUMA]), inputs.conditioning, error, error)


def _coding_camera(rng: np.random.Generator, scale: int, colour: bool) -> Camera:
    camera = Camera.draw(rng, scale, colour, clean=0.72, grainy=0.3, jpeg=1)
    if rng.random() < 0.3:
        camera = replace(camera, noise=Noise.white(rng.uniform(0, 3), colour))
    if rng.random() < 0.93:
        camera = camera.with_real_optics(rng, scaler_alone=0.75)
    return camera.with_encoder(rng) if rng.random() < 0.88 else camera


def _observation(rng: np.random.Generator, frames: list[VideoFrame], scale: int) -> Observation:
    """Half of the time the decoder tells its quantisers, roughly as it would in a longer stream."""
    frame = as_delivered(rng, frames[rng.integers(len(frames))])
    known = [each.qp + rng.uniform(-1, 3) for each in frames if each.qp is not None]
    qp = min(known) if known and rng.random() < 0.5 else None
    found = DegradationEstimator(scale, WORKERS).estimate(replace(frame, qp=qp), 1.0)
    camera = Degradation(scale, found.blur), found.noise
    return Observation(frames[-1], 1.0, *camera, (), found.sharpening, found.uncertainty)


def _merged(frames: list[VideoFrame], noise: Noise) -> tuple[Image, tuple[Image, Image, Noise]]:
    """The last frame's planes, and what the temporal denoiser makes of them."""
    scratch, denoiser = Scratch(), TemporalDenoiser(WORKERS)
    for frame in frames if noise.luma >= LEAST_NOISE else frames[-1:]:
        merged = denoiser.merge(planes := split(frame, scratch), noise)
    return planes, merged


def _example(rng: np.random.Generator, camera: Camera, truths: list[Image]) -> Example:
    scale, frames = camera.degradation.scale, camera.film(rng, truths)[0]
    observation = _observation(rng, frames, scale)
    planes, merged = _merged(frames, observation.noise)
    inputs, truth = network_input(*merged, observation, Scratch(), WORKERS), _luma(truths[-1], frames[-1])
    bicubic = cv2.resize(interior(planes)[0], truth.shape[::-1], interpolation=cv2.INTER_CUBIC)
    return Example(
        signed_bytes(inputs.groups[features.LUMA]),
        inputs.conditioning,
        beyond_linear(truth[None], inputs.luma, inputs.taps),
        np.sqrt(np.square(phases_of((bicubic - truth)[None], scale)).mean(0, keepdims=True)),
    )


def _luma(truth: Image, frame: VideoFrame) -> Image:
    assert frame.layout.format != "yuv420p" or frame.layout.colour.matrix == "bt601"
    return interior(planes_of(truth))[0]
