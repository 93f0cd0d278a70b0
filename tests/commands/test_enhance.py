"""`upsight enhance` on images and folders. Bicubic makes the right answer plain."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms

import upsight
from tests.scenes import BARREL, camera, photograph, room
from upsight_common.calibration import native, read_rig
from upsight_common.degradation import Degradation
from upsight_common.files import load_image, read_map, save_image
from upsight_common.geometry.rig import Rig
from upsight_common.image_files.file_image import FileImage
from upsight_common.images import quantize
from upsight_common.media.frame import VideoFrame

RGB = cv2.resize(np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8), (37, 23))
ALPHA = np.tile(np.linspace(1, 255, 37).astype(np.uint8), (23, 1))
BGR = np.ascontiguousarray(RGB[..., ::-1])
DEEP = np.dstack([BGR, ALPHA]).astype(np.uint16) * 251 + 7


@pytest.fixture
def enhance(tmp_path):
    def run(*arguments, method="bicubic", status=0):
        command = [sys.executable, "-m", "upsight", "enhance", "--method", method, *arguments]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result.stdout + result.stderr

    return run


def doubled(image):
    return cv2.resize(np.ascontiguousarray(image), None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)


def turned_right():
    exif = Image.Exif()
    exif[0x0112] = 6
    return exif


def test_a_folder_as_people_have_it(enhance, tmp_path):
    folder, rgba, palette = (
        tmp_path / "Ferien [2]",
        np.dstack([RGB, ALPHA]),
        Image.fromarray(RGB).quantize(16),
    )
    (folder / "thumbnails").mkdir(parents=True)
    Image.fromarray(RGB).save(folder / "café au lait.JPG", exif=turned_right(), quality=100, subsampling=0)
    Image.fromarray(rgba).save(folder / "alpha.png", exif=turned_right())
    Image.fromarray(rgba).save(folder / "alpha.TIF")
    Image.fromarray(rgba).save(folder / "alpha.webp", lossless=True, exact=True)
    Image.fromarray(rgba[..., 2:].copy()).save(folder / "grey.png")
    palette.save(folder / "palette.png")
    cv2.imwrite(str(folder / "deep.png"), DEEP)
    cv2.imwrite(str(folder / "deep.tiff"), DEEP[..., 0].copy())
    for stray in ("Thumbs.db", "._alpha.png", "notes.txt"):
        (folder / stray).write_text("stray")
    assert "8 frames" in enhance(folder.name, "-o", "out")

    def result(name):
        return cv2.imdecode(np.fromfile(tmp_path / "out" / name, np.uint8), cv2.IMREAD_UNCHANGED)

    def close(found, expected, mean_error):
        assert (found.shape, found.dtype) == (doubled(expected).shape, expected.dtype)
        assert abs(found.astype(int) - doubled(expected)).mean() <= mean_error

    close(result("café au lait.JPG"), np.rot90(BGR, -1), 3)
    close(result("alpha.png"), np.rot90(np.dstack([BGR, ALPHA]), -1), 0.1)
    close(np.asarray(Image.open(tmp_path / "out/alpha.TIF")), rgba, 0.1)
    close(result("alpha.webp")[..., 3], ALPHA, 0)
    close(np.asarray(Image.open(tmp_path / "out/grey.png")), rgba[..., 2:], 0.1)
    close(result("palette.png"), np.asarray(palette.convert("RGB"))[..., ::-1], 0.1)
    close(result("deep.png"), DEEP, 1)
    close(result("deep.tiff"), DEEP[..., 0], 0)
    assert len(list((tmp_path / "out").iterdir())) == 8


def test_formats_keep_what_they_can_hold(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for name in ("a.tif", "a.webp", "a.jpg"):
        save_image(FileImage(VideoFrame.of(DEEP[..., :3]), DEEP[..., 3], profile), tmp_path / name)
    tiff, webp, jpeg = (load_image(tmp_path / name) for name in ("a.tif", "a.webp", "a.jpg"))
    np.testing.assert_array_equal(np.dstack([tiff.image, tiff.alpha]), DEEP)
    np.testing.assert_array_equal(webp.alpha, quantize(DEEP[..., 3] / 257))
    assert (jpeg.alpha, jpeg.profile, webp.profile) == (None, profile, profile)
    assert jpeg.image[:, 0].min() > 245


def test_a_damaged_picture_does_not_cost_the_rest_of_its_folder(enhance, tmp_path):
    (tmp_path / "in").mkdir()
    whole = cv2.imencode(".jpg", doubled(BGR))[1].tobytes()
    for name, content in (("1.jpg", whole), ("2.jpg", whole[:-400]), ("3.jpg", whole)):
        (tmp_path / "in" / name).write_bytes(content)
    assert "2.jpg" in enhance("in", "-o", "out", status=1)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["1.jpg", "3.jpg"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("in/a.png -o in/../in/a.png", "would be overwritten"),
        ("in/a.png -o link.png", "would be overwritten"),
        ("in -o in", "would be overwritten"),
        ("in/a.png -o big.png --reference big.png", "would be overwritten"),
        ("in -o out.png", "needs a folder or video"),
        ("in/a.png -o out.xyz", "must be a folder or end in"),
        ("absent.png -o out.png", "no such file"),
        ("pages.tif -o out.png", "several pages"),
        ("big.png -o out.png --reference in/a.png", "must be the larger"),
        ("in/a.png -o out.png --reference big.png --depth depth.npy", "needs --calibration"),
        ("in/a.png -o out.png --reference big.png --disparity big.png", "colour image"),
    ],
)
def test_mistakes_are_named_and_change_nothing(enhance, tmp_path, arguments, cause):
    (tmp_path / "in").mkdir()
    cv2.imwrite(str(tmp_path / "in/a.png"), BGR)
    cv2.imwrite(str(tmp_path / "big.png"), doubled(BGR))
    Image.fromarray(RGB).save(tmp_path / "pages.tif", append_images=[Image.fromarray(RGB)], save_all=True)
    np.save(tmp_path / "depth.npy", np.ones((4, 4)))
    (tmp_path / "link.png").symlink_to("in/a.png")

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = contents()
    assert cause in enhance(*arguments.split(), status=1)
    assert contents() == before


@pytest.mark.parametrize(("order", "scale"), [("<", "-0.003922"), (">", "1.0")])
def test_a_pfm_is_read_bottom_up_and_unscaled(tmp_path, order, scale):
    values = np.array([[1.5, np.inf, 3], [4, 5, 6]])
    (tmp_path / "d.PFM").write_bytes(
        f"Pf\n3 2\n{scale}\n".encode() + values[::-1].astype(f"{order}f4").tobytes()
    )
    np.testing.assert_array_equal(read_map(tmp_path / "d.PFM"), values)


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rig")
    cameras = [
        camera(name, (x, 0, 0), (0, x / 3, 0), BARREL) for name, x in (("l", -0.2), ("m", 0), ("r", 0.2))
    ]
    native.write(Rig(tuple(cameras), "m"), folder / "rig.yaml")
    for view in cameras:
        picture, depth = photograph(room(), view)
        cv2.imwrite(
            str(folder / f"{view.name}.png"),
            Degradation(3, 1.5).shoot(picture) if view.name == "m" else picture,
        )
        cv2.imwrite(str(folder / f"{view.name}-mm.png"), quantize(1000 * depth[1::3, 1::3], np.uint16))
    return folder


def rig_flags(rig, cameras, *references):
    flags = [rig / "m.png", "-o", "out.png", "--calibration", rig / "rig.yaml", "--cameras", cameras]
    return flags + [flag for name in references for flag in ("--reference", rig / f"{name}.png")]


def test_a_rig_with_two_references_gives_what_the_library_gives(enhance, tmp_path, rig):
    report = enhance(*rig_flags(rig, "m,l,r", "l", "r"), "--depth", rig / "m-mm.png", method="live")
    assert "x3" in report
    assert "placed by depth" in report
    picture = {name: cv2.imread(str(rig / f"{name}.png"), -1) for name in ("l", "m", "r", "m-mm")}
    pair = read_rig(rig / "rig.yaml").pair
    views = [upsight.Reference(picture[n], cameras=pair("m", n), low_depth=picture["m-mm"]) for n in "lr"]
    expected = upsight.Enhancer(3).enhance(picture["m"], views)
    np.testing.assert_array_equal(cv2.imread(str(tmp_path / "out.png"), -1), expected)


@pytest.mark.parametrize(
    ("cameras", "unit", "cause"), [("r,m", "mm", "swapped"), ("m,r", "m", "1000 times too far")]
)
def test_a_contradicted_rig_is_named_and_not_used(enhance, rig, cameras, unit, cause):
    depth = "--reference-depth", rig / "r-mm.png", "--depth-unit", unit
    report = enhance(*rig_flags(rig, cameras, "r"), *depth, method="live")
    assert cause in report
    assert "matched reference" in report


def test_what_transparency_hides_leaves_no_ring(enhance, tmp_path):
    cv2.imwrite(
        str(tmp_path / "disc.png"), cv2.circle(np.zeros((32, 32, 4), np.uint8), (16, 16), 9, [255] * 4, -1)
    )
    enhance("disc.png", "-o", "out.png")
    assert load_image(tmp_path / "out.png").opaque().image.min() == 255


def test_scale_1_keeps_the_size(enhance, tmp_path):
    cv2.imwrite(str(tmp_path / "in.png"), BGR)
    assert "x1" in enhance("in.png", "-o", "out.png", "--scale", "1")
    np.testing.assert_array_equal(cv2.imread(str(tmp_path / "out.png")), BGR)
