"""The sink's pool on a Ray cluster: which stream has which worker, and what happens when one is lost."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from upsight_common.limits import MAX_STREAMS
from upsight_common.transport.drops import DroppedError
from upsight_sink.cluster.connection import ClusterError, connected, needs_gpu
from upsight_sink.cluster.worker import DIRECT_CALLS, PLACING_SECONDS, LostError, RemoteWorker
from upsight_sink.pipeline.pool import Restored
from upsight_sink.pipeline.restorer import camera_pairs
from upsight_sink.pipeline.worker import Check, Job
from upsight_sink.settings import SinkSettings

log = logging.getLogger(__name__)

START_SECONDS = 5.0
"""For how long a frame awaits a worker that is starting."""
FIRST_DEADLINE = 60.0


@dataclass(eq=False)
class _ActorSlot:
    """A stream's place in the pool. It outlasts its workers."""

    worker: RemoteWorker | None = None
    is_resuming: bool = False
    recent_seconds: deque[float] = field(default_factory=lambda: deque(maxlen=8))

    def deadline(self, least: float) -> float:
        """It follows the stream's own pace, or a slow method would never deliver a frame."""
        return max(least, 4 * max(self.recent_seconds) if self.recent_seconds else FIRST_DEADLINE)


class RayPool:
    """An actor for each stream, and a thread that waits for it. So no stream ever waits for another."""

    capacity, is_shared = MAX_STREAMS, False

    def __init__(self, settings: SinkSettings, address: str) -> None:
        self._settings, self._address = settings, address
        # The files are read here and now, so the nodes need none of them.
        self._cameras = {name: camera_pairs(own) for name, own in settings.streams.items()}
        self._with_gpu = True in {needs_gpu(kind.device) for kind in settings.kinds_of_work()}
        self._slots: dict[str, _ActorSlot] = {}
        self._spare: RemoteWorker | None = None
        self._failed_nodes: dict[str, float] = {}
        self._spawning, self._closing = threading.Lock(), False
        self._threads = ThreadPoolExecutor(self.capacity, thread_name_prefix="upsight-stream")
        self._connection = ExitStack()

    def warm_up(self) -> None:
        """A worker tries out every method and device, and then stays for the first stream."""
        os.environ |= DIRECT_CALLS
        self._connection.enter_context(connected(self._address, self._with_gpu))
        self._spare = RemoteWorker(self._settings, self._with_gpu)
        try:
            for kind in self._settings.kinds_of_work():
                self._spare.prepare(kind, ())
                while not self._spare.is_ready(START_SECONDS):
                    pass
        except LostError as error:
            raise ClusterError(f"the Ray cluster gives no worker: {error}") from None

    def submit(self, job: Job) -> Future[Restored]:
        return self._threads.submit(
            self._restore, self._slots.setdefault(job.frames[-1].stream, _ActorSlot()), job
        )

    def check(self, check: Check) -> Future[None]:
        """It also starts the stream's worker, which would take a first watcher too long."""
        slot = self._slots.setdefault(check.stream, _ActorSlot())

        def run() -> None:
            with self._ready_worker(slot, check.stream) as worker:
                worker.check(check, FIRST_DEADLINE)

        return self._threads.submit(run)

    def forget(self, stream: str) -> None:
        if (slot := self._slots.pop(stream, None)) and slot.worker:
            self._threads.submit(slot.worker.close)

    def close(self) -> None:
        with self._spawning:
            self._closing = True
        for slot in self._slots.values():
            if worker := slot.worker:
                worker.close()
        self._threads.shutdown()
        self._connection.close()

    def _restore(self, slot: _ActorSlot, job: Job) -> Restored:
        frame = job.frames[-1]
        began, deadline = time.monotonic(), slot.deadline(self._settings.ray_deadline)
        with self._ready_worker(slot, frame.stream) as worker:
            sent = time.monotonic()
            restored = worker.restore(job, most_seconds=max(FIRST_DEADLINE, 10 * deadline))
        slot.recent_seconds.append(time.monotonic() - sent)
        if slot.is_resuming:
            slot.is_resuming = False
            log.info("%s resumes on a new worker", frame.stream)
        if (seconds := time.monotonic() - began) > deadline:
            raise DroppedError("deadline", f"it took {seconds:.1f} s, past its deadline of {deadline:.1f} s")
        return restored

    @contextmanager
    def _ready_worker(self, slot: _ActorSlot, stream: str) -> Iterator[RemoteWorker]:
        worker = slot.worker or self._spawn(slot, stream)
        try:
            if not worker.is_ready(max(START_SECONDS, self._settings.ray_deadline)):
                doing = "is loading its kernels" if worker.node else "has yet to be started by Ray"
                raise DroppedError("no_worker", f"its worker {doing}")
            yield worker
        except LostError as error:
            self._dismiss(slot, worker, stream, error)
            raise DroppedError("no_worker", f"its worker is lost: {error}") from None

    def _spawn(self, slot: _ActorSlot, stream: str) -> RemoteWorker:
        own = self._settings.for_stream(stream)
        with self._spawning:
            if self._closing:
                raise DroppedError("no_worker", "the sink is stopping")
            if self._spare and self._spare.has_gpu == needs_gpu(own.device):
                slot.worker, self._spare = self._spare, None
            else:
                # Ray may not know yet that they have failed.
                avoid = [node for node, until in self._failed_nodes.items() if time.monotonic() < until]
                slot.worker = RemoteWorker(self._settings, needs_gpu(own.device), avoid)
            slot.worker.prepare(own, self._cameras.get(stream) or camera_pairs(own))
            return slot.worker

    def _dismiss(self, slot: _ActorSlot, worker: RemoteWorker, stream: str, error: LostError) -> None:
        worker.close()
        with self._spawning:
            if worker.node:
                self._failed_nodes[worker.node] = time.monotonic() + PLACING_SECONDS
            if not (slot.is_resuming or self._closing):
                log.warning("%s has lost its worker, and asks for another: %s", stream, error)
            slot.worker, slot.is_resuming = None, True
