"""A frame's colour at output resolution. One small network serves every preset, guided by luma."""

from functools import lru_cache

from upsight_common.degradation import Degradation
from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.method import Observation
from upsight_sink.sr.neural.colour import halve
from upsight_sink.sr.neural.degradation.sharpening import Coordinates, nearest_gaussian
from upsight_sink.sr.neural.inference import NetworkInput
from upsight_sink.sr.neural.linear import upscaler_taps
from upsight_sink.sr.neural.network import features
from upsight_sink.sr.neural.network.tuning import tuned_network
from upsight_sink.sr.neural.network.weights import conditioning_for
from upsight_sink.sr.neural.planes import Scratch, size_of
from upsight_sink.sr.neural.reconstruction import Reconstruction
from upsight_sink.sr.neural.region import Region
from upsight_sink.sr.noise import Noise
from upsight_sink.sr.runtime.workers import Workers

# In grey levels. With less noise, a codec or a reference's colour leaves the network under 0.1 dB to gain.
_LEAST_NOISE = 2.0


def needs_network(observation: Observation, may_skip: bool) -> bool:
    """`may_skip` says that the frame is coded, or is about to get colour from a reference."""
    return not may_skip or observation.noise.chroma >= _LEAST_NOISE


def chroma_reconstruction(
    inputs: NetworkInput,
    observation: Observation,
    may_skip: bool,
    scratch: Scratch,
    workers: Workers,
    device: str,
) -> Reconstruction:
    """4:2:0 is restored at its own size, which is a quarter of the work."""
    planes, groups, is_halved = inputs.planes, inputs.groups, _is_halved(observation)
    region = inputs.region.halved if is_halved else inputs.region
    if not needs_network(observation, may_skip):
        chroma = halve(planes[1:], "halved chroma", scratch, region) if is_halved else planes[1:]
        return linear_reconstruction(chroma, inputs, observation, scratch)
    degradation, noise, taps = _camera(
        observation.degradation, observation.sharpening, inputs.noise, is_halved
    )
    if is_halved:
        planes, noise_map = (
            halve(planes, "halved", scratch, region),
            halve(inputs.noise_map, "noise map", scratch),
        )
        noise_map[0] *= noise.luma / max(inputs.noise.luma, 1e-3)
        groups = features.describe(planes, noise_map, scratch, workers, region=region)
    network = tuned_network("chroma", degradation.scale, conditioning_for(degradation, noise), device)
    return Reconstruction(network, groups[features.COLOUR], planes[1:], taps, (), scratch, region, region)


def linear_reconstruction(
    chroma: Planes, inputs: NetworkInput, observation: Observation, scratch: Scratch
) -> Reconstruction:
    """With no network, from both chromas at their own size."""
    is_halved = _is_halved(observation)
    *_, taps = _camera(observation.degradation, observation.sharpening, inputs.noise, is_halved)
    regions = inputs.region.halved if is_halved else inputs.region, Region.empty(size_of(chroma))
    return Reconstruction(None, inputs.groups, chroma, taps, (), scratch, *regions)


def _is_halved(observation: Observation) -> bool:
    return observation.low.layout.format == "yuv420p"


@lru_cache(256)
def _camera(
    degradation: Degradation, sharpening: Coordinates, noise: Noise, is_halved: bool
) -> tuple[Degradation, Noise, Array]:
    """As chroma meets it, and the taps of its upscaler."""
    degradation = nearest_gaussian(degradation, sharpening)
    if is_halved:
        degradation, noise = degradation.halved(), noise.halved()
    return degradation, noise, upscaler_taps(degradation, noise.chroma_as_white)
