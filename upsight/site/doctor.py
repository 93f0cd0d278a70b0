"""What stands in the way of `upsight run`."""

import errno
from collections.abc import Iterator
from pathlib import Path

from upsight.site.settings import SiteSettings
from upsight_common.calibration import read_rig
from upsight_common.errors import UpsightError
from upsight_common.transport.address import Address, cause_of
from upsight_node.doctor import Finding, check_link, check_own_storage, check_sources, check_storage
from upsight_node.settings import NodeSettings


def check_site(config: Path) -> Iterator[Finding]:
    settings = SiteSettings.read(config)
    kind = "site" if settings.cameras or settings.record else "sink"
    yield Finding("ok", "settings", f"{config} is a sound file for a {kind}")
    yield from _check_sink(settings)
    yield from check_sources(settings.cameras)
    yield from check_own_storage(settings.cameras)
    if settings.record:
        yield check_storage(settings.record)
    if settings.cameras:
        recorded = settings.record.streams if settings.record else ()
        references = (name for stream in settings.streams.values() for name in stream.references)
        for name in sorted({*settings.streams, *references, *recorded} - settings.cameras.keys()):
            yield Finding("note", "stream", f"{name} is none of this file's cameras, so a node must send it")


def _check_sink(settings: SiteSettings) -> Iterator[Finding]:
    from upsight_sink.daemon import Sink

    try:
        Sink(settings).close()
    except UpsightError as error:
        yield Finding("mend", "sink", str(error))
        return
    for name, stream in settings.streams.items():
        for remark in read_rig(stream.calibration).remarks() if stream.calibration else ():
            yield Finding("note", "rig", f"{name}: {remark}")
    ports = {"listen": settings.listen, "publish": settings.publish, "plain": settings.plain}
    ports["http"] = None if settings.http == "off" else f"tcp://{settings.http}"
    taken, is_sound = [], True
    for key, endpoint in ports.items():
        try:
            if endpoint and endpoint.startswith("tcp://"):  # Trying an ipc address would take it over.
                Address.parse(endpoint).listen().close()
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                taken.append(key)
            else:
                is_sound = False
                cure = "give an IP address of this machine, or * for all, and a port above 1023"
                yield Finding(
                    "mend", "sink", f"{key}: cannot listen at {endpoint}: {cause_of(error)}; {cure}"
                )
    if taken:
        cure = "unless this file's sink is running, choose others"
        yield Finding("note", "sink", f"the ports of {', '.join(taken)} are in use: {cure}")
    elif is_sound:
        yield Finding("ok", "sink", "its keys and rigs can be read, and its ports are free")
    if "listen" in taken and Address.parse(settings.listen).is_local and not settings.require_keys:
        yield from check_link(NodeSettings(sink=settings.listen), needed=False)
