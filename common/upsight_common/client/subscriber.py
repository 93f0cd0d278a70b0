"""A consumer's end of the network."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from upsight_common.client.inbox import ClosedError, Inbox
from upsight_common.errors import InputError
from upsight_common.frames import Frame, Reason
from upsight_common.limits import MAX_STREAMS, check_name
from upsight_common.media.codecs import check_codec
from upsight_common.media.packet import VIDEO_CODECS, Codec
from upsight_common.transport import wire
from upsight_common.transport.dialer import Dialer
from upsight_common.transport.target import Target, read_key

Extra: TypeAlias = Literal["reference", "depth", "camera_matrix"]


class Subscriber:
    """Receives the newest frames of `streams`, or of all streams. It connects in the background.

    >>> with Subscriber("tcp://127.0.0.1:5552", "door") as frames:
    ...     for frame in frames:
    ...         print(frame.sequence, frame.image.shape)

    A reader that is slower than the camera skips frames and never falls behind. A sink on another
    machine needs `key`, the file that `upsight keys add --viewer` wrote. `raw` asks for the frames as
    the nodes sent them. `codec="lossless"` gives the sink's exact pixels, and `codec="h264"` suits a thin
    link; by default enhanced frames come as JPEG, and others as the node encoded them.

    `include` names the attributes that enhanced frames are to have besides `image`: `reference`, the one
    that it was paired with; `depth`, its node's or else the disparity that the sink found; and
    `camera_matrix`, from the rig's calibration. Each is None in a frame for which the sink has none.
    The disparity needs a rectified pair, and is a guess on plain surfaces. Frames keep their lens distortion.

    Under asyncio, use `async with`, `async for` and `receive_async`.
    """

    def __init__(
        self,
        address: str | None = None,
        *streams: str,
        key: str | Path | None = None,
        codec: Codec | None = None,
        raw: bool = False,
        include: Extra | Iterable[Extra] = (),
    ) -> None:
        hello = viewer_hello(streams, raw, codec, include)
        self.streams = hello.streams
        self.dropped = Counter[Reason]()
        """The frames that did not reach the reader, wherever they fell, by reason."""
        self._inbox = Inbox(self.dropped)
        self._dialer = Dialer(Target.find("viewer", address, read_key(key), "NAME"), hello, self._inbox)
        self._dialer.start()

    @property
    def online(self) -> frozenset[str]:
        """Those of our streams that are delivering frames now. Empty while the sink is out of reach."""
        return self._inbox.online

    @property
    def stream_problems(self) -> Mapping[str, str]:
        """By stream: why it is failing, dropping frames or unpaired, in the sink's words."""
        return self._inbox.problems

    @property
    def problem(self) -> str | None:
        """Why there is no link to the sink; None while there is one."""
        return self._dialer.problem

    def receive(self, timeout: float | None = None) -> Frame:
        """The newest frame that has not been read. Raises TimeoutError, with the reason, if none comes."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while frame := self._inbox.take(None if deadline is None else deadline - time.monotonic()):
            if ready := self._inbox.pass_on(frame, self._inbox.prepare(frame)):
                return ready
        raise TimeoutError(f"no frame within {timeout} s: {self._why_none()}")

    async def receive_async(self, timeout: float | None = None) -> Frame:
        """As `receive`. It holds no thread while it waits, decodes off the loop, and may be cancelled."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while frame := await self._inbox.take_async(deadline):
            try:
                outcome = await asyncio.to_thread(self._inbox.prepare, frame)
            except asyncio.CancelledError:
                self._inbox.drop(frame, "slow_reader")
                raise
            if ready := self._inbox.pass_on(frame, outcome):
                return ready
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

    def _why_none(self) -> str:
        if self.problem:
            return self.problem
        if problems := self.stream_problems:
            return "; ".join(f"{stream}: {problem}" for stream, problem in sorted(problems.items()))
        if self.online:
            return f"{', '.join(sorted(self.online))} is online, but has no new frame"
        return f"{', '.join(self.streams) or 'every stream'} is offline"


def viewer_hello(
    streams: Iterable[str], raw: bool, codec: Codec | None, include: Extra | Iterable[Extra] = ()
) -> wire.Hello:
    names = tuple(dict.fromkeys(map(check_name, streams)))
    if len(names) > MAX_STREAMS:
        raise InputError(f"a sink has at most {MAX_STREAMS} streams: name none to get them all")
    codec = None if codec is None else check_codec(codec)
    extras = tuple(dict.fromkeys([include] if isinstance(include, str) else include))
    if unknown := [extra for extra in extras if extra not in get_args(Extra)]:
        raise InputError(f"include takes {', '.join(get_args(Extra))}, not {unknown[0]!r:.40}")
    if extras and raw:
        raise InputError("include is for enhanced frames: a raw frame has all that its node sent")
    return wire.Hello(
        role="viewer", streams=names, raw=bool(raw), codec=codec, decodes=VIDEO_CODECS, include=extras
    )
