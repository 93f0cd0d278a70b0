"""Files

Seconds for the whole command, start-up included, on one pass of the camera's video or a recording of it.
FFmpeg's figure is CPU time, for Lanczos and the same preset.
"""

import signal
from pathlib import Path

import av

from benchmarks.measuring import Run, command_seconds, fresh_network
from benchmarks.report import table
from benchmarks.sources import FPS, ffmpeg_cpu_seconds
from harness.network import Network

SIZES = (320, 180), (1920, 1080)


def record(network: Network, file: Path) -> Path:
    folder = network.folder / file.stem
    recorder = network.command("record", "--sink", network.publish, "-o", folder)
    recorder.wait_for("waiting for")
    network.node(file.stem, file).popen.wait()
    recorder.stop(signal.SIGTERM)
    return folder


def column(network: Network, file: Path) -> dict[str, object]:
    recording, out = record(network, file), network.folder / "out.mp4"
    with av.open(str(file)) as video:
        count = video.streams.video[0].frames
    seconds = {
        "`enhance`, video": command_seconds("enhance", file, "-o", out),
        "FFmpeg": count * ffmpeg_cpu_seconds(file, "veryfast", 17, FPS),
        "`export`": command_seconds("export", recording, "-o", out),
        "`export --enhanced`": command_seconds("export", recording, "--enhanced", "-o", out),
    }
    return {"frames": count} | {label: f"{each:.1f}" for label, each in seconds.items()}


def measure(run: Run) -> list[str]:
    with fresh_network() as network:
        network.sink("--http", "off")
        columns = {
            f"{size[0]}x{size[1]}": column(network, run.sources.video(size)) for size in run.among(SIZES)
        }
    labels = next(iter(columns.values()))
    return [
        table(("s", *columns), [(label, *(each[label] for each in columns.values())) for label in labels])
    ]
