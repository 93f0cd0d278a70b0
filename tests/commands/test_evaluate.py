"""`upsight evaluate`"""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from skimage import data, metrics

from upsight_common.degradation import Degradation
from upsight_common.errors import InputError
from upsight_sink.offline.evaluation.protocol import Protocol, studio_luma
from upsight_sink.offline.evaluation.run import Evaluator
from upsight_sink.offline.evaluation.scenes import Scene, find_scenes
from upsight_sink.sr.bicubic import bicubic

PHOTO = np.ascontiguousarray(data.astronaut()[60:181, 150:301, ::-1])


def save(path, image=PHOTO):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imencode(path.suffix, image)[1].tofile(path)
    return path


def stereo_scene(folder):
    save(folder / "left.png")
    save(folder / "right.png", np.roll(PHOTO, -5, 1))
    np.save(folder / "disparity.npy", np.full((60, 75), 5.0))


@pytest.fixture
def evaluate(tmp_path):
    def run(*arguments, status=0):
        command = [sys.executable, "-m", "upsight", "evaluate", *arguments]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run


def test_json_and_sheet_of_images_a_video_and_a_stereo_scene(evaluate, tmp_path):
    save(tmp_path / "set/a.png")
    save(tmp_path / "set/b.png", PHOTO[:30, :40, 0].astype(np.uint16) * 257)
    stereo_scene(tmp_path / "set/d")
    video = cv2.VideoWriter(str(tmp_path / "set/c.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 48))
    for step in range(5):
        video.write(PHOTO[step : step + 48, :64].copy())
    video.release()

    flags = (
        "--method",
        "bicubic,paper",
        "--papers",
        "--scale",
        "3",
        "--frames",
        "2",
        "--json",
        "--sheet",
        "crops.png",
    )
    report = json.loads(evaluate("set", *flags).stdout)

    photo, _, _, stereo = scenes = report["scenes"]
    expected = [(1, "single"), (1, "single"), (2, "single"), (1, "depth")]
    assert [(scene["frames"], scene["guidance"]) for scene in scenes] == expected
    truth = PHOTO[:120, :150]
    pair = truth[3:-3, 3:-3], bicubic(Degradation(3, 1.5).shoot(truth), 3)[3:-3, 3:-3]
    wang = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2}
    assert photo["methods"]["bicubic"]["psnr"] == pytest.approx(metrics.peak_signal_noise_ratio(*pair))
    assert photo["methods"]["bicubic"]["ssim"] == pytest.approx(
        metrics.structural_similarity(*pair, **wang), 1e-4
    )
    assert stereo["methods"]["paper"]["psnr"] > photo["methods"]["paper"]["psnr"] + 2
    figures = [scene["methods"]["paper"]["psnr"] for scene in scenes]
    assert report["mean"]["paper"]["psnr"] == pytest.approx(np.mean(figures))
    assert report["protocol"]["blur"] == 1.5

    sheet = cv2.imread(str(tmp_path / "crops.png"))
    assert sheet.shape == (968, 808, 3)
    assert cv2.matchTemplate(truth, sheet[28:220:2, 8:200:2].copy(), cv2.TM_SQDIFF_NORMED).min() < 1e-4


def test_by_default_the_camera_is_real_and_video_is_coded(evaluate, tmp_path):
    for step in range(3):
        save(tmp_path / f"walk/{step}.png", PHOTO[step : step + 102, :150])
    default, finer = (
        json.loads(evaluate("walk", "--sequence", "--method", "bicubic", "--json", *flags).stdout)
        for flags in ((), ("--crf", "10"))
    )
    assert [default["protocol"][key] for key in ("blur", "blind", "crf")] == [None, True, 25]
    assert list(default["mean"]) == ["lanczos", "bicubic"]
    assert default["mean"]["lanczos"]["psnr"] < finer["mean"]["lanczos"]["psnr"] - 0.5
    for scale in 2, 3:
        trial = Protocol(scale, None).degrade(PHOTO)
        area = cv2.resize(trial.truth, trial.low.shape[1::-1], interpolation=cv2.INTER_AREA)
        np.testing.assert_allclose(trial.low, area.astype(int), atol=1)


def test_the_table_survives_a_damaged_file_and_keeps_names_as_text(evaluate, tmp_path):
    save(tmp_path / "[red]é.png")
    save(tmp_path / "tiny.png", PHOTO[:9])
    (tmp_path / "broken.jpg").write_text("not an image")
    result = evaluate(".", "--method", "bicubic", "--luma", "--noise", "5", "--jpeg", "80", status=1)
    assert "x2, blur 1, noise 5, JPEG quality 80, luma" in result.stdout
    assert "[red]é.png" in result.stdout
    for words in ("broken.jpg: damaged, or not an image", "tiny.png: too small", "2 of 3 scenes"):
        assert words in result.stderr


def test_an_exact_result_is_still_json(evaluate, tmp_path):
    save(tmp_path / "flat.png", np.full((30, 30), 9, np.uint8))
    assert (
        json.loads(evaluate("flat.png", "--method", "bicubic", "--json").stdout)["mean"]["bicubic"]["psnr"]
        is None
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--sheet", "a.png"), "would be overwritten"),
        (("--sheet", "a.pdf"), "must name an image"),
        (("--method", "magic"), "method must be one of"),
        (("--blur", "nan", "--blind"), "blur must be"),
        (("missing",), "no such file"),
    ],
)
def test_refusals(evaluate, tmp_path, flags, message):
    before = save(tmp_path / "a.png").read_bytes()
    assert message in evaluate("a.png", "--method", "bicubic", *flags, status=1).stderr
    assert (tmp_path / "a.png").read_bytes() == before


def test_finding_scenes(tmp_path):
    for name in (
        "2014/im0",
        "2014/im1",
        "2014/disp0",
        "2014/disp0GT",
        "2006/view1",
        "2006/view5",
        "2006/disp1",
    ):
        save(tmp_path / f"{name}.png")
    for name in ("drive/left/1", "drive/right/1", "walk/10", "walk/9", "walk/.hidden"):
        save(tmp_path / f"{name}.png")
    (tmp_path / "walk/loop").symlink_to(tmp_path)
    old, new, drive, walk = (tmp_path / name for name in ("2006", "2014", "drive", "walk"))
    assert find_scenes(tmp_path, sequence=True) == [
        Scene(old, old / "view1.png", old / "view5.png"),
        Scene(new, new / "im0.png", new / "im1.png", new / "disp0GT.png"),
        Scene(drive, drive / "left", drive / "right"),
        Scene(walk, walk),
    ]
    assert [scene.path.name for scene in find_scenes(tmp_path)[3:]] == ["9.png", "10.png"]
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="holds no images"):
        find_scenes(tmp_path / "empty")


def test_the_protocol_does_what_it_states(tmp_path):
    stereo_scene(tmp_path)
    (scene,) = find_scenes(tmp_path)

    def run(**settings):
        return Evaluator(Protocol(2, 1.0, **settings), ["bicubic"]).run(scene, 1)

    def figure(**settings):
        return run(**settings).scores["bicubic"].psnr

    assert figure(noise=5) == figure(noise=5) != figure(noise=5, seed=1)
    assert figure() > figure(jpeg=90) > figure(jpeg=30)
    for depth in (True, False):
        assert Protocol(2, 1.0, depth=depth).degrade(*next(scene.frames(1))).reference.has_geometry == depth
    np.testing.assert_allclose(studio_luma(PHOTO), 16 + PHOTO @ [24.966, 128.553, 65.481] / 255, atol=1e-3)
