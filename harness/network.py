"""Real sinks, nodes and subscribers for tests, on loopback. Every wait has a generous deadline."""

import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol, TypeVar

import upsight
from harness.images import noise_image
from upsight.demo.network import free_addresses
from upsight_common.images import Image

PATIENCE = 60
ROOT = Path(__file__).parents[1]


class _Closable(Protocol):
    def close(self) -> object: ...


Result = TypeVar("Result")
Resource = TypeVar("Resource", bound=_Closable)


def wait_until(
    condition: Callable[[], Result], what: str = "the condition", patience: float = PATIENCE
) -> Result:
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def receive_until(subscriber: upsight.Subscriber, wanted: Callable[[upsight.Frame], object]) -> upsight.Frame:
    """The first frame for which `wanted` holds."""
    deadline = time.monotonic() + PATIENCE
    while not wanted(frame := subscriber.receive(PATIENCE)):
        assert time.monotonic() < deadline, "no such frame came"
    return frame


class Process:
    def __init__(self, command: Sequence[str], log: Path, **options: Any) -> None:
        self._log = log
        options.setdefault("cwd", ROOT)
        with log.open("wb") as file:
            self.popen = subprocess.Popen(command, stdout=file, stderr=file, **options)

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def wait_for(self, text: str, times: int = 1, patience: float = PATIENCE) -> "Process":
        wait_until(
            lambda: self.log.count(text) >= times or self.popen.poll() is not None, repr(text), patience
        )
        assert self.log.count(text) >= times, self.log
        return self

    def stop(self, how: int = signal.SIGKILL) -> int:
        self.popen.send_signal(how)
        return self.popen.wait(PATIENCE)


class Network:
    """Starts things, and ends them all when the test is over."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.listen, self.publish = free_addresses(2)
        self.processes: list[Process] = []
        self._cleanup = ExitStack()

    def start(self, *command: object, **options: Any) -> Process:
        process = Process(list(map(str, command)), self.folder / f"{len(self.processes)}.log", **options)
        self.processes.append(process)
        self._cleanup.callback(process.stop)
        return process

    def command(self, *arguments: object, **options: Any) -> Process:
        return self.start(sys.executable, "-m", "upsight", *arguments, **options)

    def script(self, source: str, *arguments: object) -> Process:
        return self.start(sys.executable, "-u", "-c", source, *arguments)

    def sink(
        self,
        *flags: object,
        settings: str = "",
        method: str | None = "bicubic",
        program: Sequence[object] = ("-m", "upsight"),
        **options: Any,
    ) -> Process:
        (self.folder / "sink.toml").write_text(settings)
        flags = (
            "--listen",
            self.listen,
            "--publish",
            self.publish,
            *(("--method", method) if method else ()),
            *flags,
        )
        sink = self.start(sys.executable, *program, "sink", self.folder / "sink.toml", *flags, **options)
        return sink.wait_for("ready:", patience=4 * PATIENCE)  # It may have kernels to compile.

    def node(self, name: str, source: object, *flags: object, **options: Any) -> Process:
        return self.command(
            "node", "--name", name, "--source", source, "--sink", self.listen, *flags, **options
        )

    def publisher(
        self, name: str | None = "door", address: str | None = None, **options: Any
    ) -> upsight.Publisher:
        return self.keep(upsight.Publisher(address or self.listen, name, **options))

    def subscriber(self, *streams: str, address: str | None = None, **options: Any) -> upsight.Subscriber:
        return self.keep(upsight.Subscriber(address or self.publish, *streams, **options))

    def pump(self, send: Callable[[], object], rate: float = 30) -> Callable[[], None]:
        """Call `send` over and over on a thread. Calling the result stops that."""
        stopping = threading.Event()

        def run() -> None:
            while not stopping.wait(1 / rate):
                send()

        def stop() -> None:
            stopping.set()
            thread.join()

        thread = threading.Thread(target=run)
        thread.start()
        self._cleanup.callback(stop)
        return stop

    def camera(
        self, name: str | None = "door", image: Image | None = None, **options: Any
    ) -> upsight.Publisher:
        """A publisher that keeps sending."""
        publisher, image = self.publisher(name, **options), noise_image() if image is None else image
        self.pump(lambda: publisher.send(image))
        return publisher

    def keep(self, resource: Resource) -> Resource:
        self._cleanup.callback(resource.close)
        return resource

    def close(self) -> None:
        self._cleanup.close()
