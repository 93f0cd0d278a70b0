"""Offline work on a Ray cluster: footage is cut into pieces, and each piece is a task."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import ray
from ray.exceptions import RayError

from upsight_sink.cluster.connection import ClusterError, connected, last_line, needs_gpu
from upsight_sink.cluster.serialization import answer, pack, read_answer, unpack
from upsight_sink.offline.runner import Given, Made, ahead
from upsight_sink.sr.runtime.workers import Workers

PIECE_FRAMES = 150
LEAD_IN_FRAMES = 30
"""A piece that begins in the middle of a scene first sees this many earlier frames, to build its history."""
MOST_PIECES = 64
"""In flight. One machine reads and writes all frames, and cannot keep more cores busy."""
GPU_SHARE = 0.25


@dataclass
class _Piece:
    lead_in: list[Any]
    frames: list[Any]
    """Both hold references into Ray's object store, which spills to disk when it is full."""


class RayRunner:
    """Where the pieces begin depends on the footage alone, so every cluster gives the same result."""

    def __init__(self, address: str, device: str) -> None:
        self._address, self._with_gpu = address, needs_gpu(device)

    def run(
        self,
        create_step: Callable[[Workers], Callable[[Given], Made]],
        frames: Iterable[Given],
        is_cut: Callable[[Given], bool],
    ) -> Generator[Made, None, None]:
        # Ray runs the task again elsewhere if its node is lost. max_calls keeps a GPU's worker warm.
        task = ray.remote(num_gpus=GPU_SHARE if self._with_gpu else 0, max_calls=0)(_work_through)
        said: set[str] = set()
        with connected(self._address, self._with_gpu):
            tasks = (task.remote(create_step, piece) for piece in _cut_up(frames, is_cut))
            with closing(ahead(tasks, min(int(ray.cluster_resources()["CPU"]) + 1, MOST_PIECES))) as started:
                try:
                    for replies in started:
                        for reply in replies:
                            yield read_answer(ray.get(reply), said)
                except RayError as error:
                    raise ClusterError(f"the Ray cluster has failed: {last_line(error)}") from None


def _cut_up(frames: Iterable[Given], is_cut: Callable[[Given], bool]) -> Iterator[_Piece]:
    piece = _Piece([], [])
    for frame in frames:
        is_new_scene = is_cut(frame)
        if piece.frames and (is_new_scene or len(piece.frames) == PIECE_FRAMES):
            yield piece
            piece = _Piece([] if is_new_scene else piece.frames[-LEAD_IN_FRAMES:], [])
        piece.frames.append(ray.put(pack(frame)))
    yield piece


def _work_through(
    create_step: Callable[[Workers], Callable[[Given], Made]], piece: _Piece
) -> Iterator[bytes]:
    """On a worker, which has one core."""
    cv2.setNumThreads(1)
    payloads = ray.get(piece.lead_in + piece.frames)
    with closing(Workers(1)) as workers:
        step = create_step(workers)
        for number, payload in enumerate(payloads):
            if number < len(piece.lead_in):
                step(unpack(payload))
            else:
                yield answer(partial(step, unpack(payload)))
