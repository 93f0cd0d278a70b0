"""One rig is written in every layout, by that layout's own conventions, and must always read the same."""

import itertools
import json
import re

import cv2
import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from tests.scenes import BARREL, FISHEYE, camera
from upsight.__main__ import app
from upsight_common.calibration import native, read_rig
from upsight_common.calibration.reading import read_rigs
from upsight_common.errors import InputError
from upsight_common.geometry.rig import Rig

SIZE = (1024, 768)
LEFT = camera("left", lens=BARREL, size=SIZE)
RIGHT = camera("right", (0.12, 0.004, -0.003), (0.01, 0.03, -0.02), BARREL, SIZE, focal=0.92)
DISTORTION = np.array(BARREL.coefficients)
R1, R2, P1, P2 = cv2.stereoRectify(
    LEFT.matrix, DISTORTION, RIGHT.matrix, DISTORTION, SIZE, RIGHT.rotation, RIGHT.translation[:, None]
)[:4]
RECTIFIED = ((LEFT, R1, P1), (RIGHT, R2, P2))


def words(values):
    return " ".join(f"{value:.12g}" for value in np.ravel(values))


def rows(matrix):
    return "\n".join(map(words, matrix))


def storage(suffix, **entries):
    file = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for key, value in entries.items():
        file.write(key, value)
    return file.releaseAndGetString()


def opencv(suffix=".yml", distortion=DISTORTION):
    return [
        storage(suffix, M1=LEFT.matrix, D1=distortion, M2=RIGHT.matrix, D2=distortion[None]),
        storage(suffix, R=RIGHT.rotation, T=RIGHT.translation, R1=R1, R2=R2, P1=P1, P2=P2),
    ]


def opencv_4():
    return [text.replace("%YAML 1.2", "%YAML:1.0") for text in opencv()]


def ros():
    def matrix(values):
        return {"rows": len(values), "cols": len(values[0]), "data": np.ravel(values).tolist()}

    return [
        yaml.safe_dump(
            {
                "image_width": SIZE[0],
                "image_height": SIZE[1],
                "camera_name": f"narrow_stereo/{view.name}",
                "camera_matrix": matrix(view.matrix),
                "distortion_model": "plumb_bob",
                "distortion_coefficients": matrix([DISTORTION]),
                "rectification_matrix": matrix(turn),
                "projection_matrix": matrix(projection),
            },
            default_flow_style=None,
        )
        for view, turn, projection in RECTIFIED
    ]


def ros_2_printed():
    def message(second, view, turn, projection):
        arrays = {"d": DISTORTION, "k": view.matrix, "r": turn, "p": projection}
        fields = {"header": {"stamp": {"sec": second}}, "height": SIZE[1], "width": SIZE[0]}
        fields |= {"distortion_model": "plumb_bob", "roi": {"height": 0, "width": 0}}
        return yaml.safe_dump(fields | {key: np.ravel(each).tolist() for key, each in arrays.items()})

    return [f"{message(1, *view)}---\n{message(2, *view)}---\n" for view in RECTIFIED]


def opencv_split():
    cameras = (storage(".yml", K=view.matrix, D=DISTORTION, rms=0.2) for view in (LEFT, RIGHT))
    return [*cameras, storage(".yml", R=RIGHT.rotation, T=RIGHT.translation, rms=0.3)]


def ros_ost(distortion=DISTORTION):
    return [
        "".join(
            "# oST version 5.0 parameters\n\n[image]\n\nwidth\n1024\n\nheight\n768\n\n"
            f"[stereo/{view.name}]\n\ncamera matrix\n{rows(view.matrix)}\n\n"
            f"distortion\n{words(distortion)}\n\n"
            f"rectification\n{rows(turn)}\n\nprojection\n{rows(projection)}\n\n"
            for view, turn, projection in RECTIFIED
        )
    ]


def pose(view):
    return np.vstack([np.column_stack([view.rotation, view.translation]), (0, 0, 0, 1)])


def kalibr(views=(LEFT, RIGHT), model="radtan"):
    chain = {
        f"cam{index}": {
            "camera_model": "pinhole",
            "distortion_model": model,
            "distortion_coeffs": list(view.lens.coefficients[:4]),
            "intrinsics": [view.fx, view.fy, view.cx, view.cy],
            "resolution": list(view.size),
        }
        | ({"T_cn_cnm1": (pose(view) @ np.linalg.inv(pose(views[index - 1]))).tolist()} if index else {})
        for index, view in enumerate(views)
    }
    return [yaml.safe_dump(chain, default_flow_style=None)]


def imu_poses(key):
    from_imu = pose(camera("imu", (0.3, -0.1, 0.2), (0.5, -1.0, 0.7)))
    chain = yaml.safe_load(kalibr()[0])
    del chain["cam1"]["T_cn_cnm1"]
    for entry, view in zip(chain.values(), (LEFT, RIGHT), strict=True):
        transform = pose(view) @ from_imu
        entry[key] = (transform if key == "T_cam_imu" else np.linalg.inv(transform)).tolist()
    return ["%YAML:1.0\n" + yaml.safe_dump(chain, default_flow_style=None)]


