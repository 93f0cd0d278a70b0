"""`upsight export`"""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from upsight.commands._flags import Device
from upsight.commands._terminal import progress_bar
from upsight_common.errors import InputError


def _enhancing(help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Enhancing", **more)


def export(
    source: Annotated[Path, typer.Argument(metavar="RECORDING", help="A folder of .mcap files, or one.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="An .mp4.")],
    stream: Annotated[str | None, typer.Option(help="Which, if the recording has several.")] = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="TIME",
            help='Local time, such as 14:30 or "2027-01-02 14:30:05"; +90s from the start of the recording, '
            '-5min from its end, or "1h ago".',
        ),
    ] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Likewise.")] = None,
    duration: Annotated[str | None, typer.Option(metavar="LENGTH", help="Such as 30s or 5min.")] = None,
    enhanced: Annotated[bool, _enhancing("In place of what the node sent.", "--enhanced")] = False,
    method: Annotated[str | None, _enhancing("live (the default), best, paper or bicubic.")] = None,
    scale: Annotated[int | None, _enhancing("By default the node's, or 2.", min=1, max=4)] = None,
    reference: Annotated[
        list[str] | None, _enhancing("Another stream of the recording.", metavar="NAME")
    ] = None,
    calibration: Annotated[list[Path] | None, _enhancing("The rig, for a reference.", metavar="FILE")] = None,
    device: Device = None,
) -> None:
    """Turn a stretch of a recording into an MP4.

    upsight export recordings --stream door --from 14:30 --to 14:35 -o visitor.mp4

    upsight export recordings --stream door --from "yesterday 23:10" --duration 90s --enhanced -o sharp.mp4

    Times are by the recorder's clock, and may name a zone, as in 14:30Z. Every frame keeps its true time: the
    last frame stays during an outage, and only a break of over an hour is shortened.
    """
    from upsight_common.frames import Role
    from upsight_common.recording.export import Export
    from upsight_common.recording.reader import Recording
    from upsight_common.recording.stretch import Stretch, files_with
    from upsight_common.recording.times import Span, show_time

    flags = {
        "method": method,
        "scale": scale,
        "references": reference,
        "calibration": calibration,
        "device": device,
    }
    if output.suffix.lower() != ".mp4" or output.is_dir():
        raise InputError(f"{output}: the output must be a file that ends in .mp4")
    if any(flags.values()) and not enhanced:
        raise InputError("--method, --scale, --reference, --calibration and --device need --enhanced")
    with progress_bar() as progress:

        def follow(steps: Iterable[object], total: int) -> str:
            done = sum(1 for _ in progress.track(steps, total, description=output.name))
            return f"{done} frame{'s' * (done != 1)} of {name}"

        recording = Recording(source)
        name = recording.choose(stream, recording.counts, "--stream")
        roles = recording.roles[name]
        role: Role = "low" if "low" in roles else "enhanced" if "enhanced" in roles else "high"
        files = files_with(recording, name, [role])
        span = Span(min(file.start for file in files) / 1e9, max(file.end for file in files) / 1e9)
        stretch = Stretch(recording, *span.choose(start, end, duration))
        if enhanced and (role == "low" or any(flags.values())):
            from upsight_sink.offline.recording import plan
            from upsight_sink.offline.runner import LocalRunner
            from upsight_sink.sr.runtime.device import CPU, check_device

            check_device(device or CPU)
            job = plan(stretch, name, flags, output)
            frames = follow(job.run(LocalRunner()), job.count)
            assert job.report is not None
            first, how = job.start, f"enhanced x{job.report.scale} by {job.report.method}"
        else:
            plain = Export(stretch, name, role, output)
            frames, first = follow(plain.run(), plain.count), plain.start
            how = f"encoded, since {plain.why_encoded}" if plain.why_encoded else "copied"
    print(f"{output}: {frames} from {show_time(first)}, {how}")
