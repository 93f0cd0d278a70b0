"""Frames for recordings.

version-1.mcap holds `rig(3)`, and version-2.mcap also `coded_clip(4)`. They are never written again.
"""

import time

import numpy as np

from harness.frames import depth_packet, still
from upsight_common.errors import InputError
from upsight_common.frames import CodedFrame
from upsight_common.geometry.depth import Depth
from upsight_common.recording import Limits
from upsight_common.recording.reader import Recording
from upsight_common.recording.writer import RecordingWriter

CAPTURED_AT = 1_800_000_000.25


def ramp(number, shape):
    return ((np.arange(np.prod(shape)) * 7 + 40 * number) % 251).astype(np.uint8).reshape(shape)


def millimetres(number):
    return 1000 + ramp(number, (6, 8)).astype(np.uint16)


def rig(count, period=0.1):
    """`left` has an LR frame and depth; `right` a reference, from 5 ms later, and endless inverse depth."""
    start = time.monotonic()
    for number in range(count):
        moment, captured_at = start + period * number, CAPTURED_AT + period * number
        left = {
            "low": still(ramp(number, (12, 16, 3)), "lossless"),
            "low_depth": depth_packet(Depth(millimetres(number), "mm", 0.5)),
        }
        right = {
            "high": still(np.full((36, 48), 50 + number % 200, np.uint8)),
            "high_depth": depth_packet(Depth(ramp(number, (4, 4)), "inverse", limits=(2, np.inf))),
        }
        yield CodedFrame("left", "run-a", 10 + number, captured_at, moment, left, blur=1.25, scale=3)
        yield CodedFrame("right", "run-b", number, captured_at + 3600, moment + 0.005, right)


def read(path, stream):
    try:
        return list(Recording(path).frames([stream]))
    except InputError:
        return []


def save(path, frames, rotate=10**9, **limits):
    writer, paths = RecordingWriter(path, rotate, Limits(**limits)), {}
    for frame in frames:
        if writer.write(frame):
            paths[writer.path] = None
    writer.close()
    return list(paths)
