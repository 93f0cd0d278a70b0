"""What snapshots do to each frame."""

from upsight_common.images import Image, quantize
from upsight_sink.sr.arrays import Planes
from upsight_sink.sr.method import Observation
from upsight_sink.sr.neural.inference import NetworkInput
from upsight_sink.sr.neural.planes import Scratch, interior, over_rows, size_of
from upsight_sink.sr.neural.region import Region
from upsight_sink.sr.neural.snapshot import fusion
from upsight_sink.sr.neural.snapshot.comparison import Comparison, compare
from upsight_sink.sr.neural.snapshot.layer import Layer, layer_of
from upsight_sink.sr.neural.snapshot.memory import SceneMemory, load_kernels
from upsight_sink.sr.neural.snapshot.placement import Placement
from upsight_sink.sr.runtime.workers import Workers


class SnapshotStage:
    """`related` is the least share of the frame that a snapshot must explain."""

    def __init__(self, related: float, workers: Workers) -> None:
        self._related, self._workers = related, workers
        self.reset()

    def reset(self) -> None:
        self._memory, self._scratch = SceneMemory(self._workers), Scratch()
        self._placement = Placement(self._workers)
        self._found: Comparison | None = None
        self._waiting: Layer | None = None
        self._is_related = self._had_snapshot = False

    @property
    def is_active(self) -> bool:
        return bool(self._memory.layers)

    def needs_whole(self, observation: Observation, changed: Region) -> bool:
        """First, for every frame: whether all of it must be restored, though only so much has changed."""
        if layer := self._due_layer(observation):
            load_kernels(layer.scale)
            self._memory.add(layer, observation.degradation, observation.noise.luma)
            self._placement.begin(self._memory.layers, observation)
            self._use[fusion.COVERED] = 0
        elif changed.is_empty or not self.is_active:
            return False
        has_moved = self._placement.follow(observation, changed.wanted.mean())
        was_related = self._is_related
        self._is_related = any(each.matched >= self._related for each in self._placement.likenesses)
        return (has_moved and self._is_related) or self._is_related != was_related

    def compare(self, frame: Planes, inputs: NetworkInput) -> Comparison:
        return compare(
            frame,
            inputs.luma,
            self._placement.placed,
            self._placement.likenesses,
            inputs.region,
            self._scratch,
            self._workers,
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

    def _due_layer(self, observation: Observation) -> Layer | None:
        """In the frame of a snapshot's own instant, all that moves would be sharp, and so would flash.

        So it waits for the next frame, unless it is the first or every frame has one.
        """
        snapshot, waiting, self._waiting = observation.snapshot, self._waiting, None
        had_snapshot, self._had_snapshot = self._had_snapshot, snapshot is not None
        if snapshot is None:
            return waiting
        layer = layer_of(snapshot, observation.level, observation.noise.luma)
        if had_snapshot or not self.is_active or snapshot.baseline.planes[0] is not observation.low.planes[0]:
            return layer
        self._waiting = layer
        return None

    @property
    def _weights(self) -> Planes:
        return self._scratch.planes("weights", fusion.WEIGHTS, size_of(self._use))

    @property
    def _use(self) -> Planes:
        return self._scratch.planes("use", 3, size_of(self._memory.layers[0].luma))
