"""Sending a recording to a sink just as its nodes once did: the same bytes, at the same pace, in step."""

import logging
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace

from upsight_common.client.publisher import Publisher
from upsight_common.errors import MalformedError
from upsight_common.frames import CodedFrame, Role
from upsight_common.media import stills
from upsight_common.media.packet import Packet
from upsight_common.recording.reader import Recording
from upsight_node.pacer import Pacer
from upsight_node.settings import NodeSettings

log = logging.getLogger(__name__)

REMAKING = {"view", "shrink", "scale", "blur", "rate", "size", "low_size", "codec", "quality", "record"}
"""With any of these settings, a recording is treated as a video file."""
CONNECT_SECONDS = 5.0
MOST_LAG = 0.25
"""After a longer stall the replay goes on from where it is, rather than rush."""


def chosen_stream(recording: Recording, name: str | None) -> str:
    """A recording's only stream may go under any name. Of several, `name` picks one."""
    return recording.choose(name if len(recording.counts) > 1 else None, recording.counts, "--name")


class Replay:
    def __init__(self, recording: Recording, settings: NodeSettings, pacer: Pacer) -> None:
        self._recording, self._settings, self._pacer = recording, settings, pacer
        self._names: dict[str, str | None] = {stream: stream for stream in recording.counts}
        if settings.name or (settings.key and len(self._names) == 1):
            self._names = {chosen_stream(recording, settings.name): settings.name}

    def run(self) -> None:
        settings = self._settings
        with ExitStack() as stack:
            publishers = {
                stream: stack.enter_context(
                    Publisher(settings.sink, name, key=settings.key, bitrate=settings.bitrate)
                )
                for stream, name in self._names.items()
            }
            self._pacer.supervisor.ready()
            log.info("ready: replaying %s", ", ".join(each.name for each in publishers.values()))
            self._pacer.await_links(publishers.values(), CONNECT_SECONDS)
            period = 1 / self._recording.rate(min(self._names))
            while self._play(publishers) and settings.loop:
                self._pacer.sleep_until(time.monotonic() + period)
        log.info("stopped: %d frames replayed", sum(each.captured for each in publishers.values()))

    def _play(self, publishers: Mapping[str, Publisher]) -> bool:
        """Whether it sent something, and came to the end."""
        start, latest, has_sent = time.monotonic(), 0.0, False
        for recorded in self._recording.frames(publishers):
            try:
                frame = _as_a_node_sends_it(recorded)
            except MalformedError:
                continue
            latest = max(latest, frame.moment)
            if not self._pacer.sleep_until(start + latest):
                return False
            if (lag := time.monotonic() - start - latest) > MOST_LAG:
                start += lag
            # By the recorded moment, not the present one, so that the sink pairs the views as it did then.
            publishers[frame.stream].forward(frame, start + frame.moment)
            has_sent = True
        return has_sent


def _as_a_node_sends_it(frame: CodedFrame) -> CodedFrame:
    """Depth is compressed again. What is enhanced already goes as a reference, which the sink passes on."""
    packets: dict[Role, Packet] = {
        "high" if role == "enhanced" else role: stills.encode(stills.decode(packet), "lossless")
        if packet.layout.depth
        else packet
        for role, packet in frame.packets.items()
    }
    return replace(frame, packets=packets)
