"""Clocks, gauges and processes that the sections share. The gauges read Linux's /proc."""

import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import TypeVar

from benchmarks.sources import Sources
from harness.network import Network, Process

Input = TypeVar("Input")


@dataclass(frozen=True)
class Run:
    sources: Sources
    is_quick: bool
    """Only to check that it works."""
    crop: Path | None

    @property
    def seconds(self) -> float:
        """For which a figure is sampled: two of a camera's key frame intervals."""
        return 0.7 if self.is_quick else 4.0

    @property
    def repeats(self) -> int:
        return 1 if self.is_quick else 3

    def among(self, inputs: Sequence[Input]) -> Sequence[Input]:
        """The first of them is the smallest."""
        return inputs[:1] if self.is_quick else inputs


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
def fresh_network() -> Iterator[Network]:
    with TemporaryDirectory() as folder, closing(Network(Path(folder))) as network:
        yield network


def cpu_seconds(pid: int) -> float:
    """Of all the process's threads. This is `clock_getcpuclockid`, which Python lacks."""
    return time.clock_gettime((~pid << 3) | 2)


def family_cpu_seconds(*processes: Process) -> float:
    """Of these, and of all that they have started."""
    total, pids = 0.0, [process.popen.pid for process in processes]
    for pid in pids:
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            with suppress(OSError):  # The thread has ended.
                pids += map(int, children.read_text().split())
        with suppress(OSError):
            total += cpu_seconds(pid)
    return total


def rates(seconds: float, *gauges: Callable[[], float]) -> list[float]:
    """By how much each grows in a second."""
    before = [(gauge(), time.monotonic()) for gauge in gauges]
    time.sleep(seconds)
    return [
        (gauge() - first) / (time.monotonic() - start)
        for gauge, (first, start) in zip(gauges, before, strict=True)
    ]


def megabytes(pid: int, *, peak: bool = False) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{'VmHWM' if peak else 'VmRSS'}:\s*(\d+)", status)[0]) * 1024 / 1e6
