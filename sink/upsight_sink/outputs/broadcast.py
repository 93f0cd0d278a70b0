"""Each stream as H.264 for players and recorders, on a clock that runs on through outages and restarts."""

import math
import random
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial

from upsight_common.frames import CodedFrame, Frame, FrameInfo, Role, main_role
from upsight_common.media.adaptive import AdaptiveEncoder, Budget
from upsight_common.media.codecs import FINEST_QP
from upsight_common.media.ffmpeg import coded_colour
from upsight_common.media.frame import Layout, VideoFrame
from upsight_common.media.mux import TimedPacket
from upsight_common.media.packet import Packet
from upsight_common.transport.drops import FrameQueue
from upsight_sink.loop import Loop
from upsight_sink.outputs.card import card
from upsight_sink.outputs.encoders import Encoders
from upsight_sink.outputs.output import Output
from upsight_sink.outputs.player import Player
from upsight_sink.outputs.rendition import Form, Renditions, VideoRendition
from upsight_sink.pipeline.handle import FrameHandle, VideoEncoders
from upsight_sink.settings import SinkSettings
from upsight_sink.statistics import Statistics, Stream

KEY_INTERVAL = 2.0
"""Seconds. Recorders cut their segments at key frames, and an RTSP server's new clients begin at one."""
KEY_SHARE = 0.4
"""Of the bitrate."""
FULL_HD_BITRATE = 4e6
"""Half of this would lose most of what restoring gains on a busy scene."""
FILL_SECONDS, CARD_SECONDS, START_SECONDS = 2.0, 1.0, 0.4
"""The longest silence while online, while offline, and for a new player. Frigate hangs up after 5 s."""
LEAST_STEP = 0.002
MOST_LATENCY = 10.0
"""A capture time that is older, or lies ahead, is on a clock of its own, as a replayed data set's are."""

_UNKNOWN = Layout(640, 480, "yuv420p")


@dataclass(eq=False)
class _Source:
    """What is known of a stream even while nobody watches it."""

    newest: FrameQueue[FrameHandle] = field(default_factory=FrameQueue)
    layout: Layout = _UNKNOWN


class Broadcasts(Output):
    def __init__(
        self,
        loop: Loop,
        encoders: Encoders,
        renditions: Renditions,
        statistics: Statistics,
        settings: SinkSettings,
    ) -> None:
        self._loop, self._streams, self._settings = loop, statistics.streams, settings
        self._create = partial(_Broadcast, loop, encoders, renditions)
        self._sources: dict[str, _Source] = {}
        self._broadcasts: dict[str, _Broadcast] = {}

    @contextmanager
    def playing(self, player: Player) -> Iterator[None]:
        """Safe from any thread."""
        self._loop.call_soon(partial(self._add, player))
        try:
            yield
        finally:
            self._loop.call_soon(partial(self._remove, player))

    def wants(self, stream: str) -> bool:
        return stream in self._broadcasts

    def unwatched(self, frame: FrameInfo, layouts: Mapping[Role, Layout]) -> None:
        source = self._source(frame.stream)
        source.newest.clear("other")
        source.newest.pace.note(time.monotonic())
        source.layout = layouts["enhanced"]

    def finished(self, frame: FrameHandle) -> None:
        if stream := self._streams.get(frame.stream):
            source = self._source(stream.name)
            source.newest.put(frame, "other", time.monotonic())
            source.layout = frame.layouts[main_role(frame.layouts)]
            if broadcast := self._broadcasts.get(stream.name):
                broadcast.put(stream, frame)

    def changed(self, stream: Stream) -> None:
        if (stream.failure or not stream.online) and stream.name in self._sources:
            self._sources[stream.name].newest.clear("other")

    def tick(self, now: float) -> None:
        for name in self._sources.keys() - self._streams.keys() - self._broadcasts.keys():
            del self._sources[name]
        for name, broadcast in self._broadcasts.items():
            broadcast.fill_silence(self._streams.get(name), now)

    def _source(self, name: str) -> _Source:
        return self._sources.get(name) or self._sources.setdefault(name, _Source())

    def _add(self, player: Player) -> None:
        name = player.stream
        if name not in self._broadcasts:
            bitrate = self._settings.for_stream(name).output_bitrate or self._settings.output_bitrate
            self._broadcasts[name] = self._create(self._source(name), bitrate)
        self._broadcasts[name].add(player)

    def _remove(self, player: Player) -> None:
        broadcast = self._broadcasts[player.stream]
        broadcast.players.remove(player)
        if not broadcast.players:
            self._broadcasts.pop(player.stream).follow(None)


