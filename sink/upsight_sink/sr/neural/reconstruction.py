"""From planes to phases: the linear upscaler, plus what a network adds, plus weighted detail."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.neural.linear import add_upscaled
from upsight_sink.sr.neural.network.tuning import Network
from upsight_sink.sr.neural.planes import Scratch, over_rows, size_of
from upsight_sink.sr.neural.reference import transfer
from upsight_sink.sr.neural.reference.transfer import Candidate
from upsight_sink.sr.neural.region import Region
from upsight_sink.sr.runtime.workers import Workers


@dataclass(frozen=True)
class Reconstruction:
    """One network's work on the planes `low`. Every step of it stays within a band of rows."""

    network: Network | None
    groups: Planes
    low: Planes
    taps: Array
    candidates: Sequence[Candidate]
    scratch: Scratch
    region: Region
    """Outside it, the outputs are undefined."""
    corrected: Region
    """The part of it where the network runs."""

    @cached_property
    def outputs(self) -> Planes:
        """The phases of `low`, followed by the weights that each candidate's phases got."""
        count = len(self.low) * len(self.taps) ** 2 * (1 + len(self.candidates))
        return self.scratch.planes(f"{count} outputs for {len(self.low)}", count, size_of(self.low))

    def fill(self, start: int, stop: int) -> None:
        if self.network and self.network.takes_bands:
            self.network.fill(self.groups, self.outputs, start, stop, self.corrected.distances)
        add_upscaled(self.outputs, self.low, self.taps, self.region, self.corrected, start, stop)
        if self.candidates:
            steady, fitted = self.candidates
            transfer.add_details(self.outputs, steady.detail, fitted.detail, start, stop)


def reconstruct(reconstruction: Reconstruction, workers: Workers) -> Planes:
    network, outputs = reconstruction.network, reconstruction.outputs
    if network and not network.takes_bands:
        network.fill(reconstruction.groups, outputs, 0, size_of(outputs)[0])
    over_rows(workers, outputs, 50 if network else len(outputs) / 4, reconstruction.fill)
    return outputs