def kitti_raw():
    text = "calib_time: 09-Jan-2012 13:57:47\n"
    for index, (view, turn, projection) in enumerate(RECTIFIED):
        entries = {"S": SIZE, "K": view.matrix, "D": DISTORTION, "R": view.rotation, "T": view.translation}
        entries |= {"S_rect": SIZE, "R_rect": turn, "P_rect": projection}
        text += "".join(f"{key}_0{index}: {words(values)}\n" for key, values in entries.items())
    return [text]


def kitti_odometry():
    return [f"P0: {words(P1)}\nP1: {words(P2)}\nTr: {words(np.eye(4)[:3])}\n"]


def middlebury():
    matrix = f"[{'; '.join(map(words, P1[:, :3]))}]"
    baseline = -1000 * P2[0, 3] / P2[0, 0]
    return [f"cam0={matrix}\ncam1={matrix}\ndoffs=0\nbaseline={baseline}\nwidth=1024\nheight=768\nndisp=64\n"]


def msr():
    # The world, the cameras and the rows all have y up.
    up, text = np.diag([1, -1, 1]), ""
    for index, view in enumerate((LEFT, RIGHT)):
        matrix = [[view.fx, 0, view.cx], [0, view.fy, 767 - view.cy], [0, 0, 1]]
        placement = np.column_stack([up @ view.rotation @ up, up @ view.translation])
        text += f"{index}\n{rows(matrix)}\n0.0\t0.0\n{rows(placement)}\n\n"
    return [text]


RAW = {
    "opencv 4": opencv_4,
    "opencv": opencv,
    "opencv xml": lambda: opencv(".xml"),
    "opencv json": lambda: opencv(".json"),
    "opencv split": opencv_split,
    "ros": ros,
    "ros 2 printed": ros_2_printed,
    "ros ost": ros_ost,
    "kalibr": kalibr,
    "kalibr imu": lambda: imu_poses("T_cam_imu"),
    "openvins": lambda: imu_poses("T_imu_cam"),
    "kitti raw": kitti_raw,
    "msr": msr,
}
ONLY_RECTIFIED = {"kitti odometry": kitti_odometry, "middlebury": middlebury}
LAYOUTS = RAW | ONLY_RECTIFIED


@pytest.fixture
def save(tmp_path):
    def save(texts):
        paths = [tmp_path / f"file {number}.txt" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text.encode())
        return paths

    return save


def assert_pair(pair, matrices, rotation, metres):
    turn = pair.reference.rotation @ pair.low.rotation.T
    np.testing.assert_allclose([pair.low.matrix, pair.reference.matrix], matrices, atol=1e-6)
    np.testing.assert_allclose(turn, rotation, atol=1e-9)
    shift = pair.reference.translation - turn @ pair.low.translation
    np.testing.assert_allclose(shift * pair.metres, metres, atol=1e-9)


@pytest.mark.parametrize("layout", RAW)
def test_raw_cameras(save, layout):
    pair = read_rig(save(RAW[layout]())).pair("0:raw", "1:raw")
    assert_pair(pair, [LEFT.matrix, RIGHT.matrix], RIGHT.rotation, RIGHT.translation)
    assert pair.reference.lens.coefficients[:4] == (() if layout == "msr" else BARREL.coefficients[:4])


@pytest.mark.parametrize(
    ("layout", "form"),
    [("opencv", ":rect"), ("ros", ":rect"), ("kitti raw", ""), ("kitti odometry", ""), ("middlebury", "")],
)
def test_rectified_cameras(save, layout, form):
    pair = read_rig(save(LAYOUTS[layout]())).pair(f"0{form}", f"1{form}")
    assert_pair(pair, [P1[:, :3], P2[:, :3]], np.eye(3), [-np.linalg.norm(RIGHT.translation), 0, 0])
    assert pair.low.lens.is_ideal


@pytest.mark.parametrize("layout", LAYOUTS)
def test_files_as_windows_and_people_save_them_read_like_clean_ones(save, layout):
    def shown(texts):
        result = CliRunner().invoke(app, ["calibration", "show", "--json", *map(str, save(texts))])
        return json.loads(result.stdout)

    clean = LAYOUTS[layout]()
    messy = [re.sub(r"(?<=\d)\.0?(?![\d])", "", text) for text in clean]
    if "xml" not in layout:
        messy = ["# Küche, 2nd try\n" + text.replace("\n", "  # checked\n", 1) for text in messy]
    cameras = shown(clean)
    assert shown(["\ufeff" + text.replace("\n", " \r\n") + "\r\n" for text in messy]) == cameras
    assert [set(entry) >= {"name", "fx", "fy", "cx", "cy", "position"} for entry in cameras] == [True, True]


