"""`upsight sink`"""

import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from upsight.commands._flags import Device, JsonLogs, Ray, expand_flags

if TYPE_CHECKING:
    from upsight_sink.daemon import Sink
    from upsight_sink.settings import SinkSettings

GRACE_SECONDS = 3


@dataclass(frozen=True)
class SinkFlags:
    """`upsight run` takes them too. All but the last two are settings."""

    listen: Annotated[
        str | None, typer.Option(metavar="ADDR", help="For nodes; by default tcp://127.0.0.1:5551.")
    ] = None
    publish: Annotated[
        str | None, typer.Option(metavar="ADDR", help="For subscribers; by default tcp://127.0.0.1:5552.")
    ] = None
    http: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="The console, video and metrics; by default 127.0.0.1:5550. Or off."
        ),
    ] = None
    password_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For HTTP. Any address but loopback needs one.")
    ] = None
    tls_certificate: Annotated[Path | None, typer.Option(metavar="FILE", help="Serve HTTPS with it.")] = None
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="The certificate's key.")] = None
    plain: Annotated[
        str | None, typer.Option(metavar="ADDR", help="For stock ZeroMQ SUB sockets, on loopback or ipc.")
    ] = None
    rtsp: Annotated[
        str | None, typer.Option(metavar="URL", help="Push each stream to this RTSP server, as URL/NAME.")
    ] = None
    output_bitrate: Annotated[
        str | None,
        typer.Option(metavar="RATE", help="Of H.264 for MPEG-TS and RTSP; 2M at 1080p by default."),
    ] = None
    scale: Annotated[
        int | None, typer.Option(help="1 to 4; by default what the node or its reference implies, or 2.")
    ] = None
    method: Annotated[
        str | None,
        typer.Option(help="live, best, paper or bicubic. By default live, and bicubic under overload."),
    ] = None
    workers: Annotated[int | None, typer.Option(help="Threads; by default one for each core.")] = None
    device: Device = None
    ray: Ray = None
    keys: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Of `upsight keys`, if not the default one.")
    ] = None
    require_keys: Annotated[
        bool, typer.Option("--require-keys", help="Ask for keys on loopback too. Elsewhere it always does.")
    ] = False
    json_logs: JsonLogs = False
    check: Annotated[bool, typer.Option("--check", help="Check the settings, and exit.")] = False

    def settings(self) -> dict[str, object]:
        """Those that were given. A file named by a flag lies where the command was started."""
        return {
            key: value.absolute() if isinstance(value, Path) else value
            for key, value in vars(self).items()
            if value is not False and key not in ("json_logs", "check")
        }


@expand_flags
def sink(
    flags: SinkFlags,
    config: Annotated[Path | None, typer.Argument(help="A TOML file. Flags take precedence over it.")] = None,
) -> None:
    """Enhance every stream that nodes send, and publish it to subscribers.

    upsight sink --scale 3

    upsight sink sink.toml --listen 'tcp://*:5551'

    upsight sink --ray head.lan:6379
    """
    from upsight_common.service import exit_on_stop_signal, on_stop_signal

    exit_on_stop_signal()

    from upsight_sink.settings import SinkSettings

    with prepared_sink(SinkSettings.read(config, flags.settings()), flags) as daemon:
        on_stop_signal(daemon.stop)
        daemon.open()
        daemon.run()


@contextmanager
def prepared_sink(settings: "SinkSettings", flags: SinkFlags) -> Iterator["Sink"]:
    """With its kernels loaded. With --check, the command ends here."""
    from upsight_common.logs import start_logging
    from upsight_sink.daemon import Sink

    start_logging(flags.json_logs)
    with closing(Sink(settings)) as daemon:
        if flags.check:
            typer.echo("The settings are sound.")
            raise typer.Exit
        daemon.warm_up()
        yield daemon
        # Nobody wants the frames that are still in the pool, and a slow method would take minutes over them.
        deadline = threading.Timer(GRACE_SECONDS, os._exit, [0])
        deadline.daemon = True
        deadline.start()
