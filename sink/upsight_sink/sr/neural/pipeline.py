"""The way of one frame through `live` and `best`."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

from upsight_common.images import Image, quantize
from upsight_common.media.frame import VideoFrame
from upsight_sink.sr.arrays import Flow, Planes
from upsight_sink.sr.method import Estimate, Method, Observation
from upsight_sink.sr.neural import colour
from upsight_sink.sr.neural.chroma import chroma_reconstruction
from upsight_sink.sr.neural.degradation.estimator import DegradationEstimator
from upsight_sink.sr.neural.degradation.measurement import Measurement, response_of
from upsight_sink.sr.neural.inference import Inference, NetworkInput, network_input, use_of
from upsight_sink.sr.neural.network.weights import arranged_layers
from upsight_sink.sr.neural.planes import Scratch, interior, to_planes
from upsight_sink.sr.neural.preset import Preset
from upsight_sink.sr.neural.reconstruction import reconstruct
from upsight_sink.sr.neural.reference.aligner import AlignedReference, ReferenceAligner
from upsight_sink.sr.neural.reference.contradiction import texture_of, trust
from upsight_sink.sr.neural.reference.transfer import blend
from upsight_sink.sr.neural.snapshot.stage import SnapshotStage
from upsight_sink.sr.neural.temporal.denoiser import LEAST_NOISE, TemporalDenoiser, load_kernels
from upsight_sink.sr.runtime.workers import Workers

_ROUNDS, _SETTLED = 3, 0.1


class Neural(Method):
    def __init__(self, preset: Preset, scale: int, workers: Workers, device: str) -> None:
        super().__init__(scale, workers, device)
        self._preset, self._scratch, self._chroma_scratch = preset, Scratch(), Scratch()
        self._estimator, self._denoiser = DegradationEstimator(scale, workers), TemporalDenoiser(workers)
        self._aligners: dict[int, ReferenceAligner] = defaultdict(partial(ReferenceAligner, preset, workers))
        self._inference = Inference(scale, workers, device)
        self._mixed: Planes | None = None
        self._flow: Flow | None = None
        self._snapshots = SnapshotStage(preset.thresholds.related, workers)
        self._measurement: Measurement | None = None
        # Now, or the first frame with history or a reference would wait for a file.
        for model in preset.still, preset.video, preset.mixed:
            arranged_layers(model.network, scale)

    def estimate(self, low: VideoFrame, level: float) -> Estimate:
        return self._estimator.estimate(low, level)

    def refine(self, observation: Observation) -> Observation:
        if (snapshot := observation.snapshot) and snapshot.is_same_instant:
            then = replace(observation, low=snapshot.baseline)
            self._measurement = self._measured_by_snapshot(then, snapshot.frame)
        elif observation.references and not self._measurement:
            self._measurement = self._measured_by_references(observation)
        return self._measurement.applied_to(observation) if self._measurement else observation

    def reset(self) -> None:
        self._estimator.reset()
        self._flow = None
        self._denoiser, self._measurement = TemporalDenoiser(self.workers), None
        self._snapshots.reset()
        for aligner in self._aligners.values():
            aligner.reset()

    def restore(self, observation: Observation) -> VideoFrame:
        return colour.join(*self.phases(observation), observation.low, observation.level, self.workers)

    def skip(self) -> None:
        """This frame is only read for the next one's estimate, and leaves no history."""
        self._estimator.catch_up()
        self._denoiser = TemporalDenoiser(self.workers)

    def phases(self, observation: Observation) -> tuple[Planes, Planes | None]:
        """Those of the restored luma, and of both chromas."""
        workers, low, level = self.workers, observation.low, observation.level
        if observation.noise.luma >= LEAST_NOISE:
            load_kernels()
        frame = colour.split(low, self._scratch, level)
        inputs = workers.beside(
            partial(self._input, frame, observation, self._denoiser), self._estimator.catch_up
        )
        align, chroma = partial(self._align, observation, inputs, self._measurement), None
        if len(frame) == 1:
            aligned = align()
        else:
            pending = chroma_reconstruction(inputs, observation, self._chroma_scratch, workers, self.device)
            # Matching begins on images too small to share, so chroma takes the other threads meanwhile.
            aligned, chroma = workers.beside(align, partial(reconstruct, pending, workers)), pending.outputs
        luma = self._restore_luma(inputs, aligned)
        if self._snapshots.apply(observation, frame, inputs, luma, chroma) and self.guidance == "single":
            self.guidance = "snapshot"
        return luma, chroma

    def reference_use(self) -> Image | None:
        if self._mixed is not None:
            return quantize(use_of(self._mixed) * 255)
        return self._snapshots.use()

    def reference_flow(self) -> Flow | None:
        return None if self._flow is None else interior(self._flow).copy()

    def _input(self, frame: Planes, observation: Observation, denoiser: TemporalDenoiser) -> NetworkInput:
        return network_input(
            *denoiser.merge(frame, observation.noise), observation, self._scratch, self.workers
        )

    def _alone(self, observation: Observation) -> NetworkInput:
        """Without the earlier frames, which it leaves as they are."""
        frame = colour.split(observation.low, self._scratch, observation.level)
        return self._input(frame, observation, TemporalDenoiser(self.workers))

    def _measured_by_references(self, observation: Observation) -> Measurement:
        """It matches the frame until the response settles. After that, each frame's match serves the next."""
        for _ in range(_ROUNDS):
            self._align(observation, self._alone(observation), measurement := Measurement())
            before, observation = observation, measurement.applied_to(observation)
            if response_of(before)[0] - response_of(observation)[0] < _SETTLED:
                break
        return measurement

    def _measured_by_snapshot(self, observation: Observation, snapshot: VideoFrame) -> Measurement:
        luma = interior(colour.split(snapshot, Scratch(), observation.level))[0]
        degraded, measurement = to_planes(observation.degradation.sample(luma)[None]), Measurement()
        measurement.observe(self._alone(observation).luma, degraded, observation, observation.noise.luma)
        return measurement

    def _align(
        self, observation: Observation, inputs: NetworkInput, measurement: Measurement | None
    ) -> list[AlignedReference]:
        """A reference that shows something else is left out, so that it can do no harm."""
        luma, degradation, noise = inputs.luma, observation.degradation, inputs.noise.luma
        answers = [
            self._aligners[index].align(luma, reference, degradation, noise, inputs.taps)
            for index, reference in enumerate(observation.references)
        ]
        aligned = [each for each in answers if each.agreement >= self._preset.thresholds.related]
        self._flow = answers[0].flow if aligned and aligned[0] is answers[0] else None
        if aligned and measurement:
            closest = max(aligned, key=lambda each: each.agreement)
            measurement.observe(luma, closest.candidates[-1].degraded, observation, noise)
        self.guidance = (
            "depth" if any(each.by_depth for each in aligned) else "matched" if aligned else "single"
        )
        return aligned

    def _restore_luma(self, inputs: NetworkInput, aligned: list[AlignedReference]) -> Planes:
        preset, inference, self._mixed = self._preset, self._inference, None
        single = preset.single(self._denoiser.has_merged)
        if not aligned:
            return inference.infer(single, inputs, ())
        kinds = zip(*(each.candidates for each in aligned), strict=True)
        candidates, texture = [blend(inputs.luma, kind) for kind in kinds], texture_of(inputs.luma)
        for candidate in candidates:
            candidate.detail[:] *= trust(
                inputs.luma, candidate.degraded, texture, preset.thresholds.slack_for(inputs.noise)
            )
        self._mixed = inference.infer(preset.mixed, inputs, candidates)
        # Compression lowers a good reference's share, and leaves the single-view network little to add.
        if sum(each.agreement for each in aligned) < preset.thresholds.patchy * (
            1 - inputs.noise.compression
        ):
            inference.fall_back(self._mixed, inference.infer(single, inputs, ()))
        return self._mixed[: self.scale**2]
