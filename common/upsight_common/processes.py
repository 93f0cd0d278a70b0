"""Tasks in processes of their own, so that one which crashes or hangs is started again and harms no other."""

import gc
import logging
import math
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.context import ForkServerProcess, SpawnProcess
from multiprocessing.process import BaseProcess
from typing import Literal, TypeAlias

from setproctitle import setproctitle

from upsight_common.errors import UpsightError
from upsight_common.logs import RateLimitedLog, redact, start_logging
from upsight_common.service import Supervisor

log = logging.getLogger(__name__)

HANG_SECONDS = 20.0
ORPHAN_SECONDS = 2.0
"""What a process gets to end by itself once its parent is dead."""
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 10.0
POLL_SECONDS = 0.1

_Process = ForkServerProcess if sys.platform == "linux" else SpawnProcess
"""The system libraries of macOS do not survive a fork."""

Report: TypeAlias = tuple[Literal["alive", "status", "failed", "finished"], str | None]


class Parent(Supervisor):
    """A task's supervisor. The watchdog is armed by the first call of `alive`."""

    def __init__(self, pipe: Connection, hang_seconds: float) -> None:
        super().__init__()
        self._pipe, self._hang_seconds = pipe, hang_seconds
        self._interval, self._fed = hang_seconds / 10, -math.inf
        self._status = ""
        self.is_stopping = False

    def on_stop(self, stop: Callable[[], object]) -> None:
        def handle(number: int, frame: object) -> None:
            self.is_stopping = True
            stop()

        signal.signal(signal.SIGTERM, handle)

    def ready(self) -> None:
        """A parent is ready whatever its tasks do."""

    def report(self, report: Report) -> None:
        with suppress(OSError):
            self._pipe.send(report)

    def _feed(self) -> None:
        # This needs no interpreter, and so ends even a process that hangs in one, with its parent dead.
        signal.alarm(math.ceil(2 * self._hang_seconds))
        self.report(("alive", None))

    def _announce(self, problem: str | None) -> None:
        self.report(("status", problem))


@dataclass(frozen=True)
class Task:
    name: str
    """For logs and process lists."""
    run: Callable[[Parent], object]
    """It is pickled through a pipe, so no argument shows in a process list. Once it returns, it is done."""
    on_problem: Callable[[str | None], object] = lambda problem: None
    """Told, in the parent, why the task does not work, and None when it does."""
    stop_seconds: float = 5.0
    """From SIGTERM to SIGKILL."""


class ProcessGroup:
    """Keeps tasks running. They start in order and stop in reverse, a stage at a time."""

    def __init__(
        self,
        stages: Iterable[Sequence[Task]],
        preload: Sequence[str] = (),
        json_logs: bool = False,
        hang_seconds: float = HANG_SECONDS,
    ) -> None:
        """The modules in `preload` are imported once, and their memory is shared."""
        multiprocessing.set_forkserver_preload([__name__, *preload])
        self._stages = [[_Child(task, json_logs, hang_seconds) for task in stage] for stage in stages]
        self._stopping = False

    def run(self, turn: Callable[[], object] = lambda: None) -> None:
        """Until all the tasks are done, or `stop` is called. It calls `turn` several times a second."""
        children = [child for stage in self._stages for child in stage]
        try:
            while not (self._stopping or all(child.is_finished for child in children)):
                turn()
                for child in children:
                    child.tend()
                wait([child.pipe for child in children if child.pipe], POLL_SECONDS)
        finally:
            for stage in reversed(self._stages):
                for child in stage:
                    child.send_signal(signal.SIGTERM)
                asked = time.monotonic()
                for child in stage:
                    child.join(asked)

    def failure_of(self, task: Task) -> str | None:
        """Why its last process failed."""
        return next(child.failure for stage in self._stages for child in stage if child.task is task)

    def stop(self) -> None:
        """Safe from any thread and in a signal handler."""
        self._stopping = True


