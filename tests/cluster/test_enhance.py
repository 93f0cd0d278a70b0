"""`upsight enhance --ray`, on real clusters."""

from pathlib import Path

import cv2
import numpy as np

from harness.images import noise_image
from harness.network import PATIENCE, wait_until
from tests.cluster.conftest import TELLING
from tests.recording.footage import rig, save
from tests.scenes import blotches
from upsight_common.degradation import Degradation
from upsight_common.images import psnr, quantize

PIECE_FRAMES = 150


def write(folder, images):
    folder.mkdir()
    for number, image in enumerate(images):
        cv2.imwrite(str(folder / f"{number:03}.png"), image)
    return folder


def read(folder):
    return [cv2.imread(str(file), cv2.IMREAD_UNCHANGED) for file in sorted(folder.iterdir())]


def test_a_cluster_gives_the_local_results_and_outlives_a_node(machines, tmp_path):
    machines.start_cluster((1, 1), **TELLING, RAY_health_check_period_ms="500")

    def both(source, *flags, status=0):
        outputs = tmp_path / f"{source.stem}-here", tmp_path / f"{source.stem}-there"
        for output, more in zip(outputs, ([], ["--ray", machines.head]), strict=True):
            job = machines.upsight("enhance", source, "-o", output, *flags, *more)
            assert job.popen.wait(4 * PATIENCE) == status, job.log
        return *map(read, outputs), job.log

    # One long noisy scene, then a short one, an image with 16 bits and alpha, and a damaged file.
    rng, length = np.random.default_rng(0), PIECE_FRAMES + 10
    truth = quantize(blotches(0, 96))
    shots = [Degradation(2, 1).shoot(scene, 10, rng) for scene in [truth] * length + [255 - truth] * 3]
    folder = write(tmp_path / "in", [*shots, noise_image(shape=(24, 32, 4)).astype(np.uint16) * 257])
    (folder / "damaged.png").write_text("not an image")
    here, there, log = both(folder, status=1)
    assert "damaged.png" in log
    assert len(here) == len(there) == length + 4
    for number, (own, other) in enumerate(zip(here, there, strict=True)):
        if PIECE_FRAMES <= number < length:
            assert psnr(other, truth) > psnr(here[0], truth) + 1, "a piece began without history"
            assert psnr(other, own) > 40
        else:
            np.testing.assert_array_equal(other, own)

    (recording,) = save(tmp_path / "rig.mcap", rig(3))
    here, there, log = both(recording, "--reference", "right", "--method", "bicubic")
    np.testing.assert_array_equal(here, there)
    assert log.count("its depth is unused without a rig") == 1

    whites = write(tmp_path / "whites", [np.full((8, 8, 3), 255, np.uint8)] * 6)
    flags = "--separate", "--method", "telling", "--ray", machines.head
    job = machines.upsight("enhance", whites, "-o", tmp_path / "out", *flags, program="tests.cluster.methods")
    wait_until(lambda: len(list(Path(machines.home).glob("holding-*"))) == 2, "both machines to work")
    machines.kill("helper")
    Path(machines.home, "go").touch()
    assert job.popen.wait(2 * PATIENCE) == 0, job.log
    assert [image[0, 0, 0] for image in read(tmp_path / "out")] == [1] * 6
