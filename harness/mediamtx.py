"""A real RTSP server, on loopback, that speaks nothing else."""

import json

from harness.network import Network, Process
from upsight.demo.network import free_addresses


class MediaMtx:
    """Anyone may read. Only `user` may publish."""

    def __init__(self, network: Network, user: str, password: str) -> None:
        self._network, self._file = network, network.folder / "mediamtx.yml"
        self.place = free_addresses(1)[0].removeprefix("tcp://")
        others = "rtmp", "hls", "webrtc", "srt", "api", "metrics", "pprof", "playback"
        settings = dict.fromkeys(others, False) | {
            "rtspAddress": self.place,
            "rtspTransports": ["tcp"],
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "read"}]},
                {"user": user, "pass": password, "permissions": [{"action": "publish"}]},
            ],
            "paths": {"all_others": {}},
        }
        self._file.write_text(json.dumps(settings))

    def start(self) -> Process:
        return self._network.start("mediamtx", self._file, cwd=self._network.folder).wait_for("[RTSP]")
