"""Latency over a link that is too thin: 30 kB frames, offered 30 times a second to 4 Mbit/s.

    sudo python -m benchmarks.thin_link [--seconds 60]

It runs the sink, the noisy node and the subscriber of docker-compose.yml in network namespaces. They
share this machine's clock, so a latency is the time of receipt less the time of capture.
"""

import argparse
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from harness.namespaces import UNAVAILABLE, Simulation
from harness.network import Network, Process, wait_until
from upsight_node.sources.simulated import CAMERAS

READER = """
import time, upsight
for frame in upsight.Subscriber(None, "noisy", key="/run/keys/subscriber/subscriber.key"):
    print("frame", time.time(), frame.captured_at, frame.age, flush=True)
"""


def frames(reader: Process) -> np.ndarray:
    """A row for each: received, captured, and its age as upsight estimates it."""
    lines = reader.log.splitlines()[:-1]
    return np.array([line.split()[1:] for line in lines if line.startswith("frame ")], float).reshape(-1, 3)


def measure(network: Network, loss: str, seconds: float) -> str:
    still = network.folder / "still.png"
    cv2.imwrite(str(still), cv2.resize(CAMERAS["right"].truth(0)[..., 1], (200, 150)))
    simulation = Simulation(network, NOISY_RATE="4mbit", NOISY_LOSS=loss, NOISY_DELAY="0ms")
    simulation.services["noisy"]["command"] += ["--source", still, "--loop", "--codec", "raw", "--rate", "30"]
    simulation.run("keys").popen.wait()
    simulation.run("sink").wait_for("ready:", patience=300)
    simulation.run("noisy")
    reader = simulation.run("subscriber", [sys.executable, "-c", READER]).wait_for("frame ")
    time.sleep(seconds)
    received, captured, ages = frames(reader).T
    latencies = 1000 * (received - captured)
    first, *_, last = map(np.median, np.array_split(latencies, 6))

    simulation.cut("noisy")
    time.sleep(10)
    simulation.heal()
    healed = time.time()
    wait_until(lambda: frames(reader)[-1, 0] > healed)
    back, captured = next(row for row in frames(reader) if row[0] > healed)[:2]
    return (
        f"| {loss} | {len(received) / np.ptp(received):.1f} | {np.median(latencies):.0f} ms "
        f"| {first:.0f} ms, {last:.0f} ms | {np.percentile(latencies, 99):.0f} ms "
        f"| {np.median(abs(1000 * ages - latencies)):.1f} ms "
        f"| {back - healed:.1f} s, {1000 * (back - captured):.0f} ms old |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=60)
    seconds = parser.parse_args().seconds
    if UNAVAILABLE:
        parser.error(UNAVAILABLE)
    print(
        "| loss | fps | median latency | first and last sixth | 99% within | error of `frame.age` "
        "| first frame after a 10 s partition |\n|---|---|---|---|---|---|---|"
    )
    for loss in "0%", "1%", "5%":
        with TemporaryDirectory() as folder, closing(Network(Path(folder))) as network:
            print(measure(network, loss, seconds), flush=True)


if __name__ == "__main__":
    main()
