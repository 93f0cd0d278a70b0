"""The sink in this process; each camera and the recorder in one of its own."""

import os
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from upsight_common.errors import UpsightError
from upsight_common.processes import Parent, ProcessGroup, Task
from upsight_common.recording.recorder import Recorder
from upsight_common.recording.settings import RecordSettings
from upsight_common.service import on_stop_signal
from upsight_common.transport.address import Address
from upsight_common.transport.target import Target
from upsight_node.cameras import PRELOAD, camera_task

if TYPE_CHECKING:  # The recorder's process imports this module, and has no use for the sink's.
    from upsight.site.settings import SiteSettings
    from upsight_sink.daemon import Sink


def run_site(sink: "Sink", settings: "SiteSettings", config: Path | None, json_logs: bool) -> None:
    """Serve until a signal comes. The cameras stop first and the sink last, so that all is recorded."""
    # Only this user can enter the folder, so its sockets need no keys, whatever the sink's ports ask.
    with TemporaryDirectory(prefix="upsight-") as folder:
        nodes, viewers = (Address.parse(f"ipc://{folder}/{name}") for name in ("nodes", "viewers"))
        cameras = [
            replace(
                camera_task(name, camera.model_copy(update={"sink": nodes.endpoint})),
                on_problem=partial(sink.explain, name),
            )
            for name, camera in settings.cameras.items()
        ]
        recorders = [_recorder_task(settings.record, viewers, config)] if settings.record and config else []
        # Each process runs the `upsight` script again, as far as its import.
        group = ProcessGroup([recorders, cameras], (*PRELOAD, __name__, "upsight.__main__"), json_logs)
        stopping = threading.Event()

        def supervise() -> None:
            try:
                group.run()
                stopping.wait()  # Remote nodes may go on when no task is left.
            finally:
                sink.stop()

        def stop() -> None:
            group.stop()
            stopping.set()

        on_stop_signal(stop)
        sink.open()
        sink.open_private(nodes, viewers)
        thread = threading.Thread(target=supervise, name="upsight-site")
        thread.start()
        try:
            sink.run()
        finally:
            stop()
            thread.join()
    if any(map(group.failure_of, recorders)):
        raise UpsightError("the recorder has failed; the log says why")


def _recorder_task(settings: RecordSettings, sink: Address, config: Path) -> Task:
    # Its limits delete only what this file's recorder wrote, even after both have moved together.
    owner = f"site {os.path.relpath(config.resolve(), settings.folder.resolve())}"
    return Task("recorder", partial(_record, settings, Target(sink, None), owner), stop_seconds=10)


def _record(settings: RecordSettings, target: Target, owner: str, parent: Parent) -> None:
    """It arms no watchdog: a disk that stalls is better waited for."""
    recorder = Recorder(settings, target, owner)
    parent.on_stop(recorder.stop)
    recorder.run()
