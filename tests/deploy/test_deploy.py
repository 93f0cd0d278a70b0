"""Units, the install script, the example settings and the simulated network."""

import json
import re
import shutil
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest
import tomli

from harness.compose import Simulation
from harness.http_sink import HttpSink, basic
from harness.images import noise_image
from harness.namespaces import UNAVAILABLE
from harness.network import PATIENCE, ROOT, wait_until
from tests.sink.methods import FRANK
from upsight.site.settings import SiteSettings
from upsight_common.transport.keys import Keyring
from upsight_node.settings import NodeSettings
from upsight_sink.settings import SinkSettings

DEPLOY = ROOT / "deploy"
UNITS = ["upsight-site.service", "upsight-sink.service", "upsight-node@.service"]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs the program {program}")


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


@needs("systemd-analyze")
@pytest.mark.parametrize("unit", UNITS)
def test_a_unit_is_sound_and_hardened(tmp_path, unit):
    copy = tmp_path / unit.replace("@", "@door")
    copy.write_text(re.sub(r"/opt/\S+", sys.executable, (DEPLOY / unit).read_text()))
    assert "upsight" not in run("systemd-analyze", "verify", copy)
    run("systemd-analyze", "security", "--offline=true", "--threshold=25", copy)


@pytest.mark.parametrize("unit", UNITS)
def test_a_units_sandbox_hides_no_camera_or_gpu(unit):
    settings = dict(re.findall(r"^(\w+)=(.*)", (DEPLOY / unit).read_text(), re.MULTILINE))
    assert not settings.keys() & {"PrivateDevices", "ProtectClock", "DeviceAllow"}
    assert {"video", "render"} <= set(settings["SupplementaryGroups"].split())
    if "node" in unit:
        assert not settings.keys() & {"PrivateTmp", "BindPaths"}
        assert "nvargus-daemon.service" in settings["After"]


@needs("shellcheck")
def test_the_scripts_pass_shellcheck():
    assert run("shellcheck", *DEPLOY.rglob("*.sh")) == ""


def test_the_examples_are_sound():
    assert SinkSettings.read(DEPLOY / "sink.toml").for_stream("left").references == ("right",)
    assert SiteSettings.read(DEPLOY / "site.toml").record.max_size == 50e9
    assert NodeSettings.read(DEPLOY / "node.toml").key == DEPLOY / "door.key"


def test_a_node_asks_for_the_same_versions_as_the_package():
    declared = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set((DEPLOY / "node-requirements.txt").read_text().splitlines()[1:]) < set(declared)


def test_a_node_on_the_systems_own_libraries_feeds_a_current_sink(network):
    probe = "import cv2, ensurepip, msgpack, numpy, zmq"
    if not shutil.which("/usr/bin/python3") or subprocess.run(["/usr/bin/python3", "-c", probe]).returncode:
        pytest.skip("needs Debian's python3-venv, python3-opencv, python3-zmq and python3-msgpack")
    folder, prefix = network.folder, network.folder / "node"
    run(DEPLOY / "install.sh", "node", prefix)
    installed = {path.name for path in prefix.glob("lib/*/site-packages/*")}
    assert not installed & {"cv2", "numba", "numpy", "zmq"}

    depth = np.arange(24 * 32, dtype=np.uint16).reshape(24, 32)
    cv2.imwrite(str(folder / "still.png"), noise_image(0, (48, 64, 3)))
    cv2.imwrite(str(folder / "depth.png"), depth)
    for name, role, address in ("door", "node", network.listen), ("tv", "viewer", network.publish):
        Keyring(folder / "keys").add(name, role, (), address, folder / f"{name}.key")
    (folder / "password").write_text("a long password")
    site = HttpSink(
        network, "--require-keys", "--keys", folder / "keys", "--password-file", folder / "password"
    )
    flags = "--key door.key --source still.png --depth depth.png --loop --shrink 2 --view both"
    node = network.start(prefix / "bin/upsight", "node", *flags.split(), cwd=folder).wait_for("connected")
    assert network.subscriber(key=folder / "tv.key").receive(PATIENCE).image.shape == (48, 64, 3)
    raw = network.subscriber(key=folder / "tv.key", raw=True).receive(PATIENCE)
    np.testing.assert_array_equal(raw.depth.values, depth)
    (stream,) = json.loads(site.get("/api/streams", basic("a long password")).body)
    assert stream["codec"] == "h264"
    watch = network.start(prefix / "bin/upsight", "watch", "--key", "tv.key", cwd=folder)
    watch.wait_for("door: 64x48")
    assert node.stop(15) == 0


@needs("docker-compose")
def test_compose_accepts_its_file():
    assert "simulated:noisy" in run("docker-compose", "config")


@pytest.mark.timeout(600)
@pytest.mark.skipif(bool(UNAVAILABLE), reason=UNAVAILABLE or "")
def test_the_simulated_network_comes_up_and_heals_after_a_partition(network):
    simulation = Simulation(network)
    # The one departure from the file: a method that needs no compiling, and reports what reached it.
    _, *arguments = simulation.services["sink"]["command"]
    simulation.services["sink"]["command"] = [
        sys.executable,
        *FRANK["program"],
        *arguments,
        "--method",
        "frank",
    ]
    running = simulation.up()
    subscriber = running["subscriber"]

    def next_report(pattern):
        start = len(subscriber.log)
        deadline = time.monotonic() + 2 * PATIENCE
        while not re.search(pattern, subscriber.log[start:]):
            assert time.monotonic() < deadline, "\n".join(process.log for process in running.values())
            time.sleep(0.1)

    next_report(r"left: 480x360 \(frank x2, depth\).*\nnoisy: 480x360 \(frank x3, single\).*\nright: 480x360")
    for name in running:
        wait_until(lambda name=name: simulation.is_healthy(name), f"{name} to be healthy")
    console = "import urllib.request; print(urllib.request.urlopen('http://sink:5550/api/streams').status)"
    simulation.run("subscriber", ["env", "no_proxy=*", sys.executable, "-c", console]).wait_for("Error 401")
    assert "tbf" in simulation.run("noisy", ["tc", "qdisc"]).wait_for("rate 1Mbit").log

    simulation.cut("right")
    next_report(r"left: 480x360 \(frank x2, single\).*\n.*\nright: offline")
    assert not simulation.is_healthy("right")
    simulation.heal()
    next_report(r"left: 480x360 \(frank x2, depth\)")

    key = network.folder / "left-key" / "left.key"
    before = key.read_bytes()
    assert simulation.run("keys").popen.wait(PATIENCE) == 0
    assert key.read_bytes() == before
