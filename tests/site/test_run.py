"""`upsight run`, and a node with several cameras, as real processes."""

import json
import os
import re
import signal
import socket
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest

import upsight
from harness.http_sink import SiteRun, basic
from harness.images import noise_image
from harness.network import PATIENCE, ROOT, receive_until, wait_until
from tests.clips import ffmpeg
from tests.ip_cameras import LOGIN, rtsp_camera
from upsight.demo.network import free_addresses
from upsight_common.recording.reader import Recording
from upsight_common.transport.keys import Keyring
from upsight_common.transport.probe import probe

README_FILE = re.search(r"```toml\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[1]
STILL = 'source = "still.png"\nloop = true\nrate = 10\n'


Site = partial(SiteRun, start_new_session=True)


def processes_of(leader):
    """The command lines of all that a process with a session of its own has started, by process id."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, _, _, session = (folder / "stat").read_text().rpartition(")")[2].split()[:4]
            if int(session) == leader.popen.pid and state != "Z":
                found[int(folder.name)] = (folder / "cmdline").read_text().replace("\0", " ").strip()
    return found


def process_named(leader, title):
    return next((pid for pid, line in processes_of(leader).items() if line == f"upsight {title}"), None)


@pytest.fixture
def write(tmp_path):
    cv2.imwrite(str(tmp_path / "still.png"), noise_image(0, (48, 64, 3)))

    def write(text):
        (tmp_path / "site.toml").write_text(text)
        return tmp_path / "site.toml"

    return write


@pytest.mark.timeout(300)
def test_the_readmes_file_plays_three_cameras_in_ffmpeg_and_records_under_its_limit(network, write, tmp_path):
    assert len(README_FILE.splitlines()) < 20
    limit, channels = 100_000, {"door": 0, "yard": 1, "garage": 2}
    with rtsp_camera("red") as red, rtsp_camera("green") as green, rtsp_camera("blue") as blue:
        ports = [red, green, blue]
        text = re.sub(r'rtsp://[^"]+', lambda _: f"rtsp://{LOGIN}@127.0.0.1:{ports.pop(0)}/door", README_FILE)
        site = Site(network, write(text.replace('"50GB"', f'"{limit}B"')))
        site.await_frames(*channels)
        for name, channel in channels.items():
            played = ffmpeg(f"-i {site.url}/streams/{name}.ts -frames:v 5 -pix_fmt rgb24 -f rawvideo -")
            frames = np.frombuffer(played, np.uint8).reshape(5, 240, 320, 3)
            assert frames.mean(axis=(0, 1, 2)) == pytest.approx(255 * np.eye(3)[channel], abs=12)
        assert {stream["method"] for stream in site.streams().values()} == {"live"}
        first = wait_until(lambda: re.search(r"recording to (\S+)", site.sink.log), "a recording")[1]
        wait_until(lambda: not Path(first).exists(), "the oldest file to make room")
        assert "hunter2" not in "".join(processes_of(site.sink).values())
        os.killpg(site.sink.popen.pid, signal.SIGINT)  # As a terminal does.
        assert site.sink.popen.wait(PATIENCE) == 0
    wait_until(lambda: not processes_of(site.sink), "its processes to end")
    assert 0 < sum(file.stat().st_size for file in tmp_path.glob("recordings/*.mcap")) <= limit
    assert Recording(tmp_path / "recordings").counts.keys() == channels.keys()
    assert not re.search("hunter2|Traceback", site.sink.log)


def test_a_stalled_sink_costs_its_own_cameras_recording_nothing(network, write, tmp_path):
    with rtsp_camera("red") as port:
        camera = f'[cameras.door]\nsource = "rtsp://{LOGIN}@127.0.0.1:{port}/door"\n'
        site = Site(network, write(f'method = "bicubic"\n{camera}[record]\nfolder = "recordings"'))
        site.await_frames("door")
        site.sink.wait_for("recording to")
        site.sink.popen.send_signal(signal.SIGSTOP)
        time.sleep(3)
        site.sink.popen.send_signal(signal.SIGCONT)
        receive_until(network.subscriber("door"), lambda frame: frame.age < 1)
        assert site.sink.stop(signal.SIGTERM) == 0
    sequences = [frame.sequence for frame in Recording(tmp_path / "recordings").frames(["door"])]
    assert len(sequences) > 30
    assert sequences == list(range(sequences[0], sequences[-1] + 1))
    assert "does not fit" not in site.sink.log


def test_failures_are_told_and_retried_and_touch_no_other_camera(network, write, tmp_path):
    Keyring(tmp_path / "keys").add("far", "node", (), network.listen, tmp_path / "far.key")
    (tmp_path / "password").write_text("a long password")
    closed = free_addresses(1)[0].removeprefix("tcp://")
    file = write(
        'method = "bicubic"\nscale = 2\nrequire_keys = true\nkeys = "keys"\npassword_file = "password"\n'
        f"[cameras.steady]\n{STILL}scale = 3\n[cameras.crashing]\n{STILL}"
        f'[cameras.off]\nsource = "rtsp://{LOGIN}@{closed}/door"\n'
        f'[cameras.late]\nsource = "{tmp_path}/late.png"\nloop = true\nrate = 10\n[record]\n'
    )
    site = Site(network, file)
    run = site.sink

    def streams():
        return {
            each["name"]: each for each in json.loads(site.get("/api/streams", basic("a long password")).body)
        }

    assert streams().keys() == {"steady", "crashing", "off", "late"}
    for name, cause in ("off", "nothing listens"), ("late", "there is no file"):
        wait_until(lambda name=name, cause=cause: cause in str(streams()[name]["problem"]), cause)
        assert not streams()[name]["online"]
    wait_until(lambda: streams()["steady"]["width"] == 3 * 64 and streams()["crashing"]["width"] == 2 * 64)
    (tmp_path / "late.png").symlink_to("still.png")
    os.kill(process_named(run, "camera crashing"), signal.SIGKILL)
    run.wait_for("camera crashing: its process was ended by a signal").wait_for("crashing is online", 2)
    run.wait_for("late is online")
    assert run.log.count("there is no file") == 1

    # Its own processes needed no key, and everybody else still does.
    for address, role in (network.listen, "node"), (network.publish, "viewer"):
        with pytest.raises(upsight.UpsightError, match="needs a key"):
            probe(address, role=role, timeout=PATIENCE)
    private = Path(re.search(r"ipc://(\S+)/nodes", run.log)[1])
    assert private.stat().st_mode & 0o777 == 0o700
    network.camera(None, key=tmp_path / "far.key")
    run.wait_for("far is online")

    assert "steady is offline (its node has gone)" not in run.log
    os.kill(next(pid for pid, line in processes_of(run).items() if "forkserver" in line), signal.SIGKILL)
    received = streams()["steady"]["received"]
    assert run.stop(signal.SIGTERM) == 0
    wait_until(lambda: not processes_of(run), "its processes to end")
    assert not private.exists()
    assert "had not stopped" not in run.log
    recording = Recording(tmp_path / "recordings")
    assert recording.counts.keys() == {"steady", "crashing", "late", "far"}
    assert recording.counts["steady"] >= received
    assert not re.search("hunter2|Traceback", run.log)


def test_one_camera_needs_no_file_and_a_killed_site_leaves_nothing_running(network, tmp_path_factory):
    environment = os.environ | {"TMPDIR": str(tmp_path_factory.mktemp("t"))}
    with rtsp_camera("ball") as port:
        site = Site(network, f"rtsp://{LOGIN}@127.0.0.1:{port}/door", "--method", "bicubic", env=environment)
        assert network.subscriber("camera").receive(PATIENCE).image.shape == (240, 320, 3)
        assert "hunter2" not in "".join(processes_of(site.sink).values()) + site.sink.log
        assert process_named(site.sink, "camera camera")
        site.sink.stop(signal.SIGKILL)
        wait_until(lambda: not processes_of(site.sink), "its processes to end")


def test_a_node_runs_several_cameras_and_ends_with_the_last(network, write, monkeypatch, tmp_path):
    network.sink("--http", "off")
    file = write(f"scale = 3\n[cameras.a]\n{STILL}[cameras.b]\n{STILL}scale = 1\n")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{tmp_path.name}-{os.getpid()}")
        systemd.settimeout(PATIENCE)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{tmp_path.name}-{os.getpid()}")
        monkeypatch.setenv("WATCHDOG_USEC", "200000")
        node = network.command("node", file, "--sink", network.listen)
        assert [systemd.recv(100) for _ in range(2)] == [b"READY=1", b"WATCHDOG=1"]
    assert [network.subscriber(name).receive(PATIENCE).image.shape[1] for name in "ab"] == [3 * 64, 64]
    assert node.stop(signal.SIGTERM) == 0
    once = network.command("node", write('[cameras.c]\nsource = "still.png"'), "--sink", network.listen)
    assert once.popen.wait(PATIENCE) == 0
    assert "camera c: stopped: 1 frames" in once.log


def test_a_mistyped_argument_is_an_error_and_no_camera_to_wait_for(network):
    runs = [network.command("run", word) for word in ("stie.toml", "site")]
    assert [run.popen.wait(PATIENCE) for run in runs] == [1, 1]
    assert "stie.toml" in runs[0].log
    assert "there is no file or folder 'site'" in runs[1].log
