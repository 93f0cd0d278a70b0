"""How often `live`, told nothing, does worse than bicubic: `python -m benchmarks.blind IMAGE...`"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from benchmarks.tables import heading, row
from training.cameras import compress
from upsight import Enhancer
from upsight_common.degradation import Degradation
from upsight_common.files import read_image
from upsight_common.images import Image, psnr
from upsight_sink.sr.bicubic import bicubic

SCALES = 2, 3


# The scene's light, the blur as a share of the scale, the noise, and the JPEG quality.
CAMERAS: dict[str, tuple[float, float, float, int | None]] = {
    "clean": (1, 0.5, 0, None),
    "sharp: blur 0.25 of the scale": (1, 0.25, 0, None),
    "soft: blur 0.8 of the scale": (1, 0.8, 0, None),
    "noise 10": (1, 0.5, 10, None),
    "dark: an eighth of the light, noise 1": (1 / 8, 0.5, 1, None),
    "saturated: 2.2 times the light, noise 3": (2.2, 0.5, 3, None),
    "sharp, and JPEG at quality 20": (1, 0.25, 0, 20),
}


def gain(image: Image, scale: int, camera: str) -> float:
    light, blur, noise, quality = CAMERAS[camera]
    degradation = Degradation(scale, blur * scale)
    truth = cv2.convertScaleAbs(degradation.crop(image), alpha=light)
    low = compress(degradation.shoot(truth, noise, np.random.default_rng(0)), quality)
    return psnr(Enhancer(scale).enhance(low), truth, scale) - psnr(bicubic(low, scale), truth, scale)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.blind", description=__doc__)
    parser.add_argument("images", nargs="+", type=Path)
    images = [read_image(path) for path in parser.parse_args().images]
    heading("camera", "mean gain, dB", "least", "below bicubic")
    for camera in CAMERAS:
        gains = np.array([gain(image, scale, camera) for image in images for scale in SCALES])
        row(camera, gains.mean(), gains.min(), f"{(gains < 0).sum()} of {len(gains)}")


if __name__ == "__main__":
    main()
