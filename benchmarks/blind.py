"""How often `live`, told nothing, does worse than bicubic: `python -m benchmarks.blind PICTURE...`"""

import argparse
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from benchmarks.tables import heading, row
from upsight import Enhancer
from upsight_common.codecs import Jpeg, Layout, decode, encode
from upsight_common.files import read_picture
from upsight_common.images import Image, psnr
from upsight_common.optics import Optics
from upsight_sink.sr.bicubic import bicubic

SCALES = 2, 3


def compressed(low: Image) -> Image:
    return decode(encode(low, "jpeg", Jpeg(20)), "jpeg", Layout.of(low))


# The scene's light, the blur as a share of the scale, the noise, and what happens to the frame.
CAMERAS: dict[str, tuple[float, float, float, Callable[[Image], Image]]] = {
    "clean": (1, 0.5, 0, np.asarray),
    "sharp: blur 0.25 of the scale": (1, 0.25, 0, np.asarray),
    "soft: blur 0.8 of the scale": (1, 0.8, 0, np.asarray),
    "noise 10": (1, 0.5, 10, np.asarray),
    "dark: an eighth of the light, noise 1": (1 / 8, 0.5, 1, np.asarray),
    "saturated: 2.2 times the light, noise 3": (2.2, 0.5, 3, np.asarray),
    "sharp, and JPEG at quality 20": (1, 0.25, 0, compressed),
}


def gain(picture: Image, scale: int, camera: str) -> float:
    light, blur, noise, spoil = CAMERAS[camera]
    optics = Optics(scale, blur * scale)
    truth = cv2.convertScaleAbs(optics.crop(picture), alpha=light)
    low = spoil(optics.shoot(truth, noise, np.random.default_rng(0)))
    return psnr(Enhancer(scale).enhance(low), truth, scale) - psnr(bicubic(low, scale), truth, scale)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.blind", description=__doc__)
    parser.add_argument("pictures", nargs="+", type=Path)
    pictures = [read_picture(path) for path in parser.parse_args().pictures]
    heading("camera", "mean gain, dB", "least", "below bicubic")
    for camera in CAMERAS:
        gains = np.array([gain(picture, scale, camera) for picture in pictures for scale in SCALES])
        row(camera, gains.mean(), gains.min(), f"{(gains < 0).sum()} of {len(gains)}")


if __name__ == "__main__":
    main()
