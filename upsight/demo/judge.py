"""Scoring a simulated camera's enhanced frames against the true image."""

import math
import time

import cv2
import numpy as np

from upsight.demo.network import DOOR_SHRINK
from upsight_common.degradation import Degradation
from upsight_common.frames import Frame
from upsight_common.images import Image, psnr
from upsight_node.sources.simulated import CAMERAS

INTERVAL = 0.2
"""Seconds between scored frames. Scoring them all would take cores from the sink."""


class Judge:
    """Of one stream. Bicubic is given the camera's frame as it was before any compression."""

    def __init__(self, stream: str) -> None:
        self._stream, self._camera = stream, CAMERAS[stream]
        self._scored = -math.inf
        self.count = 0
        self.psnr = self.psnr_bicubic = 0.0
        self._last: dict[str, Image] = {}

    def add(self, frame: Frame) -> None:
        if time.monotonic() - self._scored < INTERVAL:
            return
        self._scored, count = time.monotonic(), self.count + 1
        truth, low = self._camera.truth(frame.captured_at), self._camera.shoot(frame.captured_at).image
        if low.shape == truth.shape:  # Its node shrinks it.
            low = Degradation(DOOR_SHRINK, DOOR_SHRINK / 2).shoot(low)
        bicubic = cv2.resize(low, truth.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        self.psnr += (psnr(frame.image, truth) - self.psnr) / count
        self.psnr_bicubic += (psnr(bicubic, truth) - self.psnr_bicubic) / count
        self._last = {"bicubic": bicubic, "upsight": frame.image, "truth": truth}
        self.count = count

    def side_by_side(self) -> Image:
        panels = []
        for title, image in self._last.items():
            score = "" if title == "truth" else f", {psnr(image, self._last['truth']):.1f} dB"
            panel = cv2.copyMakeBorder(image, 28, 2, 2, 2, cv2.BORDER_CONSTANT)
            label = f"{self._stream}: {title}{score}"
            cv2.putText(
                panel, label, (8, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255, 255, 255), 1, cv2.LINE_AA
            )
            panels.append(panel)
        return np.hstack(panels)
