"""The demo's processes: a sink and four nodes, started with the commands that a user would type."""

import random
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from upsight_common.errors import UpsightError

SINK_SETTINGS = """
[streams.left]
references = ["right"]
scale = 2

[streams.noisy]
scale = 3
"""

DOOR_SHRINK = 4
NODES = {
    "right": ["--view", "high"],
    "left": ["--blur", "1.0"],
    "noisy": ["--blur", "1.6"],
    "door": ["--shrink", str(DOOR_SHRINK), "--snapshots", "2"],
}
RATE = 20


def free_addresses(count: int) -> list[str]:
    """Their ports are below those that the system gives to outgoing connections, so they stay free."""
    addresses: list[str] = []
    for port in random.SystemRandom().sample(range(20_000, 32_768), 100 * count):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            addresses.append(f"tcp://127.0.0.1:{port}")
        if len(addresses) == count:
            return addresses
    raise UpsightError("no port of this machine is free")


class Network:
    """It takes free ports, so it runs beside a real sink."""

    def __init__(self, method: str) -> None:
        self._scratch = TemporaryDirectory(prefix="upsight-demo-")
        self._folder = Path(self._scratch.name)
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        listen, self.address, http = free_addresses(3)
        self.console = http.replace("tcp://", "http://") + "/"
        settings = self._folder / "sink.toml"
        settings.write_text(SINK_SETTINGS)
        ports = ["--listen", listen, "--publish", self.address, "--http", self.console]
        self._start("sink", "sink", str(settings), *ports, "--method", method)
        for name, flags in NODES.items():
            source = "--source", f"simulated:{name}", "--rate", str(RATE)
            self._start(name, "node", "--name", name, *source, "--sink", listen, *flags)

    def check(self) -> None:
        for name, process in self._processes.items():
            log = (self._folder / f"{name}.log").read_text(errors="replace")
            if process.poll() is not None or "Traceback" in log:
                raise UpsightError(f"the demo's process '{name}' has failed:\n{log[-2000:].strip()}")

    def close(self) -> None:
        for process in self._processes.values():
            process.terminate()
        for process in self._processes.values():
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        self._scratch.cleanup()

    def _start(self, name: str, *arguments: str) -> None:
        with (self._folder / f"{name}.log").open("wb") as log:
            command = [sys.executable, "-m", "upsight", *arguments]
            self._processes[name] = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
