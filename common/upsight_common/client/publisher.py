"""A camera's end of the network."""

import atexit
import os
import secrets
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from upsight_common.client.outbox import Outbox
from upsight_common.errors import InputError, UpsightError
from upsight_common.frames import CodedFrame, Frame, FrameInfo, Reason, Role
from upsight_common.geometry.depth import Depth, DepthUnit
from upsight_common.images import Image, check_image
from upsight_common.limits import check_name, check_size
from upsight_common.media import stills
from upsight_common.media.codecs import FrameEncoder, check_codec
from upsight_common.media.frame import VideoFrame
from upsight_common.media.packet import Codec, Packet
from upsight_common.transport import wire
from upsight_common.transport.congestion import read_bitrate
from upsight_common.transport.dialer import Dialer
from upsight_common.transport.target import Target, read_key

FAREWELL_SECONDS, OFFLINE_FAREWELL_SECONDS = 3.0, 0.5

_FORKED = "this publisher belongs to the parent process: make a new one after a fork"


class Publisher:
    """Sends one camera's frames to a sink. It connects, and reconnects, in the background.

    >>> with Publisher("tcp://127.0.0.1:5551", name="door") as camera:
    ...     camera.send(image)

    A sink on another machine needs `key`, the file that `upsight keys add` wrote; that file also
    supplies `address` and `name` if they are left out.

    `codec` is `h264`, `h265`, `jpeg`, `lossless`, `png` or `raw`; depth always travels without loss. Video
    adapts its bitrate and its size to the link. `bitrate` is a ceiling on all that is sent, in bits a second.
    `quality` is JPEG's, and chooses that codec. The sink delivers the camera's size times `scale`. `blur`
    declares the camera's blur, in pixels of that size.
    """

    def __init__(
        self,
        address: str | None = None,
        name: str | None = None,
        *,
        key: str | Path | None = None,
        codec: Codec | None = None,
        bitrate: float | str | None = None,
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
        codec = check_codec(("h264" if quality is None else "jpeg") if codec is None else codec)
        ceiling = None if bitrate is None else read_bitrate(bitrate)
        if quality is not None and quality not in range(1, 101):
            raise InputError(f"quality must be a whole number from 1 to 100, not {quality!r}")
        if blur is not None and not 0 <= blur <= 100:
            raise InputError(f"blur must lie between 0 and 100 pixels, not {blur!r}")
        if scale is not None and scale not in (1, 2, 3, 4):
            raise InputError(f"scale must be 1, 2, 3 or 4, not {scale!r}")
        self._blur, self._scale = blur and float(blur), scale and int(scale)
        self._depth_unit, self._depth_range = depth_unit, depth_range
        self._run = secrets.token_hex(8)
        self.captured, self._last_captured_at = 0, 0.0
        self.dropped = Counter[Reason]()
        """The frames that never left, by reason."""
        encoder = FrameEncoder(codec, quality and int(quality), may_shrink=True)
        if quality and encoder.is_video:
            raise InputError(f"quality is for JPEG: give {codec} a bitrate, or leave both to the link")
        self._outbox, self._numbering = Outbox(encoder, self.dropped), threading.Lock()
        self._closed, self._process = False, os.getpid()
        hello = wire.Hello(role="node", streams=(self.name,), run=self._run)
        self._dialer = Dialer(Target.find("node", address, pass_key, self.name), hello, self._outbox, ceiling)
        self._dialer.start()
        atexit.register(self.close)  # A thread that is still encoding when Python exits aborts the process.

    @property
    def problem(self) -> str | None:
        """Why there is no link to the sink; None while there is one."""
        return _FORKED if os.getpid() != self._process else self._dialer.problem

    @property
    def stream_problem(self) -> str | None:
        """Why the sink cannot restore this stream as it should, in the sink's words; None if it can."""
        return self._outbox.stream_problem

    def send(
        self,
        low: Image | VideoFrame | Packet | None,
        reference: Image | VideoFrame | Packet | None = None,
        depth: Image | Depth | None = None,
        captured_at: float | None = None,
        *,
        reference_depth: Image | Depth | None = None,
        copy: bool = True,
    ) -> int:
        """Hand over one capture and return its sequence number. It never waits for the network.

        `low` is enhanced; `reference` lends it detail. With `low` None, the stream is a reference for
        other streams, and `depth` is the reference's. The arrays are copied, so they may be reused;
        `copy=False` spares that for images that will never change. A frame that is still waiting
        when the next one comes is dropped.
        """
        now, wall = time.monotonic(), time.time()
        captured_at = wall if captured_at is None else _unix_seconds(captured_at)
        if low is None and reference is None:
            raise InputError("a frame needs an image: give low, reference or both")
        if low is None and reference_depth is None:
            depth, reference_depth = None, depth
        images: dict[Role, Image | VideoFrame | Packet | None] = {"low": low, "high": reference}
        maps: dict[Role, Image | Depth | None] = {"low_depth": depth, "high_depth": reference_depth}
        packets = {role: image for role, image in images.items() if isinstance(image, Packet)}
        tracks = {
            role: _frame_of(image, "the image" if role == "low" else "the reference", copy)
            for role, image in images.items()
            if image is not None and not isinstance(image, Packet)
        }
        tracks |= {
            role: VideoFrame.of_depth(Depth.of(values, self._depth_unit, self._depth_range))
            for role, values in maps.items()
            if values is not None
        }
        for track in tracks.values():
            check_size(*track.layout.size)
        info = FrameInfo(
            self.name,
            self._run,
            0,
            captured_at,
            now - (wall - captured_at),
            blur=self._blur,
            scale=self._scale,
        )
        if not packets:
            return self._post(Frame(**info.info(), tracks=tracks))
        packets |= {role: stills.encode(track, "lossless") for role, track in tracks.items()}
        return self._post(CodedFrame(**info.info(), packets=packets))

    def send_snapshot(self, image: Image | VideoFrame | Packet, captured_at: float | None = None) -> None:
        """Hand over the full-size version of the frame just sent. The following frames draw on it.

        For one that was taken apart from the stream, `captured_at` is the earliest that it can be from.
        It goes as JPEG, in the time that frames leave on the link. Meanwhile, others are dropped.
        """
        self._check_open()
        snapshot = image if isinstance(image, Packet) else _frame_of(image, "the snapshot", copy=True)
        check_size(*snapshot.layout.size)
        self._outbox.snapshots.put(
            snapshot, self._last_captured_at if captured_at is None else _unix_seconds(captured_at)
        )

    def forward(self, frame: CodedFrame, moment: float) -> int:
        """Send a raw frame's packets again, as if captured at `moment` of `time.monotonic`."""
        captured_at = time.time() - (time.monotonic() - moment)
        sent = CodedFrame(self.name, self._run, 0, captured_at, moment, frame.packets)
        return self._post(replace(sent, blur=frame.blur, scale=frame.scale))

    def count_missed(self, count: int) -> None:
        """The camera made so many frames that were never read. They take their sequence numbers."""
        with self._numbering:
            for sequence in range(self.captured, self.captured + count):
                self._outbox.skip(FrameInfo(self.name, self._run, sequence, 0, 0), "slow_node")
            self.captured += count

    def close(self) -> None:
        """Give the last frame a moment to arrive, and hang up."""
        self._closed = True
        atexit.unregister(self.close)
        if os.getpid() != self._process:
            return
        with self._outbox.changed:
            seconds = OFFLINE_FAREWELL_SECONDS if self.problem else FAREWELL_SECONDS
            self._outbox.changed.wait_for(self._outbox.is_delivered, seconds)
        self._dialer.close()
        self._outbox.close()

    def __enter__(self) -> "Publisher":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if os.getpid() != self._process:
            raise UpsightError(_FORKED)
        if self._closed:
            raise UpsightError("the publisher is closed")

    def _post(self, frame: Frame | CodedFrame) -> int:
        self._check_open()
        with self._numbering:
            sequence, self.captured = self.captured, self.captured + 1
            self._last_captured_at = frame.captured_at
            self._outbox.put(replace(frame, sequence=sequence))
        self._dialer.wake()
        return sequence


def _frame_of(image: Image | VideoFrame, role: str, copy: bool) -> VideoFrame:
    if isinstance(image, VideoFrame):
        return image
    pixels = check_image(image, role)
    return VideoFrame.of(pixels.copy() if copy else pixels)


def _unix_seconds(captured_at: float) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if abs(seconds := float(captured_at)) < 1e11:  # Milliseconds lie beyond.
            return seconds
    raise InputError(
        f"captured_at must be in Unix seconds, as from time.time() or a datetime's timestamp(), "
        f"not {captured_at!r:.80}"
    )
