"""What snapshots do to each restored frame."""

from upsight_common.images import Image, quantize
from upsight_sink.sr.arrays import Planes
from upsight_sink.sr.method import Observation
from upsight_sink.sr.neural.inference import NetworkInput
from upsight_sink.sr.neural.planes import interior
from upsight_sink.sr.neural.region import Region
from upsight_sink.sr.neural.snapshot.fusion import Fusion
from upsight_sink.sr.neural.snapshot.tracking import TrackedSnapshot
from upsight_sink.sr.runtime.workers import Workers


class SnapshotStage:
    """`related` is the least share of the frame that a snapshot must explain."""

    def __init__(self, related: float, workers: Workers) -> None:
        self._related, self._fusion = related, Fusion(workers)
        self.reset()

    def reset(self) -> None:
        self._snapshot: TrackedSnapshot | None = None
        self._weight: Planes | None = None

    @property
    def is_active(self) -> bool:
        return self._snapshot is not None

    def needs_whole(self, observation: Observation, changed: Region) -> bool:
        """Whether all of the frame must be restored, though only so much of it has changed."""
        return bool(observation.snapshot) or (self.is_active and not changed.is_empty)

    def apply(
        self,
        observation: Observation,
        frame: Planes,
        inputs: NetworkInput,
        luma: Planes,
        chroma: Planes | None,
    ) -> bool:
        """Change the phases `luma` and `chroma`. Whether the frame now owes much to a snapshot."""
        if observation.snapshot:
            self._snapshot = TrackedSnapshot(observation.snapshot, observation.level, observation.degradation)
        self._weight = None
        if self._snapshot is None:
            return False
        comparison = self._fusion.compare(self._snapshot, frame, inputs, observation.degradation, luma)
        if comparison.agreement < self._related:
            return False
        self._weight = weight = self._fusion.fuse_luma(comparison, inputs, luma)
        if chroma is not None:
            self._fusion.fuse_chroma(self._snapshot, frame, comparison.flow, weight, chroma)
        return bool(interior(weight)[0, ::8].mean() > self._related)

    def use(self) -> Image | None:
        """How much each LR pixel of the last frame took from a snapshot, 0 to 255."""
        return None if self._weight is None else quantize(interior(self._weight)[0] * 255)
