"""The bytes that a second view costs when it is sent small and restored by `live`.

    python -m benchmarks.bytes SCENES

SCENES is a folder of stereo scenes, as `upsight evaluate` takes them.
"""

import argparse
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np

from benchmarks.tables import heading
from upsight import Enhancer
from upsight_common.degradation import SCALES, Degradation
from upsight_common.images import Image, psnr, quantize
from upsight_sink.offline.evaluation.protocol import studio_luma
from upsight_sink.offline.evaluation.scenes import find_scenes


def jpeg(image: Image, quality: int) -> tuple[Image, int]:
    data = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return cv2.imdecode(data, cv2.IMREAD_UNCHANGED), len(data)


def bytes_saved(scenes: Path) -> None:
    qualities, views = (50, 70, 80, 85, 90, 95), []
    for scene in find_scenes(scenes):
        truth, reference = next(scene.frames(1))
        whole = Degradation(12, 0).crop
        truth, other = (quantize(studio_luma(whole(view))) for view in (truth, reference.pixels))
        rivals = [jpeg(truth, quality) for quality in range(2, 100, 3)]
        views.append(
            (truth, jpeg(other, 90)[0], [psnr(p, truth, 4) for p, _ in rivals], [size for _, size in rivals])
        )
    heading("JPEG quality of the low-resolution frame", *map(str, qualities))
    for scale in SCALES:
        cells = []
        for quality in qualities:
            results = []
            for truth, other, scores, sizes in views:
                low, sent = jpeg(Degradation(scale, scale / 2).shoot(truth), quality)
                score = psnr(Enhancer(scale, blur=scale / 2).enhance(low, other), truth, 4)
                results.append((8 * sent / truth.size, score, np.interp(score, scores, sizes) / sent))
            cells.append("{:.2f} bpp, {:.1f} dB, {:.2f}".format(*map(fmean, zip(*results, strict=True))))
        print(f"| scale {scale} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenes", type=Path)
    bytes_saved(parser.parse_args().scenes)


if __name__ == "__main__":
    main()
