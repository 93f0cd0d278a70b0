"""A node beside imagezmq

The sender's CPU time for each frame, over loopback. imagezmq has no H.264, so all three send JPEG.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing import get_context
from statistics import median

import cv2
import zmq

from benchmarks.footage import Case
from benchmarks.measuring import Run, fresh_network
from benchmarks.report import milliseconds, table
from benchmarks.sources import FPS, paced
from harness.network import wait_until
from upsight import Publisher
from upsight.demo.network import free_addresses
from upsight_common.images import Image
from upsight_common.media import stills

CASES = [Case(320, 180, 2), Case(1920, 1080, 2)]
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
        time.sleep(1 / FPS)
        start = time.process_time()
        for number in paced(round(seconds * FPS)):
            send(images[number % len(images)])
        time.sleep(1 / FPS)
        used = time.process_time() - start
    return used / max(1, number + 1 - dropped.total())  # A dropped frame was never encoded.


def measure(run: Run) -> list[str]:
    rows = []
    with fresh_network() as network, ExitStack() as stack:
        addresses = [*free_addresses(2), network.listen]
        network.script(BARE_RECEIVER, addresses[0])
        network.script(IMAGEZMQ_RECEIVER, addresses[1])
        network.sink("--http", "off")
        homes = [stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for _ in SENDERS]
        for case in run.among(CASES):
            images = [sample.low for sample in case.samples(4)]
            rounds = [
                [
                    home.submit(cpu_per_frame, sender, address, images, 0.7).result()
                    for sender, (home, address) in enumerate(zip(homes, addresses, strict=True))
                ]
                for _ in range(run.repeats)
            ]
            costs = map(median, zip(*rounds, strict=True))
            rows.append((f"{case.width}x{case.height}", *map(milliseconds, costs)))
    return [table(("ms", "bare pyzmq", "imagezmq", "upsight"), rows)]
