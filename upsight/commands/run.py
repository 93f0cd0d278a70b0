"""`upsight run`"""

import os
from pathlib import Path
from typing import Annotated

import typer

from upsight.commands._flags import expand_flags
from upsight.commands.sink import SinkFlags, prepared_sink
from upsight_common.errors import InputError

SETTINGS_SUFFIXES = (".toml", ".txt", ".conf", ".cfg", ".ini", ".yaml", ".yml", ".json")
"""The others are what editors and habit make of the first. None is a video's."""


@expand_flags
def run(
    flags: SinkFlags,
    config: Annotated[
        str | None,
        typer.Argument(help="A TOML file. Or one camera: rtsp://..., an index, or any other source."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="Of that one camera's stream; by default camera.")] = None,
) -> None:
    """Run a sink, with the cameras and the recorder that its file names.

    upsight run site.toml

    upsight run rtsp://user:password@192.168.1.64/stream --scale 3

    upsight run 0 --name desk
    """
    from upsight_common.service import exit_on_stop_signal

    exit_on_stop_signal()

    from upsight.site.runner import run_site
    from upsight.site.settings import SiteSettings
    from upsight_common.files import expand_home
    from upsight_common.limits import check_name
    from upsight_node.sources.table import choose

    path, given = None, flags.settings()
    if config and _is_settings_file(config):
        path = expand_home(config)
    elif config is not None:
        choose(config)  # A mistyped word is an error, and not a camera to wait for.
        given["cameras"] = {check_name(name or "camera"): {"source": config}}
    if name and "cameras" not in given:
        raise InputError(
            "--name goes with a camera on the command line. In a file, each has its table's name"
        )
    settings = SiteSettings.read(path, given)
    with prepared_sink(settings, flags) as sink:
        run_site(sink, settings, path, flags.json_logs)


def _is_settings_file(text: str) -> bool:
    if not (suffix := Path(text).suffix.lower()):
        return not text.isdecimal() and os.path.isfile(text)  # noqa: PTH113 (Path's own raises on a long name)
    return suffix in SETTINGS_SUFFIXES and ":" not in text.partition("/")[0]
