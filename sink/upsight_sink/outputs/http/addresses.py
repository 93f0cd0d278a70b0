"""Where a stream can be had, for /api/streams and the console."""

import re
from urllib.parse import quote

from upsight_sink.outputs.rtsp import without_secrets
from upsight_sink.settings import SinkSettings


def output_addresses(settings: SinkSettings, name: str, host: str) -> dict[str, str]:
    """Paths on this server, and URLs. `host` is how the client has reached this machine."""
    path = f"/streams/{quote(name)}"
    outputs = {"ts": f"{path}.ts", "mjpeg": f"{path}.mjpg", "snapshot": f"{path}.jpg"}
    if pushed := settings.push_address(name):
        outputs["rtsp"] = without_secrets(pushed)
    machine = re.sub(r":\d+$", "", host)
    everywhere = r"(?<=^tcp://)(\*|0\.0\.0\.0|\[::\])(?=:)"
    return outputs | {"zeromq": re.sub(everywhere, lambda _: machine, settings.publish)}
