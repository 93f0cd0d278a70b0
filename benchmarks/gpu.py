"""The kernels beside a GPU, through `Enhancer` and through the sink. docs/methods.md has the figures."""

import argparse
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from statistics import median

import cv2

import upsight
from benchmarks.footage import MOST_FRAMES, Case, Sample
from benchmarks.measuring import fresh_network, typical
from benchmarks.page import machine
from benchmarks.report import milliseconds
from benchmarks.tables import heading, row
from harness.http_sink import HttpSink
from harness.network import PATIENCE, Network, wait_until
from upsight_common.images import Image

CASES = [Case(320, 240, 3), Case(512, 384, 2, guidance="matched"), Case(1920, 1080, 2)]
METHODS = "live", "best"
FRAMES = 6
RATE, WARM_UP_SECONDS = 30, 0.5


@contextmanager
def cameras(network: Network, names: list[str], case: Case) -> Iterator[None]:
    """One thread plays them all, evenly out of step, as free-running cameras are on average."""
    samples, stopping = case.samples(MOST_FRAMES if case.pixels < 1e6 else 2), threading.Event()

    def play() -> None:
        start, turn = time.monotonic(), 0
        while not stopping.wait(start + turn / (RATE * len(names)) - time.monotonic()):
            sample = samples[turn // len(names) % len(samples)]
            publishers[turn % len(names)].send(sample.low, sample.reference)
            turn += 1

    with ExitStack() as stack:
        publishers = [stack.enter_context(network.publisher(name, scale=case.scale)) for name in names]
        wait_until(lambda: not any(publisher.problem for publisher in publishers))
        player = threading.Thread(target=play)
        player.start()
        stack.callback(player.join)
        stack.callback(stopping.set)
        yield


def rate_and_latency(frames: upsight.Subscriber, seconds: float) -> tuple[float, list[float]]:
    """The rate is taken from one arrival to another, so that a slow method's few frames give a true one."""
    wait_until(lambda: frames.online)
    time.sleep(WARM_UP_SECONDS)
    with suppress(TimeoutError):
        for _ in frames.streams:  # These have waited for us, and would count for too much.
            frames.receive(0)
    frames.receive(PATIENCE)
    start, latencies = time.monotonic(), []
    while time.monotonic() < start + seconds:
        latencies.append(frames.receive(PATIENCE).age)
    return len(latencies) / (time.monotonic() - start), latencies


def to_a_subscriber(site: HttpSink, names: list[str], seconds: float) -> str:
    with upsight.Subscriber(site.network.publish, *names) as frames:
        fps, latencies = rate_and_latency(frames, seconds)
    return f"{fps:.1f} fps, {milliseconds(median(latencies))} ms"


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
