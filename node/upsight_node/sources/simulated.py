"""Cameras that need no hardware: windows on Middlebury's Motorcycle stereo pair.

An image depends on its capture time alone. So cameras in separate processes move in step, and a
subscriber can work out the true image behind any frame.
"""

import math
import time
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np

from upsight_common.degradation import Degradation
from upsight_common.errors import InputError
from upsight_common.files import read_image
from upsight_common.geometry.depth import Depth
from upsight_common.images import Image, quantize
from upsight_common.media.frame import VideoFrame
from upsight_node.sources.live import LiveCamera
from upsight_node.sources.source import Capture, Captures, Source, SourceOptions

WIDTH, HEIGHT = 480, 360
RATE = 30.0
DISPARITY_STEP = 0.25


@dataclass(frozen=True)
class SimulatedCamera:
    side: str
    degradation: Degradation | None = None
    noise: float = 0.0
    has_depth: bool = False
    is_fixed: bool = False
    """The others drift. This one stays, and something passes it."""

    def truth(self, captured_at: float) -> Image:
        view = _view(self.side)
        return _with_passer_by(view[_window(0)], captured_at) if self.is_fixed else view[_window(captured_at)]

    def shoot(self, captured_at: float) -> Capture:
        truth = self.truth(captured_at)
        rng = np.random.default_rng(round(captured_at * 1000))
        image = self.degradation.shoot(truth, self.noise, rng) if self.degradation else truth.copy()
        depth = None
        if self.has_depth:
            depth = Depth(_disparity()[_window(captured_at)][1::2, 1::2].copy(), "disparity", DISPARITY_STEP)
        return Capture(VideoFrame.of(image), captured_at, depth=depth)


CAMERAS = {
    "right": SimulatedCamera("right"),
    "left": SimulatedCamera("left", Degradation(2, 1.0), has_depth=True),
    "noisy": SimulatedCamera("left", Degradation(3, 1.6), noise=20),
    "door": SimulatedCamera("left", is_fixed=True),
}


def open_source(address: str, options: SourceOptions) -> Source:
    if address not in CAMERAS:
        raise InputError(f"the simulated cameras are {', '.join(f'simulated:{name}' for name in CAMERAS)}")
    rate = options.rate or RATE

    def capture() -> Captures:
        while True:
            due = math.ceil(time.time() * rate) / rate
            time.sleep(max(0.0, due - time.time()))
            yield CAMERAS[address].shoot(due)

    return LiveCamera(f"simulated:{address}", capture)


def _window(captured_at: float) -> tuple[slice, slice]:
    height, width = _view("left").shape[:2]
    top = round((height - HEIGHT) * (1 + math.sin(captured_at / 2.3)) / 2)
    left = round((width - WIDTH) * (1 + math.sin(captured_at / 3.1)) / 2)
    return slice(top, top + HEIGHT), slice(left, left + WIDTH)


def _with_passer_by(scene: Image, captured_at: float) -> Image:
    left, image = round((WIDTH - 80) * (1 + math.sin(captured_at / 1.7)) / 2), scene.copy()
    image[-200:, left : left + 80] = _view("right")[:200, -160:-80]
    return image


def _shipped(name: str) -> Path:
    # scikit-image's own loader would triple the time that a node takes to start.
    try:
        return Path(str(files("skimage") / "data" / name))
    except ModuleNotFoundError:
        raise InputError("simulated cameras take their images from: pip install scikit-image") from None


@cache
def _view(side: str) -> Image:
    return read_image(_shipped(f"motorcycle_{side}.png"))


@cache
def _disparity() -> Image:
    with np.load(_shipped("motorcycle_disp.npz")) as arrays:
        return quantize(np.nan_to_num(arrays["arr_0"], posinf=0) / DISPARITY_STEP)
