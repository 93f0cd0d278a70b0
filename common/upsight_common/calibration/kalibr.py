"""Kalibr's camchain, and OpenVINS's form of it."""

import re

import numpy as np

from upsight_common.calibration.fields import Fields, named_lens
from upsight_common.errors import InputError
from upsight_common.geometry.camera import Camera
from upsight_common.geometry.lens import Lens
from upsight_common.geometry.rig import Rig
from upsight_common.images import Image


def read(fields: Fields) -> Rig:
    cameras, pose = [], np.eye(4)
    for index in range(sum(bool(re.fullmatch(r"cam\d+", key)) for key in fields)):
        name = f"cam{index}"
        entry = fields[name]
        if not isinstance(entry, Fields):
            raise InputError(f"{name} must hold the camera's keys")
        if (model := entry.text("camera_model", "pinhole")).lower() != "pinhole":
            raise InputError(f"{name} has the camera model {model!r}; use pinhole-radtan or pinhole-equi")
        if index:
            pose = _from_previous(entry, fields[f"cam{index - 1}"], name) @ pose
        fx, fy, cx, cy = entry.numbers("intrinsics", 4)
        distortion = entry.text("distortion_model", "")
        lens = (
            Lens() if distortion == "none" else named_lens(distortion, entry.numbers("distortion_coeffs", 4))
        )
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        cameras.append(Camera(name, matrix, lens, pose[:3, :3], pose[:3, 3], entry.size("resolution")))
    return Rig(tuple(cameras), "m")


def _from_previous(entry: Fields, previous: Fields, name: str) -> Image:
    """The transform from the coordinates of the camera before."""
    if "T_cn_cnm1" in entry:
        return entry.pose("T_cn_cnm1")
    if not all(each.first("T_cam_imu", "T_imu_cam") for each in (entry, previous)):
        raise InputError(
            f"{name}: T_cn_cnm1 is missing, and it or the camera before it has no T_cam_imu or T_imu_cam"
        )
    return _from_imu(entry) @ np.linalg.inv(_from_imu(previous))


def _from_imu(entry: Fields) -> Image:
    return entry.pose("T_cam_imu") if "T_cam_imu" in entry else np.linalg.inv(entry.pose("T_imu_cam"))
