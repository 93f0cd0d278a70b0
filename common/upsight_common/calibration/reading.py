"""Choosing among the layouts, and making one rig of several files."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from upsight_common.calibration import kalibr, kitti, middlebury, msr, native, opencv, ros
from upsight_common.calibration.fields import Fields, from_lines, from_xml, from_yaml, lines
from upsight_common.errors import InputError
from upsight_common.files import naming
from upsight_common.geometry.rig import METRES, LengthUnit, Rig

LARGEST_FILE = 1 << 20

Reader: TypeAlias = Callable[[Fields], Rig]
Name: TypeAlias = str | PathLike[str]


def read_rig(files: Name | Sequence[Name], unit: LengthUnit | None = None) -> Rig:
    """Read one calibration, which may be spread over several files of one layout.

    `unit` is the unit of length of files that do not imply one.
    """
    paths = [Path(file) for file in ([files] if isinstance(files, str | PathLike) else files)]
    if not paths:
        raise InputError("a rig needs a calibration file")
    if unit is not None and unit not in METRES:
        raise InputError(f"the calibration's unit must be m, cm or mm, not {unit!r}")
    parts = [_parse(path) for path in paths]
    read = parts[0][0]
    with naming(Path(" and ".join(map(str, paths))) if len(paths) > 1 else paths[0]):
        if len(parts) > 1 and (read not in (opencv.read, ros.read) or any(r is not read for r, _ in parts)):
            raise InputError("these are separate calibrations; only OpenCV's or ROS's files add up to one")
        if read is opencv.read:
            rig = read(opencv.merge([(path.stem, part[1]) for path, part in zip(paths, parts, strict=True)]))
        else:
            rig = read(Fields(item for _, fields in parts for item in fields.items()))
    return replace(rig, unit=unit) if unit else rig


def read_rigs(paths: Sequence[Path]) -> list[Rig]:
    """Read files that need not belong together. Those that continue the file before them join its rig."""
    groups: list[list[Path]] = []
    for read, run in groupby(((path, *_parse(path)) for path in paths), key=lambda part: part[1]):
        files = [(path, fields) for path, _, fields in run]
        if read is opencv.read and opencv.is_split([fields for _, fields in files]):
            groups.append([path for path, _ in files])
            continue
        keys = set[str]()
        for path, fields in files:
            own = fields.keys() & opencv.GEOMETRY_KEYS if read is opencv.read else set(fields)
            if not keys or keys & own or read not in (opencv.read, ros.read):
                groups.append([])
                keys = set()
            groups[-1].append(path)
            keys |= own
    return [read_rig(group) for group in groups]


def _parse(path: Path) -> tuple[Reader, Fields]:
    with naming(path):
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(LARGEST_FILE + 1)
        if len(text) > LARGEST_FILE:
            raise InputError("over 1 MB, which is too large for a calibration file")
        if "\0" in text:
            raise InputError("not a calibration file, or not saved as UTF-8 text")
        try:
            return _choose(text.replace("\N{NO-BREAK SPACE}", " "), path.stem)
        except RecursionError:
            raise InputError("nested too deeply for a calibration file") from None


def _choose(text: str, stem: str) -> tuple[Reader, Fields]:
    def has(pattern: str) -> bool:
        return any(re.match(pattern, line) for line in content)

    content = lines(text)
    if has(r"cam0\s*="):
        return middlebury.read, from_lines(text, "=")
    if has(r"P_rect_\d\d\s*:"):
        return kitti.read_raw, from_lines(text, ":")
    if has(r"P0\s*:\s*[-+\d]"):
        return kitti.read_odometry, from_lines(text, ":")
    if has(r"\[image\]$"):
        return ros.read, ros.from_ost(text)
    if content and content[0].isdecimal():
        return msr.read, msr.from_text(text)
    fields = from_xml(text) if has("<opencv_storage") else from_yaml(text)
    if native.KEY in fields:
        return native.read, fields
    if "cam0" in fields:
        return kalibr.read, fields
    if "projection_matrix" in fields or (fields.first("P", "p") and "distortion_model" in fields):
        return ros.read, ros.from_camera_info(fields, stem)
    if fields.first(*opencv.KEYS):
        return opencv.read, fields
    raise InputError(
        "not a calibration in a known layout: upsight, OpenCV, ROS, Kalibr, KITTI, Middlebury, MSR"
    )
