import subprocess
import sys
from functools import cache
from itertools import cycle

import cv2
import numpy as np
import pytest

from tests.scenes import BARREL, FISHEYE, Panel, camera, photograph
from upsight_common.calibration import read_rig
from upsight_common.calibration.board import Board
from upsight_common.calibration.sightings import Sightings
from upsight_common.calibration.solve import solve
from upsight_common.errors import InputError
from upsight_common.geometry.rig import Rig

SHARP = camera("sharp", lens=BARREL, size=(640, 480))
SMALL = camera("small", (0.06, 0.005, 0), (0.01, 0.08, 0.02), size=(400, 300), focal=0.85)
WIDE = camera("wide", lens=FISHEYE, size=(640, 480), focal=0.6)
POSES = [
    (
        (0.04 + 0.07 * np.cos(2.4 * n), 0.05 * np.sin(2.4 * n), 0.5),
        (0.5 * np.cos(n), 0.5 * np.sin(n), 0.1 * n - 0.4),
    )
    for n in range(8)
]


@cache
def printed(charuco=False):
    """10x7 squares of 25 mm, with a white margin of one square."""
    if charuco:
        markers = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
        squares = cv2.aruco.CharucoBoard((10, 7), 0.025, 0.01875, markers).generateImage((480, 336))
    else:
        squares = np.kron(np.indices((7, 10)).sum(0) % 2, np.full((48, 48), 255))
    return cv2.GaussianBlur(np.pad(squares.astype(np.float32), 48, constant_values=255), (0, 0), 1)


@cache
def shots(view, charuco=False):
    return [photograph([Panel(printed(charuco), centre, 0.3, turn)], view)[0] for centre, turn in POSES]


def calibrate(folder, *arguments):
    command = [sys.executable, "-m", "upsight", "calibrate", "--square", "25", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def assert_recovered(rig):
    for found, true in zip(rig.cameras, (SHARP, SMALL), strict=True):
        assert found.size == true.size
        assert found.fx == pytest.approx(true.fx, rel=0.015)
        np.testing.assert_allclose(found.position, true.position, atol=0.005)


@pytest.mark.parametrize(
    ("pattern", "arguments"),
    [
        ("{}{}.png", ["."]),
        ("{}/{}.png", ["sharp", "small"]),
        ("{}{}.png", ["sh*", "sm*", "--names", "sharp,small"]),
    ],
)
def test_pictures_of_two_resolutions_give_the_rig(tmp_path, pattern, arguments):
    for view in (SHARP, SMALL):
        for number, image in enumerate(shots(view), 5):
            path = tmp_path / pattern.format(view.name, number)
            path.parent.mkdir(exist_ok=True)
            if (view, number) != (SMALL, 6):
                cv2.imwrite(str(path), image)
    result = calibrate(tmp_path, *arguments)
    assert "sharp and small: reprojection error 0." in result.stdout, result.stderr
    assert_recovered(read_rig(tmp_path / "rig.yaml"))
    assert "rig.yaml exists" in calibrate(tmp_path, *arguments).stderr


def test_two_running_cameras_give_the_rig_from_the_poses_that_are_held(tmp_path):
    for view in (SHARP, SMALL):
        codec = cv2.VideoWriter.fourcc(*"FFV1")
        video = cv2.VideoWriter(str(tmp_path / f"{view.name}.mkv"), codec, 5, view.size, False)
        for image in np.repeat(shots(view), 3, axis=0)[view is SMALL :]:
            video.write(image)
        video.release()
    result = calibrate(tmp_path, "sharp.mkv", "small.mkv", "--views", "8")
    assert "over 8 views" in result.stdout, result.stderr
    assert_recovered(read_rig(tmp_path / "rig.yaml"))


def test_two_streams_of_a_sink_give_the_rig(network, tmp_path):
    network.sink()
    sharp, small = (network.publisher(view.name, codec="lossless") for view in (SHARP, SMALL))
    instants = cycle(
        repeated for pair in zip(shots(SHARP), shots(SMALL), strict=True) for repeated in [pair] * 6
    )

    def send():
        high, low = next(instants)
        sharp.send(None, high)
        small.send(low)

    network.pump(send, rate=10)
    result = calibrate(tmp_path, "sharp", "small", "--sink", network.publish, "--views", "7")
    assert result.returncode == 0, result.stderr
    rig = read_rig(tmp_path / "rig.yaml")
    assert_recovered(Rig((rig.camera("sharp"), rig.camera("small").resized(SMALL.size))))


def sightings(*cameras, board=None):
    found = Sightings(board or Board((9, 6), 0.025), [f"cam{index}" for index in range(len(cameras))])
    for images in zip(*cameras, strict=True):
        found.add(images)
    return found


def test_a_charuco_board_may_be_partly_hidden():
    covered = [image.copy() for image in shots(SHARP, True)]
    for image in covered[::2]:
        image[:, 380:] = 90
    board = Board((9, 6), 0.025, "4x4_50")
    assert_recovered(solve(sightings(covered, shots(SMALL, True), board=board))[0])


def test_a_fisheye_lens():
    (found,) = solve(sightings(shots(WIDE)), fisheye=True)[0].cameras
    assert (found.lens.model, found.fx) == ("fisheye", pytest.approx(WIDE.fx, rel=0.015))


def test_a_camera_that_hangs_upside_down():
    rig, _ = solve(sightings(shots(SHARP), [np.rot90(image, 2).copy() for image in shots(SMALL)]))
    assert_recovered(rig)
    assert rig.cameras[1].rotation[0, 0] < -0.99


def test_a_pair_in_which_the_board_moved_is_left_out():
    rig, fits = solve(sightings(shots(SHARP), [shots(SMALL)[1], *shots(SMALL)[1:]]))
    assert_recovered(rig)
    assert fits[-1].views == 7


def test_views_that_fix_no_rig_are_refused():
    with pytest.raises(InputError, match="taken in pairs"):
        solve(sightings(shots(SHARP), shots(SMALL)[::-1]))
    with pytest.raises(InputError, match="11x8 inner corners"):
        solve(sightings(shots(SMALL)[:2], board=Board((11, 8), 0.025)))
    flat = [photograph([Panel(printed(), centre, 0.3)], SMALL)[0] for centre, _ in POSES]
    with pytest.raises(InputError, match="tilt the board"):
        solve(sightings(flat))
