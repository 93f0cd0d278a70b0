"""Where a sink can be, and which places need keys."""

import ipaddress
import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path

from upsight_common.errors import InputError
from upsight_common.logs import redact

NODES_ADDRESS = "tcp://127.0.0.1:5551"
SUBSCRIBERS_ADDRESS = "tcp://127.0.0.1:5552"


@dataclass(frozen=True)
class Address:
    endpoint: str
    """As ZeroMQ takes it."""
    is_local: bool
    """Whether only this machine can be at the other end."""

    @classmethod
    def parse(cls, text: str) -> "Address":
        if re.fullmatch(r"ipc://.+", text):
            return cls(text, True)
        # ZeroMQ's own grammar is wider. Its "source;target" would pass a distant target off as loopback.
        found = re.fullmatch(r"(?:tcp://)?(\*|[A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})", text)
        if not found or not 0 < int(found[2]) < 65536:
            raise InputError(
                f"{redact(text)!r} is no address: write tcp://HOST:PORT, as in {NODES_ADDRESS}, or ipc://PATH"
            )
        host = {"localhost": "127.0.0.1", "*": "0.0.0.0"}.get(found[1].lower(), found[1])
        try:
            is_local = ipaddress.ip_address(host.strip("[]")).is_loopback
        except ValueError:
            is_local = False
        return cls(f"tcp://{host}:{found[2]}", is_local)

    @property
    def is_ipv6(self) -> bool:
        return self.endpoint.startswith("tcp://[")

    def listen(self) -> socket.socket:
        """A socket of the system's own, bound as ZeroMQ would bind it."""
        scheme, _, place = self.endpoint.partition("://")
        if scheme == "ipc":
            if Path(place).is_socket():
                Path(place).unlink()  # An earlier sink has left it.
            name = re.sub("^@", "\0", place)
            return socket.create_server(name, family=socket.AF_UNIX, backlog=socket.SOMAXCONN)
        host, _, port = place.rpartition(":")
        return socket.create_server(
            (host.strip("[]"), int(port)),
            family=socket.AF_INET6 if self.is_ipv6 else socket.AF_INET,
            backlog=socket.SOMAXCONN,
            dualstack_ipv6=host == "[::]",
        )

    def __str__(self) -> str:
        return self.endpoint


def origin_of(address: object) -> str:
    """Of an accepted connection. An IPv4 address keeps its own form at a port that takes both kinds."""
    return str(address[0]).removeprefix("::ffff:") if isinstance(address, tuple) else "this machine"


def cause_of(error: OSError) -> str:
    """Why `listen` failed, without Python's remarks."""
    if error.errno is None:
        return str(error)
    return os.strerror(error.errno) if error.errno > 0 else "no such host"
