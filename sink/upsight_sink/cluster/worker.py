"""The sink's end of one actor: it waits for answers, and tells a slow actor from a lost one."""

import itertools
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from upsight_common.geometry.pair import CameraPair
from upsight_common.transport.drops import DroppedError
from upsight_sink.cluster.actor import Actor, Summary
from upsight_sink.cluster.connection import ClusterError, last_line
from upsight_sink.cluster.serialization import pack, read_answer
from upsight_sink.pipeline.handle import Apply, Made, Work
from upsight_sink.pipeline.pool import Restored
from upsight_sink.pipeline.worker import Check, Job
from upsight_sink.settings import SinkSettings, StreamSettings

# Ray takes from 15 s to over a minute to give a node up. So an actor that keeps a frame for POLL_SECONDS is
# asked for a sign of life, which it can give at once however busy it is.
POLL_SECONDS, SILENCE_SECONDS = 0.5, 3.0
PLACING_SECONDS = 90.0
DIRECT_CALLS = {"RAY_max_direct_call_object_size": str(8 << 20)}
"""For both ends. Above 100 kB, a frame would go through two object stores, at nearly twice the cost."""

_RemoteActor: Any = ray.remote(max_concurrency=16, enable_task_events=False)(Actor)


class LostError(ClusterError):
    """The actor is of no more use."""


class RemoteWorker:
    def __init__(self, settings: SinkSettings, has_gpu: bool, avoid: Collection[str] = ()) -> None:
        """Ray places it: on none of the nodes to `avoid`, unless there is no other."""
        elsewhere = {
            "label_selector": {"ray.io/node-id": f"!in({','.join(avoid)})"},
            "fallback_strategy": [{"label_selector": {}}],
        }
        self._actor = _RemoteActor.options(
            num_cpus=settings.ray_cores,
            num_gpus=settings.ray_gpus if has_gpu else 0,
            scheduling_strategy="SPREAD",
            runtime_env={"env_vars": DIRECT_CALLS},
            **(elsewhere if avoid else {}),
        ).remote(settings.workers)
        self.has_gpu, self._created = has_gpu, time.monotonic()
        self.node: str | None = None
        """Ray's name for where it runs, once it does."""
        self._placed, self._prepared = self._actor.node.remote(), None
        self._tickets = itertools.count()
        self._held = WeakValueDictionary[int, Apply]()

    def prepare(self, settings: StreamSettings, cameras: Sequence[CameraPair | None]) -> None:
        self._prepared = self._actor.prepare.remote(settings, cameras)

    def is_ready(self, patience: float) -> bool:
        """Once it runs, it may take as long as it needs to compile."""
        try:
            self.node = self.node or ray.get(self._placed, timeout=patience)
            if self._prepared is not None:
                read_answer(ray.get(self._prepared, timeout=patience), set())
                self._prepared = None
        except GetTimeoutError:
            if not self.node and time.monotonic() - self._created > PLACING_SECONDS:
                raise LostError(
                    "no node has room for it; add nodes, or lower ray_cores or ray_gpus"
                ) from None
            return False
        except RayError as error:
            raise LostError(f"it cannot start: {last_line(error)}") from None
        return True

    def restore(self, job: Job, most_seconds: float) -> Restored:
        ticket = next(self._tickets)
        reply = self._actor.restore.remote(pack(job), ticket, list(self._held))
        summary: Summary = read_answer(self._wait_for(reply, most_seconds), set())

        def apply(work: Work[Made]) -> Made:
            try:
                reply = self._wait_for(self._actor.apply.remote(ticket, pack(work)), most_seconds)
            except LostError as error:
                raise DroppedError("no_worker", f"its worker is lost: {error}") from None
            made: Made = read_answer(reply, set())
            return made

        self._held[ticket] = apply
        return Restored.of(job, summary.info, summary.layouts, apply, summary.notes)

    def check(self, check: Check, most_seconds: float) -> None:
        read_answer(self._wait_for(self._actor.check.remote(pack(check)), most_seconds), set())

    def close(self) -> None:
        ray.kill(self._actor)

    def _wait_for(self, reply: Any, most_seconds: float) -> Any:
        limit = time.monotonic() + most_seconds
        with _noticing_loss():
            while time.monotonic() < limit:
                try:
                    return ray.get(reply, timeout=POLL_SECONDS)
                except GetTimeoutError:
                    ray.get(self._actor.node.remote(), timeout=SILENCE_SECONDS)
        raise LostError(f"it has held one frame for {most_seconds:.0f} s")


@contextmanager
def _noticing_loss() -> Iterator[None]:
    try:
        yield
    except RayTaskError:
        raise  # A fault of our own code, with its traceback. The actor lives.
    except GetTimeoutError:
        raise LostError(f"it has been silent for {SILENCE_SECONDS:.0f} s") from None
    except RayError:
        raise LostError("its process or its node has ended") from None
