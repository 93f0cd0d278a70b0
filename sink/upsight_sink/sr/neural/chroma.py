"""A frame's colour at output resolution. One small network serves every preset, guided by luma."""

from upsight_sink.sr.method import Observation
from upsight_sink.sr.neural.colour import halve
from upsight_sink.sr.neural.degradation.sharpening import nearest_gaussian
from upsight_sink.sr.neural.inference import NetworkInput
from upsight_sink.sr.neural.linear import upscaler_taps
from upsight_sink.sr.neural.network import features
from upsight_sink.sr.neural.network.tuning import tuned_network
from upsight_sink.sr.neural.network.weights import conditioning_for
from upsight_sink.sr.neural.planes import Scratch
from upsight_sink.sr.neural.reconstruction import Reconstruction
from upsight_sink.sr.runtime.workers import Workers

# In grey levels. With less noise, a codec or a reference's colour leaves the network under 0.1 dB to gain.
_LEAST_NOISE = 2.0


def chroma_reconstruction(
    inputs: NetworkInput,
    observation: Observation,
    may_skip: bool,
    scratch: Scratch,
    workers: Workers,
    device: str,
) -> Reconstruction:
    """4:2:0 is restored at its own size, which is a quarter of the work.

    `may_skip` says that the frame is coded, or is about to get colour from a reference.
    """
    planes, groups, noise, region = inputs.planes, inputs.groups, inputs.noise, inputs.region
    degradation = nearest_gaussian(observation.degradation, observation.sharpening)
    if is_halved := observation.low.layout.format == "yuv420p":
        noise, degradation, region = noise.halved(), degradation.halved(), region.halved
    taps = upscaler_taps(degradation, noise.chroma_as_white)
    if may_skip and observation.noise.chroma < _LEAST_NOISE:
        chroma = halve(planes[1:], "halved chroma", scratch, region) if is_halved else planes[1:]
        return Reconstruction(None, groups, chroma, taps, (), scratch, region, region.emptied)
    if is_halved:
        planes, noise_map = (
            halve(planes, "halved", scratch, region),
            halve(inputs.noise_map, "noise map", scratch),
        )
        noise_map[0] *= noise.luma / max(inputs.noise.luma, 1e-3)
        groups = features.describe(planes, noise_map, scratch, workers, region=region)
    network = tuned_network("chroma", degradation.scale, conditioning_for(degradation, noise), device)
    return Reconstruction(network, groups[features.COLOUR], planes[1:], taps, (), scratch, region, region)
