"""The demo's subscriber: it waits for the network, then measures and shows what arrives."""

import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from rich.console import Console
from rich.live import Live
from rich.table import Table

from upsight.demo.judge import Judge
from upsight.demo.meter import Meter
from upsight.demo.network import Network
from upsight_common.client.subscriber import Subscriber
from upsight_common.files import naming, replacing
from upsight_common.frames import Frame

ENHANCED = ("left", "noisy", "door")


class Show:
    def __init__(self, network: Network, console: Console) -> None:
        self._network, self._console = network, console
        self._meters = defaultdict[str, Meter](Meter)
        self._judges = {stream: Judge(stream) for stream in ENHANCED}
        self._guidance: dict[str, str] = {}

    def run(self, seconds: float) -> None:
        """For `seconds` from the first enhanced frame, or until Ctrl-C."""
        with Subscriber(self._network.address, *ENHANCED) as frames, suppress(KeyboardInterrupt):
            self._add(self._await_first(frames))
            end = time.monotonic() + seconds
            self._console.print("Enhanced frames are arriving. Ctrl-C stops the demo.")
            self._console.print(f"Watch them in the console: [bold]{self._network.console}")
            with Live(self._table(), console=self._console, auto_refresh=False) as live:
                drawn = time.monotonic()
                while time.monotonic() < end:
                    with suppress(TimeoutError):
                        self._add(frames.receive(0.2))
                    if time.monotonic() - drawn > 0.5:
                        self._network.check()
                        live.update(self._table(), refresh=True)
                        drawn = time.monotonic()
                live.update(self._table())
        if not self._console.is_terminal:
            self._console.line()

    def results(self) -> list[dict[str, str | float]]:
        return [
            {
                "stream": stream,
                "frames": meter.frames,
                "fps": round(meter.fps, 1),
                "latency_ms": round(meter.latency_ms, 1),
                "psnr": round(self._judges[stream].psnr, 2),
                "psnr_bicubic": round(self._judges[stream].psnr_bicubic, 2),
            }
            for stream, meter in sorted(self._meters.items())
            if self._judges[stream].count
        ]

    def save(self, path: Path) -> None:
        image = np.vstack([judge.side_by_side() for judge in self._judges.values() if judge.count])
        with replacing(path) as draft, naming(path):
            draft.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())

    def _await_first(self, frames: Subscriber) -> Frame:
        said = None
        while True:
            self._network.check()
            if frames.problem:
                wait = "the sink to load its kernels (the first run compiles them, which takes a while)"
            else:
                wait = "the first enhanced frame" if frames.online else "the cameras to connect"
            if wait != said:
                self._console.print(f"Waiting for {wait}...")
                said = wait
            with suppress(TimeoutError):
                return frames.receive(0.2)

    def _add(self, frame: Frame) -> None:
        assert frame.treatment is not None
        self._guidance[frame.stream] = f"x{frame.treatment.scale}, {frame.treatment.guidance}"
        self._meters[frame.stream].add(frame)
        self._judges[frame.stream].add(frame)

    def _table(self) -> Table:
        table = Table("stream", "done", "frames", "fps", "latency", "PSNR", "bicubic", "gain", box=None)
        for stream, meter in sorted(self._meters.items()):
            judge = self._judges[stream]
            table.add_row(
                stream,
                self._guidance[stream],
                str(meter.frames),
                f"{meter.fps:.1f}",
                f"{meter.latency_ms:.0f} ms",
                f"{judge.psnr:.2f} dB",
                f"{judge.psnr_bicubic:.2f} dB",
                f"[bold]{judge.psnr - judge.psnr_bicubic:+.2f} dB",
            )
        return table
