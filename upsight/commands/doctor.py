"""`upsight doctor`"""

import logging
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
    config: Annotated[Path | None, typer.Argument(help="A site's, a node's or a sink's TOML file.")] = None,
    source: Annotated[str | None, typer.Option(help="A source to try, as for `upsight node`.")] = None,
    certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="To trust an https or rtsps camera by, in PEM form.")
    ] = None,
    sink: Annotated[str | None, typer.Option(metavar="ADDR", help="The sink to reach.")] = None,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="A node's or a viewer's key.")] = None,
    name: Annotated[str | None, typer.Option(help="The stream that the key must allow.")] = None,
) -> None:
    """List the cameras; check the settings, sources, disk, keys, link and clock; say what to mend.

    upsight doctor

    upsight doctor site.toml

    upsight doctor --source picamera --key door.key

    Each line starts with ok, note or mend. The exit status is 1 if anything needs mending. Run it as the
    service's user, and first stop any node that holds a local camera.

    With a node's key, it fills the link for up to 6 s to measure its rate. A running node sends less
    meanwhile.
    """
    flags = {"source": source, "sink": sink, "key": key and key.absolute(), "name": name}
    flags["certificate"] = certificate and certificate.absolute()
    logging.getLogger("upsight_node.sources.live").disabled = True  # Its warnings are among the findings.
    verdicts = set()
    for finding in _findings(config, flags):
        verdicts.add(finding.verdict)
        verdict = typer.style(f"{finding.verdict:6}", COLOURS[finding.verdict])
        typer.echo(f"{verdict}{finding.topic:10}{redact(finding.text)}")
    raise typer.Exit(int("mend" in verdicts))


def _findings(config: Path | None, flags: dict[str, Any]) -> Iterator["Finding"]:
    from upsight_node.doctor import Finding, check_cameras

    yield from check_cameras()
    try:
        if config and _is_for_a_sink(config, flags):
            from upsight.site.doctor import check_site

            yield from check_site(config)
        else:
            yield from _check_node(config, flags)
    except UpsightError as error:
        yield Finding("mend", "settings", str(error))


def _is_for_a_sink(config: Path, flags: dict[str, Any]) -> bool:
    """A file of cameras alone could be either's. It is a node's if anything in it says where the sink is."""
    from upsight.site.settings import SiteSettings
    from upsight_common.settings import read_toml
    from upsight_node.cameras import NodeFile

    fields = read_toml(config)
    if fields.keys() & SiteSettings.model_fields.keys() - NodeFile.model_fields.keys():
        return True
    cameras = fields.get("cameras")
    tables = (
        [each for each in cameras.values() if isinstance(each, dict)] if isinstance(cameras, dict) else []
    )
    return not (
        fields.keys() & NodeFile.model_fields.keys() - SiteSettings.model_fields.keys()
        or any(table.get("sink") or table.get("key") for table in tables)
        or any(flags.values())
    ) and bool(fields.keys() & {"cameras", "record"})


def _check_node(config: Path | None, flags: dict[str, Any]) -> Iterator["Finding"]:
    from upsight_node.cameras import NodeFile
    from upsight_node.doctor import Finding, check_key, check_link, check_node, check_source

    settings = NodeFile.read(config, flags)
    # A file named by a flag lies where the command was started, not beside the settings.
    camera = settings.model_copy(update={"source": flags["source"] or settings.source})
    if config:
        yield Finding("ok", "settings", f"{config} is a sound file for a node")
    if config or (flags["source"] and (settings.key or settings.sink)):
        yield from check_node(settings.cameras or {"": camera})
        return
    if flags["source"]:
        yield check_source(camera)
    if settings.key:
        yield check_key(settings.key)
    yield from check_link(settings, needed=bool(settings.key or settings.sink))
