"""Where a stream can be had and how a node joins, for /api/streams and the console."""

import re
import shlex
import socket
from typing import Any
from urllib.parse import quote

from upsight_common.transport.address import NODES_ADDRESS, Address
from upsight_sink.outputs.http.access import is_loopback
from upsight_sink.outputs.rtsp import without_secrets
from upsight_sink.settings import SinkSettings


def output_addresses(settings: SinkSettings, name: str, host: str) -> dict[str, str]:
    """Paths on this server, and URLs. `host` is how the client has reached this machine."""
    path = f"/streams/{quote(name)}"
    outputs = {"ts": f"{path}.ts", "mjpeg": f"{path}.mjpg", "snapshot": f"{path}.jpg"}
    if pushed := settings.push_address(name):
        outputs["rtsp"] = without_secrets(pushed)
    return outputs | {"zeromq": _dialable(settings.publish, host)}


def describe_sink(settings: SinkSettings, host: str) -> dict[str, Any]:
    """The commands that start a first node, by where to run each, and what the outputs ask of a client."""

    def needs_key(bound: str) -> bool:
        return settings.require_keys or not Address.parse(bound).is_local

    # A key is for another machine, which cannot use this one's loopback address.
    address = _dialable(settings.listen, socket.gethostname() if is_loopback(host) else host)
    if needs_key(settings.listen):
        folder = ["--keys", str(settings.keys.absolute())] if settings.keys else []
        steps = {
            "On the sink, as its user": ["keys", "add", "door", "--address", address, *folder],
            "On the node, with door.key": ["node", "--key", "door.key", "--source", "0"],
        }
    else:
        sink = [] if address == NODES_ADDRESS else ["--sink", address]
        steps = {"On the sink's machine": ["node", "--name", "door", "--source", "0", *sink]}
    return {
        "first_node": {where: shlex.join(["upsight", *words]) for where, words in steps.items()},
        "subscribers_need_key": needs_key(settings.publish),
        "has_password": settings.password_file is not None,
    }


def _dialable(bound: str, host: str) -> str:
    machine = re.sub(r":\d+$", "", host)
    everywhere = r"(?<=^tcp://)(\*|0\.0\.0\.0|\[::\])(?=:)"
    return re.sub(everywhere, lambda _: machine, bound)
