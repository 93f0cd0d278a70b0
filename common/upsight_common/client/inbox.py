"""The newest frame of each stream, between a link's thread and its reader's."""

import asyncio
import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from upsight_common.errors import MalformedError, NoKeyFrameError, UpsightError
from upsight_common.frames import CodedFrame, Frame, Reason, main_role
from upsight_common.limits import MAX_STREAMS
from upsight_common.logs import RateLimitedLog
from upsight_common.media.codecs import FrameDecoder
from upsight_common.transport import wire
from upsight_common.transport.dialer import Client
from upsight_common.transport.drops import FrameQueue, Gate, Ledger, longest_waiting, reason_for
from upsight_common.transport.session import Session

log = logging.getLogger(__name__)

FORGET_SECONDS = 60.0


class ClosedError(UpsightError):
    """The subscriber was closed."""


class _Stream:
    def __init__(self, dropped: Counter[Reason]) -> None:
        self.gate, self.decoder = Gate(dropped), FrameDecoder()
        self.newest = FrameQueue[Frame | CodedFrame](dropped)
        self.before, self.after = Ledger(dropped), Ledger(dropped)
        """Of the link's thread, and of the reader's."""


class Inbox(Client):
    """Video is decoded as it comes, since every frame is needed for the next; a still only if it is read."""

    def __init__(self, dropped: Counter[Reason]) -> None:
        self.online = frozenset[str]()
        self.problems: dict[str, str] = {}
        self._changed = threading.Condition()
        self._streams = defaultdict[str, _Stream](partial(_Stream, dropped))
        self._keys_wanted: set[str] = set()
        self._offline_since: dict[str, float] = {}
        self._closed = False
        self._sleepers: set[Callable[[], object]] = set()
        self._warnings = RateLimitedLog(log)

    def take(self, timeout: float | None) -> Frame | CodedFrame | None:
        """`prepare` it, and then `pass_on` or `drop` it."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._next() is not None, timeout)
            if self._closed:
                raise ClosedError("the subscriber is closed")
            return queue.take() if (queue := self._next()) else None

    async def take_async(self, deadline: float | None) -> Frame | CodedFrame | None:
        news = asyncio.Event()
        wake = partial(asyncio.get_running_loop().call_soon_threadsafe, news.set)
        self._sleepers.add(wake)
        try:
            while not (frame := self.take(0)):
                await asyncio.wait_for(news.wait(), None if deadline is None else deadline - time.monotonic())
                news.clear()
            return frame
        except asyncio.TimeoutError:
            return None
        finally:
            self._sleepers.remove(wake)

    @staticmethod
    def prepare(frame: Frame | CodedFrame) -> Frame | MalformedError:
        """The slow part, on any thread: after it, reading `frame.image` can neither fail nor take time."""
        try:
            ready = FrameDecoder().decode(frame) if isinstance(frame, CodedFrame) else frame
        except MalformedError as error:
            return error
        role = main_role(ready.tracks)
        return replace(ready, tracks={**ready.tracks, role: ready.tracks[role].unshrunk().to_packed()})

    def pass_on(self, frame: Frame | CodedFrame, prepared: Frame | MalformedError) -> Frame | None:
        with self._changed:
            ledger = self._streams[frame.stream].after
            if isinstance(prepared, Frame):
                return ledger.pass_on(prepared)
            self._reject(ledger, frame, prepared)
            return None

    def drop(self, frame: Frame | CodedFrame, reason: Reason) -> None:
        with self._changed:
            self._streams[frame.stream].after.drop(frame, reason)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._notify()

    def disconnected(self) -> None:
        with self._changed:
            self.online, self.problems = frozenset(), {}
            for stream in self._streams.values():
                stream.newest.clear("slow_reader")
                stream.decoder = FrameDecoder()

    def received(self, message: wire.Message, session: Session) -> None:
        if isinstance(message, wire.Status):
            self._follow(message)
        elif isinstance(message, CodedFrame):
            self._admit(message, session.is_late)
        else:
            self._let_go(session.heard)

    def next_message(self, session: Session) -> wire.Message | None:
        return wire.KeyRequest(stream=self._keys_wanted.pop()) if self._keys_wanted else None

    def _follow(self, status: wire.Status) -> None:
        name = status.stream
        self.online = self.online | {name} if status.online else self.online - {name}
        others = {stream: problem for stream, problem in self.problems.items() if stream != name}
        self.problems = others | {name: status.problem} if status.problem else others
        if not status.online:
            self._offline_since[name] = time.monotonic()

    def _let_go(self, now: float) -> None:
        """Of the streams that have gone, whose decoders hold several frames each."""
        for name in [name for name, since in self._offline_since.items() if now - since > FORGET_SECONDS]:
            del self._offline_since[name]
            with self._changed:
                if name not in self.online and name in self._streams:
                    self._streams[name].decoder = FrameDecoder()
                    if len(self._streams) > MAX_STREAMS:
                        del self._streams[name]

    def _admit(self, message: CodedFrame, is_late: bool) -> None:
        with self._changed:
            stream = self._streams[message.stream]
            if not (coded := stream.gate.admit(message)):
                return
        try:
            frame = stream.decoder.decode(coded) if coded.is_video else coded
        except MalformedError as error:
            self._keys_wanted.add(coded.stream)
            with self._changed:
                self._reject(stream.before, coded, error)
            return
        with self._changed:
            if timely := stream.before.admit(frame, is_late):
                stream.newest.put(timely, "slow_reader", time.monotonic())
                self._notify()

    def _reject(self, ledger: Ledger, frame: Frame | CodedFrame, error: MalformedError) -> None:
        ledger.drop(frame, reason_for(error))
        if not isinstance(error, NoKeyFrameError):
            self._warnings.warn(frame.stream, f"dropped a frame of {frame.stream}: {error}")

    def _next(self) -> FrameQueue[Frame | CodedFrame] | None:
        return longest_waiting(stream.newest for stream in self._streams.values())

    def _notify(self) -> None:
        self._changed.notify_all()
        for wake in self._sleepers.copy():
            with suppress(RuntimeError):  # Its event loop has been closed under it.
                wake()
