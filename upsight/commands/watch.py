"""`upsight watch`"""

import signal
import time
from collections import defaultdict
from contextlib import suppress
from typing import Annotated

import typer

from upsight.commands._flags import ViewerKey, ViewerSink
from upsight_common.errors import UpsightError


def watch(
    streams: Annotated[list[str] | None, typer.Argument(help="By default all.")] = None,
    sink: ViewerSink = None,
    key: ViewerKey = None,
    every: Annotated[float, typer.Option(min=0.1, help="Seconds between reports.")] = 2,
    once: Annotated[
        bool, typer.Option("--once", help="Report once, and fail unless every stream delivered.")
    ] = False,
) -> None:
    """Subscribe, and report each stream's size, rate and latency.

    upsight watch door --key laptop.key
    """
    from upsight.demo.meter import Meter
    from upsight_common.client.subscriber import Subscriber
    from upsight_common.frames import Frame
    from upsight_common.logs import start_logging

    start_logging()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Subscriber(sink, *streams or (), key=key) as frames, suppress(KeyboardInterrupt):
        known = set(frames.streams)
        while True:
            meters = defaultdict[str, Meter](Meter)
            last: dict[str, Frame] = {}
            end = time.monotonic() + every
            while (left := end - time.monotonic()) > 0:
                with suppress(TimeoutError):
                    frame = frames.receive(left)
                    meters[frame.stream].add(frame)
                    last[frame.stream] = frame
            known |= meters.keys()
            for stream in sorted(known):
                if stream not in last:
                    typer.echo(f"{stream}: {'no frame' if stream in frames.online else 'offline'}")
                    continue
                (height, width), treatment = last[stream].image.shape[:2], last[stream].treatment
                done = (
                    f"{treatment.method} x{treatment.scale}, {treatment.guidance}" if treatment else "as sent"
                )
                meter = meters[stream]
                typer.echo(
                    f"{stream}: {width}x{height} ({done}), {meter.fps:.1f} fps, {meter.latency_ms:.0f} ms"
                )
            if once and (not known or known - last.keys()):
                raise UpsightError(
                    frames.problem or f"no frame came from {', '.join(known - last.keys()) or 'any stream'}"
                )
            if once:
                return
            if not known and not frames.problem:
                typer.echo("no stream is online")
