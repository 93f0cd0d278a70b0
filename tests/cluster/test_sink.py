"""`upsight sink --ray`, on real clusters."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from harness.images import noise_image
from harness.network import PATIENCE, receive_until, wait_until
from tests.cluster.conftest import TELLING
from tests.scenes import camera, photograph, room
from upsight_common.calibration import native
from upsight_common.degradation import Degradation
from upsight_common.geometry.rig import Rig

HEAD, HELPER = 1, 2

PROGRAM = {"program": "tests.cluster.methods"}
FETCH = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().hex())"


def place(frame):
    """The machine and the process that `telling` ran in."""
    return tuple(frame.image[0, 0])


def test_a_local_cluster_is_closed_and_gives_what_the_threads_give(machines, network):
    cameras = camera("low", size=(240, 180)), camera("high", (0.1, 0, 0), size=(240, 180))
    (truth, depth), (sharp, _) = (photograph(room(), view) for view in cameras)
    rng, depth = np.random.default_rng(0), depth[1::3, 1::3]
    shots = [Degradation(3, 1.5).shoot(np.dstack([truth] * 3), 6, rng) for _ in range(4)]
    rig, settings = network.folder / "rig.yaml", network.folder / "sink.toml"

    def results(lines):
        native.write(Rig(cameras, "m"), rig)
        settings.write_text(f'{lines}\n[streams.rig]\ncalibration = "rig.yaml"')
        sink = machines.sink(settings)
        rig.unlink()  # Workers must not need it.
        seen = []
        for name, codec in (("rig", "raw"), ("bare", "jpeg")):
            publisher = network.publisher(name, codec=codec)
            readers = [network.subscriber(name, codec=wish) for wish in ("jpeg", "lossless")]
            for shot in shots:
                publisher.send(shot, sharp, depth)
                seen += [reader.receive(2 * PATIENCE) for reader in readers]
            for client in (publisher, *readers):
                client.close()
        assert "bare: its depth is unused without a rig" in sink.log
        return sink, seen

    local, expected = results("")
    local.stop(signal.SIGTERM)
    sink, seen = results('ray = "local"\nray_deadline = 60')
    assert [frame.treatment.guidance for frame in seen] == ["depth"] * 8 + ["matched"] * 8
    for frame, twin in zip(seen, expected, strict=True):
        np.testing.assert_array_equal(frame.image, twin.image)
    assert not np.array_equal(seen[0].image, seen[1].image)

    publisher = network.publisher("bare")
    stop = network.pump(lambda: publisher.send(shots[0], sharp), rate=5)
    url = "http://127.0.0.1:5550/streams/bare.jpg?view=reference_use"
    fetch = f"{sys.executable} -c '{FETCH}' '{url}'"
    wait_until(lambda: machines.inside("head", fetch, check=False).stdout.startswith("ffd8"), "reference_use")
    for codec in "jpeg", "h264":
        reader = network.subscriber("bare", codec=codec, include=("reference", "depth"))
        frame = receive_until(reader, lambda frame: frame.depth)
        assert (frame.depth.unit, frame.reference.shape) == ("disparity", sharp.shape)
    player = "ffprobe -v error -analyzeduration 1 -show_streams http://127.0.0.1:5550/streams/bare.ts"
    assert "width=240" in machines.inside("head", player).stdout
    stop()

    ports = [line.split()[4] for line in machines.inside("head", "ss -Htuln").stdout.splitlines()]
    assert len(ports) > 3
    assert [port for port in ports if "127.0.0.1" not in port] == []
    commands = [Path(f"/proc/{process}/cmdline").read_text() for process in machines.processes("head")]
    assert [command for command in commands if "dashboard.py" in command] == []
    (folder,) = Path(machines.home).glob("upsight-*")
    assert folder.stat().st_mode & 0o077 == 0
    (port,) = (
        line.split()[3] for line in machines.inside("head", "ss -Htlnp | grep gcs_server").stdout.splitlines()
    )
    other = machines.upsight(
        "sink", "--ray", f"127.0.0.1:{port.rpartition(':')[2]}", RAY_AUTH_MODE="disabled"
    )
    assert other.popen.wait(PATIENCE) == 1
    assert "do not agree on a token" in other.log

    assert sink.stop(signal.SIGTERM) == 0
    wait_until(lambda: not machines.processes("head"), "Ray to end with the sink")


def test_streams_outlive_slow_starts_late_frames_and_a_node(machines, network):
    # Ray will not notice the loss within this test, and a start outlasts the wait for a sign of life.
    machines.start_cluster((1, 1), **TELLING, RAY_health_check_failure_threshold="10000", COMPILE_SECONDS="6")
    sink = machines.sink("--ray", machines.head, "--method", "telling", **PROGRAM)
    images = {"a": noise_image(), "b": noise_image()}
    publishers = {name: network.publisher(name, codec="raw") for name in images}
    readers = {name: network.subscriber(name, codec="lossless") for name in images}
    network.pump(lambda: [publishers[name].send(images[name]) for name in images], rate=10)
    places = {name: place(readers[name].receive(PATIENCE)) for name in images}
    safe, doomed = sorted(places, key=places.get)
    assert [places[safe][0], places[doomed][0]] == [HEAD, HELPER]

    images[doomed] = np.ones_like(noise_image())
    sink.wait_for("RuntimeError: too dark")
    images[doomed] = np.full_like(noise_image(), 255)
    wait_until(Path(machines.home, f"holding-{HELPER}").exists)
    images[doomed] = noise_image()
    # Another stream's frames are the clock: these take 5 s, for which the worker is slow but alive.
    start = readers[safe].receive(PATIENCE).sequence
    receive_until(readers[safe], lambda frame: frame.sequence > start + 50)
    Path(machines.home, "go").touch()
    frame = receive_until(readers[doomed], lambda _: readers[doomed].dropped["deadline"])
    assert readers[doomed].dropped["failed"]
    assert place(frame) == places[doomed]
    assert "lost its worker" not in sink.log

    def follow():
        seen = set()
        while not resumed.done():
            seen.add(place(readers[safe].receive(PATIENCE)))
        return seen

    readers[safe].dropped.clear()
    machines.cut("helper")
    machines.kill("helper")
    with ThreadPoolExecutor(1) as thread:
        resumed = thread.submit(receive_until, readers[doomed], lambda frame: place(frame)[0] == HEAD)
        assert follow() == {places[safe]}
        resumed.result()
    assert readers[doomed].dropped["no_worker"]
    assert not readers[safe].dropped["no_worker"]
    assert sink.log.count("lost its worker") == sink.log.count(f"{doomed} resumes") == 1
    assert sink.stop(signal.SIGTERM) == 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--ray", "127.0.0.1:6379"], "no Ray cluster answers at 127.0.0.1:6379"),
        (["--ray", "ray://head:10001"], "--ray: must be HOST:PORT"),
        (["--ray", "local", "--device", "cuda:1"], "Ray chooses the GPU"),
        (["--device", "gpu"], "the device 'gpu'"),
    ],
)
def test_what_cannot_work_is_an_error_at_the_start(machines, flags, cause):
    sink = machines.upsight("sink", *flags)
    assert sink.popen.wait(PATIENCE) == 1
    assert cause in sink.log
    assert "Traceback" not in sink.log


def test_a_missing_ray_is_named(network):
    sink = network.script(
        "import sys; sys.modules['ray'] = None; from upsight.__main__ import main; main()",
        *("sink", "--ray", "local", "--check"),
    )
    assert sink.popen.wait(PATIENCE) == 1
    assert "pip install 'upsight[ray]'" in sink.log
