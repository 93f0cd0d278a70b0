"""Transport

A process sends a colour image 30 times a second over loopback, and another receives it. All senders use
OpenCV's JPEG with a low-resolution frame's settings. Bare pyzmq is `imencode` and a PUSH socket; imagezmq is
in its default request-reply mode; upsight is a `Publisher` with `codec="jpeg"` and `copy=False`, and a
`bicubic` sink. The figure is the CPU time of all the sender's threads per frame, as the median of several
rounds in which the senders take turns. Memory is the peak of a real `upsight node` that plays a JPEG, or a
video, of that size.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import cv2
import zmq

from benchmarks.footage import Case
from benchmarks.measuring import RATE, Budget, fresh_network, megabytes, paced
from benchmarks.report import Bound, Report, Verdict, milliseconds, table
from benchmarks.sections.files import video
from harness.network import Network, receive_until, wait_until
from upsight import Publisher
from upsight.demo.network import free_addresses
from upsight_common.images import Image
from upsight_common.media import stills

CASES = [Case(160, 120, 2), Case(320, 240, 2), Case(640, 480, 2), Case(1024, 768, 2), Case(1920, 1080, 2)]
Send = Callable[[Image], object]

BARE_RECEIVER = """
import sys, zmq
socket = zmq.Context().socket(zmq.PULL)
socket.bind(sys.argv[1])
while True:
    socket.recv()
"""
IMAGEZMQ_RECEIVER = """
import sys, imagezmq
hub = imagezmq.ImageHub(sys.argv[1])
while True:
    hub.recv_jpg()
    hub.send_reply()
"""


def jpeg(image: Image) -> Image:
    return cv2.imencode(".jpg", image, stills.LOW_JPEG.options)[1]


@contextmanager
def bare(address: str, dropped: Counter[str]) -> Iterator[Send]:
    with zmq.Context() as context, context.socket(zmq.PUSH) as socket:
        socket.connect(address)
        yield lambda image: socket.send(jpeg(image))


@contextmanager
def through_imagezmq(address: str, dropped: Counter[str]) -> Iterator[Send]:
    import imagezmq

    with imagezmq.ImageSender(address) as sender:
        yield lambda image: sender.send_jpg("door", jpeg(image))


@contextmanager
def through_upsight(address: str, dropped: Counter[str]) -> Iterator[Send]:
    with Publisher(address, "door", codec="jpeg") as camera:
        wait_until(lambda: not camera.problem)
        yield partial(camera.send, copy=False)
    dropped.update(camera.dropped)


SENDERS = (bare, through_imagezmq, through_upsight)


def cpu_per_frame(sender: int, address: str, images: list[Image], seconds: float) -> float:
    dropped = Counter[str]()
    with SENDERS[sender](address, dropped) as send:
        send(images[0])
        time.sleep(1 / RATE)
        start = time.process_time()
        for number in paced(seconds):
            send(images[number % len(images)])
        time.sleep(1 / RATE)
        used = time.process_time() - start
    return used / max(1, number + 1 - dropped.total())  # A dropped frame was never encoded.


def node_megabytes(network: Network, file: Path, seconds: float) -> float:
    name = f"node{len(network.processes)}"
    node = network.node(name, file, "--loop")
    with network.subscriber(name, raw=True) as frames:
        receive_until(frames, lambda frame: frame.sequence >= seconds * RATE)
    peak = megabytes(node.popen.pid, peak=True)
    node.stop()
    return peak


def measure(budget: Budget) -> Report:
    cost = Verdict(Bound.NODE_CPU, most=1.1)
    memory = Verdict(Bound.NODE_MEMORY, most=120, style="{:.0f} MB")
    rows = []
    with fresh_network() as network, ExitStack() as stack:
        addresses = [*free_addresses(2), network.listen]
        network.script(BARE_RECEIVER, addresses[0])
        network.script(IMAGEZMQ_RECEIVER, addresses[1])
        network.sink("--http", "off", "--workers", 1)
        homes = [stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for _ in SENDERS]
        for case in budget.among(CASES):
            size, samples = f"{case.width}x{case.height}", case.samples(4)
            images = [sample.low for sample in samples]
            rounds = [
                [
                    home.submit(cpu_per_frame, sender, address, images, budget.seconds / 4).result()
                    for sender, (home, address) in enumerate(zip(homes, addresses, strict=True))
                ]
                for _ in range(budget.repeats)
            ]
            floor, peer, ours = map(median, zip(*rounds, strict=True))
            cv2.imwrite(str(still := network.folder / "in.jpg"), images[0])
            peaks = (
                memory.judge(f"{size} {kind}", node_megabytes(network, file, budget.seconds / 2))
                for kind, file in (("JPEG", still), ("video", video(network.folder, samples)[0]))
            )
            rows.append(
                (size, *map(milliseconds, (floor, peer, ours)), cost.judge(size, ours / floor), *peaks)
            )
    heading = (
        "CPU ms per frame",
        "bare pyzmq",
        "imagezmq",
        "upsight",
        "upsight / bare",
        "node, JPEG",
        "node, video",
    )
    return Report([table(heading, rows)], [cost, memory])
