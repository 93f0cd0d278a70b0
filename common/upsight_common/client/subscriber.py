"""A consumer's end of the network."""

import asyncio
import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from upsight_common.errors import InputError, MalformedError, UpsightError
from upsight_common.frames import Frame, Reason
from upsight_common.limits import MAX_STREAMS, check_name
from upsight_common.logs import RateLimitedLog
from upsight_common.media.codecs import Codec, check_codec
from upsight_common.transport import wire
from upsight_common.transport.dialer import Client, Dialer
from upsight_common.transport.drops import Gate, Ledger, Slot, longest_waiting
from upsight_common.transport.session import Session
from upsight_common.transport.target import Target, read_key

log = logging.getLogger(__name__)


class ClosedError(UpsightError):
    """The subscriber was closed."""


class Subscriber:
    """Receives the newest frames of `streams`, or of all streams. It connects in the background.

    >>> with Subscriber("tcp://127.0.0.1:5552", "door") as frames:
    ...     for frame in frames:
    ...         print(frame.sequence, frame.image.shape)

    A reader that is slower than the camera skips frames and never falls behind. A sink on another
    machine needs `key`, the file that `upsight keys add --viewer` wrote. `raw` asks for the frames as
    the nodes sent them. `codec="lossless"` gives the sink's exact pixels; by default enhanced images
    come as JPEG, and others as the node encoded them.

    Under asyncio, use `async with`, `async for` and `receive_async`.
    """

    def __init__(
        self,
        address: str | None = None,
        *streams: str,
        key: str | Path | None = None,
        codec: Codec | None = None,
        raw: bool = False,
    ) -> None:
        hello = viewer_hello(streams, raw, codec)
        self.streams = hello.streams
        self.dropped = Counter[Reason]()
        """The frames that did not reach the reader, wherever they fell, by reason."""
        self._inbox = _Inbox(self.dropped)
        self._ledgers = defaultdict[str, Ledger](lambda: Ledger(self.dropped))
        self._warnings = RateLimitedLog(log)
        self._dialer = Dialer(Target.find("viewer", address, read_key(key), "NAME"), hello, self._inbox)
        self._dialer.start()

    @property
    def online(self) -> frozenset[str]:
        """Those of our streams that are delivering frames now. Empty while the sink is out of reach."""
        return self._inbox.online

    @property
    def problem(self) -> str | None:
        """Why there is no link to the sink; None while there is one."""
        return self._dialer.problem

    def receive(self, timeout: float | None = None) -> Frame:
        """The newest frame that has not been read. Raises TimeoutError, with the reason, if none comes."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while frame := self._inbox.take(None if deadline is None else deadline - time.monotonic()):
            if frame := self._settle(frame, _damage(frame)):
                return frame
        raise TimeoutError(f"no frame within {timeout} s: {self._why_none()}")

    async def receive_async(self, timeout: float | None = None) -> Frame:
        """As `receive`. It holds no thread while it waits, decodes off the loop, and may be cancelled."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while frame := await self._inbox.take_async(deadline):
            try:
                damage = await asyncio.to_thread(_damage, frame)
            except asyncio.CancelledError:
                self._drop(frame, "slow_reader")
                raise
            if frame := self._settle(frame, damage):
                return frame
        raise TimeoutError(f"no frame within {timeout} s: {self._why_none()}")

    def close(self) -> None:
        """Safe from any thread; it ends an iteration that is waiting."""
        self._inbox.close()
        self._dialer.close()

    def __iter__(self) -> Iterator[Frame]:
        """Waits through outages, and ends when the subscriber is closed."""
        try:
            while True:
                yield self.receive()
        except ClosedError:
            return

    def __enter__(self) -> "Subscriber":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aiter__(self) -> AsyncIterator[Frame]:
        with suppress(ClosedError):
            while True:
                yield await self.receive_async()

    async def __aenter__(self) -> "Subscriber":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.to_thread(self.close)

    def _settle(self, frame: Frame, damage: MalformedError | None) -> Frame | None:
        if damage is None:
            return self._ledgers[frame.stream].pass_on(frame)
        self._drop(frame, "malformed")
        self._warnings.warn(frame.stream, f"dropped a frame of {frame.stream}: {damage}")
        return None

    def _drop(self, frame: Frame, reason: Reason) -> None:
        with self._inbox.changed:
            self._ledgers[frame.stream].drop(frame, reason)

    def _why_none(self) -> str:
        if self.problem:
            return self.problem
        if self.online:
            return f"{', '.join(sorted(self.online))} is online, but has no new frame"
        return f"{', '.join(self.streams) or 'every stream'} is offline"


def viewer_hello(streams: Iterable[str], raw: bool, codec: Codec | None) -> wire.Hello:
    names = tuple(dict.fromkeys(map(check_name, streams)))
    if len(names) > MAX_STREAMS:
        raise InputError(f"a sink has at most {MAX_STREAMS} streams: name none to get them all")
    codec = None if codec is None else check_codec(codec)
    return wire.Hello(role="viewer", streams=names, raw=bool(raw), codec=codec)


def _damage(frame: Frame) -> MalformedError | None:
    """Decode the main image, so that reading `frame.image` can neither fail nor take time."""
    try:
        frame.pictures[frame.main_role].pixels()
    except MalformedError as error:
        return error
    return None


class _Inbox(Client):
    """The newest frame of each stream, between the link's thread and the reader's."""

    def __init__(self, dropped: Counter[Reason]) -> None:
        self.changed = threading.Condition()
        self.online = frozenset[str]()
        self._gates = defaultdict[str, Gate](lambda: Gate(dropped))
        self._slots = defaultdict[str, Slot](lambda: Slot(dropped))
        self._closed = False
        self._sleepers: set[Callable[[], object]] = set()

    def take(self, timeout: float | None) -> Frame | None:
        with self.changed:
            self.changed.wait_for(lambda: self._closed or any(self._slots.values()), timeout)
            if self._closed:
                raise ClosedError("the subscriber is closed")
            slot = longest_waiting(self._slots.values())
            return slot.take() if slot else None

    async def take_async(self, deadline: float | None) -> Frame | None:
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

    def close(self) -> None:
        with self.changed:
            self._closed = True
            self._notify()

    def _notify(self) -> None:
        self.changed.notify_all()
        for wake in self._sleepers.copy():
            with suppress(RuntimeError):  # Its event loop has been closed under it.
                wake()

    def disconnected(self) -> None:
        with self.changed:
            self.online = frozenset()
            for slot in self._slots.values():
                slot.clear("slow_reader")

    def received(self, message: wire.Message, session: Session) -> None:
        with self.changed:
            if isinstance(message, wire.Status):
                self.online = (
                    self.online | {message.stream} if message.online else self.online - {message.stream}
                )
            elif isinstance(message, Frame) and (
                frame := self._gates[message.stream].admit(message, session.is_late)
            ):
                self._slots[frame.stream].put(frame, "slow_reader", time.monotonic())
                self._notify()
