"""16 nodes, a sink and 8 subscribers, with one of them killed every few seconds.

    python -m benchmarks.soak [--minutes 20] [--method live]

The nodes send H.264 of scenes that move. Two subscribers ask for H.264, two for the nodes' own frames and
one for exact pixels; each checks every frame against the one that its number names.

The sink is a victim only in the first quarter, and one node and one subscriber never are: a process
must live long for a leak to show. It exits with 1 if a check fails.
"""

import argparse
import json
import random
import re
import signal
import statistics
import sys
import time
from collections import Counter, defaultdict
from contextlib import closing
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from harness.network import Network, Process
from upsight import Subscriber
from upsight_common.images import Image

STREAMS = [f"cam{number}" for number in range(16)]
READERS = {f"reader{number}": (STREAMS * 2)[2 * number : 2 * number + 4] for number in range(8)}
SPARED = ("sink", "cam0", "reader0")
OPTIONS = {
    "reader0": {"codec": "h264"},
    "reader2": {"raw": True},
    "reader3": {"codec": "h264"},
    "reader5": {"raw": True},
    "reader7": {"codec": "lossless"},
}
SIZE, FRAMES, PAN = (160, 120), 41, 4
"""A scene repeats after `FRAMES`, and moves by `PAN` pixels a frame."""
BLOCK, WORST_BLOCK = 40, 25
"""Its side, and its error in levels as a root mean square. Unrelated blocks differ by twice that."""
LONGEST_SILENCE = 15.0
MEMORY_GROWTH = 0.05


@cache
def scene(stream: str, number: int) -> Image:
    """A pan around a ring of blotches. An encoder predicts each frame from the last, so a loss spreads."""
    blotches = np.random.default_rng(STREAMS.index(stream)).integers(40, 215, (10, 14, 3), np.uint8)
    ring = cv2.resize(
        np.tile(blotches, (1, 4, 1)), (4 * PAN * FRAMES, SIZE[1]), interpolation=cv2.INTER_CUBIC
    )
    return ring[:, PAN * (FRAMES + number) :][:, : SIZE[0]].copy()


def is_sound(image: Image, stream: str, sequence: int) -> bool:
    """Whether each block is nearer to this frame than to its neighbours, however coarsely it is coded."""
    small = cv2.resize(image, SIZE, interpolation=cv2.INTER_AREA).astype(np.float32)
    errors = np.square(small - [scene(stream, (sequence + step) % FRAMES) for step in (-1, 0, 1)])
    before, own, after = errors.reshape(3, SIZE[1] // BLOCK, BLOCK, -1, BLOCK * 3).mean((2, 4))
    return bool((own < np.minimum(before, after)).all() and own.max() < WORST_BLOCK**2)


def subscribe(address: str, reader: str) -> None:
    """A subscriber's process: a line for each frame."""
    for frame in Subscriber(address, *READERS[reader], **OPTIONS.get(reader, {})):
        verdict = is_sound(frame.image, frame.stream, frame.sequence)
        record = [frame.stream, frame.run, frame.sequence, time.time(), frame.age, verdict, frame.skipped]
        print(json.dumps(record), flush=True)


def resident_megabytes(process: Process) -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.popen.pid}/status").read_text())[0]) / 1024