class _Child:
    def __init__(self, task: Task, json_logs: bool, hang_seconds: float) -> None:
        self.task, self._json_logs, self._hang_seconds = task, json_logs, hang_seconds
        self.pipe: Connection | None = None
        """Open for as long as both ends live."""
        self.is_finished = False
        self._process: BaseProcess | None = None
        self.failure: str | None = None
        self._is_failing = False
        self._due, self._pause = 0.0, FIRST_PAUSE
        self._started, self._deadline = 0.0, math.inf
        self._warnings = RateLimitedLog(log)

    def tend(self) -> None:
        if self.pipe is None:
            if not self.is_finished and time.monotonic() >= self._due:
                self._start()
        elif not self._listen(0):
            ending = self._release()
            if not self.is_finished:
                self._retry(self.failure or ending)
        elif time.monotonic() > self._deadline:
            self.send_signal(signal.SIGKILL)
            self._release()
            self._retry("its process hung")

    def send_signal(self, number: int) -> None:
        """By the pipe's word that it lives: `Process` takes it for dead once the fork server has died."""
        if self._process and self._process.pid and self._listen(0):
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, number)

    def join(self, asked: float) -> None:
        deadline = asked + self.task.stop_seconds
        while self.pipe and time.monotonic() < deadline and self._listen(deadline - time.monotonic()):
            pass
        if self.pipe:
            if time.monotonic() >= deadline:
                self.failure = f"killed, since it had not stopped after {self.task.stop_seconds:g} s"
                self.send_signal(signal.SIGKILL)
            self._release()
            if self.failure:
                log.warning("%s: %s", self.task.name, self.failure)

    def _start(self) -> None:
        self._started, self._deadline, self.failure = time.monotonic(), math.inf, None
        try:
            ours, theirs = multiprocessing.Pipe()
            task, level = self.task, logging.WARNING if self._is_failing else logging.INFO
            arguments = task.name, task.run, theirs, self._json_logs, level, self._hang_seconds
            process = _Process(target=_main, args=arguments)
            with theirs:
                process.start()
        except (OSError, EOFError) as error:
            self._retry(f"its process cannot be started: {error}")
        else:
            self.pipe, self._process = ours, process

    def _listen(self, seconds: float) -> bool:
        """Take in what the process has reported. False if it has ended."""
        assert self.pipe
        try:
            while self.pipe.poll(seconds):
                self._handle(self.pipe.recv())
                seconds = 0
        except (EOFError, OSError):
            return False
        return True

    def _handle(self, report: Report) -> None:
        kind, problem = report
        if kind == "alive":
            self._deadline = time.monotonic() + self._hang_seconds
        elif kind == "failed":
            self.failure = problem
        elif kind == "finished":
            self.is_finished = True
            self.task.on_problem(problem)
        else:
            if self._is_failing and problem is None:
                log.info("%s: working again", self.task.name)
                self._is_failing = False
            self.task.on_problem(problem)

    def _release(self) -> str:
        """Let go of a process that is ending, and say how it did."""
        assert self.pipe
        assert self._process
        self._process.join(1.0)  # No longer: one that is stuck in the kernel outlasts any signal.
        status = self._process.exitcode
        self._process.kill()
        self.pipe.close()
        self.pipe = self._process = None
        if status is not None and status < 0:
            return f"its process was ended by a signal ({signal.strsignal(-status)})"
        return f"its process ended with status {status}" if status else "its process was stopped"

    def _retry(self, problem: str) -> None:
        now = time.monotonic()
        if now - self._started > LONGEST_PAUSE:
            self._pause = FIRST_PAUSE
            self._warnings.forget()
        self._warnings.warn(problem, f"{self.task.name}: {problem}; trying again")
        self.task.on_problem(problem)
        self._is_failing, self._due, self._pause = (
            True,
            now + self._pause,
            min(2 * self._pause, LONGEST_PAUSE),
        )


def _main(
    name: str,
    run: Callable[[Parent], object],
    pipe: Connection,
    json_logs: bool,
    level: int,
    hang_seconds: float,
) -> None:
    # Ctrl-C reaches the whole group, and the parent knows in which order to stop it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()  # Or the first collection would copy the pages that are shared.
    setproctitle(f"upsight {name}")
    start_logging(json_logs, level, f"{name}: ")
    threading.Thread(target=_end_with_parent, args=[pipe], name="upsight-parent", daemon=True).start()
    parent = Parent(pipe, hang_seconds)
    try:
        run(parent)
    except UpsightError as error:
        parent.report(("failed", redact(str(error))))
    except Exception as error:
        log.exception("failed")
        parent.report(("failed", redact(f"{type(error).__name__}: {error}")))
    else:
        if not parent.is_stopping:
            parent.report(("finished", "it has come to its end"))


def _end_with_parent(pipe: Connection) -> None:
    """The parent never writes, so the pipe stirs only when its end has closed."""
    pipe.poll(None)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(ORPHAN_SECONDS)
    os._exit(1)
