import itertools
import json
import re
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness.http_sink import HttpSink
from harness.images import decoded, flat, noise_image
from harness.network import PATIENCE, wait_until
from tests import borrower
from upsight_common.geometry.depth import Depth
from upsight_sink.outputs.http.views import _paint_depth


def test_a_snapshot_is_the_enhanced_image(site, cameras):
    cameras.camera("tür.1", flat((200, 100, 50)))
    site.await_frames("tür.1")
    response = site.get("/streams/tür.1.jpg")
    assert response.headers["Content-Type"] == "image/jpeg"
    assert np.abs(decoded(response.body) - np.array([200, 100, 50])).max() <= 2
    assert abs(float(response.headers["X-Timestamp"]) - time.time()) < PATIENCE
    shapes = {"": (48, 64), "?view=low": (24, 32), "?width=20": (16, 21), "?width=9999": (48, 64)}
    for query, shape in shapes.items():
        assert decoded(site.get(f"/streams/tür.1.jpg{query}").body).shape[:2] == shape


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/streams/nobody.jpg", 404, "/api/streams"),
        ("/streams/<b>.mjpg", 404, "/api/streams"),
        ("/streams/asked.jpg?view=x", 400, "'depth'"),
        ("/streams/asked.mjpg?width=0", 400, "width"),
        ("/static/../routes.py", 404, ""),
    ],
)
def test_a_bad_request_is_explained(site, cameras, path, status, words):
    cameras.camera("asked")
    site.await_frames("asked")
    response = site.get(path)
    assert (response.status, response.headers.get_content_type()) == (status, "text/plain")
    assert words in response.body.decode()


def test_a_bad_or_huge_batch_is_refused(site):
    assert site.get("/api/frames", method="POST", body="[" * 9999).status == 400
    assert site.get("/api/frames", method="POST", body=" " * 200_000).status == 413


def test_near_is_bright_in_every_unit_and_holes_are_dark():
    metres = np.array([[1, 4, np.nan]], np.float32)
    inverse = Depth(np.array([[255, 9]], np.uint8), "inverse", limits=(1, np.inf))
    for depth in Depth(metres, "m"), Depth(8 / metres, "disparity"), Depth(-8 / metres, "disparity"), inverse:
        near, far, *hole = _paint_depth(depth).sum(axis=2)[0]
        assert near > 2 * far
        assert hole in ([], [110])
    assert _paint_depth(Depth(np.zeros((2, 2), np.uint16), "mm")).max() == 40


def test_an_offline_stream_shows_a_card_and_then_resumes(site, cameras):
    camera = cameras.publisher("flaky")
    stop = cameras.pump(lambda: camera.send(flat(200)))
    site.await_frames("flaky")
    images = site.play("/streams/flaky.mjpg")
    assert next(images).mean() > 190
    stop()
    camera.close()
    card = next(each for each in images if each.mean() < 100)
    assert card.shape == (48, 64, 3)
    assert site.get("/streams/flaky.jpg").status == 503
    assert site.metric("upsight_stream_online", stream="flaky") == 0
    cameras.camera("flaky", flat(120))
    assert abs(next(each for each in images if each.mean() > 100).mean() - 120) < 2


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_ffmpeg_records_h264_as_the_manual_says(site, cameras, tmp_path):
    cameras.camera("filmed", flat((40, 90, 200)))
    site.await_frames("filmed")
    reading = ["-use_wallclock_as_timestamps", "1", "-i", f"{site.url}/streams/filmed.mjpg"]
    writing = ["-frames:v", "10", "-c:v", "libx264", "-pix_fmt", "yuv420p", tmp_path / "door.mp4"]
    subprocess.run(["ffmpeg", "-v", "error", *reading, *writing], check=True, timeout=PATIENCE)
    playing = ["ffmpeg", "-i", tmp_path / "door.mp4", "-f", "rawvideo", "-pix_fmt", "bgr24", "-"]
    frames = np.frombuffer(subprocess.check_output(playing), np.uint8).reshape(-1, 48, 64, 3)
    assert len(frames) >= 10
    assert np.abs(frames - np.array([40, 90, 200])).max() <= 6


