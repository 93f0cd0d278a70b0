"""The push to an RTSP server, through MediaMTX and with the FFmpeg arguments that Frigate records with."""

import shutil
import signal
import socket
import time

import av
import numpy as np
import pytest

from harness.frames import panning
from harness.http_sink import HttpSink
from harness.mediamtx import MediaMtx
from harness.network import PATIENCE
from upsight_common.errors import InputError
from upsight_sink.settings import SinkSettings

PASSWORD = "s3cret@1"
# Frigate's preset-rtsp-restream and preset-record-generic, with shorter segments that are named by number.
RESTREAM = "-rtsp_transport", "tcp", "-timeout", "5000000"
RECORD = "-f segment -segment_time 1 -segment_format mp4 -reset_timestamps 1 -c copy -an"


def pushing(network, place, password=PASSWORD):
    address = f"rtsp://sink:{password.replace('@', '%40')}@{place}/yard"
    return HttpSink(network, settings=f"rtsp = '{address}'\n[streams.private]\npush = false")


@pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs MediaMTX")
def test_frigates_recording_is_as_long_as_the_time_that_passed_and_the_push_outlives_its_server(network):
    server = MediaMtx(network, "sink", PASSWORD)
    site, address = pushing(network, server.place), f"rtsp://{server.place}/yard/door"
    camera = network.publisher()
    network.pump(lambda: camera.send(panning(camera.captured)), rate=10)
    network.camera("private")
    site.sink.wait_for(f"door: cannot push to {address}: Connection refused")
    first = server.start()
    site.sink.wait_for("door: pushing to")
    first.stop(signal.SIGKILL)
    server.start()
    site.sink.wait_for("door: pushing to", times=2)

    segments = network.folder / "%d.mp4"
    recorder = network.start("ffmpeg", "-nostdin", *RESTREAM, "-i", address, *RECORD.split(), segments)
    opened = [recorder.wait_for(f"{number}.mp4' for writing") and time.monotonic() for number in (2, 4)]
    seconds = 0.0
    for number in 2, 3:
        with av.open(network.folder / f"{number}.mp4") as video:
            frames = list(video.decode())
            seconds += video.duration / av.time_base
        assert {(frame.width, frame.is_corrupt) for frame in frames} == {(128, False)}
    assert seconds == pytest.approx(np.ptp(opened), abs=0.6)

    streams = site.streams()
    assert streams["door"]["outputs"]["rtsp"] == address
    assert "rtsp" not in streams["private"]["outputs"]
    assert "private: pushing" not in site.sink.log
    assert "s3cret" not in site.sink.log + str(streams)


@pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs MediaMTX")
def test_a_wrong_password_is_named_as_the_cause_and_not_quoted(network):
    server = MediaMtx(network, "sink", PASSWORD)
    server.start()
    site = pushing(network, server.place, "outdated")
    network.camera()
    assert "outdated" not in site.sink.wait_for("it refuses the user or the password").log


def test_a_silent_server_holds_up_no_stream(network):
    server = network.keep(socket.create_server(("127.0.0.1", 0)))
    server.settimeout(PATIENCE)
    pushing(network, f"127.0.0.1:{server.getsockname()[1]}")
    network.camera()
    subscriber = network.subscriber()
    while network.keep(server.accept()[0]).recv(7) != b"OPTIONS":
        pass
    asked = time.time()
    while subscriber.receive(3).captured_at < asked + 0.5:
        pass


@pytest.mark.parametrize(
    "address", ["nvr:8554", "rtsps://me:s3cret@nvr", "rtsp://me:s3cret/1@nvr", "rtsp://me:1#s3cret@nvr"]
)
def test_a_bad_address_is_explained_without_its_password(address):
    with pytest.raises(InputError, match="write @ as %40") as refusal:
        SinkSettings.read(None, {"rtsp": address})
    assert "s3cret" not in str(refusal.value)
