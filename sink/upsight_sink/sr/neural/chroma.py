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


def chroma_reconstruction(
    inputs: NetworkInput, observation: Observation, scratch: Scratch, workers: Workers, device: str
) -> Reconstruction:
    """4:2:0 is restored at its own size, which is a quarter of the work."""
    planes, groups, noise = inputs.planes, inputs.groups, inputs.noise
    degradation = nearest_gaussian(observation.degradation, observation.sharpening)
    if observation.low.layout.format == "yuv420p":
        planes, noise_map = halve(planes, "halved", scratch), halve(inputs.noise_map, "noise map", scratch)
        noise, degradation = noise.halved(), degradation.halved()
        noise_map[0] *= noise.luma / max(inputs.noise.luma, 1e-3)
        groups = features.describe(planes, noise_map, scratch, workers)
    network = tuned_network("chroma", degradation.scale, conditioning_for(degradation, noise), device)
    taps = upscaler_taps(degradation, noise.chroma_as_white)
    return Reconstruction(network, groups[features.COLOUR], planes[1:], taps, (), scratch)
