"""The way to a GPU, on PyTorch's CPU tensors, and on CUDA too where there is one."""

import subprocess
import sys

import numpy as np
import pytest

import upsight
from tests.sr.photographs import stereo
from upsight_common.degradation import SCALES, Degradation
from upsight_sink.sr.runtime.workers import Workers

torch = pytest.importorskip("torch", reason="needs the gpu extra: make test EXTRAS=test,gpu")

from upsight_sink.sr.neural.network import device_network  # noqa: E402

DEVICES = ["cpu:0", "cuda"] if torch.cuda.is_available() else ["cpu:0"]


def clip(method, scale, device, workers):
    """A colour frame alone, the next with history, and one with a reference."""
    truth, reference, disparity = (view[:144, :192] for view in stereo(True))
    enhancer = upsight.Enhancer(scale, method, device=device, workers=Workers(workers))
    lows = [Degradation(scale, scale / 2).shoot(truth, 6, np.random.default_rng(seed)) for seed in range(3)]
    return np.array([*map(enhancer.enhance, lows[:2]), enhancer.enhance(lows[2], reference, disparity)], int)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", ["live", "best"])
@pytest.mark.parametrize("scale", SCALES)
def test_pytorch_agrees_with_the_kernels_within_one_grey_level(device, method, scale, monkeypatch):
    monkeypatch.setattr(device_network, "_PIXELS_AT_ONCE", 1)
    places, convolve = set(), device_network.convolve
    monkeypatch.setattr(
        device_network, "convolve", lambda *both: places.add(both[0].device.type) or convolve(*both)
    )
    wanted = clip(method, scale, "cpu", 1)
    assert not places
    for workers in (1, 2):
        assert abs(clip(method, scale, device, workers) - wanted).max() <= 1
    assert places == {torch.device(device).type}


@pytest.mark.parametrize("device", ["gpu", "cuda:99", "meta", "", None])
def test_a_device_that_cannot_be_used_is_named(device):
    with pytest.raises(upsight.InputError, match=f"device {device!r}"):
        upsight.Enhancer(device=device)


def test_a_missing_pytorch_names_the_extra():
    program = "import sys, upsight; sys.modules['torch'] = None; upsight.Enhancer(device='cuda')"
    assert (
        "upsight[gpu]"
        in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    )
