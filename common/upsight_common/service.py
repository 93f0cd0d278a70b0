"""What a daemon owes to whoever runs it: signals, and systemd's readiness and watchdog messages."""

import math
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from setproctitle import setproctitle

from upsight_common.logs import redact


def on_stop_signal(stop: Callable[[], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: stop())


def exit_on_stop_signal() -> None:
    """For a start-up that leaves nothing to tidy up, and whose compiler cannot be interrupted."""
    on_stop_signal(lambda: os._exit(0))


def hide_passwords() -> None:
    """Any user can list this process's arguments."""
    if (shown := [redact(argument) for argument in sys.orig_argv]) != sys.orig_argv:
        setproctitle(" ".join(shown))


class Supervisor:
    """Does nothing unless systemd has asked."""

    def __init__(self) -> None:
        self._address = os.environ.get("NOTIFY_SOCKET", "")
        is_ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        self._interval = float(os.environ.get("WATCHDOG_USEC", math.inf)) / 2e6 if is_ours else math.inf
        self._fed = time.monotonic()
        self._status: str | None = None

    def ready(self) -> None:
        self._tell(b"READY=1")

    def alive(self) -> None:
        """Call it from the loop that does the work, so that a loop that hangs is restarted."""
        if time.monotonic() - self._fed >= self._interval:
            self._fed = time.monotonic()
            self._feed()

    def status(self, problem: str | None) -> None:
        """Why the work is not being done, or None while it is. Only a change is passed on."""
        if problem != self._status:
            self._status = problem
            self._announce(problem and " ".join(redact(problem).split()))

    def _feed(self) -> None:
        self._tell(b"WATCHDOG=1")

    def _announce(self, problem: str | None) -> None:
        self._tell(f"STATUS={problem or ''}".encode(errors="replace"))

    def _tell(self, news: bytes) -> None:
        if self._address:
            address = "\0" + self._address[1:] if self._address.startswith("@") else self._address
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line, suppress(OSError):
                line.sendto(news, socket.MSG_DONTWAIT, address)
