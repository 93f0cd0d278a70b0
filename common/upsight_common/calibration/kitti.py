"""KITTI: calib_cam_to_cam.txt of the raw data, and calib.txt of the odometry set."""

import re

import numpy as np

from upsight_common.calibration.fields import Fields, named_lens
from upsight_common.geometry.camera import Camera
from upsight_common.geometry.rig import Rig


def read_raw(fields: Fields) -> Rig:
    names = list(dict.fromkeys(key[-2:] for key in fields if re.fullmatch(r"(K|P_rect)_\d\d", key)))
    raw = tuple(
        Camera(
            name,
            fields.numbers(f"K_{name}", 3, 3),
            named_lens("radtan", fields.numbers(f"D_{name}", 5)),
            fields.rotation(f"R_{name}"),
            fields.numbers(f"T_{name}", 3),
            fields.size(f"S_{name}"),
        )
        for name in names
    )
    # Every P_rect starts from camera 00 after its rectification.
    turn = fields.rotation("R_rect_00")
    rectified = tuple(
        fields.projecting_camera(f"P_rect_{name}", name, turn, fields.size(f"S_rect_{name}"))
        for name in names
    )
    return Rig(raw, "m", rectified, usually_rectified=True)


def read_odometry(fields: Fields) -> Rig:
    keys = [key for key in fields if re.fullmatch(r"P\d", key)]
    return Rig(tuple(fields.projecting_camera(key, key, np.eye(3), None) for key in keys), "m")
