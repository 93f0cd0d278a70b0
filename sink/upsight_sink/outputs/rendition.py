"""One stream as video, encoded once for all who can take it at the same rate, and only while they do."""

import itertools
import time
from collections.abc import Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from upsight_common.frames import CodedFrame, Frame, Role
from upsight_common.media.adaptive import Budget
from upsight_common.media.packet import Codec
from upsight_common.transport.drops import USUAL_PERIOD, FrameQueue, Ledger, reason_for
from upsight_sink.loop import Loop
from upsight_sink.outputs.encoders import Encoders
from upsight_sink.outputs.output import Output
from upsight_sink.pipeline.handle import FrameHandle, VideoEncoders
from upsight_sink.statistics import Stream

KEY_SECONDS = 0.5
"""Between the key frames that consumers ask for."""
MOST_WAITING, MOST_WAITING_PIXELS = 4, 8_000_000
"""Frames come in bursts when the pool catches up, and so many may wait for a busy encoder."""

_numbers = itertools.count()


class Consumer(Protocol):
    def is_ready(self, stream: str, now: float) -> bool:
        """Whether it could send a frame on at once."""

    def budget(self, period: float, now: float) -> Budget: ...

    def deliver(self, frame: CodedFrame) -> bool:
        """False if it must have a key frame first."""


@dataclass(frozen=True)
class Form:
    """Consumers that agree in all this share an encoder."""

    stream: Stream
    codec: Codec
    raw: bool = False
    extras: tuple[Role, ...] = ()
    owner: Hashable = None
    """The consumer, if its link is too slow to share."""


def roles_to_send(frame: FrameHandle, extras: Sequence[Role]) -> Sequence[Role]:
    if not frame.treatment:
        return list(frame.packets)
    return ["enhanced", *(role for role in extras if role in frame.layouts)]


class VideoRendition:
    """Frames are dropped before the encoder for as long as no consumer is ready. It lives on the loop."""

    def __init__(self, loop: Loop, encoders: Encoders, form: Form, period: float) -> None:
        self._loop, self._encoders, self._form, self._number = loop, encoders, form, next(_numbers)
        dropped = form.stream.dropped
        self.consumers: list[Consumer] = []
        self._newest, self._failures = FrameQueue[FrameHandle](dropped), Ledger(dropped)
        self._newest.pace.period = period
        self._last_put: object = None
        self.is_busy = self._is_key_wanted = False
        self._last_key = 0.0

    def join(self, consumer: Consumer) -> None:
        self.consumers.append(consumer)
        self._is_key_wanted, self._last_key = True, 0.0

    def request_key(self) -> None:
        self._is_key_wanted = True

    def put(self, frame: FrameHandle) -> None:
        """Any consumer may bring a frame. It is encoded once."""
        if (capture := (frame.run, frame.sequence)) != self._last_put:
            self._last_put = capture
            now, pixels = time.monotonic(), sum(each.width * each.height for each in frame.layouts.values())
            if self.is_busy and self._ready(now):
                room = max(1, min(MOST_WAITING, MOST_WAITING_PIXELS // pixels))
                self._newest.append(frame, room, "overload", now)
            else:
                self._newest.append(frame, 1, "slow_downlink", now)
            self.encode_next()

    def encode_next(self) -> None:
        """Call it when a consumer may have become ready."""
        now = time.monotonic()
        self._newest.expire("slow_downlink", now)
        if self.is_busy or not self._newest:
            return
        if ready := self._ready(now):
            budget = min(
                (each.budget(self._newest.period, now) for each in ready), key=lambda own: own.bitrate
            )
            if key := self._is_key_wanted and now - self._last_key > KEY_SECONDS:
                self._is_key_wanted, self._last_key = False, now
            frame, self.is_busy = self._newest.take(), True
            roles = roles_to_send(frame, self._form.extras)
            work = partial(_encode, self._number, self._form.codec, roles, budget, key)
            self._loop.when_done(self._encoders.submit(frame, work), partial(self._deliver, frame))

    def _ready(self, now: float) -> list[Consumer]:
        return [each for each in self.consumers if each.is_ready(self._form.stream.name, now)]

    def _deliver(self, frame: FrameHandle, result: Future[CodedFrame]) -> None:
        self.is_busy = False
        if error := result.exception():
            self._failures.drop(frame, reason_for(error))
            self._is_key_wanted = True
        else:
            coded = self._failures.pass_on(CodedFrame(**frame.info(), packets=result.result().packets))
            now = time.monotonic()
            for consumer in self.consumers.copy():
                self._is_key_wanted |= not consumer.deliver(coded) and consumer.is_ready(frame.stream, now)
        self.encode_next()


class Renditions(Output):
    """Those that have a consumer."""

    def __init__(self, loop: Loop, encoders: Encoders) -> None:
        self._create = partial(VideoRendition, loop, encoders)
        self._renditions: dict[Form, VideoRendition] = {}

    def get(self, form: Form, period: float = USUAL_PERIOD) -> VideoRendition:
        """`period` is for a new one, whose encoder states a frame rate before it has seen two frames."""
        if form not in self._renditions:
            self._renditions[form] = self._create(form, period)
        return self._renditions[form]

    def serves(self, form: Form, consumer: Consumer) -> bool:
        return form in self._renditions and consumer in self._renditions[form].consumers

    def tick(self, now: float) -> None:
        self._renditions = {form: each for form, each in self._renditions.items() if each.consumers}


def _encode(
    number: int,
    codec: Codec,
    roles: Sequence[Role],
    budget: Budget,
    key: bool,
    frame: Frame,
    encoders: VideoEncoders,
) -> CodedFrame:
    encoder = encoders.get(number, codec)
    if key:
        encoder.request_key()
    return encoder.encode(
        replace(frame, tracks={role: frame.tracks[role].unshrunk() for role in roles}), budget
    )
