"""What Ray costs. It needs root, for Ray runs in network namespaces that have no route out.

python -m benchmarks.cluster
"""

import itertools
import json
import math
import signal
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.footage import NOISE, Case
from benchmarks.measuring import cpu_seconds, fresh_network, megabytes
from benchmarks.tables import heading, row
from harness.network import PATIENCE, Network, receive_until
from harness.ray_cluster import UNAVAILABLE, RayCluster
from harness.relay import Relay
from upsight import Enhancer, Publisher, Subscriber
from upsight_common.degradation import Degradation
from upsight_common.frames import Frame
from upsight_common.images import psnr
from upsight_common.limits import MAX_STREAMS
from upsight_sink.cluster.runner import LEAD_IN_FRAMES, PIECE_FRAMES

USUAL = Case(320, 240, 3)
CASES = [USUAL, Case(640, 480, 2), Case(512, 384, 2, guidance="matched")]
SECONDS = 5
CAMERAS, FPS = (10, 100, 1000), 15
LOAD, LINK_BYTES = 0.7, 125e6
"""Cores and gigabit links are planned to be this busy."""


@dataclass(frozen=True)
class Cost:
    """Of one frame, in CPU seconds and bytes; and the megabytes of one actor."""

    worker: float
    sink: float
    in_python: float
    """The part of `sink` that cannot use a second core."""
    from_camera: float
    to_worker: float
    from_worker: float
    memory: float

    def cameras_for_python(self) -> int:
        return int(LOAD / (FPS * self.in_python))

    def cameras_for_link(self) -> int:
        """Frames come in from cameras and workers, and as much goes out to workers and one subscriber."""
        return int(LOAD * LINK_BYTES / (FPS * (self.from_camera + self.from_worker)))

    def cameras_for_sink(self) -> int:
        return min(self.cameras_for_python(), self.cameras_for_link(), MAX_STREAMS)


@contextmanager
def streaming(
    network: Network, case: Case, names: str, rate: float, via: Relay | None = None
) -> Iterator[Subscriber]:
    """A stream for each letter of `names`. It yields once all of them are being delivered."""
    with ExitStack() as stack:
        address = via.address if via else network.listen
        cameras = [stack.enter_context(Publisher(address, name, scale=case.scale)) for name in names]
        frames = stack.enter_context(Subscriber(network.publish, *names))
        turns, samples = itertools.cycle(cameras), itertools.cycle(np.repeat(case.samples(), len(names)))
        period, due = 1 / rate / len(names), itertools.count(1)
        start = time.monotonic()

        def send() -> None:
            time.sleep(max(0, start + period * next(due) - time.monotonic()))
            sample = next(samples)
            next(turns).send(sample.low, sample.reference)

        stack.callback(network.pump(send, rate=math.inf))
        for name in names * 3:
            receive_until(frames, lambda frame, name=name: frame.stream == name and frame.age < 1)
        yield frames


def watch(frames: Subscriber, seconds: float) -> Iterator[Frame]:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        yield frames.receive(PATIENCE)


def one_machine() -> None:
    heading(f"{USUAL}, sent at 30 fps", "fps", "median ms", "99% within ms")
    for title, flags in (("threads", ()), ("`--ray local`", ("--ray", "local"))):
        with fresh_network() as network:
            sink = RayCluster(network, "head").sink(*flags)
            with streaming(network, USUAL, "a", 30) as frames:
                ages = [1000 * frame.age for frame in watch(frames, SECONDS)]
            sink.stop(signal.SIGTERM)
        row(title, len(ages) / SECONDS, *(round(age) for age in np.percentile(ages, [50, 99])), digits=1)


def python_seconds(pid: int) -> float:
    """Ray's and ZeroMQ's threads have names of their own."""
    threads = Path(f"/proc/{pid}/task").iterdir()
    ours = (each for each in threads if (each / "comm").read_text().startswith(("python", "upsight")))
    return sum(int((each / "schedstat").read_text().split()[0]) for each in ours) / 1e9


