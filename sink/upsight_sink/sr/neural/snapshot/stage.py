"""What snapshots do to each frame. While the camera stays where it is, they are prepared only once."""

from upsight_common.images import Image, quantize
from upsight_sink.sr.arrays import Flow, Planes
from upsight_sink.sr.method import Observation
from upsight_sink.sr.neural.colour import split
from upsight_sink.sr.neural.inference import NetworkInput
from upsight_sink.sr.neural.linear import upscaler_taps
from upsight_sink.sr.neural.planes import Scratch, interior, over_rows, size_of
from upsight_sink.sr.neural.region import Region
from upsight_sink.sr.neural.snapshot import fusion
from upsight_sink.sr.neural.snapshot.comparison import Comparison, Placed, compare, place
from upsight_sink.sr.neural.snapshot.layer import Layer, layer_of
from upsight_sink.sr.neural.snapshot.likeness import Likeness, likeness_of
from upsight_sink.sr.neural.snapshot.memory import SceneMemory, is_in_place
from upsight_sink.sr.neural.snapshot.tracking import Tracker, camera_motion
from upsight_sink.sr.runtime.workers import Workers

# Unless this share of the frame has changed, camera and light are taken to have stayed, for so many frames.
_MOSTLY, _MOST_UNCHECKED = 0.6, 3


class SnapshotStage:
    """`related` is the least share of the frame that a snapshot must explain."""

    def __init__(self, related: float, workers: Workers) -> None:
        self._related, self._workers = related, workers
        self.reset()

    def reset(self) -> None:
        self._memory, self._scratch = SceneMemory(self._workers), Scratch()
        self._layer_scratches = Scratch(), Scratch()
        self._trackers: list[Tracker] = []
        self._placed: list[Placed] = []
        self._likenesses: list[Likeness] = []
        self._found: Comparison | None = None
        self._unchecked_left = 0
        self._is_related = False

    @property
    def is_active(self) -> bool:
        return bool(self._memory.layers)

    def needs_whole(self, observation: Observation, changed: Region) -> bool:
        """First, for every frame: whether all of it must be restored, though only so much has changed."""
        if observation.snapshot:
            degradation, noise = observation.degradation, observation.noise.luma
            self._memory.add(layer_of(observation.snapshot, observation.level, noise), degradation, noise)
            self._trackers = [Tracker(layer, degradation, self._workers) for layer in self._memory.layers]
            self._placed = []
            self._use[fusion.COVERED] = 0
        elif changed.is_empty or not self.is_active:
            return False
        elif self._unchecked_left and changed.wanted.mean() < _MOSTLY:
            self._unchecked_left -= 1
            return False
        has_moved = self._follow(observation, split(observation.low, self._scratch, observation.level))
        self._unchecked_left = 0 if self._placed[0].layer is not self._memory.layers[0] else _MOST_UNCHECKED
        was_related = self._is_related
        self._is_related = any(each.matched >= self._related for each in self._likenesses)
        return (has_moved and self._is_related) or self._is_related != was_related

    def _follow(self, observation: Observation, frame: Planes) -> bool:
        """Whether the layers had to be placed anew."""
        memory, noise = self._memory, observation.noise.luma
        is_warped = not self._placed or self._placed[0].layer is not memory.layers[0]
        if self._is_in_place(frame, memory.layers, noise):
            if is_warped:
                self._place(observation, memory.layers, [None, None])
            return is_warped
        if self._placed and is_warped and self._is_in_place(frame, [x.layer for x in self._placed], noise):
            return False
        # The newest layer follows each thing's own motion. The background only follows the camera's.
        flows = [self._trackers[0].track(frame[:1], noise, self._scratch)]
        flows += [camera_motion(frame, flows[0], self._scratch) for _ in memory.layers[1:]]
        layers = list(map(Tracker.warped, self._trackers, flows, self._layer_scratches))
        self._place(observation, layers, flows)
        self._likenesses = [likeness_of(frame, layer.baseline, noise) for layer in layers]
        return True

    def compare(self, frame: Planes, inputs: NetworkInput) -> Comparison:
        return compare(
            frame, inputs.luma, self._placed, self._likenesses, inputs.region, self._scratch, self._workers
        )

    def weigh(self, frame: Planes, inputs: NetworkInput) -> Region:
        """Before the frame is restored: the part of the inputs' region that snapshots leave to a network."""
        if not self._is_related:
            return inputs.region
        self._found = self.compare(frame, inputs)
        return fusion.weigh(self._found, inputs, self._weights, self._use, self._workers)

    def apply(self, frame: Planes, region: Region, luma: Planes, chroma: Planes | None) -> bool:
        """Then change the phases `luma` and `chroma` within `region`. Whether snapshots gave much."""
        if not (self._is_related and self._found):
            return False
        found, use, workers = self._found, self._use, self._workers
        over_rows(
            workers, luma, len(luma) / 2, fusion.weighted_layers(found, self._weights, use, luma, region)
        )
        if chroma is not None:
            fusion.fuse_chroma(found, frame, use, region, chroma, self._scratch, workers)
        return bool(interior(use)[fusion.WEIGHT, ::8].mean() > self._related)

    def use(self) -> Image | None:
        """How much each LR pixel of the last frame took from snapshots, 0 to 255."""
        return quantize(interior(self._use)[fusion.WEIGHT] * 255) if self._is_related else None

    @property
    def _weights(self) -> Planes:
        return self._scratch.planes("weights", fusion.WEIGHTS, size_of(self._use))

    @property
    def _use(self) -> Planes:
        return self._scratch.planes("use", 3, size_of(self._memory.layers[0].luma))

    def _is_in_place(self, frame: Planes, layers: list[Layer], noise: float) -> bool:
        self._likenesses = [likeness_of(frame, layer.baseline, noise) for layer in layers]
        return is_in_place(max(self._likenesses, key=lambda each: each.matched), layers[0].scale)

    def _place(self, observation: Observation, layers: list[Layer], flows: list[Flow] | list[None]) -> None:
        degradation = observation.degradation
        taps = upscaler_taps(degradation, observation.noise.as_white)
        self._placed = [
            place(layer, flow, degradation, taps, scratch, self._workers)
            for layer, flow, scratch in zip(layers, flows, self._layer_scratches, strict=False)
        ]
