"""Live interfaces

One camera and `live`: the CPU milliseconds that a frame costs node, sink and recorder together, with the
frame rate where it falls short. The last two rows feed a subscriber.
"""

import shutil
import signal
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import readers
from benchmarks.measuring import Run, family_cpu_seconds, fresh_network, rates
from benchmarks.readers import Frames, Reader
from benchmarks.report import ABSENT, milliseconds, table
from benchmarks.sources import FPS, ffmpeg_cpu_seconds
from harness.http_sink import HttpSink, SiteRun
from harness.mediamtx import MediaMtx
from harness.network import Process

SIZES = (320, 180), (1280, 720)
Cells = Iterator[tuple[str, str]]


def cell(run: Run, count: Callable[[], float], *processes: Process) -> str:
    time.sleep(run.seconds / 8)
    cores, fps = rates(run.seconds, partial(family_cpu_seconds, *processes), count)
    return milliseconds(cores / fps) + f" ({fps:.0f} fps)" * (fps < 0.93 * FPS) if fps else ABSENT


def read(run: Run, frames: Frames, *processes: Process) -> str:
    with Reader(frames) as reader:
        return cell(run, reader.count, *processes)


def outputs(run: Run, site: HttpSink, file: Path) -> Cells:
    network, sink = site.network, site.sink
    node, published = (
        network.node("door", file, "--loop"),
        partial(site.metric, "upsight_frames_published_total"),
    )
    site.await_frames("door")
    for label, kind in ("pass-through to a recording", "--raw"), ("enhanced recording", "--enhanced"):
        recorder = network.command("record", kind, "--sink", network.publish, "-o", network.folder / kind[2:])
        yield label, cell(run, published, node, sink, recorder.wait_for("recording to"))
        recorder.stop(signal.SIGTERM)
    yield "subscriber, JPEG", read(run, readers.subscriber(site, "door"), node, sink)
    yield "subscriber, H.264", read(run, readers.subscriber(site, "door", "h264"), node, sink)
    yield "MJPEG", read(run, readers.mjpeg(site, "door"), node, sink)
    yield "MPEG-TS", read(run, readers.video(f"{site.url}/streams/door.ts"), node, sink)
    node.stop()


def pushed(run: Run, file: Path) -> str:
    """From `upsight run`."""
    if not shutil.which("mediamtx"):
        return ABSENT
    with fresh_network() as network:
        (server := MediaMtx(network, "sink", "secret")).start()
        settings = network.folder / "site.toml"
        settings.write_text(f"method = 'live'\n[cameras.door]\nsource = '{file}'\nloop = true")
        site = SiteRun(network, settings, "--rtsp", f"rtsp://sink:secret@{server.place}")
        try:
            site.sink.wait_for("pushing to")
            return read(run, readers.video(f"rtsp://{server.place}/door"), site.sink)
        finally:
            site.sink.stop(signal.SIGTERM)


def inputs(run: Run, site: HttpSink, file: Path, size: tuple[int, int]) -> Cells:
    kinds = {
        "`--scale 1`, thin link": (
            "--scale",
            1,
            "--codec",
            "h264",
            "--bitrate",
            max(size[0] * size[1] // 4, 40_000),
        ),
        "`--shrink 2 --snapshots 2`": ("--shrink", 2, "--snapshots", 2),
    }
    for number, (label, flags) in enumerate(kinds.items()):
        node = site.network.node(name := f"camera{number}", file, "--loop", *flags)
        yield label, read(run, readers.subscriber(site, name), node, site.sink)
        node.stop()


def column(run: Run, size: tuple[int, int]) -> dict[str, str]:
    file = run.sources.video(size)
    with fresh_network() as network:
        site = HttpSink(network, method="live")
        cells, last = dict(outputs(run, site, file)), dict(inputs(run, site, file, size))
    cells["`upsight run` to RTSP"] = pushed(run, file)
    cells["FFmpeg: Lanczos to H.264"] = milliseconds(ffmpeg_cpu_seconds(file, "superfast", 23, 2 * FPS))
    return cells | last


def measure(run: Run) -> list[str]:
    columns = {f"{size[0]}x{size[1]}": column(run, size) for size in run.among(SIZES)}
    labels = next(iter(columns.values()))
    return [
        table(("ms", *columns), [(label, *(each[label] for each in columns.values())) for label in labels])
    ]
