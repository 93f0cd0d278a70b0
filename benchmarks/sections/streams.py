"""Streams

Through a real sink with default settings, over loopback. Each camera offers 30 frames a second, and their
encoding and the consumer's decoding run on the same cores as the sink. A cell gives the frames a second that
one consumer gets of all streams together, and their median latency from `send` to the decoded image. MJPEG
carries no capture times, and a recording is counted after `upsight record --enhanced` has ended. A dash
stands for a load that would take over five seconds to give each stream one frame.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from statistics import median

from benchmarks.footage import MOST_FRAMES, Case
from benchmarks.measuring import RATE, Budget, cpu_seconds, frame_seconds, fresh_network
from benchmarks.report import ABSENT, Report, milliseconds, table
from harness.http_sink import HttpSink
from harness.network import PATIENCE, Network, wait_until
from upsight import Subscriber
from upsight_common.recording.reader import Recording
from upsight_sink.sr.method import METHODS

WARM_UP_SECONDS = 0.5


@contextmanager
def cameras(network: Network, names: list[str], case: Case) -> Iterator[None]:
    """One thread plays them all, evenly out of step, as free-running cameras are on average."""
    samples, stopping = case.samples(MOST_FRAMES if case.pixels < 1e6 else 2), threading.Event()

    def play() -> None:
        start, turn = time.monotonic(), 0
        while not stopping.wait(start + turn / (RATE * len(names)) - time.monotonic()):
            sample = samples[turn // len(names) % len(samples)]
            publishers[turn % len(names)].send(sample.low, sample.reference)
            turn += 1

    with ExitStack() as stack:
        publishers = [stack.enter_context(network.publisher(name, scale=case.scale)) for name in names]
        wait_until(lambda: not any(publisher.problem for publisher in publishers))
        player = threading.Thread(target=play)
        player.start()
        stack.callback(player.join)
        stack.callback(stopping.set)
        yield


def rate_and_latency(frames: Subscriber, seconds: float, pause: float = 0.0) -> tuple[float, list[float]]:
    """The rate is taken from one arrival to another, so that a slow method's few frames give a true one."""
    wait_until(lambda: frames.online)
    time.sleep(WARM_UP_SECONDS)
    with suppress(TimeoutError):
        for _ in frames.streams:  # These have waited for us, and would count for too much.
            frames.receive(0)
    frames.receive(PATIENCE)
    start, latencies = time.monotonic(), []
    while time.monotonic() < start + seconds:
        time.sleep(pause)
        latencies.append(frames.receive(PATIENCE).age)
    return len(latencies) / (time.monotonic() - start), latencies


def to_a_subscriber(site: HttpSink, names: list[str], seconds: float) -> str:
    with Subscriber(site.network.publish, *names) as frames:
        fps, latencies = rate_and_latency(frames, seconds)
    return f"{fps:.1f} fps, {milliseconds(median(latencies))} ms"


def to_mjpeg(site: HttpSink, names: list[str], seconds: float) -> str:
    with closing(site.play(f"/streams/{names[0]}.mjpg")) as images:
        for window in WARM_UP_SECONDS, seconds:
            start, count = time.monotonic(), 0
            while time.monotonic() < start + window:
                next(images)
                count += 1
        return f"{count / (time.monotonic() - start):.1f} fps"


def to_a_recording(site: HttpSink, names: list[str], seconds: float) -> str:
    network, file = site.network, site.network.folder / f"{names[0]}.mcap"
    flags = "--enhanced", "--sink", network.publish, "--seconds", seconds, "-o", file
    recorder = network.command("record", *names, *flags).wait_for("stopped:")
    recorder.popen.wait()
    # The first frame may have been there already.
    moments = sorted(frame.captured_at for frame in Recording(file).frames(names))[len(names) :]
    return f"{(len(moments) - 1) / (moments[-1] - moments[0]):.1f} fps" if moments[1:] else ABSENT


@dataclass(frozen=True)
class Load:
    consumer: str
    consume: Callable[[HttpSink, list[str], float], str]
    case: Case
    streams: int = 1


LOADS = [
    Load("subscriber", to_a_subscriber, Case(160, 120, 3)),
    Load("subscriber", to_a_subscriber, Case(320, 240, 3)),
    Load("subscriber", to_a_subscriber, Case(333, 251, 4)),
    Load("subscriber", to_a_subscriber, Case(512, 384, 2, guidance="matched")),
    Load("subscriber", to_a_subscriber, Case(1920, 1080, 2)),
    Load("subscriber", to_a_subscriber, Case(320, 240, 3), 4),
    Load("subscriber", to_a_subscriber, Case(80, 60, 3), 4),
    Load("subscriber", to_a_subscriber, Case(160, 120, 3), 16),
    Load("subscriber", to_a_subscriber, Case(80, 60, 3), 16),
    Load("MJPEG", to_mjpeg, Case(160, 120, 3)),
    Load("MJPEG", to_mjpeg, Case(512, 384, 2, guidance="matched")),
    Load("recording", to_a_recording, Case(160, 120, 3)),
    Load("recording", to_a_recording, Case(512, 384, 2, guidance="matched")),
]


def cell(site: HttpSink, number: int, method: str, budget: Budget) -> str:
    load = LOADS[number]
    round_seconds = load.streams * frame_seconds(method, load.case)
    if round_seconds > budget.longest_frame:
        return ABSENT
    names = [f"load{number}-{stream}" for stream in range(load.streams)]
    with cameras(site.network, names, load.case):
        site.await_frames(*names)
        figure = load.consume(site, names, max(budget.seconds, 2 * round_seconds / load.streams))
    wait_until(lambda: is_drained(site))
    return figure


def is_drained(site: HttpSink) -> bool:
    """Whether the pool has gone quiet, so that the next load has the cores to itself."""
    before = cpu_seconds(site.sink.popen.pid)
    time.sleep(0.05)
    return cpu_seconds(site.sink.popen.pid) - before < 0.005


def measure(budget: Budget) -> Report:
    chosen = [number for number, load in enumerate(LOADS) if budget.among([load.case])]
    columns = []
    for method in METHODS:
        with fresh_network() as network:
            site = HttpSink(network, method=method)
            columns.append([cell(site, number, method, budget) for number in chosen])
    rows = [
        (LOADS[number].consumer, LOADS[number].streams, LOADS[number].case, *cells)
        for number, *cells in zip(chosen, *columns, strict=True)
    ]
    return Report([table(("to", "streams", "input", *(f"`{method}`" for method in METHODS)), rows)])