def measure(network: Network, machines: RayCluster, sink: int, case: Case) -> Cost:
    uplink = network.keep(Relay(network.listen))

    def gauges() -> np.ndarray:
        link = json.loads(machines.inside("head", "ip -json -statistics link show eth0").stdout)[0]["stats64"]
        times = [sum(map(cpu_seconds, machines.processes(name))) for name in ("helper", "head")]
        times.append(python_seconds(sink))
        return np.array([time.monotonic(), *times, uplink.bytes_up, link["tx"]["bytes"], link["rx"]["bytes"]])

    with streaming(network, case, "ab", 8 * USUAL.pixels / case.pixels, uplink) as frames:
        before = gauges()
        count = sum(1 for _ in watch(frames, SECONDS))
        busy = gauges() - before
    # Ray's daemons cost the same with no frames.
    time.sleep(0.5)
    before = gauges()
    time.sleep(2)
    idle = gauges() - before
    _, worker, own, in_python, sent, out, back = (busy - idle * busy[0] / idle[0]) / count
    return Cost(worker, own, in_python, sent, out, back, max(map(megabytes, machines.processes("helper"))))


def two_machines() -> dict[Case, Cost]:
    with fresh_network() as network:
        machines = RayCluster(network, "head", "helper")
        machines.start_cluster((0, 2))
        sink = machines.sink("--ray", machines.head, "--workers", 1)
        return {case: measure(network, machines, sink.popen.pid, case) for case in CASES}


def sizes(costs: dict[Case, Cost]) -> None:
    heading(
        "a frame",
        "worker ms",
        "sink's machine ms",
        "of that in Python",
        "kB from the camera",
        "kB to the worker",
        "kB back",
        "MB an actor",
    )
    for case, cost in costs.items():
        times = (1000 * seconds for seconds in (cost.worker, cost.sink, cost.in_python))
        sent = (round(count / 1000) for count in (cost.from_camera, cost.to_worker, cost.from_worker))
        row(case, *times, *sent, round(cost.memory), digits=1)
    print()
    heading(
        f"cameras at {FPS} fps for one sink",
        "by its Python threads",
        "by a gigabit link",
        "by its limit on streams",
    )
    for case, cost in costs.items():
        row(case, cost.cameras_for_python(), cost.cameras_for_link(), MAX_STREAMS)
    print()
    heading(
        f"at {FPS} fps",
        "cameras",
        "worker cores",
        "worker GB",
        "Mbit/s from cameras",
        "Mbit/s from workers",
        "sinks",
    )
    for (case, cost), count in itertools.product(costs.items(), CAMERAS):
        rates = (round(8e-6 * count * FPS * size) for size in (cost.from_camera, cost.from_worker))
        needs = math.ceil(count * FPS * cost.worker / LOAD), math.ceil(count * cost.memory / 1000)
        row(
            case if count == CAMERAS[0] else "",
            count,
            *needs,
            *rates,
            math.ceil(count / cost.cameras_for_sink()),
        )


def lost_node() -> None:
    heading("a node of two loses its power", "longest gap between frames, s")
    with fresh_network() as network:
        machines = RayCluster(network, "head", "helper")
        machines.start_cluster((1, 1))
        sink = machines.sink("--ray", machines.head)
        with streaming(network, USUAL, "ab", 10) as frames:
            arrivals = {name: [time.monotonic()] for name in "ab"}
            machines.cut("helper")
            machines.kill("helper")
            while min(map(len, arrivals.values())) < 10:
                arrivals[frames.receive(PATIENCE).stream].append(time.monotonic())
        assert sink.log.count("lost its worker") == 1, sink.log
    other, lost = sorted(float(np.diff(times).max()) for times in arrivals.values())
    row("its stream", lost)
    row("a stream on the other node, at 10 fps", other)


def seams() -> None:
    """A camera that stands still has the most to lose with its history."""
    heading("PSNR dB after a piece begins", "frame 1", "frame 10", "frame 30")
    truth, rng = USUAL.samples(1)[0].truth, np.random.default_rng(0)
    degradation = Degradation(USUAL.scale, USUAL.scale / 2)
    lows = [degradation.shoot(truth, NOISE, rng) for _ in range(PIECE_FRAMES + 30)]
    starts = {
        "on one machine": 0,
        "with `--ray`": PIECE_FRAMES - LEAD_IN_FRAMES,
        "with no lead-in": PIECE_FRAMES,
    }
    for title, start in starts.items():
        enhancer = Enhancer(USUAL.scale)
        results = deque((enhancer.enhance(low) for low in lows[start:]), maxlen=30)
        row(title, *(psnr(results[after], truth) for after in (0, 9, 29)))


def main() -> None:
    if UNAVAILABLE:
        sys.exit(UNAVAILABLE)
    for table in (one_machine, lambda: sizes(two_machines()), lost_node, seams):
        table()
        print()


if __name__ == "__main__":
    main()