class Soak:
    def __init__(self, network: Network, method: str) -> None:
        self.starters = {"sink": partial(network.sink, method=method)}
        for stream in STREAMS:
            (network.folder / stream).mkdir()
            for number in range(FRAMES):
                cv2.imwrite(str(network.folder / stream / f"{number}.bmp"), scene(stream, number))
            self.starters[stream] = partial(
                network.node, stream, network.folder / stream, "--loop", "--rate", 10
            )
        for reader in READERS:
            script = "import sys; from benchmarks.soak import subscribe; subscribe(*sys.argv[1:])"
            self.starters[reader] = partial(network.script, script, network.publish, reader)
        self.lives = {name: [start()] for name, start in self.starters.items()}
        self.kills = defaultdict[str, list[tuple[float, float]]](list)
        """When each fell, and when the new sink was ready or the new client launched."""
        self.memory = defaultdict[str, list[float]](list)
        self.failures = Counter[str]()
        self.captured: dict[str, int] = {}

    def run(self, seconds: float) -> None:
        for reader in READERS:
            self.lives[reader][0].wait_for('["cam')
        dice, start = random.Random(0), time.monotonic()
        while (progress := (time.monotonic() - start) / seconds) < 1:
            time.sleep(dice.uniform(2, 8))
            victims = [name for name in self.starters if name not in SPARED]
            victim = "sink" if progress < 0.25 and dice.random() < 0.15 else dice.choice(victims)
            killed = time.time()
            self.failures["ended by itself"] += self.lives[victim][-1].stop() != -signal.SIGKILL
            self.lives[victim].append(self.starters[victim]())
            self.kills[victim].append((killed, time.time()))
            for name in SPARED if progress > 0.35 else ():
                self.memory[name].append(resident_megabytes(self.lives[name][-1]))
        time.sleep(LONGEST_SILENCE)
        for stream in STREAMS:
            self.failures["ended by itself"] += self.lives[stream][-1].stop(signal.SIGTERM) != 0
            self.captured[stream] = int(re.findall(r"(\d+) frames captured", self.lives[stream][-1].log)[0])
        time.sleep(3)

    def report(self) -> None:
        delivered, dropped, latencies, silence = 0, Counter[str](), [], 0.0
        for reader, streams in READERS.items():
            for life in self.lives[reader]:
                lines = (
                    line for line in life.log.splitlines() if line.startswith('["') and line.endswith("]")
                )
                records = list(map(json.loads, lines))
                delivered += len(records)
                latencies += [record[4] for record in records]
                self.failures["corrupt"] += sum(not record[5] for record in records)
                for stream in streams:
                    own = [record for record in records if record[0] == stream]
                    for earlier, later in pairwise(own):
                        dropped.update(later[6])
                        silence = max(silence, self._check_step(stream, earlier, later))
                    if life is self.lives[reader][-1]:
                        self.failures["last frame missing"] += (
                            not own or own[-1][2] != self.captured[stream] - 1
                        )
        self.failures["hang"] += silence > LONGEST_SILENCE
        self.failures["traceback"] += sum(
            "Traceback" in life.log for each in self.lives.values() for life in each
        )
        kills = Counter[str]()
        for name, times in self.kills.items():
            kills[re.sub(r"\d", "", name)] += len(times)
        print("| measure | result |\n|---|---|")
        print(
            f"| kills | {kills['sink']} of the sink, {kills['cam']} of nodes, "
            f"{kills['reader']} of subscribers |"
        )
        print(f"| frames delivered | {delivered} |")
        print(f"| frames dropped | {', '.join(f'{count} {why}' for why, count in dropped.most_common())} |")
        print(f"| latency | median {1000 * statistics.median(latencies):.0f} ms |")
        print(f"| longest silence of a stream, a node's start-up included | {silence:.1f} s |")
        for name, sizes in self.memory.items():
            tenth = max(1, len(sizes) // 10)
            first, last = statistics.median(sizes[:tenth]), statistics.median(sizes[-tenth:])
            self.failures["memory grows"] += last > (1 + MEMORY_GROWTH) * first
            print(
                f"| memory of {name} | {first:.1f} MB after warm-up, "
                f"{last:.1f} at the end, {max(sizes):.1f} at most |"
            )
        print(f"| failed checks | {dict(+self.failures) or 'none'} |")

    def _check_step(self, stream: str, earlier: list, later: list) -> float:
        """Judge two successive frames of a stream, and return the silence between them."""
        _, run, sequence, when, _, _, skipped = later
        gap = sequence - (earlier[2] + 1 if run == earlier[1] else 0)
        self.failures["reordered"] += gap < 0
        self.failures["unaccounted"] += gap != sum(skipped.values())
        kills = self.kills["sink"] + self.kills[stream]
        restarts = [back for killed, back in kills if killed < when and back > earlier[3] - 2]
        self.failures["lost with no kill to blame"] += "disconnected" in skipped and not restarts
        return when - max([earlier[3], *restarts])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--method", default="live")
    options = parser.parse_args()
    with TemporaryDirectory() as folder, closing(Network(Path(folder))) as network:
        soak = Soak(network, options.method)
        soak.run(60 * options.minutes)
        soak.report()
    sys.exit(soak.failures.total() > 0)


if __name__ == "__main__":
    main()
