"""`upsight doctor`"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from upsight_common.errors import UpsightError
from upsight_common.logs import redact

if TYPE_CHECKING:
    from upsight_node.doctor import Finding

COLOURS = {"ok": "green", "note": "yellow", "mend": "red"}


def doctor(
    config: Annotated[Path | None, typer.Argument(help="A node's or a sink's TOML file.")] = None,
    source: Annotated[str | None, typer.Option(help="A source to try, as for `upsight node`.")] = None,
    certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="To trust an https or rtsps camera by, in PEM form.")
    ] = None,
    sink: Annotated[str | None, typer.Option(metavar="ADDR", help="The sink to reach.")] = None,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="A node's or a viewer's key.")] = None,
    name: Annotated[str | None, typer.Option(help="The stream that the key must allow.")] = None,
) -> None:
    """List the cameras; check the settings, source, key, link and clock; say what to mend.

    upsight doctor

    upsight doctor --source picamera --key door.key
    """
    flags = {"source": source, "sink": sink, "key": key and key.absolute(), "name": name}
    flags["certificate"] = certificate and certificate.absolute()
    verdicts = set()
    for finding in _findings(config, flags):
        verdicts.add(finding.verdict)
        verdict = typer.style(f"{finding.verdict:6}", COLOURS[finding.verdict])
        typer.echo(f"{verdict}{finding.topic:10}{redact(finding.text)}")
    raise typer.Exit(int("mend" in verdicts))


def _findings(config: Path | None, flags: dict[str, Any]) -> Iterator["Finding"]:
    from upsight_common.settings import read_toml
    from upsight_node.doctor import Finding, check_cameras, check_key, check_link, check_source
    from upsight_node.settings import NodeSettings
    from upsight_sink.settings import SinkSettings

    yield from check_cameras()
    only_for_sinks = SinkSettings.model_fields.keys() - NodeSettings.model_fields.keys()
    try:
        if config and read_toml(config).keys() & only_for_sinks:
            yield from _check_sink(config)
            return
        settings = NodeSettings.read(config, flags)
    except UpsightError as error:
        yield Finding("mend", "settings", str(error))
        return
    if config:
        yield Finding("ok", "settings", f"{config} is a sound file for a node")
    if config or flags["source"]:
        # A file named by a flag lies where the command was started, not beside the settings.
        yield check_source(settings.model_copy(update={"source": flags["source"] or settings.source}))
    if settings.key:
        yield check_key(settings.key)
    yield from check_link(settings, needed=bool(config or settings.key or settings.sink))


def _check_sink(config: Path) -> Iterator["Finding"]:
    from upsight_common.calibration import read_rig
    from upsight_node.doctor import Finding
    from upsight_sink.daemon import Sink
    from upsight_sink.settings import SinkSettings

    settings = SinkSettings.read(config)
    Sink(settings).close()
    yield Finding("ok", "settings", f"{config} is a sound file for a sink, with its keys and rigs")
    for name, stream in settings.streams.items():
        for remark in read_rig(stream.calibration).remarks() if stream.calibration else ():
            yield Finding("note", "rig", f"{name}: {remark}")
