"""Tasks that go wrong at their first start, as drivers do. Run as a script, it supervises them."""

import ctypes
import os
import resource
import signal
import sys
import time
from functools import partial
from pathlib import Path

from upsight_common.logs import start_logging
from upsight_common.processes import ProcessGroup, Task


def crash():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def hang():
    """With the interpreter's lock held, so that no thread of its process runs."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    print("hanging", os.getpid(), flush=True)
    ctypes.PyDLL(None).sleep(600)


def raise_an_error():
    raise OSError("rtsp://admin:hunter2@camera.invalid broke")


def fail_once(fault, marker, parent):
    parent.alive()
    if not marker.exists():
        marker.touch()
        fault()
    parent.status(None)
    time.sleep(0.1)


if __name__ == "__main__":
    start_logging()
    folder, *faults = sys.argv[1:]
    tasks = [Task(name, partial(fail_once, globals()[name], Path(folder, name))) for name in faults]
    ProcessGroup([tasks], hang_seconds=2).run()
