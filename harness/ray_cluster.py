"""Ray in network namespaces that have no route out. No test or benchmark starts it anywhere else."""

import os
import secrets
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from typing import Any

import platformdirs

from harness import namespaces
from harness.network import PATIENCE, ROOT, Network, Process

UNAVAILABLE = namespaces.UNAVAILABLE or (None if find_spec("ray") else "needs the extra ray")


# `ray start`, but for its search for the machine's address, which it makes even when it is given one.
RAY_START = """
import sys
from ray._private import ray_constants, services
from ray.scripts.scripts import start

ray_constants.ENABLE_RAY_CLUSTER, services.node_ip_address_from_perspective = True, lambda *_: sys.argv[1]
start(["--block", "--node-ip-address", *sys.argv[1:]])
"""


class RayCluster(namespaces.Hosts):
    """`upsight` runs on the first. Its sink has ipc addresses, which reach across namespaces."""

    def __init__(self, network: Network, *names: str) -> None:
        # A socket's path is short, so pytest's folders will not do.
        self.home = network.keep(ExitStack()).enter_context(TemporaryDirectory(prefix="up", dir="/tmp"))
        super().__init__(network, names)
        self.first = names[0]
        self.head = f"{self.addresses[self.first]}:6379"
        network.listen, network.publish = (f"ipc://{self.home}/{port}" for port in ("nodes", "viewers"))
        self.environment = os.environ | {
            "HOME": self.home,
            "TMPDIR": self.home,
            "XDG_CACHE_HOME": platformdirs.user_cache_dir(),
            "PYTHONPATH": str(ROOT),
        }

    def start_cluster(self, cores: Sequence[int], **variables: str) -> None:
        """As docs/scaling.md has it. `cores` has a number for each machine."""
        # With this file, the head does not ask cloud metadata services where it is.
        self.inside(self.first, f"touch {self.home}/ray_bootstrap_config.yaml")
        self.environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32), **variables}
        closed = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        head = "--head", "--include-dashboard=false", "--disable-usage-stats"
        for (name, address), count in zip(self.addresses.items(), cores, strict=True):
            role = head if name == self.first else ("--address", self.head)
            flags = address, *role, "--num-cpus", count, "--object-store-memory", 200 << 20
            environment = self.environment | closed | {"MACHINE": address[-1], "RAY_worker_niceness": "0"}
            node = self.start(name, sys.executable, "-u", "-c", RAY_START, *flags, env=environment)
            node.wait_for("Ray runtime started", patience=2 * PATIENCE)

    def upsight(self, *arguments: object, program: str = "upsight", **variables: str) -> Process:
        command = sys.executable, "-m", program, *arguments
        return self.start(self.first, *command, env=self.environment | variables)

    def sink(self, *flags: object, **options: Any) -> Process:
        ports = "--listen", self._network.listen, "--publish", self._network.publish
        return self.upsight("sink", *ports, *flags, **options).wait_for("ready:", patience=4 * PATIENCE)
