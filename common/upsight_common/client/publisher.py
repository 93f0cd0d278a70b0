"""A camera's end of the network."""

import atexit
import secrets
import threading
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from upsight_common.degradation import SCALES
from upsight_common.errors import InputError, UpsightError
from upsight_common.frames import Frame, Picture, Reason, Role
from upsight_common.geometry.depth import Depth, DepthUnit
from upsight_common.images import Image, check_image
from upsight_common.limits import check_name
from upsight_common.media.codecs import HIGH_JPEG, LOW_JPEG, Codec, Jpeg, check_codec
from upsight_common.transport import wire
from upsight_common.transport.dialer import Client, Dialer
from upsight_common.transport.drops import Slot
from upsight_common.transport.session import Session
from upsight_common.transport.target import Target, read_key

FAREWELL_SECONDS = 0.5


class Publisher:
    """Sends one camera's frames to a sink. It connects, and reconnects, in the background.

    >>> with Publisher("tcp://127.0.0.1:5551", name="door") as camera:
    ...     camera.send(image)

    A sink on another machine needs `key`, the file that `upsight keys add` wrote; that file also
    supplies `address` and `name` if they are left out. `codec` is `jpeg`, `lossless`, `png` or `raw`;
    depth always travels without loss. `blur` declares the LR frame's blur, in pixels of an image
    `scale` times as large.
    """

    def __init__(
        self,
        address: str | None = None,
        name: str | None = None,
        *,
        key: str | Path | None = None,
        codec: Codec = "jpeg",
        quality: int | None = None,
        blur: float | None = None,
        scale: int | None = None,
        depth_unit: DepthUnit | None = None,
        depth_range: tuple[float, float] | None = None,
    ) -> None:
        pass_key = read_key(key)
        if name is None and not (pass_key and pass_key.streams):
            raise InputError('the stream needs a name, as in --name door or name="door"')
        self.name = check_name(pass_key.streams[0] if name is None and pass_key else name or "")
        check_codec(codec)
        if quality is not None and quality not in range(1, 101):
            raise InputError(f"quality must be a whole number from 1 to 100, not {quality!r}")
        if blur is not None and not 0 <= blur <= 100:
            raise InputError(f"blur must lie between 0 and 100 pixels, not {blur!r}")
        if scale is not None and scale not in SCALES:
            raise InputError(f"scale must be 2, 3 or 4, not {scale!r}")
        self._codec = codec
        self._low_jpeg, self._high_jpeg = (
            replace(jpeg, quality=int(quality or jpeg.quality)) for jpeg in (LOW_JPEG, HIGH_JPEG)
        )
        self._blur, self._scale = blur and float(blur), scale and int(scale)
        self._depth_unit, self._depth_range = depth_unit, depth_range
        self._run = secrets.token_hex(8)
        self.captured = 0
        self.dropped = Counter[Reason]()
        """The frames that never left, by reason."""
        self._outbox = _Outbox(self.dropped)
        self._closed = False
        hello = wire.Hello(role="node", streams=(self.name,), run=self._run)
        self._dialer = Dialer(Target.find("node", address, pass_key, self.name), hello, self._outbox)
        self._dialer.start()
        atexit.register(self.close)  # A thread that is still encoding when Python exits aborts the process.

    @property
    def problem(self) -> str | None:
        """Why there is no link to the sink; None while there is one."""
        return self._dialer.problem

    def send(
        self,
        low: Image | None,
        reference: Image | None = None,
        depth: Image | Depth | None = None,
        captured_at: float | None = None,
        *,
        reference_depth: Image | Depth | None = None,
        copy: bool = True,
    ) -> int:
        """Hand over one exposure and return its sequence number. It never waits for the network.

        `low` is enhanced; `reference` is a reference. With `low` None, the stream is a reference for
        other streams, and `depth` is the reference's. The arrays are copied, so they may be reused;
        `copy=False` spares that for images that will never change. A frame that is still waiting
        when the next one comes is dropped.
        """
        if self._closed:
            raise UpsightError("the publisher is closed")
        now, wall = time.monotonic(), time.time()
        captured_at = wall if captured_at is None else _unix_seconds(captured_at)
        if low is None and reference is None:
            raise InputError("a frame needs an image: give low, reference or both")
        if low is None and reference_depth is None:
            depth, reference_depth = None, depth
        pictures: dict[Role, Picture] = {}
        if low is not None:
            pictures["low"] = self._picture(low, "the image", self._low_jpeg, copy)
        if reference is not None:
            pictures["high"] = self._picture(reference, "the reference", self._high_jpeg, copy)
        if depth is not None:
            pictures["low_depth"] = self._depth(depth)
        if reference_depth is not None:
            pictures["high_depth"] = self._depth(reference_depth)
        return self._post(captured_at, now - (wall - captured_at), pictures, self._blur, self._scale)

    def forward(self, frame: Frame, moment: float) -> int:
        """Send a raw frame's images again as they are, as if captured at `moment` of `time.monotonic`."""
        captured_at = time.time() - (time.monotonic() - moment)
        return self._post(captured_at, moment, frame.pictures, frame.blur, frame.scale)

    def close(self) -> None:
        """Give the last frame a moment to arrive, and hang up."""
        self._closed = True
        atexit.unregister(self.close)
        with self._outbox.changed:
            self._outbox.changed.wait_for(self._outbox.is_delivered, FAREWELL_SECONDS)
        self._dialer.close()
        self._outbox.abandon()

    def __enter__(self) -> "Publisher":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _post(
        self,
        captured_at: float,
        moment: float,
        pictures: Mapping[Role, Picture],
        blur: float | None,
        scale: int | None,
    ) -> int:
        with self._outbox.changed:
            sequence, self.captured = self.captured, self.captured + 1
            self._outbox.put(
                Frame(self.name, self._run, sequence, captured_at, moment, pictures, blur, scale)
            )
        self._dialer.wake()
        return sequence

    def _picture(self, image: Image, role: str, jpeg: Jpeg, copy: bool) -> Picture:
        pixels = check_image(image, role)
        return Picture.of(pixels.copy() if copy else pixels, self._codec, jpeg)

    def _depth(self, depth: Image | Depth) -> Picture:
        return Picture.of_depth(Depth.of(depth, self._depth_unit, self._depth_range))


