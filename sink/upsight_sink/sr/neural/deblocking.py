"""Scale 1 for a frame that is only compressed: a small network takes the codec's damage out of its luma."""

from dataclasses import replace

import numpy as np

from upsight_common.degradation import Degradation
from upsight_common.media.frame import VideoFrame
from upsight_sink.sr.method import Observation
from upsight_sink.sr.neural import colour
from upsight_sink.sr.neural.changes import Changes
from upsight_sink.sr.neural.inference import NetworkInput, network_input, reach_of
from upsight_sink.sr.neural.linear import RADIUS
from upsight_sink.sr.neural.network import features
from upsight_sink.sr.neural.network.tuning import tuned_network
from upsight_sink.sr.neural.planes import Scratch, size_of
from upsight_sink.sr.neural.reconstruction import Reconstruction, reconstruct
from upsight_sink.sr.neural.region import Region
from upsight_sink.sr.neural.windows import windows
from upsight_sink.sr.runtime.workers import Workers

FILED_UNDER = 2
"""The scale by which the weight file knows its layers, and at which the camera is estimated."""

_IDENTITY = np.eye(1, 2 * RADIUS + 1, RADIUS, np.float32)


def deblocking_input(
    observation: Observation, scratch: Scratch, workers: Workers, region: Region | None = None
) -> NetworkInput:
    """The camera's blur is part of what it saw, and stays."""
    frame = colour.split(observation.low, scratch, observation.level, region)
    any_blur = replace(observation, degradation=Degradation(FILED_UNDER, 1.0), references=())
    noise_map = features.even_noise_map(0, size_of(frame)[1])
    return network_input(frame, noise_map, observation.noise, any_blur, scratch, workers, region)


class Deblocking:
    def __init__(self, workers: Workers, device: str) -> None:
        self._workers, self._device = workers, device
        self._scratch, self._changes = Scratch(), Changes()
        self._canvas: colour.Canvas | None = None

    def restore(self, observation: Observation) -> VideoFrame:
        low, scratch, workers = observation.low, self._scratch, self._workers
        self._canvas = self._canvas or colour.Canvas(low, 1)
        changed = self._changes.since_restored(observation, is_coded=True)
        for window in windows(observation, replace(changed, reach=reach_of("deblock", FILED_UNDER))):
            if (region := window.region).is_empty:
                continue
            inputs = deblocking_input(window.observation, scratch, workers, region)
            network = tuned_network("deblock", FILED_UNDER, inputs.conditioning, self._device)
            groups, chroma = inputs.groups[features.LUMA], inputs.planes[1:]
            luma = Reconstruction(network, groups, inputs.luma, _IDENTITY, (), scratch, region, region)
            if low.layout.format == "yuv420p":
                chroma = colour.halve(chroma, "chroma", scratch, region.halved)
            self._canvas.write(reconstruct(luma, workers), chroma if len(chroma) else None, window, workers)
        return self._canvas.frame(low)
