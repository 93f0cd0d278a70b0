"""Examples for the network that says where a camera's snapshots still hold."""

from dataclasses import replace

import cv2
import numpy as np

from training.cameras import Camera, compress
from training.changes import laid_over, small_changes
from training.examples import WORKERS, Example, phases_of
from training.footage import Footage
from training.motion import earlier_frames
from upsight_common.degradation import Degradation
from upsight_common.images import Image, quantize
from upsight_common.media.frame import VideoFrame
from upsight_sink.sr.method import Observation
from upsight_sink.sr.neural.colour import split
from upsight_sink.sr.neural.degradation.estimator import DegradationEstimator
from upsight_sink.sr.neural.inference import Inference, network_input
from upsight_sink.sr.neural.planes import Scratch, interior, signed_bytes, size_of
from upsight_sink.sr.neural.preset import LIVE
from upsight_sink.sr.neural.region import Region
from upsight_sink.sr.neural.snapshot.comparison import SHARE, Comparison
from upsight_sink.sr.neural.snapshot.fusion import OLDER_SHARE, WEIGHT, WEIGHTS, weighted_layers
from upsight_sink.sr.neural.snapshot.stage import SnapshotStage
from upsight_sink.sr.neural.temporal.denoiser import TemporalDenoiser
from upsight_sink.sr.runtime.device import CPU
from upsight_sink.sr.snapshot import Snapshot

_SIDE = 80


def snapshot_example(rng: np.random.Generator, footage: Footage, scale: int) -> Example:
    """Its details are what each of the network's weights multiplies."""
    camera, truths = _camera(rng, scale), _scene(rng, footage, scale)
    frames = camera.film(rng, truths)[0]
    found = DegradationEstimator(scale, WORKERS).estimate(frames[-1], 1.0)
    observation = Observation(
        frames[-1], 1.0, Degradation(scale, found.blur), found.noise, (), found.sharpening
    )
    snapshots, is_late = _snapshots(rng, camera, truths), rng.random() < 0.06
    denoiser, stage, scratch = TemporalDenoiser(WORKERS), SnapshotStage(0, WORKERS), Scratch()
    for number, frame in enumerate(frames):
        sharp = snapshots.get(number)
        snapshot = sharp and Snapshot(sharp, frames[max(number - is_late, 0)])
        merged = denoiser.merge(planes := split(frame, scratch), found.noise)
        stage.needs_whole(replace(observation, low=frame, snapshot=snapshot), Region.whole((_SIDE, _SIDE)))
    inputs = network_input(*merged, observation, scratch, WORKERS)
    restored = interior(
        Inference(scale, WORKERS, CPU).infer(
            LIVE.single(scale, denoiser.has_merged, is_blind=True, is_coded=bool(camera.encoder)), inputs, ()
        )
    )
    comparison = stage.compare(planes, inputs)
    layer, *corrected = (_offered(comparison, scale, index) for index in range(WEIGHTS))
    details = np.concatenate([layer - restored, *(each - layer for each in corrected)])
    target = phases_of(truths[-1][None], scale) - restored
    return Example(signed_bytes(comparison.groups), inputs.mixed_conditioning, target, details)


def _offered(comparison: Comparison, scale: int, index: int) -> Image:
    """The phases under a full weight for the layers, and for the term `index`."""
    size = size_of(comparison.groups)
    weights, use, phases = (Scratch().planes("", count, size) for count in (WEIGHTS, 2, scale**2))
    weights[index], use[WEIGHT], use[OLDER_SHARE] = 1, 1, comparison.differences[SHARE]
    weighted_layers(comparison, weights, use, phases, Region.whole(size))(0, size[0])
    return interior(phases)


def _camera(rng: np.random.Generator, scale: int) -> Camera:
    camera = Camera.draw(rng, scale, colour=False, clean=0.75, grainy=0.3, jpeg=1)
    camera = camera.with_real_optics(rng) if rng.random() < 0.9 else camera
    return camera.with_encoder(rng) if rng.random() < 0.88 else camera


def _scene(rng: np.random.Generator, footage: Footage, scale: int) -> list[Image]:
    """A few grey frames, far apart."""
    side, count = _SIDE * scale, int(rng.integers(2, 7))
    if rng.random() < 0.5:
        truths = footage.take(rng, side, count)
    else:
        last = footage.draw(rng, side, 1, colour=False)[0]
        # Real footage has grain of its own, which no two frames share.
        grain = np.float32(rng.uniform(0, 5) * (rng.random() < 0.5))
        noise = (
            cv2.GaussianBlur(rng.standard_normal((side + 8 * count, side), np.float32), (3, 3), 0.7) * grain
        )
        scenes = *earlier_frames(rng, last, count - 1), last
        truths = [scene + noise[8 * number :][:side] for number, scene in enumerate(scenes)]
    if rng.random() < 0.4:
        then, now = small_changes(rng, side, side, scale)
        change = rng.integers(1, count)
        truths = [laid_over(truth, *(then if n < change else now)) for n, truth in enumerate(truths)]
    if rng.random() < 0.15:
        shade = cv2.resize(
            rng.normal(0, 0.12, (6, 6)).clip(-0.3, 0), (side, side), interpolation=cv2.INTER_CUBIC
        )
        truths[-1] = (truths[-1] * (shade + rng.normal(1, 0.04))).clip(0, 255).astype(np.float32)
    return truths


def _snapshots(rng: np.random.Generator, camera: Camera, truths: list[Image]) -> dict[int, VideoFrame]:
    """Of the first frame, and perhaps of another before the last. They may have other tones and noise."""
    gamma, offset = (rng.uniform(0.9, 1.1), rng.normal(0, 3)) if rng.random() < 0.12 else (1, 0)
    noise = camera.noise.luma * rng.uniform(0.5, 2) * (rng.random() < 0.5)
    quality = int(rng.integers(70, 97)) if rng.random() < 0.9 else None

    def shoot(truth: Image) -> VideoFrame:
        sharp = 128 * (np.maximum(truth, 0) / 128) ** np.float32(gamma) + np.float32(offset)
        sharp = sharp + noise * rng.standard_normal(truth.shape, np.float32) if noise else sharp
        return VideoFrame.of(compress(quantize(sharp), quality))

    return {number: shoot(truths[number]) for number in (0, int(rng.integers(len(truths) - 1)))}
