"""What each part of the two papers is worth, and the memory that the `paper` method needs.

    python -m benchmarks.paper jpisr IMAGES [--noise 0 10]
    python -m benchmarks.paper zhou STEREO_SCENES BREAKDANCERS
    python -m benchmarks.paper memory STEREO_SCENE

Stereo scenes are folders that `upsight evaluate` accepts, with disparity. BREAKDANCERS holds frame 0 of
cameras 0 and 1 of MSR's sequence, with their depth and the calibration. Tables come out as Markdown.
"""

import argparse
import resource
import time
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np

from benchmarks.tables import heading, row
from upsight import Enhancer, Reference
from upsight_common.calibration import read_rig
from upsight_common.degradation import Degradation
from upsight_common.files import read_depth, read_image
from upsight_common.images import Image, psnr, quantize
from upsight_sink.offline.evaluation.protocol import Protocol, Trial
from upsight_sink.offline.evaluation.scenes import find_scenes
from upsight_sink.sr.bicubic import bicubic
from upsight_sink.sr.paper import jpisr, zhou
from upsight_sink.sr.runtime.workers import shared_workers

JPISR_VARIANTS = {
    "all parts": jpisr.Parts(),
    "without the Gaussian process": jpisr.Parts(gaussian_process=False),
    "without rotations": jpisr.Parts(rotations=False),
    "without the M-step on the small image": jpisr.Parts(low_m_step=False),
    "the printed E-step": jpisr.Parts(exact_e_step=False),
}
ZHOU_VARIANTS = {
    "all parts": zhou.Parts(),
    "stage one alone": zhou.Parts(second_stage=False),
    "without the depth term": zhou.Parts(depth_term=False),
    "without the whole-image search": zhou.Parts(whole_picture_search=False),
    "without refining the warp": zhou.Parts(refinement=False),
    "the printed V^i and F": zhou.Parts(deconvolution=False),
}
# Zhou et al. state no blur. This one brings bicubic to their figure for Breakdancers.
BREAKDANCERS = Protocol(2, 1.67)
MIDDLEBURY = Protocol(2, 1.0, luma=True)

Column = tuple[Protocol, list[Trial]]


def degraded(folder: Path, protocol: Protocol) -> Column:
    return protocol, [protocol.degrade(*next(scene.frames(1))) for scene in find_scenes(folder)]


def breakdancers(folder: Path) -> Column:
    truth, sharp = (
        cv2.cvtColor(read_image(folder / f"color-cam{n}-f000.jpg").astype(np.float32), cv2.COLOR_BGR2GRAY)
        for n in (0, 1)
    )
    depths = (read_depth(folder / f"depth-cam{n}-f000.png", limits=(44, 120)) for n in (0, 1))
    cameras = read_rig(folder / "calibParams-breakdancers.txt").pair("0", "1")
    reference = Reference(quantize(sharp), None, cameras, *depths)
    return BREAKDANCERS, [Trial(truth, BREAKDANCERS.degradation.shoot(truth), reference)]


def restore(protocol: Protocol, trial: Trial, parts: jpisr.Parts | zhou.Parts | None) -> Image:
    low = trial.low.astype(np.float32)
    if isinstance(parts, jpisr.Parts):
        return jpisr.jpisr(low, protocol.degradation, protocol.noise, shared_workers(), parts)
    if parts and trial.reference:
        views = [(trial.reference, trial.reference.pixels.astype(np.float32))]
        high = zhou.zhou(low, protocol.degradation, protocol.noise, views, shared_workers(), parts)
        return (
            jpisr.jpisr(low, protocol.degradation, protocol.noise, shared_workers()) if high is None else high
        )
    return bicubic(trial.low, protocol.scale)


def ablate(columns: dict[str, Column], variants: Iterable[tuple[str, jpisr.Parts | zhou.Parts]]) -> None:
    heading("PSNR in dB", *columns)
    for name, parts in (*variants, ("bicubic", None)):
        figures = (
            fmean(psnr(quantize(restore(protocol, t, parts)), t.truth, protocol.scale) for t in trials)
            for protocol, trials in columns.values()
        )
        row(name, *figures)


def resized(folder: Path, size: tuple[int, int]) -> tuple[Image, Reference]:
    """The LR frame and the reference of a scene, brought to an output of `size`."""
    truth, reference = next(find_scenes(folder)[0].frames(1))
    assert reference is not None
    disparity = cv2.resize(reference.disparity, size, interpolation=cv2.INTER_NEAREST_EXACT)
    disparity *= size[0] / truth.shape[1]
    low = Degradation(2, 1.0).shoot(cv2.resize(truth, size), 2, np.random.default_rng(0))
    return low, Reference(cv2.resize(reference.pixels, size), disparity)


def peak_memory(folder: Path, with_reference: bool) -> tuple[float, float]:
    low, reference = resized(folder, (4000, 3000))
    start = time.process_time()
    Enhancer(2, "paper", 1.0, 2.0).enhance(low, reference if with_reference else None)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, time.process_time() - start


def memory(folder: Path) -> None:
    heading("2000x1500 colour, x2, noise 2", "peak memory of the process, GB", "CPU seconds")
    for name, with_reference in (("Zhou", True), ("JPISR", False)):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            row(name, *fresh.submit(peak_memory, folder, with_reference).result())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=["jpisr", "zhou", "memory"])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--noise", type=float, nargs="+", default=[0.0, 5.0, 10.0, 20.0])
    arguments = parser.parse_args()
    first, last = arguments.folders[0], arguments.folders[-1]
    if arguments.table == "jpisr":
        columns = {f"noise {n:g}": degraded(first, Protocol(3, 1.6, n, luma=True)) for n in arguments.noise}
        ablate(columns, JPISR_VARIANTS.items())
    elif arguments.table == "zhou":
        columns = {"Middlebury": degraded(first, MIDDLEBURY), "Breakdancers": breakdancers(last)}
        ablate(columns, ZHOU_VARIANTS.items())
    else:
        memory(first)


if __name__ == "__main__":
    main()
