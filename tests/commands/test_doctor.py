import re
import socket
import subprocess
import sys

import cv2
import numpy as np
import pytest

from harness.relay import Relay
from upsight.demo.network import free_addresses
from upsight_common.recording.settings import StorageSettings
from upsight_common.transport.keys import Keyring
from upsight_common.transport.probe import Probe
from upsight_node.doctor import check_clock, check_storage, judge_link
from upsight_node.settings import NodeSettings
from upsight_node.sources import inventory


def doctor(*arguments):
    command = [sys.executable, "-m", "upsight", "doctor", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert "Traceback" not in result.stderr
    lines = [line.split(maxsplit=2) for line in result.stdout.splitlines()]
    assert result.returncode == any(verdict == "mend" for verdict, _, _ in lines)
    return {
        topic: "\n".join(f"{verdict}: {text}" for verdict, own, text in lines if own == topic)
        for _, topic, _ in lines
    }


def test_a_node_from_sound_to_broken(network, tmp_path):
    keyring, key, config = Keyring(tmp_path / "keys"), tmp_path / "door.key", tmp_path / "node.toml"
    keyring.add("door", "node", (), network.listen, key)
    cv2.imwrite(str(tmp_path / "still.png"), np.zeros((48, 64), np.uint8))
    config.write_text('source = "still.png"\nkey = "door.key"\n[record]\nmax_age = "1d"')
    sink = network.sink("--keys", keyring.folder, "--require-keys")

    found = doctor(config)
    assert all(
        found[topic].startswith("ok") for topic in ("settings", "source", "record", "key", "link", "clock")
    ), found
    assert "64x48" in found["source"]
    assert "encrypted" in found["link"]

    keyring.revoke("door")
    key.chmod(0o644)
    found = doctor(config, "--source", "987")
    assert found["source"].startswith("mend: there is no camera /dev/video987")
    assert "chmod 600" in found["key"]
    assert "upsight keys add door" in found["link"]

    sink.stop()
    assert "Is `upsight sink` running" in doctor("--sink", network.listen)["link"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('sourse = "0"', "did you mean source?"),
        ("scale = 3", "a sound file for a node"),
        ('http = "off"', "a sound file for a sink"),
        ('[streams.a]\nreferences = "b"\ncalibration = "absent.yaml"', "absent.yaml"),
    ],
)
def test_settings_of_nodes_and_sinks(tmp_path, text, words):
    (tmp_path / "settings.toml").write_text(text)
    assert words in "".join(doctor(tmp_path / "settings.toml").values())


def test_a_clock_is_wrong_only_beyond_what_the_link_can_hide():
    assert "3.0 s ahead of the sink's" in check_clock(-3, round_trip=0.01).text
    assert check_clock(0.8, round_trip=0.6).verdict == "ok"


def test_only_real_cameras_are_listed(tmp_path, monkeypatch):
    devices = [(10, "C270", 0), (11, "C270", 1), (2, "vi-output, imx219 9-0010", 0), (3, "bcm2835-isp", 0)]
    for number, name, index in devices:
        (tmp_path / f"video{number}").mkdir()
        (tmp_path / f"video{number}/name").write_text(f"{name}\n")
        (tmp_path / f"video{number}/index").write_text(f"{index}\n")
    monkeypatch.setattr(inventory, "V4L2", tmp_path)
    assert [source for source, _ in inventory.attached_cameras()][:2] == ["jetson:0", "/dev/video10"]


def test_a_sites_cameras_folder_and_ports_are_all_checked(tmp_path):
    cv2.imwrite(str(tmp_path / "still.png"), np.zeros((48, 64), np.uint8))
    listen, publish = free_addresses(2)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        (tmp_path / "site.toml").write_text(
            f'listen = "{listen}"\npublish = "{publish}"\nhttp = "127.0.0.1:{taken.getsockname()[1]}"\n'
            '[cameras.door]\nsource = "still.png"\n[cameras.yard]\nsource = "987"\n'
            '[streams.dor]\nscale = 3\n[record]\nmax_size = "900000TB"'
        )
        found = doctor(tmp_path / "site.toml")
    assert "a sound file for a site" in found["settings"]
    assert re.match(r"ok: door: .* gives 64x48.*\nmend: yard: there is no camera", found["source"])
    assert "the disk fills before max_size" in found["record"]
    assert "the ports of http are in use" in found["sink"]
    assert "dor is none of this file's cameras" in found["stream"]


def test_a_folder_for_recordings_is_tried_and_not_made(tmp_path):
    (tmp_path / "file").touch()
    assert "cannot write" in check_storage(StorageSettings(folder=tmp_path / "file/recordings")).text
    assert "Nothing is ever deleted" in check_storage(StorageSettings(folder=tmp_path / "a/b")).text
    assert check_storage(StorageSettings(folder=tmp_path / "a/b", max_size="1MB")).verdict == "ok"
    assert [each.name for each in tmp_path.iterdir()] == ["file"]


def test_the_link_that_a_nodes_cameras_share_is_measured_once(network, tmp_path):
    sink = network.sink("--http", "off")
    link = network.keep(Relay(network.listen, rate=400_000, round_trip=0.05))
    cv2.imwrite(str(tmp_path / "still.png"), np.zeros((600, 800), np.uint8))
    cameras = "".join(f'[cameras.{name}]\nsource = "still.png"\n' for name in "ab")
    (tmp_path / "node.toml").write_text(f'sink = "{link.address}"\nrate = 30\n{cameras}')
    (found,) = doctor(tmp_path / "node.toml")["link"].splitlines()
    assert float(re.search(r"round trip (\S+) ms", found)[1]) >= 50
    assert float(re.search(r"carries (\d+) kbit/s", found)[1]) == pytest.approx(400, rel=0.3)
    assert "Full size takes about 576 kbit/s" in found
    assert not re.search("online|refused", sink.log)


@pytest.mark.parametrize(
    ("round_trip", "settings", "advice"),
    [
        (0.15, {}, None),
        (0.6, {}, "Frames keep their rate, and arrive 300 ms later"),
        (0.01, {"bitrate": "3M"}, "less than the 3.0 Mbit/s that bitrate allows"),
        (0.01, {"quality": 80}, "leave out codec and quality"),
    ],
)
def test_advice_about_a_link(round_trip, settings, advice):
    link = Probe("tcp://sink:5551", True, round_trip, 0, rate=1e6)
    finding, _ = judge_link(link, [(NodeSettings(**settings), 1280 * 720 * 15)])
    assert finding.verdict == ("note" if advice else "ok")
    assert (advice or "carries 1.0 Mbit/s") in finding.text
