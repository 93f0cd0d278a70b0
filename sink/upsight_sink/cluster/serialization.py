"""What crosses the cluster's network: Python objects with their images compressed, and warnings."""

import io
import logging
import pickle
import queue
from collections.abc import Callable
from functools import cache, lru_cache
from logging.handlers import QueueHandler
from typing import Any

import numpy as np

from upsight_common.errors import UpsightError
from upsight_common.geometry.pair import CameraPair
from upsight_common.images import Image
from upsight_common.media import stills
from upsight_common.media.frame import VideoFrame
from upsight_common.media.packet import Packet

_LEAST_PIXELS = 256


def pack(contents: object) -> bytes:
    """Nothing is lost: packets go as they are, and uncompressed pixels as `lossless`."""
    payload = io.BytesIO()
    _Packer(payload, pickle.HIGHEST_PROTOCOL).dump(contents)
    return payload.getvalue()


def unpack(payload: bytes) -> Any:
    return pickle.loads(payload)


def answer(work: Callable[[], object]) -> bytes:
    """On a worker: the result of `work` or its error for the user, and what was logged meanwhile."""
    records = _warnings()
    try:
        outcome = work()
    except UpsightError as error:
        outcome = error
    return pack((outcome, [records.get() for _ in range(records.qsize())]))


def read_answer(payload: bytes, said: set[str]) -> Any:
    """Return, raise and log as if the work had been done here. What is `said` already is not logged again."""
    outcome, records = unpack(payload)
    for record in records:
        if (message := record.getMessage()) not in said:
            said.add(message)
            logging.getLogger(record.name).handle(record)
    if isinstance(outcome, UpsightError):
        raise outcome
    return outcome


@cache
def _warnings() -> queue.SimpleQueue[logging.LogRecord]:
    records = queue.SimpleQueue[logging.LogRecord]()
    logging.captureWarnings(True)
    logging.getLogger().addHandler(QueueHandler(records))
    return records


class _Packer(pickle.Pickler):
    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, Packet) and part.codec == "raw":
            return _raw, (stills.encode(stills.decode(part), "lossless"),)
        if isinstance(part, CameraPair):
            return _cameras, (pickle.dumps(part),)
        if (
            isinstance(part, np.ndarray)
            and part.ndim > 1
            and part.size >= _LEAST_PIXELS
            and part.dtype in (np.uint8, np.uint16, np.float32)
        ):
            rows = part.reshape(len(part), -1)
            return _decode, (stills.encode(VideoFrame.of(rows), "lossless"), part.shape)
        return NotImplemented


@lru_cache(16)
def _cameras(pickled: bytes) -> Any:
    """The same object for every frame, since its rays are cached."""
    return pickle.loads(pickled)


def _raw(lossless: Packet) -> Packet:
    return stills.encode(stills.decode(lossless), "raw")


def _decode(rows: Packet, shape: tuple[int, ...]) -> Image:
    return stills.decode(rows).planes[0].reshape(shape)