def _unix_seconds(captured_at: float) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if abs(seconds := float(captured_at)) < 1e11:  # Milliseconds lie beyond.
            return seconds
    raise InputError(
        f"captured_at must be in Unix seconds, as from time.time() or a datetime's timestamp(), "
        f"not {captured_at!r:.80}"
    )


class _Outbox(Client):
    """The newest frame, between the camera's thread and the link's. Only a frame that leaves is encoded."""

    def __init__(self, dropped: Counter[Reason]) -> None:
        self.changed = threading.Condition()
        self._slot = Slot(dropped)
        self._session: Session | None = None
        self._unconfirmed = False

    def put(self, frame: Frame) -> None:
        self._slot.put(frame, "slow_uplink" if self._session else "node_offline", time.monotonic())

    def is_delivered(self) -> bool:
        return not (self._slot or self._unconfirmed)

    def abandon(self) -> None:
        with self.changed:
            self._slot.clear("node_offline")

    def connected(self, session: Session) -> None:
        with self.changed:
            self._session = session
            self._slot.expire("node_offline", time.monotonic())

    def disconnected(self) -> None:
        with self.changed:
            self._session, self._unconfirmed = None, False

    def received(self, message: wire.Message, session: Session) -> None:
        with self.changed:
            self._unconfirmed = session.in_flight > 0
            self.changed.notify_all()

    def next_frame(self) -> Frame | None:
        with self.changed:
            self._unconfirmed |= bool(self._slot)
            return self._slot.take() if self._slot else None
