"""The kernels beside a GPU, through `Enhancer` and through the sink. docs/methods.md has the figures."""

import argparse
import time

import cv2

import upsight
from benchmarks.footage import Case, Sample
from benchmarks.measuring import fresh_network, typical
from benchmarks.page import machine
from benchmarks.report import milliseconds
from benchmarks.sections.streams import cameras, to_a_subscriber
from benchmarks.tables import heading, row
from harness.http_sink import HttpSink
from upsight_common.images import Image

CASES = [Case(320, 240, 3), Case(512, 384, 2, guidance="matched"), Case(1920, 1080, 2)]
METHODS = "live", "best"
FRAMES = 6


def restored(method: str, case: Case, samples: list[Sample], device: str) -> tuple[list[Image], float]:
    """The images, and the seconds of a typical one."""
    images, seconds = [], []
    enhancer = upsight.Enhancer(case.scale, method, device=device)
    for sample in samples:
        start = time.perf_counter()
        images.append(enhancer.enhance(sample.low, sample.reference))
        seconds.append(time.perf_counter() - start)
    return images, typical(seconds)


def through_enhancer(method: str, case: Case, devices: tuple[str, str]) -> str:
    samples = case.samples(FRAMES)
    images, seconds = zip(*(restored(method, case, samples, device) for device in devices), strict=True)
    apart = max(cv2.absdiff(*pair).max() for pair in zip(*images, strict=True))
    return f"{' / '.join(map(milliseconds, seconds))} ms, {apart} apart"


def through_sink(method: str, device: str) -> list[str]:
    cells = []
    with fresh_network() as network:
        site = HttpSink(network, "--device", device, method=method)
        for number, case in enumerate(CASES):
            with cameras(network, names := [f"camera{number}"], case):
                site.await_frames(*names)
                cells.append(to_a_subscriber(site, names, seconds=2))
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("device", nargs="?", default="cuda")
    devices = "cpu", parser.parse_args().device
    print(machine(), end="\n\n")
    heading("`Enhancer`: kernels / GPU", *(f"`{method}`" for method in METHODS))
    for case in CASES:
        row(case, *(through_enhancer(method, case, devices) for method in METHODS))
    print()
    columns = [(method, device) for method in METHODS for device in devices]
    heading("sink to subscriber", *(f"`{method}`, {device}" for method, device in columns))
    for cells in zip(CASES, *(through_sink(*column) for column in columns), strict=True):
        row(*cells)


if __name__ == "__main__":
    main()
