"""What a network is shown and what it should answer, made by the kernels that later run it."""

from dataclasses import dataclass

import cv2
import numpy as np

from training.cameras import Camera
from training.motion import earlier_frames
from training.pictures import Images
from training.stereo import Scenes
from upsight_common.degradation import Degradation
from upsight_common.images import Image
from upsight_common.media.frame import Layout, VideoFrame
from upsight_sink.sr.neural import features
from upsight_sink.sr.neural.colour import split
from upsight_sink.sr.neural.estimation import TILE, summarize
from upsight_sink.sr.neural.guide import Guide
from upsight_sink.sr.neural.history import LEAST_NOISE, History, gate_conditions
from upsight_sink.sr.neural.linear import subtract_upscaled, upscaler_taps
from upsight_sink.sr.neural.network import Conditions, conditions
from upsight_sink.sr.neural.planes import Scratch, interior, signed_bytes, to_planes
from upsight_sink.sr.neural.transfer import CANDIDATES, groups_per_candidate, with_candidates
from upsight_sink.sr.noise import Noise
from upsight_sink.sr.runtime.workers import Workers

CROP = 40
_VIDEO_SIDE = 64
WORKERS = Workers(1)


@dataclass(frozen=True)
class Example:
    """All arrays are (channels, height, width) at low resolution."""

    features: Image
    told: Conditions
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


def _history(rng: np.random.Generator, camera: Camera, truth: Image) -> History:
    history = History(WORKERS)
    for earlier in earlier_frames(rng, truth, int(rng.integers(1, rng.choice((6, 24))))):
        history.merge(
            planes_of(
                camera.shoot(rng, earlier),
            ),
            camera.noise,
        )
    return history


def observe(
    rng: np.random.Generator, camera: Camera, truth: Image, video: float = 0.35
) -> tuple[Image, Image, Noise]:
    """(planes, doubt, noise) of a frame. The share `video` of noisy ones is merged with earlier frames."""
    is_video = camera.noise.luma >= LEAST_NOISE and rng.random() < video
    history = _history(rng, camera, truth) if is_video else History(WORKERS)
    return history.merge(
        planes_of(
            camera.shoot(rng, truth),
        ),
        camera.noise,
    )


def _noisy_camera(rng: np.random.Generator, scale: int, colour: bool) -> Camera:
    while (camera := Camera.draw(rng, scale, colour, clean=0)).noise.luma < LEAST_NOISE:
        pass
    return camera


def luma_example(rng: np.random.Generator, pictures: Images, scale: int, video: float) -> Example:
    camera = _noisy_camera(rng, scale, colour=False) if video == 1 else Camera.draw(rng, scale, colour=False)
    side = scale * (_VIDEO_SIDE if video == 1 else CROP)
    truth = pictures.draw(rng, side, side, colour=False)
    if rng.random() < 0.06:
        truth = cv2.GaussianBlur(truth, (0, 0), rng.uniform(0.4, 1.2))  # Not every scene is in focus.
    frame, doubt, noise = observe(rng, camera, truth, video)
    target = beyond_linear(truth[None], frame, upscaler_taps(camera.degradation, noise.as_white))
    return Example(
        signed_bytes(features.describe(frame, doubt, Scratch(), WORKERS)[features.LUMA]),
        conditions(camera.degradation, noise),
        target,
    )


def chroma_example(rng: np.random.Generator, pictures: Images, scale: int) -> Example:
    camera = Camera.draw(rng, scale, colour=True, clean=0.15)
    truth = pictures.draw(rng, CROP * scale, CROP * scale, colour=True)
    frame, doubt, noise = observe(rng, camera, truth)
    taps = upscaler_taps(camera.degradation, noise.chroma_as_white)
    target = beyond_linear(interior(planes_of(truth))[1:], frame[1:], taps)
    return Example(
        signed_bytes(features.describe(frame, doubt, Scratch(), WORKERS)),
        conditions(camera.degradation, noise),
        target,
    )


def mixed_example(rng: np.random.Generator, scenes: Scenes, scale: int) -> Example:
    camera = Camera.draw(rng, scale, colour=False, clean=0.55)
    truth, reference = scenes.draw(rng, with_depth=rng.random() < 0.55)
    frame, doubt, noise = observe(rng, camera, truth)
    taps = upscaler_taps(camera.degradation, noise.as_white)
    candidates = (
        Guide(WORKERS, thorough=False, realign=False)
        .consult(frame, reference, camera.degradation, noise.luma, taps)
        .candidates
    )
    groups = features.describe(frame, doubt, Scratch(), WORKERS, CANDIDATES * groups_per_candidate(scale))
    groups = with_candidates(groups, frame, candidates, WORKERS)
    details = np.concatenate([interior(candidate.detail) for candidate in candidates])
    target = beyond_linear(truth[None], frame, taps)
    return Example(
        signed_bytes(groups[features.LUMA]), conditions(camera.degradation, noise), target, details
    )


def camera_example(rng: np.random.Generator, pictures: Images, scale: int) -> Example:
    colour = rng.random() < 0.6
    camera = Camera.draw(rng, scale, colour, clean=0.2, grainy=0.4, jpeg=0.5)
    truth = pictures.draw(rng, TILE * scale, TILE * scale, colour)
    if rng.random() < 0.3:
        # A scene that is soft in itself is no fault of the camera's, and must not be sharpened as if it were.
        truth = cv2.GaussianBlur(truth, (0, 0), rng.uniform(0.4, 1.2))
    frame = planes_of(camera.shoot(rng, truth))
    groups = features.describe(frame, np.zeros((2, *frame.shape[1:]), np.float32), Scratch(), WORKERS)
    summary = np.array(summarize(camera.degradation, camera.noise), np.float32)
    target = np.broadcast_to(summary[:, None, None], (len(summary), TILE, TILE))
    return Example(signed_bytes(groups), conditions(Degradation(scale, scale / 2), Noise()), target)


def gate_example(rng: np.random.Generator, pictures: Images, scale: int) -> Example:
    """The earlier frames pass through the shipped gate, so each round of training prepares the next."""
    colour = rng.random() < 0.4
    camera = _noisy_camera(rng, scale, colour)
    truth, noise = pictures.draw(rng, _VIDEO_SIDE * scale, _VIDEO_SIDE * scale, colour), camera.noise
    frame, clean = (
        planes_of(camera.shoot(rng, truth)),
        planes_of(camera.degradation.sample(truth)),
    )
    predicted, groups = _history(rng, camera, truth).compare(frame, noise)
    error, surprise = (frame - clean) / noise.luma, (frame - predicted[:-2]) / noise.luma
    if not colour:
        error, surprise = (np.pad(planes, ((0, 2), (0, 0), (0, 0))) for planes in (error, surprise))
    details = interior(np.concatenate([surprise, predicted[-2:-1]]))
    return Example(signed_bytes(groups), gate_conditions(noise), interior(error), details)
