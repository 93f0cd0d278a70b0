"""H.264 for players and recorders: MPEG-TS over HTTP, read by PyAV and by ffmpeg."""

import itertools
import socket
import subprocess
import time
from contextlib import closing

import av
import numpy as np
import pytest

from harness.frames import panning
from harness.network import PATIENCE
from upsight_common.images import psnr
from upsight_common.media.ffmpeg import from_av
from upsight_common.media.mux import TimedPacket
from upsight_sink.outputs.broadcast import KEY_INTERVAL
from upsight_sink.outputs.player import MOST_BACKLOG, Player
from upsight_sink.sr.bicubic import bicubic


def moving(network, name, shape=(48, 64, 3), rate=15, clock=time.time, **options):
    """Returns what stops it."""
    camera = network.publisher(name, **options)
    stop = network.pump(lambda: camera.send(panning(camera.captured, shape), captured_at=clock()), rate)
    return lambda: (stop(), camera.close())


def watch(network, site, name):
    """Decoded frames, with any damage an error."""
    options = {"probesize": "32", "analyzeduration": "1"}
    video = network.keep(av.open(f"{site.url}/streams/{name}.ts", options=options, timeout=PATIENCE))
    video.streams.video[0].codec_context.options = {"err_detect": "explode"}
    return video.decode(video=0)


def is_card(frame):
    return np.median(frame.to_ndarray(format="gray")) < 40


def test_a_player_gets_the_enhanced_frames_at_their_capture_times_with_regular_key_frames(site, cameras):
    moving(cameras, "tür", codec="lossless")
    subscriber, captures = cameras.subscriber("tür", codec="lossless"), []
    cameras.pump(lambda: captures.append(subscriber.receive(PATIENCE)), rate=1000)
    site.await_frames("tür")
    frames = list(itertools.takewhile(lambda frame: frame.time < 4.6, watch(cameras, site, "t%C3%BCr")))
    assert frames[0].key_frame
    keys = np.diff([frame.time for frame in frames if frame.key_frame])
    assert abs(keys[-1] - KEY_INTERVAL) < KEY_INTERVAL / 2
    offsets = []
    for frame in frames[::5]:
        image = frame.to_ndarray(format="bgr24")
        best = max(captures.copy(), key=lambda capture: psnr(capture.image, image))
        if psnr(best.image, image) > 25:
            offsets.append(best.captured_at - frame.time)
    assert len(offsets) > len(frames) / 10
    assert np.ptp(offsets) < 0.03


def test_a_player_outlasts_an_outage_a_restart_and_a_change_of_size_and_clock(site, cameras):
    stop = moving(cameras, "moody")
    site.await_frames("moody")
    frames, seen = watch(cameras, site, "moody"), []

    def until(wanted):
        for frame in frames:
            seen.append((frame.time, time.monotonic()))
            if wanted(frame):
                return frame
        raise AssertionError("the video has ended")

    until(lambda frame: len(seen) > 5)
    stop()
    assert until(is_card).width == 128
    moving(cameras, "moody", (64, 96, 3), clock=time.monotonic)
    until(lambda frame: frame.width == 192 and not is_card(frame))
    count = len(seen)
    until(lambda frame: len(seen) > count + 10)
    stamps, arrivals = np.transpose(seen)
    assert 0 < np.diff(stamps).min() <= np.diff(stamps).max() < 4
    assert abs((stamps[-1] - stamps[5]) - (arrivals[-1] - arrivals[5])) < 0.7


def test_a_slow_cameras_last_frame_starts_a_player(site, cameras):
    camera = cameras.publisher("slow")
    camera.send(panning(0))
    cameras.pump(lambda: camera.send(panning(0)), rate=0.5)
    site.await_frames("slow")
    first = next(watch(cameras, site, "slow"))
    assert psnr(first.to_ndarray(format="bgr24"), bicubic(panning(0), 2)) > 28


def test_players_and_a_fast_subscriber_share_one_encoding(site, cameras):
    moving(cameras, "shared")
    site.await_frames("shared")
    subscriber = cameras.subscriber("shared", codec="h264")
    subscriber.receive(PATIENCE)
    players = [watch(cameras, site, "shared") for _ in range(2)]
    received = {subscriber.receive(PATIENCE).tracks["enhanced"].to_image().tobytes() for _ in range(20)}
    for player in players:
        shown = (from_av(frame).to_image().tobytes() for frame in itertools.islice(player, 40))
        assert any(image in received for image in shown)


def test_a_slow_player_skips_to_a_key_frame():
    player = Player("door", lambda: None)
    packets = [TimedPacket(b"", number % 20 == 5, (2, 2), number / 10) for number in range(80)]
    dropped = sum(map(player.put, packets))
    assert list(iter(player.take, None)) == packets[65:]
    assert dropped == 60


def test_a_stalled_client_delays_nobody_and_then_gets_only_whole_frames(site, cameras):
    moving(cameras, "busy", (180, 240, 3), rate=10, codec="jpeg")
    site.await_frames("busy")
    with closing(site.connect()) as connection:
        connection.sock = socket.socket()
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.sock.connect((connection.host, connection.port))
        connection.request("GET", "/streams/busy.ts")
        response = connection.getresponse()
        assert response.headers["Content-Type"] == "video/mp2t"
        dropped = 0
        for earlier, frame in itertools.pairwise(watch(cameras, site, "busy")):
            assert frame.time - earlier.time < MOST_BACKLOG
            dropped, before = site.streams()["busy"]["dropped"].get("slow_downlink", 0), dropped
            if frame.time > MOST_BACKLOG and dropped > before + 4:
                break
        with av.open(response, format="mpegts", options={"probesize": "32"}, buffer_size=188) as video:
            video.streams.video[0].codec_context.options = {"err_detect": "explode"}
            for earlier, frame in itertools.pairwise(video.decode(video=0)):
                assert not frame.is_corrupt
                if frame.time - earlier.time > MOST_BACKLOG:
                    break
            assert frame.key_frame


def test_ffmpeg_copies_it_without_a_complaint(site, cameras, tmp_path):
    moving(cameras, "copied", rate=10)
    site.await_frames("copied")
    source = "-analyzeduration", "1", "-i", f"{site.url}/streams/copied.ts"
    command = "ffmpeg", "-v", "error", *source, "-t", "1.5", "-c", "copy", tmp_path / "copy.mp4"
    assert subprocess.run(command, capture_output=True, timeout=PATIENCE, check=True).stderr == b""
    with av.open(tmp_path / "copy.mp4") as video:
        assert [frame.time for frame in video.decode()][-1] == pytest.approx(1.4, abs=0.3)


def test_the_api_lists_addresses_that_answer(site, cameras):
    cameras.camera("listé")
    site.await_frames("listé")
    outputs = site.streams()["listé"]["outputs"]
    assert (outputs["ts"], outputs["zeromq"]) == ("/streams/list%C3%A9.ts", cameras.publish)
    assert site.get(outputs["snapshot"]).status == 200
    assert site.get("/streams/nobody.ts").status == 404
    assert site.get(outputs["ts"], {"Host": "elsewhere.example"}).status == 403