def test_only_what_is_watched_is_encoded_and_only_once(network):
    site, camera = HttpSink(network), network.publisher()
    wait_until(lambda: not camera.problem)

    def send():
        sent = camera.send(noise_image(), noise_image(1, (48, 64, 3)), np.ones((24, 32), np.float32))
        wait_until(lambda: site.metric("upsight_frames_published_total") > sent)

    for _ in range(3):
        send()
    site.streams()
    assert site.metric("upsight_http_pictures_total") == 0
    players = [site.play("/streams/door.mjpg?view=depth") for _ in range(3)]
    for player in players:
        next(player)
    assert site.metric("upsight_http_pictures_total", view="depth") == 1
    assert site.metric("upsight_http_pictures_total") == 1
    assert site.sink.stop(signal.SIGTERM) == 0
    assert "Traceback" not in site.sink.log


def test_the_use_of_the_reference_is_worked_out_only_while_it_is_watched(site, cameras):
    camera = cameras.publisher("guided")
    cameras.pump(lambda: camera.send(flat(128), flat(128, (48, 64, 3))))
    site.await_frames("guided")
    assert site.get("/streams/guided.jpg").status == 200
    assert borrower.ASKED not in site.sink.log
    painted = decoded(site.get("/streams/guided.jpg?view=reference_use").body).astype(int)
    assert painted[24, 8, 1] > painted[24, 8, 2] + 80
    assert np.ptp(painted[24, 56]) <= 2
    wait_until(lambda: "reference_use" not in site.streams()["guided"]["views"], "the work to stop")


def test_a_stalled_client_holds_up_nobody_and_gets_no_backlog(site, cameras):
    camera, noise, numbers = cameras.publisher("busy"), noise_image(0, (240, 320)), itertools.count()

    def send():
        noise[:32, :32] = 250 if next(numbers) > 60 else 0
        camera.send(noise)

    cameras.pump(send)
    site.await_frames("busy")
    stalled = site.play("/streams/busy.mjpg")
    next(stalled)
    next(each for each in site.play("/streams/busy.mjpg") if each[8, 8] > 200)
    # Of the 60 that it missed, only those in the socket buffers come, and the system sizes those.
    assert len(list(itertools.takewhile(lambda each: each[8, 8] < 200, stalled))) <= 20


def test_the_api_describes_each_stream(site, cameras):
    cameras.camera("described", blur=1.25, scale=3)
    cameras.subscriber("described")
    stream = wait_until(
        lambda: (
            (found := site.streams("?history=described").get("described"))
            and found["blur"]
            and found["fps"]
            and found
        )
    )
    assert {key: stream[key] for key in ("online", "width", "height", "method", "scale", "blur")} == {
        "online": True,
        "width": 96,
        "height": 72,
        "method": "bicubic",
        "scale": 3,
        "blur": 1.25,
    }
    assert stream["views"] == {"enhanced": [96, 72], "low": [32, 24]}
    assert stream["history"][-1]["bytes_per_second"] == stream["bytes_per_second"] > 0
    assert "history" not in site.streams()["described"]
    assert site.get("/healthz").body == b"ok\n"


def test_metrics_keep_the_naming_rules_and_account_for_every_frame(site, cameras):
    camera = cameras.publisher("counted")
    wait_until(lambda: not camera.problem)
    for _ in range(40):
        camera.send(noise_image())

    def accounted():
        return sum(site.metric(f"upsight_frames_{fate}_total", stream="counted") for fate in fates)

    fates = "published", "dropped"
    wait_until(lambda: accounted() == 40)
    published = site.metric("upsight_frames_published_total", stream="counted")
    assert site.metric("upsight_latency_seconds_count", stream="counted") == published
    text = site.get("/metrics").body.decode()
    for family in text_string_to_metric_families(text):
        assert re.fullmatch("(upsight|process)_[a-z_]+", family.name)
        assert family.documentation
        assert not re.search("_(ms|milliseconds|percent|fps|created)", family.name)
    for name, kind in re.findall(r"# TYPE (\S+) (\S+)", text):
        assert name.endswith("_total") == (kind == "counter")


def test_logs_can_be_json_and_hide_passwords(network):
    sink = network.sink("--json-logs", "--http", "off")
    network.camera("tür")
    entries = [json.loads(line) for line in sink.wait_for("is online").log.splitlines()]
    assert entries[-1]["message"].startswith("tür is online")
    assert {tuple(entry) for entry in entries} == {("time", "level", "logger", "message")}
    script = """
import logging, upsight_common.logs as logs
logs.start_logging(True)
logging.error('rtsp://me:hunter2@cam/"a"', exc_info=ValueError("token=hunter2"))
"""
    log = network.script(script).wait_for("\n").log
    assert json.loads(log)["message"] == 'rtsp://***@cam/"a"'
    assert "hunter2" not in log
