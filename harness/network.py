"""Real sinks, nodes and subscribers for tests, on loopback. Every wait has a generous deadline."""

import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import zmq

import upsight
from upsight.demo.network import free_addresses
from upsight_common.transport import wire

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


def picture(seed=0, shape=(24, 32, 3)):
    return np.random.default_rng(seed).integers(0, 255, shape, np.uint8)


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
        publisher, image = self.publisher(name, **options), picture() if image is None else image
        self.pump(lambda: publisher.send(image))
        return publisher

    def keep(self, resource):
        self._cleanup.callback(resource.close)
        return resource

    def close(self):
        self._cleanup.close()


class Stranger:
    """A bare socket, for saying what our own clients never would."""

    def __init__(self, address, **options):
        self._context = zmq.Context()
        self.socket = self._context.socket(zmq.DEALER)
        self.socket.rcvtimeo = PATIENCE * 1000
        for name, value in options.items():
            setattr(self.socket, name, value)
        self.socket.connect(address)

    def say(self, message, received=0):
        stamp = wire.Stamp(clock=time.monotonic(), time=time.time(), received=received)
        self.socket.send_multipart(wire.pack(message, stamp))

    def hear(self, kind=wire.Welcome | wire.Refusal):
        while not isinstance(message := wire.unpack(self.socket.recv_multipart())[0], kind):
            pass
        return message

    def close(self):
        self._context.destroy(linger=0)


class Relay:
    """A TCP link to `address` that can be cut without either end being told, as a partition does."""

    def __init__(self, address):
        self._target = "127.0.0.1", int(address.rpartition(":")[2])
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self.address = f"tcp://127.0.0.1:{self._sockets[0].getsockname()[1]}"
        self.passing = threading.Event()
        self.passing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._sockets[0].accept()[0], socket.create_connection(self._target)
                self._sockets += [near, far]
                for ends in (near, far), (far, near):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, target):
        with suppress(OSError):
            while (data := source.recv(1 << 16)) and self.passing.wait():
                target.sendall(data)
        self.passing.wait()
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.passing.set()
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
