"""What stands between this machine's camera and the sink."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from upsight_common.errors import UpsightError
from upsight_common.logs import redact
from upsight_common.media.packet import Packet
from upsight_common.transport.probe import probe
from upsight_common.transport.target import read_key
from upsight_node.pacer import POLL_SECONDS
from upsight_node.settings import NodeSettings
from upsight_node.sources import Capture, Source, SourceError, open_source
from upsight_node.sources.inventory import attached_cameras
from upsight_node.sources.live import STALL_SECONDS

FRAME_SECONDS, KEY_FRAME_SECONDS = 12.0, 60.0
SETTLING_SECONDS = MEASURING_SECONDS = 1.0
WORST_CLOCK_SECONDS = 0.5
WORST_ROUND_TRIP = 0.1


@dataclass(frozen=True)
class Finding:
    verdict: Literal["ok", "note", "mend"]
    topic: str
    text: str


def check_cameras() -> Iterator[Finding]:
    cameras = attached_cameras()
    for source, model in cameras:
        yield Finding("ok", "camera", f"--source {source}  ({model})")
    if not cameras:
        yield Finding("note", "camera", "none found; files and rtsp:// or http:// cameras need none")


def check_source(settings: NodeSettings) -> Finding:
    name = redact(settings.source)
    try:
        with open_source(settings.source, settings.source_options) as source:
            capture = _first_capture(source, name)
            rate = _measure_rate(source) if source.live else source.rate
    except UpsightError as error:
        return Finding("mend", "source", str(error))
    if settings.low_size and capture.low is None:
        return Finding(
            "mend",
            "source",
            f"{name} makes no low-resolution frame of its own: use shrink in place of low_size",
        )
    facts = [f"{name} gives {capture.frame.layout.width}x{capture.frame.layout.height}"]
    facts += [f"{rate:.1f} frames a second"] if rate else []
    facts += [f"{capture.frame.codec} that needs no decoding"] if isinstance(capture.frame, Packet) else []
    facts += [f"depth in {capture.depth.unit}"] if capture.depth else []
    return Finding("ok", "source", ", ".join(facts))


def _first_capture(source: Source, name: str) -> Capture:
    started = time.monotonic()
    while not source.problem:
        with suppress(TimeoutError):
            return source.read(POLL_SECONDS)
        waited = time.monotonic() - started
        if source.dropped and waited > KEY_FRAME_SECONDS:
            raise SourceError(f"{name} sent no key frame in {waited:.0f} s: shorten its I-frame interval")
        if not source.dropped and waited > FRAME_SECONDS:
            raise SourceError(f"{name} gave no image in {waited:.0f} s: check that it is on")
    raise SourceError(source.problem)


def _measure_rate(camera: Source) -> float | None:
    """Many cameras begin with a burst of stored frames, so the first second does not count."""
    marks: list[tuple[float, int]] = []
    settled = time.monotonic() + SETTLING_SECONDS
    with suppress(TimeoutError):
        while len(marks) < 2 or time.monotonic() < settled + MEASURING_SECONDS:
            captured_at = camera.read(STALL_SECONDS).captured_at
            if time.monotonic() > settled:
                marks.append((captured_at, len(marks) + camera.dropped))
    if len(marks) < 2 or marks[-1][0] <= marks[0][0]:
        return None
    return (marks[-1][1] - marks[0][1]) / (marks[-1][0] - marks[0][0])


def check_key(path: Path) -> Finding:
    try:
        key = read_key(path)
    except UpsightError as error:
        return Finding("mend", "key", f"{error}. `upsight keys add NAME` on the sink makes a key")
    assert key is not None
    if os.name == "posix" and path.stat().st_mode & 0o077:
        return Finding("mend", "key", f"other users can read {path}: restrict it with `chmod 600`")
    return Finding("ok", "key", f"{key.name}, a {key.role}'s, for the sink at {key.address}")


def check_link(settings: NodeSettings, needed: bool) -> Iterator[Finding]:
    try:
        key = read_key(settings.key)
    except UpsightError:
        yield Finding("note", "link", "not tried without the key")
        return
    role = key.role if key else "node"
    try:
        link = probe(settings.sink, settings.key, settings.name, role)
    except UpsightError as error:
        cure = ". Is `upsight sink` running, and does a firewall let it be reached?"
        yield Finding(
            "mend" if needed else "note", "link", f"{error}{cure * str(error).startswith('no sink')}"
        )
        return
    facts = f"{link.address}{', encrypted' * link.encrypted}, round trip {1000 * link.round_trip:.1f} ms"
    if link.round_trip > WORST_ROUND_TRIP:
        yield Finding("note", "link", f"{facts}, which limits the frame rate: use a cable, or better Wi-Fi")
    else:
        yield Finding("ok", "link", facts)
    yield check_clock(link.clock_offset, link.round_trip)


def check_clock(offset: float, round_trip: float) -> Finding:
    """`offset` is the sink's time minus ours, which cannot be measured better than the round trip."""
    if abs(offset) < WORST_CLOCK_SECONDS + round_trip:
        return Finding("ok", "clock", f"{1000 * abs(offset):.0f} ms from the sink's")
    return Finding(
        "mend",
        "clock",
        f"{abs(offset):.1f} s {'behind' if offset > 0 else 'ahead of'} the sink's. Frames are still "
        "paired, but their capture times are off: run `sudo timedatectl set-ntp true` on both machines",
    )