def test_a_kalibr_chain_accumulates(save):
    views = [camera(f"cam{n}", (0.1 * n, 0.01 * n * n, 0), (0, 0.2 * n, 0.1 * n), FISHEYE) for n in range(3)]
    last = read_rig(save(kalibr(views, "equidistant"))).camera("cam2")
    np.testing.assert_allclose(last.position, (0.2, 0.04, 0), atol=1e-9)
    assert last.lens == FISHEYE


def test_our_own_file_round_trips_and_refuses_a_newer_version(tmp_path):
    path = tmp_path / "rig.yaml"
    native.write(Rig((LEFT, RIGHT), "m"), path)
    assert_pair(
        read_rig(path).pair("left", "right"), [LEFT.matrix, RIGHT.matrix], RIGHT.rotation, RIGHT.translation
    )
    path.write_text(path.read_text().replace("upsight_rig: 1", "upsight_rig: 2"))
    with pytest.raises(InputError, match="newer upsight"):
        read_rig(path)


def test_four_opencv_coefficients_need_their_model_named(save):
    intrinsics, extrinsics = opencv(distortion=np.array(FISHEYE.coefficients))
    with pytest.raises(InputError, match="distortion_model: fisheye"):
        read_rig(save([intrinsics, extrinsics])).pair("left", "right")
    named = read_rig(save([intrinsics + "distortion_model: fisheye\n", extrinsics]), "mm").pair(
        "left", "right"
    )
    assert (named.low.lens, named.metres) == (FISHEYE, 0.001)


def test_four_ros_coefficients_need_their_model_named(save):
    (text,) = ros_ost(FISHEYE.coefficients)
    with pytest.raises(InputError, match="distortion_model: fisheye"):
        read_rig(save([text])).pair("left", "right")
    pair = read_rig(save([text + "distortion_model: fisheye\n"])).pair("left", "right")
    assert pair.low.lens == pair.reference.lens == FISHEYE


@pytest.mark.parametrize("order", list(itertools.permutations(["left", "right", "pose"])))
def test_a_file_for_each_camera_is_told_by_its_name_and_keeps_its_size(tmp_path, order):
    sizes = "image_size: [512, 384]\n", "image_size: [1024, 768]\n", ""
    for name, text, size in zip(("left", "right", "pose"), opencv_split(), sizes, strict=True):
        (tmp_path / f"{name}.yml").write_text(text + size)
    (rig,) = read_rigs([tmp_path / f"{name}.yml" for name in order])
    assert [(each.fx, each.size) for each in rig.cameras] == [(LEFT.fx, (512, 384)), (RIGHT.fx, SIZE)]


def test_two_files_may_both_state_the_size(save):
    (rig,) = read_rigs(save([text + "image_size: [1024, 768]\n" for text in opencv()]))
    assert rig.pair("left", "right").low.size == SIZE


def test_a_right_camera_on_the_left_is_remarked_on(save):
    left, right = ros()
    assert read_rig(save([left, right])).remarks() == []
    assert (
        "swapped"
        in read_rig(save([left.replace("/left", "/right"), right.replace("/right", "/left")])).remarks()[0]
    )


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ([""], "known layout"),
        (["a: [1"], "not valid YAML"),
        (["a: " + "[" * 5000], "nested too deeply"),
        (["#" * 2_000_000], "too large"),
        (opencv()[:1], "give the file with the extrinsics"),
        (opencv()[1:], "extrinsics only"),
        ([*opencv(), opencv()[1]], "R is given twice"),
        ([*kalibr(), *middlebury()], "separate calibrations"),
        ([kalibr()[0].replace("pinhole", "omni")], "omni"),
        ([kalibr()[0].replace("T_cn_cnm1", "T")], "T_cn_cnm1 is missing"),
        ([middlebury()[0].replace("baseline=120.", "baseline=120,")], "baseline holds '120,"),
        ([msr()[0].rstrip().rsplit("\n", 1)[0]], "camera 1 must hold 23 numbers, not 19"),
        ([kitti_odometry()[0].replace("P1", "P5").replace("P0: ", "P0: 1 ")], "P0 must hold 12"),
        ([opencv()[0], storage(".yml", R=R1, T=np.ones(3), R1=R1, P1=-P1, P2=P2)], "P1, the projection"),
        ([opencv()[0], storage(".yml", R=R1, T=np.ones(3), R1=2 * R1, P1=P1, P2=P2)], "R1 does not hold"),
        ([f"{text}image_size: [{n}, 9]\n" for n, text in enumerate(opencv(), 1)], "image_size differs"),
        (opencv_split()[:2], "give the file with the extrinsics"),
        ([ros_2_printed()[0].replace("  width: 0", "  width: 64")], "roi"),
        (["a: &a [" + "1, " * 999 + "]\nK: [" + "*a, " * 999 + "]\nD: 0"], "K holds over 64"),
        (ros()[:1], "no camera '1'; it has narrow_stereo/left"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_used_is_named(save, texts, cause):
    with pytest.raises(InputError, match=cause):
        read_rig(save(texts)).pair("0", "1")
