"""Start-up

The sink's times run from its launch until a waiting subscriber has a frame.
"""

import os
import time
from statistics import median

import cv2

from benchmarks.footage import Case
from benchmarks.measuring import Run, command_seconds, fresh_network
from benchmarks.report import table
from harness.network import Network, receive_until


def sink_seconds(network: Network, environment: dict[str, str]) -> float:
    start, launched = time.monotonic(), time.time()
    with network.subscriber("door") as frames:
        sink = network.sink("--http", "off", method=None, env=os.environ | environment)
        receive_until(frames, lambda frame: frame.captured_at > launched)
    seconds = time.monotonic() - start
    sink.stop()
    return seconds


def measure(run: Run) -> list[str]:
    with fresh_network() as network:
        image = network.folder / "small.png"
        cv2.imwrite(str(image), Case(160, 120, 2).samples(1)[0].low)
        commands = {
            "`upsight --help`": ["--help"],
            "`enhance`, a 160x120 image": ["enhance", image, "-o", network.folder / "out.png"],
        }
        seconds = {
            label: median(command_seconds(*command) for _ in range(run.repeats))
            for label, command in commands.items()
        }
        network.node("door", run.sources.video((320, 180)), "--loop").wait_for("ready:")
        seconds["sink"] = sink_seconds(network, {})
        if not run.is_quick:
            cache = {"NUMBA_CACHE_DIR": str(network.folder / "cache")}
            seconds["its first start, which compiles the kernels"] = sink_seconds(network, cache)
    return [table(("", "s"), [(label, f"{each:.1f}") for label, each in seconds.items()])]
