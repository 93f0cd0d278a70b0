"""A node's waiting: it ends when the node is told to stop, and keeps the watchdog fed."""

import time
from collections.abc import Collection

from upsight_common.client.publisher import Publisher
from upsight_common.service import Supervisor

POLL_SECONDS = 0.25


class Pacer:
    def __init__(self, supervisor: Supervisor | None = None) -> None:
        self.supervisor = supervisor or Supervisor()
        self.stopping = False

    def stop(self) -> None:
        """Safe from any thread and in a signal handler."""
        self.stopping = True

    def sleep_until(self, due: float) -> bool:
        """False if the node is stopping."""
        while not self.stopping:
            self.supervisor.alive()
            if (left := due - time.monotonic()) <= 0:
                return True
            time.sleep(min(left, POLL_SECONDS))
        return False

    def await_links(self, publishers: Collection[Publisher], seconds: float) -> None:
        """A file loses nothing by waiting for the sink, and would otherwise lose its first frames."""
        deadline = time.monotonic() + seconds
        while any(each.problem for each in publishers) and time.monotonic() < deadline and not self.stopping:
            self.sleep_until(time.monotonic() + 0.005)
