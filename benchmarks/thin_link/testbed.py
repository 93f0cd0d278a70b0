"""A sink, cameras and a subscriber on hosts of their own, with keys, and one bottleneck between them."""

import json
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.thin_link.clip import Clip, Size
from benchmarks.thin_link.measurement import Arrival, Sample, Span
from harness.bottleneck import Bottleneck
from harness.namespaces import Hosts
from harness.network import PATIENCE, Network, Process, wait_until

QUEUES = {"shallow": 0.05, "deep": 1.0}
"""Seconds that a packet waits in the bottleneck's queue when that is full."""
NODES, SUBSCRIBERS = 5551, 5552


@dataclass(frozen=True)
class Options:
    """The command's flags."""

    folder: Path
    clip: Path | None
    size: Size | None
    seconds: float
    method: str
    congestion: str
    queue: str
    loss: Sequence[float] | None
    publisher: Mapping[str, object]
    trace: bool
    logs: bool

    def footage(self, size: Size, fps: int) -> Clip:
        return Clip.prepare(self.folder, self.clip, self.size or size, fps)

    def losses(self, *usual: float) -> Sequence[float]:
        return self.loss or usual


class Testbed:
    """A client is named for its host. One that is no host's name runs beside the sink."""

    def __init__(self, network: Network, options: Options, hosts: Hosts, link: Bottleneck) -> None:
        self.network, self.hosts, self.link, self._options = network, hosts, link, options
        self._samples: list[Sample] = []

    def shape(self, rate: float) -> None:
        self.link.shape(rate, QUEUES[self._options.queue])

    def upsight(self, host: str, *arguments: object) -> Process:
        return self.hosts.start(host, sys.executable, "-m", "upsight", *arguments)

    def key(self, name: str, port: int, *flags: str) -> str:
        file, keys = self.network.folder / f"{name}.key", self.network.folder / "keys"
        where = "--keys", keys, "--output", file, "--address", f"tcp://{self.hosts.addresses['sink']}:{port}"
        command = self.network.command("keys", "add", name, *where, *flags)
        assert command.popen.wait(PATIENCE) == 0, command.log
        self.network.processes.remove(command)
        return str(file)

    def start_sink(self, *flags: object) -> None:
        """After the first key has been made."""
        is_far = "subscriber" in self.hosts.addresses
        publish = f"tcp://{self.hosts.addresses['sink'] if is_far else '127.0.0.1'}:{SUBSCRIBERS}"
        ports = "--listen", f"tcp://{self.hosts.addresses['sink']}:{NODES}", "--publish", publish
        flags = (
            "--http",
            "off",
            "--keys",
            self.network.folder / "keys",
            "--method",
            self._options.method,
            *flags,
        )
        self.upsight("sink", "sink", *ports, *flags).wait_for("ready:", patience=10 * PATIENCE)

    def load_camera(self, name: str, clip: Clip) -> None:
        """It sends once `start_camera` is called."""
        options = {"begin": str(self.network.folder / f"{name}.begin"), "key": self.key(name, NODES)}
        self._client(name, "publish", clip, options | self._options.publisher).wait_for("loaded")

    def start_camera(self, name: str) -> None:
        (self.network.folder / f"{name}.begin").touch()

    def start_subscriber(self, clip: Clip, **options: object) -> None:
        if "subscriber" in self.hosts.addresses:
            options["key"] = self.key("subscriber", SUBSCRIBERS, "--viewer")
        else:
            options["address"] = f"tcp://127.0.0.1:{SUBSCRIBERS}"
        self._subscriber = self._client("subscriber", "subscribe", clip, options).wait_for("linked")

    def wait_for_frames(self) -> float:
        """Returns when the first that arrived was captured."""
        return wait_until(lambda: self._sample() or self.arrivals(), "a frame")[0].captured

    def run(self, seconds: float) -> float:
        """Let it play, and return the time after that."""
        end = time.time() + seconds
        while (left := end - time.time()) > 0:
            time.sleep(min(left, 0.1))
            self._sample()
        return time.time()

    def arrivals(self) -> list[Arrival]:
        lines = self._subscriber.log.split("\n")[:-1]
        return [Arrival(*json.loads(line)) for line in lines if line.startswith('["')]

    def span(self, start: float, stream: str = "camera", sender: str | None = None) -> Span:
        """From `start` until now."""
        self._sample()
        arrivals = [each for each in self.arrivals() if each.stream == stream]
        return Span(start, time.time(), arrivals, self._samples, sender or stream).part(0)

    def print_logs(self) -> None:
        for process in self.network.processes:
            lines = [line for line in process.log.splitlines() if not line.startswith('["')]
            print(*lines, sep="\n", file=sys.stderr)

    def _client(self, name: str, job: str, clip: Clip, options: Mapping[str, object]) -> Process:
        program = sys.executable, "-m", "benchmarks.thin_link.clients", job, clip.folder, clip.fps
        return self.hosts.start(
            name if name in self.hosts.addresses else "sink", *program, json.dumps(options)
        )

    def _sample(self) -> None:
        for process in self.network.processes:
            assert process.popen.poll() is None, f"{process.popen.args} has ended"
        ticks = list(map(int, Path("/proc/stat").read_text().split()[1:9]))
        self._samples.append(Sample(time.time(), self.link.sent(), sum(ticks) - sum(ticks[3:5]), sum(ticks)))


@contextmanager
def testbed(
    options: Options, others: Sequence[str], rate: float, round_trip: float, loss: float
) -> Iterator[Testbed]:
    """The bottleneck leads to the host `subscriber`, if that is among the `others`, or else to the sink."""
    with TemporaryDirectory(dir=options.folder) as folder, closing(Network(Path(folder))) as network:
        hosts = Hosts(network, ["sink", *others])
        hosts.use_congestion_control(options.congestion)
        link = Bottleneck(hosts, "subscriber" if "subscriber" in others else "sink", round_trip)
        bed = Testbed(network, options, hosts, link)
        bed.shape(rate)
        link.lose(loss / 100)
        try:
            yield bed
        except AssertionError:
            bed.print_logs()
            raise
        if options.logs:
            bed.print_logs()
