"""`upsight record`"""

import math
from pathlib import Path
from typing import Annotated

import typer

from upsight.commands._flags import JsonLogs, ViewerKey, ViewerSink
from upsight_common.errors import InputError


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
    rotate: Annotated[str, typer.Option(metavar="MB", help="Begin a new file past this size.")] = "500",
    max_age: Annotated[
        str | None, typer.Option(metavar="AGE", help="Such as 7d. Delete this recorder's older footage.")
    ] = None,
    max_size: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Such as 50GB. Delete its oldest files to stay within it."),
    ] = None,
    seconds: Annotated[float, typer.Option(help="Counted from the first frame. 0 runs until Ctrl-C.")] = 0,
    sink: ViewerSink = None,
    key: ViewerKey = None,
    json_logs: JsonLogs = False,
) -> None:
    """Record streams to MCAP files, for Foxglove, `upsight export`, `upsight node` and `upsight enhance`.

    upsight record door -o incident.mcap --seconds 60

    upsight record -o footage --max-age 7d --max-size 50GB
    """
    from upsight_common.logs import start_logging
    from upsight_common.recording.recorder import Recorder
    from upsight_common.recording.settings import RecordFlags
    from upsight_common.service import on_stop_signal
    from upsight_common.transport.target import Target, read_key

    if raw and lossless:
        raise InputError("a raw recording keeps the nodes' packets as they are: --lossless needs --enhanced")
    if not seconds >= 0:
        raise InputError("--seconds takes a positive number, as in --seconds 60")
    flags = {"folder": output, "streams": streams, "enhanced": not raw, "lossless": lossless}
    settings = RecordFlags.read(None, flags | {"rotate": rotate, "max_age": max_age, "max_size": max_size})
    start_logging(json_logs)
    recorder = Recorder(settings, Target.find("viewer", sink, read_key(key), "NAME"))
    on_stop_signal(recorder.stop)
    recorder.run(seconds or math.inf)
