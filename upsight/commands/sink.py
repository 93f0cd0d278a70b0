"""`upsight sink`"""

import os
import threading
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from upsight.commands._flags import Device, JsonLogs, Ray

GRACE_SECONDS = 3


def sink(
    config: Annotated[Path | None, typer.Argument(help="A TOML file. Flags take precedence over it.")] = None,
    listen: Annotated[
        str | None, typer.Option(metavar="ADDR", help="For nodes; by default tcp://127.0.0.1:5551.")
    ] = None,
    publish: Annotated[
        str | None, typer.Option(metavar="ADDR", help="For subscribers; by default tcp://127.0.0.1:5552.")
    ] = None,
    http: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="The console, MJPEG and metrics; by default 127.0.0.1:5550. Or off."
        ),
    ] = None,
    password_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For HTTP. Any address but loopback needs one.")
    ] = None,
    tls_certificate: Annotated[Path | None, typer.Option(metavar="FILE", help="Serve HTTPS with it.")] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="The certificate's key.")] = None,
    plain: Annotated[
        str | None, typer.Option(metavar="ADDR", help="For stock ZeroMQ SUB sockets, on loopback or ipc.")
    ] = None,
    scale: Annotated[
        int | None, typer.Option(help="1 to 4; by default what the node or its reference implies, or 2.")
    ] = None,
    method: Annotated[str | None, typer.Option(help="live (the default), best, paper or bicubic.")] = None,
    workers: Annotated[int | None, typer.Option(help="Threads; by default one for each core.")] = None,
    device: Device = None,
    ray: Ray = None,
    keys: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Of `upsight keys`, if not the default one.")
    ] = None,
    require_keys: Annotated[
        bool, typer.Option("--require-keys", help="Ask for keys on loopback too. Elsewhere it always does.")
    ] = False,
    json_logs: JsonLogs = False,
    check: Annotated[bool, typer.Option("--check", help="Check the settings, and exit.")] = False,
) -> None:
    """Enhance every stream that nodes send, and publish it to subscribers.

    upsight sink --scale 3

    upsight sink sink.toml --listen 'tcp://*:5551'

    upsight sink --ray head.lan:6379
    """
    from upsight_common.logs import start_logging
    from upsight_common.service import on_stop_signal

    # Until a port is open there is nothing to tidy up, and the compiler cannot be interrupted.
    on_stop_signal(lambda: os._exit(0))

    from upsight_sink.daemon import Sink
    from upsight_sink.settings import SinkSettings

    start_logging(json_logs)
    flags = {
        "listen": listen,
        "publish": publish,
        "http": http,
        "password_file": password_file and password_file.absolute(),
        "tls_certificate": tls_certificate and tls_certificate.absolute(),
        "tls_key": tls_key and tls_key.absolute(),
        "plain": plain,
        "scale": scale,
        "method": method,
        "workers": workers,
        "device": device,
        "ray": ray,
        "keys": keys and keys.absolute(),
        "require_keys": require_keys or None,
    }
    with closing(Sink(SinkSettings.read(config, flags))) as daemon:
        if check:
            typer.echo("The settings are sound.")
            return
        daemon.warm_up()
        on_stop_signal(daemon.stop)
        daemon.run()
        # Nobody wants the frames that are still in the pool, and a slow method would take minutes over them.
        deadline = threading.Timer(GRACE_SECONDS, os._exit, [0])
        deadline.daemon = True
        deadline.start()
