"""What a network is shown and what it should answer, made by the kernels that later run it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from training.cameras import Camera
from training.footage import Footage
from training.images import Images
from training.motion import earlier_frames
from training.stereo import Scenes
from upsight_common.images import Image
from upsight_common.media.frame import Layout, VideoFrame
from upsight_sink.sr.method import Observation
from upsight_sink.sr.neural.colour import split
from upsight_sink.sr.neural.degradation.estimator import (
    CAMERA_VALUES,
    TILE,
    neutral_conditioning,
)
from upsight_sink.sr.neural.degradation.sharpening import GRID
from upsight_sink.sr.neural.inference import network_input
from upsight_sink.sr.neural.linear import subtract_upscaled, upscaler_taps
from upsight_sink.sr.neural.network import features
from upsight_sink.sr.neural.network.weights import Conditioning, conditioning_for
from upsight_sink.sr.neural.planes import Scratch, interior, signed_bytes, to_planes
from upsight_sink.sr.neural.preset import LIVE
from upsight_sink.sr.neural.reference.aligner import ReferenceAligner
from upsight_sink.sr.neural.reference.contradiction import drop_contradicted
from upsight_sink.sr.neural.reference.transfer import with_candidates
from upsight_sink.sr.neural.temporal.denoiser import LEAST_NOISE, TemporalDenoiser, gate_conditioning
from upsight_sink.sr.noise import Noise
from upsight_sink.sr.runtime.workers import Workers

CROP = 40
_VIDEO_SIDE = 64
WORKERS = Workers(1)


@dataclass(frozen=True)
class Example:
    """All arrays are (channels, height, width) at low resolution."""

    features: Image
    conditioning: Conditioning
    target: Image
    details: Image | None = None


def planes_of(image: Image) -> Image:
    height, width = image.shape[:2]
    # Floats too, which no format holds in colour.
    return split(
        VideoFrame((image,), Layout(width, height, "gray8" if image.ndim == 2 else "bgr8")), Scratch()
    )


def phases_of(high: Image, scale: int) -> Image:
    """(planes, height, width) at output resolution to their phases."""
    count, height, width = high.shape[0], high.shape[1] // scale, high.shape[2] // scale
    return (
        high.reshape(count, height, scale, width, scale).transpose(0, 2, 4, 1, 3).reshape(-1, height, width)
    )


def beyond_linear(truth: Image, low: Image, taps: Image) -> Image:
    """What U leaves to be found: `truth` less U of the planes `low`, as phases."""
    phases = to_planes(phases_of(truth, len(taps)))
    subtract_upscaled(phases, low, taps, WORKERS)
    return interior(phases)


def _denoiser(rng: np.random.Generator, camera: Camera, truth: Image) -> TemporalDenoiser:
    denoiser = TemporalDenoiser(WORKERS)
    for earlier in earlier_frames(rng, truth, int(rng.integers(1, rng.choice((6, 24))))):
        denoiser.merge(
            planes_of(
                camera.shoot(rng, earlier),
            ),
            camera.noise,
        )
    return denoiser


def observe(
    rng: np.random.Generator, camera: Camera, truth: Image, video: float = 0.35
) -> tuple[Image, Image, Noise]:
    """(planes, noise map, noise) of a frame. The share `video` of noisy ones is merged with earlier ones."""
    is_video = camera.noise.luma >= LEAST_NOISE and rng.random() < video
    denoiser = _denoiser(rng, camera, truth) if is_video else TemporalDenoiser(WORKERS)
    return denoiser.merge(
        planes_of(
            camera.shoot(rng, truth),
        ),
        camera.noise,
    )


def _noisy_camera(rng: np.random.Generator, scale: int, colour: bool) -> Camera:
    """Few compress, since the video of an undeclared camera that does has its own network."""
    while (camera := Camera.draw(rng, scale, colour, clean=0, jpeg=0.1)).noise.luma < LEAST_NOISE:
        pass
    return camera


def luma_example(rng: np.random.Generator, images: Images, scale: int, video: float) -> Example:
    camera = _noisy_camera(rng, scale, colour=False) if video == 1 else Camera.draw(rng, scale, colour=False)
    side = scale * (_VIDEO_SIDE if video == 1 else CROP)
    truth = images.draw(rng, side, side, colour=False)
    if rng.random() < 0.06:
        truth = cv2.GaussianBlur(truth, (0, 0), rng.uniform(0.4, 1.2))  # Not every scene is in focus.
    frame, noise_map, noise = observe(rng, camera, truth, video)
    target = beyond_linear(truth[None], frame, upscaler_taps(camera.degradation, noise.as_white))
    return Example(
        signed_bytes(features.describe(frame, noise_map, Scratch(), WORKERS)[features.LUMA]),
        conditioning_for(camera.degradation, noise),
        target,
    )


def chroma_example(rng: np.random.Generator, images: Images, scale: int) -> Example:
    camera = Camera.draw(rng, scale, colour=True, clean=0.15)
    truth = images.draw(rng, CROP * scale, CROP * scale, colour=True)
    frame, noise_map, noise = observe(rng, camera, truth)
    taps = upscaler_taps(camera.degradation, noise.chroma_as_white)
    target = beyond_linear(interior(planes_of(truth))[1:], frame[1:], taps)
    return Example(
        signed_bytes(features.describe(frame, noise_map, Scratch(), WORKERS)),
        conditioning_for(camera.degradation, noise),
        target,
    )


def mixed_example(rng: np.random.Generator, scenes: Scenes, scale: int) -> Example:
    camera = Camera.draw(rng, scale, colour=False, clean=0.55)
    truth, reference = scenes.draw(rng, with_depth=rng.random() < 0.55)
    observation = Observation(VideoFrame.of(truth), 1.0, camera.degradation, camera.noise, (reference,))
    return with_reference(truth, observe(rng, camera, truth), observation)


def with_reference(truth: Image, merged: tuple[Image, Image, Noise], observation: Observation) -> Example:
    inputs, aligner = (
        network_input(*merged, observation, Scratch(), WORKERS),
        ReferenceAligner(LIVE, WORKERS, realign=False),
    )
    (reference,) = observation.references
    candidates = aligner.align(
        inputs.luma, reference, observation.degradation, inputs.noise.luma, inputs.taps
    ).candidates
    drop_contradicted(candidates, inputs.luma, LIVE.thresholds.slack_for(inputs.noise), Scratch())
    groups = with_candidates(inputs.groups, inputs.luma, candidates, WORKERS)
    details = np.concatenate([interior(candidate.detail) for candidate in candidates])
    target = beyond_linear(truth[None], inputs.luma, inputs.taps)
    return Example(signed_bytes(groups[features.LUMA]), inputs.mixed_conditioning, target, details)


def _filmed(
    rng: np.random.Generator, footage: Footage, camera: Camera, side: int, colour: bool
) -> tuple[Image, list[VideoFrame], Noise]:
    """The truth, and what `Camera.film` makes of it."""
    count = int(rng.choice((1, 3, 5, 8))) if camera.encoder else 1
    truths = footage.draw(rng, side * camera.degradation.scale, count, colour)
    return truths[-1], *camera.film(rng, truths)


def filmed_blind(
    rng: np.random.Generator, footage: Footage, scale: int, side: int
) -> tuple[Image, VideoFrame, Camera, Noise]:
    """The truth, the frame of any camera in any form that it may arrive in, that camera, and its noise."""
    colour, is_gaussian = rng.random() < 0.55, rng.random() < 0.35
    camera = Camera.draw(rng, scale, colour, clean=0.25 if is_gaussian else 0.6, grainy=0.4, jpeg=0.2)
    if not is_gaussian:
        camera = camera.with_real_optics(rng)
    if rng.random() < (0.1 if is_gaussian else 0.35):
        camera = camera.with_encoder(rng)
    truth, (*_, frame), noise = _filmed(rng, footage, camera, side, colour)
    return truth, as_delivered(rng, frame), camera, noise


def as_delivered(rng: np.random.Generator, frame: VideoFrame) -> VideoFrame:
    """Decoded video comes as it is, or as BGR with its chroma repeated or interpolated."""
    if frame.layout.format != "yuv420p" or rng.random() < 0.5:
        return frame
    luma, *chroma = frame.planes
    repeated = cv2.cvtColorTwoPlane(np.ascontiguousarray(luma), cv2.merge(chroma), cv2.COLOR_YUV2BGR_NV12)
    return VideoFrame.of(repeated if rng.random() < 0.6 else frame.to_image())


def camera_example(rng: np.random.Generator, images: Images, scale: int) -> Example:
    colour = rng.random() < 0.6
    camera = Camera.draw(rng, scale, colour, clean=0.2, grainy=0.4, jpeg=0.5)
    truth = images.draw(rng, TILE * scale, TILE * scale, colour)
    if rng.random() < 0.3:
        truth = cv2.GaussianBlur(truth, (0, 0), rng.uniform(0.4, 1.2))  # Not every scene is in focus.
    return _to_estimate(
        planes_of(camera.shoot(rng, truth)), scale, camera.summary(camera.noise)[:CAMERA_VALUES]
    )


def optics_example(rng: np.random.Generator, footage: Footage, scale: int) -> Example:
    truth, frame, camera, noise = filmed_blind(rng, footage, scale, TILE)
    example = _to_estimate(split(frame, Scratch()), scale, camera.summary(noise))
    return replace(example, details=stakes(truth, camera, noise)[None])


def _to_estimate(planes: Image, scale: int, values: Image) -> Example:
    groups = features.describe(planes, features.even_noise_map(0, TILE), Scratch(), WORKERS)
    target = np.broadcast_to(values[:, None, None], (len(values), TILE, TILE))
    return Example(signed_bytes(groups), neutral_conditioning(scale), target)


def stakes(truth: Image, camera: Camera, noise: Noise) -> Image:
    """At each frequency, the amplitude that a Wiener filter recovers, over all the error that is left."""
    grey = truth if truth.ndim == 2 else cv2.cvtColor(truth, cv2.COLOR_BGR2GRAY)
    power = cv2.dct(np.ascontiguousarray(grey - grey.mean())) ** 2 / grey.size
    side = len(grey) // camera.degradation.scale
    in_band = cv2.resize(power[:side, :side], (GRID, GRID), interpolation=cv2.INTER_AREA) * (side / GRID) ** 2
    passed = abs(cv2.blur(in_band, (5, 5))) * camera.response**2
    share = passed / (passed + (noise.as_white**2 + 0.3) / GRID**2)
    left = 0.6 * abs(power.sum() - in_band.sum()) + (in_band * (1 - share)).sum() + 1.5
    return np.sqrt(in_band * share / left)


def gate_example(rng: np.random.Generator, images: Images, scale: int) -> Example:
    """The earlier frames pass through the shipped gate, so each round of training prepares the next."""
    colour = rng.random() < 0.4
    camera = _noisy_camera(rng, scale, colour)
    truth, noise = images.draw(rng, _VIDEO_SIDE * scale, _VIDEO_SIDE * scale, colour), camera.noise
    frame, clean = (
        planes_of(camera.shoot(rng, truth)),
        planes_of(camera.degradation.sample(truth)),
    )
    predicted, groups = _denoiser(rng, camera, truth).compare(frame, noise)
    error, innovation = (frame - clean) / noise.luma, (frame - predicted[:-2]) / noise.luma
    if not colour:
        error, innovation = (np.pad(planes, ((0, 2), (0, 0), (0, 0))) for planes in (error, innovation))
    details = interior(np.concatenate([innovation, predicted[-2:-1]]))
    return Example(signed_bytes(groups), gate_conditioning(noise), interior(error), details)
