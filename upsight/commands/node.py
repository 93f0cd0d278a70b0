"""`upsight node`"""

from pathlib import Path
from typing import Annotated

import typer

from upsight.commands._flags import JsonLogs
from upsight.commands._terminal import two_counts, two_numbers


def node(
    config: Annotated[Path | None, typer.Argument(help="A TOML file. Flags take precedence over it.")] = None,
    name: Annotated[str | None, typer.Option(help="Of the stream; by default the key's.")] = None,
    source: Annotated[
        str | None,
        typer.Option(
            help="A camera index (by default 0), a video file, a folder of images, a recording, "
            "rtsp://..., http://..., "
            "picamera, jetson, realsense or gstreamer:PIPELINE."
        ),
    ] = None,
    certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="To trust an https or rtsps camera by, in PEM form.")
    ] = None,
    sink: Annotated[
        str | None, typer.Option(metavar="ADDR", help="By default the key's, or tcp://127.0.0.1:5551.")
    ] = None,
    key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="From `upsight keys add`, for a distant sink.")
    ] = None,
    view: Annotated[
        str | None, typer.Option(help="low (the default) is enhanced; high is a reference; or both.")
    ] = None,
    shrink: Annotated[
        int | None, typer.Option(help="Make the low-resolution frame 2, 3 or 4 times smaller.")
    ] = None,
    blur: Annotated[
        float | None, typer.Option(help="In output pixels: the camera's, or the one that --shrink applies.")
    ] = None,
    rate: Annotated[float | None, typer.Option(help="Frames a second; by default the source's.")] = None,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="To ask of the source.")] = None,
    low_size: Annotated[
        str | None,
        typer.Option(metavar="WxH", help="Of a low-resolution frame that the camera's hardware makes."),
    ] = None,
    loop: Annotated[bool, typer.Option("--loop", help="Start a file or folder again at its end.")] = False,
    scale: Annotated[
        int | None, typer.Option(help="1 to 4: the sink delivers the camera's size times this.")
    ] = None,
    codec: Annotated[
        str | None,
        typer.Option(help="h264, h265, jpeg, lossless, png or raw; by default the camera's own, or h264."),
    ] = None,
    bitrate: Annotated[
        str | None, typer.Option(metavar="RATE", help="A ceiling, such as 300k or 2M; by default the link's.")
    ] = None,
    quality: Annotated[int | None, typer.Option(help="JPEG quality, from 1 to 100. It selects JPEG.")] = None,
    snapshots: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Between full-size snapshots, which sharpen the small frames."),
    ] = None,
    snapshot_source: Annotated[
        str | None, typer.Option(metavar="ADDR", help="A camera's snapshot address or main stream.")
    ] = None,
    depth: Annotated[
        Path | None, typer.Option(help="For a file or folder: a depth map, or a folder of them.")
    ] = None,
    depth_unit: Annotated[str | None, typer.Option(help="mm, m, disparity or inverse.")] = None,
    depth_range: Annotated[str | None, typer.Option(metavar="NEAR,FAR", help="Of inverse depth.")] = None,
    json_logs: JsonLogs = False,
) -> None:
    """Publish a camera, a video file or a folder of images to a sink.

    upsight node --name door --source 0 --scale 1 --bitrate 300k

    upsight node --key door.key --source picamera --size 640x480

    upsight node --source incident.mcap
    """
    from upsight_common.logs import start_logging
    from upsight_common.processes import ProcessGroup
    from upsight_common.service import on_stop_signal
    from upsight_node.cameras import PRELOAD, NodeFile, camera_task
    from upsight_node.pacer import Pacer
    from upsight_node.publishing import publish

    start_logging(json_logs)
    flags = {
        "name": name,
        "source": source,
        "certificate": certificate and certificate.absolute(),
        "sink": sink,
        "key": key and key.absolute(),
        "view": view,
        "shrink": shrink,
        "blur": blur,
        "rate": rate,
        "size": size and two_counts(size, "--size", "640x480"),
        "low_size": low_size and two_counts(low_size, "--low-size", "320x240"),
        "loop": loop or None,
        "scale": scale,
        "codec": codec,
        "bitrate": bitrate,
        "quality": quality,
        "snapshots": snapshots,
        "snapshot_source": snapshot_source,
        "depth": depth and depth.absolute(),
        "depth_unit": depth_unit,
        "depth_range": depth_range and two_numbers(depth_range, "--depth-range", "44,120"),
    }
    settings, pacer = NodeFile.read(config, flags), Pacer()
    if settings.cameras:
        tasks = [camera_task(*each) for each in settings.cameras.items()]
        group = ProcessGroup([tasks], (*PRELOAD, "upsight.__main__"), json_logs)
        on_stop_signal(group.stop)
        pacer.supervisor.ready()
        group.run(pacer.supervisor.alive)
        return
    # A file named by a flag lies where the command was started, not beside the settings.
    settings = settings.model_copy(update={"source": source or settings.source})
    publish(settings, pacer, lambda: on_stop_signal(pacer.stop))
