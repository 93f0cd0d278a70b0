"""OpenCV's FileStorage, with the keys of its calibration samples and their usual variants."""

from collections.abc import Sequence
from dataclasses import replace

import cv2

from upsight_common.calibration.fields import Fields, doubt_about, named_lens
from upsight_common.errors import InputError
from upsight_common.geometry.camera import Camera
from upsight_common.geometry.rig import Rig

# The keys of a camera's matrix and of its distortion.
STEREO = (("M{}", "D{}"), ("K{}", "D{}"), ("cameraMatrix{}", "distCoeffs{}"))
SINGLE = (("camera_matrix", "distortion_coefficients"), ("cameraMatrix", "distCoeffs"), ("K", "D"))
KEYS = ("R", "T", *(matrix.format(1) for matrix, _ in STEREO + SINGLE))
SIDES = ("left", "right")
MODEL_KEYS = ("distortion_model", "fisheye_model")
GEOMETRY_KEYS = {"R", "T", "R1", "P1", "P2"} | {
    key.format(number) for keys in STEREO + SINGLE for key in keys for number in (1, 2)
}
SHARED_KEYS = (*MODEL_KEYS, "image_width", "image_height", "image_size", "imageSize")
"""These may stand in each file of a rig."""


def is_one_camera(fields: Fields) -> bool:
    return _keys(fields) in SINGLE


def is_split(files: Sequence[Fields]) -> bool:
    """Whether these are a file for each of two cameras, and one with their pose."""
    return (
        len(files) == 3
        and sorted(map(is_one_camera, files)) == [False, True, True]
        and any("T" in fields and not _keys(fields) for fields in files)
    )


def merge(files: Sequence[tuple[str, Fields]]) -> Fields:
    """One rig's files, with their names. Two of one camera each are left and right, by name or by order."""
    singles = [(stem, fields) for stem, fields in files if is_one_camera(fields)]
    sides = []
    if len(singles) == 2:
        if "right" in singles[0][0].lower() and "left" in singles[1][0].lower():
            singles.reverse()
        sides = [(side, fields) for side, (_, fields) in zip(SIDES, singles, strict=True)]
        files = [file for file in files if not is_one_camera(file[1])]
    geometry = (item for _, fields in files for item in fields.items() if item[0] in GEOMETRY_KEYS)
    merged = Fields([*sides, *geometry])
    for _, fields in files:
        for key in fields.keys() & SHARED_KEYS:
            merged.setdefault(key, fields[key])
            if _meaning(merged, key) != _meaning(fields, key):
                raise InputError(f"{key} differs between the files")
    return merged


def read(fields: Fields) -> Rig:
    if is_one_camera(fields):
        sources = {"camera": (fields, 1)}
    elif _keys(fields):
        sources = {side: (fields, number) for number, side in enumerate(SIDES, 1)}
    elif SIDES[0] in fields:
        shared = {key: fields[key] for key in SHARED_KEYS if key in fields}
        sources = {side: (Fields((shared | fields[side]).items()), 1) for side in SIDES}
    else:
        raise InputError("these are extrinsics only: give the file with M1, D1, M2 and D2 too")
    cameras = {name: _camera(source, name, number) for name, (source, number) in sources.items()}
    doubt = doubt_about(
        cameras[name].lens for name, (source, _) in sources.items() if not source.first(*MODEL_KEYS)
    )
    if len(cameras) == 1:
        return Rig(tuple(cameras.values()), doubt=doubt)
    left, right = cameras.values()
    if fields.first("R", "T"):
        turn = fields.numbers("R")
        rotation = cv2.Rodrigues(turn)[0] if turn.size == 3 else fields.rotation("R")
        right = replace(right, rotation=rotation, translation=fields.numbers("T", 3))
    if not all(key in fields for key in ("R1", "P1", "P2")):
        return Rig((left, right), doubt=doubt)
    rectified = tuple(
        fields.projecting_camera(key, camera.name, fields.rotation("R1"), camera.size)
        for camera, key in ((left, "P1"), (right, "P2"))
    )
    return Rig((left, right), rectified=rectified, doubt=doubt)


def _meaning(fields: Fields, key: str) -> object:
    return fields.text(key, "") if key == "distortion_model" else fields.numbers(key).tolist()


def _keys(fields: Fields) -> tuple[str, ...]:
    return next((keys for keys in STEREO + SINGLE if keys[0].format(1) in fields), ())


def _camera(fields: Fields, name: str, number: int) -> Camera:
    matrix, distortion = (key.format(number) for key in _keys(fields))
    coefficients = fields.numbers(distortion)
    is_fisheye = "fisheye_model" in fields and fields.numbers("fisheye_model").any()
    lens = named_lens(fields.text("distortion_model", "fisheye" if is_fisheye else "radtan"), coefficients)
    size = fields.size("image_width", "image_height") or fields.size("image_size") or fields.size("imageSize")
    return Camera(name, fields.numbers(matrix, 3, 3), lens, size=size)
