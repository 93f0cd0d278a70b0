"""The sink's own work

A `live` sink with one worker and its console open serves cameras at up to 30 fps, and one subscriber. Its
own work is the CPU time of the whole process, less that spent inside `Enhancer.restore` and the codecs. So it
covers ZeroMQ, the kernel's copies, the checks, the threads' hand-overs and the metrics. With one camera,
every step wakes a sleeping thread and finds cold caches. The idle sink has a node and a subscriber connected,
and no frames.
"""

import os
import signal
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from benchmarks.footage import Case
from benchmarks.measuring import RATE, Budget, cpu_seconds, fresh_network, paced
from benchmarks.report import Bound, Report, Verdict, milliseconds, table
from harness.network import PATIENCE, Network, Process
from upsight.demo.network import free_addresses

CAMERAS = {
    Case(160, 120, 3): 1,
    Case(320, 240, 3): 1,
    Case(512, 384, 2, guidance="matched"): 1,
    Case(80, 60, 3): 16,
}


def run_metered() -> None:
    """`upsight`, which on SIGUSR1 prints its CPU seconds so far: in all, in the codecs and in restoring."""
    from upsight.__main__ import main
    from upsight_common.media import stills
    from upsight_common.media.adaptive import AdaptiveEncoder
    from upsight_common.media.video import VideoDecoder
    from upsight_sink.sr.enhancer import Enhancer

    spent = Counter[str]()

    def meter(owner: object, name: str) -> None:
        work: Callable[..., object] = getattr(owner, name)

        def metered(*arguments: Any, **options: Any) -> object:
            start = time.thread_time()
            result = work(*arguments, **options)
            took = time.thread_time() - start
            spent[name] += took
            return result

        setattr(owner, name, metered)

    def tell(*_: object) -> None:
        print("spent", time.process_time(), spent["encode"] + spent["decode"], spent["restore"], flush=True)

    meter(stills, "encode")
    meter(stills, "decode")
    meter(AdaptiveEncoder, "encode")
    meter(VideoDecoder, "decode")
    meter(Enhancer, "restore")
    signal.signal(signal.SIGUSR1, tell)
    main()


def spent(sink: Process) -> list[float]:
    asked = sink.log.count("spent") + 1
    sink.popen.send_signal(signal.SIGUSR1)
    return [float(word) for word in sink.wait_for("spent", asked).log.rpartition("spent")[2].split()[:3]]


def per_frame(network: Network, sink: Process, case: Case, seconds: float) -> list[float]:
    """What `spent` grows by with each frame."""
    samples, names = case.samples(), [f"w{case.width}-{number}" for number in range(CAMERAS[case])]
    with ExitStack() as stack:
        cameras = [stack.enter_context(network.publisher(name, scale=case.scale)) for name in names]
        frames = stack.enter_context(network.subscriber(*names))
        for length in 10 / RATE, seconds:  # The first round warms up.
            before = spent(sink)
            for number in paced(length):
                sample = samples[number % len(samples)]
                for camera in cameras:
                    camera.send(sample.low, sample.reference)
                for _ in cameras:
                    frames.receive(PATIENCE)
        count = (number + 1) * len(cameras)
        return [(end - start) / count for start, end in zip(before, spent(sink), strict=True)]


def measure(budget: Budget) -> Report:
    own_work = Verdict(Bound.OWN_WORK, most=1, style="{:.2f} ms")
    idle, rows = Verdict(Bound.IDLE, most=0.01, style="{:.2%}"), []
    with fresh_network() as network:
        flags = "--workers", 1, "--http", free_addresses(1)[0].removeprefix("tcp://")
        environment = os.environ | {"OPENCV_FOR_THREADS_NUM": "1"}
        sink = network.sink(*flags, method="live", program=("-m", __name__), env=environment)
        for case in budget.among(CAMERAS):
            whole, coding, restoring = per_frame(network, sink, case, 2 * budget.seconds)
            name = f"{CAMERAS[case]} of {case}"
            own = own_work.judge(name, 1000 * (whole - coding - restoring))
            rows.append((name, milliseconds(restoring), milliseconds(coding), own.removesuffix(" ms")))
        network.publisher(), network.subscriber()
        time.sleep(budget.seconds / 2)
        start, used = time.monotonic(), cpu_seconds(sink.popen.pid)
        time.sleep(3 * budget.seconds)
        idle.judge("idle", (cpu_seconds(sink.popen.pid) - used) / (time.monotonic() - start))
    return Report([table(("CPU ms per frame", "restoring", "codecs", "own work"), rows)], [own_work, idle])


if __name__ == "__main__":
    run_metered()
