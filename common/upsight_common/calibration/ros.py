"""ROS camera_info: one YAML file for each camera, a printed message, or the calibrator's ost.txt."""

import re

import numpy as np

from upsight_common.calibration.fields import LENS_MODELS, Fields, doubt_about, from_lines, lines, named_lens
from upsight_common.errors import InputError
from upsight_common.geometry.camera import Camera
from upsight_common.geometry.rig import Rig

# What the three forms call the message's fields.
ALIASES = {
    "K": ("k", "camera_matrix", "camera matrix"),
    "D": ("d", "distortion_coefficients", "distortion"),
    "R": ("r", "rectification_matrix", "rectification"),
    "P": ("p", "projection_matrix", "projection"),
    "width": ("image_width",),
    "height": ("image_height",),
}


def from_camera_info(fields: Fields, stem: str) -> Fields:
    # Drivers give every camera the same default name, which the file's name then improves on.
    name = fields.text("camera_name", "")
    return Fields([(stem if name in ("", "camera", "narrow_stereo") else name, fields)])


def from_ost(text: str) -> Fields:
    """The format has no place for the lens model, so a line that names it may be added anywhere."""
    cameras: list[tuple[str, Fields]] = []
    model = list(from_lines(text, ":").items())
    name, key, entries = "", "", list[tuple[str, list[str]]]()
    for line in [*lines(text), "[image]"]:
        if line == "[image]":
            if entries:
                cameras.append((name, Fields([*entries, *model])))
            key, entries = "", []
        elif line.startswith("["):
            name = line.strip("[]")
        elif re.fullmatch("[a-z ]+", line):
            key = line
            entries.append((key, []))
        elif key and ":" not in line:
            entries[-1][1].append(line)
    return Fields(cameras)


def read(fields: Fields) -> Rig:
    pairs = [_cameras(name, info) for name, info in fields.items()]
    cameras, rectified = zip(*pairs, strict=True) if pairs else ((), ())
    unnamed = (
        camera.lens
        for camera, info in zip(cameras, fields.values(), strict=True)
        # Some releases of the calibrator give that name to whatever has not five coefficients.
        if _model(info) in ("", "rational_polynomial")
    )
    return Rig(cameras, "m", rectified, doubt=doubt_about(unnamed))


def _model(info: Fields) -> str:
    return info.text("distortion_model", "") or (
        model if (model := info.text("camera_model", "")) in LENS_MODELS else ""
    )


def _cameras(name: str, info: Fields) -> tuple[Camera, Camera]:
    key = {field: info.first(field, *aliases) or aliases[-1] for field, aliases in ALIASES.items()}
    lens = named_lens(_model(info) or "plumb_bob", info.numbers(key["D"]))
    size = info.size(key["width"], key["height"])
    window = info.get("roi")
    if isinstance(window, Fields) and window.size("width", "height") not in (None, (0, 0), size):
        raise InputError(f"camera {name} sends a region of its image (roi): calibrate it as it runs")
    raw = Camera(name, info.numbers(key["K"], 3, 3), lens, size=size)
    # The world is the first camera after rectification. R turns a raw camera into its rectified form.
    rectified = info.projecting_camera(key["P"], name, np.eye(3), size)
    back = info.rotation(key["R"]).T
    return Camera(name, raw.matrix, lens, back, back @ rectified.translation, size), rectified
