"""A thin, long link between one host and all the others."""

import sys
from dataclasses import dataclass
from pathlib import Path

from harness.namespaces import Hosts

PACKET = 1514
HEADERS = 66
"""Bytes of Ethernet, IPv4, and TCP with timestamps, in each packet."""


@dataclass(frozen=True)
class Traffic:
    bytes: int
    packets: int

    @property
    def payload(self) -> int:
        return self.bytes - HEADERS * self.packets


class Bottleneck:
    """All that the host `name` sends or is sent is delayed. What it is sent then passes a queue, at a rate.

    The queue comes after the delay line, where packets belong to no socket: a sender's kernel would
    otherwise see it fill, as it never sees a router's.
    """

    def __init__(self, hosts: Hosts, name: str, round_trip: float) -> None:
        self._hosts, self._name = hosts, name
        hosts.inside(
            "switch",
            f"""
            ip link add name bridge1 type bridge
            for tap in near far; do ip tuntap add dev $tap mode tap; done
            for device in bridge1 near far; do ip link set dev $device addrgenmode none; done
            ip link set dev bridge1 up
            ip link set dev near master bridge0 up
            ip link set dev far master bridge1 up
            ip link set dev to-{name} master bridge1
            """,
        )
        command = sys.executable, "-m", "harness.delay_line", "near", "far", round_trip / 2
        self._delay_line = hosts.start("switch", *command).wait_for("ready")

    def shape(self, rate: float, queue: float) -> None:
        """`rate` bits a second, headers included. A full queue takes `queue` seconds, or four packets."""
        limit = max(4 * PACKET, round(queue * rate / 8))
        bucket = f"rate {rate:.0f}bit burst {max(PACKET + 100, round(rate / 8000))} limit {limit}"
        self._hosts.inside("switch", f"tc qdisc replace dev to-{self._name} root handle 1: tbf {bucket}")

    def lose(self, share: float) -> None:
        """Each way."""
        self._hosts.lose(self._name, sent=share, received=share)

    def sent(self) -> dict[str, Traffic]:
        """By each host so far, what was lost or repeated included."""
        lines = Path(f"/proc/{self._delay_line.popen.pid}/net/dev").read_text().splitlines()
        ports = {
            device.strip(): counts.split() for device, _, counts in (line.partition(":") for line in lines)
        }
        return {name: Traffic(*map(int, ports[f"to-{name}"][:2])) for name in self._hosts.addresses}
