"""Slow readers and restarts

A `live` sink with default settings, and 320x240 colour at x3. The slow subscriber takes 200 ms over each
frame. A restart is a `kill -9`, and the wait runs from the new process's being ready to the subscriber's next
fresh frame. Gains are in PSNR, at a subscriber, after H.264 and then JPEG; bicubic gets the camera's frame
uncompressed.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

from benchmarks.footage import NOISE, Case
from benchmarks.measuring import RATE, Budget, fresh_network
from benchmarks.report import Report, milliseconds, table
from benchmarks.sections.streams import cameras, rate_and_latency
from harness.network import PATIENCE, Network, receive_until, wait_until
from upsight_common.degradation import Degradation
from upsight_common.images import psnr
from upsight_sink.sr.bicubic import bicubic

CASE = Case(320, 240, 3)
Rows = Iterator[tuple[str, str]]


def summary(fps: float, latencies: list[float]) -> str:
    median, tail = map(milliseconds, np.percentile(latencies, [50, 99]))
    return f"{fps:.1f} fps, median {median} ms, 99% within {tail} ms"


def slow_reader(network: Network, seconds: float) -> Rows:
    quick, slow = network.subscriber("panning"), network.subscriber("panning")
    with cameras(network, ["panning"], CASE), ThreadPoolExecutor() as threads:
        receive_until(quick, lambda frame: frame.sequence > RATE / 2)
        lagging = threads.submit(rate_and_latency, slow, seconds, 0.2)
        yield "a subscriber beside a slow one", summary(*rate_and_latency(quick, seconds))
        yield "the slow one", summary(*lagging.result())


def gain(network: Network) -> Rows:
    truth, rng, gains = CASE.samples(1)[0].truth, np.random.default_rng(0), []
    with network.publisher("still", scale=CASE.scale) as camera, network.subscriber("still") as frames:
        wait_until(lambda: not (camera.problem or frames.problem))
        for _ in range(RATE):
            camera.send(low := Degradation(CASE.scale, CASE.scale / 2).shoot(truth, NOISE, rng))
            gains.append(psnr(frames.receive(PATIENCE).image, truth) - psnr(bicubic(low, CASE.scale), truth))
    yield "gain over bicubic, first frame", f"{gains[0]:.2f} dB"
    yield f"the same, frame {RATE} of a still scene", f"{gains[-1]:.2f} dB"


def restarts(network: Network, repeats: int) -> Rows:
    cv2.imwrite(str(network.folder / "still.png"), CASE.samples(1)[0].low)
    starters = {
        "sink": lambda: network.sink(method="live"),
        "node": lambda: network.node("door", network.folder / "still.png", "--loop").wait_for("ready:"),
    }
    running = {name: start() for name, start in starters.items()}
    frames = network.subscriber("door")
    for name, start in starters.items():
        waits = []
        for _ in range(repeats):
            frames.receive(PATIENCE)
            running[name].stop()
            killed = time.time()
            running[name] = start()
            ready = time.monotonic()
            receive_until(frames, lambda frame, since=killed: frame.captured_at > since)
            waits.append(time.monotonic() - ready)
        yield f"wait after a {name}'s restart, worst of {repeats}", f"{max(waits):.2f} s"


def measure(budget: Budget) -> Report:
    with fresh_network() as network:
        sink = network.sink("--http", "off", method="live")
        rows = [*slow_reader(network, 2 * budget.seconds), *gain(network)]
        sink.stop()
        rows += restarts(network, budget.repeats)
    return Report([table(("measure", "result"), rows)])
