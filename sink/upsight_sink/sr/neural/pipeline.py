"""The way of one frame through `live` and `best`."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

from upsight_common.images import Image, quantize
from upsight_common.media.frame import VideoFrame
from upsight_sink.sr.arrays import Flow, Planes
from upsight_sink.sr.method import Estimate, Method, Observation
from upsight_sink.sr.neural import colour
from upsight_sink.sr.neural.changes import Changes, textured
from upsight_sink.sr.neural.chroma import chroma_reconstruction, linear_reconstruction, needs_network
from upsight_sink.sr.neural.degradation.estimator import DegradationEstimator
from upsight_sink.sr.neural.degradation.measurement import Measurement, response_of
from upsight_sink.sr.neural.degradation.prior import confidence
from upsight_sink.sr.neural.inference import Inference, NetworkInput, network_input, reach_of, use_of
from upsight_sink.sr.neural.linear import soften
from upsight_sink.sr.neural.network.weights import arranged_layers
from upsight_sink.sr.neural.planes import Scratch, interior, to_planes
from upsight_sink.sr.neural.preset import Model, Preset
from upsight_sink.sr.neural.reconstruction import Reconstruction, reconstruct
from upsight_sink.sr.neural.reference.aligner import AlignedReference, ReferenceAligner
from upsight_sink.sr.neural.reference.chroma import transfer_chroma
from upsight_sink.sr.neural.reference.contradiction import drop_contradicted
from upsight_sink.sr.neural.reference.transfer import blend
from upsight_sink.sr.neural.region import Region
from upsight_sink.sr.neural.snapshot.stage import SnapshotStage
from upsight_sink.sr.neural.temporal.denoiser import LEAST_NOISE, TemporalDenoiser, load_kernels
from upsight_sink.sr.neural.windows import Window, windows
from upsight_sink.sr.runtime.workers import Workers

_ROUNDS, _SETTLED = 3, 0.1
# Video counts as compressed from either of these, and then down to this share of them.
_CODED_ERROR, _CODED_QP, _ONCE_CODED = 0.2, 16, 0.7


class Neural(Method):
    def __init__(self, preset: Preset, scale: int, workers: Workers, device: str) -> None:
        super().__init__(scale, workers, device)
        self._preset, self._scratch, self._chroma_scratch = preset, Scratch(), Scratch()
        self._estimator, self._changes = DegradationEstimator(scale, workers), Changes()
        self._denoisers: dict[int, TemporalDenoiser] = defaultdict(
            partial(TemporalDenoiser, workers, Scratch())
        )
        """For each window, by its top."""
        self._aligners: dict[int, ReferenceAligner] = defaultdict(partial(ReferenceAligner, preset, workers))
        self._inference = Inference(scale, workers, device)
        self._snapshots = SnapshotStage(preset.thresholds.related, workers)
        self._mixed: Planes | None = None
        self._flow: Flow | None = None
        self._measurement: Measurement | None = None
        self._canvas: colour.Canvas | None = None
        self._model: Model | None = None
        self._is_coded = self._is_noisy = self._has_borrowed_colour = False
        # Now, or the first frame with history or a reference would wait for a file.
        for model in preset.models(scale):
            arranged_layers(model.network, scale)

    def estimate(self, low: VideoFrame, level: float) -> Estimate:
        return self._estimator.estimate(low, level)

    def refine(self, observation: Observation) -> Observation:
        if self._is_coded and not observation.references:
            return observation  # Its network has learned on the estimate, and loses by a measurement.
        if (snapshot := observation.snapshot) and snapshot.is_same_instant:
            then = replace(observation, low=snapshot.baseline)
            self._measurement = self._measured_by_snapshot(then, snapshot.frame)
        elif observation.references and not self._measurement:
            self._measurement = self._measured_by_references(observation)
        return self._measurement.applied_to(observation) if self._measurement else observation

    def reset(self) -> None:
        self._flow = self._measurement = self._canvas = self._model = None
        self._is_coded = self._is_noisy = self._has_borrowed_colour = False
        self._denoisers.clear()
        self._estimator.reset()
        self._changes.reset()
        self._snapshots.reset()
        for aligner in self._aligners.values():
            aligner.reset()

    def restore(self, observation: Observation) -> VideoFrame:
        """What has not changed stays as it was last restored."""
        region = self._region(observation)
        # A reference or a snapshot may be needed from anywhere.
        is_shared = observation.references or observation.snapshot or self._snapshots.is_active
        parts = [Window(0, observation, region)] if is_shared else windows(observation, region)
        if len(parts) != len(self._denoisers):
            self._denoisers.clear()
        self._canvas = self._canvas or colour.Canvas(observation.low, self.scale)
        for window in parts:
            denoiser = self._denoisers[window.top]
            if not window.region.is_empty:
                self._canvas.write(*self._phases(window, denoiser), window, self.workers)
        self._estimator.catch_up()
        return self._canvas.frame(observation.low)

    def skip(self) -> None:
        """This frame is only read for the next one's estimate, and leaves no history."""
        self._estimator.catch_up()
        self._denoisers.clear()
        self._is_noisy = False

    def phases(self, observation: Observation) -> tuple[Planes, Planes | None]:
        """Those of the whole restored luma, and of both chromas."""
        self._choose_model(observation)
        whole = Window(0, observation, Region.whole(observation.low.layout.size[::-1]))
        return self._phases(whole, self._denoisers[0])

    def _region(self, observation: Observation) -> Region:
        """What has to be restored."""
        last_model, whole = self._model, Region.whole(observation.low.layout.size[::-1])
        model = self._choose_model(observation)
        # Noise changes every pixel, unless a codec holds it still.
        cannot_reuse = observation.references or (self._is_noisy and not self._is_coded)
        if cannot_reuse or model != last_model:
            self._changes.reset()
        changed = whole if cannot_reuse else self._changes.since_restored(observation, self._is_coded)
        if observation.references or self._snapshots.needs_whole(observation, changed) or changed.is_whole:
            return whole
        return Region(changed.wanted, changed.width, reach_of(model.network, self.scale))

    def _choose_model(self, observation: Observation) -> Model:
        """A first frame may be a photograph, which gets the deeper network."""
        noise, is_blind = observation.noise, bool(observation.sharpening)
        was_noisy, self._is_noisy = self._is_noisy, noise.luma >= LEAST_NOISE
        compression = max(noise.coding_error / _CODED_ERROR, (noise.qp or 0) / _CODED_QP)
        is_compressed = compression >= (_ONCE_CODED if self._is_coded else 1)
        self._is_coded = is_blind and is_compressed and self._model is not None
        self._model = self._preset.single(
            self.scale, was_noisy and self._is_noisy, is_blind and not self._is_noisy, self._is_coded
        )
        return self._model

    def _phases(self, window: Window, denoiser: TemporalDenoiser) -> tuple[Planes, Planes | None]:
        workers, observation = self.workers, window.observation
        if self._is_noisy:
            load_kernels()
        frame, plain_chroma = self._split(window)
        inputs = workers.beside(
            partial(self._input, frame, observation, denoiser, window.region), self._estimator.catch_up
        )
        align, chroma = partial(self._align, observation, inputs, self._measurement), None
        if pending := self._chroma(observation, inputs, plain_chroma):
            # Matching begins on images too small to share, so chroma takes the other threads meanwhile.
            fill, chroma = partial(reconstruct, pending, workers), pending.outputs
            aligned = workers.beside(align, fill)
        else:
            aligned = align()
        luma = self._restore_luma(observation, inputs, aligned, self._snapshots.weigh(frame, inputs))
        if not (aligned or self._is_coded) and (kept := confidence(observation.uncertainty)) < 1:
            soften(luma, frame[:1], self.scale, kept, inputs.region, workers)
        self._has_borrowed_colour = False
        if self._mixed is not None and chroma is not None:
            closest, use = max(aligned, key=lambda each: each.agreement), use_of(self._mixed)
            self._has_borrowed_colour = transfer_chroma(
                closest, use, observation.degradation, chroma, self._chroma_scratch, workers
            )
        if self._snapshots.apply(frame, inputs.region, luma, chroma) and self.guidance == "single":
            self.guidance = "snapshot"
        return luma, chroma

    def _split(self, window: Window) -> tuple[Planes, Planes | None]:
        """The frame's planes. If no stage needs its 4:2:0 chroma beside the luma, that comes apart."""
        observation, low = window.observation, window.observation.low
        if self._is_noisy:  # The denoiser keeps all of the frame.
            return colour.split(low, self._scratch, observation.level), None
        if len(low.planes) == 1 or self._snapshots.is_active or needs_network(observation, self._is_coded):
            return colour.split(low, self._scratch, observation.level, window.region), None
        return colour.split_yuv(low, self._scratch, observation.level, window.region)

    def _chroma(
        self, observation: Observation, inputs: NetworkInput, apart: Planes | None
    ) -> Reconstruction | None:
        scratch = self._chroma_scratch
        if apart is not None:
            return linear_reconstruction(apart, inputs, observation, scratch)
        if len(inputs.planes) == 1:
            return None
        may_skip = self._is_coded or (self._has_borrowed_colour and bool(observation.references))
        return chroma_reconstruction(inputs, observation, may_skip, scratch, self.workers, self.device)

    def reference_use(self) -> Image | None:
        if self._mixed is not None:
            return quantize(use_of(self._mixed) * 255)
        return self._snapshots.use()

    def reference_flow(self) -> Flow | None:
        return None if self._flow is None else interior(self._flow).copy()

    def _input(
        self,
        frame: Planes,
        observation: Observation,
        denoiser: TemporalDenoiser,
        region: Region | None = None,
    ) -> NetworkInput:
        merged = denoiser.merge(frame, observation.noise)
        return network_input(*merged, observation, self._scratch, self.workers, region)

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

    def _restore_luma(
        self, observation: Observation, inputs: NetworkInput, aligned: list[AlignedReference], wanted: Region
    ) -> Planes:
        preset, inference, single, self._mixed = self._preset, self._inference, self._model, None
        assert single is not None
        if not aligned:
            skips_smooth = self._is_coded and preset.skips_smooth
            corrected = wanted & textured(observation) if skips_smooth else wanted
            return inference.infer(single, inputs, (), corrected)
        kinds = zip(*(each.candidates for each in aligned), strict=True)
        candidates = [blend(inputs.luma, kind) for kind in kinds]
        drop_contradicted(candidates, inputs.luma, preset.thresholds.slack_for(inputs.noise), self._scratch)
        mixed = preset.coded_mixed if self._is_coded else preset.mixed
        self._mixed = inference.infer(mixed, inputs, candidates)
        # Compression lowers a good reference's share, and leaves the single-view network little to add.
        patchy = 0 if self._is_coded else preset.thresholds.patchy * (1 - inputs.noise.compression)
        if sum(each.agreement for each in aligned) < patchy:
            inference.fall_back(self._mixed, inference.infer(single, inputs, ()))
        return self._mixed[: self.scale**2]
