"""What a reference adds on real rigs, and what their geometry costs.

    python benchmarks/rigs.py KINECT_FOLDER BALLET_FOLDER [--method live]

KINECT_FOLDER holds frames 150, 151 and 170 of a 7-Scenes sequence (colour, depth and pose) and
camera-intrinsics.txt. BALLET_FOLDER holds frame 0 of cameras 0, 1 and 3 of MSR's Ballet, and its calibration.
"""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from upsight import Enhancer, Reference
from upsight_common.calibration import read_rig
from upsight_common.degradation import Degradation
from upsight_common.files import read_depth, read_image
from upsight_common.geometry.camera import Camera
from upsight_common.geometry.lens import Lens
from upsight_common.geometry.pair import CameraPair
from upsight_common.images import Image, psnr
from upsight_sink.sr.bicubic import bicubic

Case = tuple[str, Image, list[Reference]]
CAMERAS = ((Degradation(2, 1.0), 0.0), (Degradation(4, 2.0), 0.0), (Degradation(2, 1.0), 5.0))


def kinect(folder: Path) -> Iterator[Case]:
    matrix = np.loadtxt(folder / "camera-intrinsics.txt")

    def camera(frame: int) -> Camera:
        pose = np.linalg.inv(np.loadtxt(folder / f"frame-{frame:06}.pose.txt"))
        return Camera(str(frame), matrix, rotation=pose[:3, :3], translation=pose[:3, 3], size=(640, 480))

    for low, other in ((150, 151), (151, 170)):
        truth, image = (read_image(folder / f"frame-{frame:06}.color.png") for frame in (low, other))
        depth = read_depth(folder / f"frame-{low:06}.depth.png")
        cameras = CameraPair(camera(low), camera(other))
        yield f"Kinect {low} from {other}", truth, [Reference(image, cameras=cameras, low_depth=depth)]


def ballet(folder: Path) -> Iterator[Case]:
    rig = read_rig(folder / "calibParams-ballet.txt")
    images = {name: read_image(folder / f"color-cam{name}-f000.jpg") for name in "013"}
    for others in ("0", "3", "03"):
        views = [Reference(images[name], cameras=rig.pair("1", name)) for name in others]
        yield f"Ballet 1 from {' and '.join(others)}", images["1"], views


def quality(cases: list[Case], method: str) -> None:
    print("| view | scale | noise | bicubic | no reference | images alone | with the rig |")
    print("|---" * 7 + "|")
    for degradation, noise in CAMERAS:
        for name, truth, views in cases:
            low = degradation.shoot(truth, noise, np.random.default_rng(0))
            results = [bicubic(low, degradation.scale)] + [
                Enhancer(degradation.scale, method, degradation.blur, noise).enhance(low, guidance)
                for guidance in (None, [Reference(view.image) for view in views], views)
            ]
            scores = " | ".join(f"{psnr(result, truth, degradation.scale):.2f}" for result in results)
            print(f"| {name} | {degradation.scale} | {noise:g} | {scores} |")


def cost() -> None:
    print("\n| lens | depth of | CPU ms, 320x240 to 960x720 |\n|---|---|---|")
    matrix, image = np.array([[800, 0, 480], [0, 800, 360], [0, 0, 1]]), np.zeros((720, 960), np.uint8)
    depth = np.tile(np.linspace(1000, 4000, 320).astype(np.uint16), (240, 1))
    for lens in (Lens(), Lens("radtan", (-0.2, 0.05, 0.001, 0.001)), Lens("fisheye", (0.01, 0.02, 0, 0))):
        cameras = CameraPair(
            Camera("low", matrix, lens), Camera("high", matrix, lens, np.eye(3), [-0.1, 0, 0])
        )
        for holder, view in (("low_depth", "the low-resolution frame"), ("depth", "the reference")):
            flow = partial(Reference(image, cameras=cameras, **{holder: depth}).flow, (240, 320), 3)
            flow()
            started = time.process_time()
            for _ in range(100):
                flow()
            cpu_ms = 10 * (time.process_time() - started)
            print(f"| {'ideal' if lens.is_ideal else lens.model} | {view} | {cpu_ms:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kinect", type=Path)
    parser.add_argument("ballet", type=Path)
    parser.add_argument("--method", default="live")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    quality([*kinect(arguments.kinect), *ballet(arguments.ballet)], arguments.method)
    cost()


if __name__ == "__main__":
    main()