class _Broadcast:
    """To the shared rendition, all of a stream's players are one consumer, which never holds it up."""

    def __init__(
        self, loop: Loop, encoders: Encoders, renditions: Renditions, source: _Source, bitrate: float | None
    ) -> None:
        self._loop, self._encoders, self._renditions = loop, encoders, renditions
        self._source, self._bitrate = source, bitrate
        self.players: list[Player] = []
        self._stream: Stream | None = None
        self._rendition: VideoRendition | None = None
        self._is_in_step = False
        """Whether the players have had the rendition's last packet."""
        self._sent, self._latency, self._shift = time.monotonic(), 0.0, 0.0
        self._time = self._key_due = -math.inf
        self._filler: tuple[object, Future[list[Packet]]] | None = None
        self._filling = Future[list[Packet]]()
        """The last filler to be encoded, even if a frame has made it needless."""
        self._filling.set_result([])

    def add(self, player: Player) -> None:
        self.players.append(player)
        if self._rendition:
            self._rendition.request_key()

    def follow(self, rendition: VideoRendition | None) -> None:
        if rendition is not self._rendition:
            if self._rendition:
                self._rendition.consumers.remove(self)
            if rendition:
                rendition.join(self)
            self._rendition, self._is_in_step = rendition, False

    def put(self, stream: Stream, frame: FrameHandle) -> None:
        self._stream, self._filler = stream, None
        self.follow(rendition := self._renditions.get(Form(stream, "h264"), self._source.newest.period))
        rendition.put(frame)

    def is_ready(self, stream: str, now: float) -> bool:
        return True

    def budget(self, period: float, now: float) -> Budget:
        width, height = self._source.layout.full_size
        # A larger frame needs fewer bits for each pixel.
        bitrate = self._bitrate or FULL_HD_BITRATE * (width * height / (1920 * 1080)) ** 0.75
        return Budget((1 - KEY_SHARE) * bitrate, KEY_SHARE * bitrate * KEY_INTERVAL, period, is_quick=True)

    def deliver(self, frame: CodedFrame) -> bool:
        packet, now = frame.packets[main_role(frame.packets)], time.monotonic()
        if not (self._is_in_step or packet.key):
            return False
        if not -1 < now - frame.moment - self._shift < MOST_LATENCY:
            self._shift = now - frame.moment - self._latency
        self._is_in_step, self._latency = True, now - frame.moment - self._shift
        self._send(packet, now)
        return self._time + 1.5 * self._source.newest.period < self._key_due

    def fill_silence(self, stream: Stream | None, now: float) -> None:
        """With the last frame while the stream is online, and otherwise with a card."""
        newest = self._source.newest
        has_new_player = not all(player.has_started for player in self.players)
        text = (
            "failing" if stream and stream.failure else "waiting" if stream and stream.online else "offline"
        )
        patience = START_SECONDS if has_new_player else FILL_SECONDS if newest else CARD_SECONDS
        # A stream that nobody was watching has no frame yet, but will have in a moment.
        if now - self._sent < (FILL_SECONDS if text == "waiting" and not newest else patience):
            return
        shown = newest.peek() if newest else text
        if self._filler and self._filler[0] == shown:
            if self._filler[1].done():
                self._fill(self._filler[1])
            return
        # Encoders that are behind must not be given more to do.
        if not self._filling.done() or (newest and self._rendition and self._rendition.is_busy):
            return
        budget = self.budget(newest.period, now)
        if newest:
            packets = self._encoders.submit(newest.peek(), partial(_encode_frame, budget))
        else:
            packets = self._encoders.run(partial(_encode_card, text, self._source.layout, budget))
        self._filler, self._filling = (shown, packets), packets
        self._loop.when_done(packets, self._fill)

    def _fill(self, packets: Future[list[Packet]]) -> None:
        if not (self._filler and self._filler[1] is packets):
            return  # A frame has come meanwhile.
        if packets.exception():
            self._source.newest.clear("other")  # Its worker is gone, so a card must do.
            return
        self._is_in_step = False
        if self._rendition:
            self._rendition.request_key()
        packets.result().reverse()
        self._send(packets.result()[0], time.monotonic())

    def _send(self, packet: Packet, now: float) -> None:
        self._sent, self._time = now, max(now - self._latency, self._time + LEAST_STEP)
        if packet.key:
            # A recorder joins all streams at once. Their key frames, which are slow, must not stay in step.
            is_start = not all(player.has_started for player in self.players)
            self._key_due = self._time + KEY_INTERVAL * (random.uniform(0.5, 1) if is_start else 1)
        timed = TimedPacket(packet.data, packet.key, packet.layout.size, self._time)
        dropped = sum(player.put(timed) for player in self.players)
        if dropped and self._stream:
            self._stream.dropped["slow_downlink"] += dropped


def _encode_frame(budget: Budget, frame: Frame, encoders: VideoEncoders) -> list[Packet]:
    return _key_frames(frame.tracks[main_role(frame.tracks)].unshrunk(), budget)


def _encode_card(text: str, layout: Layout, budget: Budget) -> list[Packet]:
    """In the stream's size and colour, since a change of either restarts a player's decoder."""
    image = card(text, *layout.full_size).with_layout(aspect=layout.aspect)
    return _key_frames(image.to_planar(coded_colour(layout)), budget)


def _key_frames(image: VideoFrame, budget: Budget) -> list[Packet]:
    """Two, to be sent in turn: H.264 forbids the same one twice in a row."""
    with closing(AdaptiveEncoder("h264", FINEST_QP, may_shrink=False)) as encoder:
        first, encoder.key_wanted = encoder.encode(image, budget), True
        return [first, encoder.encode(image, budget)]
