"""Clocks, gauges and processes that the sections share. The gauges read Linux's /proc."""

import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import cv2

import upsight
from benchmarks.footage import Case, Sample
from harness.network import Network
from upsight_common.images import Image
from upsight_sink.sr.runtime.workers import Workers

RATE = 30


@dataclass(frozen=True)
class Budget:
    seconds: float
    """For which a figure is sampled."""
    longest_frame: float
    """Seconds. A case whose frames would take longer is left out."""
    most_pixels: int
    repeats: int

    def among(self, cases: Iterable[Case]) -> list[Case]:
        return [case for case in cases if case.pixels <= self.most_pixels]

    def frames(self, method: str, case: Case, most: int) -> int:
        """How many frames of `case` there is time to give `method`."""
        cost = frame_seconds(method, case)
        return 0 if cost > self.longest_frame else max(1, min(most, int(self.seconds / cost)))


FULL = Budget(seconds=2.0, longest_frame=5.0, most_pixels=1920 * 1080, repeats=5)
QUICK = Budget(seconds=0.3, longest_frame=1.0, most_pixels=160 * 120, repeats=1)


def timed(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def command_seconds(*arguments: object) -> float:
    """Of `upsight` with these arguments, from its launch to its end."""
    command, start = [sys.executable, "-m", "upsight", *map(str, arguments)], time.perf_counter()
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    return time.perf_counter() - start


def typical(seconds: list[float]) -> float:
    """The median. The first frame allocates and estimates, so it counts only if it is the only one."""
    return median(seconds[1:] or seconds)


@contextmanager
def restoring(method: str, scale: int, cores: int) -> Iterator[Callable[[Sample], Image]]:
    """A new `Enhancer`, held to `cores` threads and told nothing about the camera."""
    with closing(Workers(cores)) as workers:
        enhancer = upsight.Enhancer(scale, method, workers=workers)

        def restore(sample: Sample) -> Image:
            if cv2.getNumThreads() != cores:
                cv2.setNumThreads(cores)
            return enhancer.enhance(sample.low, sample.reference, sample.disparity)

        yield restore
    cv2.setNumThreads(-1)


def frame_seconds(method: str, case: Case) -> float:
    """A forecast from a small image, for planning only. Making it loads the method's kernels."""
    small = replace(case, width=128, height=96)
    return _trial(method, small) * case.pixels / small.pixels


@cache
def _trial(method: str, case: Case) -> float:
    with restoring(method, case.scale, 2) as restore:
        return min(timed(partial(restore, sample)) for sample in case.samples(2))


def paced(seconds: float, phase: float = 0.0) -> Iterator[int]:
    """Counts at a camera's rate, `phase` of a period late."""
    start = time.monotonic()
    for number in range(round(seconds * RATE)):
        time.sleep(max(0.0, start + (number + phase) / RATE - time.monotonic()))
        yield number


@contextmanager
def fresh_network() -> Iterator[Network]:
    with TemporaryDirectory() as folder, closing(Network(Path(folder))) as network:
        yield network


def cpu_seconds(pid: int) -> float:
    """Of all the process's threads. This is `clock_getcpuclockid`, which Python lacks."""
    return time.clock_gettime((~pid << 3) | 2)


def megabytes(pid: int, *, peak: bool = False) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{'VmHWM' if peak else 'VmRSS'}:\s*(\d+)", status)[0]) * 1024 / 1e6
