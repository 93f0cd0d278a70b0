"""`upsight calibration`"""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from upsight.commands._help import App

if TYPE_CHECKING:
    from upsight_common.geometry.camera import Camera
    from upsight_common.geometry.rig import Rig

calibration = App("Look into calibration files.")


@calibration.command()
def show(
    files: Annotated[
        list[Path], typer.Argument(help="upsight, OpenCV, ROS, Kalibr, KITTI, Middlebury or MSR.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of cameras as JSON.")] = False,
) -> None:
    """Print the cameras in calibration files.

    upsight calibration show intrinsics.yml extrinsics.yml

    The layout is told from the content of the files, which are text of up to 1 MB. Elsewhere, name a camera
    as it is printed here, by the last part of that name, or by its number from 0.

    With --json, each raw camera has name, fx, fy, cx, cy, position, unit, size, lens and distortion.
    Positions are in the file's own world and unit.
    """
    from upsight_common.calibration.reading import read_rigs

    rigs = read_rigs(files)
    if as_json:
        print(json.dumps([_facts(camera, rig) for rig in rigs for camera in rig.cameras], indent=2))
    for rig in rigs:
        if not as_json:
            print_rig(rig)
        for remark in rig.remarks():
            print(f"upsight: {remark}", file=sys.stderr)


def print_rig(rig: "Rig") -> None:
    from rich.console import Console
    from rich.table import Table

    position = f"position ({rig.unit or 'unit not stated'})"
    table = Table("camera", "size", "fx", "fy", "cx", "cy", "lens", position, box=None, pad_edge=False)
    for suffix, cameras in (("", rig.cameras), (":rect", rig.rectified)):
        for camera in cameras:
            table.add_row(
                camera.name + (suffix or ":raw" * rig.usually_rectified),
                "{}x{}".format(*camera.size) if camera.size else "not stated",
                *(f"{value:.2f}" for value in (camera.fx, camera.fy, camera.cx, camera.cy)),
                "ideal" if camera.lens.is_ideal else "ambiguous" if rig.doubt else camera.lens.model,
                ", ".join(f"{value:g}" for value in camera.position.round(4) + 0.0),
            )
    Console(markup=False, emoji=False, width=200).print(table)


def _facts(camera: "Camera", rig: "Rig") -> dict[str, Any]:
    return {
        **{key: getattr(camera, key) for key in ("name", "fx", "fy", "cx", "cy")},
        "position": (camera.position + 0.0).tolist(),
        "unit": rig.unit,
        "size": camera.size,
        "lens": camera.lens.model,
        "distortion": camera.lens.coefficients,
    }
