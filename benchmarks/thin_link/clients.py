"""The programs at the two ends of a measured link. They use only upsight's public names.

python -m benchmarks.thin_link.clients JOB CLIP_FOLDER FPS OPTIONS_AS_JSON
"""

import json
import sys
import time
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import upsight
from benchmarks.thin_link.clip import Clip, luma


def wait_for_link(client: upsight.Publisher | upsight.Subscriber) -> None:
    while client.problem is not None:
        time.sleep(0.01)
    print("linked", flush=True)


def publish(clip: Clip, begin: str, **options: Any) -> None:
    """It dials once the file `begin` exists: loading Python takes too long to start on time."""
    print("loaded", flush=True)
    while not Path(begin).exists():
        time.sleep(0.01)
    with upsight.Publisher(**options) as publisher:
        wait_for_link(publisher)
        start = time.monotonic()
        for sequence in count():
            time.sleep(max(0.0, start + sequence / clip.fps - time.monotonic()))
            publisher.send(clip.frames[clip.index(sequence)], copy=False)


def subscribe(clip: Clip, keep: str | None = None, **options: Any) -> None:
    """Prints an `Arrival` for each frame. It scores the luma, or stores it in the folder `keep`."""
    with upsight.Subscriber(**options) as frames:
        wait_for_link(frames)
        for frame in frames:
            image, received, age, psnr = frame.image, time.time(), frame.age, np.nan
            if keep:
                np.save(f"{keep}/{frame.sequence}.npy", luma(image))
            else:
                psnr = clip.psnr(luma(image), frame.sequence)
            print(
                json.dumps([frame.stream, frame.sequence, frame.captured_at, received, age, psnr]), flush=True
            )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    job, folder, fps, options = sys.argv[1:]
    {"publish": publish, "subscribe": subscribe}[job](Clip(Path(folder), int(fps)), **json.loads(options))
