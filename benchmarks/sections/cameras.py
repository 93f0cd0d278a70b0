"""Eight cameras

Eight nodes pass 640x360 through to a sink with default settings, all on the same cores. In four of the
scenes nothing moves. Watched, all go out as 1280x720 H.264 in MPEG-TS. FFmpeg decodes the same files,
enlarges by Lanczos and encodes with the same preset. Memory is what one 1920x1080 camera adds to a new sink's
peak.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks import readers
from benchmarks.measuring import Run, family_cpu_seconds, fresh_network, megabytes, rates, timed
from benchmarks.readers import Frames, Reader
from benchmarks.report import table
from benchmarks.sources import FPS, ffmpeg_cpu_seconds
from harness.http_sink import HttpSink
from harness.network import PATIENCE, wait_until

Rows = Iterator[tuple[str, str, str]]


def site_of_cameras(run: Run) -> Rows:
    count, size = (2, (160, 90)) if run.is_quick else (8, (640, 360))
    files = [run.sources.video(size, number // 2, is_quiet=number % 2 == 1) for number in range(count)]
    names = [f"camera{number}" for number in range(count)]
    with fresh_network() as network, ExitStack() as stack:
        site = HttpSink(network, method=None)
        nodes = [network.node(name, file, "--loop") for name, file in zip(names, files, strict=True)]
        sink_cpu, nodes_cpu = partial(family_cpu_seconds, site.sink), partial(family_cpu_seconds, *nodes)
        site.await_frames(*names)
        time.sleep(run.seconds / 4)
        yield "unwatched: sink", f"{rates(1.5 * run.seconds, sink_cpu)[0]:.2f} cores", "under 0.25"
        waits = [timed(partial(site.get, f"/streams/{name}.jpg")) for name in names]
        yield "first still of an unwatched stream, slowest", f"{max(waits):.2f} s", "under 1"

        players = [Reader(readers.video(f"{site.url}/streams/{name}.ts")) for name in names]
        counts = [stack.enter_context(player).count for player in players]
        time.sleep(run.seconds)
        totals = (partial(site.metric, f"upsight_frames_{kind}_total") for kind in ("degraded", "published"))
        sink, node, degraded, published, *fps = rates(4 * run.seconds, sink_cpu, nodes_cpu, *totals, *counts)
        yield "watched: slowest camera", f"{min(fps):.1f} fps", str(FPS)
        yield "frames at full quality", f"{max(1 - degraded / published, 0):.0%}", "100%"
        yield "sink; all nodes", f"{sink:.2f}; {node:.2f} cores", ""
    costs = {file: ffmpeg_cpu_seconds(file, "superfast", 23, 2 * FPS) for file in set(files)}
    yield "FFmpeg", f"{FPS * sum(map(costs.__getitem__, files)):.2f} cores", ""


def memory(file: Path, read: Callable[[HttpSink], Frames], seconds: float) -> tuple[float, float]:
    """In MB: what the sink grows by, and the node's peak."""
    with fresh_network() as network:
        site = HttpSink(network, method="live")
        pid = site.sink.popen.pid
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # The peak starts again from here.
        before, node = megabytes(pid), network.node("door", file, "--loop")
        site.await_frames("door")
        with Reader(read(site)) as reader:
            time.sleep(seconds)
            wait_until(lambda: reader.count() >= FPS, "a second's frames", 3 * PATIENCE)
        return megabytes(pid, peak=True) - before, megabytes(node.popen.pid, peak=True)


def large_camera(run: Run) -> Rows:
    file = run.sources.video((1920, 1080))
    sink, node = memory(file, lambda site: readers.subscriber(site, "door"), run.seconds)
    yield "memory, with a subscriber", f"{sink:.0f} MB", "under 150"
    sink, _ = memory(file, lambda site: readers.video(f"{site.url}/streams/door.ts"), run.seconds)
    yield "with 3840x2160 H.264 out", f"{sink:.0f} MB", ""
    yield "that camera's node", f"{node:.0f} MB", "under 120"


def measure(run: Run) -> list[str]:
    return [
        table(
            ("", "measured", "target"), [*site_of_cameras(run), *(() if run.is_quick else large_camera(run))]
        )
    ]
