"""Real sinks, nodes and subscribers for tests, on loopback. Every wait has a generous deadline."""

import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import upsight
from harness.images import noise_image
from upsight.demo.network import free_addresses

PATIENCE = 60
ROOT = Path(__file__).parents[1]


def wait_until(condition, what="the condition", patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def receive_until(subscriber, wanted):
    """The first frame for which `wanted` holds."""
    deadline = time.monotonic() + PATIENCE
    while not wanted(frame := subscriber.receive(PATIENCE)):
        assert time.monotonic() < deadline, "no such frame came"
    return frame


class Process:
    def __init__(self, command, log, **options):
        self._log = log
        with log.open("wb") as file:
            self.popen = subprocess.Popen(command, stdout=file, stderr=file, **({"cwd": ROOT} | options))

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def wait_for(self, text, times=1, patience=PATIENCE):
        wait_until(
            lambda: self.log.count(text) >= times or self.popen.poll() is not None, repr(text), patience
        )
        assert self.log.count(text) >= times, self.log
        return self

    def stop(self, how=signal.SIGKILL):
        self.popen.send_signal(how)
        return self.popen.wait(PATIENCE)


class Network:
    """Starts things, and ends them all when the test is over."""

    def __init__(self, folder):
        self.folder = folder
        self.listen, self.publish = free_addresses(2)
        self.processes = []
        self._cleanup = ExitStack()

    def start(self, *command, **options):
        process = Process(list(map(str, command)), self.folder / f"{len(self.processes)}.log", **options)
        self.processes.append(process)
        self._cleanup.callback(process.stop)
        return process

    def command(self, *arguments, **options):
        return self.start(sys.executable, "-m", "upsight", *arguments, **options)

    def script(self, source, *arguments):
        return self.start(sys.executable, "-u", "-c", source, *arguments)

    def sink(self, *flags, settings="", method="bicubic", program=("-m", "upsight"), **options):
        (self.folder / "sink.toml").write_text(settings)
        flags = ["--listen", self.listen, "--publish", self.publish, "--method", method, *flags]
        sink = self.start(sys.executable, *program, "sink", self.folder / "sink.toml", *flags, **options)
        return sink.wait_for("ready:", patience=4 * PATIENCE)  # It may have kernels to compile.

    def node(self, name, source, *flags, **options):
        return self.command(
            "node", "--name", name, "--source", source, "--sink", self.listen, *flags, **options
        )

    def publisher(self, name="door", address=None, **options):
        return self.keep(upsight.Publisher(address or self.listen, name, **options))

    def subscriber(self, *streams, address=None, **options):
        return self.keep(upsight.Subscriber(address or self.publish, *streams, **options))

    def pump(self, send, rate=30):
        """Call `send` over and over on a thread. Calling the result stops that."""
        stopping = threading.Event()

        def run():
            while not stopping.wait(1 / rate):
                send()

        def stop():
            stopping.set()
            thread.join()

        thread = threading.Thread(target=run)
        thread.start()
        self._cleanup.callback(stop)
        return stop

    def camera(self, name="door", image=None, **options):
        """A publisher that keeps sending."""
        publisher, image = self.publisher(name, **options), noise_image() if image is None else image
        self.pump(lambda: publisher.send(image))
        return publisher

    def keep(self, resource):
        self._cleanup.callback(resource.close)
        return resource

    def close(self):
        self._cleanup.close()
