"""Hosts in network namespaces, on a bridge that has no way out."""

import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import Any

from harness.network import Network, Process

MISSING = next((tool for tool in ("ip", "tc", "nft", "setpriv") if not shutil.which(tool)), None)
UNAVAILABLE = "network namespaces need root" if os.geteuid() else MISSING and f"needs the program {MISSING}"
SUBNET = "10.213.0"


class Hosts:
    """They share this machine's files and know each other by name. What runs there ends with `network`."""

    def __init__(self, network: Network, names: Iterable[str]) -> None:
        self._network, self._cleanup = network, network.keep(ExitStack())
        self.addresses = {name: f"{SUBNET}.{number}" for number, name in enumerate(names, 1)}
        known = {"localhost": "127.0.0.1", **self.addresses}
        (network.folder / "hosts").write_text("".join(f"{known[name]} {name}\n" for name in known))
        (network.folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        self._create("switch")
        self.inside(
            "switch",
            """
            ip link add name bridge0 type bridge; ip link set dev bridge0 up
            nft add table bridge faults
            nft add chain bridge faults cut '{ type filter hook forward priority 0; }'
            """,
        )
        for name, address in self.addresses.items():
            self._plug_in(name, address)

    def start(self, name: str, *command: object, mounts: Iterable[str] = (), **options: Any) -> Process:
        """`mounts` are shell commands, whose effect only this process and its children see."""
        folder = shlex.quote(str(self._network.folder))
        own = [f"mount --bind {folder}/{file} /etc/{file}" for file in ("hosts", "resolv.conf")]
        script = " && ".join([*own, *mounts, 'exec "$@"'])
        launch = "ip", "netns", "exec", self._namespace(name), "sh", "-c", script, "sh"
        return self._network.start(*launch, *command, **options)

    def inside(self, name: str, script: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        command = ["ip", "netns", "exec", self._namespace(name), "sh", "-ec", script]
        result = subprocess.run(command, capture_output=True, text=True)
        assert not (check and result.returncode), result.stderr
        return result

    def processes(self, name: str) -> list[int]:
        """The ids of all that runs on a host."""
        return list(map(int, subprocess.check_output(["ip", "netns", "pids", self._namespace(name)]).split()))

    def kill(self, name: str) -> None:
        while processes := self.processes(name):
            for process in processes:
                with suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)

    def cut(self, name: str) -> None:
        """Drop all that the host sends and is sent, without a word to anyone."""
        rules = (f"nft add rule bridge faults cut {way} to-{name} drop" for way in ("iifname", "oifname"))
        self.inside("switch", "; ".join(rules))

    def heal(self) -> None:
        self.inside("switch", "nft flush chain bridge faults cut")

    def lose(self, name: str, sent: float = 0.0, received: float = 0.0) -> None:
        """From now on, drop these shares of the host's IP packets at random."""
        chain = f"bridge faults loss-{name}"
        steps = [f"add chain {chain} {{ type filter hook forward priority 0; }}", f"flush chain {chain}"]
        for way, share in ("iifname", sent), ("oifname", received):
            chance = f"numgen random mod 10000 lt {round(10000 * share)}"
            steps.append(f"add rule {chain} {way} to-{name} ether type ip {chance} drop")
        self.inside("switch", f"nft '{'; '.join(steps)}'")

    def use_congestion_control(self, algorithm: str) -> None:
        """For the hosts' new TCP connections. A route may name any algorithm, unlike a namespace's sysctl."""
        for name in self.addresses:
            self.inside(name, f"ip route replace {SUBNET}.0/24 dev eth0 congctl {algorithm}")

    def _plug_in(self, name: str, address: str) -> None:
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
            # Packets of real size, so that a loss takes one of them and not a 64 kB bundle.
            ip link set dev eth0 gso_max_segs 1 addrgenmode none
            ip link set dev eth0 up
            ip address add {address}/24 dev eth0
            """,
        )

    def _namespace(self, name: str) -> str:
        return f"upsight-{os.getpid()}-{name}"

    def _create(self, name: str) -> None:
        subprocess.run(["ip", "netns", "add", self._namespace(name)], check=True)
        self._cleanup.callback(subprocess.run, ["ip", "netns", "delete", self._namespace(name)])
        self._cleanup.callback(self.kill, name)
