"""A rig from views of a board: each lens on its own, then each camera's pose against the first."""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from upsight_common.calibration.board import Board
from upsight_common.calibration.sightings import Sightings
from upsight_common.errors import InputError
from upsight_common.geometry.camera import Camera, Size
from upsight_common.geometry.lens import Lens
from upsight_common.geometry.rig import Rig
from upsight_common.images import Image

FEWEST_VIEWS = 5
LEAST_TILT_DEGREES = 15
WORST_ERROR = 0.003
"""As a share of the image's width: two pixels in 640."""


@dataclass(frozen=True)
class Fit:
    """How well one camera, or one pair, explains the corners."""

    subject: str
    views: int
    error: float
    """The root mean square of the reprojection error, in pixels."""


def solve(sightings: Sightings, fisheye: bool = False) -> tuple[Rig, list[Fit]]:
    board, cameras, fits = sightings.board, list[Camera](), list[Fit]()
    for index, name in enumerate(sightings.names):
        seen = [corners for view in sightings.views if (corners := view[index]) is not None]
        if len(seen) < FEWEST_VIEWS:
            raise InputError(
                f"{name} shows the board in {len(seen)} images, and {FEWEST_VIEWS} are needed. "
                f"Does it have {board.corners[0]}x{board.corners[1]} inner corners, "
                "one fewer than its squares each way?"
            )
        camera, fit = _solve_lens(name, sightings.sizes[name], board, seen, fisheye)
        fits.append(fit)
        if cameras:
            shared = [(view[0], view[index]) for view in sightings.views]
            pairs = [(first, other) for first, other in shared if first is not None and other is not None]
            camera, fit = _solve_pose(cameras[0], camera, board, pairs)
            fits.append(fit)
        cameras.append(camera)
    return Rig(tuple(cameras), "m"), fits


def _solve_lens(name: str, size: Size, board: Board, seen: list[Image], fisheye: bool) -> tuple[Camera, Fit]:
    points = [board.points[np.isfinite(corners[:, 0])][None] for corners in seen]
    pixels = [corners[np.isfinite(corners[:, 0])][None] for corners in seen]
    unknown: Any = None
    try:
        if fisheye:
            # OpenCV 5 moved these flags up from cv2.fisheye, and renumbered them.
            home: Any = cv2.fisheye if hasattr(cv2.fisheye, "CALIB_FIX_SKEW") else cv2
            flags = home.CALIB_RECOMPUTE_EXTRINSIC | home.CALIB_FIX_SKEW
            fitted = cv2.fisheye.calibrate(points, pixels, size, unknown, unknown, flags=flags)
        else:
            # A third radial term is barely held by a few views, and bends the image's corners wildly.
            flags = cv2.CALIB_FIX_K3 if len(seen) < 25 else 0
            fitted = cv2.calibrateCamera(points, pixels, size, unknown, unknown, flags=flags)
    except cv2.error as error:
        raise InputError(
            f"{name}: the views fix no lens; tilt the board more, and cover the image"
        ) from error
    rms, matrix, coefficients, turns, _ = fitted
    if not rms < WORST_ERROR * max(*size, 640):
        raise InputError(
            f"{name}: the corners miss by {rms:.1f} pixels. Keep the board flat and still; "
            f"{'leave out --fisheye for a usual lens' if fisheye else 'use --fisheye for a very wide lens'}"
        )
    normals = np.array([cv2.Rodrigues(turn)[0][:, 2] for turn in turns])
    if (
        np.abs(normals @ normals.T).min() > np.cos(np.radians(LEAST_TILT_DEGREES))
        or matrix[0, 0] > 10 * size[0]
    ):
        raise InputError(
            f"{name} sees the board at one angle only, which fixes no focal length: tilt the board"
        )
    lens = Lens("fisheye" if fisheye else "radtan", tuple(coefficients.ravel().tolist()))
    return Camera(name, matrix, lens, size=size), Fit(name, len(seen), rms)


def _solve_pose(
    first: Camera, other: Camera, board: Board, pairs: list[tuple[Image, Image]]
) -> tuple[Camera, Fit]:
    subject = f"{first.name} and {other.name}"
    # With the distortion taken out, one solver serves both lens models.
    views = []
    for here, there in ((_ideal(first, here), _ideal(other, there)) for here, there in pairs):
        shared = np.isfinite(here[:, 0] + there[:, 0])
        if board.spans_plane(shared):
            views.append((board.points[shared], here[shared], there[shared]))
    if len(views) < FEWEST_VIEWS:
        raise InputError(f"{subject} see the board together in {len(views)} views; {FEWEST_VIEWS} are needed")
    assert first.size is not None
    assert other.size is not None
    limit, enough = WORST_ERROR * max(*first.size, *other.size, 640), max(FEWEST_VIEWS, 0.7 * len(views))
    while len(views) >= enough:
        points, heres, theres = zip(*views, strict=True)
        lenses = first.matrix, np.zeros(5), other.matrix, np.zeros(5)
        rms, *_, rotation, translation, _, _ = cv2.stereoCalibrate(points, heres, theres, *lenses, first.size)
        posed = replace(other, rotation=rotation, translation=translation.ravel())
        misses = [_miss(first, posed, *view) for view in views]
        # The board moved between the two exposures of such a view.
        if rms < limit and max(misses) < max(limit / 2, 4 * float(np.median(misses))):
            return posed, Fit(subject, len(views), rms)
        del views[int(np.argmax(misses))]
    raise InputError(
        f"{subject} agree on no pose: their images must be taken in pairs, with the cameras fixed to each "
        "other and the board still"
    )


def _ideal(camera: Camera, corners: Image) -> Image:
    pixels: Image = (camera.matrix @ camera.rays(*corners.T.astype(np.float64)))[:2].T.astype(np.float32)
    return pixels


def _miss(first: Camera, other: Camera, points: Image, here: Image, there: Image) -> float:
    """How far from where `other` sees the board it lands, when placed as `first` sees it."""
    _, turn, shift = cv2.solvePnP(points, here, first.matrix, np.zeros(5))
    placed = cv2.Rodrigues(turn)[0] @ points.T + shift
    seen = other.matrix @ (other.rotation @ placed + other.translation[:, None])
    return float(np.linalg.norm(seen[:2] / seen[2] - there.T, axis=0).mean())
