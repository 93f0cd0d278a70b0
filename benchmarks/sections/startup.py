"""Start-up

Whole commands, as the median of several runs. The first run on a machine compiles the kernels. The times of
`upsight --help`, and of `upsight enhance` on a 160x120 image, are among the bounds below.
"""

import os
import time
from statistics import median

import cv2

from benchmarks.footage import Case
from benchmarks.measuring import Budget, command_seconds, fresh_network
from benchmarks.report import Bound, Report, Verdict, table
from harness.network import PATIENCE, Network

SMALL = Case(160, 120, 2)


def demo_seconds(network: Network, environment: dict[str, str]) -> float:
    start = time.monotonic()
    demo = network.command("demo", "--seconds", 0.1, cwd=network.folder, env=os.environ | environment)
    demo.wait_for("are arriving", patience=4 * PATIENCE)
    seconds = time.monotonic() - start
    demo.popen.wait()
    return seconds


def measure(budget: Budget) -> Report:
    helping = Verdict(Bound.HELP, most=0.3, style="{:.2f} s")
    enhancing = Verdict(Bound.SMALL_IMAGE, most=2, style="{:.2f} s")
    with fresh_network() as network:
        image = network.folder / "small.png"
        cv2.imwrite(str(image), SMALL.samples(1)[0].low)
        enhance = "enhance", image, "-o", network.folder / "out.png"
        for verdict, command in (helping, ["--help"]), (enhancing, enhance):
            runs = [command_seconds(*command) for _ in range(budget.repeats + 1)]
            verdict.judge(command[0], median(runs[1:]))
        cache = {"NUMBA_CACHE_DIR": str(network.folder / "cache")}
        first, *later = (demo_seconds(network, cache) for _ in range(2 + budget.repeats // 2))
    rows = ("on the first run", f"{first:.1f} s"), ("afterwards", f"{median(later):.1f} s")
    return Report([table(("`upsight demo`", "until its first enhanced frame"), rows)], [helping, enhancing])
