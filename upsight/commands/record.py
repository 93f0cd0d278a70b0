"""`upsight record`"""

import logging
import math
from pathlib import Path
from typing import Annotated

import typer

from upsight.commands._flags import JsonLogs, ViewerKey, ViewerSink
from upsight_common.errors import InputError

log = logging.getLogger(__name__)


def record(
    streams: Annotated[list[str] | None, typer.Argument(help="By default all.")] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A folder, or the name of the first .mcap file.")
    ] = Path("recordings"),
    raw: Annotated[
        bool,
        typer.Option(
            "--raw/--enhanced",
            help="What the nodes sent, which can be enhanced again; or the sink's results.",
        ),
    ] = True,
    lossless: Annotated[
        bool, typer.Option("--lossless", help="With --enhanced: the sink's exact pixels, in place of JPEG.")
    ] = False,
    rotate: Annotated[float, typer.Option(metavar="MB", help="Begin a new file past this size.")] = 500,
    seconds: Annotated[float, typer.Option(help="Counted from the first frame. 0 runs until Ctrl-C.")] = 0,
    sink: ViewerSink = None,
    key: ViewerKey = None,
    json_logs: JsonLogs = False,
) -> None:
    """Record streams to MCAP files, for Foxglove, `upsight node` and `upsight enhance`.

    upsight record door -o incident.mcap --seconds 60

    upsight record --enhanced -o footage --rotate 200
    """
    from upsight_common.client.subscriber import viewer_hello
    from upsight_common.logs import start_logging
    from upsight_common.recording.recorder import Recorder
    from upsight_common.recording.writer import RecordingWriter
    from upsight_common.service import on_stop_signal
    from upsight_common.transport.target import Target, read_key

    hello = viewer_hello(streams or (), raw, "png" if lossless else None)
    if raw and lossless:
        raise InputError("a raw recording keeps the nodes' packets as they are: --lossless needs --enhanced")
    if not (rotate > 0 and seconds >= 0):
        raise InputError("--rotate and --seconds take positive numbers, as in --rotate 500 --seconds 60")
    start_logging(json_logs)
    target = Target.find("viewer", sink, read_key(key), "NAME")
    writer = RecordingWriter(output, rotate * 1e6)
    recorder = Recorder(target, hello, writer)
    on_stop_signal(recorder.stop)
    log.info("waiting for frames of %s", ", ".join(hello.streams) or "any stream")
    recorder.run(seconds or math.inf)
    dropped = "".join(f", {count} dropped ({reason})" for reason, count in recorder.dropped.items())
    files = len(writer.paths)
    log.info("stopped: %d frames in %d file%s%s", writer.frames, files, "s" * (files != 1), dropped)
