"""The sink's pool on a Ray cluster: which stream has which worker, and what happens when one is lost."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field

from upsight_common.frames import Frame
from upsight_common.limits import MAX_STREAMS
from upsight_common.link.drops import DroppedError
from upsight_sink.cluster.connection import ClusterError, connected, needs_gpu
from upsight_sink.cluster.worker import DIRECT_CALLS, PLACING_SECONDS, LostError, Worker
from upsight_sink.restorer import camera_pairs
from upsight_sink.settings import SinkSettings

log = logging.getLogger(__name__)

START_SECONDS = 5.0
"""For how long a frame awaits a worker that is starting."""
FIRST_DEADLINE = 60.0
IDLE_SECONDS = 600.0


@dataclass(eq=False)
class _Seat:
    """A stream's place in the pool. It outlasts its workers."""

    worker: Worker | None = None
    is_resuming: bool = False
    used: float = field(default_factory=time.monotonic)
    recent_seconds: deque[float] = field(default_factory=lambda: deque(maxlen=8))

    def deadline(self, least: float) -> float:
        """It follows the stream's own pace, or a slow method would never deliver a frame."""
        return max(least, 4 * max(self.recent_seconds) if self.recent_seconds else FIRST_DEADLINE)


class RayPool:
    """An actor for each stream, and a thread that waits for it. So no stream ever waits for another."""

    capacity = MAX_STREAMS

    def __init__(self, settings: SinkSettings, address: str) -> None:
        self._settings, self._address = settings, address
        # The files are read here and now, so the nodes need none of them.
        self._cameras = {name: camera_pairs(own) for name, own in settings.streams.items()}
        self._with_gpu = True in {needs_gpu(kind.device) for kind in settings.kinds_of_work()}
        self._seats: dict[str, _Seat] = {}
        self._spare: Worker | None = None
        self._failed_nodes: dict[str, float] = {}
        self._hiring, self._closing = threading.Lock(), False
        self._threads = ThreadPoolExecutor(self.capacity, thread_name_prefix="upsight-stream")
        self._connection = ExitStack()

    def warm_up(self) -> None:
        """A worker tries out every method and device, and then stays for the first stream."""
        os.environ |= DIRECT_CALLS
        self._connection.enter_context(connected(self._address, self._with_gpu))
        self._spare = Worker(self._settings, self._with_gpu)
        try:
            for kind in self._settings.kinds_of_work():
                self._spare.prepare(kind, ())
                while not self._spare.is_ready(START_SECONDS):
                    pass
        except LostError as error:
            raise ClusterError(f"the Ray cluster gives no worker: {error}") from None

    def submit(self, frame: Frame, references: Sequence[Frame | None], encode: bool) -> Future[Frame]:
        """A result always crosses the network as a JPEG."""
        seat = self._seats.get(frame.stream) or self._open_seat(frame.stream)
        seat.used = time.monotonic()
        return self._threads.submit(self._restore, seat, frame, references)

    def forget(self, stream: str) -> None:
        if (seat := self._seats.pop(stream, None)) and seat.worker:
            self._threads.submit(seat.worker.close)

    def close(self) -> None:
        with self._hiring:
            self._closing = True
        for seat in self._seats.values():
            if worker := seat.worker:
                worker.close()
        self._threads.shutdown()
        self._connection.close()

    def _open_seat(self, stream: str) -> _Seat:
        """Cameras that have gone make room for the new one."""
        for name, seat in list(self._seats.items()):
            if time.monotonic() - seat.used > IDLE_SECONDS:
                self.forget(name)
        return self._seats.setdefault(stream, _Seat())

    def _restore(self, seat: _Seat, frame: Frame, references: Sequence[Frame | None]) -> Frame:
        began, deadline = time.monotonic(), seat.deadline(self._settings.ray_deadline)
        worker = seat.worker or self._hire(seat, frame.stream)
        try:
            if not worker.is_ready(max(START_SECONDS, self._settings.ray_deadline)):
                doing = "is loading its kernels" if worker.node else "has yet to be started by Ray"
                raise DroppedError("no_worker", f"its worker {doing}")
            sent = time.monotonic()
            restored = worker.restore(frame, references, most_seconds=max(FIRST_DEADLINE, 10 * deadline))
        except LostError as error:
            self._dismiss(seat, worker, frame.stream, error)
            raise DroppedError("no_worker", f"its worker is lost: {error}") from None
        seat.recent_seconds.append(time.monotonic() - sent)
        if seat.is_resuming:
            seat.is_resuming = False
            log.info("%s resumes on a new worker", frame.stream)
        if (seconds := time.monotonic() - began) > deadline:
            raise DroppedError("deadline", f"it took {seconds:.1f} s, past its deadline of {deadline:.1f} s")
        return restored

    def _hire(self, seat: _Seat, stream: str) -> Worker:
        own = self._settings.for_stream(stream)
        with self._hiring:
            if self._closing:
                raise DroppedError("no_worker", "the sink is stopping")
            if self._spare and self._spare.has_gpu == needs_gpu(own.device):
                seat.worker, self._spare = self._spare, None
            else:
                # Ray may not know yet that they have failed.
                avoid = [node for node, until in self._failed_nodes.items() if time.monotonic() < until]
                seat.worker = Worker(self._settings, needs_gpu(own.device), avoid)
            seat.worker.prepare(own, self._cameras.get(stream) or camera_pairs(own))
            return seat.worker

    def _dismiss(self, seat: _Seat, worker: Worker, stream: str, error: LostError) -> None:
        worker.close()
        with self._hiring:
            if worker.node:
                self._failed_nodes[worker.node] = time.monotonic() + PLACING_SECONDS
            if not (seat.is_resuming or self._closing):
                log.warning("%s has lost its worker, and asks for another: %s", stream, error)
            seat.worker, seat.is_resuming = None, True
