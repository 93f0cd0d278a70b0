"""What stands between this machine's camera and the sink."""

import os
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias

from upsight_common.errors import UpsightError
from upsight_common.logs import redact
from upsight_common.media.packet import VIDEO_CODECS, Packet
from upsight_common.recording import SUFFIX
from upsight_common.recording.settings import StorageSettings
from upsight_common.transport.probe import Probe, probe
from upsight_common.transport.target import Target, read_key
from upsight_node.pacer import POLL_SECONDS
from upsight_node.settings import NodeSettings
from upsight_node.sources import Capture, Source, SourceError, open_source
from upsight_node.sources.inventory import attached_cameras
from upsight_node.sources.live import STALL_SECONDS

FRAME_SECONDS, KEY_FRAME_SECONDS = 12.0, 60.0
SETTLING_SECONDS = MEASURING_SECONDS = 1.0
WORST_CLOCK_SECONDS = 0.5
LONG_ROUND_TRIP = 0.2
VIDEO_BITS, STILL_BITS = 0.02, 1.0
"""For each pixel, roughly: below the first, H.264 is better sent smaller; the second is what JPEG takes."""

Load: TypeAlias = tuple[NodeSettings, float]
"""A camera, and the pixels that it has to send each second."""


@dataclass(frozen=True)
class Finding:
    verdict: Literal["ok", "note", "mend"]
    topic: str
    text: str
    pixel_rate: float = 0.0
    """What a source has to send each second."""


def check_cameras() -> Iterator[Finding]:
    cameras = attached_cameras()
    for source, model in cameras:
        yield Finding("ok", "camera", f"--source {source}  ({model})")
    if not cameras:
        yield Finding("note", "camera", "none found; files and rtsp:// or http:// cameras need none")


def check_sources(cameras: Mapping[str, NodeSettings]) -> Iterator[Finding]:
    """Side by side, since each may take a minute."""
    with ThreadPoolExecutor(16) as pool:
        yield from map(_named, cameras, pool.map(check_source, cameras.values()))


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
    width, height = capture.frame.layout.size
    pixels = width * height / (settings.shrink or 1) ** 2 if settings.view == "low" else width * height
    if settings.view == "low" and capture.low:
        pixels = capture.low.layout.width * capture.low.layout.height
    facts = [f"{name} gives {width}x{height}"]
    facts += [f"{rate:.1f} frames a second"] if rate else []
    facts += [f"{capture.frame.codec} that needs no decoding"] if isinstance(capture.frame, Packet) else []
    facts += [f"depth in {capture.depth.unit}"] if capture.depth else []
    return Finding("ok", "source", ", ".join(facts), pixels * (settings.rate or rate or 0))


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


def check_storage(storage: StorageSettings) -> Finding:
    folder = storage.folder
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
        free = shutil.disk_usage(nearest).free
        room = free + sum(file.stat().st_size for file in folder.glob(f"*{SUFFIX}"))
    except OSError as error:
        cure = "choose another folder, or give it to the user that upsight runs as"
        return Finding("mend", "record", f"cannot write to {folder}: {error.strerror}; {cure}")
    facts = f"{folder} can be written, with {free / 1e9:.1f} GB free"
    if storage.max_size and storage.max_size > room:
        cure = f"set it below {room / 1e9:.1f}GB"
        return Finding("mend", "record", f"{facts}, so the disk fills before max_size is reached: {cure}")
    if not (storage.max_size or storage.max_age):
        return Finding("note", "record", f"{facts}. Nothing is ever deleted: set max_size or max_age")
    return Finding("ok", "record", facts)


def check_own_storage(cameras: Mapping[str, NodeSettings]) -> Iterator[Finding]:
    """Of cameras that record by themselves. Their limits in one folder add up."""
    folders = defaultdict[Path, list[StorageSettings]](list)
    for camera in cameras.values():
        if camera.record:
            folders[camera.record.folder].append(camera.record)
    for sharing in folders.values():
        total = sum(each.max_size or 0 for each in sharing)
        yield check_storage(sharing[0].model_copy(update={"max_size": total or None}))


