"""Hosts in network namespaces, on a bridge that has no way out, and docker-compose.yml's services on them."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import yaml

from harness.network import PATIENCE, ROOT

MISSING = next((tool for tool in ("ip", "tc", "nft", "setpriv") if not shutil.which(tool)), None)
UNAVAILABLE = "network namespaces need root" if os.geteuid() else MISSING and f"needs the program {MISSING}"


class Hosts:
    """They share this machine's files and know each other by name. What runs there ends with `network`."""

    def __init__(self, network, names):
        self._network, self._cleanup = network, network.keep(ExitStack())
        self.addresses = {name: f"10.213.0.{number}" for number, name in enumerate(names, 1)}
        known = {"localhost": "127.0.0.1", **self.addresses}
        (network.folder / "hosts").write_text("".join(f"{known[name]} {name}\n" for name in known))
        (network.folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        self._create("switch")
        self.inside(
            "switch",
            """
            ip link add name bridge0 type bridge; ip link set dev bridge0 up
            nft add table bridge faults
            nft add chain bridge faults loss '{ type filter hook forward priority 0; }'
            nft add chain bridge faults cut '{ type filter hook forward priority 0; }'
            """,
        )
        for name, address in self.addresses.items():
            self._plug_in(name, address)

    def start(self, name, *command, mounts=(), **options):
        """`mounts` are shell commands, whose effect only this process and its children see."""
        folder = shlex.quote(str(self._network.folder))
        own = [f"mount --bind {folder}/{file} /etc/{file}" for file in ("hosts", "resolv.conf")]
        script = " && ".join([*own, *mounts, 'exec "$@"'])
        launch = "ip", "netns", "exec", self._namespace(name), "sh", "-c", script, "sh"
        return self._network.start(*launch, *command, **options)

    def inside(self, name, script, check=True):
        command = ["ip", "netns", "exec", self._namespace(name), "sh", "-ec", script]
        result = subprocess.run(command, capture_output=True, text=True)
        assert not (check and result.returncode), result.stderr
        return result

    def processes(self, name):
        """The ids of all that runs on a host."""
        return list(map(int, subprocess.check_output(["ip", "netns", "pids", self._namespace(name)]).split()))

    def kill(self, name):
        while processes := self.processes(name):
            for process in processes:
                with suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)

    def cut(self, name):
        """Drop all that the host sends and is sent, without a word to anyone."""
        rules = (f"nft add rule bridge faults cut {way} to-{name} drop" for way in ("iifname", "oifname"))
        self.inside("switch", "; ".join(rules))

    def heal(self):
        self.inside("switch", "nft flush chain bridge faults cut")

    def _plug_in(self, name, address):
        self._create(name)
        self.inside(
            "switch",
            f"""
            ip link add name to-{name} type veth peer name eth0 netns {self._namespace(name)}
            ip link set dev to-{name} master bridge0 up
            """,
        )
        self.inside(
            name,
            f"""
            ip link set dev lo up
            ip link set dev eth0 up
            ip address add {address}/24 dev eth0
            """,
        )

    def _namespace(self, name):
        return f"upsight-{os.getpid()}-{name}"

    def _create(self, name):
        subprocess.run(["ip", "netns", "add", self._namespace(name)], check=True)
        self._cleanup.callback(subprocess.run, ["ip", "netns", "delete", self._namespace(name)])
        self._cleanup.callback(self.kill, name)


def read_services(variables):
    text = (ROOT / "docker-compose.yml").read_text()
    text = re.sub(r"\$\{(\w+):-(.*?)\}", lambda found: variables.get(found[1], found[2]), text)
    return yaml.safe_load(text)["services"]


class Simulation(Hosts):
    """The services of docker-compose.yml, where there is no Docker engine.

    Commands, variables, volumes under /run and health checks come from that file. The image does not: the
    services run this checkout's `upsight`, as root.
    """

    def __init__(self, network, **variables):
        self.services = read_services(variables)
        super().__init__(network, self.services)
        for name, service in self.services.items():
            # Packets of real size, so that a loss takes one of them and not a 64 kB bundle.
            self.inside(name, "ip link set dev eth0 gso_max_segs 1")
            # Without netem, the switch loses the packets instead. Nothing stands in for the delay.
            loss = round(100 * float(service.get("environment", {}).get("LOSS", "0").rstrip("%")))
            if loss and self.inside(name, "tc qdisc add dev lo root netem delay 0ms", check=False).returncode:
                rule = f"iifname to-{name} numgen random mod 10000 lt {loss} drop"
                self.inside("switch", f"nft add rule bridge faults loss {rule}")

    def up(self):
        """Like `docker compose up`. Returns the processes that stay."""
        keys = self.run("keys")
        assert keys.popen.wait(PATIENCE) == 0, keys.log
        return {name: self.run(name) for name in self.services if name != "keys"}

    def run(self, name, command=None):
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

    def is_healthy(self, name):
        return self.run(name, self.services[name]["healthcheck"]["test"][1:]).popen.wait(PATIENCE) == 0
