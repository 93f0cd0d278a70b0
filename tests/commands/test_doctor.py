import subprocess
import sys

import cv2
import numpy as np
import pytest

from upsight_common.transport.keys import Keyring
from upsight_node.doctor import check_clock
from upsight_node.sources import inventory


def doctor(*arguments):
    command = [sys.executable, "-m", "upsight", "doctor", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert "Traceback" not in result.stderr
    lines = [line.split(maxsplit=2) for line in result.stdout.splitlines()]
    assert result.returncode == any(verdict == "mend" for verdict, _, _ in lines)
    return {topic: f"{verdict}: {text}" for verdict, topic, text in lines}


def test_a_node_from_sound_to_broken(network, tmp_path):
    keyring, key, config = Keyring(tmp_path / "keys"), tmp_path / "door.key", tmp_path / "node.toml"
    keyring.add("door", "node", (), network.listen, key)
    cv2.imwrite(str(tmp_path / "still.png"), np.zeros((48, 64), np.uint8))
    config.write_text('source = "still.png"\nkey = "door.key"\n')
    sink = network.sink("--keys", keyring.folder, "--require-keys")

    found = doctor(config)
    assert all(found[topic].startswith("ok") for topic in ("settings", "source", "key", "link", "clock")), (
        found
    )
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
        ("scale = 3", "ok: "),
        ('http = "off"', "a sound file for a sink"),
        ('[streams.a]\nreferences = "b"\ncalibration = "absent.yaml"', "absent.yaml"),
    ],
)
def test_settings_of_nodes_and_sinks(tmp_path, text, words):
    (tmp_path / "settings.toml").write_text(text)
    assert words in doctor(tmp_path / "settings.toml")["settings"]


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
