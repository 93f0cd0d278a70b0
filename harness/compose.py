"""The services of docker-compose.yml, on hosts in network namespaces."""

import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from harness.namespaces import Hosts
from harness.network import PATIENCE, ROOT, Network, Process


def read_services(variables: Mapping[str, str]) -> Any:
    text = (ROOT / "docker-compose.yml").read_text()
    text = re.sub(r"\$\{(\w+):-(.*?)\}", lambda found: variables.get(found[1], found[2]), text)
    return yaml.safe_load(text)["services"]


class Simulation(Hosts):
    """The services of docker-compose.yml, where there is no Docker engine.

    Commands, variables, volumes under /run and health checks come from that file. The image does not: the
    services run this checkout's `upsight`, as root.
    """

    def __init__(self, network: Network, **variables: str) -> None:
        self.services = read_services(variables)
        super().__init__(network, self.services)
        for name, service in self.services.items():
            # Without netem, the switch loses the packets instead. Nothing stands in for the delay.
            loss = float(service.get("environment", {}).get("LOSS", "0").rstrip("%")) / 100
            if loss and self.inside(name, "tc qdisc add dev lo root netem delay 0ms", check=False).returncode:
                self.lose(name, sent=loss)

    def up(self) -> dict[str, Process]:
        """Like `docker compose up`. Returns the processes that stay."""
        keys = self.run("keys")
        assert keys.popen.wait(PATIENCE) == 0, keys.log
        return {name: self.run(name) for name in self.services if name != "keys"}

    def run(self, name: str, command: Sequence[object] = ()) -> Process:
        """Start a service, or else `command` beside it, as `docker compose exec` would."""
        service = self.services[name]
        command = command or [*service.get("entrypoint", ()), *service["command"]]
        steps = ["mount -t tmpfs tmpfs /run"]
        for volume in service["volumes"]:
            source, target, *mode = volume.split(":")
            if target.startswith("/run/"):
                folder = (ROOT if source.startswith(".") else self._network.folder) / source
                folder.mkdir(exist_ok=True)
                options = ",".join(["bind", *mode])
                steps += [f"mkdir -p {target}", f"mount -o {options} {shlex.quote(str(folder))} {target}"]
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        environment = os.environ | service.get("environment", {}) | {"PATH": path, "RUN_AS": "0"}
        return self.start(name, *command, mounts=steps, env=environment)

    def is_healthy(self, name: str) -> bool:
        return self.run(name, self.services[name]["healthcheck"]["test"][1:]).popen.wait(PATIENCE) == 0