def check_node(cameras: Mapping[str, NodeSettings]) -> Iterator[Finding]:
    """By their tables' names, or one with an empty name. Cameras that share a sink share its link."""
    sources = dict(zip(cameras, check_sources(cameras), strict=True))
    yield from sources.values()
    yield from check_own_storage(cameras)
    yield from map(check_key, dict.fromkeys(camera.key for camera in cameras.values() if camera.key))
    yield from map(
        check_storage, dict.fromkeys(camera.record for camera in cameras.values() if camera.record)
    )
    links: dict[str, tuple[Probe, list[Load]]] = {}
    for name, camera in cameras.items():
        link = _reach(camera.model_copy(update={"name": name or camera.name}), measured=links)
        if isinstance(link, Finding):
            yield _named(name, link)
        else:
            links.setdefault(link.address, (link, []))[1].append((camera, sources[name].pixel_rate))
    for link, loads in links.values():
        yield from judge_link(link, loads)


def check_link(settings: NodeSettings, needed: bool) -> Iterator[Finding]:
    link = _reach(settings)
    if isinstance(link, Probe):
        yield from judge_link(link, [(settings, 0)])
    else:
        yield link if needed else replace(link, verdict="note")


def _reach(settings: NodeSettings, measured: Container[str] = ()) -> Probe | Finding:
    try:
        key = read_key(settings.key)
    except UpsightError:
        return Finding("note", "link", "not tried without the key")
    role = key.role if key else "node"
    try:
        address = Target.find(role, settings.sink, key, settings.name or "NAME").address
        is_new = role == "node" and str(address) not in measured
        return probe(settings.sink, settings.key, settings.name, role, measure_rate=is_new)
    except UpsightError as error:
        cure = ". Is `upsight sink` running, and does a firewall let it be reached?"
        return Finding("mend", "link", f"{error}{cure * str(error).startswith('no sink')}")


def judge_link(link: Probe, loads: Sequence[Load]) -> Iterator[Finding]:
    facts = f"{link.address}{', encrypted' * link.encrypted}, round trip {1000 * link.round_trip:.1f} ms"
    facts += f", carries {_bitrate(link.rate)}" if link.rate else ""
    advice = list(_about_rate(link.rate, loads)) if link.rate else []
    if link.round_trip > LONG_ROUND_TRIP:
        advice.append(
            f"Frames keep their rate, and arrive {500 * link.round_trip:.0f} ms later for the distance"
        )
    yield Finding("note" if advice else "ok", "link", ". ".join([facts, *advice]))
    yield check_clock(link.clock_offset, link.round_trip)


def _about_rate(rate: float, loads: Sequence[Load]) -> Iterator[str]:
    if (ceilings := sum(camera.bitrate or 0 for camera, _ in loads)) > rate:
        yield f"That is less than the {_bitrate(ceilings)} that bitrate allows: lower it, or leave it out"
    video = stills = 0.0
    for camera, pixel_rate in loads:
        if camera.quality or camera.codec not in (None, *VIDEO_CODECS):
            stills += pixel_rate * STILL_BITS
        else:
            video += pixel_rate * VIDEO_BITS
    if stills and stills + video > rate:
        yield "A still codec will drop frames on it: leave out codec and quality, for H.264"
    elif video > rate:
        yield (
            f"Full size takes about {_bitrate(video)}, so video will be coarse, or travel smaller for the "
            "sink to enlarge: a lower rate leaves more bits for each frame"
        )


def _bitrate(rate: float) -> str:
    return f"{rate / 1e6:.1f} Mbit/s" if rate >= 1e6 else f"{rate / 1e3:.0f} kbit/s"


def _named(name: str, finding: Finding) -> Finding:
    return replace(finding, text=f"{name}: {finding.text}") if name else finding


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
