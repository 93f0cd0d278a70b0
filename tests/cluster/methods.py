"""`upsight`, with a method that shows where and how it ran. Ray's workers import this too."""

import os
import time
from functools import cache
from pathlib import Path

from upsight.__main__ import main
from upsight_sink.sr.bicubic import Bicubic
from upsight_sink.sr.method import METHODS

METHODS["telling"] = "tests.cluster.methods:Telling"


@cache
def compile_slowly():
    time.sleep(float(os.environ.get("COMPILE_SECONDS", 0)))


class Telling(Bicubic):
    """It paints in its machine and its process. It fails on grey 1, and holds white until ~/go exists."""

    def restore(self, observation):
        compile_slowly()
        if observation.low.planes[0].max() == 1:
            raise RuntimeError("too dark")
        if observation.low.planes[0].min() == 255:
            (Path.home() / f"holding-{os.environ['MACHINE']}").touch()
            while not (Path.home() / "go").exists():
                time.sleep(0.02)
        high = super().restore(observation)
        high.planes[0].flat[:3] = int(os.environ["MACHINE"]), *divmod(os.getpid() % 65536, 256)
        return high


if __name__ == "__main__":
    main()
